"""Faults of files and disks during a run. tests/unit/results kills at every system call."""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import time

import numpy as np
import pytest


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


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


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
    # The run opens its inputs and then waits for the folder's lock.
    lock_file = lab.write("out/.flowrun-lock", b"")
    with lock_file.open("r+b") as lock, open("/proc/locks") as locks:
        fcntl.flock(lock, fcntl.LOCK_EX)
        process = lab.start("job.yaml", "--out", "out")
        inode = f":{lock_file.stat().st_ino} "
        wait_until(lambda: locks.seek(0) == 0 and locks.read().count(inode) == 2)
        shutil.copyfile(lab.folder / "y.npy", lab.folder / "x.npy")
    lab.wait(process).failed(2, "x.npy was changed")
    assert not (lab.out / "copy.npy").exists()


def test_a_folder_that_vanishes(lab):
    lab.write("job.yaml", frames_job(1, 3000))
    process = lab.start("job.yaml", "--out", "out")
    wait_until(lambda: any(lab.out.glob(".flowrun-staging-*/each")))
    lab.out.rename(lab.folder / "elsewhere")
    lab.wait(process).failed(3, "No such file")
    assert not (lab.out / "report.json").exists()


def test_a_kill_while_publishing_is_undone_by_the_next_run(lab):
    lab.run(frames_job(1, 1500)).succeeded()
    lab.write("job.yaml", frames_job(2, 1500))
    process = lab.start("job.yaml", "--out", "out")
    wait_until(lambda: not (lab.out / "report.json").exists() or process.poll() is not None)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    lab.wait(process)
    lab.run({**frames_job(3), "validate": {"never": "x < 0"}}).failed(1)
    assert published_value(lab.out) in (1, 2)
    assert len(snapshot(lab.out)) == 1502
    lab.run(frames_job(4)).succeeded()
    assert {path.name for path in lab.out.iterdir()} == {"all.npy", "each", "report.json"}


def test_runs_into_one_folder(lab):
    for value in range(4):
        lab.write(f"{value}.yaml", frames_job(value, 50 + value))
    for process in [lab.start(f"{value}.yaml", "--out", "out") for value in range(4)]:
        lab.wait(process).succeeded()
    assert len(snapshot(lab.out)) == 50 + published_value(lab.out) + 2
