"""NumPy, SciPy, numexpr and Numba. Each writes into an array that it has already touched."""

import importlib
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from peers import Peer, Timing, Trial
from scipy import ndimage


def median_ms(action: Callable[[], Any], runs: int) -> float:
    action()
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def copy_bandwidth(elements: int) -> float:
    """Bytes read and written per second, on all cores."""
    cores = len(os.sched_getaffinity(0))
    source, target = np.ones((2, cores, elements // cores), np.float32)
    with ThreadPoolExecutor(cores) as pool:
        ms = median_ms(lambda: list(pool.map(np.copyto, target, source)), 9)
    return 2000 * source.nbytes / ms


def writing(function: Callable[..., Any]) -> Callable[[Trial], Timing]:
    """Times function(trial, out, *inputs)."""

    def timed(trial: Trial) -> Timing:
        out = np.empty(trial.workload.shape or 1, trial.workload.dtype)
        inputs = [np.array(array) for array in trial.inputs]
        return Timing(median_ms(lambda: function(trial, out, *inputs), trial.runs), out)

    return timed


def numba(name: str) -> Callable[[Trial], Timing]:
    def call(trial: Trial, out: Any, a: Any) -> None:
        import numba_peers

        getattr(numba_peers, name)(out, a, trial.workload.passes)

    return writing(call)


def numexpr(expression: str) -> Callable[[Trial], Timing]:
    def call(trial: Trial, out: Any, *inputs: Any) -> None:
        import numexpr

        numexpr.evaluate(expression, dict(zip(trial.workload.inputs, inputs, strict=True)), out=out)

    return writing(call)


def flat_field(_: Trial, out: Any, raw: Any, dark: Any, flat: Any) -> None:
    np.subtract(raw, dark, out=out)
    out /= flat - dark
    np.negative(np.log(out, out=out), out=out)


def sort(_: Trial, out: Any, a: Any) -> None:
    out[:] = a
    out.sort()


def histogram(_: Trial, out: Any, a: Any) -> None:
    out[:] = np.histogram(a, len(out), (0, 1))[0]


def allocating(module: str, function: Callable[..., Any]) -> Callable[[Trial], Timing]:
    """Times function(module, *inputs), which makes its own result."""

    def timed(trial: Trial) -> Timing:
        arguments = [importlib.import_module(module), *map(np.array, trial.inputs)]
        return Timing(median_ms(lambda: function(*arguments), trial.runs), function(*arguments))

    return timed


def oracle(trial: Trial) -> Timing:
    return Timing(median_ms(lambda: trial.workload.oracle(*trial.inputs), trial.runs))


def opencv_label(cv2: Any, a: Any) -> Any:
    return cv2.connectedComponents(a.view(np.uint8), connectivity=4)[1]


def opencv_distance(cv2: Any, a: Any) -> Any:
    return cv2.distanceTransform(a.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


PEERS = {
    "add": [
        Peer("NumPy", writing(lambda _, out, a, b: np.add(a, b, out=out)), 1.05),
        Peer("numexpr", numexpr("a + b")),
    ],
    "sum": [Peer("NumPy", writing(lambda _, out, a: a.sum(out=out, keepdims=True)), 0.9)],
    "block-std": [
        Peer("Numba", numba("block_std")),
        Peer("NumPy", writing(lambda _, out, a: a.reshape(-1, 64).std(1, ddof=1, out=out))),
    ],
    "flat-field": [
        Peer("NumPy", writing(flat_field), 0.4),
        Peer("numexpr", numexpr("-log((raw - dark) / (flat - dark))")),
    ],
    "cumsum": [Peer("NumPy", writing(lambda _, out, a: a.cumsum(dtype=np.int32, out=out)))],
    "histogram": [
        Peer("Numba", numba("histogram"), 0.6),
        Peer("Numba, own parallel loop", numba("parallel_histogram")),
        Peer("NumPy", writing(histogram)),
    ],
    "gaussian": [
        Peer("SciPy", writing(lambda _, out, a: ndimage.gaussian_filter(a, 2.0, output=out)), 0.15)
    ],
    "median": [
        Peer("SciPy", writing(lambda _, out, a: ndimage.median_filter(a, 3, output=out)), 0.05)
    ],
    "heat": [Peer("Numba", numba("heat"))],
    "sort": [Peer("NumPy", writing(sort), 0.7)],
    "label": [
        Peer("SciPy", oracle, 0.4),
        Peer("OpenCV", allocating("cv2", opencv_label)),
        Peer("cc3d", allocating("cc3d", lambda cc3d, a: cc3d.connected_components(a, -1, 4))),
    ],
    "distance": [
        Peer("SciPy", oracle, 0.15),
        Peer("OpenCV", allocating("cv2", opencv_distance)),
        Peer("edt", allocating("edt", lambda edt, a: edt.edt(a, parallel=0))),
    ],
    "region-means": [Peer("SciPy", oracle, 0.3)],
    "rotate": [Peer("SciPy", oracle, 0.2)],
    "zoom": [Peer("SciPy", oracle, 0.1)],
}
