"""Products, wide filters and bins, at the shapes where each backend changes its method."""

import numpy as np
import pytest
from harness import assert_matches
from scipy import ndimage

rng = np.random.default_rng(15)


def whole(*shape, dtype="f4"):
    """Small whole numbers, whose products add up exactly in any order."""
    return rng.integers(-3, 4, shape).astype(dtype)


def swap(matrices):
    return np.swapaxes(matrices, -1, -2)


PRODUCTS = {
    "ragged tiles": ("a @ b", (801, 300), (300, 1100), lambda a, b: a @ b),
    "transposed": ("transpose(a) @ transpose(b)", (270, 200), (150, 270), lambda a, b: a.T @ b.T),
    "deep and wide": ("a @ b", (1030, 4200), (4200, 1025), lambda a, b: a @ b),
    "tiny batch": ("a @ b", (5000, 3, 4), (5000, 4, 2), lambda a, b: a @ b),
    "one right matrix": ("(a * 2) @ b[1]", (7, 50, 40), (2, 40, 90), lambda a, b: a * 2 @ b[1]),
    "crossed batches": ("a @ b", (3, 1, 20, 9), (4, 9, 70), lambda a, b: a @ b),
    "covariance": (
        "transpose(a - b) @ (a - b)",
        (9000, 140),
        (140,),
        lambda a, b: (a - b).T @ (a - b),
    ),
    "nearly symmetric": ("transpose(a - b) @ a", (1100, 140), (140,), lambda a, b: (a - b).T @ a),
    "stack of Gram matrices": (
        "a @ transpose(a, (0, 2, 1)) + b",
        (2, 300, 1030),
        (1,),
        lambda a, b: a @ swap(a) + b,
    ),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_products_are_numpys(lab, backend, name):
    expression, left, right, oracle = PRODUCTS[name]
    dtype = "f8" if name in ("transposed", "crossed batches") else "f4"
    a, b = whole(*left, dtype=dtype), whole(*right, dtype=dtype)
    done = lab.compute({"y": expression}, {"a": a, "b": b}, backend=backend)
    assert_matches(done.array("y"), oracle(a, b), rtol=0)


@pytest.mark.parametrize(
    ("shape", "size", "dtype"),
    [((150, 210), (15, 15), "u2"), ((20, 24, 30), (5, 7, 3), "f4"), ((5000,), (301,), "i4")],
)
def test_wide_medians_are_scipys(lab, backend, shape, size, dtype):
    a = (rng.normal(size=shape) * 900).astype("i4").astype(dtype)
    done = lab.compute({"y": f"median_filter(a, {list(size)})"}, {"a": a}, backend=backend)
    assert_matches(done.array("y"), ndimage.median_filter(a, size), rtol=0)


def test_a_blur_of_a_volume_is_scipys(lab, backend):
    a = rng.random((40, 50, 130), "f4")
    stages = {"y": "gaussian_filter(a, 2.0, mode='constant') - a"}
    expected = ndimage.gaussian_filter(a, 2.0, mode="constant") - a
    assert_matches(lab.compute(stages, {"a": a}, backend=backend).array("y"), expected, atol=1e-6)


def test_a_covariance_stores_no_operand_and_streams(lab, backend):
    a = whole(60_000, 40)
    job = {
        "inputs": {"a": "a.npy"},
        "stages": {"c": "a - 1", "y": "transpose(c) @ c"},
        "outputs": {"y.npy": "y"},
    }
    done = lab.run(job, "--memory", "2M", arrays={"a": a}, backend=backend)
    assert_matches(done.array("y"), (a - 1).T @ (a - 1), rtol=0)
    assert done.stage("c")["fused_into"] == "y"


def test_a_square_transpose_is_read_once(lab):
    inputs = {"a": {"generate": "uniform", "shape": [64, 64]}}
    lab.write("job.yaml", {"inputs": inputs, "stages": {"y": "a @ transpose(a)"}})
    steps = lab.cli("explain", "job.yaml", "--backend", "eigen").succeeded().stdout
    assert steps.split("\nafter ")[1].count("= load ") == 1


def test_each_item_has_its_own_bins(lab, backend):
    a, keys = whole(50, 30, 40), rng.integers(0, 12, (30, 40))
    stages = {"y": {"each": {"f": "a"}, "expr": "bincount(keys, 12, weights=f)"}}
    done = lab.compute(stages, {"a": a, "keys": keys}, backend=backend)
    assert np.array_equal(done.array("y"), [np.bincount(keys.ravel(), f.ravel()) for f in a])
    assert done.stage("y")["launches"] < 5


def test_a_median_with_a_huge_window_keeps_to_the_memory_limit(lab):
    a = rng.integers(0, 1000, (60, 60, 60)).astype("f4")
    job = {
        "inputs": {"a": "a.npy"},
        "stages": {"y": "median_filter(a, (41, 41, 41), mode='wrap')"},
        "outputs": {"y.npy": "y"},
    }
    small = lab.peak_bytes({"stages": {"y": "arange(9)"}}, backend="eigen")
    limit = 26 << 20
    peak = lab.peak_bytes(job, "--memory", limit, arrays={"a": a}, backend="eigen")
    assert peak - small < limit
    windows = [np.roll(a, 20 - at, (0, 1, 2))[:41, :41, :41] for at in range(60)]
    diagonal = np.einsum("iii->i", np.load(lab.out / "y.npy"))
    assert np.array_equal(diagonal, np.median(windows, (1, 2, 3)))
