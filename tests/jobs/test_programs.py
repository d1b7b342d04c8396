"""Whole programs that become one launch: loops over grids, row programs and small axes."""

import numpy as np
import pytest
from harness import BACKENDS, BUILD, assert_matches
from oracle import lines, numpy_value

RNG = np.random.default_rng(1)
LAPLACE = "[[0, 1, 0], [1, -4, 1], [0, 1, 0]]"
JOINED = "many passes run in each launch"

# The grid's shape and the update of u. `f` is an array like u, and `w` has a number for each pass.
UPDATES = [
    ((40, 52), "pad(0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]), 1)"),
    ((40, 52), "pad(0.5 * (u[:-2, 2:] + u[2:, :-2]) + f[1:-1, 1:-1], 1, mode='edge')"),
    ((37, 9), "0.5 * (roll(u, 1, axis=0) + roll(u, (-2, 3), axis=(0, 1))) + w[index] * f"),
    ((600,), "concatenate((u[:1], u[1:-1] + 0.2 * diff(u, 2), u[-1:] + sin(index * 0.1)))"),
    ((600,), "u + 0.1 * diff(pad(u, 1, mode='wrap'), 2) - 0.1 * u ** 3"),
    ((9, 12, 16), "uniform_filter(u, (3, 1, 2)) + 0.1 * roll(f, 5, axis=1)"),
    ((9, 12, 16), "0.3 * (pad(u, 1, mode='reflect')[2:, 1:-1, :-2] + u + f[0])"),
    ((6, 20, 24), "maximum_filter(u, (1, 3, 3)) * 0.5 + f[:, :1, :1]"),
    ((30, 28, 3), "0.5 * (roll(u, 1, axis=1) + u[:, :, ::-1])"),
    ((2, 30, 28), "stack((u[1], 0.5 * u[0] + 0.2 * roll(u[1], 1, axis=0)))"),
    ((500, 3), "u / sqrt(sum(u * u, axis=1, keepdims=True)) + 0.1 * f"),
    ((3000,), "where(u > 0.5, u * 0.7, u + f) + index * 0.01"),
    ((33, 44), "uniform_filter(u, 3)"),
    ((), "0.9 * u + w[index]"),
    *(
        ((33, 44), f"u + 0.2 * convolve(u, {LAPLACE}, mode='{mode}')")
        for mode in ("reflect", "constant", "nearest", "mirror", "wrap")
    ),
    ((33, 44), "u + 0.02 * correlate(u, f[:3, :2], mode='constant', cval=2.0)"),
]


def looped(lab, shape, update, passes=21, **options):
    arrays = {"a": RNG.random(shape), "f": RNG.random(shape), "w": RNG.random(passes)}
    stage = {"repeat": passes, "state": {"u": "a"}, "update": {"u": update}}
    outcome = lab.compute({"y": stage}, arrays, **options)
    u = arrays["a"]
    for index in range(passes):
        u = numpy_value(update, {**arrays, "u": u, "index": index})
    assert_matches(outcome.array("y"), u, 1e-11, 1e-12, update)
    assert outcome.stage("y")["iterations"] == passes
    return outcome.stage("y")


@pytest.mark.parametrize(("shape", "update"), UPDATES, ids=range(len(UPDATES)))
def test_a_loop_over_a_grid_is_joined_however_it_is_spelt(lab, shape, update):
    assert looped(lab, shape, update, backend="eigen")["batching"] == JOINED


@pytest.mark.skipif("opencl-cpu" not in BACKENDS, reason="needs OpenCL")
@pytest.mark.parametrize("skeletons", ["cpu", "gpu"])
@pytest.mark.parametrize("number", [0, 2, 13])
def test_joined_loops_on_opencl(lab, skeletons, number):
    options = {"backend": "opencl-cpu", "env": {"FLOWRUN_OPENCL_SKELETONS": skeletons}}
    assert looped(lab, *UPDATES[number], **options)["batching"] == JOINED


@pytest.mark.parametrize(
    ("update", "reason"),
    [
        ("0.5 * (u + u[::-1])", "near neighbours"),
        ("0.5 * (u + roll(u, 9, axis=1))", "near neighbours"),
        ("u / max(u) * f", "it has a reduce"),
        ("0.5 * (u + roll(u, index, axis=0))", "places that it computes"),
    ],
)
def test_the_report_says_why_a_loop_runs_pass_by_pass(lab, update, reason):
    assert reason in looped(lab, (30, 30), update, 4, backend="eigen")["batching"]


def test_a_plugin_without_the_primitive_runs_the_passes(lab):
    env = {"FLOWRUN_PLUGIN_PATH": BUILD / "test-plugins/faulty", "FAULTS": "no-composites"}
    stage = looped(lab, *UPDATES[0], 3, backend="faulty", env=env)
    assert (stage["backend"], stage["batching"]) == ("faulty", "pass by pass: it is simple")


def test_many_tiles_and_several_states_with_a_clock(lab, backend):
    a = RNG.random((300, 700), np.float32)
    update = {"u": "u + t * 0.01 * (roll(v, 1, 0) - v)", "v": "roll(u, -1, 1) * 0.5", "t": "t + 1"}
    loop = {"repeat": 45, "state": {"u": "a", "v": "-a", "t": "float32(0)"}, "update": update}
    job = {"inputs": {"a": "a.npy"}, "stages": {"g": loop}, "metrics": {"t": "g.t"}}
    outcome = lab.run({**job, "outputs": {"u.npy": "g.u"}}, arrays={"a": a}, backend=backend)
    states = {"u": a, "v": -a, "t": np.float32(0)}
    for _ in range(45):
        states = {name: numpy_value(text, states) for name, text in update.items()}
    assert_matches(outcome.array("u"), states["u"], rtol=0)
    assert (outcome.metrics, outcome.stage("g")["batching"]) == ({"t": 45}, JOINED)


def test_a_loop_long_enough_for_several_launches_keeps_its_index(lab):
    passes = 1_000_003
    loop = {"repeat": passes, "state": {"s": "int64(0)"}, "update": {"s": "s + index % 7"}}
    outcome = lab.compute({"y": loop}, {}, backend="eigen")
    assert outcome.array("y") == (np.arange(passes) % 7).sum()
    assert 1 < outcome.stage("y")["launches"] < 20
    assert outcome.stage("y")["iterations"] == passes


@pytest.mark.parametrize(("passes", "every"), [(50, 8), (48, 4), (5, 12), (101, 100)])
def test_the_passes_between_records_are_joined(lab, backend, passes, every):
    arrays = {"a": RNG.random((40, 52)), "w": RNG.random(passes)}
    stages = {"flow": "0.2 * (roll(u, 1, axis=0) - u) + w[index]", "spread": "std(u)"}
    kept = {"peak": "max(flow) + index * w[index]", "movie": "u", "wide": "spread"}
    periods = {"peak": every, "movie": 3 * every, "wide": 2 * every}
    record = {name: {"value": kept[name], "every": periods[name]} for name in kept}
    loop = {"repeat": passes, "state": {"u": "a"}, "stages": stages, "update": {"u": "u + flow"}}
    job = {
        "inputs": {name: f"{name}.npy" for name in arrays},
        "stages": {"g": {**loop, "record": record}},
        "outputs": {f"{name}.npy": f"g.{name}" for name in ("u", *kept)},
    }
    outcome = lab.run(job, arrays=arrays, backend=backend)
    names, expected = {**arrays, "u": arrays["a"]}, {name: [] for name in kept}
    for index in range(passes):
        names["index"] = index
        names |= {name: numpy_value(text, names) for name, text in stages.items()}
        for name in (name for name in kept if index % periods[name] == 0):
            expected[name].append(numpy_value(kept[name], names))
        names["u"] = names["u"] + names["flow"]
    for name, values in {**expected, "u": names["u"]}.items():
        assert_matches(outcome.array(name), np.array(values), 1e-11, what=name)
    assert (outcome.stage("g")["batching"], outcome.stage("g")["iterations"]) == (JOINED, passes)


def test_fields_on_a_staggered_grid_are_joined(lab, backend):
    a = RNG.random((70, 90), np.float32)
    states = {"e": "a", "hx": "0 * a[:, 1:]", "hy": "0 * a[1:]"}
    stages = {"gx": "hx - 0.5 * diff(e, axis=1)", "gy": "hy + 0.5 * diff(e, axis=0)"}
    curl = "diff(gy, axis=0)[:, 1:-1] - diff(gx, axis=1)[1:-1]"
    update = {"e": f"e + 0.5 * pad({curl}, 1)", "hx": "gx", "hy": "gy"}
    job = {
        "inputs": {"a": "a.npy"},
        "stages": {"g": {"repeat": 25, "state": states, "stages": stages, "update": update}},
        "outputs": {f"{name}.npy": f"g.{name}" for name in states},
    }
    outcome = lab.run(job, arrays={"a": a}, backend=backend)
    now = {name: numpy_value(text, {"a": a}) for name, text in states.items()}
    for _ in range(25):
        now |= {name: numpy_value(text, now) for name, text in stages.items()}
        now = {name: numpy_value(text, now) for name, text in update.items()}
    for name, values in now.items():
        assert_matches(outcome.array(name), values, rtol=0, what=name)
    assert outcome.stage("g")["batching"] == JOINED


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(3001, 7), (700, 33), (37, 1000), (19, 2500), (130, 12, 11)])
def test_sums_of_products_with_short_and_long_rows(lab, shape, dtype):
    x = RNG.random(shape, dtype)
    texts = lines("""
        sum(x * x[0], axis=-1)
        sum(x * x[..., :1], axis=0)
        sum(x * x)
        sum(reshape(x * x[1, ..., ::-1], (len(x), -1)), axis=1)
        (x - x[..., :1]) * x[2] / sum(x * x, axis=-1, keepdims=True)
        sum(x * (arange(shape(x)[-1]) > 3), axis=-1)
    """)
    stages = {f"y{k}": text for k, text in enumerate(texts)}
    outcome = lab.compute(stages, {"x": x}, backend="eigen")
    for k, text in enumerate(texts):
        expected = numpy_value(text, {"x": np.float64(x), "len": len}).astype(dtype)
        assert_matches(outcome.array(f"y{k}"), expected, 1e-6, 1e-7, text)


def test_an_overflow_names_its_pass_and_only_real_cells_count(lab, backend):
    a = np.zeros((50, 60), np.uint8)
    a[0], a[-1], a[20:23, 31] = 200, 200, 1
    # The first and last rows would overflow if they were added, as a wrapped halo does.
    update = {"u": "concatenate((u[:1], u[1:-1] + u[1:-1], u[-1:] + u[-2:-1]))"}
    loop = {"repeat": 7, "state": {"u": "a"}, "update": update}
    outcome = lab.compute({"y": loop}, {"a": a}, backend=backend)
    assert (outcome.array("y")[21, 31], outcome.stage("y")["batching"]) == (128, JOINED)
    outcome = lab.compute({"y": {**loop, "repeat": 30}}, {"a": a}, backend=backend)
    outcome.failed(1, "overflow in uint8 addition at position [20, 31] in pass 7")


ROWS = lines("""
    exp(x - max(x, axis=-1, keepdims=True)) / sum(exp(x - max(x, -1, keepdims=True)), -1)[..., None]
    (x - mean(x, axis=-1, keepdims=True)) / std(x, axis=-1, keepdims=True) * x[0, 0]
    (x - min(x, axis=(1, 2), keepdims=True)) / sqrt(sum(x * x, axis=(1, 2)))[:, None, None]
    log(sum(exp(x - max(x, axis=-1, keepdims=True)), axis=-1)) + max(x, axis=-1)
    where(arange(shape(x)[-1]) == argmax(x, axis=-1)[..., None], x, mean(x, -1, keepdims=True))
""")


@pytest.mark.parametrize("shape", [(5, 3, 24), (4, 2, 3001), (300, 5, 200)])
def test_row_programs(lab, shape):
    x = RNG.random(shape, np.float32)
    for text in ROWS:
        outcome = lab.compute({"y": text}, {"x": x}, backend="eigen")
        assert_matches(outcome.array("y"), numpy_value(text, {"x": x}), atol=1e-5, what=text)
        assert outcome.stage("y")["launches"] == 1, text


def test_a_row_program_streams_and_spans_stages(lab, backend):
    x = RNG.random((200, 300), np.float32)
    stages = {"e": "exp(x - max(x, axis=1, keepdims=True))", "y": "e / sum(e, axis=1)[:, None]"}
    outcome = lab.compute(stages, {"x": x}, "--memory", "300K", backend=backend)
    e = numpy_value(stages["e"], {"x": x})
    assert_matches(outcome.array("e"), e)
    assert_matches(outcome.array("y"), e / e.sum(1, keepdims=True))
    assert outcome.stage("e")["fused_into"] == "y"


def test_forces_between_all_pairs_store_no_pair(lab, backend):
    p = RNG.random((700, 3), np.float32)
    stages = {
        "d": "p[None] - p[:, None]",
        "y": "sum(d * ((sum(d * d, axis=2) + 0.01) ** -1.5)[:, :, None], axis=1)",
    }
    job = {"inputs": {"p": "p.npy"}, "stages": stages, "outputs": {"y.npy": "y"}}
    outcome = lab.run(job, arrays={"p": p}, backend=backend)
    expected = numpy_value(stages["y"], {"d": np.float64(p[None] - p[:, None])})
    assert_matches(outcome.array("y"), np.float32(expected), atol=1e-2)
    assert outcome.report["memory"]["planned_peak_bytes"] < 700 * 700


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_by_roots_and_products(lab, backend, dtype):
    limits = np.finfo(dtype)
    special = [0, -0.0, np.inf, -np.inf, np.nan, -2, limits.max, limits.smallest_subnormal]
    x = np.concatenate([special, np.exp(RNG.uniform(-80, 80, 500))]).astype(dtype)
    exponents = [-8, -3, -2.5, -1.5, -0.5, 1.5, 2.5, 7, 16]
    stages = {f"y{number}": f"x ** {exponent}" for number, exponent in enumerate(exponents)}
    outcome = lab.compute(stages, {"x": x}, backend=backend)
    for name, exponent in zip(stages, exponents, strict=True):
        with np.errstate(all="ignore"):
            expected = np.power(np.longdouble(x), np.full(x.shape, exponent)).astype(dtype)
        tolerances = (16 * float(limits.eps), 4 * float(limits.smallest_subnormal))
        assert_matches(outcome.array(name), expected, *tolerances, stages[name])


def test_borders_that_are_assigned_do_not_keep_passes_apart(lab):
    a = RNG.random((150, 200))
    stages = {
        "edged": "assign(u[0, :], 1.0, u[:, -1], 0.0)",
        "next": "assign(edged[1:-1, 1:-1], 0.5 * (edged[:-2, 1:-1] + edged[1:-1, 2:]))",
    }
    loop = {"repeat": 9, "state": {"u": "a"}, "stages": stages, "update": {"u": "next"}}
    outcome = lab.compute({"y": loop}, {"a": a}, backend="eigen")
    for _ in range(9):
        a[0, :], a[:, -1] = 1, 0
        a[1:-1, 1:-1] = 0.5 * (a[:-2, 1:-1] + a[1:-1, 2:])
    assert_matches(outcome.array("y"), a, rtol=0)
    assert outcome.stage("y")["batching"] == JOINED


def test_a_field_decays_through_the_denormals_bit_for_bit(lab):
    a = RNG.random(5000, np.float32) * np.float32(1e-30)
    update = "0.4 * (u * 0.9 + roll(u, 1)) + u * u"
    loop = {"repeat": 90, "state": {"u": "a"}, "update": {"u": update}}
    outcome = lab.compute({"y": loop}, {"a": a}, backend="eigen")
    for _ in range(90):
        a = numpy_value(update, {"u": a})
    assert 0 < a.max() < np.finfo(np.float32).tiny
    assert_matches(outcome.array("y"), a, rtol=0)
