"""Reading and writing a stack of frames in each format, on all cores and on one, beside the library
that Python users take for it."""

import json
import os
import statistics
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from checking import require_close
from output import Output, figure
from running import Finished, Flowrun, run_process
from workloads import SCRIPTS

COLUMNS = {
    "File": 34,
    "ms": 7,
    "One core": 8,
    "Peer": 9,
    "Peer, ms": 8,
    "Peak MB": 7,
    "Peer, MB": 8,
}
PEERS = {".tif": "tifffile", ".h5": "h5py", ".zarr": "zarr", ".csv": "pandas"}
# Each file's name, and what its library is told.
FILES: dict[str, tuple[str, dict[str, Any]]] = {
    "TIFF": ("plain.tif", {}),
    "TIFF, deflate": ("deflate.tif", {"compression": "zlib"}),
    "TIFF, deflate and predictor": ("steps.tif", {"compression": "zlib", "predictor": True}),
    "HDF5": ("plain.h5", {}),
    "HDF5, chunks": ("chunks.h5", {"chunks": True}),
    "HDF5, gzip and shuffle": ("gzip.h5", {"chunks": True, "compression": 1, "shuffle": True}),
    "HDF5, LZF": ("lzf.h5", {"chunks": True, "compression": "lzf"}),
    "Zarr": ("plain.zarr", {"compressors": None}),
    "Zarr, zstd": ("zstd.zarr", {}),
    "Zarr, zstd in shards": ("shards.zarr", {"shards": True}),
    "CSV of 8 columns": ("table.csv", {}),
}


def save(path: Path, stack: np.ndarray, options: dict[str, Any]) -> np.ndarray:
    """Returns what the file holds."""
    frame = (1, *stack.shape[1:])
    if path.suffix == ".tif":
        import tifffile

        level: dict[str, Any] = {"compressionargs": {"level": 1}} if options else {}
        tifffile.imwrite(path, stack, photometric="minisblack", **options, **level)
    elif path.suffix == ".h5":
        import h5py

        chunks = {"chunks": frame} if options else {}
        with h5py.File(path, "w") as file:
            file.create_dataset("data", data=stack, **options | chunks)
    elif path.suffix == ".zarr":
        import zarr

        if options.get("shards"):
            options = {"shards": (4, *frame[1:])}
            frame = (1, frame[1] // 4, frame[2] // 4)
        zarr.create_array(path, data=stack, chunks=frame, **options)
    else:
        stack = stack[:2].reshape(-1, 8) / 8
        np.savetxt(path, stack, "%.3f", ",", header="a,b,c,d,e,f,g,h", comments="")
    return stack


def median_of(run: Callable[[], Finished], runs: int) -> Finished:
    return sorted((run() for _ in range(runs)), key=lambda done: done.wall_ms)[runs // 2]


def on_one_core(run: Callable[[], Finished]) -> Finished:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        return run()
    finally:
        os.sched_setaffinity(0, cores)


def time_array_files(flowrun: Flowrun, options: Namespace, output: Output) -> None:
    """flowrun's time is the whole process. The peer's is only its call, with all imports done."""
    count, side = (4, 32) if options.toy else (32, 2048)
    stack = np.random.default_rng(0).poisson(200, (4, side, side)).astype(np.uint16)
    stack = np.tile(stack, (count // 4, 1, 1))

    def compare(title: str, job: dict[str, Any], folder: Path, *files: str) -> Finished:
        """The peer reads the first of the files, or else writes the second."""
        run = partial(flowrun.run, job, folder, "--backend", "eigen")
        alone = on_one_core(partial(median_of, run, options.runs))
        ours = median_of(run, options.runs)
        peer, peer_ms, peer_mb = "", None, None
        if options.peers:
            peer = PEERS[Path(files[-1]).suffix]
            command = [sys.executable, SCRIPTS / "array_file.py", *files]
            runs = [run_process(command, folder, flowrun.timeout) for _ in range(options.runs)]
            peer_ms = statistics.median(float(done.stdout) for done in runs)
            peer_mb = runs[0].peak_mb
        times = map(figure, (ours.wall_ms, alone.wall_ms))
        output.row(title, *times, peer, *map(figure, (peer_ms, ours.peak_mb, peer_mb)))
        return ours

    output.start_table(f"The sum of {count} frames of {side}² uint16 in memory", COLUMNS)
    for title, (name, settings) in FILES.items():
        with output.attempt(title), tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            held = save(Path(folder, name), stack, settings)
            job = {"inputs": {"x": name}, "metrics": {"total": "sum(x)"}}
            report = json.loads(compare(title, job, Path(folder), name).stdout)
            total = report["metrics"]["total"]
            require_close(np.array([total], float), np.array([held.sum()], float), 0)
    with output.attempt("Writing Zarr"), tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        import zarr

        np.save(Path(folder, "x.npy"), stack)
        job = {"inputs": {"x": "x.npy"}, "outputs": {"y.zarr": "x"}}
        compare("Instead, .npy to Zarr with Blosc", job, Path(folder), "x.npy", "y.zarr")
        require_close(np.asarray(zarr.open_array(Path(folder, "out/y.zarr"))[-1]), stack[-1], 0)
    output.end_table()
