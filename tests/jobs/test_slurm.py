"""`flowrun submit`, against a real Slurm where one can start."""

import csv
import re
import subprocess

import pytest
from slurm_cluster import MAX_ARRAY_SIZE, UnavailableError, running_cluster

JOB = "it's a $job.yaml"
LABEL = "label=a \"b\" 'c' $(touch run) `touch run`\n#SBATCH --hold"
STUDY = """
    params: {gain: 1, label: plain}
    sweep: {gain: [1, 2, 3, 4, 5, 6, 7]}
    backend: eigen
    validate:
      not_five: arange(2) * gain != 5
    metrics:
      total: sum(arange(4) * gain)
"""


@pytest.fixture(scope="module")
def cluster():
    try:
        with running_cluster() as variables:
            yield variables
    except UnavailableError as cause:
        pytest.skip(str(cause))


@pytest.fixture(autouse=True)
def study(lab):
    lab.write(JOB, STUDY)


def rows_without_times(folder):
    with (folder / "summary.csv").open(newline="") as table:
        return [{**row, "seconds": None} for row in csv.DictReader(table)]


def test_slurm_gives_the_local_table(lab, cluster):
    lab.cli(JOB, "--set", LABEL, "--out", "local").failed(1)
    flags = ("--set", LABEL, "--out", "on slurm", "--wait", "--json")
    outcome = lab.cli("submit", JOB, *flags, "--", "--output=my log %a", "--mem=200M", env=cluster)
    assert [r["metrics"]["total"] for r in outcome.failed(1, "gain=5").reports] == list(
        range(6, 43, 6)
    )
    assert rows_without_times(lab.folder / "on slurm") == rows_without_times(lab.folder / "local")
    assert len(list(lab.folder.glob("my log *"))) == MAX_ARRAY_SIZE
    assert not (lab.folder / "run").exists()
    assert all(0 < report["memory"]["budget_bytes"] <= 200 << 20 for report in outcome.reports)


def test_an_array_from_the_environment_leaves_out_no_point(lab, cluster):
    env = {**cluster, "SBATCH_ARRAY_INX": "0-1"}
    lab.cli("submit", JOB, "--set", "gain=[1, 2, 3]", "--out", "out", "--wait", env=env).succeeded()
    assert [row["total"] for row in rows_without_times(lab.out)] == ["6", "12", "18"]


def test_a_refusal_is_not_taken_for_earlier_results(lab, cluster):
    lab.cli(JOB, "--set", "gain=1").succeeded()
    for flags in ((), ("--wait",), ("--wait", "--resume")):
        words = ("submit", JOB, "--set", "gain=1", *flags, "--", "--partition=absent")
        lab.cli(*words, env=cluster).failed(3, "partition")
    lab.cli("submit", JOB, "--", "--array=0-3", env=cluster).failed(2, "allows")


def test_the_script_of_a_dry_run_covers_the_sweep(lab):
    without_slurm = {"PATH": lab.folder}
    words = ("submit", JOB, "--set", LABEL, "--out", "out", "--dry-run", "--", "-a", "0-1%1")
    script = lab.cli(*words, env=without_slurm).succeeded().stdout
    assert "#SBATCH --array=0-1\n" in script and not lab.out.exists()
    for task, code in (("0", 1), ("1", 0)):
        env = {**lab.env, "SLURM_ARRAY_TASK_ID": task}
        assert subprocess.run(["sh", "-c", script], env=env, check=False).returncode == code
    assert [row["label"] for row in rows_without_times(lab.out)] == [LABEL[len("label=") :]] * 7


def test_what_cannot_be_submitted(lab):
    without_slurm = {"PATH": lab.folder}
    lab.cli("submit", JOB, env=without_slurm).failed(3, "sbatch")
    lab.cli("submit", JOB, "--", "--array=1-3", env=without_slurm).failed(2, "0-7")
    lab.cli("submit", lab.write("typo.yaml", "stagse: {}"), env=without_slurm).failed(2, "stagse")


def run_task(lab, script, **variables):
    env = {**lab.env, "SLURM_ARRAY_TASK_ID": "0", "SLURM_JOB_ID": "1", **variables}
    return subprocess.run(["sh", "-c", script], env=env, capture_output=True, text=True)


def with_sbatch(lab, body):
    """Variables that lead to no Slurm command but this stand-in, which finds the script in $job."""
    lab.write("bin/sbatch", f"#!/bin/sh\nPATH=/usr/bin:/bin\njob=$(cat)\n{body}\n").chmod(0o755)
    return {"PATH": lab.folder / "bin"}


@pytest.mark.parametrize("edited", ["job.yaml", "k.cl", "gain.h"])
def test_tasks_refuse_what_was_edited_after_submit(lab, edited):
    lab.write("gain.h", "#define GAIN 2\n")
    lab.write("k.cl", '#include "gain.h"\nkernel void k(global int* y) { y[0] = GAIN; }\n')
    stages = {"y": {"kernel": "k.cl", "args": {"y": {"out": "int32", "shape": [1]}}}}
    lab.write("job.yaml", {"stages": stages, "outputs": {"y.npy": "y"}})
    script = lab.cli("submit", "job.yaml", "--dry-run", env={"PATH": lab.folder}).succeeded().stdout
    with (lab.folder / edited).open("a") as file:
        file.write("\n\n")
    task = run_task(lab, script)
    assert task.returncode == 2 and f"{edited} has changed since" in task.stderr
    assert not (lab.folder / "results").exists()


def test_waiting_does_not_take_old_results_for_a_task_that_never_ran(lab):
    lab.cli(JOB, "--set", "gain=[1, 2]", "--out", "out").succeeded()
    lab.write(JOB, STUDY.replace("arange(4)", "arange(5)"))
    env = with_sbatch(lab, 'SLURM_ARRAY_TASK_ID=0 sh -c "$job"; exit 1')
    words = ("submit", JOB, "--set", "gain=[1, 2]", "--out", "out", "--resume", "--wait", "--json")
    ran, cancelled = lab.cli(*words, env=env).failed(3, "did not run").reports
    assert (ran["metrics"], cancelled["status"]) == ({"total": 10}, "error")


def test_waiting_looks_up_no_report_before_it_exists(lab):
    """NFS would remember such a name as missing, for up to a minute."""
    env = with_sbatch(lab, 'SLURM_ARRAY_TASK_ID=0 sh -c "$job"')
    log = lab.folder / "calls.txt"
    traced = ("/usr/bin/strace", "-e", "trace=file", "-o", log)
    words = ("submit", JOB, "--set", "gain=1", "--out", "out", "--wait")
    lab.cli(*words, env=env, under=traced).succeeded()
    assert not re.findall(r"gain=1.*ENOENT", log.read_text())


def test_a_task_without_a_granted_gpu_takes_none(lab):
    lab.write("job.yaml", "backend: opencl-gpu\nmetrics: {m: sum(arange(3))}\n")
    script = lab.cli("submit", "job.yaml", "--dry-run", env={"PATH": lab.folder}).succeeded().stdout
    task = run_task(lab, script, CUDA_VISIBLE_DEVICES="0")
    assert task.returncode == 3 and "was given no GPU" in task.stderr
