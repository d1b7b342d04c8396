"""Compares results with NumPy's and SciPy's."""

from typing import Any

import numpy as np
from running import Failure, probes
from workloads import Workload


def expected_probes(workload: Workload, inputs: list[Any]) -> list[Any]:
    """Computes no more than the probes depend on."""
    if workload.halo is None:
        whole = np.atleast_1d(workload.oracle(*inputs))
        return [whole[probe].copy() for probe in probes(workload)]
    per_result = len(inputs[0]) // workload.shape[0]
    expected = []
    for probe in probes(workload):
        start = max(0, probe.start - workload.halo)
        rows = slice(start * per_result, (probe.stop + workload.halo) * per_result)
        parts = [array[rows] if array.shape == inputs[0].shape else array for array in inputs]
        expected.append(workload.oracle(*parts)[probe.start - start : probe.stop - start])
    return expected


def require_close(actual: Any, expected: Any, rtol: float = 1e-5, error: float = 0) -> None:
    """Integers must be equal."""
    if actual.shape != expected.shape:
        raise Failure(f"the shape is {actual.shape}, not {expected.shape}")
    if expected.dtype.kind in "fc":
        atol = error * np.abs(expected).max() if error else rtol / 10
        wrong = ~np.isclose(actual, expected, rtol=rtol, atol=atol)
    else:
        wrong = actual != expected
    if wrong.any():
        first = tuple(np.argwhere(wrong)[0])
        raise Failure(f"{wrong.sum()} wrong values, first {actual[first]} for {expected[first]}")
