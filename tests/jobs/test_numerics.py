"""NumPy's everyday conveniences."""

import numpy as np
import oracle
import pytest
from harness import assert_matches
from oracle import assert_like_numpy, lines

RNG = np.random.default_rng(3)
HOLES = np.where(RNG.random((9, 40)) < 0.3, np.nan, RNG.random((9, 40)))
ARRAYS = {
    "x": RNG.standard_normal((4, 5, 6), "f4"),
    "s": RNG.standard_normal(50),
    "t": np.cumsum(RNG.random(50) + 0.1),
    "k": RNG.integers(-500, 500, (5, 6), "i2"),
    "holes": HOLES,
    "gaps": np.float32([[np.nan] * 3, [1, np.inf, np.nan], [-np.inf, 2, 3]]),
}

CASES = {
    "axes": """
        ravel(x)
        ravel(x, 'F')
        squeeze(x[:1, :, None])
        squeeze(x[:1, :1], 1)
        expand_dims(k, (0, -1))
        moveaxis(x, 0, -1)
        moveaxis(x, (0, 2), (1, 0))
        swapaxes(x, 0, -1)
        rot90(k)
        rot90(x, -1, (2, 0))
        tile(k, 2)
        tile(k, (2, 1, 3))
        repeat(k, 3, axis=1)
        repeat(k, 2)
        meshgrid(s[:3], k[0])[1]
        meshgrid(s[:3], t[:2], k[0], indexing='ij', sparse=True)[1]
        sliding_window_view(s, 16)[::8]
        sliding_window_view(x, (2, 3), (0, 2))
        take_along_axis(x, argsort(x, 1), 1)
        take_along_axis(k, -ones((1, 2), int8), 1)
        zeros_like(k)
        ones_like(x, dtype=uint8)
        len(x) + len(shape(x))
    """,
    "values": """
        round(s, 2)
        flatnonzero(k > 0)
        nanquantile(holes, 0.3)
        average(x, (2, 0), abs(transpose(x[:, 0])))
        round(x)
        round(k, -2)
        square(k // 9)
        nan_to_num(gaps)
        nan_to_num(gaps, nan=-1, posinf=9)
        isclose(s, round(s, 5))
        isclose(gaps, gaps, equal_nan=True)
        isclose(k, 100, atol=200)
        digitize(s, [-1, 0, 0.5])
        digitize(k, [300, 0, -300], right=True)
        deg2rad(k)
        rad2deg(s)
        unwrap(t * 3 % (2 * pi))
        unwrap(k, axis=0, period=100)
        hanning(9)
        hamming(1)
        blackman(8)
    """,
    "summaries": """
        ptp(k, axis=0)
        average(x, 1, t[:5])
        average(k, weights=abs(k))
        average(x, (0, 2))
        quantile(s, [0.1, 0.29], method='lower')
        quantile(x, 0.3, axis=1)
        nanvar(holes, axis=1, ddof=1)
        nanmedian(holes, axis=1)
        nanmedian(gaps[::2], axis=1)
        nanpercentile(holes, [10, 95], axis=0, keepdims=True)
        nanpercentile(holes, 40, method='nearest')
        nanargmin(holes, axis=1)
        nanargmax(holes)
        gradient(s, 0.1)
        gradient(s, t, edge_order=2)
        gradient(k, axis=0)
        gradient(x, 2, t[:5], 3)[1]
        trapezoid(s, t)
        trapezoid(x, dx=0.5, axis=1)
        trapezoid(k, t[:5], axis=0)
        histogram_bin_edges(x, 7)
        histogram_bin_edges(k, 4, (0, 10))
        histogram2d(s, t, (3, 4))[0]
        histogram2d(s, t, 5, [[-1, 1], [0, 20]], weights=t, density=True)[0]
        histogram2d(s, t, ([-1, 0, 2], 3))[2]
    """,
}


@pytest.mark.parametrize("family", CASES)
def test_like_numpy(lab, backend, family, monkeypatch):
    monkeypatch.setitem(
        oracle.NAMES, "sliding_window_view", np.lib.stride_tricks.sliding_window_view
    )
    assert_like_numpy(lab, lines(CASES[family]), ARRAYS, backend, rtol=2e-5, atol=1e-6)


def test_histograms_with_weights(lab, backend):
    s, t = ARRAYS["s"], ARRAYS["t"].astype("f4")
    stages = {"a": "histogram(s, 6, weights=t)", "b": "histogram(s, [-1, 0, 3], density=True)"}
    done = lab.compute(stages, {"s": s, "t": t}, backend=backend)
    assert_matches(done.array("a"), np.histogram(s, 6, weights=t)[0])
    assert_matches(done.array("b"), np.histogram(s, [-1, 0, 3], density=True)[0])


@pytest.mark.parametrize(
    "expression, code, phrase",
    [
        ("nanargmin(gaps, axis=1)", 1, "all elements are NaN"),
        ("average(s, weights=0 * s)", 1, "sum to 0"),
        ("digitize(s, s)", 1, "not sorted"),
        ("squeeze(x, 0)", 2, "not 1"),
        ("gradient(x) + 1", 2, ".d0, .d1, .d2"),
        ("sliding_window_view(s, 51)", 2, "longer than"),
        ("quantile(s, 50)", 2, "from 0 to 1"),
    ],
)
def test_refusals(lab, expression, code, phrase):
    lab.compute({"y": expression}, ARRAYS).failed(code, phrase)
