"""Folders of files: their order, their faults, and what many of them cost."""

import csv
import io

import numpy as np
from files import assert_reads, read


def npy_bytes(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_natural_order_across_folders(lab):
    names = ["s1/f2", "s1/f010", "s1/f11", "s2/f1", "s10/f1", "s10/f99999999999999999999999"]
    for position, name in enumerate(names):
        lab.write(f"[a] é/{name}.npy", npy_bytes(np.array(position)))
    lab.write("[a] é/s1/._f3.npy", "what macOS leaves on a memory stick")
    lab.write("[a] é/job.yaml", {"inputs": {"x": "s*/*.npy"}, "outputs": {"x.npy": "x"}})
    assert lab.cli("[a] é/job.yaml", "--out", "out").array("x").tolist() == list(range(len(names)))


def test_brackets_in_a_real_folder_are_no_pattern(lab):
    lab.write("run [1]/f.npy", npy_bytes(np.array(7)))
    lab.write("run 1/f.npy", npy_bytes(np.array(8)))
    paths = ["run [1]/*.npy", f"{lab.folder}/run [1]/*.npy", "run [12]/*.npy"]
    assert [read(lab, path).array("x").tolist() for path in paths] == [[7], [7], [8]]


def test_a_glob_of_tables(lab):
    for k in (1, 2):
        lab.write(f"run{k}.csv", f"t;signal\n0;{k},5\n1;-{k}\n")
    expected = np.array([[1.5, -1], [2.5, -2]])
    assert_reads(lab, [({"file": "run?.csv", "column": "signal"}, expected)])


def test_two_files_with_one_stem_cannot_name_outputs(lab):
    for folder in "ab":
        lab.write(f"{folder}/f.npy", npy_bytes(np.zeros(2)))
    lab.run({"inputs": {"x": "?/f.npy"}, "outputs": {"$x.npy": "x"}}).failed(2, "f.npy", "twice")


def test_globs_explain_what_is_wrong(lab):
    lab.save(**{name: np.zeros(2) for name in ("a1", "a2", "a3", "b1", "b3", "b4")})
    paired = lab.run({"inputs": {"a": "a*.npy", "b": "b*.npy"}, "outputs": {"y.npy": "a + b"}})
    assert "pairs a2 with b3" in paired.succeeded().report["warnings"][0]
    assert read(lab, "a[2].npy").array("x").shape == (1, 2)
    read(lab, "*.tif").failed(2, "no file matches *.tif")
    lab.save(a2=np.zeros(2, "i8"))
    read(lab, "a*.npy").failed(2, "a2.npy holds int64[2]", "a1.npy holds float64[2]")


def test_a_further_file_costs_only_its_names(lab):
    peaks = {}
    for count in (500, 5000):
        for k in range(count):
            lab.write(f"{count}/frame_{k}.raw", k.to_bytes(2, "little"))
        job = {
            "inputs": {"x": {"file": f"{count}/*.raw", "dtype": "uint16"}},
            "outputs": {"each/$x.raw": "x", "all.csv": {"file": "$x", "value": "x[:, 0]"}},
        }
        peaks[count] = lab.peak_bytes(job, "--out", f"out{count}", backend="eigen")
    with (lab.folder / "out5000/all.csv").open() as table:
        assert list(csv.reader(table))[1:] == [[f"frame_{k}", str(k)] for k in range(5000)]
    assert peaks[5000] - peaks[500] < 4500 * 1500
