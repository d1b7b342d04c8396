"""Where stages run, what is fused, and that the report says so."""

import numpy as np
import pytest
from harness import assert_matches

X = np.arange(12, dtype=np.float32).reshape(3, 4)


def test_auto_leaves_little_work_to_eigen_and_says_why(lab):
    outcome = lab.compute({"y": "x + 1"}, {"x": X})
    stage = outcome.succeeded().stage("y")
    assert (stage["backend"], stage["mode"]) == ("eigen", "native")
    assert "little work" in stage["skipped"][0]["reason"]
    assert outcome.report["warnings"] == []


def test_a_pin_never_moves_and_a_list_warns(lab):
    lab.hide_opencl()
    lab.compute({"y": "x + 1"}, {"x": X}, backend="opencl-cpu").failed(3, "OpenCL platform")
    assert not (lab.out / "y.npy").exists()
    outcome = lab.compute({"y": "x + 1"}, {"x": X}, backend="opencl-gpu,opencl-cpu,eigen")
    assert_matches(outcome.array("y"), X + 1)
    assert [each["backend"] for each in outcome.stage("y")["skipped"]] == [
        "opencl-gpu",
        "opencl-cpu",
    ]
    assert any("not opencl-gpu" in warning for warning in outcome.report["warnings"])


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (("--backend", "eigne"), "eigen"),
        (("--backend", "eigen", "--device", "7"), "no device '7'"),
    ],
)
def test_a_wrong_name_lists_the_right_ones(lab, flags, phrase):
    lab.compute({"y": "x + 1"}, {"x": X}, *flags).failed(3, phrase)


def chain(lab, **keys):
    stages = {"a": {"expr": "x * 2", **keys}, "b": {"expr": "sum(a + 1, axis=0)"}}
    job = {"inputs": {"x": "x.npy"}, "stages": stages, "outputs": {"b.npy": "b"}}
    outcome = lab.run(job, arrays={"x": X})
    assert_matches(outcome.array("b"), (X * 2 + 1).sum(0))
    return outcome


def test_a_fused_stage_names_its_carrier_and_has_no_time(lab):
    outcome = chain(lab)
    assert outcome.stage("a")["fused_into"] == "b"
    assert (outcome.stage("a")["launches"], outcome.stage("a")["time_ms"]["run"]) == (0, 0)
    assert outcome.stage("b")["launches"] == 1


@pytest.mark.parametrize("keys", [{"fuse": False}, {"backend": "opencl-cpu"}])
def test_what_keeps_a_stage_apart(lab, keys):
    stage = chain(lab, **keys).stage("a")
    assert (stage["fused_into"], stage["launches"]) == (None, 1)
    assert stage["time_ms"]["run"] > 0


@pytest.mark.parametrize("reader", ["where(x < 0, big, 0)", "big[:1]", "x"])
def test_a_stage_overflows_whatever_becomes_of_it(lab, reader):
    stages = {"big": "x * 2", "y": reader}
    job = {"inputs": {"x": "x.npy"}, "stages": stages, "outputs": {"y.npy": "y"}}
    outcome = lab.run(job, arrays={"x": np.array([1, 2, 100], np.int8)}).failed(1, "[2]")
    assert outcome.report["error"]["stage"] == "big"


def test_a_loop_over_two_backends_is_mixed(lab):
    job = """
        inputs: {x: x.npy}
        stages:
          grown:
            repeat: 3
            state: {u: x}
            stages:
              doubled: {expr: u * 2, backend: opencl-cpu}
              next: {expr: doubled + 1, backend: eigen}
            update: {u: next}
        outputs: {y.npy: grown}
        """
    outcome = lab.run(job, arrays={"x": X})
    assert_matches(outcome.array("y"), 8 * X + 7)
    assert (outcome.stage("grown")["mode"], outcome.stage("grown")["iterations"]) == ("mixed", 3)


def test_ten_thousand_stages(lab):
    stages = {f"s{k}": f"s{k - 1} + 1" for k in range(1, 10_000)}
    job = {"stages": {"s0": "arange(4)", **stages}, "outputs": {"y.npy": "s9999"}}
    assert_matches(lab.run(job).array("y"), np.arange(4) + 9999)
