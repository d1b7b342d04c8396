"""What one more pass or item of a user's small kernel costs, beside PyOpenCL on the same device.

flowrun has all of its guards on, and PyOpenCL has none. Neither side's start-up counts. The sides
take turns, and each one's least time counts: where the system puts a CPU driver's threads on one
core, a run takes twice as long.
"""

import argparse
import importlib.util
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from checking import require_close
from output import Output, figure, verdict
from processes import LOOPS, loop_of
from running import Flowrun, run_process
from workloads import SCRIPTS, diffused

TARGET = 1.05
COLUMNS = {"Workload": 48, "µs": 7, "Of that, the kernel": 19, "PyOpenCL, µs": 12, "Ratio": 7}


@dataclass(frozen=True)
class Case:
    title: str
    entry: str
    start: np.ndarray
    stage: Callable[[int], Mapping[str, object]]  # for so many passes or items
    expected: np.ndarray


def cases(count: int) -> Iterator[Case]:
    random = np.random.default_rng(1)

    def loop(
        entry: str, args: Mapping[str, object], **keys: object
    ) -> Callable[[int], Mapping[str, object]]:
        return lambda n: loop_of({"kernel": LOOPS, "entry": entry, "args": args, **keys}, n)

    swapped = {"u": "u", "next": {"out": "float32", "shape": "shape(u)"}}
    line = random.random(1024, np.float32)
    title = "A pass over 1,024 elements"
    yield Case(title, "drift", line, loop("drift", swapped), np.roll(line, -count))

    grid = random.random((128, 128), np.float32)
    stage = loop("branching", {**swapped, "side": 128}, kernel=str(SCRIPTS / "diffuse.cl"))
    yield Case("A pass of diffusion on 128²", "branching", grid, stage, diffused(grid, count))

    zeros = np.zeros(2**22, np.float32)
    nudged = zeros.copy()
    nudged[: count + 1023] = np.convolve(np.ones(count), np.ones(1024))
    stage = loop("nudge", {"u": {"inout": "u"}, "turn": "index"}, range={"global": [1024]})
    yield Case("A pass over 1,024 elements of an inout of 2²²", "nudge", zeros, stage, nudged)

    def each(entry: str, **keys: object) -> Callable[[int], Mapping[str, object]]:
        args = {"row": "row", "next": {"out": "float32", "shape": [256]}}
        kernel = {"kernel": LOOPS, "entry": entry, "args": args, **keys}
        return lambda n: {**kernel, "each": {"row": f"start[:{n}]"}}

    rows = random.random((count, 256), np.float32)
    smoothed = np.repeat((rows[:, ::2] + rows[:, 1::2]) / 2, 2, axis=1)
    yield Case("An item of 256 elements", "smooth", rows, each("smooth"), smoothed)
    turned = rows.reshape(-1, 64)[:, ::-1].reshape(rows.shape)
    stage = each("reverse", range={"local": [64]})
    yield Case("The same, in a kernel that declares local memory", "reverse", rows, stage, turned)


def time_launches(
    backend: str, flowrun: Flowrun, options: argparse.Namespace, output: Output
) -> None:
    few, many = (2, 5) if options.toy else (1000, 20_000)
    folder = flowrun.new_folder()

    def run(case: Case, count: int) -> tuple[float, float]:
        """The milliseconds of the job, and of its kernels."""
        job = {
            "inputs": {"start": "start.npy"},
            "stages": {"y": case.stage(count)},
            "outputs": {"last.npy": "y[-1]" if case.entry in ("smooth", "reverse") else "y"},
        }
        finished = flowrun.run(job, folder, "--backend", backend)
        return 1000 * json.loads(finished.stdout)["seconds"], finished.reported_ms("stages")

    def peer_ms(case: Case) -> float:
        words = [backend.removeprefix("opencl-").upper(), many, case.entry]
        command = [sys.executable, SCRIPTS / "pyopencl_passes.py", *words]
        return float(run_process(command, folder, flowrun.timeout).stdout)

    output.start_table(f"One more launch of a user's kernel on {backend}", COLUMNS | {"Target": 11})
    has_peer = options.peers and importlib.util.find_spec("pyopencl") is not None
    if options.peers and not has_peer:
        output.notes.append("Skipped PyOpenCL: pyopencl is not installed")
    for case in cases(many):
        with output.attempt(case.title):
            np.save(folder / "start.npy", case.start)
            short, long, peers = [], [], []
            for _ in range(options.runs + 1):
                short.append(run(case, few))
                long.append(run(case, many))
                if has_peer:
                    peers.append(peer_ms(case))
            own, kernel = 1000 * np.subtract(min(long), min(short)) / (many - few)
            last = np.load(folder / "out/last.npy")
            require_close(last, case.expected.reshape(-1, *last.shape)[-1])
            comparison = []
            if has_peer:
                peer = 1000 * min(peers) / (many - 1)
                comparison = [figure(peer), figure(own / peer), verdict(own / peer, TARGET)]
            output.row(case.title, figure(own), figure(kernel), *comparison)
    output.end_table()
