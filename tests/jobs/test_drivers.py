"""Other makers' drivers: Mesa's rusticl, which can pose as a GPU, and stand-ins for the rest."""

import ctypes.util
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, assert_matches
from kernel_stages import weak_driver
from scipy import ndimage
from test_devices import listing

VENDORS = Path("/etc/OpenCL/vendors")
AS_GPU = {"RUSTICL_ENABLE": "llvmpipe", "LP_CL": 1, "RUSTICL_DEVICE_TYPE": "gpu"}
RUSTICL = {**AS_GPU, "OCL_ICD_VENDORS": "rusticl.icd", "OCL_ICD_FILENAMES": ""}
needs_mesa = pytest.mark.skipif(not (VENDORS / "rusticl.icd").exists(), reason="no mesa-opencl-icd")


def names(lab, backend, env):
    return [device["name"] for device in listing(lab, env=env)[backend]["devices"]]


@needs_mesa
def test_a_device_that_flushes_denormals_still_orders_them_and_says_so(lab):
    x = np.random.default_rng(1).integers(-40, 40, (8, 64)).astype("f4") * np.float32(1e-45)
    stages = {
        "order": "argsort(x)",
        "positive": "x > 0",
        "largest": "argmax(x, axis=1)",
        "rectified": "maximum(x, 0)",
        "median": "median_filter(x, 3)",
    }
    done = lab.compute(stages, {"x": x}, backend="opencl-gpu", env=RUSTICL)
    assert np.array_equal(done.array("order"), np.argsort(x, kind="stable"))
    assert np.array_equal(done.array("positive"), x > 0)
    assert np.array_equal(done.array("largest"), x.argmax(1))
    assert np.array_equal(done.array("rectified"), np.maximum(x, 0))
    assert np.array_equal(done.array("median"), ndimage.median_filter(x, 3))
    (device,) = listing(lab, env=RUSTICL)["opencl-gpu"]["devices"]
    inexact = " ".join(done.stage("order")["shares"][0]["inexact"])
    assert device["properties"]["float32_denormals"] is False and "denormals" in inexact
    assert device["properties"]["exact_divide_sqrt"] == ("division and sqrt" not in inexact)


@needs_mesa
def test_mesas_idle_drivers_are_passed_over_with_advice(lab):
    assert names(lab, "opencl-cpu", {"LP_CL": 1}) == names(lab, "opencl-cpu", {})
    hidden = {"OCL_ICD_VENDORS": "rusticl.icd", "OCL_ICD_FILENAMES": ""}
    assert "RUSTICL_ENABLE" in listing(lab, env=hidden)["opencl-gpu"]["reason"]
    clover = listing(lab, env={**hidden, "OCL_ICD_VENDORS": "mesa.icd", "LP_CL": 1})["opencl-cpu"]
    assert not clover["devices"] and "install pocl-opencl-icd" in clover["reason"]


@needs_mesa
def test_a_gpu_driver_that_was_cut_from_the_list_is_found_by_its_name(lab):
    (rusticl,) = Path("/usr/lib").glob(f"*/{ctypes.util.find_library('RusticlOpenCL')}")
    (lab.folder / "libnvidia-opencl.so.1").symlink_to(rusticl)
    lab.hide_opencl()
    env = {**AS_GPU, "LD_LIBRARY_PATH": lab.folder}
    assert names(lab, "opencl-gpu", {**env, "OCL_ICD_FILENAMES": "libpocl.so.2"})
    assert not names(lab, "opencl-gpu", {**env, "OCL_ICD_FILENAMES": ""})


@needs_mesa
@pytest.mark.parametrize(
    ("variables", "has_gpu"),
    [
        ({}, False),
        ({"CUDA_VISIBLE_DEVICES": -1, "ZE_AFFINITY_MASK": -1}, False),
        ({"CUDA_VISIBLE_DEVICES": "NoDevFiles"}, False),
        ({"CUDA_VISIBLE_DEVICES": 0}, True),
        ({"SLURM_GPUS_ON_NODE": 1}, True),
    ],
)
def test_a_slurm_job_takes_no_gpu_that_it_was_not_given(lab, variables, has_gpu):
    assert bool(names(lab, "opencl-gpu", {**RUSTICL, "SLURM_JOB_ID": 7, **variables})) == has_gpu


def test_a_driver_gets_its_own_libraries(lab):
    lab.hide_opencl()
    lab.write("empty-vendors/own.icd", str(BUILD / "test-drivers/libdemanding-driver.so"))
    x = np.arange(1000, dtype="f4")
    done = lab.compute({"y": "2 * x"}, {"x": x}, backend="opencl-cpu")
    assert_matches(done.array("y"), 2 * x)


@pytest.mark.parametrize("weakness", ["copies-host-memory", "small-groups", "no-timer"])
def test_what_opencl_allows_a_driver_changes_no_result(lab, weakness):
    x = np.arange(1 << 20, dtype="f4")
    env = {**weak_driver(weakness), "FLOWRUN_OPENCL_SKELETONS": "gpu"}
    done = lab.compute({"y": "2 * x"}, {"x": x}, backend="opencl-cpu", env=env)
    assert_matches(done.array("y"), 2 * x)
    # No processor moves 8 MB in a microsecond.
    assert done.stage("y")["time_ms"]["run"] > 1e-3
