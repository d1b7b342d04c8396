"""The workloads and their neighbours: what flowrun is asked, and how NumPy or SciPy answers."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

Shape = tuple[int, ...]
SCRIPTS = Path(__file__).resolve().parent / "scripts"


@dataclass(frozen=True)
class Sizes:
    elements: int
    prime: int
    frames: Shape
    gaussian_side: int
    side: int
    passes: int


GPU_SIZES = Sizes(2**28, 268_435_399, (64, 2048, 2048), 16384, 8192, 100)
CPU_SIZES = Sizes(2**26, 67_108_859, (16, 2048, 2048), 8192, 2048, 100)
TOY_SIZES = Sizes(2**14, 16_381, (4, 32, 32), 128, 64, 5)


@dataclass(frozen=True)
class Stream:
    """A seeded generator. Any shape takes its values from the start of the same sequence."""

    generate: str
    dtype: str
    seed: int
    low: int = 0
    high: int = 1


FLOATS = Stream("uniform", "float32", 1)
MORE_FLOATS = Stream("uniform", "float32", 2)
DOUBLES = Stream("uniform", "float64", 3)
COUNTS = Stream("integers", "uint16", 4, 1000, 3000)
SMALL_INTEGERS = Stream("integers", "int32", 5, 0, 4)
KEYS = Stream("integers", "uint32", 6, 0, 2**32)
DARK = Stream("uniform", "float32", 7, 90, 110)
FLAT = Stream("uniform", "float32", 8, 3500, 4500)
# Masks that NumPy makes: blobs of some 200 elements, and the worst cases of label and distance.
BLOBS, CHECKS, SERPENT, SPECK = (
    Stream(name, "bool", 9) for name in ("blobs", "checks", "serpent", "speck")
)


@functools.cache
def mask_of(stream: Stream, shape: Shape) -> Any:
    if stream == BLOBS:
        noise = np.random.default_rng(stream.seed).standard_normal(shape, np.float32)
        smooth = ndimage.gaussian_filter(noise, 3)
        return smooth > 0.53 * smooth.std()
    mask = np.ones(shape, bool)
    if stream == CHECKS:
        mask[::2, ::2] = mask[1::2, 1::2] = False
    elif stream == SERPENT:
        mask[1::4, :-1] = mask[3::4, 1:] = False
    else:
        mask[shape[0] // 3, shape[1] // 3] = False
    return mask


@dataclass(frozen=True)
class Workload:
    name: str
    inputs: dict[str, tuple[Stream, Shape]]
    stage: dict[str, Any]
    oracle: Callable[..., Any]
    shape: Shape  # of the result
    dtype: str
    # How far a result depends on other indices of axis 0, or None for all of them.
    halo: int | None = 0
    operations_per_element: float = 1
    passes: int = 1
    literals: dict[str, Any] = field(default_factory=dict)
    functions: dict[str, str] = field(default_factory=dict)
    # Where set, the error allowed in every element, as a share of the largest.
    error: float = 0

    @property
    def least_bytes(self) -> int:
        """Each input read once and the result written once, in every pass."""
        arrays = [(stream.dtype, shape) for stream, shape in self.inputs.values()]
        arrays.append((self.dtype, self.shape))
        return self.passes * sum(np.dtype(t).itemsize * math.prod(shape) for t, shape in arrays)

    @property
    def operations(self) -> float:
        largest = max(math.prod(shape) for _, shape in self.inputs.values())
        return self.passes * largest * self.operations_per_element


def on_one_array(
    expression: str, oracle: Callable[..., Any], stream: Stream, shape: Shape, /, **changes: Any
) -> Workload:
    name = f"{expression}, {'×'.join(map(str, shape))} {stream.dtype}"
    inputs = {"a": (stream, shape)}
    plain = Workload(name, inputs, {"expr": expression}, oracle, shape, stream.dtype)
    return replace(plain, **changes)


def table(elements: int, columns: int) -> Shape:
    return (elements // columns, columns)


def add(sizes: Sizes) -> Iterator[Workload]:
    def case(a: Shape, b: Shape, first: Stream = FLOATS, second: Stream = MORE_FLOATS) -> Workload:
        return on_one_array("a + b", np.add, first, a, inputs={"a": (first, a), "b": (second, b)})

    n = sizes.elements
    yield case((n,), (n,))
    yield case((sizes.prime,), (sizes.prime,))
    yield case(table(n, 3), (3,))
    yield case((n,), (n,), COUNTS, COUNTS)


def total(sizes: Sizes) -> Iterator[Workload]:
    def case(shape: Shape, axis: int | None, stream: Stream = FLOATS) -> Workload:
        return on_one_array(
            "sum(a)" if axis is None else f"sum(a, axis={axis})",
            lambda a: a.sum(axis, dtype=np.float64),
            stream,
            shape,
            shape=() if axis is None else shape[:axis] + shape[axis + 1 :],
            halo=0 if axis == 1 else None,
        )

    n = sizes.elements
    yield case((n,), None)
    yield case((n // 2,), None, DOUBLES)
    yield case(table(n, sizes.side + 1), 0)
    yield case(table(n, sizes.side + 1), 1)
    yield case(table(n, 3), 0)


def block_std(sizes: Sizes) -> Iterator[Workload]:
    def case(block: int, stream: Stream = FLOATS, elements: int = sizes.elements) -> Workload:
        rows = elements // block
        return on_one_array(
            f"std(reshape(a, (-1, {block})), axis=1, ddof=1)",
            lambda a: a.reshape(-1, block).std(axis=1, ddof=1, dtype=np.float64),
            stream,
            (rows * block,),
            shape=(rows,),
        )

    yield case(64)
    yield case(37)
    yield case(1000)
    yield case(64, DOUBLES, sizes.elements // 2)


def flat_field(sizes: Sizes) -> Iterator[Workload]:
    frames, height, width = sizes.frames
    for shape in (
        sizes.frames,
        (frames, height - 9, width - 5),
        (frames * 16, height // 4, width // 4),
    ):
        yield on_one_array(
            "-log((raw - dark) / (flat - dark))",
            lambda raw, dark, flat: -np.log((raw - dark) / (flat - dark)),
            COUNTS,
            shape,
            inputs={"raw": (COUNTS, shape), "dark": (DARK, shape[1:]), "flat": (FLAT, shape[1:])},
            dtype="float32",
        )


def cumsum(sizes: Sizes) -> Iterator[Workload]:
    def case(shape: Shape, axis: int) -> Workload:
        return on_one_array(
            f"cumsum(a, axis={axis}, dtype=int32)",
            lambda a: a.cumsum(axis, dtype=np.int32),
            SMALL_INTEGERS,
            shape,
            halo=0 if axis == 1 else None,
        )

    n = sizes.elements
    yield case((n,), 0)
    yield case(table(n, sizes.side + 1), 0)
    yield case(table(n, sizes.side + 1), 1)
    yield on_one_array(
        "cumsum(a)", lambda a: a.cumsum(dtype=np.float64), FLOATS, (sizes.prime,), halo=None
    )


def histogram(sizes: Sizes) -> Iterator[Workload]:
    def case(bins: int, stream: Stream = FLOATS) -> Workload:
        limits = (stream.low, stream.high)
        return on_one_array(
            f"histogram(a, {bins}, {limits})",
            lambda a: np.histogram(a, bins, limits)[0],
            stream,
            (sizes.elements,),
            shape=(bins,),
            dtype="int64",
            halo=None,
        )

    yield case(256)
    yield case(10)
    yield case(4001)
    yield case(100, COUNTS)


def gaussian(sizes: Sizes) -> Iterator[Workload]:
    def case(shape: Shape, sigma: float, axes: Shape | None = None) -> Workload:
        radius = int(4 * sigma + 0.5)
        sigmas = [sigma if axes is None or axis in axes else 0 for axis in range(len(shape))]
        return on_one_array(
            f"gaussian_filter(a, {sigma}{f', axes={axes}' if axes else ''})",
            lambda a: ndimage.gaussian_filter(a, sigmas),
            FLOATS,
            shape,
            halo=radius if sigmas[0] else 0,
            operations_per_element=np.count_nonzero(sigmas) * (2 * radius + 1),
        )

    side = sizes.gaussian_side
    yield case((side, side), 2.0)
    yield case((side - 3, side - 1), 1.0)
    yield case((side, side), 5.0)
    yield case((side * side // 100, 100), 2.0)
    yield case((side // 2, side // 2, 3), 2.0, (0, 1))
    yield case((64, side // 8, side // 8), 2.0, (1, 2))
    yield case((side // 16, side // 32, 512), 2.0)


def median(sizes: Sizes) -> Iterator[Workload]:
    def case(shape: Shape, size: int, stream: Stream = FLOATS) -> Workload:
        return on_one_array(
            f"median_filter(a, {size})",
            lambda a: ndimage.median_filter(a, size),
            stream,
            shape,
            halo=size // 2,
            operations_per_element=size**2 * math.log2(size**2),  # comparisons
        )

    side = sizes.side
    yield case((side, side), 3)
    yield case((side - 3, side - 1), 3, COUNTS)
    yield case((side, side), 5)
    yield case((side // 2, side // 2), 15, COUNTS)


def diffused(a: Any, passes: int) -> Any:
    for _ in range(passes):
        u = np.pad(a, 1, mode="edge")
        a = a + 0.2 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * a)
    return a


def heat(sizes: Sizes) -> Iterator[Workload]:
    loop = {
        "repeat": sizes.passes,
        "state": {"u": "a"},
        "stages": {"next": 'u + 0.2 * convolve(u, laplace, mode="nearest")'},
        "update": {"u": "next"},
    }
    laplace = {"values": [[0, 1, 0], [1, -4, 1], [0, 1, 0]], "dtype": "float32"}
    for shape in ((sizes.side, sizes.side), (sizes.side * 4 - 1, sizes.side // 4 - 1)):
        yield on_one_array(
            f"{sizes.passes} passes of heat diffusion",
            lambda a: diffused(a, sizes.passes),
            FLOATS,
            shape,
            stage=loop,
            literals={"laplace": laplace},
            halo=sizes.passes,
            passes=sizes.passes,
        )


def sort(sizes: Sizes) -> Iterator[Workload]:
    yield on_one_array("sort(a)", np.sort, KEYS, (sizes.elements,), halo=None)
    yield on_one_array("sort(a)", np.sort, FLOATS, (sizes.prime,), halo=None)
    yield on_one_array("sort(a)", np.sort, FLOATS, table(sizes.elements, 1000))


def on_mask(
    expression: str, oracle: Callable[..., Any], stream: Stream, shape: Shape, dtype: str
) -> Workload:
    name = f"{expression}, {'×'.join(map(str, shape))} {stream.generate}"
    return on_one_array(expression, oracle, stream, shape, name=name, dtype=dtype, halo=None)


def cube(side: int) -> Shape:
    return (round(side ** (2 / 3)),) * 3


def label(sizes: Sizes) -> Iterator[Workload]:
    def case(stream: Stream, shape: Shape = (sizes.side, sizes.side)) -> Workload:
        return on_mask("label(a)", lambda a: ndimage.label(a)[0], stream, shape, "int32")

    yield from (case(BLOBS), case(BLOBS, cube(sizes.side)), case(SERPENT), case(CHECKS))


def distance(sizes: Sizes) -> Iterator[Workload]:
    def case(stream: Stream, shape: Shape = (sizes.side, sizes.side)) -> Workload:
        function = ndimage.distance_transform_edt
        return on_mask("distance_transform_edt(a)", function, stream, shape, "float64")

    yield from (case(BLOBS), case(BLOBS, cube(sizes.side)), case(SPECK))


def means_by_label(arrays: Any, images: Any, mask: Any, a: Any) -> Any:
    """With NumPy and SciPy, or with CuPy's two namesakes."""
    labels = images.label(mask)[0].ravel()
    return (arrays.bincount(labels, a.ravel()) / arrays.bincount(labels))[1:]


def region_means(sizes: Sizes) -> Iterator[Workload]:
    shape = (sizes.side, sizes.side)
    yield Workload(
        f"the mean of each object, {sizes.side}×{sizes.side} blobs",
        {"m": (BLOBS, shape), "a": (FLOATS, shape)},
        {"expr": "regionprops_table(label(m), a, ['intensity_mean']).intensity_mean"},
        functools.partial(means_by_label, np, ndimage),
        (ndimage.label(mask_of(BLOBS, shape))[1],),
        "float64",
        halo=None,
    )


def rotate(sizes: Sizes) -> Iterator[Workload]:
    for order in (3, 1):
        turned = functools.partial(ndimage.rotate, angle=17, reshape=False, order=order)
        expression = f"rotate(a, 17, reshape=False, order={order})"
        yield on_one_array(expression, turned, FLOATS, (sizes.side, sizes.side), halo=None)


def zoom(sizes: Sizes) -> Iterator[Workload]:
    for shape, order in (((sizes.side // 32 + 1,) * 3, 1), ((sizes.side // 2,) * 2, 3)):
        yield on_one_array(
            f"zoom(a, 2, order={order})",
            # The mode spares SciPy a last element that rounds to just outside.
            functools.partial(ndimage.zoom, zoom=2, order=order, mode="mirror"),
            FLOATS,
            shape,
            shape=tuple(2 * length for length in shape),
            halo=None,
        )


def prime_kernel(sizes: Sizes) -> Iterator[Workload]:
    shape = (sizes.prime,)
    stage = {
        "kernel": str(SCRIPTS / "add.cl"),
        "args": {"a": "a", "b": "b", "sum": {"out": "float32", "shape": shape}},
    }
    inputs = {"a": (FLOATS, shape), "b": (MORE_FLOATS, shape)}
    yield on_one_array("a user's add kernel", np.add, FLOATS, shape, stage=stage, inputs=inputs)


# Each gives its workload first, then the neighbours.
FAMILIES = {
    "add": add,
    "sum": total,
    "block-std": block_std,
    "flat-field": flat_field,
    "cumsum": cumsum,
    "histogram": histogram,
    "gaussian": gaussian,
    "median": median,
    "heat": heat,
    "sort": sort,
    "label": label,
    "distance": distance,
    "region-means": region_means,
    "rotate": rotate,
    "zoom": zoom,
    "prime-kernel": prime_kernel,
}
