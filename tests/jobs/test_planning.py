"""What the planner makes of a job: a few lines, and the launches that they must come to."""

import re

import numpy as np
import pytest
from harness import BUILD, assert_matches

GIVEN = {
    "a": {"generate": "uniform", "shape": [40, 48], "fuse": False},
    "b": {"generate": "uniform", "shape": [40, 48], "fuse": False},
    "p": {"generate": "uniform", "shape": [200, 3], "fuse": False},
}


def loop(update, passes=5, **more):
    return {"repeat": passes, "state": dict.fromkeys(update, "a"), "update": update, **more}


def explain(lab, stages, *flags, **options):
    lab.write("job.yaml", {"inputs": GIVEN, "stages": stages})
    return lab.cli("explain", "job.yaml", *flags, **options)


def planned(lab, stages, skipped=""):
    """The stages' primitives after the last rewrite, with > before those in a loop or an `each`."""
    env = {"FLOWRUN_SKIP_REWRITES": skipped}
    text = explain(lab, stages, "--backend", "eigen", env=env).succeeded().stdout
    last = re.split(r"\nafter \w+:\n", text)[-1].split("\nthe plan:")[0]
    nodes = re.findall(r"^( +)([\w.]+): a\d+ .*? = (\w+)", last, re.MULTILINE)
    return " ".join(
        ">" * (len(indent) // 2 - 1) + kind
        for indent, stage, kind in nodes
        if stage not in GIVEN and kind != "literal"
    )


CASES = {
    "a chain is one launch": ({"t": "a * b", "y": "sqrt(t + 1)"}, "map"),
    "a map joins its reduction": ({"y": "sum(a * b)"}, "reduce"),
    "maps join a filter on both sides": ({"y": "gaussian_filter(a * b, 1) + a"}, "stencil"),
    "a common subexpression runs once": ({"y": "sort(a) * sort(a)"}, "sort map"),
    "also across stages": ({"s": "sort(a) + 1", "t": "sort(a) * 2"}, "sort map"),
    "sibling reductions read once": ({"y": "max(a, axis=0) - min(a, axis=0)"}, "reduce map"),
    "an invariant leaves its loop": (
        {"y": loop({"u": "sort(u) + sort(b)"})},
        "sort repeat >sort >map",
    ),
    "states update together": (
        {"y": loop({"u": "u + v", "v": "u - v"}, until="max(u) > 9", exhausted="ok")},
        "repeat >map >reduce >map",
    ),
    "passes run together": ({"y": loop({"u": "u + roll(v, 1, 0)", "v": "u"})}, "repeat >iterate"),
    "rows stay on the chip": ({"y": "(a - min(a, 1)[:, None]) / sum(a, 1)[:, None]"}, "rowwise"),
    "a small axis is written out": ({"y": "sqrt(sum(p * p, axis=1))"}, "map"),
    "items run together": ({"y": {"each": {"f": "a"}, "expr": "cumsum(f * index)"}}, "scan"),
    "a stage may stand alone": ({"t": {"expr": "a * b", "fuse": False}, "y": "t + 1"}, "map map"),
}


@pytest.mark.parametrize("case", CASES)
def test_launches(lab, case):
    stages, expected = CASES[case]
    assert planned(lab, stages) == expected


def test_a_rewrite_can_be_switched_off(lab):
    assert planned(lab, {"y": "sum(a * b)"}, "fuse") == "map reduce"
    env = {"FLOWRUN_SKIP_REWRITES": "fold"}
    explain(lab, {"y": "a + 1"}, env=env).failed(2, "'fold'", "fuse")


def test_explain_names_only_the_rewrites_that_changed_something(lab):
    text = explain(lab, {"y": "sum(a * b)"}, "--backend", "eigen").succeeded().stdout
    steps = re.findall(r"^after (\w+):", text, re.MULTILINE)
    assert steps[0] == "lower"
    assert "fuse" in steps
    assert "batch" not in steps
    assert not lab.out.exists()


def test_explain_shows_the_generated_source(lab):
    outcome = explain(lab, {"y": "sum(a * b)"}, "--source", "--backend", "opencl-cpu")
    assert "KERNEL reduce" in outcome.succeeded().stdout


def test_the_report_says_why_items_run_one_by_one(lab):
    stages = {
        "small": {"each": {"f": "x"}, "expr": "f - min(f)"},
        "large": {"each": {"f": "reshape(x, (2, -1))"}, "expr": "f - min(f)"},
    }
    outcome = lab.compute(stages, {"x": np.ones((500, 400))}, backend="eigen").succeeded()
    assert outcome.stage("small")["batching"] == "all items run together"
    assert outcome.stage("small")["launches"] <= 2
    assert "each item is enough work" in outcome.stage("large")["batching"]


def test_a_streamed_chain_takes_launches_in_proportion(lab):
    x = np.random.default_rng(1).random((200, 500))

    def launches(length):
        stages = {"s0": "x + 1"}
        stages |= {f"s{k + 1}": f"s{k} - mean(s{k}) + 1" for k in range(length)}
        job = {"inputs": {"x": "x.npy"}, "stages": stages, "outputs": {"y.npy": f"s{length}"}}
        outcome = lab.run(job, "--memory", "400K", arrays={"x": x}, backend="eigen")
        assert_matches(outcome.array("y"), x - x.mean() + 1, 1e-9)
        return sum(stage["launches"] for stage in outcome.report["stages"])

    assert launches(80) < 5 * launches(20)


def faulty(faults):
    return {"FLOWRUN_PLUGIN_PATH": BUILD / "test-plugins/faulty", "FAULTS": faults}


def test_a_composite_that_a_plugin_lacks_runs_there_as_simpler_primitives(lab):
    x = np.random.default_rng(1).random((6, 7), np.float32)
    stages = {"y": "x @ transpose(x)", "spread": "std(x * 1e-30, axis=0) * 1e30"}
    outcome = lab.compute(stages, {"x": x}, backend="faulty", env=faulty("no-composites"))
    assert_matches(outcome.array("y"), x @ x.T)
    assert_matches(outcome.array("spread"), x.std(0))
    for name in stages:
        assert outcome.stage(name)["backend"] == "faulty"
        assert "simpler primitives" in outcome.stage(name)["reason"]


def test_auto_chooses_a_third_partys_gpu(lab):
    lab.hide_opencl()
    job = """
        inputs: {x: {generate: uniform, shape: [30000, 30000]}}
        stages: {y: "gaussian_filter(x, 9)"}
        """
    lab.write("job.yaml", job)
    for faults, expected in (("", "faulty"), ("is-a-cpu", "eigen")):
        outcome = lab.cli("check", "job.yaml", "--json", env=faulty(faults)).succeeded()
        assert outcome.stage("y")["backend"] == expected
