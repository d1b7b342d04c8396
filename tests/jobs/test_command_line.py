"""Commands, flags, and what reaches each stream."""

import json
import os
import pty
import re

import numpy as np
import pytest
import tifffile
from scipy.ndimage import gaussian_filter

COUNT = "params: {n: 3}\nstages:\n  y: arange(n)\nmetrics:\n  total: sum(y)\noutputs: {y.npy: y}\n"


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["job.yaml", "--resum"], "did you mean '--resume'"),
        (["chekc", "job.yaml"], "did you mean 'check'"),
        (["job.yaml", "--memory", "lots"], "512M"),
        (["job.yaml", "--shard", "2/2"], "0/4"),
        (["job.yaml", "--set", "n"], "NAME=VALUE"),
        (["job.yaml", "--set", "count=1"], "count"),
        (["job.yaml", "--out", ""], "empty"),
        (["job.yaml", "other.yaml", "--out", "out"], "--out-root"),
        (["job.yaml", "--trace", "job.yaml"], "no trace"),
        (["missing.yaml"], "missing.yaml"),
        (["check"], "JOB"),
        (["new"], "flowrun new DIR"),
        (["submit", "job.yaml", "--time=5"], "after --"),
        ([], "name a job"),
    ],
)
def test_a_bad_command_gives_one_report_and_writes_nothing(lab, words, phrase):
    job = lab.write("job.yaml", COUNT)
    assert lab.cli(*words, "--json").failed(2, phrase).report["status"] == "invalid"
    assert list(lab.folder.iterdir()) == [job] and job.read_text() == COUNT


def test_version_and_help(lab):
    assert re.fullmatch(r"flowrun \d+\.\d+\.\d+\n", lab.cli("--version").succeeded().stdout)
    assert "--resume" in lab.cli("--help").succeeded().stdout
    assert "--dry-run" in lab.cli("submit", "--help").succeeded().stdout
    assert "--bandwidth" in lab.cli("help", "devices").succeeded().stdout
    assert "ddof" in lab.cli("help", "std").succeeded().stdout
    assert "stages" in json.loads(lab.cli("schema").succeeded().stdout)["properties"]


def test_the_table_goes_to_standard_output_unless_quiet(lab):
    lab.write("job.yaml", COUNT)
    shown = lab.cli("--set", "n=5", "job.yaml", "--backend", "eigen").succeeded()
    assert re.search(r"y +int64\[5\] +eigen +native", shown.stdout) and "total = 10" in shown.stdout
    assert np.load(lab.folder / "results/job/y.npy").tolist() == [0, 1, 2, 3, 4]
    quiet = lab.cli("job.yaml", "-q").succeeded()
    assert quiet.stdout + quiet.stderr == ""


def test_check_shows_the_plan_and_writes_nothing(lab):
    job = lab.write("job.yaml", COUNT)
    plan = lab.cli("check", "job.yaml").succeeded().stdout
    assert "int64[3]" in plan and "peak memory" in plan
    lab.cli("check", "job.yaml", "--backend", "absent").failed(3, "absent")
    assert list(lab.folder.iterdir()) == [job]


def test_the_printed_report_is_the_stored_one_and_strict_json(lab):
    outcome = lab.run("""
        inputs:
          x: {values: [0.0]}
          big: {values: [18446744073709551615], dtype: uint64}
        metrics:
          gap: max(x / x)
          down: max(-1 / x)
          top: max(big)
    """).succeeded()
    report = json.loads(outcome.stdout, parse_constant=pytest.fail)
    assert report["metrics"] == {"gap": "NaN", "down": "-Infinity", "top": 2**64 - 1}
    assert report == json.loads((lab.out / "report.json").read_text())


def test_a_job_whose_name_is_not_utf8(lab):
    name = os.fsdecode(b"caf\xe9.yaml")
    lab.write(name, COUNT)
    assert lab.cli(name, "--json").succeeded().report["job"] == "caf\ufffd.yaml"


def test_every_failed_check_is_told(lab):
    job = "stages:\n  y: arange(3)\nvalidate:\n  small: y < 1\n  fine: y < 9\n  large: y > 1\n"
    assert "fine" not in lab.run(job, "-q").failed(1, "small", "large").stderr


def test_a_full_standard_output_is_an_error(lab):
    lab.run(COUNT, under=("sh", "-c", 'exec "$@" >/dev/full', "sh")).failed(3, "standard output")


def test_new_gives_a_job_that_runs_without_opencl(lab):
    lab.hide_opencl()
    lab.cli("new", "first").succeeded()
    spread = lab.cli("first/first.yaml", "--json").metrics["spread"]
    assert spread == pytest.approx(2 * np.sqrt(15 / 16), rel=0.01)
    edited = lab.write("first/first.yaml", "mine")
    lab.cli("new", "first").failed(2, "exists")
    assert edited.read_text() == "mine"


def test_new_copies_an_example(lab):
    lab.cli("new", "swep", "study").failed(2, "did you mean 'sweep'")
    lab.cli("new", "sweep", "my study").succeeded()
    assert len(lab.cli("my study/sweep.yaml", "--json").succeeded().reports) == 18


def test_the_flat_field_example_runs_as_new_says(lab):
    command = lab.cli("new", "flat-field", "scan").succeeded().stdout.splitlines()[-1]
    assert command.split() == ["flowrun", "scan/flat-field.yaml"]
    lab.cli("scan/flat-field.yaml", "--out", "out").succeeded()
    raw, darks, flats = (
        np.array(
            [tifffile.imread(file) for file in sorted(lab.folder.glob(f"scan/sample/{kind}/*"))]
        )
        for kind in ("raw", "dark", "flat")
    )
    dark = darks.mean(axis=0)
    clean = gaussian_filter(-np.log((raw[3] - dark) / (flats.mean(axis=0) - dark)), 2)
    np.testing.assert_allclose(tifffile.imread(lab.out / "clean/frame_3.tif"), clean, atol=1e-6)


def test_a_terminal_gets_a_progress_bar(lab):
    lab.write(
        "job.yaml",
        """
        stages:
          slow:
            repeat: 10**9
            state: {u: arange(10000)}
            update: {u: u + 1}
        """,
    )
    terminal, device = pty.openpty()
    on_terminal = ("sh", "-c", f'exec "$@" 2>{os.ttyname(device)}', "sh")
    process = lab.start("job.yaml", "--backend", "eigen", "--timeout", "60", under=on_terminal)
    shown = b""
    while b" left" not in shown and b"error" not in shown:
        shown += os.read(terminal, 4096)
    process.terminate()
    lab.wait(process)
    os.close(terminal)
    os.close(device)
    assert re.search(rb"\r\[[#-]+\] +\d+% slow \d+/1000000000, [\d.]+/s, .* left", shown)
