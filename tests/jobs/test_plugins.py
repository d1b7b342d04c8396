"""Third parties' backends, sound and unsound. tests/plugins builds them."""

import itertools
import os
import re

import numpy as np
import pytest
from harness import BUILD, assert_matches

PLUGINS = BUILD / "test-plugins"
FAULTY = PLUGINS / "faulty/libflowrun-faulty.so"
TOTAL = {"stages": {"total": "sum(arange(100))"}, "metrics": {"found": "total"}}


def with_plugins(*names, **variables):
    return {"FLOWRUN_PLUGIN_PATH": ":".join(str(PLUGINS / name) for name in names), **variables}


def test_the_suite_finds_each_fault_and_outlives_a_crash(lab):
    faults = "floors-for-ceil loses-traps sort-crashes matmul-overruns no-reduce no-erf"
    outcome = lab.cli("plugin", "test", FAULTY, "--json", env={"FAULTS": faults}).failed(1)
    table = outcome.report["primitives"]
    details = {case["name"]: case["detail"] for case in outcome.report["cases"]}
    assert details["map float32: operations and casts"].startswith("CEIL differs")
    assert "reported no trap" in details["map uint8: overflow checks"]
    assert "crashed" in details["sort int8: values of [700, 5, 1]"]
    assert "wrote outside" in details["matmul float32: odd sizes"]
    assert details["map float64: functions"] == "refused ERF (it has no erf)"
    assert set(table["reduce"].values()) == {"refused"}
    assert set(table["sort"].values()) == {"wrong"}
    assert table["map"]["bool"] == table["scan"]["float32"] == "passed"


def test_the_suite_fails_a_plugin_that_refuses_everything(lab):
    outcome = lab.cli("plugin", "test", FAULTY, env={"FAULTS": "refuses-all"}).failed(1)
    assert "it is on strike" in outcome.stdout
    assert "refused every primitive" in outcome.stdout


def test_what_a_plugin_refuses_moves_on_with_its_reason(lab):
    env = with_plugins("faulty", FAULTS="no-reduce")
    outcome = lab.run(TOTAL, backend="faulty,eigen", env=env)
    assert outcome.metrics == {"found": 4950}
    assert outcome.stage("total")["backend"] == "eigen"
    assert "it cannot reduce yet" in outcome.stage("total")["skipped"][0]["reason"]
    lab.run(TOTAL, backend="faulty", env=env).failed(3, "it cannot reduce yet")


def test_unusable_plugins_are_named_and_harm_nothing_else(lab):
    whole = (PLUGINS / "rpn/libflowrun-rpn.so").read_bytes()
    lab.write("broken/libflowrun-text.so", "no library")
    lab.write("broken/libflowrun-cut.so", whole[: len(whole) // 4])
    env = with_plugins("faulty", "needy", lab.folder / "broken", FAULTS="too-new")

    assert lab.run(TOTAL, env=env).metrics == {"found": 4950}
    listing = lab.cli("devices", env=env).succeeded()
    said = " ".join((listing.stdout + listing.stderr).split())
    assert re.search(r"libflowrun-faulty\.so.*?version 2", said)
    assert re.search(r"libflowrun-needy\.so.*?libvanished", said)
    assert "libflowrun-text.so" in said
    assert "libflowrun-cut.so" in said
    lab.run(TOTAL, backend="needy", env=env).failed(3, "libvanished")
    assert lab.cli("plugin", "test", "broken/libflowrun-cut.so").code != 0
    lab.cli("plugin", "test", "absent.so").failed(2, "absent.so")


def test_a_plugin_that_crashes_while_it_loads_harms_nothing_else(lab):
    env = with_plugins("faulty", FAULTS="load-crashes")
    assert lab.run(TOTAL, env=env).metrics == {"found": 4950}
    lab.run(TOTAL, backend="faulty", env=env).failed(3, "libflowrun-faulty.so", "crashes")
    lab.cli("plugin", "test", FAULTY, env=env).failed(1, "libflowrun-faulty.so", "failed to load")


def test_a_crash_without_kernels_is_not_blamed_on_one(lab):
    job = {"inputs": {"x": "x.npy"}, "outputs": {"y.npy": "sort(x)"}}
    env = with_plugins("faulty", FAULTS="sort-crashes")
    outcome = lab.run(job, arrays={"x": np.int8([3, 1, 2])}, backend="faulty", env=env)
    assert "--sanitize" not in outcome.failed(3, "crashed", "another --backend").stderr


def test_of_two_backends_with_one_name_the_first_wins(lab):
    lab.write("second/libflowrun-copy.so", FAULTY.read_bytes())
    listing = lab.cli("devices", env=with_plugins("faulty", lab.folder / "second")).succeeded()
    said = " ".join((listing.stdout + listing.stderr).split())
    assert re.search(r"libflowrun-copy\.so is hidden by .*libflowrun-faulty\.so", said)


def test_a_plugin_of_version_1_in_plain_c_runs_its_own_language(lab):
    job = """
        inputs: {a: a.npy}
        stages:
          mixed:
            language: rpn
            source: %s
            args:
              a: a
              b: a * a
              y: {out: float32, shape: [3, 5]}
        outputs: {y.npy: mixed}
        """
    a = np.arange(15, dtype=np.float32).reshape(3, 5)
    env = with_plugins("rpn")
    outcome = lab.run(job % "y = a b - 0.5 *", arrays={"a": a}, env=env)
    assert_matches(outcome.array("y"), (a - a * a) * np.float32(0.5), rtol=0)
    assert outcome.stage("mixed")["backend"] == "rpn"
    lab.run(job % "y = a +", env=env).failed(2, "job.yaml:5", "needs two values")


EVERY_CALL = """
    inputs: {x: x.npy}
    stages:
      grown:
        repeat: 2
        state: {u: x}
        stages:
          next: u * 2 + 1
        update: {u: next}
      rows:
        each: {row: grown}
        expr: cumsum(row)
      y: sort(-rows, axis=0) + max(x)
    outputs: {y.npy: y}
    """


TWO_PASSES = """
    inputs: {x: x.npy}
    stages:
      y: x - min(x, axis=0) + max(x)
    outputs: {y.npy: y}
    """

# A job, its flags, its input's shape, and NumPy's answer.
SCENES = {
    "whole": (
        EVERY_CALL,
        ("--backend", "faulty"),
        (2, 3),
        lambda x: np.sort(-np.cumsum(4 * x + 3, axis=1), axis=0) + x.max(),
    ),
    "streamed": (
        TWO_PASSES,
        ("--backend", "faulty,eigen", "--memory", "256K"),
        (400, 100),
        lambda x: x - x.min(axis=0) + x.max(),
    ),
}


@pytest.mark.parametrize("status", [1, 3, 4], ids=["refused", "out-of-memory", "failed"])
@pytest.mark.parametrize("scene", SCENES)
def test_a_failure_at_any_call_never_passes_for_success(lab, scene, status):
    job, flags, shape, expected = SCENES[scene]

    def run(call):
        x = np.random.default_rng(call).integers(1000, size=shape)
        env = with_plugins("faulty", FAIL_AT=call, FAIL_WITH=status)
        return x, lab.run(job, *flags, arrays={"x": x}, env=env)

    published, outcome = run(0)
    outcome.succeeded()
    for call in itertools.count(1):
        x, outcome = run(call)
        assert outcome.code in (0, 3), f"call {call}: {outcome.stderr}"
        if outcome.code == 0:
            published = x
        else:
            assert "an injected failure" in outcome.stderr, f"call {call}"
        assert_matches(np.load(lab.out / "y.npy"), expected(published), what=f"call {call}")
        if "faulty: failing now" not in outcome.stderr:
            break
    print(f"{call - 1} failures injected")
    assert outcome.code == 0
    assert call > 20


TUNED = """
    stages:
      triples:
        source: |
          kernel void triple(global long* y) { y[get_global_id(0)] = get_global_id(0) * 3; }
        args: {y: {out: int64, shape: [127]}}
        range: {policy: tune}
    metrics: {last: "triples[-1]"}
    """


def test_a_damaged_cache_entry_is_made_again(lab):
    cache = lab.folder / "cache"
    options = {"backend": "opencl-cpu", "env": {"FLOWRUN_CACHE_DIR": cache}}
    lab.run(TUNED, **options).succeeded()
    entries = [file for file in cache.glob("*/*") if re.fullmatch("[0-9a-f]+", file.name)]
    assert {file.parent.name for file in entries} == {"opencl-cpu", "tuning"}
    sound = {file: file.read_bytes() for file in entries}
    for damage in (
        lambda text: b"",
        lambda text: text[: len(text) // 2],
        lambda text: text[:-9] + bytes(byte ^ 1 for byte in text[-9:]),
        lambda text: bytes(len(text)),
    ):
        for file, text in sound.items():
            file.write_bytes(damage(text))
        assert lab.run(TUNED, **options).metrics == {"last": 378}
        assert [file for file, text in sound.items() if file.read_bytes() == damage(text)] == []


def test_runs_that_share_a_cache_keep_it_small_and_spare_other_files(lab):
    cache = lab.folder / "cache"
    env = {"FLOWRUN_CACHE_DIR": cache}
    mine = lab.write("cache/notes/plan.txt", "keep me")
    lab.run(TOTAL, backend="opencl-cpu", env=env).succeeded()
    stale = lab.write("cache/opencl-cpu/stale", "")
    os.truncate(stale, 600 << 20)
    for file in (mine, stale, cache / "pruning/last"):
        os.utime(file, (1, 1))

    flags = ("job.yaml", "--json", "--backend", "opencl-cpu", "--out")
    runs = [lab.start(*flags, f"out{number}", env=env) for number in range(3)]
    assert [lab.wait(each).metrics for each in runs] == [{"found": 4950}] * 3
    assert mine.exists()
    assert not stale.exists()
