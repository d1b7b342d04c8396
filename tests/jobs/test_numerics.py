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


def test_times_in_nanoseconds_keep_their_differences(lab):
    arrays = {"t": 17 * 10**17 + np.int64([0, 100, 200]), "f": np.float64([1, 2, 4])}
    done = lab.compute({"area": "trapezoid(f, t)", "slope": "gradient(f, t)"}, arrays)
    assert done.array("area") == 450
    np.testing.assert_allclose(done.array("slope"), [0.01, 0.015, 0.02])


def test_the_position_of_an_extreme_is_never_that_of_a_nan(lab):
    x = np.float32([[np.nan, np.inf, np.inf], [np.nan, np.inf, 3]])
    done = lab.compute({"least": "nanargmin(x, axis=1)", "most": "nanargmax(-x, axis=1)"}, {"x": x})
    assert done.array("least").tolist() == done.array("most").tolist() == [1, 2]


def test_narrow_and_wide_types_keep_their_digits(lab):
    whole = [17 * 10**17 + 123456789, 25, 35, -25, -26]
    cases = {
        "round(whole, -1)": np.int64([round(number, -1) for number in whole]),
        "polyval([2, 0, -3], uint8([20]))": np.int64([797]),
        "histogram([1, 1], 1, weights=uint8([200, 100]))": np.float64([300]),
        "float16(nan_to_num(float16([inf, -inf])))": np.nan_to_num(np.float16([np.inf, -np.inf])),
    }
    stages = {f"y{k}": text for k, text in enumerate(cases)}
    done = lab.compute(stages, {"whole": np.int64(whole)})
    for name, expected in zip(stages, cases.values(), strict=True):
        np.testing.assert_array_equal(done.array(name), expected, strict=True)
