"""Expressions at the ends of their ranges give the right value, or stop the run."""

from fractions import Fraction

import numpy as np
import pytest
from harness import assert_matches

HUGE = np.array([3e38, 3.2e38, 3.3e38, 3.4e38], np.float32)
SPREAD = np.random.default_rng(1).normal(size=(5, 3000))


def exactly(function, values, **named):
    return np.float32(function(np.float64(values), **named))


def test_float32_statistics_near_the_ends_of_the_type(lab, backend):
    large, small = np.float32(SPREAD * 1e30), np.float32(SPREAD * 1e-30)
    expected = {
        "median(huge)": exactly(np.median, HUGE),
        "std(huge)": exactly(np.std, HUGE),
        "std(large, axis=1)": exactly(np.std, large, axis=1),
        "std(small, axis=0)": exactly(np.std, small, axis=0),
        "var(large * 1e-12)": exactly(np.var, large * np.float32(1e-12)),
    }
    stages = {f"y{number}": text for number, text in enumerate(expected)}
    outcome = lab.compute(stages, {"huge": HUGE, "large": large, "small": small}, backend=backend)
    for name, text in stages.items():
        assert_matches(outcome.array(name), expected[text], what=text)


def test_a_percentile_beside_an_infinity(lab):
    x = np.array([-np.inf, 1, 2, 3, np.inf])
    outcome = lab.compute({"y": "percentile(x, [0, 10, 25, 50, 75, 90, 100])"}, {"x": x})
    assert outcome.array("y").tolist() == [-np.inf, -np.inf, 1, 2, 3, np.inf, np.inf]


def test_searchsorted_across_signed_and_unsigned(lab):
    table = np.array([0, 2**53, 2**53 + 1, 2**63 + 5], np.uint64)
    sought = np.array([-1, 2**53 + 1, 2**63 - 1], np.int64)
    expected = [sum(Fraction(int(t)) < int(s) for t in table) for s in sought]
    outcome = lab.compute({"y": "searchsorted(t, s)"}, {"t": table, "s": sought})
    assert outcome.array("y").tolist() == expected


def test_interp_takes_falling_points(lab):
    x, xp, fp = np.linspace(-1, 9, 23), np.array([8.0, 5, 1, 0]), np.array([3.0, -1, 4, 2])
    outcome = lab.compute({"y": "interp(x, xp, fp)"}, {"x": x, "xp": xp, "fp": fp})
    assert_matches(outcome.array("y"), np.interp(x, xp[::-1], fp[::-1]), atol=1e-12)


@pytest.mark.parametrize(
    ("text", "code", "phrase"),
    [
        ("interp(2.0, mixed, mixed)", 1, "xp"),
        ("interp(2.0, gap, gap)", 1, "xp"),
        ("searchsorted(mixed, 2.0)", 1, "not sorted"),
        ("arange(0, 5, 0.5, dtype=int32)", 2, "step"),
        ("min(int32(mixed), where=mixed > 9)", 1, "initial"),
        ("histogram(mixed)[0]", 2, "histogram"),
    ],
)
def test_what_has_no_right_value_stops_the_run(lab, text, code, phrase):
    arrays = {"mixed": np.array([1.0, 3, 2, 4]), "gap": np.array([1.0, np.nan, 3])}
    lab.compute({"y": text}, arrays).failed(code, phrase)


def test_an_initial_value_stands_for_an_empty_selection(lab):
    outcome = lab.compute({"y": "min(x, where=x > 9, initial=7)"}, {"x": np.arange(4)})
    assert outcome.array("y") == 7


def test_a_flat_area_keeps_its_level_under_smoothing(lab, backend):
    stages = {"gaussian": "gaussian_filter(x, 1.7)", "box": "uniform_filter(x, 7)"}
    levels = np.uint16([255, 4095, 65535, 3])
    arrays = {"x": np.repeat(levels, 40)[:, None] * np.ones(30, np.uint16)}
    outcome = lab.compute(stages, arrays, backend=backend)
    for name in stages:
        assert (outcome.array(name)[20::40] == levels[:, None]).all()


def test_a_colormap_spans_the_finite_values(lab):
    x = np.array([[1, 2, 5, np.inf, np.nan]])
    outcome = lab.compute({"y": "colormap(x)", "z": "colormap(x, low=1, high=5)"}, {"x": x})
    assert_matches(outcome.array("y"), outcome.array("z"))
    assert len(np.unique(outcome.array("y")[0, :3], axis=0)) == 3


def test_a_loop_whose_until_never_holds_is_wrong(lab):
    loop = {"repeat": 3, "state": {"u": "x"}, "update": {"u": "u + 1"}, "until": "max(u) > 9"}
    arrays = {"x": np.zeros(2)}
    lab.compute({"y": loop}, arrays).failed(1, "`until` never held in 3 passes", "exhausted: ok")
    assert lab.compute({"y": {**loop, "exhausted": "ok"}}, arrays).array("y").tolist() == [3, 3]


def test_nan_and_infinity_are_counted(lab):
    job = {"inputs": {"x": "x.npy"}, "outputs": {"y.npy": "x / 0"}, "metrics": {"m": "sum(x / 0)"}}
    report = lab.run(job, arrays={"x": np.array([0.0, 1, -1])}).succeeded().report
    assert (report["outputs"][0]["nan"], report["outputs"][0]["infinite"]) == (1, 2)
    assert any("'m'" in warning for warning in report["warnings"])
