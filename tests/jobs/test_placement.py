"""Where stages run, what is fused, and that the report says so."""

import numpy as np
import pytest
from harness import BUILD, assert_matches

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


def test_a_stage_fuses_despite_a_reduction_inside_it(lab):
    stages = {"mean": "mean(x)", "centred": "x - mean(x)", "y": "max(centred) + mean"}
    job = {"inputs": {"x": "x.npy"}, "stages": stages, "metrics": {"found": "y"}}
    outcome = lab.run(job, arrays={"x": X})
    assert outcome.metrics == {"found": X.max()}
    assert [outcome.stage(name)["fused_into"] for name in stages] == [None, "y", None]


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


def test_an_overflow_has_its_position_in_its_own_stage(lab):
    stages = {"big": "int8(x) * 12", "y": "sum(reshape(big, (6, 2)), axis=1)"}
    job = {"inputs": {"x": "x.npy"}, "stages": stages, "outputs": {"y.npy": "y"}}
    lab.run(job, arrays={"x": X}).failed(1, "stage 'big'", "[2, 3]")


def test_a_loop_uploads_what_it_only_reads_once(lab):
    loop = {
        "repeat": 50,
        "state": {"u": "x"},
        "stages": {"next": "u + sort(reshape(x, (3, 4)))"},
        "update": {"u": "next"},
    }
    env = {"FLOWRUN_PLUGIN_PATH": BUILD / "test-plugins/faulty"}
    outcome = lab.compute({"y": loop}, {"x": X}, backend="faulty", env=env)
    assert_matches(outcome.array("y"), 51 * X)
    assert 0 < outcome.stage("y.next")["bytes_transferred"] <= 3 * X.nbytes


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


def test_sanitize_refuses_a_kernel_that_does_not_run(lab):
    stage = {
        "source": "kernel void k(global int* y) { y[0] = 7; }",
        "args": {"y": {"out": "int32", "shape": [1]}},
        "equivalent": {"y": "7"},
    }
    outcome = lab.compute({"y": stage}, {}, "--sanitize", backend="eigen")
    outcome.failed(3, "'y'", "cannot simulate")


def test_a_timeout_leaves_time_to_compile(lab):
    stage = {
        "source": "kernel void k(global int* y) { y[0] = 7; }",
        "args": {"y": {"out": "int32", "shape": [1]}},
        "timeout": 0.5,
    }
    cold = {"XDG_CACHE_HOME": lab.folder / "cache"}
    assert lab.compute({"y": stage}, {}, backend="opencl-cpu", env=cold).array("y") == [7]
