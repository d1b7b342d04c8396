"""Shape functions, reductions, sorting, counting, filters and matrices, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.ndimage
from harness import assert_matches
from oracle import DTYPES, assert_like_numpy, awkward, lines, numpy_value

rng = np.random.default_rng(5)
cube = rng.random((5, 12, 17), "f4") + np.float32(0.5)
holes = np.where(rng.random((9, 40)) < 0.2, np.nan, rng.normal(5, 1, (9, 40))).astype("f4")
holes[3], holes[4] = np.nan, 1.5
ARRAYS = {
    "f": cube,
    "m": cube[0].astype("f8"),
    "v": rng.normal(size=23),
    "i": rng.integers(-9, 9, (6, 7), "i4"),
    "u": rng.integers(0, 256, (12, 17), "u1"),
    "mask": rng.random((12, 17)) < 0.5,
    "holes": holes,
    "none": np.zeros((0, 3), "f4"),
    "one": np.array(2, "i4"),
}

INDEXING = """
    f[1]
    f[-1, 2:, ::-3]
    f[..., None, 3]
    f[None, 4:1:-1, ..., -100:100:5]
    f[3:1]
    f[1, 2, 3]
    f[(1, 2)]
    f[::-1][1:][::2, 10**12::-1]
    one[None]
    v[i]
    v[one]
    v[[0, -1, 3]]
    v[[]]
    f[:, i[0]]
    f[::-1, ::-1, i]
    f[:, i[0], i[1]]
    f[[0, 1], :, [2, 3]]
    f[0, :, i[0]]
    f[:, [[1], [2]], ::-2]
    none[:, [0, 2]]
"""
SHAPES = """
    reshape(f, (-1, 4, 3))
    reshape(transpose(f), -1)
    reshape(one, (1, 1))
    reshape(none, (3, 0, 2))
    transpose(f, (1, -1, 0))
    flip(f)
    flip(f, (0, 2))
    roll(f, 7)
    roll(f, -30, axis=1)
    roll(f, (1, 2), axis=(0, 2))
    roll(f, (1, 2), axis=1)
    roll(v, one)
    roll(none, 2, axis=0)
    take(f, i)
    take(f, i, axis=2)
    take(f, -2, axis=1)
    take(v, i * 9, mode='wrap')
    take(v, i * 9, mode='clip')
    diff(f)
    diff(i, 3, axis=0)
    diff(i, 9)
    diff(mask)
    diff(i, prepend=0, append=i[:, :2])
    concatenate((f, f[:2], f[:1], f[:0]))
    concatenate((m[:, ::-1], u, mask), axis=-1)
    concatenate((i, v), axis=None)
    concatenate((none, none), axis=1)
    concatenate((v[:2], v, v[3:], v, v, v[:1], v, v[9:], v, v[::2], v))
    stack((u, u // 2, mask), axis=1)
    stack((m, m, m, m, m, m, m, m, m, -m), axis=-1)
    float32([sum(i), one, 2])
    pad(i, 2)
    pad(i, ((0, 2), (3, 1)), constant_values=((1, 2), (3, 4)))
    pad(m, (1, 2), constant_values=nan)
    pad(none, 1, constant_values=(7, 8))
    pad(f, ((0, 0), (2, 2), (0, 1)), 'edge')
    pad(i, (20, 31), 'reflect')
    pad(i, (20, 31), 'symmetric')
    pad(i, (20, 31), 'wrap')
    pad(i[:1, :2], 3, 'reflect')
    pad(f, (2, 1), 'maximum')
    pad(i, ((1, 0), (2, 3)), 'mean', stat_length=(2, 4))
    pad(m, 2, 'median', stat_length=3)
    pad(m, (3, 2), 'linear_ramp', end_values=(5, -1))
    pad(i, 3, 'linear_ramp')
    concatenate(f)
    concatenate(f, axis=-1, dtype=float64)
    concatenate(f, axis=None)
    stack(f, axis=2)
    stack((u, mask), dtype=float32)
    reshape(f, (17, -1, 4), order='F')
    broadcast_to(v, (2, 1, 23))
    zeros((2, 3))
    ones(4, uint8)
    full((2, 7), i[0])
    full(3, 7)
    arange(7)
    arange(9, -4, -3)
    arange(5, 2)
    arange(0, 1, 0.1)
    arange(0.3, 9, 0.7, dtype=float32)
    arange(250, 3, -7, dtype=uint8)
    arange(2**62, 2**62 + 3)
    linspace(-1, 1, 7)
    linspace(-1, 1, 7, endpoint=False, dtype=float32)
    linspace(-5, 9, 6, dtype=int32)
    linspace(3, 4, 1)
    linspace(3, 4, 0)
    linspace(min(f), max(f), 5)
    linspace(0, v, 3)
"""
REDUCTIONS = """
    sum(u, dtype=float32)
    sum(i, 0, int16, initial=5)
    sum(mask, dtype=bool)
    sum(f, axis=(), keepdims=True)
    sum(f, axis=1, where=mask)
    prod(i[:2] | 1)
    prod(f[:, :2], axis=(0, 1))
    mean(f, axis=(0, 2), where=mask)
    mean(f, dtype=float64)
    mean(i, 1, int32)
    std(m + 1e6, axis=0, ddof=1)
    var(f, axis=2, where=mask, ddof=1)
    var(v[:1], ddof=1)
    min(f, axis=2, where=mask, initial=0.6)
    max(none, axis=0, initial=-1)
    max(none, axis=1)
    any(u > 250, axis=0, where=mask)
    argmax(holes, axis=1)
    argmin(f, keepdims=True)
    max(holes, axis=1)
    nansum(holes, axis=1)
    nanmean(holes, axis=1)
    nanstd(holes, axis=1, ddof=1)
    nanmin(holes, axis=1)
    nanmax(holes)
    nanmax(i) + nansum(i) + nanmean(i)
    sum(none, axis=0)
    prod(none)
    mean(none, axis=0)
    std(none)
    all(none)
    any(none)
    sum(one) + mean(one) + std(one)
    median(f, axis=(0, 2), keepdims=True)
    median(f, axis=(1, 2))
    median(holes, axis=1)
    median(none, axis=0)
    percentile(f, 37.5, axis=1)
    percentile(holes, [0, 50, 99, 100], axis=1)
    percentile(i, [[10, 20], [30, 80]], axis=0, keepdims=True)
    percentile(m, abs(v) * 10)
    percentile(i, 33, method='lower')
    percentile(i, [33, 70], axis=1, method='higher')
    percentile(f, 33, axis=0, method='nearest')
    percentile(m, 33, axis=0, method='midpoint')
"""
ORDER = """
    cumsum(f)
    cumsum(i, axis=0, dtype=int16)
    cumsum(mask, axis=1)
    cumsum(none, axis=0)
    cumsum(one)
    cumprod(i | 1, axis=1)
    cumprod(f, axis=0, dtype=float64)
    sort(f, axis=None)
    argsort(i, 0)
    sort(none, axis=0)
    searchsorted(sort(v), m - 1)
    searchsorted(sort(i, axis=None), i, side='right')
    searchsorted(sort(holes[0]), holes)
    searchsorted(sort(holes[0]), holes, side='right')
    searchsorted(v[:0], v)
    searchsorted(sort(v), 0.1)
    interp(i, sort(v), v)
    interp(holes, [3, 4.5, 6], [1, 5, 2], -1, right=9)
    interp(arange(-1, 5, 0.5), [0, 1, 2, 3], [1, inf, inf, 0])
    interp(v, [0], [4])
    interp(i * 50, [350, 10, -190, 95], [1, 5, 2, 3], period=360)
    searchsorted(v, m - 1, sorter=argsort(v))
"""
COUNTING = """
    histogram(f)
    histogram(i, 5)
    histogram(holes, 8, (4, 6))
    histogram(m, 3, (min(v), max(v)))
    histogram(v, [-inf, -1, 0, 0, 0.5, 2])
    histogram(i, [-3, 0, 4])
    histogram(i, 3, (2, 2))
    histogram(i * 0, 3)
    histogram(none, 4, (0, 1))
    bincount(u, 300)
    bincount(mask, 2)
    bincount(u, 256, weights=f[1])
    bincount(u[:0], 3)
    group_max(holes, reshape(arange(360), (9, 40)) // 7, 60)
"""
MATRICES = """
    m @ transpose(m)
    f @ transpose(f[0])
    transpose(m) @ f
    f[:, None] @ transpose(f[:2], (0, 2, 1))
    f @ m[0]
    m[:, 0] @ f
    v @ v
    i @ transpose(i)
    mask @ transpose(mask)
    matmul(transpose(none), none)
    none @ transpose(none)
"""
FILTERS = """
    gaussian_filter(f, 1.5, mode=MODE, cval=2)
    gaussian_filter(f, (0, 9), mode=MODE, axes=(2, 0))
    gaussian_filter(m, 2, (1, 2), mode=MODE, truncate=3)
    gaussian_filter(u, 1, radius=(1, 7), mode=(MODE, 'wrap'))
    uniform_filter(m, (2, 40), mode=MODE, origin=(-1, 3))
    uniform_filter(i, mode=MODE, axes=1)
    median_filter(m, 3, mode=MODE)
    median_filter(u, (2, 4), mode=MODE, origin=(0, 1), cval=9)
    median_filter(f, footprint=[[0, 1, 0], [1, 1, 1]], mode=MODE, axes=(1, 2))
    minimum_filter(i, (4, 15), mode=MODE, cval=-3)
    maximum_filter(mask, 2, mode=MODE)
    maximum_filter(m, footprint=arange(3)[:, None] > arange(2), mode=MODE)
    convolve(m, [[1, 2, 0, 4], [5, 6, 7, 8]], mode=MODE, origin=(-1, 1))
    convolve(f, m[:2, :3], mode=MODE, axes=(0, 2), cval=1)
    correlate(u, [1, 0, 3, 2], mode=MODE, axes=1, origin=-2)
    correlate(m, [[0]], mode=MODE)
"""


@pytest.mark.parametrize(
    "name", ["INDEXING", "SHAPES", "REDUCTIONS", "ORDER", "COUNTING", "MATRICES"]
)
def test_family(lab, name):
    assert_like_numpy(lab, lines(globals()[name]), ARRAYS, "eigen", rtol=1e-5)


@pytest.mark.parametrize("mode", ["reflect", "constant", "nearest", "mirror", "wrap"])
def test_filters(lab, mode):
    texts = lines(FILTERS.replace("MODE", repr(mode)))
    assert_like_numpy(lab, texts, ARRAYS, "eigen", rtol=1e-5, atol=1e-12)


def test_a_sample_on_every_backend(lab, backend):
    sample = """
        pad(concatenate((m, u), axis=1), 3, 'reflect')[i]
        sum(int64(i) << 55, axis=0) + prod(i, axis=0)
        nanstd(holes, axis=1)
        histogram(holes, 7, (3.3, 6.1))
        percentile(f, 30, axis=0)
        roll(i[:, :1] * i[0] - i, 2, axis=0)
    """
    assert_like_numpy(lab, lines(sample), ARRAYS, backend, rtol=1e-5)


def test_every_type(lab):
    arrays = {f"x_{dtype}": awkward(dtype, 300).reshape(4, 75) for dtype in DTYPES}
    forms = lines("""
        min(X, axis=1)
        argmax(X, axis=0)
        all(X, axis=0)
        count_nonzero(X, axis=1)
        sort(X)
        argsort(X)
        median(X[1:], axis=0)
        mean(X[:1], axis=0)
        group_min(X[0], arange(75) % 9, 10)
        group_max(X[0], arange(75) % 9, 10)
    """)
    texts = [form.replace("X", name) for form in forms for name in arrays]
    wrapping = [
        f"{name}({x}, axis=0)" for name in ("sum", "prod", "cumsum") for x in list(arrays)[:9]
    ]
    assert_like_numpy(lab, texts + wrapping, arrays, "eigen", overflow="wrap")


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16", "int64"])
def test_histogram_agrees_at_every_edge(lab, dtype):
    settings = [(256, 0, 1), (10, 0, 1), (7, -0.3, 0.9), (1000, -50, 77), (3, 1e4, 1e4 + 0.1)]
    settings += [(64, 0, 64), (300, 3, 40), (11, -(2**40), 2**41)]
    arrays, texts = {}, []
    for k, (bins, low, high) in enumerate(settings):
        edges = np.linspace(low, high, bins + 1)
        if "int" in dtype:
            near = np.clip([edges - 1, edges, edges + 1], np.iinfo(dtype).min, np.iinfo(dtype).max)
        else:
            edges = edges.astype(dtype)
            near = np.array([np.nextafter(edges, -np.inf), edges, np.nextafter(edges, np.inf)])
        # Each value a different number of times, so that two wrong bins cannot cancel.
        arrays[f"x{k}"] = np.repeat(near.astype(dtype), rng.integers(1, 9, near.size))
        texts.append(f"histogram(x{k}, {bins}, ({low}, {high}))")
        texts.append(f"histogram(x{k}, {bins})")
    assert_like_numpy(lab, texts, arrays, "eigen")


def test_float_totals_stay_accurate_at_any_length_and_offset(lab):
    x = (1e4 + rng.normal(size=3_000_001)).astype("f4")
    texts = ["sum(x)", "mean(x)", "std(x)", "nanstd(x)", "cumsum(x)[::1000]"]
    texts += ["var(reshape(x[1:], (-1, 3)), axis=0)", "uniform_filter(x, 5001)[::1000]"]
    stages = {f"y{k}": text for k, text in enumerate(texts)}
    outcome = lab.compute(stages, {"x": x}, backend="eigen")
    for name, text in stages.items():
        exact = numpy_value(text, {"x": x.astype("f8")})
        assert_matches(outcome.array(name), exact.astype("f4"), rtol=1e-5, what=text)


def test_a_nan_in_the_window_gives_nan(lab):
    names = ["uniform_filter", "median_filter", "minimum_filter", "maximum_filter"]
    x = np.where(rng.random((20, 20)) < 0.03, np.nan, 1)
    outcome = lab.compute({name: f"{name}(x, 3)" for name in names}, {"x": x}, backend="eigen")
    for name in names:
        assert_matches(np.isnan(outcome.array(name)), scipy.ndimage.maximum_filter(np.isnan(x), 3))


def test_colormap(lab):
    x = np.array([-1, 0, 0.5, 1, np.inf, np.nan], "f4")
    stages = {name: f"colormap(x, '{name}', 0, 1)" for name in ("viridis", "magma", "gray")}
    outcome = lab.compute({**stages, "own": "colormap(x[:4], 'gray')"}, {"x": x}, backend="eigen")
    # What Matplotlib gives with bytes=True.
    ends = {
        "viridis": ([68, 1, 84], [32, 144, 140], [253, 231, 36]),
        "magma": ([0, 0, 3], [182, 54, 121], [251, 252, 191]),
        "gray": ([0] * 3, [128] * 3, [255] * 3),
    }
    for name, (low, middle, high) in ends.items():
        assert_matches(outcome.array(name), np.array([low, low, middle, high, high, [0] * 3], "u1"))
    assert outcome.array("own")[:, 0].tolist() == [0, 128, 192, 255]


def each_pass(lab, expression, passes=4):
    stage = {"each": {"item": f"arange({passes})"}, "expr": expression}
    return lab.compute({"y": stage}, ARRAYS, backend="eigen")


@pytest.mark.parametrize(
    "expression",
    lines("""
        f[index, index:index + 3, -1 - index] * 2.0 ** -index + u[0, :3] // (index + 1)
        v[index * 4:(index + 1) * 4] + arange(index * 4, (index + 1) * 4) + roll(v, index)[:4]
        [5, 7, 11, 13][index] * v[3 + index:index:-1] + percentile(v, index * 20)
    """),
)
def test_index_is_a_weak_scalar(lab, expression):
    expected = [numpy_value(expression, {**ARRAYS, "index": index}) for index in range(4)]
    assert_matches(each_pass(lab, expression).array("y"), np.stack(expected))


def test_index_out_of_range_counts_only_where_it_is_used(lab):
    guarded = each_pass(lab, "where(index < 5, f[index, 0, 0], -1)", passes=7)
    assert guarded.array("y").tolist() == [*cube[:, 0, 0], -1, -1]
    each_pass(lab, "f[index, 0, 0]", passes=7).failed(1, "index 5 is out of range")
    each_pass(lab, "u * 0 + index * 100").failed(1, "300 does not fit in uint8")
