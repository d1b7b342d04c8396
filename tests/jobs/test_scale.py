"""Axes and pixel sizes from input to output, and what `flowrun info` says of files."""

import json

import h5py
import numpy as np
import pytest
import tifffile
from files import assert_reads, noise, ramp, suggested
from harness import assert_matches

STACK = ramp(4, 5, 2, 6, 8)
AXES = {"axes": "TZCYX"}
IMAGEJ = {"spacing": 1.5, "unit": "\\u00B5m", "finterval": 250, "tunit": "ms"}
OME = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 500, "PhysicalSizeYUnit": "nm"}
OME |= {"PhysicalSizeZ": 1.5, "TimeIncrement": 0.25}
SCALED = [
    {"imagej": True, "resolution": (4, 2), "metadata": AXES | IMAGEJ},
    {"ome": True, "metadata": AXES | OME},
]


def run(lab, source, outputs):
    return lab.run({"inputs": {"x": source}, "outputs": outputs})


@pytest.mark.parametrize("writing", SCALED, ids=["imagej", "ome"])
def test_the_scale_is_read_and_written_again(lab, writing):
    tifffile.imwrite(lab.folder / "x.tif", STACK, **writing)
    outputs = {"um.npy": "spacing(x)", "nm.npy": "spacing(x, unit='nm')"}
    outputs |= {name: {"data": "x", "like": "x"} for name in ("y.tif", "y.ome.tif")}
    outcome = run(lab, {"file": "x.tif", "axes": "CTZYX"}, outputs)
    assert_matches(outcome.array("um"), [1, 0.25, 1.5, 0.5, 0.25])
    assert_matches(outcome.array("nm"), [1, 0.25, 1500, 500, 250])
    assert outcome.report["warnings"] == []
    with tifffile.TiffFile(outcome.out / "y.tif") as file:
        assert_matches(file.asarray(), STACK)
        assert file.series[0].axes == "TZCYX" and file.series[0].dataoffset is not None
        assert file.pages[0].resolution == (4, 2)
        scale = {"unit": "um", "spacing": 1.5, "finterval": 0.25}
        assert file.imagej_metadata.items() >= scale.items()
    with tifffile.TiffFile(outcome.out / "y.ome.tif") as file:
        assert_matches(file.asarray(), np.moveaxis(STACK, 2, 0))
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        sizes = [pixels[f"PhysicalSize{key}"] for key in ("Z", "Y", "X", "XUnit")]
        assert (file.series[0].axes, sizes) == ("CTZYX", [1.5, 0.5, 0.25, "µm"])


def test_axes_are_written_for_every_kind_of_image(lab):
    arrays = {
        "ZYX": noise((3, 5, 4), "int32"),
        "TYXS": noise((2, 5, 9, 3), "uint8"),
        "ZYXS": noise((2, 5, 9, 3), "uint16"),
        "CZYX": noise((2, 3, 5, 9), "bool"),
    }
    outputs = {f"{axes}.tif": {"data": axes, "axes": axes, "spacing": 0.1} for axes in arrays}
    job = {"inputs": {axes: f"{axes}.npy" for axes in arrays}, "outputs": outputs}
    out = lab.run(job, arrays=arrays).succeeded().out.rename(lab.folder / "first")
    for axes, array in arrays.items():
        with tifffile.TiffFile(out / f"{axes}.tif") as file:
            assert_matches(np.einsum(f"{file.series[0].axes}->{axes}", file.asarray()), array)
    assert_reads(
        lab, [({"file": f"first/{axes}.tif", "axes": axes}, arrays[axes]) for axes in arrays]
    )


def test_the_frames_of_a_glob_keep_their_pixel_size(lab):
    for k in range(3):
        resolution = {"resolution": (20000, 40000), "resolutionunit": "CENTIMETER"}
        tifffile.imwrite(lab.folder / f"f{k}.tif", ramp(6, 8), **resolution)
    outputs = {"um.npy": "spacing(x, 'um')", "$x.tif": {"data": "x", "like": "x", "unit": "um"}}
    outcome = run(lab, "f*.tif", outputs)
    assert_matches(outcome.array("um"), [1, 0.25, 0.5])
    with tifffile.TiffFile(outcome.out / "f1.tif") as file:
        assert (file.pages[0].resolution, file.imagej_metadata["unit"]) == ((2, 4), "um")
    for other in ({"resolution": (300, 300)}, {"resolution": (72, 72)}):
        tifffile.imwrite(lab.folder / "f1.tif", ramp(6, 8), **other)
        for name, value in outputs.items():
            run(lab, "f*.tif", {name: value}).failed(2, "differ in their pixel size")
    run(lab, "f1.tif", outputs).failed(2, "does not say its pixel size")


@pytest.mark.parametrize(
    ("value", "phrase"),
    [
        ({"data": "x[1:]", "like": "x"}, "same shape"),
        ({"data": "x", "like": "y"}, "'y' is none"),
        ({"data": "x", "axes": "YX"}, "does not suit"),
        ({"data": "x", "axes": "ZZX"}, "a letter of"),
        ({"data": "x", "axes": "XYZ"}, "transpose"),
        ({"data": "x", "spacing": [1, 2, 3]}, "goes with `axes`"),
        ({"data": "x", "axes": "ZYX", "spacing": [1, 2]}, "2 sizes"),
        ({"data": "x", "axes": "ZYX", "spacing": 0}, "positive"),
        ({"data": "x", "axes": "ZYX", "spacing": 1, "unit": "yard"}, "'yard'"),
        ({"data": "x", "axes": "ZYX", "unit": "um"}, "goes with `spacing`"),
        ({"data": "x", "axis": "ZYX"}, "did you mean 'axes'"),
        ("spacing(x + 1)", "file input"),
    ],
)
def test_a_faulty_scale_is_refused(lab, value, phrase):
    tifffile.imwrite(lab.folder / "x.tif", ramp(5, 6, 8))
    run(lab, "x.tif", {"y.tif": value}).failed(2, "job.yaml:", phrase)


def test_warnings_about_tiff_outputs(lab):
    tifffile.imwrite(lab.folder / "x.tif", ramp(6, 8), resolution=(300, 300))
    outputs = {
        "lost.tif": "y",
        "wide.tif": "reshape(arange(4.0, dtype=float64), (2, 2))",
        "array.npy": "y",
    }
    outputs["meant.tif"] = {"data": "y", "axes": "YX"}
    job = {"inputs": {"x": "x.tif"}, "stages": {"y": "x // 2"}, "outputs": outputs}
    lost, wide = lab.run(job).succeeded().report["warnings"]
    assert lost.startswith("lost.tif") and "pixel size" in lost and "like: x" in lost
    assert wide.startswith("wide.tif") and "ImageJ" in wide and "float32(" in wide


def test_info_gives_the_lines_that_read_each_file(lab):
    tifffile.imwrite(lab.folder / "a b$.tif", STACK, **SCALED[0])
    with h5py.File(lab.folder / "s.h5", "w") as file:
        file["entry/packed"] = ramp(3)
        file["entry/packed"].attrs["scale_factor"] = 2.0
        file["title"] = "text"
    lab.write("t.csv", "well,Mean (a.u.)\nA1,1.5\nA2,2.5\n")
    lab.save(f1=ramp(2), f2=ramp(2))
    shown = lab.cli("info", "a b$.tif", "s.h5", "t.csv", "f*.npy").succeeded().stdout
    for phrase in ("uint16[4, 5, 2, 6, 8]", "axes TZCYX", "[0.25, 1.5, 1, 0.5, 0.25] um", "well"):
        assert phrase in shown
    assert "/title" in shown and "holds text" in shown and "from 2 files" in shown
    arrays = [STACK, STACK.reshape(-1, 6, 8), ramp(3) * 2.0, ramp(3), [1.5, 2.5], [ramp(2)] * 2]
    assert "table: true}  # a table of 2 rows, well as text, Mean (a.u.) as float64" in shown
    lines = [line for line in suggested(shown) if "table" not in line]
    assert_reads(lab, list(zip(lines, arrays, strict=True)))
    lab.write("words.csv", "well,drug\nA1,none\n")
    lab.write("bare.csv", "1.5,2.5\n3.5,4.5\n")
    shown = lab.cli("info", "words.csv", "bare.csv").succeeded().stdout
    assert suggested(shown) == [{"file": "words.csv", "table": True}, "bare.csv"]
    outcome = lab.cli("info", "--json", "gone.tif", "f1.npy").failed(2, "gone.tif")
    gone, found = map(json.loads, outcome.stdout.splitlines())
    assert "No such file" in gone["error"] and found["inputs"][0]["shape"] == [2]


def test_a_pixel_size_keeps_its_digits_and_needs_a_format_that_holds_it(lab):
    scale = {"resolution": ((40, 13), (20, 13)), "metadata": {"unit": "um"}}
    tifffile.imwrite(lab.folder / "x.tif", ramp(6, 8), imagej=True, **scale)
    outcome = lab.run({"inputs": {"x": "x.tif"}, "outputs": {"step.npy": "spacing(x)"}})
    assert outcome.array("step").tolist() == [0.65, 0.325]
    job = {"inputs": {"x": "x.tif"}, "outputs": {"y.png": {"data": "x", "like": "x"}}}
    lab.run(job).failed(2, "no axes or pixel size", ".tif")
