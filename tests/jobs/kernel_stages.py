"""Kernel stages as dicts, for the tests of users' kernels."""

import pytest
from harness import BACKENDS, BUILD

on_opencl = pytest.mark.parametrize("backend", [b for b in BACKENDS if b.startswith("opencl")])

# Writes each work-item's position among all, plus the size that it sees.
IOTA = (
    "kernel void k(global int* y) { y[get_global_id(0)] = get_global_id(0) + get_global_size(0); }"
)

GROUP_SUM = """
kernel void k(global const int* x, global int* y, local int* part) {
  part[get_local_id(0)] = x[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  if (get_local_id(0) > 0) return;
  int sum = 0;
  for (int i = 0; i < get_local_size(0); ++i) sum += part[i];
  y[get_group_id(0)] = sum;
}"""


def out(dtype, *shape, **keys):
    return {"out": dtype, "shape": list(shape), **keys}


def kernel(source, args, **keys):
    return {"source": source, "args": args, **keys}


def group_sum(count, local, scratch="local_size", **keys):
    args = {
        "x": f"int32(arange({count}))",
        "y": out("int32", count // local),
        "part": {"local": scratch},
    }
    return kernel(GROUP_SUM, args, range={"global": [count], "local": [local], **keys})


def weak_driver(weakness):
    """The environment in which the driver has one of tests/drivers/weak_driver.cpp's weaknesses."""
    return {"LD_PRELOAD": BUILD / "test-plugins/libweak-driver.so", "DRIVER_WEAKNESS": weakness}


def run_stage(lab, stage, *flags, **options):
    """Runs one stage, called `mine`, and keeps its result `y`."""
    return lab.run({"stages": {"mine": stage}, "outputs": {"y.npy": "mine.y"}}, *flags, **options)


def expect_errors(lab, cases, *flags, **options):
    """Each case is a stage, a status and the phrases of its error. One command runs them all."""
    jobs = [
        lab.write(f"case{number}.yaml", {"stages": {"mine": stage}})
        for number, (stage, *_) in enumerate(cases)
    ]
    reports = lab.cli(*(job.name for job in jobs), "--json", *flags, **options).reports
    faults = []
    for report, (_, status, *phrases) in zip(reports, cases, strict=True):
        error = report["error"] or {"message": "", "stage": ""}
        is_named = error["stage"].startswith("mine")
        if (
            report["status"] != status
            or not is_named
            or any(p not in error["message"] for p in phrases)
        ):
            faults.append(
                f"{report['job']}: wanted {status} {phrases}, got {report['status']} {error}"
            )
    assert not faults, "\n".join(faults)
