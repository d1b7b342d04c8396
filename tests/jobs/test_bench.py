"""The benchmark runs, and finds every result right, at toy sizes."""

import re
import subprocess
import sys

from harness import FLOWRUN, SOURCE


def bench(lab, *arguments, program=FLOWRUN):
    command = [sys.executable, "-B", SOURCE / "tests/bench", "--toy", "--runs=1", "--markdown"]
    return subprocess.run(
        [*command, "--flowrun", program, *arguments], env=lab.env, capture_output=True, text=True
    )


def test_every_workload_and_neighbour_is_right(lab):
    run = bench(lab, "--no-peers")
    assert run.returncode == 0 and "FAILED" not in run.stdout, run.stdout + run.stderr
    correct, checked = re.search(r"(\d+) of (\d+) results match", run.stdout).groups()
    assert correct == checked and int(checked) > 30
    assert "by the wall clock" in run.stdout and "TIFF frames" in run.stdout


def test_peers_are_timed_and_checked(lab):
    run = bench(lab, "--no-neighbours", "gaussian", "start-up")
    assert re.search(r"\| SciPy \|.*\| 0.15 (met|MISSED) \|", run.stdout), run.stdout + run.stderr
    assert "2 of 2 results match" in run.stdout and "| import numpy |" in run.stdout


def test_a_wrong_result_fails_without_stopping_the_rest(lab):
    subtracts = lab.write(
        "subtracts", f'#!/bin/sh\nsed -i "s/a + b/a - b/" job.yaml\nexec "{FLOWRUN}" "$@"\n'
    )
    subtracts.chmod(0o755)
    run = bench(lab, "--no-peers", "--no-neighbours", "add", "sum", program=subtracts)
    assert run.returncode == 1
    assert "FAILED flowrun's result of a + b" in run.stdout and "1 of 2 results" in run.stdout
