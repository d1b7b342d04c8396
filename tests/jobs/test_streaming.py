"""Jobs larger than --memory give NumPy's values, or are refused before they start."""

import numpy as np
import pytest
import tifffile
from harness import BUILD, assert_matches
from oracle import lines, numpy_value
from random_jobs import MODES, random_job

SHAPE = (96, 30, 34)
BUDGET = ("--memory", "400K")  # half of the stack
STACK = np.random.default_rng(1).integers(-50, 50, SHAPE).astype(np.float64)
# A third party's backend with memory of its own, where every chunk is uploaded and downloaded.
OWN_MEMORY = {"FLOWRUN_PLUGIN_PATH": BUILD / "test-plugins/faulty"}

STREAMED = lines("""
    x * 2 + x[0] - x[:, :1]
    x[1:] - x[:-1]
    x[::-3, 2:, ::-1]
    x / (100 + mean(x, axis=0))
    (x - mean(x)) / std(x)
    sum(int32(x), axis=(0, 2))
    prod(1 + x / 1e4, axis=0)
    max(x, axis=1) - min(x, axis=0)[0]
    argmax(x, axis=0)
    argmin(x)
    var(x + 1e9, axis=0, ddof=1)
    nanstd(where(x > 40, nan, x), axis=0)
    all(x < 49, axis=(0, 1))
    median(x, axis=0)
    percentile(x, 30, axis=2)
    sort(x, axis=1)
    cumsum(x, axis=2)
    histogram(x, 7, (-50, 50))
    group_min(x, int32(x) % 5, 5)
    transpose(x)
    reshape(x, (-1, 12))
    x @ transpose(x[0])
    pad(x, 2, mode="edge")
    concatenate((x, x[:40] + 1))
    median_filter(x, 3)
""") + [f'uniform_filter(x, (4, 3, 2), mode="{mode}")' for mode in MODES]


def stream(lab, expression, **options):
    outcome = lab.compute({"y": expression}, {"x": STACK}, *BUDGET, **options)
    assert_matches(outcome.array("y"), numpy_value(expression, {"x": STACK}), 1e-6, 1e-9)
    memory = outcome.report["memory"]
    assert memory["passes"]
    assert memory["planned_peak_bytes"] <= 400 << 10


@pytest.mark.parametrize("expression", STREAMED)
def test_what_streams(lab, expression):
    stream(lab, expression, backend="eigen")


def test_halos_and_partial_results_on_every_backend(lab, backend):
    stream(lab, 'maximum_filter(x - mean(x, axis=0), 3, mode="wrap")', backend=backend)


def test_chunks_cross_to_a_device_with_its_own_memory(lab):
    stream(lab, "x[1:] - mean(x[:-1], axis=0)", backend="faulty", env=OWN_MEMORY)


@pytest.mark.parametrize("fault", ["", "cannot-pin"])
def test_chunks_share_a_few_pinned_blocks(lab, fault):
    x = np.arange(200 * 20_000, dtype=np.float32).reshape(200, -1)
    env = {**OWN_MEMORY, "FAULTS": fault}
    outcome = lab.compute({"y": "x + 1"}, {"x": x}, *BUDGET, backend="faulty", env=env)
    assert_matches(outcome.array("y"), x + 1)
    pinned = outcome.stderr.count("faulty: pinned")
    assert pinned == outcome.stderr.count("faulty: unpinned")
    assert pinned in ([0] if fault else range(1, 6))


@pytest.mark.parametrize("flags", [(), ("--memory", "100M")])
def test_a_condition_leaves_a_device_only_where_it_fails(lab, flags):
    side = 2048
    job = {
        "inputs": {"x": {"generate": "arange", "dtype": "int32", "shape": [9, side, side]}},
        "stages": {"holds": "x >= 0", "fails": f"x != {7 * side * side + 5}"},
        "validate": {"everywhere": "holds", "but_once": "fails"},
    }
    outcome = lab.run(job, *flags, backend="faulty", env=OWN_MEMORY)
    outcome.failed(1, f"for 1 of {9 * side * side} elements", "[7, 0, 5]")
    assert outcome.validation("everywhere")["passed"]
    assert outcome.stage("holds")["bytes_transferred"] < 100
    assert outcome.stage("fails")["bytes_transferred"] >= side * side


@pytest.mark.parametrize("seed", range(40))
def test_a_random_chain_is_right_or_refused(lab, seed):
    x, stages, expected = random_job(seed, SHAPE)
    outputs = {f"{name}.npy": name for name in expected}
    job = {"inputs": {"x": "x.npy"}, "stages": stages, "outputs": outputs}
    outcome = lab.run(job, *BUDGET, backend="eigen", arrays={"x": x})
    if outcome.code != 0:
        outcome.failed(3, "the limit is 400 KiB")
        outcome = lab.run(job, backend="eigen")
    for name, values in expected.items():
        assert_matches(outcome.array(name), values, 1e-9, 1e-7, str(stages))


def test_each_and_checks_stream(lab):
    job = """
        inputs: {x: x.npy}
        stages:
          y:
            each: {frame: x}
            expr: frame - median(frame) + index
        validate:
          bounded: abs(y) < 200
          same:
            actual: y - y[:, :1, :1]
            expected: x - x[:, :1, :1]
        outputs: {y.npy: y}
        """
    expected = STACK - np.median(STACK, (1, 2), keepdims=True) + np.arange(96)[:, None, None]
    assert_matches(lab.run(job, *BUDGET, arrays={"x": STACK}).array("y"), expected)


def test_faults_have_their_position_in_the_whole_array(lab):
    x = np.zeros((4000, 100), np.int32)
    x[3100, 7] = x[3900, 2] = 2**30
    lab.compute({"y": "x * 4"}, {"x": x}, *BUDGET).failed(1, "[3100, 7]")
    job = {"inputs": {"x": "x.npy"}, "validate": {"small": "x < 5"}}
    outcome = lab.run(job, *BUDGET).failed(1, "[3100, 7]", "[3900, 2]")
    assert outcome.validation("small")["mismatches"] == 2


def test_what_cannot_stream_is_refused_with_the_need_and_the_limit(lab):
    job = {"inputs": {"x": "x.npy"}, "stages": {"y": "sort(reshape(x, -1))"}}
    outcome = lab.run(job, *BUDGET, arrays={"x": STACK})
    outcome.failed(3, "stage 'y'", "MiB", "the limit is 400 KiB", "--memory")
    assert outcome.stage("y")["launches"] == 0
    lab.cli("check", "job.yaml", *BUDGET).failed(3, "the limit is 400 KiB")


def test_check_shows_the_passes(lab):
    lab.save(x=STACK)
    lab.write("job.yaml", {"inputs": {"x": "x.npy"}, "outputs": {"y.npy": "x - mean(x, axis=0)"}})
    passes = lab.cli("check", "job.yaml", "--json", *BUDGET).succeeded().report["memory"]["passes"]
    assert [each["extent"] for each in passes] == [96, 96]


def test_more_frames_take_no_more_memory(lab):
    frame = np.arange(512 * 512, dtype=np.uint16).reshape(512, 512)
    job = {"inputs": {"raw": "f*.tif"}, "metrics": {"top": "max(gaussian_filter(raw, 1, axes=2))"}}
    peaks = []
    for count in (60, 600):
        tifffile.imwrite(lab.folder / "first.tiff", frame)
        for number in range(len(list(lab.folder.glob("f*.tif"))), count):
            (lab.folder / f"f{number}.tif").hardlink_to(lab.folder / "first.tiff")
        peaks.append(lab.peak_bytes(job, backend="eigen"))
    assert peaks[1] - peaks[0] < 540 * frame.nbytes / 5


def test_positions_past_two_to_the_31(lab):
    job = """
        inputs:
          x: {generate: constant, value: 1, dtype: uint8, shape: [2**31 + 9]}
        metrics:
          total: sum(x)
        """
    assert lab.run(job, backend="eigen").metrics == {"total": 2**31 + 9}


def test_a_failed_allocation_plans_again_with_less(lab):
    job = {"inputs": {"x": "x.npy"}, "stages": {"y": "sum(x, axis=0)"}, "outputs": {"y.npy": "y"}}
    lab.save(x=STACK)
    replanned = 0
    for call in range(1, 10):
        env = {**OWN_MEMORY, "FAIL_AT": call, "FAIL_WITH": 3}
        outcome = lab.run(job, backend="faulty", env=env)
        if any("planned again" in warning for warning in outcome.report["warnings"]):
            assert_matches(outcome.array("y"), STACK.sum(0))
            replanned += 1
    assert replanned >= 3


def test_devices_share_the_chunks(lab):
    env = {"POCL_DEVICES": "pthread pthread"}
    flags = (*BUDGET, "--device", "all")
    outcome = lab.compute({"y": "x + 1"}, {"x": STACK}, *flags, backend="opencl-cpu", env=env)
    assert_matches(outcome.array("y"), STACK + 1)
    assert len(outcome.stage("y")["devices"]) == 2


def test_lanes_on_their_own_cores_keep_order_and_find_the_first_overflow(lab):
    frames = np.random.default_rng(2).integers(0, 1000, (60, 256, 512), np.int32)
    stages = {"y": "x * 1000 + 1", "total": "sum(y, axis=0)", "peaks": "max(y, axis=(1, 2))"}
    job = {"inputs": {"x": "x.npy"}, "stages": stages}
    job["outputs"] = {"y.npz": "y", "y.npy": "y", "total.npy": "total", "peaks.csv": "peaks"}
    outcome = lab.run(job, "--memory", "16M", arrays={"x": frames}, backend="eigen")
    expected = frames * 1000 + 1
    assert_matches(outcome.array("y"), expected)
    assert_matches(np.load(lab.folder / "out/y.npz")["arr_0"], expected)
    assert_matches(outcome.array("total"), expected.sum(0))
    assert_matches(np.loadtxt(lab.folder / "out/peaks.csv", np.int32), expected.max((1, 2)))
    frames[21, 3, 4] = frames[22, 0, 0] = 2**30
    lab.run(job, "--memory", "16M", arrays={"x": frames}, backend="eigen").failed(1, "21, 3, 4")
