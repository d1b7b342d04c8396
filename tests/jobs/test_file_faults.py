"""Faults of files and disks during a run. tests/unit/results kills at every system call."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from waiting import held_at, wait_until


def frames_job(value, count=3):
    source = {"generate": "constant", "value": value, "shape": [count, 20, 20]}
    return {"inputs": {"x": source}, "outputs": {"all.npy": "x", "each/${index}.npy": "x"}}


def snapshot(folder):
    """Every file outside failed/, hidden ones too."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if folder / "failed" not in path.parents}


def published_value(folder):
    """The one value that all listed files hold."""
    outputs = json.loads((folder / "report.json").read_text())["outputs"]
    (value,) = {float(v) for file in outputs for v in np.unique(np.load(folder / file["path"]))}
    return value


@pytest.mark.parametrize("kind", ["npy", "raw", "tif", "png", "h5", "csv"])
def test_a_failed_write_keeps_the_earlier_results(lab, kind):
    source = {"generate": "integers", "high": 60000, "dtype": "uint16", "shape": [300, 300]}
    job = {"inputs": {"x": source}, "outputs": {f"x.{kind}": "x"}}
    lab.run(job).succeeded()
    before = snapshot(lab.out)
    size = len(before[lab.out / f"x.{kind}"])
    # To the program, a limit on file size is a disk that fills up at that byte.
    for limit in (100, size // 2, size - 1):
        outcome = lab.run(job, "--backend", "eigen", under=("prlimit", f"--fsize={limit}"))
        outcome.failed(3, f"cannot write x.{kind}", "File too large")
        assert snapshot(lab.out) == before


def test_a_disk_that_fills_up_at_every_block(lab):
    """On a small file system of its own, each turn leaves one more block free."""
    lab.out.mkdir()
    private = ("unshare", "--map-root-user", "--mount", "sh", "-ec")
    mount = "mount -t tmpfs -o size=256k none out"
    if subprocess.run([*private, mount], cwd=lab.folder, check=False).returncode != 0:
        pytest.skip("no private file system can be mounted here")
    lab.write("1.yaml", frames_job(1))
    lab.write("2.yaml", frames_job(2))
    script = f"""{mount}
        for blocks in $(seq 0 12); do
            "$0" 1.yaml --out out --overwrite -q
            cat /dev/zero >out/filler 2>/dev/null || truncate -s -$((blocks * 4))K out/filler
            "$0" 2.yaml --out out --overwrite --json || true
            rm out/filler
            cp -r out after-$blocks
        done"""
    outcome = lab.cli(under=(*private, script)).succeeded()
    statuses = [report["status"] for report in outcome.reports]
    assert statuses[0] == "error" and statuses[-1] == "ok"
    for blocks, report in enumerate(outcome.reports):
        folder = lab.folder / f"after-{blocks}"
        assert published_value(folder) == (2 if report["status"] == "ok" else 1)
        assert len(snapshot(folder)) == 5
        assert report["status"] == "ok" or "no space left" in report["error"]["message"].lower()


def test_results_larger_than_the_disk_are_refused_at_once(lab):
    lab.write("job.yaml", {"outputs": {"y.npy": "arange(10**14)"}})
    for command in (["check"], []):
        outcome = lab.cli(*command, "job.yaml", under=("prlimit", "--fsize=100000"))
        outcome.failed(3, "no space left", "TiB")


def test_a_read_only_folder(lab):
    lab.run(frames_job(1)).succeeded()
    before = snapshot(lab.out)
    # Without this, root would write anyway.
    under = ("setpriv", "--bounding-set=-dac_override") if os.geteuid() == 0 else ()
    for folder in (lab.out, lab.out / "each"):
        folder.chmod(0o555)
        lab.run(frames_job(2), under=under).failed(3, "Permission denied")
        folder.chmod(0o755)
        assert snapshot(lab.out) == before


def test_an_input_that_changes_after_its_header_was_read(lab):
    lab.save(x=np.zeros(1000), y=np.ones(1000))
    lab.write("job.yaml", {"inputs": {"x": "x.npy"}, "outputs": {"copy.npy": "x"}})
    with held_at(lab, "out", "job.yaml", "--out", "out") as process:
        shutil.copyfile(lab.folder / "y.npy", lab.folder / "x.npy")
    lab.wait(process).failed(2, "x.npy was changed")
    assert not (lab.out / "copy.npy").exists()


def test_a_folder_that_vanishes(lab):
    # So many files take seconds to write, and the run ends with the first after the move.
    lab.write("job.yaml", frames_job(1, 60_000))
    process = lab.start("job.yaml", "--out", "out")
    wait_until(lambda: any(lab.out.glob(".flowrun-staging-*/each")))
    lab.out.rename(lab.folder / "elsewhere")
    lab.wait(process).failed(3, "No such file")
    assert not (lab.out / "report.json").exists()


def test_a_kill_while_publishing_is_undone_by_the_next_run(lab):
    lab.run(frames_job(1, 500)).succeeded()
    lab.write("job.yaml", frames_job(2, 500))
    process = lab.start("job.yaml", "--out", "out")
    wait_until(lambda: not (lab.out / "report.json").exists() or process.poll() is not None)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    lab.wait(process)
    lab.run({**frames_job(3), "validate": {"never": "x < 0"}}).failed(1)
    assert published_value(lab.out) in (1, 2)
    assert len(snapshot(lab.out)) == 502
    lab.run(frames_job(4)).succeeded()
    assert {path.name for path in lab.out.iterdir()} == {"all.npy", "each", "report.json"}


def test_a_kill_at_any_moment(lab):
    """The process group is killed at even steps through a run, each over the last one's remains."""
    start = time.monotonic()
    lab.run(frames_job(0, 100), backend="eigen").succeeded()
    seconds = time.monotonic() - start
    for step in range(1, 41):
        lab.write("job.yaml", frames_job(step, 100))
        process = lab.start("job.yaml", "--out", "out", "--backend", "eigen")
        time.sleep(seconds * step / 30)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        code = lab.wait(process).code
        assert code in (0, -signal.SIGKILL)
        if code == 0 or (lab.out / "report.json").exists():
            assert published_value(lab.out) == step or code != 0
    lab.run(frames_job(50)).succeeded()
    assert published_value(lab.out) == 50 and len(snapshot(lab.out)) == 5


@pytest.mark.parametrize("count", [2, 1200])
def test_results_are_on_the_disk_before_earlier_ones_go(lab, count):
    lab.run(frames_job(1, count)).succeeded()
    log = lab.folder / "calls.txt"
    traced = "trace=fsync,syncfs,rename,unlink,unlinkat"
    lab.run(frames_job(2, count), under=("strace", "-fy", "-e", traced, "-o", log)).succeeded()
    calls = [line.split(None, 1)[1] for line in log.read_text().splitlines()]
    moves = [k for k, call in enumerate(calls) if call.startswith("rename(")]
    removals = [k for k, c in enumerate(calls) if c.startswith("unlink") and ".npy" in c]
    before, after = "\n".join(calls[: moves[0]]), "\n".join(calls[moves[-1] : removals[0]])
    if count < 1000:
        for name in ("all.npy", "each/0.npy", "each/1.npy", "report.json"):
            assert re.search(rf"fsync\(\d+<.*staging[^/]*/{name}>", before)
    else:
        assert "syncfs(" in before
    assert calls[moves[-1]].endswith('"out/report.json") = 0')
    assert re.search(r"fsync\(\d+<.*/out>", after) and re.search(r"fsync\(\d+<.*/out/each>", after)


@pytest.mark.parametrize("emptied", [["all.npy"], ["all.npy", "each/0.npy", "report.json"]])
def test_files_that_a_power_cut_left_empty_need_no_overwrite(lab, emptied):
    lab.run(frames_job(1, 1)).succeeded()
    for name in emptied:
        lab.write(f"out/{name}", b"")
    assert not lab.run(frames_job(1, 1), "--resume").succeeded().report["resumed"]
    assert published_value(lab.out) == 1


def test_runs_into_one_folder(lab):
    job = frames_job("value", "50 + value")
    lab.write("job.yaml", {"params": {"value": 0}, **job})
    for process in [lab.start("job.yaml", "--out", "out", f"--set=value={k}") for k in range(4)]:
        lab.wait(process).succeeded()
    assert len(snapshot(lab.out)) == 50 + published_value(lab.out) + 2
