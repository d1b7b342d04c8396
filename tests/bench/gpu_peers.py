"""PyTorch, CuPy, CUB and a bare OpenCL launch, with their inputs already on the GPU."""

import ctypes
import functools
import shutil
import statistics
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cpu_peers import median_ms
from peers import Absent, Peer, Timing, Trial
from running import Failure
from workloads import SCRIPTS, means_by_label


def between_events(action: Callable[[], Any], event: Any, elapsed: Any, runs: int) -> float:
    """The launches queue up behind the first, so that Python's own time does not count."""
    action()
    marks = [event() for _ in range(runs + 1)]
    for mark in marks:
        action()
        mark.record()
    marks[-1].synchronize()
    return statistics.median(map(elapsed, marks, marks[1:]))


def cupy(function: Callable[..., Any]) -> Callable[[Trial], Timing]:
    """Times function(cupy, *inputs)."""

    def timed(trial: Trial) -> Timing:
        import cupy as cp

        cp.get_default_memory_pool().free_all_blocks()
        action = functools.partial(function, cp, *map(cp.asarray, trial.inputs))
        ms = between_events(action, cp.cuda.Event, cp.cuda.get_elapsed_time, trial.runs)
        return Timing(ms, cp.atleast_1d(action()), cp.asnumpy)

    return timed


def torch(function: Callable[..., Any], compiled: bool = False) -> Callable[[Trial], Timing]:
    """Times function(*inputs), applied to its own result in each further pass."""

    def timed(trial: Trial) -> Timing:
        import torch as pt

        pt.cuda.empty_cache()
        with warnings.catch_warnings(action="ignore"):  # the arrays are read-only
            inputs = [pt.from_numpy(array).cuda() for array in trial.inputs]
        one_pass = pt.compile(function, dynamic=False) if compiled else function

        def action() -> Any:
            result = one_pass(*inputs)
            for _ in range(trial.workload.passes - 1):
                result = one_pass(result)
            return result

        event = functools.partial(pt.cuda.Event, enable_timing=True)
        ms = between_events(action, event, lambda start, end: start.elapsed_time(end), trial.runs)
        return Timing(ms, pt.atleast_1d(action()), lambda part: part.cpu().numpy())

    return timed


def copy_bandwidth(elements: int) -> float:
    """Bytes read and written per second."""
    import cupy as cp

    source, target = cp.empty((2, elements), cp.float32)
    action = functools.partial(cp.copyto, target, source)
    return 2000 * source.nbytes / between_events(action, cp.cuda.Event, cp.cuda.get_elapsed_time, 9)


def cupy_images(function: Callable[..., Any]) -> Callable[[Trial], Timing]:
    """Times function(cupy, cupyx.scipy.ndimage, *inputs)."""

    def call(cp: Any, *inputs: Any) -> Any:
        from cupyx.scipy import ndimage

        return function(cp, ndimage, *inputs)

    return cupy(call)


def cupy_filter(name: str, *arguments: Any, **named: Any) -> Callable[[Trial], Timing]:
    return cupy_images(lambda _, ndimage, a: getattr(ndimage, name)(a, *arguments, **named))


def diffuse(u: Any) -> Any:
    from torch.nn.functional import pad

    p = pad(u[None], (1, 1, 1, 1), mode="replicate")[0]
    return u + 0.2 * (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u)


@functools.cache
def start_building_cub() -> tuple["subprocess.Popen[str]", "tempfile.TemporaryDirectory[str]"]:
    """nvcc takes many seconds, which can pass while other workloads run."""
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if nvcc is None:
        raise Absent("nvcc")
    folder = tempfile.TemporaryDirectory()
    command = [nvcc, "-O3", "-arch=native", "-o", "cub_sort", str(SCRIPTS / "cub_sort.cu")]
    return subprocess.Popen(command, cwd=folder.name, stderr=subprocess.PIPE, text=True), folder


def cub_sort(trial: Trial) -> Timing:
    build, folder = start_building_cub()
    _, errors = build.communicate()
    if build.returncode != 0:
        raise Failure(errors[-600:])
    command = [str(Path(folder.name) / "cub_sort"), str(len(trial.inputs[0])), str(trial.runs)]
    return Timing(statistics.median(map(float, subprocess.check_output(command).split())))


def drivers_choice(trial: Trial) -> Timing:
    """Launches add.cl with no local size, on the first GPU."""
    library = ctypes.CDLL("libOpenCL.so.1")
    handle, size = ctypes.c_void_p, ctypes.c_size_t

    def call(name: str, *arguments: Any) -> None:
        if error := library[name](*arguments):
            raise Failure(f"{name} gave {error}")

    def create(name: str, *arguments: Any) -> Any:
        function = library[name]
        function.restype = handle
        return handle(function(*arguments, None))

    platforms, device, gpu = (handle * 16)(), handle(), ctypes.c_uint64(4)
    call("clGetPlatformIDs", len(platforms), platforms, None)
    for platform in filter(None, platforms):
        if library.clGetDeviceIDs(handle(platform), gpu, 1, ctypes.byref(device), None) == 0:
            break
    context = create("clCreateContext", None, 1, ctypes.byref(device), None, None)
    queue = create("clCreateCommandQueue", context, device, ctypes.c_uint64(0))
    source = ctypes.c_char_p((SCRIPTS / "add.cl").read_bytes())
    program = create("clCreateProgramWithSource", context, 1, ctypes.byref(source), None)
    call("clBuildProgram", program, 0, None, None, None, None)
    kernel = create("clCreateKernel", program, b"add")
    a = trial.inputs[0]
    for index in range(3):
        buffer = create("clCreateBuffer", context, ctypes.c_uint64(1), size(a.nbytes), None)
        call("clSetKernelArg", kernel, index, size(ctypes.sizeof(buffer)), ctypes.byref(buffer))

    def launch() -> None:
        items = ctypes.byref(size(a.size))
        call("clEnqueueNDRangeKernel", queue, kernel, 1, None, items, None, 0, None, None)
        call("clFinish", queue)

    return Timing(median_ms(launch, trial.runs))


PEERS = {
    "add": [Peer("PyTorch", torch(lambda a, b: a + b), 1.05)],
    "sum": [Peer("CuPy", cupy(lambda _, a: a.sum()), 1.05)],
    "block-std": [Peer("torch.compile", torch(lambda a: a.view(-1, 64).std(1), True), 0.9)],
    "flat-field": [
        Peer(
            "torch.compile",
            torch(lambda raw, dark, flat: -((raw.float() - dark) / (flat - dark)).log(), True),
            0.7,
        )
    ],
    "cumsum": [Peer("PyTorch", torch(lambda a: a.cumsum(0, dtype=a.dtype)))],
    "histogram": [Peer("PyTorch", torch(lambda a: a.histc(256, 0, 1)), 0.5)],
    "gaussian": [Peer("CuPy", cupy_filter("gaussian_filter", 2.0), 0.12)],
    "median": [Peer("CuPy", cupy_filter("median_filter", 3), 0.3)],
    "heat": [Peer("torch.compile", torch(diffuse, True), 0.95)],
    "sort": [Peer("CUB", cub_sort, 1.5)],
    "label": [Peer("CuPy", cupy_images(lambda _, ndimage, a: ndimage.label(a)[0]), 0.5)],
    "distance": [Peer("CuPy", cupy_filter("distance_transform_edt"), 0.5)],
    "region-means": [Peer("CuPy", cupy_images(means_by_label), 0.05)],
    "rotate": [Peer("CuPy", cupy_filter("rotate", 17, reshape=False), 0.2)],
    "zoom": [Peer("CuPy", cupy_filter("zoom", 2, order=1), 0.5)],
    "prime-kernel": [Peer("the driver's local size", drivers_choice, 0.01)],
}
