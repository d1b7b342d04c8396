"""Job files mean what the manual says: params, scopes, loops, each and output names."""

import json

import jsonschema
import numpy as np
import pytest
import yaml
from harness import SOURCE, assert_matches


def test_params_reach_shapes_paths_and_dtypes(lab):
    lab.save(**{"run007": np.arange(6, dtype="u1")})
    job = """
        params: {run: 007, n: "1e1", gain: 1.0, real: float64}
        inputs:
          x: {file: run$run.npy, dtype: real}
          ramp: {generate: arange, shape: [n // 2], dtype: Int16}
        stages:
          half: size(x) // 2
        outputs:
          ${run}_$gain.npy: x[:half] * half
          ramp.npy: ramp * gain
    """
    done = lab.run(job, "--set", "gain=2", "--set", "real=float32", backend="eigen")
    assert_matches(done.array("007_2"), np.float32([0, 3, 6]))
    assert_matches(done.array("ramp"), np.arange(5) * 2.0)


def test_a_file_is_converted_as_by_a_cast(lab):
    lab.save(x=np.uint8([1, 200]))
    job = "inputs:\n  x: {file: x.npy, dtype: int8, overflow: %s}\noutputs: {y.npy: x}\n"
    lab.run(job % "error").failed(1, "[1]", "overflow: wrap")
    assert_matches(lab.run(job % "wrap").array("y"), np.int8([1, -56]))


def test_lists_cannot_grow_without_bound(lab):
    doubling = {f"t{k + 1}": f"t{k} + t{k}" for k in range(40)}
    lab.run({"stages": {"t0": "(1, 1)", **doubling}}).failed(2, "joins tuples")
    squared = {"params": {"row": [1] * 2000}, "stages": {"y": ["row"] * 2000}}
    lab.run(squared).failed(2, "over 1000000 items")


def test_loops_and_each_nest(lab, backend):
    x = np.arange(12).reshape(3, 4)
    job = """
        inputs: {x: x.npy}
        stages:
          rows:
            each: {row: x}
            counter: i
            repeat: 3
            state: {u: row, total: 0, kept: row}
            stages:
              inner:
                repeat: 2
                counter: k
                state: {u: u}
                update: {u: 2 * u + 100 * i + 10 * index + k}
            update: {u: inner, total: total + sum(u)}
        outputs: {u.npy: rows.u, total.npy: rows.total, kept.npy: rows.kept}
    """
    u, total = x.copy(), np.zeros(3, int)
    for index in range(3):
        total += u.sum(1)
        for k in range(2):
            u = 2 * u + 100 * np.arange(3)[:, None] + 10 * index + k
    done = lab.run(job, backend=backend, arrays={"x": x})
    assert_matches(done.array("u"), u)
    assert_matches(done.array("total"), total)
    assert_matches(done.array("kept"), x)
    assert done.stage("rows.inner")["backend"] == backend


@pytest.mark.parametrize(("passes", "expected"), [(0, [1, 2]), (1, [2, 1]), (4, [1, 2])])
def test_updates_happen_at_once(lab, passes, expected):
    job = f"""
        stages:
          swap: {{repeat: {passes}, state: {{a: 1, b: 2}}, update: {{a: b, b: a}}}}
        metrics: {{a: swap.a, b: swap.b}}
    """
    assert list(lab.run(job, backend="eigen").metrics.values()) == expected


def test_memory_does_not_grow_with_the_passes(lab, backend):
    job = """
        params: {passes: 0}
        stages:
          count:
            repeat: passes
            state:
              u: zeros(20_000, int32)
            update: {u: u + index % 2}
        outputs: {count.npy: count}
    """
    # The first run compiles, which takes more memory than either of the others.
    _, few, many = (
        lab.peak_bytes(job, "--set", f"passes={passes}", backend=backend)
        for passes in (10, 10, 20_000)
    )
    assert many < few + 64 * 2**20  # the passes' arrays come to 1.6 GB
    assert set(np.load(lab.out / "count.npy")) == {10_000}


def test_globs_that_are_paired_but_numbered_differently_are_refused(lab):
    for name in ("a1", "a2", "a4", "b1", "b3", "b4"):
        lab.save(**{name: np.ones(5)})
    job = "inputs: {a: a*.npy, b: b*.npy}\nmetrics:\n  m: sum(%s)\n"
    lab.run(job % "2 * a - b").failed(2, "out of step")
    assert lab.run(job % "a - mean(b, axis=0)").succeeded().report["warnings"] == []


def test_an_error_reaches_the_report_with_its_place(lab):
    job = """
        stages:
          heat:
            repeat: 2
            state: {start: arange(3)}
            stages:
              next: strat + 1
            update: {start: next}
    """
    error = lab.run(job).failed(2, "job.yaml:6", "did you mean 'start'").report["error"]
    assert (error["file"], error["line"], error["stage"]) == ("job.yaml", 6, "heat.next")


def test_ten_thousand_chained_stages(lab):
    stages = "".join(f"  s{k}: s{k - 1} + {k}\n" for k in range(10_000, 0, -1))
    job = f"stages:\n{stages}  s0: arange(3)\noutputs: {{y.npy: s10000}}\n"
    assert_matches(lab.run(job, backend="eigen").array("y"), np.arange(3) + 5000 * 10_001)


def test_the_schema_takes_every_form_and_no_unknown_key(lab):
    schema = json.loads(lab.cli("schema").succeeded().stdout)
    kernel = {"source": "", "args": {"y": {"out": "int8", "shape": ["n"]}, "t": {"local": 4}}}
    job = {
        "params": {"n": 3},
        "inputs": {"a": "a.npy", "b": {"generate": "normal", "shape": [3], "seed": 1}},
        "stages": {"s": {"repeat": 2, "state": {"u": "a"}, "stages": {"k": kernel}, "update": {}}},
        "validate": {"v": {"actual": "s", "expected": 0, "rtol": 0}},
        "outputs": {"t.csv": {"a": "a"}},
    }
    jsonschema.validate(job, schema)
    for example in SOURCE.glob("jobs/*/*.yaml"):
        jsonschema.validate(yaml.safe_load(example.read_text()), schema)
    kernel["rnage"] = {}
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(job, schema)
