"""A kernel under `each` takes many items in one launch, and none of them can tell."""

import numpy as np
from harness import assert_matches
from kernel_stages import GROUP_SUM, expect_errors, kernel, on_opencl, out

ITEMS = 600

# Thirteen is a prime, so the range is padded and no row is aligned.
EVERY_ROUTE = """
kernel void k(global const float* row, constant float* shared, global int* scribbled, float gain,
              int2 turn, global float* y, global uchar* bytes, global long* counts,
              global int* seen) {
  const int i = get_global_id(0);
  scribbled[i] += turn.x;
  y[i] = row[i] * gain + shared[i] + scribbled[i];
  bytes[i] = turn.y + i;
  counts[i] += i;
  if (i == 0) {
    seen[0] = get_work_dim() + 10 * get_global_size(0) + 1000 * get_global_size(2);
    seen[2] = get_global_id(2);
  }
}"""


@on_opencl
def test_each_item_sees_its_own_arrays_values_and_range(lab, backend):
    random = np.random.default_rng(2)
    rows = random.integers(0, 99, (ITEMS, 13)).astype("f4")
    gains = random.integers(0, 9, ITEMS)
    args = {
        "row": "row + 1",
        "shared": "float32(arange(13))",
        "scribbled": "ones(13, dtype=int32)",
        "gain": "gain",
        "turn": ["2 * index", "index"],
        "y": out("float32", 13),
        "bytes": out("uint8", 13),
        "counts": {"inout": "int64(row)"},
        "seen": out("int32", 3, fill=-1),
    }
    each = {"row": "rows", "gain": "gains"}
    stage = kernel(EVERY_ROUTE, args, each=each, range={"global": [13], "local": [8]})
    job = {
        "inputs": {"rows": "rows.npy", "gains": "gains.npy"},
        "stages": {"mine": stage},
        "outputs": {f"{name}.npy": f"mine.{name}" for name in ("y", "bytes", "counts", "seen")},
    }
    done = lab.run(job, arrays={"rows": rows, "gains": gains}, backend=backend)
    index, i = np.arange(ITEMS)[:, None], np.arange(13)
    assert_matches(done.array("y"), ((rows + 1) * gains[:, None] + i + 1 + 2 * index).astype("f4"))
    assert_matches(done.array("bytes"), (index + i).astype("u1"))
    assert_matches(done.array("counts"), rows.astype("i8") + i)
    assert_matches(done.array("seen"), np.tile(np.int32([1131, -1, 0]), (ITEMS, 1)))
    assert "items in a launch" in done.stage("mine")["batching"]
    assert done.stage("mine")["launches"] < 30


@on_opencl
def test_groups_and_loops_run_in_batches_too(lab, backend):
    rows = np.random.default_rng(3).integers(0, 99, (ITEMS, 64), "i4")
    args = {"x": "row", "y": out("int32", 4), "part": {"local": "local_size"}}
    keys = {"each": {"row": "rows"}, "range": {"global": [64], "local": [16]}}
    declaring = GROUP_SUM.replace(", local int* part) {", ", const int more) { local int part[16];")
    declaring = declaring.replace("sum = 0", "sum = more") + "// k(x) {"
    hidden = "#define HEAD(name) name(global const int* x, global int* y, int more)\n"
    hidden += "kernel void HEAD(k) {" + declaring.split(") {", 1)[1]
    own = {"x": "row", "y": out("int32", 4), "more": "index"}
    add = "kernel void k(global int* y, int by) { y[get_global_id(0)] += by; }"
    stages = {
        "sums": kernel(GROUP_SUM, args, **keys),
        "declared": kernel(declaring, own, **keys),
        "hidden": kernel(hidden, own, **keys),
        "passes": {
            "each": {"row": "rows"},
            "counter": "item",
            "repeat": 5,
            "state": {"u": "row"},
            "stages": {"next": kernel(add, {"y": {"inout": "u"}, "by": "item * index"})},
            "update": {"u": "2 * next"},
        },
    }
    done = lab.compute(stages, {"rows": rows}, backend=backend)
    sums = rows.reshape(ITEMS, 4, 16).sum(2, dtype="i4")
    assert_matches(done.array("sums"), sums)
    for name in ("declared", "hidden"):
        assert_matches(done.array(name), sums + np.arange(ITEMS, dtype="i4")[:, None])
    assert done.stage("declared")["launches"] < 10
    # NVIDIA lets one kernel call another that has local variables, so no source is edited there.
    phrase = "items in a launch" if backend == "opencl-gpu" else "macros"
    assert phrase in done.stage("hidden")["batching"]
    expected = rows
    for index in range(5):
        expected = 2 * (expected + np.arange(ITEMS, dtype="i4")[:, None] * index)
    assert_matches(done.array("passes"), expected)
    assert done.stage("sums")["launches"] < 10 and done.stage("passes.next")["launches"] < 50


@on_opencl
def test_a_fault_in_a_batch_names_its_item(lab, backend):
    source = """
    kernel void k(global float* y, int skip, int stray, uchar small) {
      const int i = get_global_id(0);
      if (i != skip) y[i] = i;
      if (stray != 0) y[stray] += 1;
    }"""

    def faulty(**changes):
        args = {"y": out("float32", 32), "skip": -1, "stray": 0, "small": 0, **changes}
        return kernel(source, args, each={"t": f"arange({ITEMS})"})

    cases = [
        (faulty(skip="6 * (index == 431) - 1"), "wrong", "item 431", "unwritten", "[5]"),
        (faulty(stray="32 * (index == 77)"), "wrong", "item 77", "past the end"),
        (faulty(stray="-8000 * (index == 599)"), "wrong", "item 599", "before the start"),
        (faulty(small="t"), "invalid", "item 256", "does not fit"),
    ]
    expect_errors(lab, cases, "--backend", backend)
