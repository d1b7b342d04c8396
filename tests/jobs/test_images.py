"""Morphology, filters, resampling and segmentation, against SciPy and scikit-image."""

import heapq

import numpy as np
import pytest
import scipy.ndimage as nd
import skimage
from harness import assert_matches
from oracle import assert_like_numpy, blobs, numpy_value, sample

rng = np.random.default_rng(18)
ARRAYS = {
    "x": rng.random((23, 37), "f4") + np.float32(1),
    "v": rng.normal(size=(7, 9, 11)),
    "u": rng.integers(0, 60_000, (23, 37), "u2"),
    "m": blobs((23, 37), 1),
    "solid": blobs((7, 9, 11), 1),
}
MODES = ["constant", "grid-constant", "nearest", "reflect", "mirror", "wrap", "grid-wrap"]

MORPHOLOGY = """
    binary_erosion(m)
    binary_erosion(u % 7, [[1, 1, 0, 1], [0, 1, 1, 0]], border_value=1, origin=(0, 1))
    binary_dilation(m, [[1, 1, 0, 1], [0, 1, 1, 0]], origin=(-1, 1))
    binary_dilation(u < 900, iterations=3, mask=m)
    binary_dilation(u < 900, ones((3, 3)), 0, m)
    binary_dilation(u < 100, [[0, 1, 1]], 33)
    binary_opening(solid, ball(1))
    binary_closing(solid, disk(1), 2, axes=(0, 2))
    grey_opening(x, (2, 5))
    grey_closing(u, footprint=[[1, 0], [1, 1]], mode='constant', cval=9)
    grey_erosion(v, 3, axes=(1, 2))
    grey_dilation(v, (2, 1, 4), origin=(0, 0, 1))
    white_tophat(u, footprint=disk(3))
    white_tophat(m, 3)
    black_tophat(x, 4)
    white_tophat(x, footprint=disk(9), mode='wrap')
    grey_dilation(u, footprint=u[:5, :21] % 8, origin=(1, -3))
    grey_erosion(v, footprint=u[:6, :8] % 9, axes=(0, 1))
    binary_dilation(v > 2.5, ball(3))
    binary_dilation(u < 900, iterations=0, mask=m, border_value=1)
    binary_dilation(v > 2, ones((3, 1, 3)), 10**9, solid)
    binary_dilation(u < 100, [[0, 1, 1]], 10**9)
    binary_erosion(u > 900, iterations=-1, mask=m)
    binary_closing(u < 100, [[1, 1, 1]], 0)
    disk(0)
    disk(2.3)
    ball(2.3)
    disk(2.5, float32)
    disk(3, strict_radius=False)
    ball(2)
    generate_binary_structure(3, 2)
"""
FILTERS = """
    sobel(u)
    sobel(x, 1, mode='constant', cval=2.5)
    sobel(v, 1, mode=('wrap', 'nearest', 'mirror'))
    prewitt(v, 0)
    laplace(u)
    laplace(v, mode='constant', cval=1, axes=(2, 0))
    gaussian_laplace(x, (1, 2))
    gaussian_laplace(v, 0.8, mode='nearest', truncate=3, axes=(1, 2))
    gaussian_laplace(x, 1, mode=('wrap', 'nearest'))
    gaussian_gradient_magnitude(x, 1.5)
    percentile_filter(u, 20, 5)
    percentile_filter(x, -30, footprint=disk(2))
    percentile_filter(x, 100, 3)
    rank_filter(v, -2, 3, axes=(0, 1))
"""


def test_morphology(lab, backend):
    assert_like_numpy(lab, sample(MORPHOLOGY, backend), ARRAYS, backend)


def test_derivative_and_rank_filters(lab, backend):
    assert_like_numpy(lab, sample(FILTERS, backend), ARRAYS, backend, rtol=1e-5, atol=1e-5)


def test_sobel_of_each_frame(lab):
    v = ARRAYS["v"]
    actual = lab.compute({"y": "sobel(v, 1, axes=(1, 2))"}, {"v": v}).array("y")
    assert_matches(actual, np.stack([nd.sobel(frame, 0) for frame in v]), atol=1e-13)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", [0, 1, 3])
def test_every_order_and_mode(lab, order, mode):
    """At halves and whole numbers too, and several periods beyond the ends."""
    at = np.concatenate([rng.uniform(-80, 110, (2, 200)), rng.integers(-160, 220, (2, 400)) / 2], 1)
    near = np.arange(-14, 15, 0.25)[None]
    calls = [
        "map_coordinates(x, at",
        "map_coordinates(v[0, 0], near",
        "map_coordinates(v[0, 0], near, prefilter=False",
        "map_coordinates(v[0, :1], at / 9",
        "shift(x, (2.5, -40.25)",
        "zoom(x, (1.7, 0.6)",
        "zoom(v, (1, 2, 1.5), grid_mode=True",
        "rotate(x, 20",
        "affine_transform(v, [[0.9, 0.1, 0], [-0.2, 1.1, 0.3], [0, 0.1, 1]], (1.03, -2.01, 0.04)",
    ]
    # SciPy starts its filter for 'reflect' with an error that falls with the axis's length.
    tolerance = 3e-4 if order == 3 else 2e-6
    expressions = [f"{call}, order={order}, mode='{mode}', cval=7)" for call in calls]
    assert_like_numpy(lab, expressions, {**ARRAYS, "at": at, "near": near}, "eigen", 0, tolerance)


RESAMPLING = """
    shift(u, (0.5, -1.5), order=0, mode='nearest')
    shift(u / 65536, (0, 3.25))
    shift(x, v[0, 0, :2], order=1, mode='grid-wrap')
    zoom(m, 2, order=0)
    zoom(x, 3)
    zoom(v, (0.1, 1, 2), order=1)
    rotate(x, 180)
    rotate(u, -270, order=0)
    rotate(u, 45, order=0, cval=3)
    rotate(v, 100, (2, 0), order=1)
    rotate(x, v[0, 0, 0] * 50, reshape=False, mode='mirror')
    affine_transform(x, [2, -0.5], (1, 30), (9, 40), order=1)
    affine_transform(x, [[1, 0.2, 3], [0, 0.9, -1], [0, 0, 1]])
    affine_transform(x, v[0, :2, :2], v[1, 0, :2] + 9, order=1, mode='reflect')
    affine_transform(v, [[1, 0, 0], [0, 0.7, 0.2], [0, 0.1, 0.8]])
    affine_transform(v, [[0.3, 0], [0, 0.7], [0.5, 0.1]], output_shape=(5, 6), order=1)
    map_coordinates(x[0], v[None] * 9 + 9, order=1, cval=nan)
    map_coordinates(x, (u % 23, x * 9))
    map_coordinates(x, meshgrid(arange(3) / 2, arange(4)), order=1)
    shift(u, 1, order=0, cval=2.5)
    shift(int16(m), 1, order=0, cval=-mean(x))
    zoom(u[:0], 2, order=1)
"""


def test_resampling(lab, backend):
    assert_like_numpy(lab, sample(RESAMPLING, backend), ARRAYS, backend, rtol=0, atol=5e-6)


def test_zoom_keeps_its_last_element_and_flat_areas(lab):
    """The last coordinate of 4 to 188 elements rounds to just outside."""
    flat = np.full((4, 4), 255, "u1")
    zoomed = lab.compute({"y": "uint8(zoom(flat, 47, order=1))"}, {"flat": flat}).array("y")
    assert_matches(zoomed, np.full((188, 188), 255, "u1"))


def test_local_operations_stream(lab):
    volume = rng.random((600, 100, 100), "f4")
    stages = {"y": "zoom(shift(white_tophat(a, 3), (1.5, 0, 0), order=1), (0.7, 0.5, 0.5))"}
    outcome = lab.compute(stages, {"a": volume}, "--memory", "16M", backend="eigen")
    expected = nd.zoom(nd.shift(nd.white_tophat(volume, 3), (1.5, 0, 0), order=1), (0.7, 0.5, 0.5))
    assert_matches(outcome.array("y"), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    "expression",
    [
        "zoom(a, 0.7, order=0)",
        "shift(a, (-1700.5, 2))",
        "shift(a, (1700.25, 0), order=1, mode='nearest')",
        "shift(a, (9.5, 0), order=1, mode='mirror')",
        "affine_transform(a, [[0.8, 0], [0, 1.5]], (-900.5, 3), (4500, 40), mode='grid-constant')",
    ],
)
def test_stretching_streams(lab, expression):
    arrays = {"a": rng.random((4000, 300), "f4")}
    outcome = lab.compute({"y": expression}, arrays, "--memory", "3M", backend="eigen")
    assert_matches(outcome.array("y"), numpy_value(expression, arrays), rtol=0, atol=1e-5)


def test_otsu(lab, backend):
    bright = rng.random((40, 50)) < 0.3
    levels = rng.normal(60, 9, bright.shape) + 70 * bright
    arrays = {
        "a": levels.astype("f4"),
        "b": levels.astype("u1"),
        "c": (levels * 100 - 9000).astype("i2"),
        "d": (levels * 1000).astype("i8"),
        "tiny": levels * 1e-30,
    }
    expressions = [f"threshold_otsu({name})" for name in arrays] + ["threshold_otsu(a, 16)"]
    assert_like_numpy(lab, sample("\n".join(expressions), backend), arrays, backend)
    flats = {f"flat_{name}": f"threshold_otsu({name} * 0 + 7)" for name in "abd"}
    outcome = lab.compute(flats, arrays, backend="eigen")
    assert [outcome.array(name) for name in flats] == [7, 7, 7]


def spiral(side):
    path = np.zeros((side, side), bool)
    for low in range(0, side // 2, 2):
        high = side - 1 - low
        path[low, max(low - 2, 0) : high + 1] = path[low : high + 1, high] = True
        path[high, low : high + 1] = path[low + 2 : high + 1, low] = True
    return path


SEGMENTATION = """
    label(m)
    label(u % 3, ones((3, 3)))
    label(m, [[1, 0, 1], [0, 1, 0], [1, 0, 1]])
    label(solid)
    label(v > 0.8, generate_binary_structure(3, 2))
    label(m[3])
    label(m[:, :1])
    label(m[:0])
    label(coil)
    label(~coil)
    label(board)
    label(m | True)
    label(m & False)
    binary_fill_holes(~m)
    binary_fill_holes(u > 20000, ones((3, 3)))
    binary_fill_holes(u > 20000, [[0, 0, 0], [1, 1, 1], [0, 0, 0]])
    binary_fill_holes(v > -0.7)
    binary_fill_holes(v > -0.5, axes=(0, 2))
    binary_fill_holes(v > -0.5, ones((1, 3, 3)))
    binary_fill_holes(u > 5000, ones((5, 4)), origin=(1, 0))
    binary_fill_holes(reshape(v, (7, 3, 3, 11)) > -1)
    remove_small_objects(uint8(u // 500), max_size=7)
    remove_small_objects(u > 36000, max_size=4, connectivity=2)
    remove_small_objects(u // 500, max_size=7)
    remove_small_objects(solid)
    clear_border(u > 42000)
    clear_border(u // 15000, 2, 9)
    clear_border(label(u > 36000), mask=m)
    distance_transform_edt(m)
    distance_transform_edt(u[0] % 9)
    distance_transform_edt(u[:, :, None] % [9, 50, 7], (2, 0.5, 3))
    distance_transform_edt(v > -2, (2.5, 0.3, 1))
    distance_transform_edt(coil | (arange(301) > 3), 2)
    watershed(v, int16(u[:7, :9, None] * (v > 1.5) % 5))
    watershed(x, u % 200 * (u < 1500), 2, mask=m)
    watershed(x)
    watershed(x * 0)
    watershed(x, (int64(u) - 700) * 2**40 * (u < 1500), mask=m)
    watershed(v, connectivity=3, mask=solid)
"""


def test_segmentation(lab, backend):
    board = np.indices((200, 301)).sum(0) % 2 == 0
    arrays = {**ARRAYS, "coil": spiral(301), "board": board}
    assert_like_numpy(lab, sample(SEGMENTATION, backend), arrays, backend)


def test_min_size_stays_and_max_size_goes(lab):
    """As scikit-image documents them."""
    row = np.array([1, 0, 1, 1, 0, 1, 1, 1], bool)
    calls = {"a": "2", "b": "min_size=2", "c": "max_size=2"}
    stages = {name: f"remove_small_objects(row, {size})" for name, size in calls.items()}
    outcome = lab.compute(stages, {"row": row})
    assert outcome.array("a").tolist() == outcome.array("b").tolist() == [0, 0, 1, 1, 0, 1, 1, 1]
    assert outcome.array("c").tolist() == [0, 0, 0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(("dtype", "factor"), [("u4", 10**7), ("i8", 2**50), ("u8", 2**57)])
def test_labels_far_apart_act_as_close_ones(lab, dtype, factor):
    x, close = ARRAYS["x"], nd.label(ARRAYS["u"] > 36000)[0].astype(dtype)
    assert 64 < close.max() < 128
    stages = {
        "large": "remove_small_objects(far, max_size=3)",
        "inner": "clear_border(far)",
        "basins": "watershed(x, far)",
        "peaks": "peak_local_max(x, 2, labels=far)",
    }
    outcome = lab.compute(stages, {"x": x, "far": close * factor}, backend="eigen")
    low = close.astype(int)
    for name, labels in {
        "large": skimage.morphology.remove_small_objects(low, max_size=3),
        "inner": skimage.segmentation.clear_border(low),
        "basins": skimage.segmentation.watershed(x, low),
    }.items():
        assert_matches(outcome.array(name), labels.astype(dtype) * factor, what=name)
    assert_matches(outcome.array("peaks"), skimage.feature.peak_local_max(x, 2, labels=low))


def test_a_negative_label_has_no_size(lab):
    outcome = lab.compute({"y": "remove_small_objects(int32(u) - 900)"}, ARRAYS)
    outcome.failed(1, "a label is negative")


def test_footprints_may_be_read_or_computed(lab):
    expressions = [
        "binary_opening(m, u[:2, :3] >= median(u[:2, :3]))",
        "label(m, ones((3, 3)) * max(gaussian_filter(x, 1)))",
        "median_filter(x, footprint=binary_dilation(m[:4, :5]))",
    ]
    assert_like_numpy(lab, expressions, ARRAYS, "eigen")


def test_a_seed_fills_a_long_spiral_at_once(lab):
    """A pass for each of its 500,000 elements would take minutes."""
    coil, seed = spiral(1001), np.zeros((1001, 1001), bool)
    seed[0, 0] = True
    stages = {"y": "binary_dilation(seed, iterations=0, mask=coil)"}
    outcome = lab.compute(stages, {"coil": coil, "seed": seed}, backend="eigen")
    assert_matches(outcome.array("y"), coil)
    assert outcome.stage("y")["launches"] < 10


def flooded(heights, markers, mask, connectivity):
    """The watershed by its definition: the lowest level, the fewest steps, the first position."""
    heights, labels, mask = (np.pad(array, 1) for array in (heights, markers * mask, mask))
    around = np.argwhere(nd.generate_binary_structure(mask.ndim, connectivity)) - 1
    steps = (around @ mask.strides).tolist()
    height, label, is_open = (array.ravel().tolist() for array in (heights, labels, mask))
    queue = sorted((height[at], 0, at) for at in np.flatnonzero(labels).tolist())
    while queue:
        level, distance, at = heapq.heappop(queue)
        for other in (at + step for step in steps):
            if is_open[other] and not label[other]:
                label[other] = label[at]
                cost = (height[other], 0) if height[other] > level else (level, distance + 1)
                heapq.heappush(queue, (*cost, other))
    return np.array(label, labels.dtype).reshape(mask.shape)[(slice(1, -1),) * mask.ndim]


def test_random_watersheds_with_ties(lab, backend):
    """The first mask has areas enough for several threads."""
    arrays, stages, expected = {}, {}, {}
    for seed in range(16 if backend == "eigen" else 2):
        random = np.random.default_rng(seed)
        shape = random.choice([1, 2, 3, 9, 30], random.integers(1, 4)) if seed > 1 else (300, 400)
        levels = random.integers(0, random.choice([1, 3, 40, 10**6]), shape)
        heights = (levels / 7).astype(["f4", "f8", "i4"][seed % 3])
        mask = blobs(shape, 2, seed) | (seed % 2 == 1)
        markers = (random.integers(-5, 50, shape) * (random.random(shape) < 0.03)).astype("i4")
        connectivity = 1 + seed % len(shape)
        arrays |= {f"h{seed}": heights, f"s{seed}": markers, f"m{seed}": mask}
        stages[f"y{seed}"] = f"watershed(h{seed}, s{seed}, {connectivity}, mask=m{seed})"
        expected[f"y{seed}"] = flooded(heights, markers, mask, connectivity)
    outcome = lab.compute(stages, arrays, backend=backend)
    for name, labels in expected.items():
        assert_matches(outcome.array(name), labels, what=name)


def test_random_masks_of_random_shapes(lab):
    arrays, expressions = {}, []
    for seed in range(40):
        random = np.random.default_rng(seed)
        shape = random.choice([1, 2, 3, 17, 31, 32, 33, 64, 65, 130], random.integers(1, 4))
        arrays[f"m{seed}"] = random.random(shape) < random.choice([0.2, 0.5, 0.7, 0.99])
        arrays[f"m{seed}"].flat[-1] = False
        structure = random.random((3,) * len(shape)) < 0.3
        structure = (structure | np.flip(structure)).tolist()
        expressions += [
            f"label(m{seed}, {structure})",
            f"clear_border(m{seed})",
            f"binary_fill_holes(m{seed})",
            f"distance_transform_edt(m{seed})",
        ]
    assert_like_numpy(lab, expressions, arrays, "eigen")


def test_frames_are_images_of_their_own(lab, backend):
    """By `axes`, in chunks, and under `each`, where they share their launches."""
    frames = blobs((60, 70, 90), 1)
    frames[7] = True
    stages = {
        "labels": "label(m, connectivity=2, axes=(1, 2))",
        "across": "label(m[:9], axes=(2, 0))",
        "far": "distance_transform_edt(m, (2, 3), axes=(2, 1))",
        "items": {"each": {"frame": "m"}, "expr": "label(frame, connectivity=2)"},
    }
    outcome = lab.compute(stages, {"m": frames}, "--memory", "4M", backend=backend)
    labels = np.stack([nd.label(frame, np.ones((3, 3)))[0] for frame in frames])
    across = np.stack([nd.label(frames[:9, row])[0] for row in range(70)], 1)
    far = np.stack([nd.distance_transform_edt(frame, (3, 2)) for frame in frames])
    far[7] = np.inf
    for name, expected in {"labels": labels, "across": across, "far": far, "items": labels}.items():
        assert_matches(outcome.array(name), expected, what=name)


def test_the_watershed_splits_a_plain_evenly(lab, backend):
    markers = np.zeros((40, 61), "i4")
    markers[[5, 30], [10, 50]] = 4, 9
    mask = np.ones(markers.shape, bool)
    mask[-2] = False
    arrays = {"markers": markers, "mask": mask}
    stages = {"y": "watershed(markers * 0, markers, mask=mask)"}
    split = lab.compute(stages, arrays, backend=backend)
    expected = skimage.segmentation.watershed(markers * 0, markers, mask=mask)
    assert_matches(split.array("y"), expected)


def test_an_image_beyond_the_budget_is_refused_before_the_run(lab):
    job = {"stages": {"y": "label(ones((4000, 4000)) > 0)"}, "metrics": {"n": "max(y)"}}
    lab.run(job, "--memory", "16M", backend="eigen").failed(3, "'y'", "MiB")


@pytest.mark.parametrize(
    ("expression", "phrase"),
    [
        ("label(m, ones(3))", "a length of 3 along each of 2 axes"),
        ("label(m, [[1, 0, 0], [0, 1, 0], [0, 0, 0]])", "symmetric"),
        ("label(m, ones((3, 3)), connectivity=1)", "not both"),
        ("label(ones((2, 2, 2, 2)))", "at most 3 axes"),
        ("binary_erosion(m, ball(1))", "'structure' has the shape [3, 3, 3]"),
        ("binary_dilation(m, mask=m[0])", "needs the image's"),
        ("grey_opening(x, structure=ones((3, 3)))", "no argument 'structure'"),
        ("remove_small_objects(x, 3)", "bools or integers"),
        ("remove_small_objects(m, u)", "one number"),
        ("distance_transform_edt(m, 0)", "'sampling'"),
        ("watershed(x, 5)", "'markers' has the shape []"),
        ("watershed(x, u, watershed_line=True)", "no argument 'watershed_line'"),
        ("percentile_filter(x, 101, 3)", "from -100 to 100"),
        ("disk(1e6)", "too large"),
        ("zoom(x, 2, order=2)", "0, 1 or 3"),
        ("zoom(x, -1)", "0 or more"),
        ("shift(x, (1, 2, 3))", "3 values for 2 axes"),
        ("shift(u, 1, order=0, cval=-1)", "does not fit in uint16"),
        ("rotate(x, nan)", "finite"),
        ("affine_transform(x, ones((3, 3)))", "last row"),
        ("map_coordinates(x, v)", "an array for each"),
    ],
)
def test_refusals(lab, expression, phrase):
    lab.compute({"y": expression}, ARRAYS).failed(2, phrase)


def test_otsu_refuses_nan(lab):
    outcome = lab.compute({"y": "threshold_otsu(where(m, x, nan))"}, ARRAYS)
    outcome.failed(1, "NaN", "isfinite")
