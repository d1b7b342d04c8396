"""What a job gives, and where it traps, does not depend on rewrites or on streaming."""

import numpy as np
import pytest
import scipy.ndimage
from harness import assert_matches
from oracle import lines

REWRITES = ["hoist", "batch", "unroll", "passes", "share", "fuse", "merge", "rows"]
SHAPE = (24, 14, 16)

# Each makes a uint16 array of SHAPE from the earlier ones a and b. Some may overflow.
EXPRESSIONS = lines("""
    {a} - {b}
    {a} + {b}
    {a} * 9
    {a} // ({b} % 50)
    {a} // 2 + {b} // 2
    where({a} > {b}, {a} - {b}, 0)
    where({a} > {b} // 2, {a} - {b}, {b})
    where({a} < 900, {a} * {a} // 20, 1)
    maximum_filter(where({a} > {b}, {a} - {b}, 0), 3)
    where({a} > {b}, minimum_filter({a}, 2), 1) + 1
    median_filter(where({a} > {b}, {a} - {b}, {b} - {a}), 3, axes=({k},))
    {a} - min({a}, axis={k}, keepdims=True)
    max({a}, axis={k}, keepdims=True) - {b} + min({b}, axis={k}, keepdims=True)
    {a} + max({a} - {b}, where={a} > {b}, initial=0) // 9
    {a} + uint16(sum({a} > {b}, axis=(1, 2), keepdims=True))
    {a} + ({a} - {b})[0] % 5
    {a} - min({a} + {b} // 9, (1, 2), keepdims=True) // 9 + max({b}, (1, 2))[:, None, None]
    {a} + uint16(sum(stack(({a} % 7, {b} - {b} // 2, {a} - {b} // 99)), axis=0))
    sort({a}, axis={k}) // 2 + sort({a}, axis={k}) // 3
    where({a} > 2, roll({a}, 1, axis={k}) // 2 + ({a} - 2), 0)
    pad(({a} - {b} // 300)[1:-1, 1:-1, 1:-1], 1)
""")
UPDATES = lines("""
    u + v % 7 + index
    u * 2
    u - {a} // 40
    where(u > v, u - v, u + 1)
    (u + sort({a}, axis=2) % 9) // 2
    (roll(u, 1, axis={k}) + roll(v, -2, axis=2)) // 2
    pad((u[:, :-2] + v[:, 2:]) // 2, ((0, 0), (1, 1), (0, 0)), mode="{mode}")
    maximum_filter(u, 2, mode="{border}") - v % 2
    u - min(u) + {a}[index] % 3
""")
ITEMS = lines("""
    f - min(f)
    f - g // 30
    f * (index % 5) + g
    where(f > index * 9, f - index * 9, max(g))
    sort(f, axis=0) // 2 + {a}[index // 2] // 2
    f - min(f, axis=1, keepdims=True) + uint16(cumsum(g > 500, axis=0))
""")


def random_stages(rng):
    stages = {}

    def pick(choices):
        a, b = rng.choice(["x", "z", *(name for name in stages if name[0] == "s")], 2)
        mode = rng.choice(["constant", "edge", "reflect", "symmetric", "wrap"])
        border = rng.choice(["reflect", "constant", "nearest", "mirror", "wrap"])
        return rng.choice(choices).format(a=a, b=b, k=rng.integers(3), mode=mode, border=border)

    for number in range(rng.integers(2, 5)):
        kind = rng.random()
        if kind < 0.3:
            stages[f"loop{number}"] = {
                "repeat": int(rng.integers(1, 9)),
                "state": {"u": pick(["{a}"]), "v": "z"},
                "update": {"u": pick(UPDATES), "v": pick(["v", "u // 2", *UPDATES])},
            }
            result = f"loop{number}.u // 2 + loop{number}.v // 2"
            if kind < 0.1:
                stages[f"loop{number}"]["record"] = {"r": {"value": pick(UPDATES), "every": 4}}
                result += f" + loop{number}.r[-1] % 5"
            stages[f"s{number}"] = result
            continue
        each = {"each": {"f": pick(["{a}"]), "g": "z"}, "expr": pick(ITEMS)}
        stages[f"s{number}"] = each if kind < 0.5 else pick(EXPRESSIONS)
    return stages


def meaning(lab, job, backend, skipped, *flags):
    """The result's bytes, or the message of the trap, or None where the job does not fit."""
    env = {"FLOWRUN_SKIP_REWRITES": ",".join(skipped)}
    outcome = lab.run(job, *flags, backend=backend, env=env)
    if outcome.code == 3 and "the limit is" in outcome.stderr:
        return None
    if outcome.code == 0:
        return outcome.array("y").tobytes()
    return outcome.failed(1).stderr


def random_job(lab, seed):
    rng = np.random.default_rng(seed)
    x, z = rng.integers(0, 1000, (2, *SHAPE), np.uint16)
    lab.save(x=x, z=z)
    stages = random_stages(rng)
    inputs = {"x": "x.npy", "z": "z.npy"}
    return {"inputs": inputs, "stages": stages, "outputs": {"y.npy": list(stages)[-1]}}


@pytest.mark.parametrize("seed", range(40))
def test_a_random_job_means_the_same_under_every_plan(lab, seed):
    job = random_job(lab, seed)
    plain = meaning(lab, job, "eigen", REWRITES)
    for skipped in ([], *([name] for name in REWRITES)):
        assert meaning(lab, job, "eigen", skipped) == plain, (skipped, job["stages"])
    for skipped in ([], REWRITES):
        for memory in ("14K", "48K"):
            streamed = meaning(lab, job, "eigen", skipped, "--memory", memory)
            assert streamed in (plain, None), (skipped, memory, job["stages"])


@pytest.mark.parametrize("seed", range(3))
def test_a_random_job_means_the_same_on_every_backend(lab, backend, seed):
    job = random_job(lab, seed)
    assert meaning(lab, job, backend, []) == meaning(lab, job, "eigen", REWRITES), job["stages"]


RAW, DARK = np.random.default_rng(1).integers(0, 1000, (2, 12, 16), np.uint16)
SIGNAL = np.where(RAW > DARK, RAW - DARK, 0)
LONG_SUM = " + ".join(f"(raw - dark) * c[{k}]" for k in range(70))
GUARDED = {
    "gaussian_filter(where(raw > dark, raw - dark, 0), 1)": scipy.ndimage.gaussian_filter(
        np.float32(SIGNAL), 1
    ),
    "sort(where(raw > dark, raw - dark, 0))": np.sort(SIGNAL),
    "nanmean(float32(raw - dark), where=raw > dark)": np.float32(SIGNAL[RAW > DARK].mean()),
    "where(transpose(raw > dark), transpose(raw - dark), 0)": SIGNAL.T,
    f"where(raw > dark, {LONG_SUM}, 0)": SIGNAL * np.arange(70).sum(),
}


def test_a_guard_holds_wherever_its_value_goes(lab, backend):
    stages = {f"y{number}": text for number, text in enumerate(GUARDED)}
    outcome = lab.compute(stages, {"raw": RAW, "dark": DARK, "c": np.arange(70)}, backend=backend)
    for name, text in stages.items():
        assert_matches(outcome.array(name), GUARDED[text], what=text[:60])


@pytest.mark.parametrize(
    "text",
    [
        "where(raw > dark // 2, raw - dark, 0)",
        f"where(raw > dark // 2, {LONG_SUM}, 0)",
        "where(raw > dark, maximum_filter(raw - dark, 3), 0)",
        "(raw - dark)[:1, :1] * 0 + sum(raw - dark)",
    ],
    ids=range(4),
)
def test_a_fault_that_is_chosen_traps(lab, text):
    arrays = {"raw": RAW, "dark": DARK, "c": np.arange(70)}
    lab.compute({"y": text}, arrays).failed(1, "overflow in uint16 subtraction")


def test_streaming_hides_no_overflow(lab):
    raw, dark = np.full((40, 50), 9, np.uint16), np.ones((40, 50), np.uint16)
    dark[33, 7] = 20
    stages = {"signal": "raw - dark", "y": "gaussian_filter(signal, 1)[0]"}
    job = {"inputs": {"raw": "raw.npy", "dark": "dark.npy"}, "stages": stages}
    outcome = lab.run(job, "--memory", "3K", arrays={"raw": raw, "dark": dark})
    outcome.failed(1, "stage 'signal'", "[33, 7]")
