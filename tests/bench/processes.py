"""The table of whole processes, from start to exit, beside the scripts that they replace."""

import importlib.util
import json
import os
import statistics
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import file_to_file
import numpy as np
from checking import require_close
from output import Output, figure, verdict
from peers import Absent
from running import Finished, Flowrun, run_process
from scipy import ndimage
from workloads import BLOBS, SCRIPTS, diffused, mask_of

COLUMNS = {
    "Workload": 48,
    "ms": 7,
    "Peer": 20,
    "Peer, ms": 8,
    "Ratio": 7,
    "Target": 11,
    "Peak MB": 7,
    "Peer, MB": 8,
}
WORKLOADS_BY_BACKEND = {
    "eigen": ("tiff-frames", "plate", "csv-column", "start-up", "file-to-file"),
    "opencl-cpu": ("kernel-passes", "kernel-launches"),
    "opencl-gpu": ("plate", "start-up", "file-to-file", "kernel-launches"),
}

FLAT_FIELD_MB = 250
MEMORY_GROWTH = 1.1  # allows for the longer lists of files, and for noise
FLAT_FIELD_JOB = {
    "params": {"sigma": 2.0},
    "inputs": {"raw": "raw/*.tif", "darks": "dark/*.tif", "flats": "flat/*.tif"},
    "stages": {
        "dark": "mean(float32(darks), axis=0)",
        "flat": "mean(float32(flats), axis=0)",
        "clean": "gaussian_filter(-log((raw - dark) / (flat - dark)), sigma, axes=(1, 2))",
    },
    "validate": {"finite": "isfinite(clean)"},
    "metrics": {"peak": "max(clean)"},
    "outputs": {
        "clean/$raw.tif": "clean",
        "stats.csv": {"file": "$raw", "mean": "mean(clean, axis=(1, 2))"},
    },
}
PLATE_PROPERTIES = ("label", "area", "centroid", "intensity_mean")
PLATE_JOB = {
    "inputs": {"raw": "plate/*.tif"},
    "stages": {
        "found": {
            "each": {"image": "raw"},
            "stages": {
                "smooth": "gaussian_filter(image, 2)",
                "labels": "label(binary_fill_holes(smooth > threshold_otsu(smooth)))",
                "props": f"regionprops_table(labels, image, properties={PLATE_PROPERTIES})",
            },
            "return": {"labels": "labels", "cells": "props[props.area >= 30]"},
        }
    },
    "outputs": {"labels/$raw.tif": "found.labels", "cells.csv": "found.cells"},
}


LOOPS = str(SCRIPTS / "loops.cl")


def loop_of(kernel: Mapping[str, object], passes: int) -> dict[str, object]:
    return {
        "repeat": passes,
        "state": {"u": "start"},
        "stages": {"next": kernel},
        "update": {"u": "next"},
    }


class ProcessTable:
    def __init__(self, backend: str, flowrun: Flowrun, options: Namespace, output: Output) -> None:
        self.backend = backend
        self.flowrun = flowrun
        self.options = options
        self.output = output
        self.random = np.random.default_rng(1)

    def run(self) -> None:
        names = [
            n for n in WORKLOADS_BY_BACKEND.get(self.backend, ()) if n in self.options.workloads
        ]
        if not names:
            return
        self.output.start_table(f"Whole processes on {self.backend}", COLUMNS)
        for name in names:
            with self.output.attempt(name):
                getattr(self, name.replace("-", "_"))(self.flowrun.new_folder())
        self.output.end_table()

    def median(self, run: Callable[[], Finished]) -> Finished:
        """With warm caches."""
        runs = [run() for _ in range(1 + self.options.runs)][1:]
        wall_ms = statistics.median(finished.wall_ms for finished in runs)
        return Finished(wall_ms, max(finished.peak_mb for finished in runs), runs[-1].stdout)

    def time_job(self, job: dict[str, Any], folder: Path) -> Finished:
        return self.median(lambda: self.flowrun.run(job, folder, "--backend", self.backend))

    def show(
        self,
        name: str,
        ours: Finished,
        folder: Path,
        peer: tuple[str, str, Sequence[object]],
        target: float,
    ) -> None:
        """`peer` is its name, the module that it needs, and Python's arguments."""
        peer_name, module, arguments = peer
        comparison, peer_peak = [""] * 4, ""
        if self.options.peers:
            with self.output.attempt(peer_name, is_peer=True):
                if importlib.util.find_spec(module) is None:
                    raise Absent(module)
                command = [sys.executable, *arguments]
                theirs = self.median(lambda: run_process(command, folder, self.flowrun.timeout))
                ratio = ours.wall_ms / theirs.wall_ms
                comparison = [
                    peer_name,
                    figure(theirs.wall_ms),
                    figure(ratio),
                    verdict(ratio, target),
                ]
                peer_peak = figure(theirs.peak_mb)
        self.output.row(name, figure(ours.wall_ms), *comparison, figure(ours.peak_mb), peer_peak)

    def tiff_frames(self, folder: Path) -> None:
        import tifffile

        count, side = (4, 32) if self.options.toy else (100, 1024)
        stacks = {}
        for kind, frames, low in (("raw", count, 1000), ("dark", 10, 0), ("flat", 10, 4000)):
            stacks[kind] = self.random.integers(low, low + 500, (frames, side, side), np.uint16)
            (folder / kind).mkdir()
            for index, frame in enumerate(stacks[kind]):
                tifffile.imwrite(folder / kind / f"{index:04}.tif", frame)
        ours = self.time_job(FLAT_FIELD_JOB, folder)

        dark, flat = stacks["dark"].mean(axis=0), stacks["flat"].mean(axis=0)
        means = np.loadtxt(folder / "out/stats.csv", delimiter=",", skiprows=1, usecols=1)
        for index in (0, count // 2, count - 1):
            clean = ndimage.gaussian_filter(
                -np.log((stacks["raw"][index] - dark) / (flat - dark)), 2.0
            )
            require_close(tifffile.imread(folder / f"out/clean/{index:04}.tif"), clean)
            require_close(means[index, None], clean.mean()[None])
        peer = ("NumPy/SciPy script", "tifffile", [SCRIPTS / "clean_frames.py"])
        self.show(f"Flat-field job, {count} TIFF frames of {side}²", ours, folder, peer, 0.3)
        self.output.notes.append(
            f"The flat-field job's peak memory, MB: {verdict(ours.peak_mb, FLAT_FIELD_MB)}"
        )

        if self.options.neighbours:
            for index in range(count, 10 * count):
                (folder / f"raw/{index:04}.tif").hardlink_to(folder / f"raw/{index % count:04}.tif")
            longer = self.flowrun.run(FLAT_FIELD_JOB, folder, "--backend", self.backend)
            peaks = [
                np.array([json.loads(run.stdout)["metrics"]["peak"]]) for run in (longer, ours)
            ]
            require_close(peaks[0], peaks[1])
            growth = longer.peak_mb / ours.peak_mb
            comparison = [f"memory of {count}", "", figure(growth), verdict(growth, MEMORY_GROWTH)]
            name = f"· {10 * count} frames"
            self.output.row(name, figure(longer.wall_ms), *comparison, figure(longer.peak_mb))

    def file_to_file(self, _: Path) -> None:
        """The files are in memory, so that no disk hides the time."""
        count, side = (4, 32) if self.options.toy else (25 * len(os.sched_getaffinity(0)), 2048)
        with tempfile.TemporaryDirectory(prefix="flowrun-bench-", dir="/dev/shm") as name:
            frames = file_to_file.Frames(Path(name), count, side, self.random)
            for kind in file_to_file.KINDS:
                job = {**FLAT_FIELD_JOB, "outputs": {kind.output: kind.value}}
                del job["metrics"]

                def run(job: dict[str, Any] = job) -> Finished:
                    frames.remove_results()
                    return self.flowrun.run(job, frames.folder, "--backend", self.backend)

                ours = self.median(run)
                frames.check(kind)
                comparison = [""] * 4
                if self.options.peers and kind.floor:
                    floor_ms = frames.floor_ms(kind.floor)
                    on_gpu = self.backend == "opencl-gpu"
                    ratio = (ours.wall_ms - on_gpu * file_to_file.WAKING_MS) / floor_ms
                    target = verdict(ratio, kind.gpu_target if on_gpu else kind.cpu_target)
                    comparison = [kind.floor, figure(floor_ms), figure(ratio), target]
                title = f"{count} frames of {side}² to {kind.title}"
                self.output.row(title, figure(ours.wall_ms), *comparison, figure(ours.peak_mb))

    def plate(self, folder: Path) -> None:
        import tifffile

        count, side = (3, 64) if self.options.toy else (24, 2048)
        (folder / "plate").mkdir()
        cells = ndimage.zoom(mask_of(BLOBS, (side // 2, side // 2)), 2, order=0)
        for well in range(count):
            image = self.random.poisson(200 + 900 * np.roll(cells, 37 * well, axis=(0, 1)))
            tifffile.imwrite(folder / f"plate/{well:02}.tif", image.astype(np.uint16))
        ours = self.time_job(PLATE_JOB, folder)

        # A smoothed value that rounds to the other side of the threshold changes a few areas.
        script = SCRIPTS / "measure_cells.py"
        run_process([sys.executable, script, "plate/00.tif"], folder, self.flowrun.timeout)
        actual, expected = (
            np.loadtxt(folder / name, delimiter=",", skiprows=1, usecols=range(1, 7), ndmin=2)
            for name in ("out/cells.csv", "cells.csv")
        )
        require_close(actual[actual[:, 0] == 0].mean(0), expected.mean(0), 1e-2)
        peer = ("scikit-image script", "skimage", [script, "plate/*.tif"])
        self.show(f"Plate job, {count} TIFF images of {side}²", ours, folder, peer, 0.15)

    def csv_column(self, folder: Path) -> None:
        rows = 640 if self.options.toy else 10**6
        signal = self.random.normal(100, 5, rows).round(6)
        table = np.column_stack((np.arange(rows), signal))
        np.savetxt(folder / "table.csv", table, "%d,%.6f", header="time,signal", comments="")
        job = {
            "inputs": {"signal": {"file": "table.csv", "column": "signal"}},
            "stages": {"spread": "std(reshape(signal, (-1, 64)), axis=1, ddof=1)"},
            "outputs": {"spread.npy": "spread"},
        }
        ours = self.time_job(job, folder)
        require_close(
            np.load(folder / "out/spread.npy"), signal.reshape(-1, 64).std(1, ddof=1), 1e-10
        )
        peer = ("NumPy script", "numpy", [SCRIPTS / "column_std.py"])
        self.show(f"Block std of a CSV column, {rows} rows", ours, folder, peer, 0.5)

    def start_up(self, folder: Path) -> None:
        a, b = self.random.random((2, 1000), np.float32)
        np.save(folder / "a.npy", a)
        np.save(folder / "b.npy", b)
        job = {
            "inputs": {"a": "a.npy", "b": "b.npy"},
            "stages": {"added": "a + b"},
            "outputs": {"added.npy": "added"},
        }
        ours = self.time_job(job, folder)
        require_close(np.load(folder / "out/added.npy"), a + b, 0)
        name = "1000-element add"
        if self.backend == "opencl-gpu":
            self.show(name, ours, folder, ("CuPy script", "cupy", [SCRIPTS / "cupy_add.py"]), 0.35)
        else:
            self.show(name, ours, folder, ("import numpy", "numpy", ["-c", "import numpy"]), 0.25)

    def kernel_passes(self, folder: Path) -> None:
        """PoCL makes gathers of clamped indices, and those take most of either process's time."""
        for entry in ("clamping", "branching"):
            self.passes_of(entry, folder, 500, 1000, 0.8)

    def kernel_launches(self, folder: Path) -> None:
        """Many launches of little work, where guards and copies would show."""
        self.passes_of("branching", folder, 20_000, 128, 1.05)

        passes, count = (5, 2048) if self.options.toy else (10_000, 2**24)
        np.save(folder / "start.npy", np.zeros(count, np.float32))
        args = {"u": {"inout": "u"}, "turn": "index"}
        nudge = {"kernel": LOOPS, "entry": "nudge", "args": args, "range": {"global": [1024]}}
        expected = np.zeros(count, np.float32)
        expected[: passes + 1023] = np.convolve(np.ones(passes), np.ones(1024))
        title = f"An inout of {count:,} elements, {passes:,} passes"
        self.beside_pyopencl(title, loop_of(nudge, passes), expected, folder, passes, "nudge")

        rows = self.random.random((passes, 1024), np.float32)
        np.save(folder / "start.npy", rows)
        args = {"row": "row", "next": {"out": "float32", "shape": [1024]}}
        each = {"kernel": LOOPS, "entry": "smooth", "args": args, "each": {"row": "start"}}
        expected = np.repeat((rows[:, ::2] + rows[:, 1::2]) / 2, 2, axis=1)
        title = f"A user's kernel for each of {passes:,} rows"
        self.beside_pyopencl(title, each, expected, folder, passes, "smooth")

    def passes_of(self, entry: str, folder: Path, passes: int, side: int, target: float) -> None:
        if self.options.toy:
            passes, side = 5, 32
        u = self.random.random((side, side), np.float32)
        np.save(folder / "start.npy", u)
        kernel = {
            "kernel": str(SCRIPTS / "diffuse.cl"),
            "entry": entry,
            "args": {"u": "u", "next": {"out": "float32", "shape": "shape(u)"}, "side": side},
        }
        title = f"A user's {entry} kernel, {passes:,} passes on {side}²"
        loop = loop_of(kernel, passes)
        self.beside_pyopencl(title, loop, diffused(u, passes), folder, passes, entry, target=target)

    def beside_pyopencl(
        self,
        title: str,
        stage: Mapping[str, object],
        expected: np.ndarray,
        folder: Path,
        *words: object,
        target: float = 1.05,
    ) -> None:
        job = {"inputs": {"start": "start.npy"}, "stages": {"y": stage}, "outputs": {"u.npy": "y"}}
        ours = self.time_job(job, folder)
        require_close(np.load(folder / "out/u.npy"), expected)
        kind = self.backend.removeprefix("opencl-").upper()
        peer = ("PyOpenCL script", "pyopencl", [SCRIPTS / "pyopencl_passes.py", kind, *words])
        self.show(title, ours, folder, peer, target)
