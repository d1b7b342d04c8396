"""Reading .npy and raw files, and writing every format of arrays, against NumPy and h5py."""

import csv
import os
import tempfile

import h5py
import numpy as np
import pytest
from files import DTYPES, assert_readings, assert_reads, noise, ramp, read, write
from harness import assert_matches


def test_npy_in_every_version_order_and_dtype(lab):
    cases = []
    for k, dtype in enumerate(DTYPES * 4):
        array = noise([(), (7,), (3, 4, 5), (0, 3), (2, 1, 3, 2)][k % 5], dtype, k)
        stored = array.astype(array.dtype.newbyteorder("<>"[k % 2]), order="CCFF"[k % 4])
        with (lab.folder / f"{k}.NPY").open("wb") as file:
            np.lib.format.write_array(file, stored, version=(k % 3 + 1, 0))
        cases.append((f"{k}.NPY", array))
    assert_reads(lab, cases)


def test_float16_is_widened_when_asked(lab):
    every_half = np.arange(2**16, dtype="u2").view("f2")
    lab.save(half=every_half)
    with h5py.File(lab.folder / "half.h5", "w") as file:
        file["x"] = every_half
    sources = [{"file": name, "dtype": "float32"} for name in ("half.npy", "half.h5")]
    assert_reads(lab, [(source, every_half.astype("f4")) for source in sources])


@pytest.mark.parametrize(
    ("dtype", "phrase"), [("c32", "complex"), ("U3", "<U3"), ("O", "|O"), ("M8[s]", "dates")]
)
def test_npy_of_another_dtype_is_refused(lab, dtype, phrase):
    lab.save(odd=np.zeros(2, dtype))
    read(lab, "odd.npy").failed(2, "odd.npy", phrase)


def test_npy_dtypes_in_any_spelling(lab):
    cases = []
    for k, spelling in enumerate(
        ["f4", "?", "|?", "b", "B", ">h", "=i", "<q", "d", "uint16", "float"]
    ):
        array = ramp(2, 3).astype(spelling)
        header = f"{{u'descr': '{spelling}', 'fortran_order': False, 'shape': (2, 3)}}".encode()
        start = b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little")
        name = lab.write(f"{k}.npy", start + header + array.tobytes()).name
        cases.append((name, array.astype(array.dtype.newbyteorder("="))))
    assert_reads(lab, cases)


def test_arrays_that_were_saved_one_after_the_other(lab):
    arrays = [ramp(2, 3), ramp(4, dtype="f8"), ramp(2, 3) * 2]
    with (lab.folder / "all.npy").open("wb") as file:
        for array in arrays:
            np.save(file, array)
    assert_readings(lab, "all.npy", arrays, "several arrays")
    read(lab, {"file": "all.npy", "series": 3}).failed(2, "no series 3")


@pytest.mark.parametrize("order", "CF")
def test_a_field_of_npy_records(lab, order):
    fields = [("id", "u1"), ("name", "U3"), (("Its title", "Mass"), ">f8"), ("7", "i2", (2, 3))]
    records = np.zeros((40, 5), np.dtype(fields, align=True), order)
    for name in ("id", "Mass", "7"):
        records[name] = noise(records[name].shape, records[name].dtype.name)
    lab.save(r=records)
    columns = {0: "id", "mass": "Mass", "7": "7", -1: "7"}
    expected = {
        key: records[name].astype(records[name].dtype.name) for key, name in columns.items()
    }
    assert_reads(lab, [({"file": "r.npy", "column": key}, expected[key]) for key in columns])
    read(lab, "r.npy").failed(2, "{file: r.npy, column: Mass}", "column: '7'")
    read(lab, {"file": "r.npy", "column": "name"}).failed(2, "text")
    read(lab, {"file": "r.npy", "column": "Mas"}).failed(2, "did you mean 'Mass'")


def test_a_header_that_promises_terabytes_is_refused(lab):
    with (lab.folder / "vast.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (2**20, 2**20)}
        np.lib.format.write_array_header_1_0(file, header)
    read(lab, "vast.npy").failed(2, "vast.npy", "truncated")


def test_raw_files(lab):
    array = noise((3, 4, 5), "int16")
    lab.write("big.raw", b"header" + array.astype(">i2").tobytes())
    lab.write("little.dat", array.tobytes())
    big = {"file": "big.raw", "dtype": "int16", "shape": [3, -1, 5], "offset": 6, "endian": "big"}
    flat = {"file": "little.dat", "format": "raw", "dtype": "int16"}
    assert_reads(lab, [(big, array), (flat, array.ravel())])
    read(lab, {**big, "offset": 0}).failed(2, "big.raw", "126 bytes", "multiple of 30")
    read(lab, {**big, "shape": [2, 4, 5]}).failed(2, "big.raw", "120 bytes", "takes 80")
    read(lab, {**big, "column": 0}).failed(2, "`column` does not apply")
    read(lab, "big.raw").failed(2, "dtype")


def test_written_files_hold_the_same_bits(lab):
    arrays = {dtype: noise((40, 3), dtype) for dtype in DTYPES}
    for dtype in ("float32", "float64"):
        limits = np.finfo(dtype)
        arrays[dtype][:2] = [[np.inf, np.nan, -0.0], [limits.max, limits.smallest_subnormal, 0.1]]
    kinds = ("npy", "raw", "h5", "csv", "txt")
    out = write(lab, {f"{d}.{kind}": arrays[d] for d in DTYPES for kind in kinds}).succeeded().out
    for dtype, array in arrays.items():
        with h5py.File(out / f"{dtype}.h5") as file:
            copies = [file["data"][...], np.load(out / f"{dtype}.npy")]
        copies.append(np.fromfile(out / f"{dtype}.raw", dtype).reshape(40, 3))
        copies.append(np.loadtxt(out / f"{dtype}.csv", dtype, delimiter=","))
        copies.append(np.loadtxt(out / f"{dtype}.txt", dtype))
        for copy in copies:
            assert (copy.dtype, copy.shape) == (array.dtype, array.shape)
            assert copy.tobytes() == array.tobytes()


def test_mappings_and_files_per_item(lab):
    stems = ["=1+1 2", "=1+1 10", 'a,"b"']
    stack = noise((3, 4), "int32")
    for stem, row in zip(stems, stack, strict=True):
        np.save(lab.write(f"in/{stem}.npy", b""), row)
    parts = {"file": "$x", "first": "x[:, 0]", "top": "max(x)"}
    outputs = {"t.csv": parts, "all.h5": {**parts, "a/b": "x"}, "items/${index:02}.csv": {"v": "x"}}
    outputs["items/$x.h5"] = {"row": "x", "first": "x[:, 0]"}
    out = lab.run({"inputs": {"x": "in/*.npy"}, "outputs": outputs}).succeeded().out
    with (out / "t.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [list(parts)] + [
            [stem.replace("=", "'="), str(row[0]), str(stack.max())]
            for stem, row in zip(stems, stack, strict=True)
        ]
    with h5py.File(out / "all.h5") as file:
        assert list(file["file"].asstr()) == stems
        assert file["top"][()] == stack.max()
        assert_matches(file["a/b"][...], stack)
    with h5py.File(out / "items/=1+1 10.h5") as file:
        assert_matches(file["row"][...], stack[1])
        assert file["first"][()] == stack[1, 0]
    assert (out / "items/02.csv").read_text().split() == ["v", *map(str, stack[2])]


@pytest.mark.parametrize(
    ("name", "value", "phrase"),
    [
        ("y.png", "x", "uint8("),
        ("y.png", "uint8(x)", "${index}"),
        ("y.tif", "x[0, 0]", "[height, width]"),
        ("y.csv", "x", "[rows, columns]"),
        ("y.csv", {"a": "x[0]"}, "one axis"),
        ("y.csv", {"a": "x[0, 0]", "b": "x[0, :, 0]"}, "differ in length"),
        ("y.npy", {"a": "x"}, ".h5"),
        ("y.h5", {"a": "x", "a/b": "x"}, "group"),
        ("y.jpg", "x", ".tif"),
        ("${index}.npy", "sum(x)", "ax"),
        ("failed/y.npy", "x", "reserved"),
    ],
)
def test_an_output_that_cannot_be_written_is_refused_before_the_run(lab, name, value, phrase):
    lab.save(x=np.zeros((2, 5, 6), "f4"))
    lab.write("job.yaml", {"inputs": {"x": "x.npy"}, "outputs": {name: value}})
    lab.cli("check", "job.yaml").failed(2, "job.yaml:", phrase)


@pytest.mark.parametrize("flags", [(), ("--memory", "24M")], ids=str)
def test_a_large_file_in_memory_is_filled_by_several_threads(lab, flags):
    """That begins with slabs of 4 MiB, past 40 MiB. `--resume` takes the checksums again."""
    lab.write("job.yaml", {"outputs": {"a.npy": "arange(15000001, dtype=int32)"}})
    with tempfile.TemporaryDirectory(dir="/dev/shm") as out:
        arguments = ("job.yaml", "--out", out, "--backend", "eigen", *flags)
        lab.cli(*arguments).succeeded()
        assert np.array_equal(np.load(f"{out}/a.npy"), np.arange(15000001, dtype="i4"))
        written = os.stat(f"{out}/a.npy")
        lab.cli(*arguments, "--resume").succeeded()
        assert os.stat(f"{out}/a.npy").st_mtime_ns == written.st_mtime_ns
