"""Reading HDF5 and netCDF files, against h5py and the filters' own plugins."""

import itertools
import subprocess
import sys

import h5py
import hdf5plugin
import numpy as np
import pytest
from files import DTYPES, assert_readings, assert_reads, assert_streams, noise, ramp, read
from harness import assert_matches

FILTERS = [
    {"compression": "lzf"},
    {"compression": "lzf", "shuffle": True, "fletcher32": True},
    hdf5plugin.LZ4(),
    hdf5plugin.LZ4(nbytes=1000),
    hdf5plugin.Zstd(),
    hdf5plugin.BZip2(),
    *(
        hdf5plugin.Blosc(name, 5, k % 3)
        for k, name in enumerate(["lz4", "zstd", "blosclz", "zlib"])
    ),
    *(hdf5plugin.Bitshuffle(n, name) for n in (0, 64) for name in ("none", "lz4", "zstd")),
]


def save(path, array, **options):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=array, **options)


def save_virtual(path, shape, parts, dtype="u2", **options):
    """`parts` lists (an index into the dataset, a source)."""
    layout = h5py.VirtualLayout(shape, dtype)
    for index, source in parts:
        layout[index] = source
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("data", layout, **options)


def source(name, *shape):
    return h5py.VirtualSource(name, "data", shape)


def as_h5py_reads(path):
    with h5py.File(path) as file:
        return file["data"][...]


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


@pytest.mark.parametrize("layout", [{}, {"libver": "v110"}, {"userblock_size": 512}])
def test_large_chunks_are_read_outside_the_library(lab, layout):
    array = noise((5, 70, 300), "float32")
    limits = [None, (None, 70, 300), (5, None, 300), (9, 200, 600)]
    options = [{}, {"compression": "gzip", "shuffle": True}, {"fletcher32": True}, {"dtype": ">f4"}]
    settings = itertools.product([(1, 70, 300), (2, 32, 256), (5, 70, 300)], limits, options)
    cases = []
    with h5py.File(lab.folder / "x.h5", "w", **layout) as file:
        for k, (chunks, limit, more) in enumerate(settings):
            file.create_dataset(str(k), data=array, chunks=chunks, maxshape=limit, **more)
            cases.append(({"file": "x.h5", "dataset": str(k)}, array))
        gaps = file.create_dataset("gaps", array.shape, "f4", chunks=(1, 70, 300), fillvalue=7)
        gaps[3] = gaps[1] = array[0]
        cases.append(({"file": "x.h5", "dataset": "gaps", "decode": False}, gaps[:]))
    assert_reads(lab, cases)
    assert_streams(lab, *cases[16])


def test_hdf5_faults_are_explained(lab):
    with h5py.File(lab.folder / "s.h5", "w") as file:
        file.create_dataset("entry/data", data=np.arange(1000), compression="gzip")
        file.create_dataset("entry/rare", data=np.arange(1000), **hdf5plugin.Blosc2())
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
    read_dataset("entry/rare").failed(2, "blosc2", "HDF5_PLUGIN_PATH")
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
    half = np.repeat(np.int32([1, 0]), 4)
    assert_readings(lab, source["unwritten"], [np.stack([row, half])], "never written")
    assert_readings(lab, source["unmapped"], [np.stack([row, 0 * row])], "from nowhere")
    lab.write("row.raw", row[:4].tobytes())
    for name in ("raw", "whole"):
        read(lab, source[name]).failed(2, "row.raw", "truncated")


def test_common_filters_need_no_plugin(lab):
    cases = []
    with h5py.File(lab.folder / "all.h5", "w") as file:
        for options in FILTERS:
            for dtype in ("u1", "u2", ">i4", "f8"):
                # One half packs well, and the other not at all.
                array = noise((3, 75, 131), np.dtype(dtype).name)
                array[:2] = ramp(2, 75, 131) // 64
                name = str(len(cases))
                file.create_dataset(name, data=array.astype(dtype), chunks=(1, 71, 129), **options)
                cases.append(({"file": "all.h5", "dataset": name}, array))
        file.create_dataset("mixed", data=ramp(50, 9) // 9, scaleoffset=0, compression="lzf")
    assert_reads(lab, [*cases, ({"file": "all.h5", "dataset": "mixed"}, ramp(50, 9) // 9)])


@pytest.mark.parametrize("options", [FILTERS[k] for k in (0, 2, 4, 6, 11)], ids=range(5))
def test_a_chunk_of_another_length_is_refused(lab, options):
    """A longer one stands for a small file that would unpack to very much."""
    with h5py.File(lab.folder / "x.h5", "w") as file:
        data = file.create_dataset("data", data=np.ones(4096, "u2"), chunks=(4096,), **options)
        streams = [data.id.read_direct_chunk((0,))[1][:-9]]
        for length in (2048, 2**22):
            other = file.create_dataset(str(length), (length,), "u2", chunks=(length,), **options)
            other[:] = 1
            streams.append(other.id.read_direct_chunk((0,))[1])
    for stream in streams:
        with h5py.File(lab.folder / "x.h5", "r+") as file:
            file["data"].id.write_direct_chunk((0,), stream)
        read(lab, {"file": "x.h5", "dataset": "data"}).failed(2, "x.h5", "cannot be unpacked")


def test_a_failed_checksum_is_refused(lab):
    save(lab.folder / "x.h5", np.arange(999, dtype="u1"), fletcher32=True)
    content = (lab.folder / "x.h5").read_bytes()
    lab.write("x.h5", content.replace(bytes([77, 78, 79]), bytes([78, 77, 79]), 1))
    read(lab, "x.h5").failed(2, "x.h5", "checksum")


@pytest.mark.parametrize("options", [{}, {"chunks": (7,)}, {"compression": "lzf"}], ids=range(3))
def test_fields_of_records_and_other_types(lab, options):
    fields = [("t", ">f8"), ("ok", "?"), ("xyz", "i2", (2, 3))]
    records = np.zeros(300, [*fields, ("note", h5py.string_dtype())])
    records["note"] = "text"
    for name in ("t", "ok", "xyz"):
        records[name] = noise(records[name].shape, records[name].dtype.name)
    cases = []
    with h5py.File(lab.folder / "x.h5", "w") as file:
        file.create_dataset("noted", data=records, **options)
        file.create_dataset("plain", data=records[["t", "ok", "xyz"]].astype(fields), **options)
        file.create_dataset("complex", data=np.arange(9) + 2j, **options)
        for name in ("noted", "plain"):
            for column, field in {"T": "t", 1: "ok", "xyz": "xyz"}.items():
                expected = records[field].astype(records[field].dtype.name)
                cases.append(({"file": "x.h5", "dataset": name, "column": column}, expected))
        for kind, dtype in [(h5py.h5t.STD_B8LE, "u1"), (h5py.h5t.STD_B32BE, ">u4")]:
            bits = h5py.h5d.create(file.id, dtype[-1].encode(), kind, h5py.h5s.create_simple((9,)))
            bits.write(h5py.h5s.ALL, h5py.h5s.ALL, ramp(9, dtype=dtype), mtype=kind)
            cases.append(({"file": "x.h5", "dataset": dtype[-1]}, ramp(9, dtype=dtype[-2:])))
        file.create_dataset("sequences", (2,), h5py.vlen_dtype("i4"))
        file.create_dataset("references", (2,), h5py.ref_dtype)
        file["float128"] = np.zeros(2, np.longdouble)
    assert_reads(lab, cases)
    whole = {"file": "x.h5", "dataset": "complex"}
    assert_reads(lab, [(whole, np.arange(9) + 2j), (whole | {"column": "i"}, np.full(9, 2.0))])
    for name in ("sequences", "references", "float128"):
        read(lab, {"file": "x.h5", "dataset": name}).failed(2, f"holds {name}")


@pytest.mark.parametrize(
    ("stored", "attributes", "values"),
    [
        (
            np.int16([4, -9, 8]),
            {"scale_factor": 0.25, "add_offset": 1.0},
            np.float64([2, -1.25, 3]),
        ),
        (
            np.int16([4, -9]),
            {"scale_factor": np.float32([0.5]), "_FillValue": -9},
            np.float32([2, np.nan]),
        ),
        (np.int64([2**62, 2**62 + 1]), {"_FillValue": 2**62 + 1}, np.float64([2**62, np.nan])),
        (np.float32([1e20, 2, 3]), {"missing_value": [1e20, 3]}, np.float32([np.nan, 2, np.nan])),
        (np.uint8([0, 255]), {"_FillValue": -1}, np.float32([0, 255])),
        (np.int8([-2, 3]), {"_Unsigned": "true"}, np.uint8([254, 3])),
    ],
    ids=range(6),
)
def test_packed_numbers_are_unpacked_or_kept_as_asked(lab, stored, attributes, values):
    stored, values = np.tile(stored, 1111), np.tile(values, 1111)
    for name in ("x.h5", "x.nc"):
        with h5py.File(lab.folder / name, "w") as file:
            file.create_dataset("data", data=stored).attrs.update(attributes)
    assert_readings(lab, "x.h5", [values, stored], *attributes)
    assert_reads(lab, [("x.nc", values), ({"file": "x.nc", "decode": False}, stored)])


def test_attributes_that_change_nothing_need_no_key(lab):
    with h5py.File(lab.folder / "x.h5", "w") as file:
        file["data"] = np.float32([1, np.nan])
        file["data"].attrs.update(scale_factor=1, add_offset=0.0, _FillValue=np.nan)
    assert_reads(lab, [("x.h5", np.float32([1, np.nan]))])


def test_netcdf_has_its_one_variable_beside_the_coordinates(lab):
    with h5py.File(lab.folder / "x.nc", "w") as file:
        file["time"] = np.arange(4.0)
        file["time"].make_scale("time")
        file.create_dataset("level", (4,), "f4", chunks=(2,), fillvalue=9.96921e36)[:2] = 5
        file["level"].dims[0].attach_scale(file["time"])
    assert_matches(read(lab, "x.nc").array("x"), np.float32([5, 5, np.nan, np.nan]))
    with h5py.File(lab.folder / "x.nc", "w") as file:
        for name in "xy":
            mark = "This is a netCDF dimension but not a netCDF variable.         2"
            file.create_dataset(name, (2,), "f4").make_scale(mark)
        file["_nc4_non_coord_x"] = ramp(2, 2)
    assert_reads(lab, [({"file": "x.nc", "dataset": "x"}, ramp(2, 2))])
    read(lab, {"file": "x.nc", "dataset": "y"}).failed(2, "'y' is a dimension")
    lab.write("x.nc", b"CDF\1" + bytes(28))
    read(lab, "x.nc").failed(2, "classic", "nccopy")


@pytest.mark.parametrize(
    "options", [{}, {"chunks": (1, 6)}, {"chunks": (1, 6), "compression": "lzf"}]
)
def test_parts_that_were_never_written(lab, options):
    with h5py.File(lab.folder / "x.h5", "w") as file:
        data = file.create_dataset("data", (4, 6), "u2", **options)
        if options:
            data[:2] = 1
    assert_readings(lab, "x.h5", [as_h5py_reads(lab.folder / "x.h5")], "never written")


def test_virtual_datasets_with_any_kind_of_mapping(lab):
    save(lab.folder / "a.h5", ramp(12, 60, 80), chunks=(1, 60, 80), **hdf5plugin.Bitshuffle())
    save(lab.folder / "b.h5", (ramp(12, 60, 80) * 2).astype(">i4"))
    save(lab.folder / "flat.h5", ramp(12 * 4800))
    a, b = source("a.h5", 12, 60, 80), source("b.h5", 12, 60, 80)
    layouts = {
        "interleaved": ((24, 60, 80), [(np.s_[::2], a), (np.s_[1::2], b)]),
        "modules": ((12, 60, 160), [(np.s_[..., :80], a), (np.s_[..., 80:], b)]),
        "pixels": (
            (12, 60, 80),
            [(np.s_[..., ::2], a[..., 1::2]), (np.s_[..., 1::2], b[..., :40])],
        ),
        "grid": ((4, 3, 60, 80), [(np.s_[:], a)]),
        "folded": ((12, 60, 80), [(np.s_[:], source("flat.h5", 12 * 4800))]),
        "overlaid": ((12, 60, 80), [(np.s_[:], a), ([1, 2, 7], b[[0, 5, 6]])]),
        "nested": ((12, 60, 80), [(np.s_[:], source("interleaved.h5", 24, 60, 80)[5:17])]),
    }
    for name, (shape, parts) in layouts.items():
        save_virtual(lab.folder / f"{name}.h5", shape, parts)
        assert_streams(lab, f"{name}.h5", as_h5py_reads(lab.folder / f"{name}.h5"))


def test_more_virtual_sources_than_open_files(lab):
    stack = ramp(150, 2, 4)
    for k, frame in enumerate(stack):
        save(lab.folder / f"f{k}.h5", frame, compression="gzip")
    save_virtual(
        lab.folder / "x.h5", stack.shape, [(k, source(f"f{k}.h5", 2, 4)) for k in range(150)]
    )
    job = {"inputs": {"x": "x.h5"}, "outputs": {"x.npy": "x"}}
    assert_matches(
        lab.run(job, backend="eigen", under=("prlimit", "--nofile=100")).array("x"), stack
    )


def test_virtual_sources_are_sought_where_the_library_seeks_them(lab):
    save(lab.folder / "store/part.h5", ramp(4, 3))
    for name, part in {"store/master": "part", "far": "part", "moved": "/gone/part"}.items():
        save_virtual(lab.folder / f"{name}.h5", (4, 3), [(np.s_[:], source(f"{part}.h5", 4, 3))])
    (lab.folder / "link.h5").symlink_to("store/master.h5")
    read(lab, "far.h5").failed(2, "part.h5", "missing")
    assert_reads(lab, [("link.h5", ramp(4, 3))])
    lab.env["HDF5_VDS_PREFIX"] = "/nowhere:${ORIGIN}/store"
    assert_reads(lab, [("far.h5", ramp(4, 3)), ("moved.h5", ramp(4, 3))])


def test_faults_of_virtual_datasets(lab):
    save(lab.folder / "part.h5", ramp(4, 3), maxshape=(None, 3))
    for whole in (source("part.h5", 6, 3), source("part.h5", 6, 3)[:6], source("part.h5", 18)[:18]):
        save_virtual(lab.folder / "x.h5", (6, 3), [(np.s_[:], whole)])
        read(lab, "x.h5").failed(2, "part.h5", "[4, 3]", "too short")
    save_virtual(lab.folder / "x.h5", (4, 3), [(np.s_[:], source("x.h5", 4, 3))])
    read(lab, "x.h5").failed(2, "its own source")
    twice = [(np.s_[:4], source("part.h5", 4, 3)), (np.s_[3:7], source("part.h5", 4, 3))]
    save_virtual(lab.folder / "x.h5", (8, 3), twice)
    assert_readings(lab, "x.h5", [as_h5py_reads(lab.folder / "x.h5")], "from nowhere")
    save_virtual(lab.folder / "x.h5", (8, 3), twice, fillvalue=9)
    assert read(lab, "x.h5").array("x")[:, 0].tolist() == [1, 4, 7, 1, 4, 7, 10, 9]
    with h5py.File(lab.folder / "part.h5", "w") as file:
        file.create_dataset("data", (8, 3), "u2", chunks=(2, 3))[:4] = 7
    save_virtual(lab.folder / "x.h5", (4, 3), [(np.s_[:], source("part.h5", 8, 3)[:4])])
    assert_reads(lab, [("x.h5", np.full((4, 3), 7, "u2"))])


def save_endless(path, names, block, source_count):
    """Each name takes `block` rows in turn, without a limit."""
    endless = h5py.h5s.UNLIMITED
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    whole = h5py.h5s.create_simple((0, 3), (endless, 3))
    part = h5py.h5s.create_simple((block, 3), (endless, 3))
    part.select_hyperslab((0, 0), (source_count, 1), (block, 1), (block, 3))
    for k, name in enumerate(names):
        whole.select_hyperslab((k * block, 0), (endless, 1), (len(names) * block, 1), (block, 3))
        properties.set_virtual(whole, name, b"data", part)
    with h5py.File(path, "w") as file:
        h5py.h5d.create(file.id, b"data", h5py.h5t.NATIVE_UINT16, whole, dcpl=properties)


def test_virtual_datasets_without_a_limit(lab):
    save_endless(lab.folder / "x.h5", [b"w0.h5", b"w1.h5"], 2, h5py.h5s.UNLIMITED)
    first, second = ramp(6, 3), ramp(5, 3) * 2
    save(lab.folder / "w0.h5", first, maxshape=(None, 3))
    save(lab.folder / "w1.h5", second, maxshape=(None, 3))
    rows = [part[k : k + 2] for k in (0, 2, 4) for part in (first, second)]
    assert_reads(lab, [("x.h5", np.concatenate(rows))])
    save(lab.folder / "w1.h5", second[:2], maxshape=(None, 3))
    assert_readings(lab, "x.h5", [as_h5py_reads(lab.folder / "x.h5")], "w1.h5 ends before")

    save_endless(lab.folder / "x.h5", [b"100%%-%b.h5"], 2, 1)
    for k, part in enumerate(np.split(first, 3)):
        save(lab.folder / f"100%-{k}.h5", part)
    assert_reads(lab, [("x.h5", first)])
    (lab.folder / "100%-1.h5").unlink()
    read(lab, "x.h5").failed(2, "100%-1.h5", "missing")


DYING_WRITER = """
import h5py, os, sys
file = h5py.File("x.h5", "w", libver=("v110", "v110"))
data = file.create_dataset("data", (0,), "i4", maxshape=(None,), chunks=(2,))
if sys.argv[1] == "swmr":
    file.swmr_mode = True
data.resize((3,))
data[:] = [1, 2, 3]
file.flush()
os._exit(0)
"""


def test_a_file_whose_writer_died(lab):
    subprocess.run([sys.executable, "-c", DYING_WRITER, "swmr"], cwd=lab.folder, check=True)
    outcome = read(lab, "x.h5")
    assert outcome.array("x").tolist() == [1, 2, 3] and "not closed" in outcome.stderr
    (lab.folder / "x.h5").unlink()
    subprocess.run([sys.executable, "-c", DYING_WRITER, "plain"], cwd=lab.folder, check=True)
    read(lab, "x.h5").failed(2, "has not closed", "h5clear")


def test_a_file_for_a_newer_library_is_read_or_called_so(lab):
    with h5py.File(lab.folder / "x.h5", "w", libver="latest") as file:
        file.create_dataset("data", data=ramp(4, 5), compression="gzip")
    outcome = read(lab, "x.h5")
    if outcome.code == 0:
        assert_matches(outcome.array("x"), ramp(4, 5))
    else:
        outcome.failed(2, "newer HDF5", "libver")
