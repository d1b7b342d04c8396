"""Runs flowrun and other programs, and measures them."""

import json
import math
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from workloads import SCRIPTS, Shape, Stream, Workload, mask_of


class Failure(Exception):
    """A program went wrong, or its result is."""


@dataclass(frozen=True)
class Finished:
    wall_ms: float
    peak_mb: float
    stdout: str

    def reported_ms(self, *sections: str) -> float:
        """The sum of `time_ms.run` over those sections of flowrun's report."""
        report = json.loads(self.stdout)
        entries = [entry for section in sections for entry in report.get(section, [])]
        return sum((entry.get("time_ms") or {}).get("run") or 0 for entry in entries)


def run_process(command: Sequence[object], folder: Path, timeout: float) -> Finished:
    record = folder / "measured.txt"
    words = [sys.executable, "-I", "-S", SCRIPTS / "measure.py", record, *command]
    with subprocess.Popen(
        list(map(str, words)),
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode != 0:
        raise Failure(f"exit {process.returncode}: {stderr.strip()[-600:]}")
    wall_ms, peak_kib = map(float, record.read_text().split())
    return Finished(wall_ms, peak_kib * 1024 / 1e6, stdout)


def probes(workload: Workload) -> list[slice]:
    """The slabs that are checked: all of a small result, or else its start, middle and end."""
    rows = workload.shape[0] if workload.shape else 1
    count = max(1, 2**17 // math.prod(workload.shape[1:]))
    if rows <= 3 * count:
        return [slice(0, rows)]
    return [slice(start, start + count) for start in (0, (rows - count) * 5 // 11, rows - count)]


class Flowrun:
    """One flowrun program, and a scratch folder for its jobs."""

    def __init__(self, program: Path, scratch: Path, timeout: float) -> None:
        self.program = program.resolve()
        self.scratch = scratch
        self.timeout = timeout
        self.streams: dict[Stream, Any] = {}

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def run(self, job: dict[str, Any], folder: Path, *flags: object) -> Finished:
        """Leaves the job's results in `folder`/out."""
        (folder / "job.yaml").write_text(json.dumps(job, indent=1))
        shutil.rmtree(folder / "out", ignore_errors=True)
        command = [self.program, "job.yaml", "--json", "--out", "out", *flags]
        return run_process(command, folder, self.timeout)

    def time(self, workload: Workload, backend: str, runs: int) -> tuple[Finished, list[Any]]:
        """Gives the probes of the result too."""
        inputs = {
            name: {**asdict(stream), "shape": shape, "fuse": False}
            for name, (stream, shape) in workload.inputs.items()
        }
        slabs = [f"y[{p.start}:{p.stop}]" if workload.shape else "y" for p in probes(workload)]
        job: dict[str, Any] = {
            "inputs": inputs | workload.literals,
            **({"functions": workload.functions} if workload.functions else {}),
            "stages": {"y": workload.stage | {"fuse": False}},
            "outputs": {f"probe{k}.npy": slab for k, slab in enumerate(slabs)},
        }
        folder = self.new_folder()
        for name, (stream, shape) in workload.inputs.items():
            if stream.dtype == "bool":
                np.save(folder / f"{name}.npy", mask_of(stream, shape))
                job["inputs"][name] = {"file": f"{name}.npy", "fuse": False}
        finished = self.run(job, folder, "--backend", backend, "--runs", runs)
        return finished, [np.atleast_1d(np.load(folder / "out" / name)) for name in job["outputs"]]

    def values(self, stream: Stream, shape: Shape) -> Any:
        """What the generator gives, for the oracles and the peers to start from."""
        if stream.dtype == "bool":
            return mask_of(stream, shape)
        count = math.prod(shape)
        if len(self.streams.get(stream, ())) < count:
            folder = self.new_folder()
            job = {"inputs": {"x": {**asdict(stream), "shape": [count]}}, "outputs": {"x.npy": "x"}}
            self.run(job, folder, "--backend", "eigen")
            self.streams[stream] = np.asarray(np.load(folder / "out/x.npy", mmap_mode="r"))
        return self.streams[stream][:count].reshape(shape)

    def inputs(self, workload: Workload) -> list[Any]:
        return [self.values(stream, shape) for stream, shape in workload.inputs.values()]
