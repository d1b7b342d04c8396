"""`flowrun devices`, --device, and drivers that are missing, broken or weak."""

import shutil

from harness import BUILD
from kernel_stages import IOTA, kernel, out, run_stage, weak_driver

EIGHT = kernel(IOTA, {"y": out("int32", 8)})


def listing(lab, *flags, **options):
    listed = lab.cli("devices", "--json", *flags, **options).succeeded().report
    return {backend["name"]: backend for backend in listed["backends"]}


def test_limits_and_bandwidth_are_listed(lab):
    backends = listing(lab, "--bandwidth", env={"POCL_MAX_WORK_GROUP_SIZE": 64})
    (device,) = backends["opencl-cpu"]["devices"]
    assert (device["mode"], backends["eigen"]["devices"][0]["mode"]) == ("cpu", "native")
    assert (
        device["properties"]["max_work_group_size"] == 64 and device["properties"]["fp64"] is True
    )
    assert device["bandwidth"]["copy_gb_s"] > 0 and device["bandwidth"]["upload_gb_s"] is None
    assert device["name"] in lab.cli("devices").succeeded().stdout


def test_a_failing_query_costs_only_its_own_answer(lab):
    (device,) = listing(lab, env=weak_driver("failing-query"))["opencl-cpu"]["devices"]
    assert device["properties"]["clock_mhz"] == device["properties"]["vendor"] == "unknown"
    assert device["properties"]["compute_units"] >= 1


def test_no_icd_file_and_a_broken_one_are_told_apart(lab):
    lab.hide_opencl()
    backend = listing(lab)["opencl-cpu"]
    assert "no .icd file" in backend["reason"] and "install pocl-opencl-icd" in backend["reason"]
    assert not backend["driver_failed"]

    lab.write("empty-vendors/gone.icd", "libpocl-gone.so\n")
    lab.write("empty-vendors/other.icd", "libm.so.6\n")
    lab.write("empty-vendors/void.icd", "")
    backend = listing(lab)["opencl-cpu"]
    for phrase in ("gone.icd is broken", "reinstall pocl", "is no OpenCL driver", "it is empty"):
        assert phrase in backend["reason"]
    assert backend["driver_failed"] and "no .icd file" not in backend["reason"]
    done = run_stage(lab, {**EIGHT, "equivalent": {"y": "arange(8) + 8"}})
    assert done.array("y").tolist() == list(range(8, 16))
    assert any("gone.icd" in warning for warning in done.report["warnings"])


def test_a_driver_that_only_a_variable_names_is_found_once(lab):
    named = {"OCL_ICD_FILENAMES": "libpocl.so.2"}
    assert len(listing(lab, env=named)["opencl-cpu"]["devices"]) == 1
    lab.hide_opencl()
    assert run_stage(lab, EIGHT, env=named).array("y").tolist() == list(range(8, 16))


def test_without_the_loader_the_rest_still_works(lab):
    for part in (
        "bin/flowrun",
        *(f"lib/flowrun/{file.name}" for file in BUILD.glob("lib/flowrun/*.so")),
    ):
        (lab.folder / part).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(BUILD / part, lab.folder / part)
    for plugin in lab.folder.glob("lib/flowrun/*opencl*"):
        plugin.write_bytes(plugin.read_bytes().replace(b"libOpenCL.so.1\0", b"libOpenCL.so.0\0"))
    lab.program = lab.folder / "bin/flowrun"
    shown = lab.cli("devices").succeeded().stdout
    assert "eigen" in shown and "install ocl-icd-libopencl1" in shown
    run_stage(lab, EIGHT).failed(3, "ocl-icd-libopencl1", "equivalent")
    assert lab.run("metrics: {total: sum(arange(5))}").metrics == {"total": 10}


def test_device_selects_by_index_or_name(lab):
    two = {"POCL_DEVICES": "basic pthread"}
    names = [device["name"] for device in listing(lab, env=two)["opencl-cpu"]["devices"]]
    for choice in ("1", names[1][:7]):
        done = run_stage(lab, EIGHT, "--device", choice, backend="opencl-cpu", env=two)
        assert done.succeeded().stage("mine")["devices"] == [names[1]]
    run_stage(lab, EIGHT, "--device", "2", backend="opencl-cpu", env=two).failed(3, *names)


def test_a_device_without_fp64_is_a_reason_to_fall_back(lab):
    source = "typedef double real;\nkernel void k(global real* y) { y[0] = 0.1; }"
    stage = kernel(source, {"y": out("float64", 1)}, equivalent={"y": 0.1})
    done = run_stage(lab, stage, backend="opencl-cpu,eigen", env=weak_driver("no-fp64"))
    assert done.array("y").tolist() == [0.1]
    assert "needs cl_khr_fp64" in done.stage("mine")["skipped"][0]["reason"]


def test_a_lost_device_and_an_aborting_driver_name_the_stage(lab):
    for weakness, phrase in [("lost-device", "was lost"), ("abort", "Aborted")]:
        done = run_stage(lab, EIGHT, backend="opencl-cpu", env=weak_driver(weakness))
        assert done.failed(3, phrase).report["error"]["stage"] == "mine"
        assert (lab.out / "failed/report.json").exists()
