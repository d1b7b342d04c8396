"""Signatures, defines, headers and the compiler's messages."""

import numpy as np
from harness import assert_matches
from kernel_stages import expect_errors, kernel, on_opencl, out, run_stage

ALL_KINDS = """
typedef float real;
typedef real pair __attribute__((ext_vector_type(2)));
typedef global const unsigned short* samples;
typedef struct { char tag; int count; } Cell;
enum Sign { minus = -1, plus = 1 };
#define RESULT(type) __global type* restrict

kernel void k(samples x, constant real* table, global const Cell* cells, Cell cell, pair shift,
              float4 colour, float3 step, enum Sign sign, ulong big, global const uchar* mask,
              RESULT(real) y, RESULT(float3) points, RESULT(Cell) copies, RESULT(ulong) wide) {
  int i = get_global_id(0);
  y[i] = sign * (x[i] * table[i % 2] + shift.y + colour.w) * mask[i];
  points[i] = step * (float)i;
  copies[i].tag = cell.tag;
  copies[i].count = cells[i].count + cell.count;
  wide[i] = big - i;
}"""
CELL = np.dtype([("tag", "i1"), ("count", "i4")], align=True)
ARGUMENTS = {
    "x": "uint16(arange(5))[1:]",
    "table": [0.5, 2],
    "cells": f"uint8({np.array([(0, n) for n in (10, 20, 30, 40)], CELL).view('u1').tolist()})",
    "cell": [7, 0, 0, 0, 1, 1, 0, 0],
    "shift": [0, 10],
    "colour": 100,
    "step": "float32(arange(3))",
    "sign": -1,
    "big": "2**64 - 1",
    "mask": "arange(4) != 2",
    "y": out("float32", 4),
    "points": out("float32", 4, 4),
    "copies": out("uint8", 4, 8),
    "wide": out("uint64", 4),
}


def all_kinds(**changes):
    args = {name: value for name, value in {**ARGUMENTS, **changes}.items() if value is not None}
    return kernel(ALL_KINDS, args)


@on_opencl
def test_arguments_of_every_kind_arrive(lab, backend):
    results = {f"{name}.npy": f"mine.{name}" for name in ("y", "points", "copies", "wide")}
    job = {"stages": {"mine": all_kinds()}, "outputs": results}
    # Compiled, then from flowrun's cache, then from the driver's alone.
    for cache in ("first", "first", "second"):
        done = lab.run(job, backend=backend, env={"FLOWRUN_CACHE_DIR": lab.folder / cache})
        assert done.array("y").tolist() == [-110.5, -114, 0, -118]
        assert_matches(done.array("points"), np.outer(range(4), [0, 1, 2, 0]).astype("f4"))
        assert done.array("copies").view(CELL).ravel().tolist() == [
            (7, 257 + n) for n in (10, 20, 30, 40)
        ]
        assert done.array("wide").tolist() == [2**64 - 1 - i for i in range(4)]


@on_opencl
def test_an_argument_that_does_not_suit_its_parameter_is_named(lab, backend):
    cases = [
        (all_kinds(x="arange(4)"), "invalid", "'x'", "takes uint16", "int64"),
        (all_kinds(x=3), "invalid", "'x'", "a pointer"),
        (all_kinds(x={"inout": "uint16(arange(4))"}), "invalid", "'x'", "cannot write"),
        (all_kinds(x={"local": 4}), "invalid", "'x'", "no local pointer"),
        (all_kinds(y=out("float64", 4)), "invalid", "'y'", "`out: float32`"),
        (all_kinds(wide=out("uint64", 4, fill=-1)), "invalid", "'wide'", "-1 does not fit"),
        (all_kinds(points=out("float32", 4, 3)), "invalid", "'points'", "four elements"),
        (all_kinds(copies=out("uint8", 30)), "invalid", "'copies'", "8 elements"),
        (all_kinds(cell=[1, 2]), "invalid", "'cell'", "8 bytes"),
        (all_kinds(colour=[1, 2, 3]), "invalid", "'colour'", "4 numbers"),
        (all_kinds(colour=1e39), "invalid", "'colour'", "does not fit float32"),
        (all_kinds(big=0.5), "invalid", "'big'", "0.5 does not fit"),
        (all_kinds(big=None), "invalid", "big", "has no argument"),
        (all_kinds(color=1), "invalid", "'color'", "'colour'"),
        (all_kinds(table="float32(arange(10**8))"), "error", "'table'", "constant"),
        ({**all_kinds(), "entry": "kk"}, "invalid", "no kernel 'kk'", ": k"),
    ]
    expect_errors(lab, cases, "--backend", backend)


@on_opencl
def test_defines_keep_their_digits_and_types(lab, backend):
    source = """
    kernel void k(global double* y, global long* whole) {
      const TYPE weights[] = {WEIGHTS};
      y[0] = THIRD; y[1] = 1 / TWO; y[2] = 1-TINY; y[3] = weights[1]; y[4] = -HUGE; y[5] = FLAG;
      whole[0] = LEAST; whole[1] = 7 / COUNT; whole[2] = MOST >> 1; whole[3] = ON + CODE;
      whole[4] = sizeof(SINGLE) + sizeof(SUFFIXED); whole[5] = WIDE << 40;
    }"""
    defines = {
        "THIRD": "1 / 3", "TWO": 2.0, "TINY": -1e-9, "WEIGHTS": [1, 0.1], "TYPE": "float",
        "HUGE": "inf", "LEAST": "-2**63", "COUNT": 2, "MOST": "2**64 - 1", "ON": True,
        "CODE": "'sizeof(int)'", "SINGLE": "float32(0.1)", "SUFFIXED": "0.5f", "WIDE": "int64(1)",
    }  # fmt: skip
    args = {"y": out("float64", 6), "whole": out("int64", 6)}
    stage = kernel(source, args, defines=defines, options="-DFLAG=5", range={"global": [1]})
    job = {"stages": {"mine": stage}, "outputs": {"y.npy": "mine.y", "whole.npy": "mine.whole"}}
    done = lab.run(job, backend=backend, env={"LC_ALL": "de_DE.UTF-8"})
    assert done.array("y").tolist() == [1 / 3, 0.5, 1 + 1e-9, float(np.float32(0.1)), -np.inf, 5]
    assert done.array("whole").tolist() == [-(2**63), 3, 2**63 - 1, 5, 8, 2**40]


@on_opencl
def test_headers_resolve_beside_their_includer_and_edits_are_seen(lab, backend):
    text = '\ufeff#include "lib/scale.h"\nkernel void k(global int* y) {\n y[0] = \\\n scale(2);\n}'
    lab.write("my kernels é/k.cl", text.replace("\n", "\r\n").encode())
    lab.write(
        "my kernels é/lib/scale.h",
        '#pragma once\n#include "gain.h"\n#include "scale.h"\n#define scale(x) GAIN * x',
    )
    stage = {"kernel": "my kernels é/k.cl", "args": {"y": out("int32", 1)}}
    for gain in (2, 3):
        lab.write("my kernels é/lib/gain.h", f"#define GAIN {gain}")
        assert run_stage(lab, stage, backend=backend).array("y").tolist() == [2 * gain]

    lab.write("my kernels é/lib/gain.h", "#define GAIN 1\n\nconstant int x = oops;")
    error = run_stage(lab, stage, backend=backend).failed(2, "oops").report["error"]
    assert (error["file"], error["line"]) == ("my kernels é/lib/gain.h", 3)
    (lab.folder / "my kernels é/lib/gain.h").unlink()
    run_stage(lab, stage, backend=backend).failed(2, "lib/scale.h:2", 'header "gain.h"')


CHOOSING = """
#define QUOTED(name) #name
#define HEADER(name) QUOTED(name.h)
#if MODE == 1 || !defined(__OPENCL_VERSION__) || __has_include("absent.h")
#define MODEL HEADER(low)
#else
#define MODEL HEADER(high)
#endif
/* the gain */ #include MODEL
#include "twice.h"
kernel void k(global int* y) { y[0] = GAIN + AGAIN; }"""


@on_opencl
def test_the_compiler_decides_which_header_is_included_and_resume_watches_it(lab, backend):
    lab.write("k.cl", CHOOSING)
    lab.write("low.h", "#define GAIN 1")
    twice = '#ifdef ONCE\n#define AGAIN 100\n#else\n#define ONCE\n#include "twice.h"\n#endif'
    lab.write("twice.h", twice)
    stage = {"kernel": "k.cl", "defines": {"MODE": 2}, "args": {"y": out("int32", 1)}}
    for gain in (2, 3):
        lab.write("high.h", f"#define GAIN {gain}")
        assert run_stage(lab, stage, "--resume", backend=backend).array("y") == [100 + gain]
    run_stage(lab, {**stage, "options": "-include low.h"}).failed(2, "write an #include")


def test_a_drivers_settings_are_part_of_the_cache_key(lab):
    source = "#ifndef GAIN\n#define GAIN 1\n#endif\nkernel void k(global int* y) { y[0] = GAIN; }"
    stage = kernel(source, {"y": out("int32", 1)})
    for flags, gain in (("-DGAIN=2", 2), (None, 1)):
        done = run_stage(lab, stage, backend="opencl-cpu", env={"POCL_EXTRA_BUILD_FLAGS": flags})
        assert done.array("y") == [gain]


@on_opencl
def test_macros_hide_no_barrier_and_dead_code_counts_for_nothing(lab, backend):
    sizes = {"global": [10], "local": [4]}

    def stage(head, body):
        source = f"{head}\nkernel void k(global int* y\n#if 1\n, int n\n#endif\n) {{ {body} }}"
        return kernel(source, {"y": out("int32", 10), "n": 1}, range=sizes)

    store = "y[get_global_id(0)] = n;"
    cases = [
        (stage("#define DO(a, b) a##b(0)", f"DO(bar, rier); {store}"), "invalid", "uses barrier"),
        (stage("#define B(a) barrier(a)", f"B(\n#if 1\n0\n#endif\n); {store}"), "invalid", "macro"),
    ]
    expect_errors(lab, cases, "--backend", backend)
    many = "".join(f"#if {k % 2}\nn += 1;\n#elif 0\nbarrier(0);\n#endif\n" for k in range(60))
    done = run_stage(lab, stage("", f"\n{many}{store}"), backend=backend)
    assert done.array("y").tolist() == [31] * 10


@on_opencl
def test_messages_about_inline_source_give_the_line_of_the_job(lab, backend):
    job = """
        stages:
          mine:
            defines: {ONE: 1}
            source: |
              kernel void k(global int* y) {
                y[0] = ONE / 0;
              }
            args: {y: {out: int32, shape: [1], fill: 0}}
    """
    for _ in ("compiled", "cached"):
        (warning,) = lab.run(job, backend=backend).succeeded().report["warnings"]
        assert "job.yaml:6:" in warning and "division by zero" in warning
    failed = lab.run(job.replace("/ 0", "/ oops"), backend=backend).failed(2, "oops")
    assert "generated." not in failed.stderr
    error = failed.report["error"]
    assert (error["file"], error["line"], error["stage"]) == ("job.yaml", 6, "mine")


@on_opencl
def test_a_source_that_cannot_be_built_says_why(lab, backend):
    def stage(body, head="", **keys):
        return kernel(
            f"{head}\nkernel void k(global int* y) {{ {body} }}", {"y": out("int32", 1)}, **keys
        )

    hoard = "local int t[1 << 24]; t[y[0]] = 1; barrier(CLK_LOCAL_MEM_FENCE); y[0] = t[y[1]];"
    cases = [
        (stage("y[0] = lost();", "int lost(void);"), "invalid", "lost"),
        (stage("", options="-cl-no-such-option"), "invalid", "-cl-no-such-option"),
        (stage("", "kernel void other(global int* y) {}"), "invalid", "several", "k, other"),
        (stage("", "#pragma OPENCL EXTENSION cl_acme_magic : enable"), "error", "cl_acme_magic"),
        (stage(hoard), "error", "local memory"),
        (stage("", language="cuda"), "error", "no cuda kernels"),
    ]
    expect_errors(lab, cases, "--backend", backend)
