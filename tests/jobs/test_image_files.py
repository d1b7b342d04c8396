"""TIFF and PNG files against tifffile and Pillow, in both directions."""

import struct
import zlib

import numpy as np
import pytest
import tifffile
from files import DTYPES, assert_readings, assert_reads, noise, read, write
from harness import assert_matches
from PIL import Image, ImageOps

ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]


def packed_rows(samples, depth):
    """Each row's samples at `depth` bits, high bits first, filled up to whole bytes."""
    bits = samples.reshape(len(samples), -1, 1) >> np.arange(depth)[::-1] & 1
    return np.packbits(bits.reshape(len(samples), -1).astype("u1"), axis=1)


def png(samples, depth, colour_type, interlaced=False, **chunks):
    """Pillow writes only some of PNG's kinds, so this follows the specification."""
    passes = [samples[y::dy, x::dx] for y, x, dy, dx in ADAM7] if interlaced else [samples]
    rows = b"".join(b"\0" + row.tobytes() for part in passes for row in packed_rows(part, depth))
    header = struct.pack(">2I5B", *samples.shape[1::-1], depth, colour_type, 0, 0, interlaced)
    chunks = {"IHDR": header, **chunks, "IDAT": zlib.compress(rows), "IEND": b""}
    file = b"\x89PNG\r\n\x1a\n"
    for name, data in chunks.items():
        body = name.encode() + data
        file += struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))
    return file


def retag(path, **values):
    with tifffile.TiffFile(path, mode="r+b") as file:
        for name, value in values.items():
            file.pages[0].tags[name].overwrite(value)


@pytest.mark.parametrize("interlaced", [False, True])
def test_png_of_every_colour_type_and_depth(lab, interlaced):
    cases = []

    def add(expected, *arguments, **chunks):
        lab.write(f"{len(cases)}.png", png(*arguments, interlaced, **chunks))
        cases.append((f"{len(cases)}.png", expected))

    gamma = struct.pack(">I", 100_000)
    for colour_type, channels in {0: (), 4: (2,), 2: (3,), 6: (4,)}.items():
        for depth in (8, 16):
            samples = noise((11, 13, *channels), f"uint{depth}")
            add(samples, samples, depth, colour_type, gAMA=gamma, iCCP=b"not a profile")
    for depth in (1, 2, 4, 8):
        samples = noise((11, 13), "uint8") >> (8 - depth)
        palette = noise((2**depth, 4), "uint8")
        colours, alphas = palette[:, :3].tobytes(), palette[:, 3].tobytes()
        add(samples > 0 if depth == 1 else samples, samples, depth, 0)
        add(palette[samples, :3], samples, depth, 3, PLTE=colours)
        add(palette[samples], samples, depth, 3, PLTE=colours, tRNS=alphas)
        cases.append(({"file": cases[-1][0], "decode": False}, samples))
    with Image.open(lab.folder / cases[-2][0]) as image:
        assert_matches(np.asarray(image.convert("RGBA")), cases[-2][1])
    cases.append(({"file": cases[-2][0], "axes": "CYX"}, np.moveaxis(cases[-2][1], 2, 0)))
    assert_reads(lab, cases)


def test_a_png_index_beyond_its_palette_is_not_black(lab):
    labels = np.uint8([[0, 1], [2, 1]])
    lab.write("p.png", png(labels, 8, 3, PLTE=b"rgbRGB"))
    assert_readings(lab, "p.png", [labels], "beyond its palette of 2")


def test_tiff_in_every_layout_and_dtype(lab):
    layouts = [
        {},
        {"byteorder": ">", "rowsperstrip": 7},
        {"tile": (16, 32), "bigtiff": True},
        {"compression": "zlib", "rowsperstrip": 7},
        {"compression": "zlib", "tile": (16, 16), "byteorder": ">"},
        {"compression": "lzma"},
    ]
    cases = []
    for k, dtype in enumerate(["int8", "uint16", "int32"] * 2):
        array = noise((2, 20, 37), dtype, k)
        options = {"byteorder": "<>"[k % 2], "rowsperstrip": 7, "predictor": True}
        tifffile.imwrite(lab.folder / f"steps{k}.tif", array, compression="zlib", **options)
        cases.append((f"steps{k}.tif", array))
    for k, dtype in enumerate(DTYPES * len(layouts)):
        array = noise((3, 20, 37) if k % 4 else (20, 37), dtype, k)
        options = layouts[k % len(layouts)] if dtype != "bool" else {}
        tifffile.imwrite(lab.folder / f"{k}.tif", array, photometric="minisblack", **options)
        cases.append((f"{k}.tif", array))
    colour = noise((2, 20, 37, 3), "uint16")
    for k, options in enumerate([*layouts, {"compression": "zlib", "predictor": True}]):
        tifffile.imwrite(lab.folder / f"rgb{k}.tif", colour, photometric="rgb", **options)
        planes = np.moveaxis(colour, 3, 1)
        options = {"photometric": "rgb", "planarconfig": "separate", **options}
        tifffile.imwrite(
            lab.folder / f"planar{k}.tif", planes, metadata={"axes": "TSYX"}, **options
        )
        cases += [(f"rgb{k}.tif", colour), (f"planar{k}.tif", colour)]
    assert_reads(lab, cases)


def test_tiff_as_pillow_compresses_it(lab):
    cases = []
    grey, colour = noise((40, 50), "uint16"), noise((40, 50, 3), "uint8")
    kinds = [(grey, "tiff_lzw"), (colour, "packbits"), (grey > 999, "group4"), (colour, "jpeg")]
    for array, compression in kinds:
        path = lab.folder / f"{compression}.tiff"
        Image.fromarray(array).save(path, compression=compression)
        with Image.open(path) as image:
            cases.append((path.name, np.asarray(image)))
    assert_reads(lab, cases)


def test_tiff_stacks_thumbnails_and_packed_samples(lab):
    stack = noise((2, 3, 8, 10), "uint16")
    tifffile.imwrite(lab.folder / "hyper.tif", stack, imagej=True)
    tifffile.imwrite(lab.folder / "imagej.tif", stack, imagej=True, truncate=True, byteorder=">")
    tifffile.imwrite(lab.folder / "short.tif", stack, photometric="minisblack", truncate=True)
    names = ("hyper.tif", "imagej.tif", "short.tif")
    cases = [({"file": name, "decode": False}, stack.reshape(6, 8, 10)) for name in names]
    cases += [({"file": name, "axes": "ZCYX"}, stack) for name in names]
    with tifffile.TiffWriter(lab.folder / "thumbnail.tif") as file:
        file.write(stack[0, 0, ::2, ::2], subfiletype=1)
        file.write(stack[0, 0])
    cases.append(("thumbnail.tif", stack[0, 0]))
    for depth, dtype in [(4, "u1"), (12, "u2")]:
        samples = stack[0, 0, :, :9] >> (16 - depth)
        tifffile.imwrite(lab.folder / f"{depth}.tif", packed_rows(samples, depth), metadata=None)
        retag(lab.folder / f"{depth}.tif", ImageWidth=9, BitsPerSample=depth)
        cases.append((f"{depth}.tif", samples.astype(dtype)))
    assert_reads(lab, cases)
    lab.write("imagej.tif", (lab.folder / "imagej.tif").read_bytes()[:-100])
    read(lab, "imagej.tif").failed(2, "imagej.tif", "6 pages")


def test_a_damaged_frame_is_named(lab):
    frame = noise((64, 64), "uint16") >> 12
    for name in ("f1.tif", "f2.tif", "f3.tif"):
        tifffile.imwrite(lab.folder / name, frame, compression="zlib")
    sound = (lab.folder / "f2.tif").read_bytes()
    for position in range(400, len(sound), 150):
        lab.write(
            "f2.tif", sound[:position] + bytes([sound[position] ^ 0x55]) + sound[position + 1 :]
        )
        read(lab, "f*.tif").failed(2, "f2.tif", "corrupt")
    for content in (b"", b"not an image", sound[:-1]):
        lab.write("f2.tif", content)
        read(lab, "f*.tif").failed(2, "f2.tif")
    tifffile.imwrite(lab.folder / "f2.tif", frame[1:])
    read(lab, "f*.tif").failed(2, "f2.tif", "[63, 64]")
    tifffile.imwrite(lab.folder / "f2.tif", frame, append=True)
    read(lab, "f2.tif").failed(2, "f2.tif", "2 series")
    image = png(frame, 16, 0)
    lab.write("f.png", image[:100] + bytes([image[100] ^ 1]) + image[101:])
    read(lab, "f.png").failed(2, "f.png", "corrupt")


def test_damage_that_the_libraries_only_warn_of_is_refused(lab):
    Image.fromarray(noise((16, 16), "uint8")).save(lab.folder / "j.tif", compression="jpeg")
    retag(lab.folder / "j.tif", ImageLength=32, RowsPerStrip=32)
    read(lab, "j.tif").failed(2, "j.tif", "corrupt")
    image = png(np.zeros((4, 4), "u1"), 8, 3, PLTE=b"rgb", tRNS=b"a")
    lab.write("p.png", image.replace(b"tRNSa", b"tRNSb"))
    read(lab, "p.png").failed(2, "p.png", "corrupt")


def test_png_with_more_text_than_libpng_allows_by_default(lab):
    samples = noise((4, 4), "uint8")
    lab.write("p.png", png(samples, 8, 0, tEXt=b"Comment\0" + b"x" * 9_000_000))
    assert_reads(lab, [("p.png", samples)])


def test_an_image_that_promises_too_much_is_refused(lab):
    for compression in (None, "zlib"):
        tifffile.imwrite(lab.folder / "vast.tif", noise((8, 8), "uint8"), compression=compression)
        retag(lab.folder / "vast.tif", ImageWidth=10**6, ImageLength=10**6, RowsPerStrip=10**6)
        read(lab, "vast.tif").failed(2, "vast.tif", "truncated")
    header = struct.pack(">2I5B", 10**6, 10**6, 8, 0, 0, 0, 0)
    lab.write("vast.png", png(noise((8, 8), "uint8"), 8, 0, IHDR=header))
    read(lab, "vast.png").failed(2, "vast.png", "truncated")


def test_written_images_open_elsewhere(lab):
    shapes = [(9, 11), (1, 9, 11), (5, 9, 11), (9, 11, 3), (9, 11, 4), (2, 9, 11, 3), (2, 9, 11, 2)]
    tiffs = {f"{d}-{k}.tif": noise(shape, d) for d in DTYPES for k, shape in enumerate(shapes)}
    tiffs["strips.tif"] = noise((700, 900), "float32")
    pictures = {f"{n}.png": noise((9, 11, n), "uint8") for n in (2, 3, 4)}
    pictures |= {f"{dtype}.png": noise((9, 11), dtype) for dtype in ("uint8", "uint16")}
    out = write(lab, tiffs | pictures).succeeded().out
    for name, array in tiffs.items():
        assert_matches(tifffile.imread(out / name), array, rtol=0, what=name)
    for name in ("uint8-3.tif", "uint8-4.tif", "uint16-0.tif", "float32-0.tif", "bool-0.tif"):
        pictures[name] = tiffs[name]
    for name, array in pictures.items():
        with Image.open(out / name) as image:
            np.testing.assert_array_equal(np.asarray(image), array, err_msg=name)


def photo(lab, name, mode="RGB", orientation=1, **options):
    """Returns the pixels that Pillow reads, as they are stored and upright."""
    image = Image.fromarray(np.uint8(np.indices((40, 50, 3)).sum(0) * 2)).convert(mode)
    exif = image.getexif()
    exif[0x112] = orientation
    image.save(lab.folder / name, exif=exif, **options)
    with Image.open(lab.folder / name) as saved:
        return np.asarray(saved), np.asarray(ImageOps.exif_transpose(saved))


def test_jpeg_is_read_upright(lab):
    cases = {}
    for k in range(1, 9):
        mode = ("L", "RGB", "CMYK")[k % 3]
        stored, upright = photo(lab, f"{k}.JPG", mode, k, progressive=k % 2, subsampling=k % 3)
        cases |= {f"a{k}": (f"{k}.JPG", upright)}
    cases["stored"] = ({"file": "8.JPG", "decode": False, "axes": "CYX"}, stored.transpose(2, 0, 1))
    inputs = {name: source for name, (source, _) in cases.items()}
    outcome = lab.run({"inputs": inputs, "outputs": {f"{name}.npy": name for name in cases}})
    for name, (_, expected) in cases.items():
        assert (outcome.array(name).dtype, outcome.array(name).shape) == ("uint8", expected.shape)
        np.testing.assert_allclose(outcome.array(name).astype(int), expected, atol=2, err_msg=name)


def test_a_damaged_jpeg_gets_no_made_up_pixels(lab):
    photo(lab, "a.jpg")
    sound = (lab.folder / "a.jpg").read_bytes()
    size = sound.index(b"\xff\xc0") + 5
    for damaged, cause in [
        (sound[:-100], "truncated"),
        (sound[:-100] + sound[-2:], "corrupt"),
        (sound[:size] + b"\xf0\x00\xf0\x00" + sound[size + 4 :], "cannot hold 61440 x 61440"),
        (sound[: size - 1] + b"\x0c" + sound[size:], "8 bits"),
        (b"text", "not a JPEG"),
    ]:
        lab.write("a.jpg", damaged)
        read(lab, "a.jpg").failed(2, "a.jpg", cause)
    lab.run({"outputs": {"a.jpg": "zeros((8, 8), uint8)"}}).failed(2, "only reads JPEG")
