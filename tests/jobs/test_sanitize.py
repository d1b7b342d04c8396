"""--sanitize names each kind of fault, and accuses no sound kernel."""

import numpy as np
from harness import assert_matches
from kernel_stages import IOTA, expect_errors, group_sum, kernel, out, run_stage, weak_driver

FAULTS = """\
kernel void k(global const int* samples, global int* y, local int* part, int fault) {
  int i = get_global_id(0), near = get_local_id(0), unset, four[4] = {0};
  y[i] = part[near] = 0;
  if (fault == 0) y[0] = i;
  if (fault == 1) y[i] = samples[i - 1];
  if (fault == 2) y[i + 100] = 1;
  if (fault == 3) y[i] = unset;
  if (fault == 4 && near < 5) barrier(CLK_LOCAL_MEM_FENCE);
  if (fault == 5) y[i] = part[near / 2];
  if (fault == 6) four[near] = 1;
}"""

# Each line has been mistaken for a fault by Oclgrind, or is close to one.
SOUND = """
typedef struct { char tag; float3 place; } Point;
inline Point point_at(float x) { Point p; p.tag = 1; p.place = x; return p; }
void add(volatile global float* to, float value) {
  union { uint bits; float real; } seen, sum;
  do {
    seen.real = *to;
    sum.real = seen.real + value;
  } while (atomic_cmpxchg((volatile global uint*)to, seen.bits, sum.bits) != seen.bits);
}
kernel void k(global const float* x, global Point* points, global float* y) {
  int i = get_global_id(0);
  Point p = point_at(x[i]);
  points[i] = p;
  add(y, p.place.z);
}"""


def faulty(fault):
    args = {"samples": "int32(arange(32))", "y": out("int32", 32), "part": {"local": "local_size"}}
    return {"kernel": "k.cl", "args": {**args, "fault": fault}, "range": {"local": [16]}}


def test_faults_come_back_grouped_by_argument_work_item_and_line(lab):
    lab.write("k.cl", FAULTS)
    cases = [
        (faulty(0), "wrong", "k.cl:4: write-write data race in 'y'", "at y[0]"),
        (
            faulty(1),
            "wrong",
            "faults:\n  k.cl:5: read out of bounds in 'samples', once",
            "work-item (0,0,0) at samples[-1]",
        ),
        (faulty(2), "wrong", "k.cl:6: write out of bounds in 'y', 32 times", "of 32"),
        (faulty(3), "wrong", "k.cl:7: uninitialised value written in 'y', 32 times"),
        (faulty(4), "wrong", "k.cl:8: divergent barrier", "only 5 out of 16"),
        (faulty(5), "wrong", "k.cl:3: read-write data race in 'part', with line 9"),
        (faulty(6), "wrong", "k.cl:10: index out of bounds in an array of fixed size, 24 times"),
    ]
    expect_errors(lab, cases, "--sanitize")


def test_sound_kernels_pass_and_give_their_results(lab):
    waves = "kernel void k(global float* y) { float c; y[0] = sincos(1.0f, &c) / c; }"
    args = {
        "x": "float32(arange(64))",
        "points": out("uint8", 64, 32),
        "y": out("float32", 1, fill=0),
    }
    stages = {
        "masked": kernel(IOTA, {"y": out("int32", 1000)}, range={"local": [128]}),
        "sums": group_sum(128, 64),
        "mixed": kernel(SOUND, args, range={"global": [64]}),
        "waves": kernel(waves, {"y": out("float32", 1)}),
    }
    outputs = {f"{name}.npy": f"{name}.y" for name in stages}
    done = lab.run({"stages": stages, "outputs": outputs}, "--sanitize")
    assert_matches(done.array("masked"), np.arange(1000, 2000, dtype="i4"))
    assert done.array("sums").tolist() == [2016, 6112]
    assert done.array("mixed").tolist() == [2016]
    assert_matches(done.array("waves"), np.tan(np.float32([1])))
    assert done.stage("sums")["devices"] == ["Oclgrind Simulator"]
    (warning,) = done.report["warnings"]
    assert "uninitialised" in warning and "sincos" in warning


def test_joined_vectors_do_not_crash_the_simulator(lab):
    joined = "kernel void k(global float4* y) { float2 h = (float2)(1, 2); *y = (float4)(h, -h); }"
    stage = kernel(joined, {"y": out("float32", 4)}, range={"global": [1]})
    done = lab.compute({"y": stage}, {}, "--sanitize")
    assert done.array("y").tolist() == [1, 2, -1, -2]
    assert "joins vectors" in done.report["warnings"][0]


def test_a_large_job_says_how_to_shrink_it(lab):
    passes = {
        "repeat": 10_000,
        "state": {"u": "int32(arange(1000))"},
        "stages": {"next": kernel(IOTA, {"y": out("int32", 1000)})},
        "update": {"u": "next"},
    }
    cases = [
        (kernel(IOTA, {"y": out("int32", 2**26)}), "error", "67108864 work-items", "--set"),
        (passes, "error", "10000 launches of 1000 work-items", "--set"),
    ]
    expect_errors(lab, cases, "--sanitize")


def test_without_oclgrind_no_equivalent_stands_in(lab):
    stage = kernel(IOTA, {"y": out("int32", 8)}, equivalent={"y": "arange(8) + 8"})
    run_stage(lab, stage, "--sanitize", env=weak_driver("no-oclgrind")).failed(
        3, "apt install oclgrind"
    )
