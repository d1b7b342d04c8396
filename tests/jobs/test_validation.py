"""Checks pass what is right, and say what is wrong."""

import numpy as np
import pytest

TIMES_100 = """
    inputs:
      x: {generate: arange, start: 406816880, shape: [20], dtype: uint32}
    stages:
      later: wide + 1
      wide:
        source: |
          kernel void k(global const uint* x, global long* y) {
            y[get_global_id(0)] = x[get_global_id(0)] * 100;
          }
        args:
          x: x
          y: {out: int64, shape: shape(x)}
"""
EQUIVALENT = "        equivalent: {y: int64(x) * 100}\n"


def test_every_check_runs_and_each_failure_is_explained(lab):
    job = """
        inputs: {x: x.npy}
        validate:
          small: max(x) < 2.5
          fine: x > 0
          ordered: {sorted: x}
          complete: {sorted: "arange(4)", permutation_of: x}
          shifted:
            actual: roll(x, 1)
            expected: x
          exact: {actual: float32(x * 0) + 0.1, expected: 0.1, rtol: 0}
        metrics: {top: max(x)}
    """
    done = lab.run(job, arrays={"x": np.array([1, 4, 2, 3])}, backend="eigen")
    done.failed(1, "4 < 2.5", "2 follows 4", "missing: 4", "shifted by +1")
    counts = {check["name"]: check["mismatches"] for check in done.report["validations"]}
    assert counts == {"small": 1, "fine": 0, "ordered": 1, "complete": 1, "shifted": 4, "exact": 0}
    assert (done.report["error"]["line"], done.report["metrics"]) == (3, {"top": 4})


@pytest.mark.parametrize("flags", [(), ("--memory", "8M")], ids=["whole", "streamed"])
def test_the_count_is_numpys_whole_or_streamed(lab, flags):
    rng = np.random.default_rng(1)
    expected = rng.choice(np.float32([-2, 0, 2, 1e9]), (600, 5000), p=[0.3, 0.3, 0.39, 0.01])
    actual = expected + rng.normal(0, 1e-5, expected.shape).astype("f4")
    wrong = ~np.isclose(actual.astype("f8"), expected.astype("f8"), rtol=1e-5, atol=2e-5)
    job = """
        inputs: {actual: actual.npy, expected: expected.npy}
        validate:
          tight: {actual: actual, expected: expected}
          loose: {actual: actual, expected: expected, rtol: 1e-4}
    """
    done = lab.run(job, *flags, arrays={"actual": actual, "expected": expected}, backend="eigen")
    done.failed(1, str(np.argwhere(wrong)[0].tolist()), "rounding only")
    assert done.validation("tight")["mismatches"] == wrong.sum()
    assert done.validation("loose")["passed"]


def test_a_cross_check_blames_the_stage_that_diverges_and_no_later_one(lab):
    done = lab.run(TIMES_100 + EQUIVALENT, "--cross-check").failed(1, "modulo 2^32", "40681688000")
    assert done.report["error"]["stage"] == "wide"
    assert done.validation("cross_check.later")["passed"]


def test_wrapping_is_recognised_in_float64_too(lab):
    job = (
        "validate: {same: {actual: float64(406816880 * 100 % 2**32), expected: 406816880 * 100.0}}"
    )
    lab.run(job).failed(1, "modulo 2^32")


def test_a_cross_check_with_nothing_to_compare_is_an_error(lab):
    lab.run(TIMES_100, "--cross-check").failed(3, "'wide'", "second backend", "`equivalent`")
    lab.run("metrics: {m: sum(arange(3))}", "--cross-check").failed(3, "`stages`")
    lab.hide_opencl()
    job = TIMES_100 + EQUIVALENT + "    validate: {twice: {cross_check: wide}}\n"
    lab.run(job).failed(3, "twice", "no second backend", "opencl-cpu")
    lab.cli("check", "job.yaml").failed(3, "no second backend")


def test_a_loop_is_cross_checked_as_a_whole(lab):
    job = """
        stages:
          grow: {repeat: 3, state: {u: arange(5)}, stages: {next: 2 * u}, update: {u: next}}
        validate: {agrees: {cross_check: grow}}
    """
    assert lab.run(job, backend="eigen").succeeded().validation("agrees")["passed"]
