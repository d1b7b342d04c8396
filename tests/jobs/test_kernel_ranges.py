"""Whatever the range, a kernel sees each work-item once, or the error gives the numbers."""

import numpy as np
from harness import assert_matches
from kernel_stages import IOTA, expect_errors, group_sum, kernel, on_opencl, out, run_stage

# The sizes come through a helper and a macro, and the barrier is not compiled.
VISIT = """
#define SIZE(axis) get_global_size(axis)
size_t from_start(uint axis) { return get_global_id(axis) - get_global_offset(axis); }
size_t position(void) {
  return (from_start(2) * SIZE(1) + from_start(1)) * SIZE(0) + from_start(0);
}
kernel void k(global long* y) {  // needs no barrier() and no local memory
#if defined(TILED) || __OPENCL_VERSION__ < 100
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  y[position()] += get_global_id(0) + 1000 * get_global_id(1) + 1000000 * get_global_id(2) + 1;
}"""

REQUIRED = """
kernel __attribute__((reqd_work_group_size(WIDTH, 2, 1))) void k(global int* y) {
  y[get_global_id(1) * get_global_size(0) + get_global_id(0)] = get_local_size(0);
}"""


def iota(count, **keys):
    return kernel(IOTA, {"y": out("int32", count)}, range=keys)


@on_opencl
def test_every_policy_covers_a_range_in_one_dimension(lab, backend):
    guarded = IOTA.replace("{", "{ if (get_global_id(0) < 1000)")
    stages = {
        "wish": iota(1000, local=[128]),
        "greedy": iota(1000, local=[100_000]),
        "divisor": iota(1000, local=[128], policy="divisor"),
        "exact": iota(1000, local=[125], policy="exact"),
        "pad": {**iota(1000, local=[128], policy="pad"), "source": guarded},
        "empty": iota(0),
        "groups": group_sum(128, 64),
    }
    done = lab.compute(stages, {}, backend=backend)
    for name in ("wish", "greedy", "divisor", "exact"):
        assert_matches(done.array(name), np.arange(1000, 2000, dtype="i4"), what=name)
    assert_matches(done.array("pad"), np.arange(1024, 2024, dtype="i4"))
    assert done.array("empty").shape == (0,)
    assert done.array("groups").tolist() == [2016, 6112]
    assert done.stage("wish")["mode"] == backend.removeprefix("opencl-")
    launches = {name: done.stage(name)["range"] for name in stages}
    assert (launches["wish"]["local"], launches["wish"]["launched"]) == ([128], [1024])
    assert (launches["divisor"]["local"], launches["divisor"]["launched"]) == ([125], [1000])


@on_opencl
def test_three_dimensions_with_offsets_are_masked(lab, backend):
    ranges = {
        "box": {"global": [13, 7, 5], "offset": [3, 20, 100], "local": [8, 4, 2]},
        # More groups in y than a CUDA grid has.
        "tall": {"global": [1, 70_001, 1], "offset": [0, 0, 0], "local": [1, 1, 1]},
    }
    stages = {
        name: kernel(VISIT, {"y": out("int64", *given["global"][::-1], fill=0)}, range=given)
        for name, given in ranges.items()
    }
    done = lab.compute(stages, {}, backend=backend)
    for name, given in ranges.items():
        z, y, x = np.indices(given["global"][::-1]) + np.reshape(
            given["offset"][::-1], (3, 1, 1, 1)
        )
        assert_matches(done.array(name), x + 1000 * y + 1_000_000 * z + 1, what=name)
    assert done.stage("box")["range"]["launched"] == [16, 8, 6]
    tiled = {**stages["box"], "defines": {"TILED": 1}}
    run_stage(lab, tiled, backend=backend).failed(2, "uses barrier")


@on_opencl
def test_a_required_size_is_taken_even_above_the_usual_limit(lab, backend):
    stage = kernel(REQUIRED, {"y": out("int32", 4, 512)}, defines={"WIDTH": 256})
    done = run_stage(lab, stage, backend=backend)
    assert_matches(done.array("y"), np.full((4, 512), 256, "i4"))
    cases = [
        ({**stage, "range": {"local": [8, 8]}}, "invalid", "[256, 2]", "reqd_work_group_size"),
        ({**stage, "range": {"global": [500, 4]}}, "invalid", "[500, 4]", "[512, 4]"),
        ({**stage, "range": {"global": [512]}}, "invalid", "too few dimensions"),
    ]
    expect_errors(lab, cases, "--backend", backend)


@on_opencl
def test_an_illegal_range_is_explained(lab, backend):
    cases = [
        (iota(1000, local=[128], policy="exact"), "invalid", "[1000]", "[128]", "[125]", "[1024]"),
        (group_sum(1000, 128), "invalid", "barrier", "binding", "[125]"),
        (group_sum(16384, 8192), "error", "8192 work-items", "nearest legal"),
        (group_sum(2**16, 2**16), "invalid", "more than any device", "nearest legal"),
        (group_sum(128, 64, scratch=10**9), "error", "4000000000 bytes of local memory"),
        (iota(8, offset=[-1]), "invalid", "offset is -1"),
        (iota(8, local=[2, 2]), "invalid", "'local'"),
    ]
    expect_errors(lab, cases, "--backend", backend)


@on_opencl
def test_a_range_may_change_from_pass_to_pass(lab, backend):
    source = """
    int area(void) { return get_global_size(0) * get_global_size(1) + get_global_id(2); }
    kernel void k(global int* y) { y[get_global_id(1) * 100 + get_global_id(0)] += area(); }"""

    def loop(width):
        sizes = {"global": [width, "index % 3 + 1"]}
        stage = kernel(source, {"y": {"inout": "u"}}, range=sizes)
        state = {"u": "zeros((3, 100), dtype=int32)"}
        return {"repeat": 40, "state": state, "stages": {"next": stage}, "update": {"u": "next"}}

    expected = np.zeros((3, 100), "i4")
    for index in range(40):
        width, height = max(97 - 3 * index, 0), index % 3 + 1
        expected[:height, :width] += width * height
    done = lab.compute({"y": loop("maximum(97 - 3 * index, 0)")}, {}, backend=backend)
    assert_matches(done.array("y"), expected)
    cases = [
        (loop("97 - 3 * index"), "invalid", "pass 33", "'global' is -2"),
        (kernel(IOTA, {"y": out("int32", 2, 2, 2)}), "invalid", "range must be given"),
    ]
    expect_errors(lab, cases, "--backend", backend)


TREE_SUM = """
kernel void k(global const int* x, global int* y, local int* part) {
  const int near = get_local_id(0);
  part[near] = x[get_global_id(0)];
  for (int apart = get_local_size(0) / 2; apart > 0; apart /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (near < apart) part[near] += part[near + apart];
  }
  if (near == 0) atomic_add(y, part[0]);
}"""


@on_opencl
def test_a_kernel_that_uses_groups_gets_a_power_of_two(lab, backend):
    args = {"x": "int32(arange(1000))", "y": out("int32", 1, fill=0), "part": {"local": 256}}
    stages = {
        policy: kernel(TREE_SUM, args, range={"global": [1000], "policy": policy})
        for policy in ("auto", "exact", "divisor", "tune")
    }
    done = lab.compute(stages, {}, backend=backend)
    assert [done.array(name).item() for name in stages] == [499500] * 4


@on_opencl
def test_a_range_that_could_mean_two_things_must_be_given(lab, backend):
    def stage(body, y, head=""):
        source = f"{head}\nkernel void k(global const int* x, global int* y) {{ {body} }}"
        return kernel(source, {"x": "int32(arange(100) % 4)", "y": y})

    row = "#define ROW(d) get_global_##d(0)\n#if 0\n#define ROW get_global_id(1)\n#endif"
    count = "atomic_inc(&y[x[get_global_id(0)]]);"
    cases = [
        (stage("y[ROW(id)] = 1;", out("int32", 3, 4), row), "invalid", "[12]", "[3]"),
        (stage(count, out("int32", 4, fill=0)), "invalid", "histogram", "[100]", "[4]"),
        (stage(count, {"inout": "int32(arange(4))"}), "invalid", "atomics", "[100]"),
        (stage("y[0] += 1;", {"inout": "int32(arange(4))"}), "invalid", "global: [1]"),
    ]
    expect_errors(lab, cases, "--backend", backend)
    plain = stage("y[get_global_id(0)] = x[get_global_id(0) + 1];", out("int32", 4))
    assert run_stage(lab, plain, backend=backend).array("y").tolist() == [1, 2, 3, 0]


def test_an_impossible_exact_range_is_invalid_even_without_a_device(lab):
    lab.hide_opencl()
    uneven = iota(1000, local=[128], policy="exact")
    cases = [
        (uneven, "invalid", "[128]", "[125]"),
        ({**uneven, "equivalent": {"y": "arange(1000, 2000)"}}, "invalid", "[128]", "[125]"),
        (iota(2**16, local=[2**16], policy="exact"), "invalid", "more than any device"),
        (iota(1000, local=[500], policy="exact"), "error", "no allowed backend"),
    ]
    expect_errors(lab, cases)


def test_a_small_device_lowers_a_wish_and_passes_on_a_binding_size(lab):
    sums = {**group_sum(256, 128), "equivalent": {"y": "sum(reshape(x, (-1, 128)), axis=1)"}}
    done = lab.compute(
        {"wish": iota(1000, local=[128]), "sums": sums},
        {},
        backend="opencl-cpu,eigen",
        env={"POCL_MAX_WORK_GROUP_SIZE": 64},
    )
    assert done.array("sums").tolist() == [8128, 24512]
    assert done.stage("wish")["range"]["local"] == [64]
    assert done.stage("sums")["backend"] == "eigen"
    assert "allows this kernel 64" in done.stage("sums")["skipped"][0]["reason"]


@on_opencl
def test_tune_leaves_results_alone_and_remembers(lab, backend):
    source = "kernel void k(global int* y) { y[get_global_id(0)] += 1; }"
    stage = kernel(source, {"y": {"inout": "int32(arange(127))"}}, range={"policy": "tune"})
    launches = []
    for _ in range(2):
        done = run_stage(
            lab, stage, backend=backend, env={"FLOWRUN_CACHE_DIR": lab.folder / "cache"}
        )
        assert_matches(done.array("y"), np.arange(1, 128, dtype="i4"))
        launches.append(done.stage("mine")["range"])
    assert "timed" in launches[0]["reason"] and "remembered" in launches[1]["reason"]
    assert launches[0]["local"] == launches[1]["local"]


@on_opencl
def test_a_range_may_follow_from_a_size_that_is_found(lab, backend):
    source = """
    kernel void k(global const float* kept, global float2* y) {
      y[get_global_id(0)] = (float2)(kept[get_global_id(0)], get_global_size(0));
    }"""

    def pairs(kept):
        args = {"kept": kept, "y": out("float32", f"len({kept})", 2)}
        return kernel(source, args, range={"global": [f"len({kept})"]})

    x = np.random.default_rng(4).random(1000, "f4")
    stages = {"high": "x[x > 0.5]", "some": pairs("high"), "none": pairs("x[x > 2]")}
    done = lab.compute(stages, {"x": x}, backend=backend)
    high = x[x > 0.5]
    assert_matches(done.array("some"), np.stack([high, np.full_like(high, len(high))], 1))
    assert done.array("none").shape == (0, 2)
