"""Sizes that depend on values: masks, counts as sizes, and both inside `each` and loops."""

import json

import numpy as np
import pytest
from harness import assert_matches
from oracle import assert_like_numpy, lines

RNG = np.random.default_rng(1)
ARRAYS = {
    "x": RNG.standard_normal((37, 50), "f4"),
    "k": RNG.integers(0, 90, 500, "i4"),
    "u": RNG.integers(0, 900, (6, 7, 8), "u2"),
    "holes": np.where(RNG.random(40) < 0.3, np.nan, RNG.integers(0, 9, 40)),
    "long": RNG.integers(-5, 5, 700_001, "i1"),
}


def test_like_numpy(lab, backend):
    expressions = """
        x[x > 0]
        x[x > 99]
        x[x[:, 0] > 0]
        x[:, x[0] > 0]
        u[2, u[2] > 300]
        u[u[..., 0] > 400, 1:3]
        u[..., u[0, 0] > 300]
        median(x[x > 0])
        sort(x[x > 1])[:5]
        nonzero(x > 1)[1]
        x[nonzero(x > 1)]
        argwhere(u > 850)
        long[long > 3]
        nonzero(long == 4)[0]
        unique(k)
        unique(u)
        unique(holes)
        unique(k[k > 99])
        unique(k, return_counts=True)[1]
        unique(holes, return_index=True)[1]
        arange(max(k))
        zeros((count_nonzero(k > 80), 3))
        x[:count_nonzero(x[:, 0] > 0)]
        diff(nonzero(k > 80)[0])
        repeat(x[0, :9], k[:9] % 4)
        isin(k, k[:20])
        isin(k, [3, 5], invert=True)
        reshape(x[x > -99], (37, 50)) + x
        x[x > 0][700]
    """
    assert_like_numpy(lab, lines(expressions), ARRAYS, backend)


def test_bincount_finds_its_length(lab):
    stages = {"a": "bincount(k)", "b": "bincount(k, minlength=200)", "c": "bincount(k[k > 99])"}
    done = lab.compute(stages, {"k": ARRAYS["k"]})
    assert_matches(done.array("a"), np.bincount(ARRAYS["k"]))
    assert_matches(done.array("b"), np.bincount(ARRAYS["k"], minlength=200))
    assert done.array("c").shape == (0,)


def test_a_mask_guards_its_array(lab):
    a, b = np.uint8([5, 1, 9]), np.uint8([2, 3, 4])
    assert lab.compute({"y": "(a - b)[a > b]"}, {"a": a, "b": b}).array("y").tolist() == [3, 5]
    lab.compute({"y": "(a - b)[a > 0]"}, {"a": a, "b": b}).failed(1, "overflow", "[1]", "'y'")


def test_check_shows_open_sizes_and_finds_what_no_size_could_mend(lab):
    lab.save(x=ARRAYS["x"])
    stages = {"y": "x[x[:, 0] > 0]", "z": "y[300] + 1", "w": "sum(y, axis=0)"}
    lab.write("job.yaml", {"inputs": {"x": "x.npy"}, "stages": stages})
    shown = lab.cli("check", "job.yaml").succeeded().stdout
    assert "float32[?, 50]" in shown and "float32[50]" in shown
    for fault, phrase in {
        "y + typo": "typo",
        "y[0, 0, 0]": "too many",
        "y & 1": "integers",
    }.items():
        lab.write("job.yaml", {"inputs": {"x": "x.npy"}, "stages": {**stages, "bad": fault}})
        lab.cli("check", "job.yaml").failed(2, phrase)


def test_shapes_that_turn_out_not_to_fit_are_named(lab):
    lab.compute({"y": "x[x > 2] + x[x > 5]"}, {"x": np.arange(10)}).failed(2, "'y'", "[7]", "[4]")


def test_work_before_a_cut_runs_once_and_is_reported(lab):
    stages = {"s": "sort(x)", "n": "count_nonzero(s > 0)", "y": "s[:n]", "z": "s + 1"}
    done = lab.compute(stages, {"x": ARRAYS["x"][0]}, backend="eigen").succeeded()
    assert [stage["name"] for stage in done.report["stages"]] == list(stages)
    assert done.stage("s")["launches"] == 1 and done.stage("s")["backend"] == "eigen"
    assert done.stage("y")["results"][0]["shape"] == [int((ARRAYS["x"][0] > 0).sum())]


def test_each_with_sizes_of_its_own(lab, backend):
    x = ARRAYS["x"][:5]
    inner = {"each": {"row": "x"}, "stages": {"high": "row[row > mean(x)]"}}
    stages = {
        "a": {**inner, "return": "median(high) + index"},
        "b": {"each": {"n": "[2, 0, 3]"}, "expr": "sum(arange(n + 1)) + sum(x[0, :index])"},
        "none": {"each": {"row": "x[x[:, 0] > 99]"}, "expr": "sum(row[row > 0])"},
    }
    done = lab.compute(stages, {"x": x}, backend=backend)
    expected = [np.median(row[row > x.mean()]) + i for i, row in enumerate(x)]
    assert_matches(done.array("a"), np.float32(expected))
    assert_matches(done.array("b"), np.cumsum([0, *x[0, :2]]) + np.array([3, 0, 6]), rtol=1e-6)
    assert_matches(done.array("none"), np.zeros(0, "f4"))
    assert done.stage("a.high")["backend"] == backend
    lab.compute({"c": {**inner, "return": "high"}}, {"x": x}).failed(2, "item 1", "return a table")


def test_a_loop_with_sizes_of_its_own(lab, backend):
    x = np.append(ARRAYS["x"][0], np.float32([30, -9]))
    job = """
        inputs: {x: x.npy}
        stages:
          clip:
            repeat: 20
            state: {limit: float32(inf)}
            stages:
              kept: x[abs(x) < limit]
              next: 3 * std(kept)
            update: {limit: next}
            record: {count: size(kept)}
            until: next == limit
        outputs: {limit.npy: clip, count.npy: clip.count}
    """
    limits, counts = [np.inf], []
    while len(limits) < 2 or limits[-1] != limits[-2]:
        counts.append((abs(x) < limits[-1]).sum())
        limits.append(3 * x[abs(x) < limits[-1]].std())
    done = lab.run(job, arrays={"x": x}, backend=backend)
    assert_matches(done.array("limit"), limits[-1])
    assert done.array("count").tolist() == counts
    assert done.stage("clip")["iterations"] == len(counts)
    lab.run(job.replace("20", "2")).failed(1, "never held")


def test_a_kernel_takes_a_size_that_was_found(lab):
    source = """kernel void k(global const float* a, global float* b) {
        b[get_global_id(0)] = 2 * a[get_global_id(0)];
    }"""
    twice = {"source": source, "args": {"a": "y", "b": {"out": "float32", "shape": "shape(y)"}}}
    done = lab.compute({"y": "x[x > 0]", "z": twice, "w": "z[z > 1]"}, {"x": ARRAYS["x"]})
    assert_matches(done.array("w"), 2 * ARRAYS["x"][ARRAYS["x"] > 0.5])
    assert done.stage("z")["launches"] == 1


def test_many_sizes_compile_few_programs(lab):
    def programs(count):
        cache = lab.folder / "cache"
        stage = {"each": {"n": f"arange(3, {count}) * 7"}, "stages": {"v": "x[x < n]"}}
        stage["return"] = "sum(v[v % 5] * 2) + max(concatenate((v, v + 1)))"
        env = {"FLOWRUN_CACHE_DIR": cache}
        done = lab.compute({"y": stage}, {"x": np.arange(900)}, backend="opencl-cpu", env=env)
        ends = np.arange(3, count) * 7
        assert done.array("y").tolist() == [(np.arange(n) % 5).sum() * 2 + n for n in ends]
        return sum(file.is_file() for file in cache.rglob("*"))

    assert programs(60) < 30


@pytest.mark.parametrize("divisor", [1000003, 2])
def test_a_mask_streams(lab, divisor):
    job = {
        "inputs": {"x": {"generate": "arange", "shape": [160, 500, 500], "dtype": "int32"}},
        "outputs": {"y.npy": f"x[x % {divisor} == 0]"},
    }
    assert lab.peak_bytes(job, "--memory", "8M", backend="eigen") < 70e6
    assert_matches(np.load(lab.out / "y.npy"), np.arange(0, 4 * 10**7, divisor, "i4"))


def test_files_by_an_open_count_resume(lab):
    job = {"inputs": {"x": "x.npy"}, "outputs": {"row${index}.npy": "x[x[:, 0] > 1]"}}
    lab.run(job, arrays={"x": ARRAYS["x"]}).succeeded()
    assert len(list(lab.out.glob("row*.npy"))) == (ARRAYS["x"][:, 0] > 1).sum()
    assert json.loads(lab.run(job, "--resume").succeeded().stdout)["resumed"]


def test_a_cross_check_repeats_a_selection(lab):
    stages = {"y": "k[k > 40] + 1", "t": {"each": {"r": "k[:2]"}, "expr": "sum(arange(r))"}}
    done = lab.compute(stages, {"k": ARRAYS["k"]}, "--cross-check").succeeded()
    assert done.validation("cross_check.y")["passed"] and done.validation("cross_check.t")["passed"]
