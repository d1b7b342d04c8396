""".npy, raw, HDF5 and text files against NumPy and h5py, in both directions."""

import csv

import h5py
import numpy as np
import pytest
from files import DTYPES, assert_reads, noise, read, write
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


def test_float16_is_widened_only_when_asked(lab):
    every_half = np.arange(2**16, dtype="u2").view("f2")
    lab.save(half=every_half)
    with h5py.File(lab.folder / "half.h5", "w") as file:
        file["x"] = every_half
    read(lab, "half.npy").failed(2, "half.npy", "dtype: float32")
    sources = [{"file": name, "dtype": "float32"} for name in ("half.npy", "half.h5")]
    assert_reads(lab, [(source, every_half.astype("f4")) for source in sources])


@pytest.mark.parametrize(
    ("dtype", "phrase"), [("c8", "complex"), ("U3", "<U3"), ("O", "|O"), ("i4,f4", "structured")]
)
def test_npy_of_another_dtype_is_refused(lab, dtype, phrase):
    lab.save(odd=np.zeros(2, dtype))
    read(lab, "odd.npy").failed(2, "odd.npy", phrase)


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


def test_hdf5_in_every_storage_and_dtype(lab):
    storages = [
        {},
        {"chunks": (2, 3, 4)},
        {"compression": "gzip", "shuffle": True, "fletcher32": True},
        {"compression": "gzip", "chunks": (2, 4, 3)},
        {"compression": "gzip", "chunks": (3, 6, 2), "shuffle": True},
    ]
    cases = []
    with h5py.File(lab.folder / "all.nxs", "w", userblock_size=512) as file:
        for k, dtype in enumerate(DTYPES * 10):
            array = noise((5, 6, 7), dtype, k)
            stored = array.astype(array.dtype.newbyteorder("<>"[k % 2]))
            file.create_dataset(f"entry/{k}", data=stored, **storages[k % 5])
            cases.append(({"file": "all.nxs", "dataset": f"entry/{k}"}, array))
    with h5py.File(lab.folder / "indexes.h5", "w", libver="v110") as file:
        array = noise((5, 6), "int16")
        for k, limit in enumerate([(5, 6), (None, 6), (5, None), (None, None)] * 3):
            options = [{}, {"compression": "gzip"}, {"fletcher32": True}][k % 3]
            file.create_dataset(str(k), data=array, chunks=(2, 4), maxshape=limit, **options)
            cases.append(({"file": "indexes.h5", "dataset": str(k)}, array))
    with h5py.File(lab.folder / "links.h5", "w", libver="v110") as file:
        file["scalar"] = np.array(2.5, ">f8")
        file["linked"] = h5py.ExternalLink("all.nxs", "/entry/10")
    cases += [
        ("links.h5", np.array(2.5)),
        ({"file": "links.h5", "dataset": "/linked"}, cases[10][1]),
    ]
    assert_reads(lab, cases)


def test_hdf5_faults_are_explained(lab):
    with h5py.File(lab.folder / "s.h5", "w") as file:
        file.create_dataset("entry/data", data=np.arange(1000), compression="gzip")
        file.create_dataset("entry/lzf", data=np.arange(1000), compression="lzf")
        gaps = {"chunks": (1, 3), "fillvalue": 7, "compression": "gzip"}
        file.create_dataset("partial", (4, 5), "i2", **gaps)[0] = 1
        file["title"] = "a scan"
        layout = h5py.VirtualLayout((3,), "i4")
        layout[:] = h5py.VirtualSource("lost.h5", "data", (3,))
        file.create_virtual_dataset("virtual", layout)
        chunk = file["entry/data"].id.get_chunk_info(0).byte_offset

    def read_dataset(name):
        return read(lab, {"file": "s.h5", "dataset": name})

    read(lab, "s.h5").failed(2, "`dataset`", "/entry/data", "/title")
    read_dataset("entry/dat").failed(2, "s.h5", "did you mean '/entry/data'")
    read_dataset("entry/lzf").failed(2, "lzf", "HDF5_PLUGIN_PATH")
    read_dataset("title").failed(2, "text")
    read_dataset("virtual").failed(2, "lost.h5", "missing")
    lab.write("lost.h5", (lab.folder / "s.h5").read_bytes()[:1000])
    read_dataset("virtual").failed(2, "lost.h5", "truncated")
    partial = read_dataset("partial")
    assert partial.array("x").tolist() == [[value] * 5 for value in (1, 7, 7, 7)]
    assert "never written" in partial.report["warnings"][0]
    content = bytearray((lab.folder / "s.h5").read_bytes())
    content[chunk + 50] ^= 0xFF
    lab.write("s.h5", bytes(content))
    assert "HDF5-DIAG" not in read_dataset("entry/data").failed(2, "s.h5", "corrupt").stderr


def words(*numbers, size=8):
    return b"".join(number.to_bytes(size, "little") for number in numbers)


CHUNKED = {"chunks": (1000,)}
GZIP = {**CHUNKED, "compression": "gzip"}
FLOAT32_FIELDS = bytes([23, 8, 0, 23, 127])


@pytest.mark.parametrize(
    ("storage", "sound", "damaged", "code", "phrase"),
    [
        ({}, words(3000, 3000), words(2000, 3000), 2, "8000 bytes"),
        ({}, FLOAT32_FIELDS, FLOAT32_FIELDS[:-1] + b"~", 0, "unusual layout"),
        (CHUNKED, words(3000, 3000), words(3001, 3000), 2, "limit"),
        (CHUNKED, words(3000, 3000), words(2000, 3000), 0, "beyond its shape"),
        (CHUNKED, words(1000, 4, size=4), words(1001, 4, size=4), 2, "wrong size"),
        (CHUNKED, words(1000, 0), words(2000, 0), 2, "lost"),
        (GZIP, words(1000, 0), words(2000, 0), 2, "lost"),
        (GZIP, bytes(4) + words(1000, 0), words(1, size=4) + words(1000, 0), 2, "wrong size"),
        (GZIP, words(1000, 4, size=4), words(1001, 4, size=4), 2, "cannot be unpacked"),
    ],
    ids=range(9),
)
def test_damaged_hdf5_metadata_is_noticed(lab, storage, sound, damaged, code, phrase):
    with h5py.File(lab.folder / "s.h5", "w") as file:
        file.create_dataset("data", data=np.arange(1, 3001, dtype="f4"), **storage)
    lab.write("s.h5", (lab.folder / "s.h5").read_bytes().replace(sound, damaged, 1))
    outcome = read(lab, "s.h5")
    assert outcome.code == code and phrase in outcome.stderr, outcome.stderr


def test_hdf5_values_in_other_files_are_all_there_or_missed(lab):
    row = np.arange(1, 9, dtype="i4")
    lab.write("row.raw", row.tobytes())
    with h5py.File(lab.folder / "parts.h5", "w") as file:
        file["row"] = row
        file.create_dataset("half", (8,), "i4", chunks=(4,))[:4] = 1
    first = ("parts.h5", "row")
    seconds = {
        "whole": (".", "raw"),
        "absent": ("parts.h5", "gone"),
        "absent_here": (".", "gone"),
        "unwritten": ("parts.h5", "half"),
        "unmapped": None,
    }
    with h5py.File(lab.folder / "v.h5", "w", userblock_size=512) as file:
        file.create_dataset("raw", (8,), "i4", external=[("row.raw", 0, h5py.h5f.UNLIMITED)])
        for name, second in seconds.items():
            layout = h5py.VirtualLayout((2, 8), "i4")
            for k, source in enumerate(filter(None, (first, second))):
                layout[k] = h5py.VirtualSource(*source, (8,))
            file.create_virtual_dataset(name, layout)
    source = {name: {"file": "v.h5", "dataset": name} for name in ("raw", *seconds)}
    assert_reads(lab, [(source["raw"], row), (source["whole"], np.stack([row, row]))])
    for name in ("absent", "absent_here"):
        read(lab, source[name]).failed(2, "no dataset gone")
    for name in ("unwritten", "unmapped"):
        assert "never written" in read(lab, source[name]).succeeded().stderr
    lab.write("row.raw", row[:4].tobytes())
    for name in ("raw", "whole"):
        read(lab, source[name]).failed(2, "row.raw", "truncated")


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
