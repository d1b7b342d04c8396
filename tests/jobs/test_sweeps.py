"""Several jobs, sweeps, shards and resuming."""

import csv
import os
import resource
import shutil
import signal
import subprocess

import h5py
import numpy as np
import pytest
from harness import BUILD, FLOWRUN
from kernel_stages import IOTA, kernel, out
from waiting import held_at, wait_until

SCALE = """
    params: {gain: 1, shift: 0}
    sweep: {gain: [1, 2, 3]}
    backend: eigen
    inputs: {x: x.npy}
    stages:
      y: x * gain + shift
    metrics:
      total: sum(y)
    outputs: {y.npy: y}
"""


@pytest.fixture(autouse=True)
def samples(lab):
    lab.save(x=np.arange(4))


def summary(lab, *columns):
    with (lab.out / "summary.csv").open(newline="") as table:
        return [tuple(row[name] for name in columns) for row in csv.DictReader(table)]


def redone(outcome):
    return [report["point"] for report in outcome.succeeded().reports if not report["resumed"]]


def with_gains(gains):
    return SCALE.replace("[1, 2, 3]", str(list(gains)))


def test_jobs_go_on_and_exit_with_the_highest_code(lab):
    lab.write("wrong.yaml", "validate:\n  never: arange(2) < 0\n")
    lab.write("typo.yaml", "stagse: {}\n")
    lab.write("fine.yaml", "params: {k: 1}\nmetrics: {m: k}\n")
    outcome = lab.cli("wrong.yaml", "typo.yaml", "fine.yaml", "--json", "--set", "k=4")
    outcome.failed(2, "wrong.yaml: wrong (exit 1)", "typo.yaml: invalid (exit 2)", "fine.yaml: ok")
    assert outcome.reports[2]["metrics"] == {"m": 4}


def test_two_jobs_with_one_stem(lab):
    for folder, value in (("a", 1), ("b", 2)):
        lab.write(f"{folder}/job.yaml", f"outputs:\n  y.npy: arange({value})\n")
    lab.cli("a/job.yaml", "b/job.yaml").failed(2, "a/job.yaml", "--out")
    assert sorted(os.listdir(lab.folder / "results/job"))[-1] == "y.npy"
    assert np.load(lab.folder / "results/job/y.npy").tolist() == [0]


def test_a_failed_point_has_its_row(lab):
    job = SCALE + "    validate:\n      small: y != 4\n"
    lab.run(job).failed(1, "gain=2", "small", "2 ok, 1 wrong")
    assert summary(lab, "gain", "status") == [("1", "ok"), ("2", "wrong"), ("3", "ok")]
    lab.run(job, "--set", "gain=2", "--set", "shift=1").succeeded()
    assert summary(lab, "shift", "status", "total") == [
        ("0", "ok", "6"),
        ("1", "ok", "16"),
        ("0", "ok", "18"),
    ]


def test_values_stay_data(lab):
    labels = ["../up", "a, \"b\" 'c'", "=1+1", "x" * 400, "x" * 401]
    job = {"params": {"status": ""}, "sweep": {"status": labels}, "metrics": {"seconds": "1"}}
    outcome = lab.run(job).succeeded()
    assert [report["params"]["status"] for report in outcome.reports] == labels
    assert len(list(lab.out.glob("*/report.json"))) == len(labels)
    assert summary(lab, "params.status", "status", "metrics.seconds") == [
        (label.replace("=", "'="), "ok", "1") for label in labels
    ]


def test_someone_elses_summary_survives(lab):
    table = lab.write("out/summary.csv", "sample,mass\n")
    lab.run(SCALE).failed(2, "summary.csv", "--overwrite")
    assert table.read_text() == "sample,mass\n"
    lab.run(SCALE, "--overwrite").succeeded()
    assert not (lab.out / "failed").exists()


def test_work_without_swept_params_is_done_once(lab):
    job = SCALE.replace("y: x *", "base: sort(-x)\n      y: base *")
    reports = lab.run(job).succeeded().reports
    launches = [{s["name"]: s["launches"] for s in report["stages"]}["base"] for report in reports]
    assert launches[0] > 0 and launches[1:] == [0, 0]
    assert [report["metrics"]["total"] for report in reports] == [-6, -12, -18]


def test_kept_work_keeps_its_warnings(lab):
    lab.hide_opencl()
    moved = {"expr": "sort(arange(3))", "backend": ["opencl-gpu", "eigen"]}
    job = {"sweep": {"gain": [1, 2]}, "stages": {"y": moved}, "metrics": {"m": "y[0] * gain"}}
    first, second = lab.run(job).succeeded().reports
    assert second["stages"][0]["reused"] and "opencl-gpu" in second["warnings"][0]
    assert second["warnings"] == first["warnings"]


def test_no_point_is_cross_checked_against_its_own_backend(lab):
    stages = {"y": kernel(IOTA, {"y": out("int32", 8)}, equivalent={"y": "arange(8, 16)"})}
    job = {"sweep": {"gain": [1, 2]}, "stages": stages, "metrics": {"top": "max(y) * gain"}}
    first, second = lab.run(job, "--cross-check").succeeded().reports
    assert (first["metrics"], second["metrics"]) == ({"top": 15}, {"top": 30})
    assert second["validations"] == first["validations"]
    assert second["warnings"] == first["warnings"]


def totals_around_a_change(lab, job, change):
    """Of the three points of a sweep, where `change` comes between the second and the third."""
    lab.write("job.yaml", job)
    with held_at(lab, "out/gain=2", "job.yaml", "--out", "out", "--json") as process:
        process.send_signal(signal.SIGSTOP)
    wait_until((lab.out / "gain=2/report.json").exists)
    change()
    process.send_signal(signal.SIGCONT)
    return [report["metrics"]["total"] for report in lab.wait(process).succeeded().reports]


@pytest.mark.parametrize("count", [4, 2_100_000])
def test_kept_work_is_dropped_when_an_input_changes(lab, count):
    lab.save(x=np.full(count, 1))
    job = SCALE.replace("y: x *", "top: max(x)\n      y: top *")
    assert totals_around_a_change(lab, job, lambda: lab.save(x=np.full(count, 10))) == [1, 2, 30]
    assert summary(lab, "status", "total") == [("stale", ""), ("stale", ""), ("ok", "30")]


def test_all_points_see_the_files_that_a_glob_had_at_first(lab):
    job = SCALE.replace("x.npy", "x*.npy").replace("y: x *", "base: sum(x)\n      y: base *")
    assert totals_around_a_change(lab, job, lambda: lab.save(x2=np.arange(4))) == [6, 12, 18]
    assert summary(lab, "status") == [("stale",)] * 3
    again = lab.run(job, "--resume").succeeded()
    assert [report["metrics"]["total"] for report in again.reports] == [12, 24, 36]


@pytest.mark.parametrize("dataset", ["linked", "virtual"])
def test_resume_follows_the_links_of_an_hdf5_file(lab, dataset):
    with h5py.File(lab.write("scan/master.h5", b""), "w") as master:
        master["linked"] = h5py.ExternalLink("frames.h5", "data")
        layout = h5py.VirtualLayout((3,), "i8")
        layout[:] = h5py.VirtualSource("frames.h5", "data", (3,))
        master.create_virtual_dataset("virtual", layout)
    job = {
        "inputs": {"x": {"file": "scan/master.h5", "dataset": dataset}},
        "metrics": {"m": "max(x)"},
    }
    lab.run(job).failed(2, "master.h5", "missing")
    for value, resumed in ((1, False), (1, True), (2, False)):
        if not resumed:
            with h5py.File(lab.folder / "scan/frames.h5", "w") as frames:
                frames["data"] = np.full(3, value)
        outcome = lab.run(job, "--resume")
        assert (outcome.metrics["m"], outcome.report["resumed"]) == (value, resumed)


def test_resume_follows_what_decides_the_results(lab):
    every = ["gain=1", "gain=2", "gain=3"]
    assert redone(lab.run(SCALE, "--resume")) == every
    lab.save(x=np.arange(4))
    assert redone(lab.run(with_gains([1, 2, 3, 4]) + "    # note\n", "--resume")) == ["gain=4"]
    np.save(lab.out / "gain=2/y.npy", np.zeros(4, int))
    assert redone(lab.run(SCALE, "--resume", "--overwrite", "--memory", "1G")) == ["gain=2"]
    assert redone(lab.run(SCALE, "--resume", "--set", "shift=1")) == every
    assert redone(lab.run(SCALE, "--resume")) == every
    assert redone(lab.run(SCALE.replace("+ shift", "- shift"), "--resume")) == every
    assert (
        redone(lab.run(SCALE.replace("+ shift", "- shift"), "--resume", backend="eigen")) == every
    )


@pytest.mark.parametrize("count", [4, 3_000_000])
def test_resume_sees_an_edit_that_keeps_size_and_date(lab, count):
    job = "inputs: {x: x.npy}\nmetrics:\n  top: max(x)\n"
    for value, resumed in ((1, False), (None, True), (2, False)):
        if value:
            lab.save(x=np.full(count, value))
            os.utime(lab.folder / "x.npy", (0, 0))
        assert lab.run(job, "--resume", backend="eigen").succeeded().report["resumed"] == resumed


def test_resume_sees_an_edited_header(lab):
    lab.write("k.cl", '#include "gain.h"\nkernel void k(global int* y) { y[0] = GAIN; }\n')
    job = """
        stages:
          y:
            kernel: k.cl
            args: {y: {out: int32, shape: [1]}}
        outputs: {y.npy: y}
    """
    for gain, resumed in ((2, False), (2, True), (3, False)):
        lab.write("gain.h", f"#define GAIN {gain}\n")
        outcome = lab.run(job, "--resume")
        assert outcome.array("y").tolist() == [gain] and outcome.report["resumed"] == resumed


def test_the_reports_command_repeats_its_point(lab):
    origin = lab.run(SCALE, "--set", "shift=5").succeeded().reports[1]["provenance"]
    shutil.rmtree(lab.out)
    subprocess.run([FLOWRUN, *origin["command"][1:], "-q"], cwd=origin["directory"], check=True)
    assert summary(lab, "gain", "total") == [("2", "32")]
    assert [source["path"] for source in origin["sources"]] == ["job.yaml", "x.npy"]


def test_a_sweep_killed_halfway_resumes(lab):
    gains = range(300)
    lab.write("job.yaml", with_gains(gains))
    process = lab.start("job.yaml", "--out", "out", "--json")
    for _ in range(100):
        process.stdout.readline()
    process.kill()
    lab.wait(process)
    assert 0 < len(redone(lab.run(with_gains(gains), "--resume"))) <= 200
    assert summary(lab, "status", "total") == [("ok", str(6 * gain)) for gain in gains]
    for gain in gains:
        assert np.load(lab.out / f"gain={gain}/y.npy").tolist() == [0, gain, 2 * gain, 3 * gain]


def test_a_sweep_outlives_the_reader_of_its_output(lab):
    head = ("sh", "-c", '"$@" | head -c 1', "sh")
    assert "standard output" in lab.run(with_gains(range(50)), under=head).stderr
    assert summary(lab, "status") == [("ok",)] * 50


def test_shards_at_once_give_the_whole_table(lab):
    lab.write("job.yaml", with_gains(range(60)))
    shards = [lab.start("job.yaml", "--out", "out", "-q", "--shard", f"{k}/7") for k in range(7)]
    for shard in shards:
        lab.wait(shard).succeeded()
    assert summary(lab, "gain", "total") == [(str(gain), str(6 * gain)) for gain in range(60)]


EDITS = {
    "stage": lambda lab: lab.write("job.yaml", SCALE.replace("+ shift", "- shift")),
    "param": lambda lab: lab.write("job.yaml", SCALE.replace("shift: 0", "shift: 1")),
    "kind": lambda lab: lab.write("job.yaml", SCALE.replace("gain: 1,", "gain: 1.0,")),
    "input": lambda lab: lab.save(x=np.arange(4) + 1),
}


@pytest.mark.parametrize("flags", [("--set", "gain=2"), ("--shard", "1/3")])
@pytest.mark.parametrize("edit", EDITS)
def test_rows_of_another_version_are_stale(lab, edit, flags):
    lab.run(SCALE).succeeded()
    EDITS[edit](lab)
    assert "2 stale rows" in lab.cli("job.yaml", "--out", "out", *flags).succeeded().stderr
    first, second, third = summary(lab, "gain", "status", "total")
    assert (first, second[1], third) == (("1", "stale", ""), "ok", ("3", "stale", ""))
    lab.cli("report", "out").succeeded()
    assert (lab.out / "report.html").read_text().count("<td>stale</td>") == 2
    assert redone(lab.cli("job.yaml", "--out", "out", "--json", "--resume")) == ["gain=1", "gain=3"]
    assert summary(lab, "status") == [("ok",)] * 3


@pytest.mark.parametrize("files", [2, 40])
def test_a_row_is_stale_only_where_its_own_files_changed(lab, files):
    for gain in (1, 2, 3):
        for k in range(files):
            lab.write(f"set{gain}/{k}.csv", "1\n")
    job = SCALE.replace("x.npy", "set$gain/*.csv")
    lab.run(job).succeeded()
    lab.write("set1/0.csv", "1\n")
    lab.write("set2/new.csv", "1\n")
    lab.write("job.yaml", job + "    # a note\n")
    lab.cli(lab.folder / "job.yaml", "--out", "out", "--set", "gain=3").succeeded()
    assert summary(lab, "status") == [("ok",), ("stale",), ("ok",)]


def test_rows_from_before_an_edited_header_are_stale(lab):
    lab.write("k.cl", '#include "gain.h"\nkernel void k(global int* y) { y[0] = GAIN; }\n')
    stages = {"y": {"kernel": "k.cl", "args": {"y": out("int32", 1)}}}
    job = {"sweep": {"k": [1, 2]}, "stages": stages, "metrics": {"m": "y[0] * k"}}
    for gain, flags in ((2, ()), (3, ("--set", "k=2"))):
        lab.write("gain.h", f"#define GAIN {gain}\n")
        lab.run(job, *flags).succeeded()
    assert summary(lab, "status", "m") == [("stale", ""), ("ok", "6")]


def test_the_summary_counts_warnings(lab):
    lab.write("t1.csv", "a,b\n1,2\n3,\n")
    lab.write("t2.csv", "a,b\n1,2\n3,4\n")
    job = {"sweep": {"k": [1, 2]}, "inputs": {"t": "t$k.csv"}, "metrics": {"warnings": "t[0, 0]"}}
    lab.run(job).succeeded()
    assert summary(lab, "warnings", "metrics.warnings") == [("1", "1.0"), ("0", "1.0")]


def test_resume_compares_spellings_only_in_names(lab):
    job = "params: {scan: 1.1, gain: 2.0}\ninputs: {x: $scan/x.csv}\nmetrics: {m: sum(x) * gain}\n"
    for folder in ("1.1", "1.10"):
        lab.write(f"{folder}/x.csv", "1\n")
    lab.run(job).succeeded()
    assert lab.run(job, "--resume", "--set", "gain=2.00").succeeded().report["resumed"]
    again = lab.run(job, "--resume", "--set", "scan=1.10").succeeded()
    assert not again.report["resumed"] and "'scan' was 1.1, and is 1.10" in again.stderr


def test_resume_compares_a_plugins_version(lab):
    library = (BUILD / "test-plugins/rpn/libflowrun-rpn.so").read_bytes()
    assert library.count(b"\x001.0\x00") == 1
    stage = {"source": "y = x x +", "language": "rpn", "args": {"x": "float32(arange(3))"}}
    stage["args"]["y"] = out("float32", 3)
    job = {"stages": {"y": stage}, "outputs": {"y.npy": "y"}}
    for version, resumed in ((b"1.0", False), (b"1.0", True), (b"1.1", False)):
        lab.write("plugins/libflowrun-rpn.so", library.replace(b"\x001.0\x00", b"\0%s\0" % version))
        outcome = lab.run(job, "--resume", env={"FLOWRUN_PLUGIN_PATH": "plugins"})
        assert outcome.succeeded().report["resumed"] == resumed
    assert "'rpn' had version 1.0, and has 1.1" in outcome.stderr


def test_resume_says_why_and_check_lists_what_would_run(lab):
    lab.run(SCALE).succeeded()
    (lab.out / "gain=2/y.npy").unlink()
    lab.write("job.yaml", with_gains([1, 2, 3, 4]))
    listing = lab.cli("check", "job.yaml", "--out", "out", "--resume").succeeded().stdout
    assert [line for line in listing.splitlines() if line.startswith("job.yaml")] == [
        "job.yaml [gain=2]: ok (would run: its output y.npy is missing or has changed)",
        "job.yaml [gain=4]: ok (would run: it has no results yet)",
    ]
    lab.save(x=np.arange(5))
    assert "[gain=1] runs again: x.npy has changed" in lab.run(SCALE, "--resume").stderr
    assert "the job has changed" in lab.run(SCALE.replace("+", "-"), "--resume").stderr


def test_values_that_differ_in_case_keep_their_folders(lab):
    job = {"params": {"mode": "x"}, "sweep": {"mode": ["a", "A", "9:30"]}, "metrics": {"m": "1"}}
    lab.run(job).succeeded()
    assert redone(lab.run(job, "--resume", "--set", "mode=A")) == []
    folders = {path.name for path in lab.out.glob("mode*")}
    assert folders == {"mode=a", "mode=%41", "mode=9%3A30"}
    assert summary(lab, "mode", "status") == [("a", "ok"), ("A", "ok"), ("9:30", "ok")]


def test_a_shard_reads_only_the_reports_that_are_new(lab):
    lab.run(with_gains(range(20))).succeeded()
    shutil.rmtree(lab.out / "gain=7")
    log = lab.folder / "calls.txt"
    traced = ("strace", "-f", "-e", "trace=openat", "-o", log)
    lab.run(with_gains(range(20)), "--shard", "3/20", under=traced).succeeded()
    opened = [line for line in log.read_text().splitlines() if "report.json" in line]
    assert opened and all("gain=3/" in line for line in opened)
    assert summary(lab, "total") == [(str(6 * gain),) for gain in range(20) if gain != 7]


def processor_time(lab, job, *flags):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = spent()
    lab.run(job, *flags).succeeded()
    return spent() - before


def test_one_point_of_a_million_costs_little(lab):
    job = {"sweep": {name: list(range(100)) for name in "abc"}, "metrics": {"m": "a + b + c"}}
    assert processor_time(lab, job, "--shard", "123456/1000000") < 1
    assert summary(lab, "a", "b", "c", "m") == [("12", "34", "56", "102")]


def test_time_is_proportional_to_the_params(lab):
    def with_params(count):
        params = {f"p{k}": k for k in range(count)}
        job = {"params": params, "sweep": {"p0": [1]}, "metrics": {"m": "p0"}}
        return processor_time(lab, job) + processor_time(lab, job, "--resume")

    assert with_params(20_000) < 20 * with_params(2_000)
