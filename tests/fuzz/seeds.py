"""The inputs that each fuzz target starts from."""

import datetime
import io
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np
import openpyxl
import PIL.Image
import zarr
import zarr.codecs

TESTS = Path(__file__).resolve().parents[1]

# Over the arrays of tests/unit/ops/bench.hpp.
EXPRESSIONS = """
-f32 ** 2 // 3 % 1_000 + 1e-3 * pi / (u8 - 0x1F)
(i32 << 3 | ~i8 & u16 >> index) ^ (b != (f64 <= inf))
f32[1:-1, ::2][..., None][index, ::-1]
uint8(clip(rint(f32 * 255), 0, 255)) + int64(2 ** 62)
where(isnan(f32), sign(i16), arctan2(f64, hypot(1, erf(u8))))
reshape(transpose(f32, (1, 0)), (-1, size(u8) // 12, shape(b)[0] // 2))
roll(flip(i8, axis=0), (1, -7), axis=(0, 1))
pad(u16, ((1, 2), (0, 9)), mode="reflect")
pad(f32, 2, constant_values=nan)
concatenate((stack([u8, i8], axis=-1), stack([b, b], 2)), axis=1)
take(diff(i64, n=2, axis=1), [0, -1], axis=0)
arange(1, 13, 2, dtype=int16) * linspace(0, 1, 6, endpoint=False)
sum(u8, axis=(0, 1), dtype=uint32, keepdims=True, where=b)
std(f32, axis=0, ddof=1) / nanmean(f64) - argmax(i8, axis=0) * count_nonzero(b)
median(u16, axis=0) + percentile(f32, [5, 99.5])[1]
cumsum(sort(f32, axis=0), axis=1) * cumprod(argsort(i8), dtype=int64)[0]
interp(f64, [0, 1, 4], [2, 3, 5]) + searchsorted([1, 2, 3], i32, side="right")
histogram(f32, 16, (0, 1)) + histogram(u8, bins=16, range=(0, 256))
bincount(u8[0], 8, weights=f32[0]) + group_min(f32, u8, 8)
gaussian_filter(f32, (1.5, 0), order=0, mode="constant", cval=1, truncate=3)
median_filter(u8, 3, axes=(1,)) + uniform_filter(i16, (2, 5)) - maximum_filter(b, 4)
convolve(f64, [[0, 1, 0], [1, -4, 1], [0, 1, 0]], mode='wrap')
matmul(f32, transpose(f64)) @ i32
colormap(f32, "viridis", 0, max(f32))
"""

SWEEP = b"""
params: {n: 8, name: "a b"}
sweep: {n: [1, 2.5e1], name: [x, 'y']}
inputs:
  x: {generate: normal, shape: [n, 3], seed: 7}
  k: {generate: integers, high: 9, shape: [n]}
stages:
  y: >
    x[:, 0] + k
validate:
  again: {cross_check: y}
outputs:
  ${name}$$.h5: {y: y}
"""

TABLES = [
    b"time,signal\n0,1.5\n1,\n2,-1e-3\n3,nan\n",
    b'\xef\xbb\xbf"t; s";"signal"\r\n1;2,5\r\n2;"3,25"\r\n\r\n',
    b"# a comment\nInstrument 7\n\n  1   9007199254740993\n  2  -inf\n",
    b"a\tsignal\tnote\n1\t2\tsome text\n3\t4\t\n",
    "x,signal\n1,2\n".encode("utf-16"),
    b"1\r2\r3",
    b'"signal"\t"od"\n"1"\t0.5\tNA\n"2"\t1\t1,250.5\nEND\n',
    b"id;signal\n;(V)\n#1;1.234\n#2;1.250,5\nMean;2\n\nf;g;h\n1;2;3\n",
    b",400,450,500\n0,0.1,0.5,0.3\n1,0.2,0.6,0.4\n",
    b"signal\n\n1,5\n2\n3,25\n",
]


def npy_files() -> Iterable[bytes]:
    values = np.arange(24).reshape(2, 3, 4)
    arrays = [values.astype(code) for code in ("?", "u1", ">i2", "<f2", ">f8")]
    arrays.append(np.zeros((2, 3), [("a", ">f4", (2,))]))
    for number, array in enumerate([*arrays, values.T, values[:0], np.array(1.5)]):
        file = io.BytesIO()
        np.lib.format.write_array(file, array, version=(1 + number % 3, 0))
        yield file.getvalue()


DESCRIPTIONS = [
    b"ImageJ=1.54f\nimages=6\nchannels=2\nslices=3\nunit=micron\nspacing=2\ncf=0\nc0=1\nc1=2\n",
    b"ImageJ=1.11a\nframes=2\nslices=3\norder=zct\nfinterval=2\ncf=7\nc0=1\nc1=2\nc2=3\nc3=4\n",
    b'{"shape": [2, 1, 3, 3, 4, 1], "axes": "TCZYXS", "truncated": true}',
    b"shape=(3, 3, 4)",
    b'<OME UUID="a"><Image Name="thumbnail"><Pixels DimensionOrder="XYZCT" SizeZ="2" SizeC="1" '
    b'SizeT="2" PhysicalSizeX="2"><TiffData IFD="4" PlaneCount="2"/><TiffData FirstT="1">'
    b'<UUID FileName="b">a</UUID></TiffData></Pixels></Image><Image><Pixels '
    b'DimensionOrder="XYCTZ"><TiffData IFD="3"/></Pixels></Image></OME>',
]


def chunks() -> Iterable[bytes]:
    """Those whose framing flowrun takes apart itself, behind their number in Codec::Kind."""
    filters: dict[int, Any] = {
        6: {"compression": "lzf"},
        7: hdf5plugin.LZ4(200),
        10: hdf5plugin.Bitshuffle(64, "none"),
        11: hdf5plugin.Bitshuffle(64, "lz4"),
        12: hdf5plugin.Bitshuffle(64, "zstd"),
        13: {"fletcher32": True},
    }
    with h5py.File(io.BytesIO(), "w") as file:
        for kind, options in filters.items():
            data = file.create_dataset(None, data=np.arange(203, dtype="u2") // 16, **options)
            yield bytes([kind, 2]) + data.id.read_direct_chunk((0,))[1]


def photos() -> Iterable[bytes]:
    for mode, orientation in (("L", 6), ("RGB", 3), ("CMYK", 8)):
        image = PIL.Image.linear_gradient("L").resize((11, 9)).convert(mode)
        exif = image.getexif()
        exif[0x112] = orientation
        file = io.BytesIO()
        image.save(file, "JPEG", exif=exif, progressive=mode == "L", optimize=True)
        yield file.getvalue()


def stores() -> Iterable[bytes]:
    """An image's metadata, its array's, and the array's one chunk, with a zero byte between."""
    image = (
        b'{"zarr_format": 3, "attributes": {"ome": {"multiscales": [{"axes": [{"name": "y", '
        b'"unit": "nm"}, {"name": "x", "type": "space", "unit": "meter"}], "datasets": [{"path": '
        b'"0", "coordinateTransformations": [{"type": "scale", "scale": [2, 0.5]}]}]}]}}}'
    )
    layouts: list[dict[str, Any]] = [
        {"zarr_format": 2, "chunks": (4, 6), "order": "F", "attributes": {"add_offset": 2}},
        {"chunks": (4, 6), "filters": [zarr.codecs.TransposeCodec(order=(1, 0))]},
        {"chunks": (2, 3), "shards": (4, 6), "compressors": None, "fill_value": 7},
    ]
    for layout in layouts:
        files: dict[str, Any] = {}
        values = np.arange(20, dtype="u2").reshape(4, 5)
        zarr.create_array(files, data=values, chunk_key_encoding={"name": "v2"}, **layout)
        metadata = files.get("zarr.json") or files[".zarray"]
        yield b"\0".join([image, metadata.to_bytes(), files["0.0"].to_bytes()])


def archives() -> Iterable[bytes]:
    for save in (np.savez, np.savez_compressed):
        arrays = io.BytesIO()
        save(arrays, x=np.arange(6).reshape(2, 3))
        yield b"\0" + arrays.getvalue()
    book = openpyxl.Workbook()
    for row in (["well", "day", "v"], ["A1", datetime.date(2024, 3, 30), 1.5], ["A2", None, True]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    packed, stored = io.BytesIO(), io.BytesIO()
    book.save(packed)
    # Where the parts are not compressed, a mutation changes their XML.
    with zipfile.ZipFile(packed) as source, zipfile.ZipFile(stored, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name) if "theme" not in name else b"")
    yield from (key + file.getvalue() for key in (b"\1", b"\2") for file in (packed, stored))


SEEDS: dict[str, Callable[[], Iterable[bytes]]] = {
    "expression": lambda: EXPRESSIONS.strip().encode().splitlines(),
    "job": lambda: [
        SWEEP,
        # The target builds no graph of a job that names a file.
        (TESTS / "jobs/format1/job.yaml")
        .read_bytes()
        .replace(b"file: table.csv, column: signal", b"values: [1, 2, 3]"),
        b"inputs: {x: {file: d.raw, dtype: uint16, shape: [-1, 4], endian: big}, y: f/*.tif}\n"
        b"stages: {k: {kernel: k.cl}}",
    ],
    "codecs": chunks,
    "tiff": lambda: DESCRIPTIONS,
    "jpeg": photos,
    "zarr": stores,
    "npy": npy_files,
    "archive": archives,
    "table": lambda: [key + b"\0\0\0" + table for table in TABLES for key in (b"\0", b"\1")],
}
