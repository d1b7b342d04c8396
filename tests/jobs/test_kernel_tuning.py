"""`tune` keeps the fastest candidate that is right, whatever the others do."""

import signal

import numpy as np
from harness import assert_matches
from kernel_stages import expect_errors, kernel, on_opencl, out, run_stage
from waiting import wait_until

# `mode` is an argument, so that all candidates but one share a compiled kernel.
MODES = """
kernel void k(global const float* x, volatile global float* y, int mode, int work) {
#ifdef BROKEN
  oops
#endif
  const size_t i = get_global_id(0);
  float value = x[i];
  for (int step = 0; step < work; ++step) value = min(value, value * value + 1);
  if (mode != 1 || i != 3) y[i] = mode == 2 ? 0 : 2 * value;
  if (mode == 3) y[1L << 44] = 1;
  while (mode == 4 && y[i] >= 0) {}
}"""


def tuned(values, equivalent="2 * x", **keys):
    args = {"x": "float32(arange(256))", "y": out("float32", 256), "mode": 0, "work": 0}
    stage = kernel(MODES, {**args, **{name: name for name in values if name in args}})
    tune = {"values": values, **keys}
    return {**stage, "tune": tune, **({"equivalent": {"y": equivalent}} if equivalent else {})}


def fresh_cache(lab):
    return {"FLOWRUN_CACHE_DIR": lab.folder / "cache"}


def trials_of(done):
    return done.stage("mine")["tuning"]["trials"]


@on_opencl
def test_a_wrong_or_crashing_candidate_costs_one_trial_and_the_choice_is_kept(lab, backend):
    values = {"mode": [2, 3, 1, 0], "work": [300_000, 1000]}
    stage = tuned(values, where="(mode == 0) | (work < 2000)")
    done = run_stage(lab, stage, backend=backend, env=fresh_cache(lab))
    assert_matches(done.array("y"), 2 * np.arange(256, dtype="f4"))
    assert [trial["status"] for trial in trials_of(done)] == ["wrong", "error", "wrong", "ok", "ok"]
    assert done.stage("mine")["tuning"]["chosen"] == {"mode": 0, "work": 1000}
    (warning,) = done.report["warnings"]
    assert "mode=2" in warning and "mode=1" in warning

    again = run_stage(lab, stage, backend=backend, env=fresh_cache(lab)).succeeded()
    assert again.stage("mine")["tuning"]["remembered"] and trials_of(again) == trials_of(done)
    lab.cli("report", "out").succeeded()
    assert "best so far" in (lab.out / "report.html").read_text()


def test_a_hang_costs_one_trial_and_an_interruption_none(lab):
    job = {"stages": {"mine": {**tuned({"mode": [0, 4]}), "timeout": 2}}}
    lab.write("job.yaml", job)
    process = lab.start("job.yaml", "--backend", "opencl-cpu", env=fresh_cache(lab))
    wait_until(lambda: list(lab.folder.glob("cache/**/*.trials")))
    process.send_signal(signal.SIGINT)
    lab.wait(process).failed(3, "interrupted")

    checked = lab.cli("check", "job.yaml", "--json", "--backend=opencl-cpu", env=fresh_cache(lab))
    (kept,) = trials_of(checked.succeeded())
    first, second = trials_of(lab.run(job, backend="opencl-cpu", env=fresh_cache(lab)).succeeded())
    assert first == kept and second["status"] == "error" and "hangs" in second["message"]


@on_opencl
def test_tuning_that_cannot_find_a_right_candidate_stops_the_run(lab, backend):
    resized = tuned({"mode": [0, 1]})
    resized["args"]["y"] = out("float32", "256 + mode")
    cases = [
        (tuned({"mode": [0, 2]}, None), "wrong", "disagree", "mode=2", "mode=0", "`equivalent`"),
        (tuned({"mode": [0, 2]}, "3 * x"), "wrong", "none of the 2"),
        (tuned({"BROKEN": [1, 2]}), "invalid", "BROKEN=1", "oops"),
        (tuned({"mode": [0]}, where="mode > 0"), "invalid", "'where' holds for none"),
        (tuned(dict.fromkeys("abc", "arange(1000)")), "invalid", "at most"),
        (resized, "invalid", "'y' cannot depend on 'mode'"),
    ]
    expect_errors(lab, cases, "--backend", backend, env=fresh_cache(lab))


@on_opencl
def test_a_search_varies_ranges_and_arrays_and_leaves_an_inout_alone(lab, backend):
    source = """
    kernel void k(global const int* padded, global int* y, int margin, local int* spare) {
      y[get_global_id(0)] += padded[get_global_id(0) + margin];
    }"""
    args = {
        "padded": "pad(int32(arange(64)), margin)",
        "y": {"inout": "u"},
        "margin": "margin",
        "spare": {"local": "local_size + margin"},
    }
    stage = kernel(
        source,
        args,
        range={"local": ["margin // 10 * 8"]},
        equivalent={"y": "y + arange(64)"},
        tune={"values": {"margin": "arange(5, 20)"}, "trials": 10},
    )
    state = {"u": "zeros(64, dtype=int32)"}
    loop = {"repeat": 3, "state": state, "stages": {"next": stage}, "update": {"u": "next"}}
    done = lab.compute({"passes": loop}, {}, backend=backend, env=fresh_cache(lab))
    assert_matches(done.array("passes"), 3 * np.arange(64, dtype="i4"))
    trials = done.stage("passes.next")["tuning"]["trials"]
    assert len({trial["values"]["margin"] for trial in trials}) == len(trials) == 10
    assert all((t["status"] == "invalid") == (t["values"]["margin"] < 10) for t in trials)


@on_opencl
def test_tuning_under_each_is_outside_the_timeout_and_checks_the_items_own_equivalent(lab, backend):
    stage = tuned({"mode": [2, 0, 4]}, "2 * x + 0 * index")
    stage["args"]["x"] = "row"
    stage |= {"each": {"row": "reshape(float32(arange(600 * 256)), (600, 256))"}, "timeout": 5}
    done = run_stage(lab, stage, backend=backend, env=fresh_cache(lab))
    assert_matches(done.array("y"), 2 * np.arange(600 * 256, dtype="f4").reshape(600, 256))
    assert [trial["status"] for trial in trials_of(done)] == ["wrong", "ok", "error"]


# The lazy candidate is by far the faster, and right only for zeros or where `n` is 0.
LAZY = """
kernel void k(global const float* x, global float* y, int lazy, int n) {
  const int i = get_global_id(0);
  float value = x[i];
  for (int step = 0; step < (lazy ? 0 : 30000); ++step) value = min(value, value * value + 1);
  y[i] = lazy && n > 0 ? value : 2 * value;
}"""


def lazy_or_not(x, n=1, **keys):
    args = {"x": x, "y": out("float32", 256), "lazy": "lazy", "n": n}
    return kernel(LAZY, args, tune={"values": {"lazy": [0, 1]}}, **keys)


def passes_from_zeros(**keys):
    state = {"u": "zeros(256, dtype=float32)"}
    stages = {"next": lazy_or_not("u", **keys)}
    return {"repeat": 4, "state": state, "stages": stages, "update": {"u": "next + (index > 0)"}}


@on_opencl
def test_a_choice_made_on_zeros_is_checked_on_later_passes_and_items(lab, backend):
    rows = np.arange(600, dtype="f4")[:, None] * np.arange(256, dtype="f4")
    stages = {
        "passes": passes_from_zeros(equivalent={"y": "2 * x"}),
        "items": lazy_or_not("row", equivalent={"y": "x + x"}, each={"row": "rows[:20]"}),
    }
    done = lab.compute(stages, {"rows": rows}, backend=backend, env=fresh_cache(lab))
    assert_matches(done.array("passes"), np.full(256, 7, "f4"))
    assert_matches(done.array("items"), 2 * rows[:20])
    assert ["lazy=1" in warning for warning in done.report["warnings"]] == [True, True]
    cases = [(passes_from_zeros(), "wrong", "disagree")]
    expect_errors(lab, cases, "--backend", backend, env=fresh_cache(lab))


@on_opencl
def test_a_remembered_choice_is_checked_where_an_integer_is_new(lab, backend):
    for n, lazy, is_remembered in ((0, 1, False), (0, 1, True), (5, 0, False), (6, 0, True)):
        stage = lazy_or_not("float32(arange(256))", n, equivalent={"y": "2 * x"})
        done = run_stage(lab, stage, backend=backend, env=fresh_cache(lab))
        assert_matches(done.array("y"), 2 * np.arange(256, dtype="f4"))
        tuning = done.stage("mine")["tuning"]
        assert (tuning["chosen"], tuning["remembered"]) == ({"lazy": lazy}, is_remembered)


@on_opencl
def test_complex_and_float16_results_are_compared_as_numbers(lab, backend):
    source = """
    kernel void k(global float2* y, global half* third, float error) {
      const int i = get_global_id(0);
      y[i] = (float2)(0, i);
      vstore_half_rtp((i + 1) / 3.0f + error, i, third);
    }"""
    args = {"y": out("complex64", 8), "third": out("float16", 8), "error": "error"}
    equivalent = {"y": "arange(8) * 1j", "third": "arange(1, 9) / 3"}
    stage = kernel(source, args, equivalent=equivalent, tune={"values": {"error": [0.1, 0]}})
    done = run_stage(lab, stage, backend=backend, env=fresh_cache(lab))
    assert_matches(done.array("y"), (np.arange(8) * 1j).astype("c8"))
    assert [trial["status"] for trial in trials_of(done)] == ["wrong", "ok"]
