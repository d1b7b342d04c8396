"""What a run may replace, and what it must leave: other jobs' results, inputs and users' files."""

import csv
import getpass
import shutil
import socket
import tarfile

import numpy as np
import pytest
from harness import SOURCE

COUNT = "params: {n: 3}\noutputs:\n  y.npy: arange(n)\n"
SWEEP = "params: {g: 1}\nsweep: {g: [1, 2]}\nmetrics: {m: g * 10}\n"


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def rows_of(table, *columns):
    with table.open(newline="") as file:
        return [tuple(row[name] for name in columns) for row in csv.DictReader(file)]


@pytest.mark.parametrize("first", [COUNT, SWEEP, COUNT + "validate: {never: n < 0}\n"])
@pytest.mark.parametrize("fault", ["", "stagse: {}\n"])
def test_a_job_leaves_the_results_of_its_namesake(lab, first, fault):
    lab.cli(lab.write("monday/job.yaml", first))
    before = files_in(lab.folder / "results")
    lab.write("tuesday/job.yaml", first + fault)
    for command in (["check"], ["--resume"], []):
        lab.cli(*command, "tuesday/job.yaml").failed(2, "stagse" if fault else "monday/job.yaml")
    assert before.items() <= files_in(lab.folder / "results").items()
    lab.write("tuesday/job.yaml", first.replace("n < 0", "n > 0"))
    lab.cli("tuesday/job.yaml", "--overwrite").succeeded()
    lab.cli("tuesday/job.yaml").succeeded()


def test_two_projects_whose_results_lead_to_one_folder(lab):
    lab.out.mkdir()
    for name, code in (("monday", 0), ("tuesday", 2)):
        lab.write(f"{name}/job.yaml", COUNT)
        (lab.folder / name / "results").symlink_to(lab.out)
        assert lab.cli("job.yaml", under=("env", "-C", name)).code == code


@pytest.mark.parametrize("job", [COUNT, SWEEP])
def test_a_job_knows_its_results_after_a_move(lab, job):
    def resumes(*words, inside="."):
        outcome = lab.cli(*words, "--resume", "--json", under=("env", "-C", inside))
        return all(report["resumed"] for report in outcome.succeeded().reports)

    lab.write("project/job.yaml", job)
    assert not resumes("job.yaml", inside="project")
    assert resumes(lab.folder / "project/job.yaml", "--out-root", "project/results")
    shutil.copytree(lab.folder / "project", lab.folder / "copy")
    lab.write("copy/job.yaml", job + "# a note\n")
    assert resumes("job.yaml", inside="copy")
    (lab.folder / "project/job.yaml").rename(lab.folder / "renamed.yaml")
    assert resumes("renamed.yaml", "--out", "project/results/job")


def test_a_run_does_not_replace_its_input(lab):
    lab.run(COUNT).succeeded()
    (lab.folder / "link.npy").symlink_to("out/y.npy")
    for path in ("out/y.npy", "link.npy"):
        again = {"inputs": {"x": path}, "outputs": {"y.npy": "x + 1"}}
        lab.run(again).failed(2, "y.npy", "input of this run")
    assert lab.run(again, "--overwrite").array("y").tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("rest", "code"),
    [("validate: {large: x > 2}", 1), ("stages: {z: absent}", 2), ("stagse: {}", 2), ("", 0)],
)
def test_an_input_under_failed_stays(lab, rest, code):
    lab.run(COUNT + "validate: {never: n < 0}\n").failed(1)
    job = f"inputs: {{x: out/failed/y.npy}}\noutputs: {{y.npy: x * 2}}\n{rest}\n"
    for flags in ((), ("--resume",)):
        assert lab.run(job, *flags).code == code
        assert np.load(lab.out / "failed/y.npy").tolist() == [0, 1, 2]
    lab.run(COUNT).succeeded()
    assert (lab.out / "failed").exists() == (code == 0)


@pytest.mark.parametrize(
    ("pattern", "more"),
    [("out/*.npy", ""), ("out/*/*.npy", "sweep: {n: [3]}\n"), ("*/*.npy", "")],
)
def test_a_glob_that_matches_the_jobs_own_output(lab, pattern, more):
    lab.write("out/raw/.keep", "")
    lab.save(**{"out/a": np.arange(3), "out/raw/a": np.arange(3)})
    job = f"params: {{n: 3}}\ninputs: {{x: '{pattern}'}}\noutputs:\n  y.npy: sum(x, axis=0)\n{more}"
    assert not lab.run(job).succeeded().stderr.count("stale")
    lab.run(job).failed(2, "job.yaml:2", "y.npy", "earlier output")
    lab.cli("job.yaml", "--out", "elsewhere").failed(2, "earlier output")


def test_a_glob_may_take_the_results_of_another_job_or_an_earlier_round(lab):
    job = "params: {source: a*.npy}\ninputs: {x: $source}\noutputs:\n  y.npy: sum(x, axis=0) * 2\n"
    lab.run(job, arrays={"a": np.arange(3)}).succeeded()
    lab.cli("job.yaml", "--set", "source=out/*.npy").succeeded()
    lab.cli(lab.write("next.yaml", job), "--set", "source=out/*.npy").succeeded()
    assert np.load(lab.folder / "results/next/y.npy").tolist() == [0, 4, 8]


@pytest.mark.parametrize("text", ["[0, 45]\n", '{"displayTimeUnit":"ms"}', "x"])
def test_a_trace_replaces_only_a_trace(lab, text):
    mine = lab.write("mine.json", text)
    lab.run(COUNT, "--trace", "mine.json").failed(2, "mine.json")
    assert mine.read_text() == text
    lab.run(COUNT, "--trace", "mine.json", "--overwrite").succeeded()
    lab.run(COUNT, "--trace", "mine.json").succeeded()


@pytest.mark.parametrize("name", ["report.html", "summary.csv"])
def test_an_edited_page_or_summary_is_the_users(lab, name):
    def write(*flags):
        return lab.cli("report", "out", *flags) if name == "report.html" else lab.run(SWEEP, *flags)

    lab.run(SWEEP).succeeded()
    write().succeeded()
    write().succeeded()
    written = (lab.out / name).read_text()
    for mine in (written.replace("ok", "good"), "sample,status,seconds\nquartz,ok,30\n"):
        lab.write(f"out/{name}", mine)
        write().failed(2, name, "--overwrite")
        assert (lab.out / name).read_text() == mine
    write("--overwrite").succeeded()


def test_names_send_no_control_codes(lab):
    name = "raw/\x1b[2J\x07\r\x9b1m\x7fé"
    lab.write(f"{name}.csv", "1\n")
    job = "sweep: {k: [1]}\ninputs: {x: raw/*.csv}\nmetrics: {m: sum(x) * k}\noutputs: {$x.npy: x}"
    path = lab.write("\x1b]0;title\x07.yaml", job)
    for words in (["-v"], ["--json"], ["--set", "\x1b[H=1"], ["submit", "--dry-run"]):
        outcome = lab.cli(*words, path, env={"PATH": lab.folder})
        said = outcome.stdout + outcome.stderr
        assert all(letter.isprintable() or letter == "\n" for letter in said), words
    assert r"\x1b[2J\x07\x0d\xc2\x9b1m\x7fé" in lab.cli(path, "-v").stderr
    assert lab.cli(path, "--json").report["outputs"][0]["path"] == name[4:] + ".npy"


def test_the_page_names_no_host_user_or_absolute_path(lab, tmp_path_factory):
    secret = tmp_path_factory.mktemp("data") / "Jo Doe's scans"
    user = getpass.getuser()
    for file in (secret / "a.csv", lab.folder / user / "b.csv"):
        lab.write(file, "1\n\n2,3\n" if file.name == "b.csv" else "1\n2\n")
    job = {
        "description": f"From {secret}/a.csv, in 1 / s",
        "sweep": {"source": [f"{secret}/a.csv", f"{secret}/gone/c.csv", f"{user}/b.csv"]},
        "inputs": {"x": "$source"},
        "outputs": {"y.npy": "x"},
    }
    lab.cli(lab.write("job.yaml", job), "--out", lab.out).failed(2)
    for folder in (lab.out, *lab.out.glob("source=*")):
        lab.cli("report", folder).succeeded()
        page = (folder / "report.html").read_text()
        for private in (secret.parent.parent.name, lab.folder.name, "Doe", f"{user}/", "%2F"):
            assert private not in page
        assert f" {socket.gethostname()}," not in page and "in 1 / s" in page and ".csv" in page


def test_a_sweep_of_release_1_0_opens_and_resumes(lab):
    """The archive has three of the four points, and the summary and page that 1.0 wrote."""
    with tarfile.open(SOURCE / "tests/jobs/sweep-of-1.0.tar.gz") as archive:
        archive.extractall(lab.folder)
    study = lab.folder / "results/study"
    whole = [(gain, clock) for gain in ("007", "2") for clock in ("9:00", "noon")]
    expected = [(gain, clock, "1.10", "ok", str(10.0 * int(gain))) for gain, clock in whole]
    columns = ("gain", "clock", "scale", "status", "total")

    lab.cli("report", study).succeeded()
    assert "/home/lab" not in (study / "report.html").read_text()
    lab.cli("study.yaml", "--shard", "3/4").succeeded()
    assert rows_of(study / "summary.csv", *columns) == expected

    reports = lab.cli("study.yaml", "--resume", "--json").succeeded().reports
    reasons = [report["rerun_reason"] for report in reports]
    assert reasons == ["flowrun 1.0.0 made its results"] * 3 + [None]
    assert rows_of(study / "summary.csv", *columns) == expected
    again = lab.cli("study.yaml", "--resume", "--json", "--set", "scale=1.1").succeeded()
    assert not any(report["resumed"] for report in again.reports)
    assert len(list(study.glob("*/*.csv"))) == len(list(study.glob("*/scaled_1.1.csv"))) == 4
