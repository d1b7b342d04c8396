"""The checks of every run: stray writes, unwritten elements, inputs, crashes and hangs."""

import numpy as np
from harness import assert_matches
from kernel_stages import expect_errors, kernel, on_opencl, out, run_stage

# Copies x to y, but leaves out element `skip`, and writes y[stray] and x[scribble] if they are set.
FAULTY = """
kernel void k(global float* x, global float* y, long skip, long stray, long scribble) {
  int i = get_global_id(0);
  if (i != skip) y[i] = x[i] + 1;
  if (i == 0 && stray != 0) y[stray] = 0;
  if (i == scribble || (i == 0 && scribble >= (long)get_global_size(0))) x[scribble] = -1;
}"""


def faulty(count=64, **changes):
    args = {"x": f"float32(arange({count}))", "y": out("float32", count)}
    return kernel(FAULTY, {**args, "skip": -1, "stray": 0, "scribble": -1, **changes})


def loop_of(count, passes, keys=(), **changes):
    return {
        "repeat": passes,
        "state": {"u": f"float32(arange({count}))"},
        "stages": {"next": faulty(count, x="u", **changes)},
        "update": {"u": "next"},
        **dict(keys),
    }


def marking(skip):
    """A loop whose bytes come to take every value, the guards' own among them."""
    source = """
    kernel void k(global const uchar* u, global uchar* y, int skip) {
      if (!skip || get_global_id(0) != 3) y[get_global_id(0)] = u[get_global_id(0)] + 1;
    }"""
    args = {"u": "u", "y": out("uint8", 64), "skip": f"index == {skip}"}
    return {
        "repeat": 600,
        "state": {"u": "uint8(arange(64) + 97)"},
        "stages": {"next": kernel(source, args)},
        "update": {"u": "next"},
    }


@on_opencl
def test_a_loop_may_compute_the_values_that_mark_unwritten_elements(lab, backend):
    done = lab.compute({"bytes": marking(skip=-1)}, {}, backend=backend)
    assert_matches(done.array("bytes"), (np.arange(64) + 697).astype("u1"))
    assert done.stage("bytes")["iterations"] == 600


@on_opencl
def test_stray_writes_and_unwritten_elements_are_named(lab, backend):
    adding = "kernel void k(global float* y, global int* n) { y[0] += 1; atomic_inc(n); }"
    bumping = "kernel void k(global uchar* y) { y[get_global_id(0)] += 1; }"
    large = 1 << 20
    cases = [
        (faulty(stray=64), "wrong", "past the end of 'y'", "element 64"),
        (faulty(stray=-1), "wrong", "before the start of 'y'", "element -1"),
        (faulty(scribble=1000), "wrong", "past the end of 'x'", "element 1000"),
        (faulty(skip=63), "wrong", "1 of the 64 elements of 'y' unwritten", "[63]"),
        (faulty(large, skip=70_000), "wrong", "'y' unwritten", "[70000]"),
        (
            kernel(adding, {"y": out("float32", 1), "n": out("int32", 1, fill=0)}),
            "wrong",
            "reads 'y'",
        ),
        (
            kernel(adding, {"y": out("float32", 1, fill=0), "n": out("int32", 1)}),
            "wrong",
            "reads 'n'",
        ),
        (loop_of(64, 20, skip="6 * (index == 7) - 1"), "wrong", "pass 7", "unwritten"),
        (loop_of(large, 20, stray="-(index == 7) * 1"), "wrong", "pass 7", "before the start"),
        (loop_of(large, 20, skip="6 * (index == 7) - 1"), "wrong", "pass 7", "[5]"),
        (loop_of(64, 12_000, skip="6 * (index == 11_003) - 1"), "wrong", "pass 11003", "[5]"),
        (marking(skip=9), "wrong", "pass 9", "unwritten"),
        (kernel(bumping, {"y": out("uint8", 8)}), "wrong", "'y' depends on uninitialised"),
        (
            loop_of(large, 20, {"until": "next[0] > 4"}, skip="6 * (index == 4) - 1"),
            "wrong",
            "unwritten",
        ),
        (
            {**faulty(stray="64 * (index == 2)"), "each": {"t": "arange(4)"}},
            "wrong",
            "item 2",
            "'y'",
        ),
        (
            loop_of(
                64,
                5,
                {"each": {"t": "arange(3)"}, "counter": "i"},
                skip="6 * (5 * i + index == 13) - 1",
            ),
            "wrong",
            "pass 3 of item 2",
        ),
    ]
    expect_errors(lab, cases, "--backend", backend)


@on_opencl
def test_no_value_raises_a_false_alarm(lab, backend):
    source = """
    kernel void k(global const uint* bits, global float* real, global uint* whole,
                  global ushort* half_word, global uchar* byte) {
      int i = get_global_id(0);
      real[i] = as_float(bits[i]);
      whole[i] = bits[i]; half_word[i] = bits[i]; byte[i] = bits[i];
    }"""
    # Every repeated byte, and the NaNs and other marks that a guard could choose.
    marks = [0x7FFFFFFF, 0x7FC00000, 0xFFC00000, 0x7F800001, 0xDEADBEEF, 0x80000000]
    bits = np.uint32([*marks, *(0x01010101 * byte for byte in range(256))])
    dtypes = {"real": "float32", "whole": "uint32", "half_word": "uint16", "byte": "uint8"}
    args = {"bits": "bits", **{name: out(dtype, len(bits)) for name, dtype in dtypes.items()}}
    job = {
        "inputs": {"bits": "bits.npy"},
        "stages": {"mine": kernel(source, args, range={"policy": "divisor"})},
        "outputs": {f"{name}.npy": f"mine.{name}" for name in dtypes},
    }
    done = lab.run(job, arrays={"bits": bits}, backend=backend)
    assert_matches(done.array("real").view("u4"), bits)
    for name in ("whole", "half_word", "byte"):
        assert_matches(done.array(name), bits.astype(dtypes[name]))


@on_opencl
def test_an_input_stays_intact_whatever_the_kernel_does_to_it(lab, backend):
    cast = """
    kernel void k(global const float* x, global float* y) {
      y[0] = x[3];
      ((global float*)x)[3] = -1;
    }"""
    stages = {
        "plain": faulty(x="x", scribble=3),
        "cast": kernel(cast, {"x": "x", "y": out("float32", 1)}),
        "after": "x + 0 * plain + 0 * cast",
        "rows": {**faulty(x="row", scribble="index"), "each": {"row": "stack([x, 2 * x, x])"}},
        "passes": loop_of(64, 300, scribble="index % 64"),
    }
    x = np.arange(64, dtype="f4")
    done = lab.compute(stages, {"x": x}, backend=backend)
    assert_matches(done.array("after"), x)
    assert_matches(done.array("rows"), np.stack([x, 2 * x, x]) + 1)
    assert_matches(done.array("passes"), x + 300)


@on_opencl
def test_an_inout_works_in_place_only_where_nothing_sees_it(lab, backend):
    source = "kernel void k(global int* y, long at) { y[at] += 1; }"

    def bump(array, at="index % 8"):
        return kernel(source, {"y": {"inout": array}, "at": at}, range={"global": [1]})

    def loop(count, passes, stages, **update):
        state = dict.fromkeys(update, f"zeros({count}, dtype=int32)")
        return {"repeat": passes, "state": state, "stages": stages, "update": update}

    stages = {
        "watched": loop(8, 20, {"a": bump("u")}, u="a", before="u", change="change + a - u"),
        "forked": loop(8, 20, {"a": bump("u"), "b": bump("u", 0)}, u="a", v="b"),
        # A copy in each of these passes would move 2.6 TB.
        "large": {**loop(2**24, 20_000, {"a": bump("u"), "b": bump("a")}, u="b"), "timeout": 60},
    }
    names = ("watched.u", "watched.before", "watched.change", "forked.v", "large[:8]")
    job = {"stages": stages, "outputs": {"y.npy": f"stack([{', '.join(names)}])"}}
    last, before = np.bincount(np.arange(20) % 8), np.bincount(np.arange(19) % 8)
    expected = [last, before, last, before + (np.arange(8) == 0), [5000] * 8]
    assert_matches(lab.run(job, backend=backend).array("y"), np.int32(expected))

    stray = loop(8, 20, {"a": bump("u"), "b": bump("a", "8 * (index == 7)")}, u="b")
    error = lab.compute({"y": stray}, {}, backend=backend).failed(1, "pass 7").report["error"]
    assert error["stage"] == "y.b"


@on_opencl
def test_only_an_inout_whose_old_value_is_read_costs_transfer_time(lab, backend):
    def bump(array):
        source = "kernel void k(global int* y) { y[0] += 1; }"
        return kernel(source, {"y": {"inout": array}}, range={"global": [1]})

    zeros = "zeros(2**16, dtype=int32)"
    inner = {"doubled": "2 * u", "a": bump("doubled")}
    stages = {
        "first": bump(zeros),
        "second": bump("first"),
        "third": bump("second"),
        "passes": {"repeat": 9, "state": {"u": zeros}, "stages": inner, "update": {"u": "a"}},
    }
    metrics = {"chain": "10 * third[0] + second[0]", "loop": "passes[0]"}
    done = lab.run({"stages": stages, "metrics": metrics}, backend=backend).succeeded()
    assert done.report["metrics"] == {"chain": 32, "loop": 511}
    names = ("second", "third", "passes.a")
    # On a GPU, downloading the loop's result takes transfer time too.
    expected = [False, True, backend == "opencl-gpu"]
    assert [done.stage(name)["time_ms"]["transfer"] > 0 for name in names] == expected


@on_opencl
def test_a_wild_write_names_its_stage_and_costs_no_other_job(lab, backend):
    lab.write("wild.yaml", {"stages": {"mine": faulty(stray=2**44)}})
    lab.write("sound.yaml", {"stages": {"mine": faulty()}})
    done = lab.cli("wild.yaml", "sound.yaml", "--json", "--backend", backend)
    wild, sound = done.failed(3, "--sanitize").reports
    assert (wild["error"]["stage"], sound["status"]) == ("mine", "ok")


@on_opencl
def test_a_spinning_kernel_times_out(lab, backend):
    # Bounded, at some seconds on any device, for a driver that cannot stop a kernel.
    source = """
    kernel void k(global uint* y, ulong turns) {
      uint x = 1;
      for (ulong i = 0; i < turns; ++i) x = x * x + (x >> 3) + 1;
      y[0] = x;
    }"""
    run_stage(lab, kernel(source, {"y": out("uint32", 1), "turns": 1}), backend=backend).succeeded()
    turns = 10**9 if backend == "opencl-gpu" else 10**10
    stage = kernel(source, {"y": out("uint32", 1), "turns": turns}, timeout=1)
    error = run_stage(lab, stage, backend=backend).failed(3, "timed out after 1 s").report["error"]
    assert error["stage"] == "mine"
