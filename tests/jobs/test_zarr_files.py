"""Zarr stores, against zarr-python."""

import json
import shutil

import numcodecs
import numpy as np
import pytest
import tifffile
import zarr
from files import DTYPES, assert_readings, assert_reads, assert_streams, noise, ramp, read, write
from harness import assert_matches
from zarr import codecs

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")

VOLUME = ramp(7, 10, 13)
TURN = codecs.TransposeCodec(order=(1, 2, 0))


def store(lab, name, values=VOLUME, **layout):
    layout.setdefault("chunks", (4, 4, 6)[: values.ndim])
    return zarr.create_array(lab.folder / name, data=values, **layout)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_every_layout_and_codec(lab):
    shards = codecs.ShardingCodec
    inner = shards(chunk_shape=(1, 3, 2), codecs=[codecs.BytesCodec(), codecs.ZstdCodec()])
    layouts = [
        {"zarr_format": 2, "compressors": compressor}
        for compressor in (
            None,
            *(
                numcodecs.Blosc(name, shuffle=k % 3)
                for k, name in enumerate(["lz4", "zstd", "zlib"])
            ),
            *(
                getattr(numcodecs, name)()
                for name in ("Zlib", "GZip", "Zstd", "LZ4", "BZ2", "LZMA")
            ),
        )
    ] + [
        {"zarr_format": 2, "order": "F", "chunk_key_encoding": {"name": "v2", "separator": "/"}},
        {"zarr_format": 2, "filters": [numcodecs.Delta("<u2"), numcodecs.Shuffle(2)]},
        {"chunk_key_encoding": {"name": "v2", "separator": "."}},
        {"chunk_key_encoding": {"name": "default", "separator": "."}},
        {"compressors": [codecs.GzipCodec(), codecs.Crc32cCodec()]},
        {"compressors": codecs.BloscCodec(shuffle="bitshuffle"), "filters": [TURN, TURN]},
        {"compressors": codecs.numcodecs.LZ4(), "filters": [codecs.numcodecs.Delta(dtype="<u2")]},
        {"serializer": codecs.BytesCodec(endian="big"), "filters": [TURN]},
        {"serializer": codecs.BytesCodec(endian="big"), "compressors": None},
        {"shards": (8, 8, 6), "filters": [TURN]},
        {"shards": {"shape": (4, 8, 12), "index_location": "start"}, "compressors": None},
        {"serializer": shards(chunk_shape=(2, 2, 3))},
        {"serializer": shards(chunk_shape=(2, 3, 2), codecs=[inner]), "chunks": (4, 6, 6)},
        {"serializer": shards(chunk_shape=(2, 2, 2)), "filters": [TURN]},
    ]
    # Chunks of whole planes are unpacked straight to their place.
    layouts += [
        {"chunks": (2, 10, 13), **layout}
        for layout in layouts
        if "shards" not in layout and not isinstance(layout.get("serializer"), shards)
    ]
    layouts.append({"chunks": (1, 10, 13), "shards": (4, 10, 13)})
    for k, layout in enumerate(layouts):
        store(lab, f"{k}.zarr", **layout)
    assert_reads(lab, [(f"{k}.zarr", VOLUME) for k in range(len(layouts))])


def test_nested_chunks_are_found_where_the_metadata_does_not_tell_of_them(lab):
    store(lab, "old.zarr", zarr_format=2, chunk_key_encoding={"name": "v2", "separator": "/"})
    store(lab, "flat.zarr", zarr_format=2)
    for name in ("old.zarr", "flat.zarr"):
        metadata = json.loads((lab.folder / name / ".zarray").read_text())
        del metadata["dimension_separator"]
        lab.write(f"{name}/.zarray", json.dumps(metadata))
    assert_reads(lab, [("old.zarr", VOLUME), ("flat.zarr", VOLUME)])


@pytest.mark.parametrize("version", [2, 3])
def test_complex_numbers_and_float16_both_ways(lab, version):
    cases = []
    for dtype, fill in {"f2": -np.inf, "c8": complex(1.5, -2), "c16": 1j}.items():
        layout = {"order": "F"} if version == 2 else {"serializer": codecs.BytesCodec(endian="big")}
        layout |= {"shape": (5, 6), "chunks": (2, 4), "zarr_format": version, "fill_value": fill}
        array = zarr.create_array(lab.folder / f"{dtype}.zarr", dtype=dtype, **layout)
        array[:3] = ramp(3, 6) * (0.25 if dtype == "f2" else 0.25 - 1j)
        cases.append((f"{dtype}.zarr", array[:].astype(dtype)))
    lab.run({"inputs": {n[:-5]: n for n, _ in cases}, "outputs": {n: n[:-5] for n, _ in cases}})
    for name, expected in cases:
        written = zarr.open_array(lab.folder / "out" / name)[:]
        np.testing.assert_array_equal(written, expected, strict=True)


def test_xarrays_fill_value_of_zero_is_missing_only_among_packed_numbers(lab):
    names = {"_ARRAY_DIMENSIONS": ["x"]}
    for name, more in {"packed": {"add_offset": 280.0}, "image": {}}.items():
        layout = {"zarr_format": 2, "fill_value": 0, "attributes": names | more}
        store(lab, f"{name}.zarr", np.int16([0, 3]), **layout)
    packed = {"file": "packed.zarr", "decode": True}
    assert_reads(lab, [(packed, [np.nan, 283]), ("image.zarr", np.int16([0, 3]))])


@pytest.mark.parametrize("version", [2, 3])
def test_every_dtype_and_rank(lab, version):
    arrays = [noise((5, 3), dtype) for dtype in DTYPES] + [np.array(2.5), np.zeros((0, 3), "i1")]
    for k, values in enumerate(arrays):
        store(lab, f"{k}.zarr", values, zarr_format=version)
    assert_reads(lab, [(f"{k}.zarr/", values) for k, values in enumerate(arrays)])


def test_what_was_never_written_is_the_fill_value(lab):
    cases = []
    for dtype, fill, layout in [
        ("u2", 7, {"shards": (8, 4)}),
        (">f4", np.nan, {"zarr_format": 2}),
        ("i4", None, {"zarr_format": 2}),
        ("f8", -np.inf, {}),
        ("u8", 2**64 - 1, {}),
        ("i8", -(2**63) + 1, {}),
        ("?", True, {}),
        ("f4", 1.5, {}),
    ]:
        name = f"{len(cases)}.zarr"
        array = zarr.create_array(
            lab.folder / name, shape=(9, 6), chunks=(4, 4), dtype=dtype, fill_value=fill, **layout
        )
        array[:3, :2] = 0 if fill else 5
        cases.append((name, array[:].astype(dtype.lstrip(">"))))
    edit(lab.folder / name / "zarr.json", fill_value="0x3fc00000")
    assert_reads(lab, cases)


@pytest.mark.parametrize("layout", [{}, {"shards": (32, 64, 32), "filters": [TURN]}], ids=str)
def test_streaming_across_chunks(lab, layout):
    values = ramp(45, 70, 90)
    store(lab, "a.zarr", values, chunks=(8, 16, 32), **layout)
    assert_streams(lab, "a.zarr", values)


@pytest.mark.parametrize(
    "layout, damage, cause",
    [
        ({}, lambda b: b[:-5], "cannot be unpacked"),
        ({}, lambda b: b"", "truncated"),
        ({}, lambda b: numcodecs.Zstd().encode(bytes(10**7)), "more than its shape"),
        ({}, lambda b: numcodecs.Zstd().encode(bytes(10)), "holds 10 bytes"),
        ({"compressors": None}, lambda b: b[:-2], "holds 190 bytes"),
        ({"compressors": codecs.Crc32cCodec()}, lambda b: b"\xff" + b[1:], "checksum"),
        ({"shards": (4, 8, 6)}, lambda b: b[:-1], "checksum"),
        ({"shards": (4, 8, 6)}, lambda b: b[:9], "shorter than its index"),
        ({"shards": {"shape": (4, 8, 6), "index_location": "start"}}, lambda b: b[:-1], "beyond"),
    ],
)
def test_a_damaged_chunk_is_named(lab, layout, damage, cause):
    store(lab, "a.zarr", **layout)
    chunk = lab.folder / "a.zarr/c/1/0/0"
    chunk.write_bytes(damage(chunk.read_bytes()))
    read(lab, "a.zarr").failed(2, "a.zarr/c/1/0/0", cause)


def test_metadata_that_cannot_be_followed_is_refused(lab):
    store(lab, "a.zarr")
    path = lab.folder / "a.zarr/zarr.json"
    sound = path.read_text()
    huge = {"name": "regular", "configuration": {"chunk_shape": [10**4] * 3}}
    for changes, cause in [
        ({"codecs": ["bytes", "zfpy"]}, "the codec 'zfpy'"),
        ({"codecs": []}, "unsound"),
        ({"data_type": "string"}, "the type string"),
        ({"data_type": 5}, "unsound"),
        ({"shape": [7, -1, 13]}, "not a list of sizes"),
        ({"chunk_grid": huge}, "the limit is"),
        ({"fill_value": 70000}, "fill value 70000"),
        ({"storage_transformers": [{"name": "x"}]}, "storage_transformers"),
        ({"offset": {"by": 3}}, "the extension 'offset'"),
        ({"zarr_format": 4}, "version is 4"),
    ]:
        path.write_text(json.dumps(json.loads(sound) | changes))
        read(lab, "a.zarr").failed(2, "a.zarr", cause)
    for text, cause in [(sound[:50], "not JSON"), ("[" * 10**6, "nested")]:
        path.write_text(text)
        read(lab, "a.zarr").failed(2, "zarr.json", cause)
    path.unlink()
    read(lab, "a.zarr").failed(2, "no zarr.json")


@pytest.mark.parametrize("version", [2, 3])
def test_groups_globs_and_packed_values(lab, version):
    group = zarr.open_group(lab.folder / "g.zarr", zarr_format=version)
    group.create_array("in/a", data=VOLUME, attributes={"note": float("nan"), "say": '"NaN\\'})
    shutil.copytree(lab.folder / "g.zarr", lab.folder / "h.zarr")
    assert_reads(lab, [("g.zarr", VOLUME), ("g.zarr/in/a", VOLUME), ("*.zarr", [VOLUME] * 2)])
    packing = {"scale_factor": 0.5, "add_offset": 1, "_FillValue": -1}
    group.create_array("t", data=np.int16([4, -1]), attributes=packing)
    read(lab, "g.zarr").failed(2, "dataset: in/a}", "dataset: t}")
    read(lab, {"file": "g.zarr", "dataset": "in/b"}).failed(2, "in/a, t")
    assert_readings(lab, {"file": "g.zarr", "dataset": "/t"}, [[3, np.nan], np.int16([4, -1])])
    group.create_array("u", data=np.float32([-9999, 2]), attributes={"_FillValue": "AAAAAICHw8A="})
    assert_reads(lab, [({"file": "g.zarr/u", "decode": True}, np.float32([np.nan, 2]))])


@pytest.mark.parametrize("version", [2, 3])
def test_an_ome_image_gives_its_full_resolution_and_scale(lab, version):
    values = ramp(3, 2, 8, 10)
    axes = [
        {"name": "t", "type": "time", "unit": "millisecond"},
        {"name": "depth", "type": "space", "unit": "nanometer"},
        *({"name": name, "type": "space", "unit": "micrometer"} for name in "yx"),
    ]

    def scaled(*scale):
        return {"coordinateTransformations": [{"type": "scale", "scale": scale}]}

    levels = [{"path": "s0", **scaled(1, 500, 0.25, 0.5)}, {"path": "s1", **scaled(1, 500, 0.5, 1)}]
    image = {"multiscales": [{"axes": axes, "datasets": levels, **scaled(100, 1, 1, 1)}]}
    root = zarr.open_group(lab.folder / "a.zarr", zarr_format=version)
    group = root.create_group("0", attributes=image if version == 2 else {"ome": image})
    group.create_array("s0", data=values)
    group.create_array("s1", data=values[..., ::2, ::2])
    inputs = {"a": {"file": "a.zarr", "axes": "ZTCYX"}, "b": "a.zarr/0/s1"}
    outputs = {"a.npy": "a", "step.npy": "spacing(a)", "coarse.npy": "spacing(b, unit='nm')"}
    outcome = lab.run({"inputs": inputs, "outputs": outputs})
    assert_matches(outcome.array("a"), values.swapaxes(0, 1)[:, :, None])
    assert_matches(outcome.array("step"), [0.5, 0.1, 1, 0.25, 0.5])
    assert_matches(outcome.array("coarse"), [0.1, 500, 500, 1000])
    read(lab, {"file": "a.zarr", "axes": "ZYX"}).failed(2, "leaves out T")
    assert "axes TZYX, spacing [0.1, 0.5, 0.5, 1] um" in lab.cli("info", "a.zarr").stdout


def test_written_arrays_and_groups(lab):
    arrays = [noise((5, 3), dtype) for dtype in DTYPES]
    arrays += [np.array(2.5), np.zeros((0, 3), "i1"), ramp(2, 1501, 1403), ramp(2_100_001)]
    outcome = write(lab, {f"{k}.zarr": values for k, values in enumerate(arrays)}).succeeded()
    assert len(outcome.report["outputs"]) == len(arrays)
    for k, values in enumerate(arrays):
        assert_matches(np.asarray(zarr.open_array(lab.out / f"{k}.zarr")[...]), values, rtol=0)

    lab.save(fä=VOLUME, fb=VOLUME + 1)
    outputs = {"g.zarr": {"in/f": "f", "sum": "sum(f)", "names": "$f"}, "$f.zarr": "f"}
    lab.run({"inputs": {"f": "f*.npy"}, "outputs": outputs}).succeeded()
    group = zarr.open_group(lab.out / "g.zarr")
    assert_matches(group["in"]["f"][:], [VOLUME + 1, VOLUME])
    assert group["sum"][()] == 2 * VOLUME.sum() + VOLUME.size
    assert list(group["names"][:]) == ["fb", "fä"]
    assert_matches(zarr.open_array(lab.out / "fä.zarr")[:], VOLUME)
    for parts in ({"../a": "1"}, {"a": "1", "a/b": "2"}, {"zarr.json": "1"}):
        lab.run({"outputs": {"g.zarr": parts}}).failed(2, "g.zarr")


def test_a_streamed_hyperstack_becomes_ome_zarr(lab):
    values = ramp(41, 2, 150, 200)
    metadata = {"axes": "ZCYX", "spacing": 1.5, "unit": "um"}
    tifffile.imwrite(
        lab.folder / "s.tif", values, imagej=True, resolution=(4, 2), metadata=metadata
    )
    job = {"inputs": {"s": {"file": "s.tif", "axes": "ZCYX"}}}
    job["outputs"] = {"s.zarr": {"data": "s + 1", "like": "s"}}
    lab.run(job, "--memory", "2M", backend="eigen").succeeded()
    group = zarr.open_group(lab.out / "s.zarr")
    assert_matches(group["0"][:], values.swapaxes(0, 1) + 1)
    assert group["0"].metadata.dimension_names == ("c", "z", "y", "x")
    space = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    steps = [{"type": "scale", "scale": [1, 1.5, 0.5, 0.25]}]
    image = {
        "axes": [{"name": "c", "type": "channel"}, *space],
        "datasets": [{"path": "0", "coordinateTransformations": steps}],
    }
    assert group.attrs["ome"] == {"version": "0.5", "multiscales": [image]}
    lab.run({"outputs": {"a.zarr": {"data": "ones((2, 3))", "axes": "TX"}}}).failed(2, "OME-Zarr")


def test_a_store_is_replaced_whole_and_only_where_it_is_ours(lab):
    def run(rows, *flags, check="true"):
        job = {"validate": {"v": check}, "outputs": {"a.zarr": f"ones(({rows}, 1100000), uint16)"}}
        return lab.run(job, *flags, backend="eigen")

    def chunks():
        return len(list((lab.out / "a.zarr/c").iterdir()))

    run(3).succeeded()
    run(1, check="false").failed(1)
    assert chunks() == 3 and (lab.out / "failed/a.zarr/zarr.json").exists()
    run(2).succeeded()
    assert chunks() == 2 and {path.name for path in lab.out.iterdir()} == {"a.zarr", "report.json"}
    zarr.open_array(lab.out / "a.zarr")[0, 0] = 9
    run(1).failed(2, "a.zarr is in the way", "--overwrite")
    run(1, "--overwrite").succeeded()
    assert chunks() == 1
    lab.cli("report", "out").succeeded()
    assert "No preview" not in (lab.out / "report.html").read_text()

    lab.run({"outputs": {"a.zarr": {"b": "arange(3)"}}}).succeeded()
    lab.run({"inputs": {"b": "out/a.zarr/b"}, "outputs": {"a.zarr": "b"}}).failed(2, "an input")


@pytest.mark.parametrize("rows", [4, 4_300_000])
def test_resume_notices_a_changed_or_lost_chunk(lab, rows):
    """Small inputs are known by their content, and large ones by their times."""
    array = store(lab, "a.zarr", np.ones(rows, "i4"), chunks=(rows // 2,), compressors=None)
    job = {"inputs": {"a": "a.zarr"}, "outputs": {"total.npy": "sum(a)"}}

    def total():
        lab.run(job, "--resume", backend="eigen").succeeded()
        return np.load(lab.out / "total.npy"), (lab.out / "total.npy").stat().st_mtime_ns

    first = total()
    assert total() == first and first[0] == rows
    array[0] = 2
    assert total()[0] == rows + 1
    (lab.folder / "a.zarr/c/0").unlink()
    assert total()[0] == rows // 2


def test_slabs_take_deep_chunks_whole(lab):
    """So each is opened, and unpacked, once."""
    values = ramp(70, 300, 400)
    store(lab, "a.zarr", values, chunks=(7, 300, 400))
    job = {"inputs": {"a": "a.zarr"}, "outputs": {"y.npy": "a + 1"}}
    trace = ("strace", "-f", "-e", "trace=openat", "-o", "opened")
    outcome = lab.run(job, "--memory", "12M", backend="eigen", under=trace)
    assert_matches(outcome.array("y"), values + 1)
    for_the_checksum = 1
    assert (lab.folder / "opened").read_text().count("a.zarr/c/3/0/0") == 1 + for_the_checksum
