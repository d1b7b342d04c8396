"""Groups, functions, records, random functions and assign."""

import numpy as np
import pytest
import scipy.stats
from harness import assert_matches
from oracle import name_seed, unit

X = np.random.default_rng(2).random((6, 40), "f4")
TWICE = """kernel void k(global const float* a, global float* b) {
    b[get_global_id(0)] = 2 * a[get_global_id(0)];
}"""


def test_a_group_returns_one_result_or_several(lab, backend):
    job = """
        inputs: {x: x.npy}
        stages:
          one:
            stages: {b: a + 1, a: 2 * x}
            return: b
          rows:
            each: {row: x}
            stages: {centred: row - mean(row)}
            return: {centred: centred, spread: std(centred), same: row, n: size(row)}
          both: {return: {low: min(x), n: 3}}
          again: both
        outputs:
          one.npy: one
          spread.npy: rows.spread + rows[1] + rows.n
          same.npy: rows.same
          low.npy: zeros(again.n, float32) + again["low"]
    """
    done = lab.run(job, arrays={"x": X}, backend=backend)
    assert_matches(done.array("one"), 2 * X + 1)
    assert_matches(done.array("spread"), 2 * X.std(1) + np.full(6, 40), rtol=1e-6)
    assert_matches(done.array("same"), X)
    assert_matches(done.array("low"), np.full(3, X.min()))
    assert done.stage("rows.centred")["backend"] == backend
    lab.run(job.replace("one.npy: one", "one.npy: rows + 1")).failed(2, "rows.centred, rows.spread")
    lab.run(job.replace("one.npy: one", "one.npy: centred")).failed(2, "only in the group 'rows'")


def test_a_call_costs_nothing_and_keeps_numbers_plain(lab):
    functions = {
        "half(n)": "n // 2",
        "less(a, b)": {"stages": {"d": "a - b"}, "return": "d"},
        "twice(f, v, by=half(4))": "f(f(v, by), by)",
    }
    stages = {"y": "where(u > 4, twice(less, u), 0)[:half(6)]"}
    job = {"functions": functions, "inputs": {"u": "u.npy"}, "stages": stages}
    done = lab.run(job | {"outputs": {"y.npy": "y"}}, arrays={"u": np.uint8([9, 1, 5, 7])})
    assert_matches(done.array("y"), np.uint8([5, 0, 1]))
    assert [stage["launches"] for stage in done.report["stages"]] == [1]


def test_an_included_function_has_its_own_kernel_and_loop(lab):
    lab.write("lab/twice.cl", TWICE)
    lab.write("lab/base.yaml", "functions:\n  one(): 1\n")
    tools = """
        include: base.yaml
        stages: {ignored: 1}
        functions:
          grow(v, passes=3):
            stages:
              doubled: {kernel: twice.cl, args: {a: v, b: {out: float32, shape: shape(v)}}}
              loop: {repeat: passes, state: {s: doubled}, update: {s: s + one()}}
            return: {value: loop, start: doubled}
    """
    lab.write("lab/tools.yaml", tools)
    job = {"include": ["lab/tools.yaml", "lab/base.yaml"], "inputs": {"x": "x.npy"}}
    job |= {"stages": {"y": "grow(grow(x).value, passes=1)[0]"}}
    job |= {"outputs": {"y.npy": "y", "z.npy": "grow(x).start"}}
    done = lab.run(job, arrays={"x": X[0]})
    assert_matches(done.array("y"), (2 * X[0] + 3) * 2 + 1)
    assert_matches(done.array("z"), 2 * X[0])
    assert (
        done.stage("y.grow.doubled")["launches"] == done.stage("y.grow#2.doubled")["launches"] == 1
    )
    assert lab.run(job, "--resume").report["resumed"]
    lab.write("lab/base.yaml", "functions:\n  one(): 2\n")
    assert_matches(lab.run(job, "--resume").array("y"), (2 * X[0] + 6) * 2 + 2)


def doubling(depth):
    return {"f0(x)": "x + 1"} | {f"f{k + 1}(x)": f"f{k}(f{k}(x))" for k in range(depth)}


BAD_FUNCTIONS = {
    "recursion": ({"f(a)": "g(a)", "g(a)": "f(a)"}, "1", "f -> g -> f"),
    "passed to itself": ({"f(g)": "g(g)"}, "f(f)", "recursive"),
    "twice": ({"f(a)": "a", "f(a, b)": "a"}, "1", "is defined here and at job.yaml"),
    "no parameters": ({"f": "1"}, "1", "no list of parameters"),
    "job's name": ({"f(a)": "a + p"}, "f(1)", "pass it as an argument"),
    "missing": ({"f(a, b)": "a"}, "f(1)", "'b' is missing"),
    "misspelt": ({"stretch(a)": "a"}, "strech(1)", "did you mean 'stretch'"),
    "exponential": (doubling(25), "f25(1)", "100000 operations"),
    "deep": (doubling(40), "f40(1)", "32 deep"),
}


@pytest.mark.parametrize("case", BAD_FUNCTIONS)
def test_a_bad_function_is_refused(lab, case):
    functions, call, phrase = BAD_FUNCTIONS[case]
    lab.run({"params": {"p": 1}, "functions": functions, "metrics": {"m": call}}).failed(2, phrase)


def test_a_fault_in_a_function_names_the_body_and_the_call(lab):
    lab.write("lab.yaml", "functions:\n  f(a):\n    stages:\n      b: a - 1\n    return: b[3]\n")
    job = "include: lab.yaml\n\nstages:\n  y: f({})\n"
    lab.run(job.format("arange(2)")).failed(2, "lab.yaml:5", "called at job.yaml:4")
    lab.run(job.format("zeros(4, uint8)")).failed(1, "job.yaml:4", "f() of lab.yaml:2")
    lab.write("lab.yaml", "include: job.yaml\n")
    lab.run(job.format(1)).failed(2, "cycle", "lab.yaml:1")


def test_records(lab, backend):
    job = """
        stages:
          fall:
            each: {start: "[8.0, 64.0]"}
            counter: item
            repeat: 5
            state: {u: "start * [1.0, 2.0]"}
            stages: {next: u / 2}
            update: {u: next}
            record: {total: sum(next) + index, movie: {value: u, every: 2, last: true}}
          stop:
            repeat: 1000000000000
            state: {n: 1}
            update: {n: 3 * n}
            record: {seen: {value: n, every: 2}}
            until: n > 100
          never: {repeat: 0, state: {n: 1}, update: {n: n}, record: {seen: n}}
        outputs:
          total.npy: fall.total
          movie.npy: fall.movie
          u.npy: fall
          seen.npy: stop.seen
          none.npy: never.seen
    """
    done = lab.run(job, backend=backend)
    u = np.array([[8.0, 16], [64, 128]])[:, None] / 2.0 ** np.arange(6)[:, None]
    assert_matches(done.array("total"), u[:, 1:].sum(2) + np.arange(5))
    assert_matches(done.array("movie"), u[:, [0, 2, 4, 5]])
    assert_matches(done.array("u"), u[:, 5])
    assert done.array("seen").tolist() == [1, 9, 81] and done.array("none").shape == (0,)
    lab.run(job.replace("total: sum", "u: sum")).failed(2, "a state's name")
    lab.run(job.replace("value: u,", "value: next,")).failed(2, "'next'", "'last'")


def test_a_record_is_computed_only_when_it_is_kept(lab):
    loop = {"repeat": 100, "state": {"u": "x"}, "update": {"u": "u + 1"}}
    loop["record"] = {"middle": {"value": "median(u)", "every": 50}}
    done = lab.run({"inputs": {"x": "x.npy"}, "stages": {"s": loop}}, arrays={"x": X})
    assert done.succeeded().stage("s")["launches"] < 110


def test_a_movie_needs_the_memory_of_a_few_frames(lab):
    loop = {"repeat": 300, "state": {"u": "zeros((512, 512), float32)"}, "update": {"u": "u + 1"}}
    loop["record"] = {"movie": {"value": "u", "last": True}}
    job = {"stages": {"s": loop}, "outputs": {"movie.npy": "s.movie"}}
    assert lab.peak_bytes(job, backend="eigen") < 100e6
    assert np.load(lab.out / "movie.npy", mmap_mode="r")[:, 9, 9].tolist() == list(range(301))


@pytest.mark.parametrize("ending", [{"repeat": 3}, {"repeat": 9, "until": "u[0] == 2"}])
@pytest.mark.parametrize("rows", ["", "[u > 0]", "[:len(unique(u))]"])
def test_last_adds_to_a_table(lab, ending, rows):
    record = {"t": {"value": f"table(u=u, kind='a'){rows}", "every": 2, "last": True}}
    loop = {**ending, "state": {"u": "int64([0, 5])"}, "update": {"u": "u + 1"}, "record": record}
    done = lab.run({"stages": {"s": loop}, "outputs": {"t.csv": "s.t"}}).succeeded()
    expected = [f"{i},{u + i},a" for i in (0, 2, 3) for u in (0, 5) if u + i or ">" not in rows]
    assert (done.out / "t.csv").read_text().split() == ["index,u,kind", *expected]


def test_an_inner_repeat_depends_on_index(lab, backend):
    inner = {"repeat": "index ** 2", "state": {"m": "n"}, "update": {"m": "m + index + 1"}}
    outer = {"repeat": 4, "state": {"n": 0}, "stages": {"inner": inner}, "update": {"n": "inner"}}
    items = {"each": {"n": "arange(4)"}, "counter": "i", **inner, "repeat": "3 - i"}
    done = lab.compute({"outer": outer, "items": items}, {}, backend=backend)
    assert done.array("outer") == 1 + 10 + 45
    assert done.array("items").tolist() == [6, 4, 3, 3]
    lab.compute({"items": items | {"repeat": "2 - i"}}, {}).failed(1, "'repeat'", "-1")


def mixed(seed):
    seed = (seed ^ seed >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    seed = (seed ^ seed >> 27) * 0x94D049BB133111EB % 2**64
    return seed ^ seed >> 31


@pytest.mark.parametrize("seed", [0, 7])
def test_random_functions_are_those_of_the_manual(lab, backend, seed):
    draw = "uniform(size=5)"
    passes = {"repeat": 2, "state": {"u": "zeros(5, float32)"}, "update": {"u": draw}}
    stages = {
        "a": f"stack([{draw}, {draw}])",
        "items": {"each": {"i": "arange(3)"}, "expr": draw},
        "alone": {"each": {"i": "arange(3)"}, "expr": f"{draw} + sum(zeros(i, float32))"},
        "passes": passes,
        "nested": {**passes, "stages": {"inner": passes}, "update": {"u": "inner"}},
    }
    job = {"seed": seed, "inputs": {"x": {"generate": "uniform", "shape": [5]}}, "stages": stages}
    job["outputs"] = {f"{name}.npy": name for name in [*stages, "x"]}
    done = lab.run(job, backend=backend)

    def expected(name, turn=0, count=5):
        return unit(name_seed(name) ^ mixed(seed) ^ turn, count, np.float32)

    assert_matches(done.array("x"), expected("x"), rtol=0)
    assert_matches(done.array("a"), np.stack([expected("a#0"), expected("a#1")]), rtol=0)
    for name in ("items", "alone"):
        assert_matches(done.array(name), expected(f"{name}#0 5", count=15).reshape(3, 5), rtol=0)
    assert_matches(done.array("passes"), expected("passes#0", 1), rtol=0)
    assert_matches(done.array("nested"), expected("nested.inner#0", 2**32 + 1), rtol=0)


def test_distributions(lab, backend):
    n = 100_000
    rates = np.array([0, 0.3, 5, 15.9, 16, 400])
    stages = {
        "normal_": f"normal([0, 5], [1, 3], ({n}, 2), dtype=float64)",
        "uniform_": f"uniform(x[1], 2, {n})",
        "dice": f"integers(1, int64(x[2]), {n}, endpoint=True)",
        "counts": f"poisson(x, ({n}, 6))",
        "few": f"poisson(5, {n}, dtype=uint8)",
    }
    done = lab.compute(stages, {"x": rates}, backend=backend)
    normal, uniform = scipy.stats.norm(5, 3), scipy.stats.uniform(0.3, 1.7)
    assert scipy.stats.kstest(done.array("normal_")[:, 1], normal.cdf).pvalue > 1e-3
    assert scipy.stats.kstest(done.array("uniform_"), uniform.cdf).pvalue > 1e-3
    assert scipy.stats.chisquare(np.bincount(done.array("dice"))[1:], [n / 5] * 5).pvalue > 1e-3
    for rate, counts in [*zip(rates, done.array("counts").T, strict=True), (5, done.array("few"))]:
        seen = np.bincount(counts).cumsum() / n
        assert abs(seen - scipy.stats.poisson.cdf(np.arange(len(seen)), rate)).max() < 0.006
    lab.compute({"y": "poisson(x - 1)"}, {"x": rates}).failed(1, "negative", "[0]")


def test_seeds_and_params_that_change_nothing_draw_a_warning(lab):
    noise = {"generate": "normal", "shape": [3], "seed": 1}
    job = {
        "params": {"r": 1},
        "sweep": {"r": [1, 2]},
        "seed": "r",
        "inputs": {"a": noise, "b": noise},
    }
    warnings = " ".join(lab.run(job | {"metrics": {"m": "sum(a + b)"}}).reports[0]["warnings"])
    assert "'a' and 'b' have the same seed" in warnings and "'r' is swept" in warnings
    del job["inputs"]
    first, second = lab.run(job | {"metrics": {"m": "uniform()"}}).reports
    assert first["metrics"] != second["metrics"] and not first["warnings"]


ASSIGNMENTS = [
    ("[1:-1, ::2]", "arange(20)"),
    ("[::-2, 3]", "[1, 2, 3]"),
    ("[None, 2, ..., 30:4:-7]", "x[0, :4]"),
    ("[x > 0.5]", "-1"),
    ("[x[:, 0] > 0.5]", "x[0]"),
    ("[x > 0.5]", "2 * x[x > 0.5]"),
    ("[[1, 4, 1], 2:5]", "x[:3, :3]"),
    ("[:, [0, -1, 0]]", "[7, 8, 9]"),
    ("[argmax(x[:, 0]), -1]", "0"),
    ("[3:3]", "1"),
]


def test_assign(lab, backend):
    stages = {f"y{k}": f"assign(x{at}, {value})" for k, (at, value) in enumerate(ASSIGNMENTS)}
    done = lab.compute(stages | {"both": "assign(x[0], 1, x[:, 0], 2)"}, {"x": X}, backend=backend)
    for name, (at, value) in [
        *zip(stages, ASSIGNMENTS, strict=True),
        ("both", ("[0]", "1; y[:, 0] = 2")),
    ]:
        names = {"x": X, "y": X.copy(), "arange": np.arange, "argmax": np.argmax}
        exec(f"y{at} = {value}", names)
        assert_matches(done.array(name), names["y"], what=at)


def test_assign_refuses_what_it_cannot_place(lab):
    for expression, code, phrase in [
        ("assign(x[0], 1, z[0], 1)", 2, "the same name"),
        ("assign(x[6], 1)", 2, "out of range"),
        ("assign(x[0], [1, 2])", 2, "broadcast"),
        ("assign(x[int64(x[0, 0]) + 6], 1)", 1, "out of range"),
    ]:
        lab.compute({"y": expression}, {"x": X, "z": X}).failed(code, phrase)


def test_assign_writes_only_its_part_of_a_state(lab, backend):
    update = "assign(u[index + 1], u[index] + 1, u[[0, 0], index], [index, 2 * index])"
    loop = {"repeat": 300, "state": {"u": "start"}, "update": {"u": update}}
    start = np.zeros((400, 500), "i4")
    done = lab.compute({"s": loop, "after": "start + s"}, {"start": start}, backend=backend)
    u = start.copy()
    for index in range(300):
        u[index + 1] = u[index] + 1
        u[0, index] = 2 * index
    assert_matches(done.array("after"), u)
    assert done.stage("s")["bytes_touched"] < 10 * u.nbytes


@pytest.mark.parametrize("update", ["next", "assign(u[0], u[-1] + 1, u[-1], index)"])
def test_assign_to_fixed_places_of_a_state(lab, update):
    stages = {"next": "assign(u[0], u[-1] + 1, u[-1], index)" if update == "next" else 0}
    loop = {"repeat": 300, "state": {"u": "zeros(10**5)"}, "stages": stages}
    done = lab.compute({"s": {**loop, "update": {"u": update}}}, {})
    assert done.array("s")[[0, 1, -1]].tolist() == [299, 0, 299]
    assert sum(stage["bytes_touched"] for stage in done.report["stages"]) < 30 * 8 * 10**5
