"""What TIFF files say of their pages: axes, series, order and the meaning of their numbers."""

import struct
import zlib

import numpy as np
import pytest
import tifffile
from files import assert_readings, assert_reads, assert_streams, noise, ramp, read
from harness import assert_matches
from PIL import Image, ImageOps

HYPERSTACK = ramp(4, 5, 2, 6, 8)


def save_pages(path, pages, description=None, **options):
    with tifffile.TiffWriter(path) as file:
        for k, page in enumerate(pages):
            text = description.encode() if description and k == 0 else None
            file.write(page, metadata=None, description=text, **options)


def save_by_hand(path, shape, dtype, data, tags):
    """One little-endian page in one strip. `tags` maps numbers to (type, count, value)."""
    dtype = np.dtype(dtype)
    kind = {"u": 1, "i": 2, "f": 3}[dtype.kind]
    plain = {256: shape[1], 257: shape[0], 258: 8 * dtype.itemsize, 259: 1, 262: 1, 273: 8}
    plain |= {278: shape[0], 279: len(data), 339: kind}
    entries = {tag: (4, 1, value) for tag, value in plain.items()} | tags
    header = b"".join(struct.pack("<HHII", tag, *entries[tag]) for tag in sorted(entries))
    start = b"II*\0" + struct.pack("<I", 8 + len(data))
    path.write_bytes(start + data + struct.pack("<H", len(entries)) + header + bytes(4))


def ome(*images, uuid="urn:uuid:a"):
    """Each image is (its sizes along Z, C and T, its TiffData elements)."""
    body = "".join(
        f'<Image ID="Image:{k}"><Pixels ID="Pixels:{k}" DimensionOrder="XYZCT" Type="uint16" '
        f'SizeX="8" SizeY="6" SizeZ="{z}" SizeC="{c}" SizeT="{t}">{data}</Pixels></Image>'
        for k, ((z, c, t), data) in enumerate(images)
    )
    namespace = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
    return f'<?xml version="1.0"?><!-- µ --><OME xmlns="{namespace}" UUID="{uuid}">{body}</OME>'


@pytest.mark.parametrize("kind", [{"imagej": True}, {"ome": True}, {"compression": "zlib"}])
def test_a_hyperstack_gives_the_axes_that_are_asked_for(lab, kind):
    tifffile.imwrite(lab.folder / "x.tif", HYPERSTACK, metadata={"axes": "TZCYX"}, **kind)
    pages = HYPERSTACK.reshape(-1, 6, 8)
    assert_readings(lab, "x.tif", [HYPERSTACK, pages], "T=4, Z=5, C=2", "axes: TZCYX")
    tifffile.imwrite(
        lab.folder / "z.tif", HYPERSTACK[:1, :, :1], metadata={"axes": "TZCYX"}, **kind
    )
    cases = [
        ({"file": "x.tif", "axes": axes}, np.einsum("TZCYX->" + axes.upper(), HYPERSTACK))
        for axes in ("CTZYX", "tzyxc", "XYCZT")
    ]
    cases += [
        ("z.tif", HYPERSTACK[0, :, 0]),
        ({"file": "z.tif", "axes": "CZYX"}, HYPERSTACK[:1, :, 0]),
    ]
    cases += [({"file": "x*.tif", "axes": "TZCYX"}, HYPERSTACK[None])]
    assert_reads(lab, cases)
    for axes, phrase in {"TZYX": "leaves out C", "TZCYXX": "repeats X", "TZCYXK": "'K'"}.items():
        read(lab, {"file": "x.tif", "axes": axes}).failed(2, phrase, "axes: TZCYX}")


@pytest.mark.parametrize("layout", [{}, {"compression": "zlib", "tile": (64, 64)}])
def test_large_reordered_images_stream(lab, layout):
    stack = ramp(6, 2, 400, 500)
    turned = {"extratags": [(274, "H", 1, 6)], "metadata": {"axes": "ZCYX"}}
    tifffile.imwrite(lab.folder / "x.tif", stack, **layout, **turned)
    source = {"file": "x.tif", "axes": "ZYXC", "decode": True}
    assert_streams(lab, source, np.moveaxis(np.rot90(stack, -1, (2, 3)), 1, 3))


def test_axes_without_names_take_those_that_are_given(lab):
    tifffile.imwrite(lab.folder / "x.tif", HYPERSTACK[..., 0, :, :])
    expected = HYPERSTACK[:, :, 0]
    assert_readings(lab, "x.tif", [expected, expected.reshape(-1, 6, 8)], "Q=4, Q=5")
    assert_reads(lab, [({"file": "x.tif", "axes": "TYXZ"}, np.moveaxis(expected, 1, 3))])
    read(lab, {"file": "x.tif", "axes": "TZCYX"}).failed(2, "without a name")


@pytest.mark.parametrize("writing", [{}, {"metadata": None}, {"ome": True}])
def test_planes_that_may_be_frames_or_colours(lab, writing):
    frames = ramp(3, 6, 8)
    planar = {"photometric": "rgb", "planarconfig": "separate"}
    tifffile.imwrite(lab.folder / "x.tif", frames, **planar, **writing)
    colours = np.moveaxis(frames, 0, 2)
    assert_readings(lab, "x.tif", [frames, colours, colours], "frames or colours")
    tifffile.imwrite(lab.folder / "z.tif", frames, **planar, metadata={"axes": "ZYX"})
    tifffile.imwrite(lab.folder / "scan.tif", frames, **planar, metadata=None, software="Scanner")
    named = [({"file": "x.tif", "axes": axes}, frames) for axes in ("CYX", "TYX")]
    assert_reads(lab, [*named, ("z.tif", frames), ("scan.tif", colours)])


def test_ome_planes_lie_where_the_description_puts_them(lab):
    pages = ramp(8, 6, 8)
    reverse = "".join(f'<TiffData IFD="{k}" FirstT="{5 - k}"/>' for k in range(6))
    channels = '<TiffData IFD="3" PlaneCount="3"/><TiffData PlaneCount="3" FirstC="1"/>'
    save_pages(lab.folder / "reverse.tif", pages, ome(((1, 1, 6), reverse)))
    save_pages(lab.folder / "channels.tif", pages, ome(((3, 2, 1), channels)))
    save_pages(lab.folder / "extra.tif", pages, ome(((5, 1, 1), "<TiffData/>")))
    cases = [
        ("reverse.tif", pages[5::-1]),
        ({"file": "reverse.tif", "decode": False}, pages),
        ({"file": "channels.tif", "axes": "CZYX"}, np.stack([pages[3:6], pages[:3]])),
        ("extra.tif", pages[:5]),
    ]
    assert_reads(lab, cases)


@pytest.mark.parametrize(
    ("description", "phrase"),
    [
        (ome(((7, 1, 1), '<TiffData PlaneCount="7"/>')), "promises 7 pages"),
        (
            ome(((3, 1, 1), '<TiffData IFD="0"/><TiffData IFD="1"/><TiffData IFD="2"/>')),
            "one place",
        ),
        (ome(((10**9, 10**5, 1), "<TiffData/>")), "promises"),
        (ome(((3, 1, 1), '<TiffData FirstZ="3"/>')), "Z=3"),
        (ome(((3, 1, 1), "<TiffData>")), "damaged"),
        (
            ome().replace("</OME>", '<BinaryOnly MetadataFile="all.companion.ome"/></OME>'),
            "all.comp",
        ),
        ("ImageJ=1.54f\nimages=6\nslices=3\nframes=2\n", "promises 6 pages"),
        ('{"shape": [9, 6, 8]}', "promises 9 pages"),
    ],
    ids=range(8),
)
def test_a_description_that_the_pages_belie(lab, description, phrase):
    save_pages(lab.folder / "x.tif", ramp(3, 6, 8), description)
    assert_readings(lab, "x.tif", [ramp(3, 6, 8)], phrase)


def test_a_multi_file_ome_set(lab):
    stack = ramp(6, 6, 8)

    def part(name, first):
        uuid = f'<UUID FileName="{name}.tif">\n urn:uuid:{name}\n</UUID>'
        return f'<TiffData FirstZ="{first}" PlaneCount="3">{uuid}</TiffData>'

    for name, pages in {"a": stack[:3], "b": stack[3:]}.items():
        split = ((6, 1, 1), part("a", 0) + part("b", 3))
        save_pages(lab.folder / f"{name}.tif", pages, ome(split, uuid=f"urn:uuid:{name}"))
        positions = [((3, 1, 1), part(f"pos_{other}", 0)) for other in "ab"]
        save_pages(
            lab.folder / f"pos_{name}.tif", pages, ome(*positions, uuid="urn:uuid:pos_" + name)
        )
    assert_readings(lab, "b.tif", [stack, stack[3:]], "multi-file OME set", "a.tif")
    both = stack.reshape(2, 3, 6, 8)
    assert_readings(lab, {"file": "?.tif", "axes": "ZYX"}, [both], "multi-file OME set")
    assert_reads(lab, [("pos_*.tif", both), ({"file": "pos_a.tif", "series": 1}, stack[3:])])
    (lab.folder / "a.tif").unlink()
    assert_readings(lab, {"file": "b.tif", "axes": "ZYX"}, [stack[3:]], "a.tif is missing")


@pytest.mark.parametrize("is_ome", [False, True])
def test_a_second_series_is_chosen(lab, is_ome):
    first, second = ramp(5, 6, 8), ramp(2, 6, 8) * 3
    with tifffile.TiffWriter(lab.folder / "x.tif", ome=is_ome) as file:
        file.write(first, metadata={"axes": "ZYX"})
        file.write(second, metadata={"axes": "TYX"})
    assert_readings(lab, "x.tif", [first, second, np.concatenate([first, second])], "2 series")
    with tifffile.TiffWriter(lab.folder / "x.tif", ome=is_ome) as file:
        file.write(ramp(12, 16))
        file.write(HYPERSTACK, metadata={"axes": "TZCYX"})
    assert_readings(lab, "x.tif", [ramp(12, 16), HYPERSTACK], "2 series")
    read(lab, {"file": "x.tif", "series": 2}).failed(2, "no series 2")


def test_appended_frames_are_a_stack_and_thumbnails_are_left_out(lab):
    stack, small = ramp(5, 48, 64), ramp(12, 16, 3, dtype="u1")
    for frame in stack:
        tifffile.imwrite(lab.folder / "appended.tif", frame, append=True)
    save_pages(lab.folder / "last.tif", [*stack, small])
    save_pages(lab.folder / "first.tif", [stack[0, ::8, ::8], *stack])
    save_pages(lab.folder / "each.tif", [page for frame in stack for page in (frame, small)])
    for name in ("described.tif", "x.ome.tif"):
        with tifffile.TiffWriter(lab.folder / name) as file:
            file.write(stack)
            file.write(small, metadata={"Name": "thumbnail"})
    assert_reads(lab, [(path.name, stack) for path in lab.folder.glob("*.tif")])
    save_pages(lab.folder / "other.tif", [*stack, ramp(20, 10)])
    assert_readings(lab, "other.tif", [stack, ramp(20, 10)], "2 series")


def test_a_metamorph_stack(lab):
    stack = ramp(5, 6, 8)
    planes = struct.pack("<6I", 1, 2, 2460000, 1000, 2460000, 1000) * 5
    tags = {279: (4, 1, stack[0].nbytes), 33629: (5, 5, 8 + stack.nbytes)}
    save_by_hand(lab.folder / "x.stk", (6, 8), "u2", stack.tobytes() + planes, tags)
    assert_reads(lab, [("x.stk", stack)])
    save_by_hand(lab.folder / "x.stk", (6, 8), "u2", stack.tobytes(), tags | {33629: (5, 6, 8)})
    read(lab, "x.stk").failed(2, "promises 6 pages")


@pytest.mark.parametrize(
    ("settings", "values"),
    [
        ("cf=0\nc0=-32768.0\nc1=1.0", lambda x: (x - 32768).astype("i2")),
        ("cf=0\nc0=1.5\nc1=2.5E-1", lambda x: np.float32(1.5 + x / 4)),
        ("cf=1\nc0=1\nc1=2\nc2=0.5", lambda x: np.float32(1 + 2 * x + x * x / 2)),
        ("cf=22", None),
    ],
    ids=range(4),
)
def test_imagej_calibration(lab, settings, values):
    stored = noise((50, 60), "uint16")
    save_pages(lab.folder / "x.tif", [stored], f"ImageJ=1.53t\n{settings}\nvunit=Gray Value\n")
    expected = [values(stored.astype("f8")), stored] if values else [stored]
    assert_readings(lab, "x.tif", expected, "calibration")


def test_every_orientation(lab):
    stored = ramp(6, 8, 3, dtype="u1")
    cases = []
    for orientation in range(1, 9):
        name = f"{orientation}.tif"
        tifffile.imwrite(lab.folder / name, stored, extratags=[(274, "H", 1, orientation)])
        image = Image.fromarray(stored)
        image.getexif()[274] = orientation
        cases.append(({"file": name, "decode": True}, np.asarray(ImageOps.exif_transpose(image))))
    assert_reads(lab, [*cases, ("1.tif", stored)])
    assert_readings(lab, "8.tif", [cases[-1][1], stored], "orientation 8")


def test_tiles_that_are_left_out(lab):
    image = ramp(32, 30)
    for nodata, tags in {0: [], 9: [(42113, "s", 0, "9")]}.items():
        tiles = iter([image[:16, :16], None, None, image[16:, 16:]])
        options = {"shape": image.shape, "dtype": "u2", "tile": (16, 16), "extratags": tags}
        tifffile.imwrite(lab.folder / "x.tif", tiles, **options)
        image[:16, 16:] = image[16:, :16] = nodata
        assert_reads(lab, [("x.tif", image)])
    with tifffile.TiffFile(lab.folder / "x.tif", mode="r+b") as file:
        file.pages[0].tags["ImageLength"].overwrite(64)
    read(lab, "x.tif").failed(2, "truncated")


def test_predictors_under_any_compression(lab):
    def packbits(data):
        return b"".join(b"\x07" + data[k : k + 8] for k in range(0, len(data), 8))

    cases = []
    for code, compress in {1: bytes, 32773: packbits, 8: zlib.compress}.items():
        for dtype in ("uint8", "int16", "uint64", "float32", "float64"):
            image = words = noise((6, 8), dtype)
            if image.dtype.kind == "f":
                highest_first = image.byteswap().view("u1").reshape(6, 8, -1)
                words = highest_first.transpose(0, 2, 1).reshape(6, -1)
            data = compress(np.diff(words, prepend=words.dtype.type(0)).tobytes())
            tags = {259: (3, 1, code), 317: (3, 1, 3 if image.dtype.kind == "f" else 2)}
            save_by_hand(
                lab.folder / f"{len(cases)}.tif", (6, 8), dtype, data + bytes(len(data) % 2), tags
            )
            cases.append((f"{len(cases)}.tif", image))
    assert_matches(tifffile.imread(lab.folder / "6.tif"), cases[6][1])
    assert_reads(lab, cases)
