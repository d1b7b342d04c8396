"""Evaluates flowrun's expressions with NumPy and SciPy, and compares a job's results with that."""

import warnings

import numpy as np
import scipy.ndimage
import scipy.special
import skimage
from harness import assert_matches

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = [np.dtype(name) for name in ("bool", *INTEGERS, "float32", "float64")]


def as_floats(values):
    """Integers as sqrt takes them, where float32 stands in for float16."""
    values = np.asarray(values)
    return values.astype(np.promote_types(values.dtype, np.float32))


def of_floats(function):
    def promoted(*operands):
        common = np.result_type(*operands)
        if common.kind != "f":
            operands = [as_floats(x) if isinstance(x, np.ndarray) else x for x in operands]
        return function(*operands)

    return promoted


def weighted(function):
    return lambda values, *more, **named: function(as_floats(values), *more, **named)


def resampling(function):
    def resampled(values, *more, order=3, **named):
        return function(as_floats(values) if order else values, *more, order=order, **named)

    return resampled


def blobs(shape, sigma=2.0, seed=0):
    return scipy.ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma) > 0


def grouped(ufunc, sign):
    def reduce(values, keys, length):
        if values.dtype.kind == "f":
            identity = sign * np.inf
        elif values.dtype.kind == "b":
            identity = sign > 0
        else:
            identity = np.iinfo(values.dtype).max if sign > 0 else np.iinfo(values.dtype).min
        groups = np.full(length, identity, values.dtype)
        ufunc.at(groups, keys, values)
        return groups

    return reduce


class Cast:
    """Serves as a function and as a dtype, as the name does in a job."""

    def __init__(self, dtype):
        self.dtype = dtype

    def __call__(self, values):
        return np.asarray(values).astype(self.dtype)


FLOAT_FUNCTIONS = [
    *("sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "rint"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh"),
]
IMAGE_FUNCTIONS = [
    *("percentile_filter", "rank_filter", "white_tophat", "black_tophat"),
    *("generate_binary_structure", "binary_fill_holes", "distance_transform_edt"),
    *(
        f"{kind}_{step}"
        for kind in ("binary", "grey")
        for step in ("erosion", "dilation", "opening", "closing")
    ),
]
DERIVATIVES = ["sobel", "prewitt", "laplace", "gaussian_laplace", "gaussian_gradient_magnitude"]
NAMES = {
    **{name: getattr(np, name) for name in np.__all__ if not name.startswith("_")},
    **{name: of_floats(getattr(np, name)) for name in [*FLOAT_FUNCTIONS, "hypot", "arctan2"]},
    **{dtype.name: Cast(dtype) for dtype in DTYPES},
    **{
        name: weighted(getattr(scipy.ndimage, name))
        for name in ("gaussian_filter", "uniform_filter", "convolve", "correlate")
    },
    **{
        name: getattr(scipy.ndimage, name)
        for name in ("median_filter", "minimum_filter", "maximum_filter")
    },
    **{name: getattr(scipy.ndimage, name) for name in IMAGE_FUNCTIONS},
    **{name: weighted(getattr(scipy.ndimage, name)) for name in DERIVATIVES},
    **{
        name: resampling(getattr(scipy.ndimage, name))
        for name in ("map_coordinates", "affine_transform", "shift", "zoom", "rotate")
    },
    "label": lambda *given: scipy.ndimage.label(*given)[0],
    "disk": skimage.morphology.disk,
    "ball": skimage.morphology.ball,
    "remove_small_objects": skimage.morphology.remove_small_objects,
    "threshold_otsu": skimage.filters.threshold_otsu,
    "clear_border": skimage.segmentation.clear_border,
    "watershed": skimage.segmentation.watershed,
    "peak_local_max": skimage.feature.peak_local_max,
    "sliding_window_view": np.lib.stride_tricks.sliding_window_view,
    "erf": of_floats(scipy.special.erf),
    "argsort": lambda values, axis=-1: np.argsort(values, axis, kind="stable"),
    "histogram": lambda *given: np.histogram(*given)[0],
    "bincount": lambda keys, length, weights=None: np.bincount(
        keys.ravel(), None if weights is None else weights.ravel(), length
    ),
    "group_min": grouped(np.minimum, 1),
    "group_max": grouped(np.maximum, -1),
}


def numpy_value(expression, arrays):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return np.asarray(eval(expression, {**NAMES, **arrays}))


def assert_like_numpy(lab, expressions, arrays, backend, rtol=None, atol=0.0, **stage_keys):
    """Runs all the expressions as one job, and reports every one that differs."""
    stages = {f"y{k}": {"expr": text, **stage_keys} for k, text in enumerate(expressions)}
    outcome = lab.compute(stages, arrays, backend=backend).succeeded()
    differences = []
    for name, text in zip(stages, expressions, strict=True):
        try:
            assert_matches(outcome.array(name), numpy_value(text, arrays), rtol, atol, text)
        except AssertionError as difference:
            differences.append(str(difference))
    assert not differences, f"{len(differences)} differ:\n" + "\n".join(differences[:8])


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def sample(text, backend):
    """The lines, or every eighth where each takes a second or two to compile."""
    return lines(text)[1::8] if backend == "opencl-cpu" else lines(text)


def awkward(dtype, count, seed=0):
    """Small numbers, mixed with the extremes of the type."""
    rng = np.random.default_rng(seed)
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    if dtype.kind == "f":
        special = [0.0, -0.0, 0.5, -2.5, 1, np.inf, -np.inf, np.nan, 1e30, 1e-40]
        ordinary = rng.normal(0, 3, count)
    else:
        limits = np.iinfo(dtype)
        special = [0, 1, limits.min, limits.max, limits.max - 1, -1 if limits.min else 2]
        ordinary = rng.integers(max(limits.min, -70), 70, count)
    picked = np.array(special, dtype)[rng.integers(0, len(special), count)]
    return np.where(rng.random(count) < 0.4, picked, ordinary.astype(dtype))


# The random generator, as docs/jobs.md describes it.
WORD = 2**32


def philox(counter, key):
    for _ in range(10):
        first, second = 0xD2511F53 * counter[0], 0xCD9E8D57 * counter[2]
        counter = [
            second // WORD ^ counter[1] ^ key[0],
            second % WORD,
            first // WORD ^ counter[3] ^ key[1],
            first % WORD,
        ]
        key = [(key[0] + 0x9E3779B9) % WORD, (key[1] + 0xBB67AE85) % WORD]
    return counter


def draws(seed, count, bits, stream=0):
    key = [seed % WORD, seed // WORD]
    words = [word for block in range(count) for word in philox([block, 0, stream, 0], key)]
    if bits == 64:
        words = [low + high * WORD for low, high in zip(words[::2], words[1::2], strict=True)]
    return words[:count]


def name_seed(name):
    seed = 0xCBF29CE484222325
    for byte in name.encode():
        seed = (seed ^ byte) * 0x100000001B3 % 2**64
    return seed


def unit(seed, count, dtype, stream=0):
    bits, digits = (32, 24) if dtype == np.float32 else (64, 53)
    return np.array(
        [(w >> bits - digits) / 2**digits for w in draws(seed, count, bits, stream)], dtype
    )
