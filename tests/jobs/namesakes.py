"""Compares expressions with their namesakes in NumPy, SciPy and scikit-image."""

import warnings

import numpy as np
import oracle
import pytest
import scipy.fft
import scipy.signal
from harness import BACKENDS
from skimage import registration, transform

# For tests whose many kernels PoCL is slow to compile. The conformance cases cover its primitives.
without_pocl = pytest.mark.parametrize("backend", [b for b in BACKENDS if b != "opencl-cpu"])

NAMES = {
    **oracle.NAMES,
    **{name: oracle.Cast(np.dtype(name)) for name in ("float16", "complex64", "complex128")},
    **{name: getattr(scipy.fft, name) for name in scipy.fft.__all__},
    **{
        name: getattr(np.linalg, name)
        for name in ("norm", "solve", "inv", "det", "cholesky", "eigh", "svd")
    },
    **{
        name: getattr(scipy.signal, name)
        for name in ("fftconvolve", "sosfilt", "sosfiltfilt", "savgol_filter", "welch")
    },
    "sosfilt_zi": scipy.signal.sosfilt_zi,
    "lstsq": lambda *given, **named: np.linalg.lstsq(*given, **named)[0],
    "find_peaks": lambda *given, **named: scipy.signal.find_peaks(*given, **named)[0],
    "butter": lambda *given, **named: scipy.signal.butter(*given, **named, output="sos"),
    "radon": transform.radon,
    "iradon": transform.iradon,
    "phase_cross_correlation": lambda *given, **named: registration.phase_cross_correlation(
        *given, **named
    )[0],
}


def namesake(expression, arrays):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return np.asarray(eval(expression, {**NAMES, **arrays}))


def assert_close(actual, expected, tolerance, what=""):
    """Within `tolerance` of the largest expected value, as befits sums of many terms."""
    assert actual.shape == expected.shape, f"{what}: {actual.shape}, not {expected.shape}"
    assert actual.dtype.kind == expected.dtype.kind, f"{what}: {actual.dtype}, not {expected.dtype}"
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(actual, expected, err_msg=what)
        return
    largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest, err_msg=what)


def assert_like_namesakes(lab, text, arrays, backend, ulps=16, same_dtype=True):
    """Runs the lines as one job. The tolerance is in units of each result's own precision."""
    stages = {f"y{k}": line for k, line in enumerate(oracle.lines(text))}
    outcome = lab.compute(stages, arrays, backend=backend).succeeded()
    differences = []
    for name, line in stages.items():
        actual, expected = outcome.array(name), namesake(line, arrays)
        epsilon = np.finfo(actual.dtype).eps if actual.dtype.kind in "fc" else 0
        try:
            assert actual.dtype == expected.dtype or not same_dtype, f"{line}: {actual.dtype}"
            assert_close(actual, expected, ulps * float(epsilon), line)
        except AssertionError as difference:
            differences.append(str(difference)[:500])
    assert not differences, f"{len(differences)} differ:\n" + "\n".join(differences[:12])
    return outcome
