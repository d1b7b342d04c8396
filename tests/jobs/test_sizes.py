"""Sizes that depend on values: masks, counts as sizes, and both inside `each` and loops."""

import json

import numpy as np
import pytest
from harness import assert_matches
from oracle import assert_like_numpy, lines, numpy_value, sample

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


ITEMS = {
    "r": np.where(RNG.random((70, 30)) < 0.01, np.nan, RNG.standard_normal((70, 30))).astype("f4"),
    "q": RNG.integers(0, 200, (70, 5, 6), "u1"),
    "n": RNG.integers(1, 30, 70),
}


def each_like_numpy(lab, expressions, backend):
    """Runs each expression over ITEMS, compares it with NumPy, and returns the stages' reports."""
    entries = {name: f"all_{name}" for name in ITEMS}
    stages = {f"y{k}": {"each": entries, "expr": text} for k, text in enumerate(expressions)}
    arrays = {f"all_{name}": values for name, values in ITEMS.items()} | {"x": ARRAYS["x"]}
    done = lab.compute(stages, arrays, backend=backend).succeeded()
    for name, text in zip(stages, expressions, strict=True):
        items = [
            {"x": ARRAYS["x"], "index": i, "len": len, **{k: v[i] for k, v in ITEMS.items()}}
            for i in range(70)
        ]
        expected = np.array([numpy_value(text, item) for item in items])
        assert_matches(done.array(name), expected, 1e-5, 1e-5, text)
    return {text: done.stage(name) for name, text in zip(stages, expressions, strict=True)}


def test_items_run_together_where_no_size_is_needed(lab, backend):
    expressions = """
        sum(r[r > 0])
        mean(r[r > 0]) + sum(x[0, :n])
        std(r[r > -1], ddof=1) / len(r[r > -1]) ** 0.5
        mean(r[r > 99])
        nansum(sqrt(r[r != 0]) * 2)
        sum(int32(log(r[r > 0]) * 9))
        sum(q[q > 100] - 101)
        max(q[q > 50]) - min(q[q > 50])
        median(r[~(r < -0.5)])
        percentile(q[q > 9], [5, 50])
        nanmedian(r[~(r < 0)])
        quantile(r[:n], 0.3)
        mean(q[q[:, 0] >= min(q[:, 0])], axis=0)
        mean(x[n:], axis=0)
        size(q[q > 100])
        sum(arange(n) * r[:n])
        sum(arange(n, 2, -3))
        sum(r[index // 9:n])
        sum(x[-n:] * x[0])
        sum(r[arange(n)])
        x[n:n + 4, index // 2:index // 2 + 3]
        q[x[:5, :6] > 0]
        all(r[r > 0] > 0.1)
    """
    for text, stage in each_like_numpy(lab, sample(expressions, backend), backend).items():
        assert stage["launches"] < 35, text


def test_items_that_need_their_sizes(lab):
    expressions = """
        r[r > -0.5][-1]
        argmax(r[r > 0])
        sum(r[r > 0] * arange(len(r[r > 0])))
        sum(diff(unique(q[q > 9])))
        sum(r[:n][:, None] * x[0])
        sum(r[:n:2])
        mean(q[q > 9], keepdims=True)
    """
    each_like_numpy(lab, lines(expressions), "eigen")


def test_a_selection_in_an_item_keeps_its_faults(lab):
    def run(expression):
        stage = {"each": {"r": "a"}, "expr": expression}
        return lab.compute({"y": stage}, {"a": np.uint8([[5, 9], [1, 2], [7, 3]])}, backend="eigen")

    run("max(r[r > 2])").failed(1, "empty selection", "item 1")
    run("sum(r[r > 2] - 4)").failed(1, "overflow", "item 2")
    run("sum(r[r > 4] + r[r > 0][:1] * r[r > 99])").failed(2, "item 0", "[2]", "[0]")
    assert run("where(any(r > 2), max(r[r > 2]), 0)").array("y").tolist() == [9, 0, 7]


def test_selected_rows_of_all_items_are_joined_at_once(lab, backend):
    job = """
        functions: {high(t): "t[t.v > 0]"}
        inputs: {x: x.npy}
        stages:
          all:
            each: {row: x}
            stages:
              t: high(table(v=row, at=arange(50), pair=stack((row, -row), axis=1)))
              far: t[t["at"] > 9]
            return:
              rows: table(far, half=far.v / 2, n=len(far), kind="far")
              top: max(t.v)
        outputs: {rows.npz: all.rows, top.npy: all.top}
    """
    x = ARRAYS["x"]
    done = lab.run(job, arrays={"x": x}, backend=backend)
    assert_matches(done.array("top"), x.max(axis=1))
    kept = (x > 0) & (np.arange(50) > 9)
    index, at = np.nonzero(kept)
    rows = np.load(done.out / "rows.npz")
    expected = {"index": index, "at": at, "half": x[kept] / 2, "n": kept.sum(axis=1)[index]}
    for name, values in {**expected, "pair": np.stack((x[kept], -x[kept]), axis=1)}.items():
        assert_matches(rows[name], values, what=name)
    assert set(rows["kind"]) == {"far"}
    assert done.stage("all.far")["results"][0]["shape"] == [-1]
    assert sum(stage["launches"] for stage in done.report["stages"]) < 35


def test_stages_before_a_size_run_for_all_items(lab, backend):
    inner = {
        "width": "1 + index % 2",
        "taps": "ones(3, float32) / 3",
        "unread": "cumsum(row)",
        "noisy": "sort(row) + normal(size=50)",
        "high": "noisy[noisy > 0]",
        "steps": "convolve(diff(high), taps)[:width]",
    }
    stage = {"each": {"row": "x"}, "stages": inner, "return": {"y": "sum(steps)", "all": "noisy"}}
    job = {"inputs": {"x": "x.npy"}, "stages": {"g": stage}}
    job["outputs"] = {"y.npy": "g.y", "all.npy": "g.all"}
    done = lab.run(job, arrays={"x": ARRAYS["x"]}, backend=backend)
    noisy = done.array("all")
    assert 0.9 < (noisy - np.sort(ARRAYS["x"])).std() < 1.1
    text = "sum(convolve(diff(v[v > 0]), ones(3, float32) / 3)[:1 + i % 2])"
    expected = [numpy_value(text, {"v": v, "i": i}) for i, v in enumerate(noisy)]
    assert_matches(done.array("y"), np.array(expected), atol=1e-5)
    assert done.stage("g.noisy")["launches"] < 9 and "up to" in done.stage("g")["batching"]
    assert [stage["name"] for stage in done.report["stages"]].count("g.taps") == 1


@pytest.mark.parametrize("kept", ["y", "y[y > -9][:9]"])
def test_a_warning_outlasts_the_cuts(lab, kept):
    fit = f"curve_fit(line, arange(9.0), stack(({kept}, {kept} * nan)), [1.0]).popt[0, 0]"
    job = {
        "functions": {"line(x, a)": "a * x"},
        "stages": {"a": {"each": {"y": "arange(9.0) * [[1], [2], [3]]"}, "expr": fit}},
        "outputs": {"y.npy": "a[a > 1.5]"},
    }
    done = lab.run(job, backend="eigen")
    assert_matches(done.array("y"), [2.0, 3.0], 1e-6)
    assert any("3" in text and "converge" in text for text in done.report["warnings"])


def test_a_length_that_changes_only_in_the_middle_of_a_long_loop(lab):
    update = {"s": "s + sum(ones(3)[:2 + (index == 5000)])"}
    done = lab.compute({"y": {"repeat": 10**4, "state": {"s": 0.0}, "update": update}}, {})
    assert done.array("y") == 20001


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
    text = "mean(diff(v[v % 5])) + max(stack((v, v + 1)) - v[::-1]) + mean(v[:, None] < v)"
    ends = np.arange(20, 220) * 3 + 1
    stage = {"each": {"n": "ends"}, "stages": {"v": "x[x < n]"}, "return": text}
    arrays = {"x": np.arange(900), "ends": ends}
    cache = lab.folder / "cache"
    done = lab.compute({"y": stage}, arrays, backend="opencl-cpu", env={"FLOWRUN_CACHE_DIR": cache})
    assert_matches(done.array("y"), [numpy_value(text, {"v": np.arange(n)}) for n in ends])
    assert sum(file.is_file() for file in cache.rglob("*")) < 60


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
