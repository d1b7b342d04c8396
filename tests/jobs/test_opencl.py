"""What only the OpenCL backend's own choices and its drivers' compilers can get wrong."""

import numpy as np
import pytest
from harness import BACKENDS, assert_matches
from scipy import ndimage

pytestmark = pytest.mark.parametrize("backend", [b for b in BACKENDS if b.startswith("opencl")])


def test_a_minimum_of_negated_integers_keeps_their_signs(lab, backend):
    a, b, c = np.random.default_rng(1).integers(-1000, 1000, (3, 1000), dtype="i4")
    stage = {"expr": "minimum(minimum(-a, 0 - b), c * -1)", "overflow": "wrap"}
    done = lab.compute({"y": stage}, {"a": a, "b": b, "c": c}, backend=backend)
    assert_matches(done.array("y"), np.minimum.reduce([-a, -b, -c]))


def test_a_costly_source_takes_turns_with_a_filters_passes(lab, backend):
    x = np.random.default_rng(2).uniform(1, 9, (7, 19, 41)).astype("f4")
    stages = {"y": "gaussian_filter(log(x), 1.0) + x"}
    done = lab.compute(stages, {"x": x}, backend=backend, env={"FLOWRUN_OPENCL_SKELETONS": "gpu"})
    assert_matches(done.array("y"), ndimage.gaussian_filter(np.log(x), 1.0) + x)


def test_unknown_skeletons_are_refused(lab, backend):
    env = {"FLOWRUN_OPENCL_SKELETONS": "fast"}
    done = lab.compute({"y": "x + 1"}, {"x": np.zeros(3)}, backend=backend, env=env)
    done.failed(2, "FLOWRUN_OPENCL_SKELETONS", "cpu, gpu or portable")


def test_a_huge_angle_leaves_its_neighbours_alone(lab, backend):
    x = np.tile(np.array([1e-10, 1e-3, 0.5, 1e20], np.float32), 64)
    assert_matches(lab.compute({"y": "sin(x)"}, {"x": x}, backend=backend).array("y"), np.sin(x))


def test_sine_and_cosine_are_within_two_steps_near_their_zeros_too(lab, backend):
    x = np.concatenate([np.arange(0, 5_000_000, 97) * np.pi / 2, np.linspace(-7, 7, 9999), [-0.0]])
    x = x.astype(np.float32)
    done = lab.compute({"sin": "sin(x)", "cos": "cos(x)"}, {"x": x}, backend=backend)
    for function in (np.sin, np.cos):
        exact = function(x.astype(np.float64)).astype(np.float32)
        np.testing.assert_array_max_ulp(done.array(function.__name__), exact, 2)
    assert np.signbit(done.array("sin")[-1])
