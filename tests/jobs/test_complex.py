"""Complex numbers and float16: in expressions, loops, files, checks and kernels."""

import h5py
import numpy as np
import pytest
import tifffile
import zarr
from harness import assert_matches
from namesakes import assert_close, assert_like_namesakes

rng = np.random.default_rng(0)
Z = rng.normal(size=(5, 7)) + 1j * rng.normal(size=(5, 7))
ARRAYS = {
    "z": Z.astype("c8"),
    "w": Z[0] * (0.5 - 1j),
    "x": rng.normal(size=(5, 7)).astype("f4"),
    "holes": np.where(np.eye(5, 7) > 0, complex(1, np.nan), Z),
    "k": np.arange(7, dtype="i2"),
    "cut": np.array([-4 + 0j, complex(-4, -0.0), 0, 1e-200 + 1e-200j, 3e200 - 4e200j]),
}


def test_arithmetic(lab, backend):
    cases = """
        (z + 2j) * (z - 1) / z[::-1] - conj(z)
        exp(1j * x) * sqrt(z) + log(z) ** 2
        angle(z) + abs(z) * z.real - (z * z).imag
        sum(z @ transpose(z), axis=0)
    """
    assert_like_namesakes(lab, cases, ARRAYS, backend)


def test_functions(lab):
    cases = """
        z * w
        z + k
        k * 1j
        x / (3 + 4j)
        -z ** -2 + z ** 0.3 + 2 ** z + z ** 0
        sin(z) + cos(z) + tan(z) + sinh(z) + cosh(z) + tanh(z)
        log10(z) + log2(z) + exp2(z) + square(z) + sign(z) + round(z, 1)
        sqrt(cut[:3])
        sqrt(cut[3:4]) + cut[3] / cut[3:4] * 1e-100
        cut[4:] / cut[4] + abs(cut[4]) / 1e200
        (z == z[0]) | (z != 1j) & isfinite(z) & ~isnan(z)
        where(x > 0, z, x)
        where(x > 0, 1j, x)
        concatenate((z, x, z * 2))
        stack([z[0], k], -1)
        z[x > 0]
        z[[0, 3], None, ::-2]
        roll(flip(reshape(z, (7, 5)), 0), 2, 1)
        pad(z, 1, constant_values=2j)
        cumsum(z, 1) - mean(z, axis=0)
        var(z, axis=1) + std(z)
        prod(z, axis=0) + cumprod(z, 1)
        prod(w, initial=2)
        nansum(holes, 0) + nanmean(holes, 0) + nanvar(holes, 0) + nanstd(holes)
        gradient(z)[1]
        zeros_like(z, dtype=float32) + ones_like(z, dtype=int32)
        diff(z, axis=0)
        gaussian_filter(real(z), 1) + 1j * gaussian_filter(imag(z), 1)
        zeros(3, complex64) + full(3, 1 + 2j) + ones((2, 1), complex)
        complex64([1, 2j, 3 - 1j])
        complex128(x)
        angle(w, deg=True) + imag(k)
        count_nonzero(z * (x > 0)) + size(z) + len(z)
        exp(2j * pi / 8)
        einsum('ij,j,kj->ik', z, w, conj(z)) + trace(z) + dot(w, w) + outer(w[:5], k[:5])
    """
    assert_like_namesakes(lab, cases, ARRAYS, "eigen", ulps=64, same_dtype=False)
    dtypes = {"z * 2.0": "c8", "z * w": "c16", "x * 1j": "c8", "k * 1j": "c16", "abs(z)": "f4"}
    stages = {f"y{k}": text for k, text in enumerate(dtypes)}
    done = lab.compute(stages, ARRAYS)
    assert [done.array(name).dtype for name in stages] == list(dtypes.values())
    assert done.stage("y0")["results"] == [{"dtype": "complex64", "shape": [5, 7]}]


@pytest.mark.parametrize(
    "expression", ["max(z)", "z < 1", "z // 2", "float32(z)", "sort(z)", "median_filter(z, 3)"]
)
def test_what_needs_an_order_refuses_them(lab, expression):
    lab.compute({"y": expression}, ARRAYS).failed(2, "complex", "abs(z)")


def test_loops_items_and_checks(lab, backend):
    job = """
        inputs: {z: z.npy}
        stages:
          turn: exp(0.1j)
          spun:
            repeat: 5
            state: {u: z, n: 0}
            update: {u: "assign(u[0], 1j) * turn", n: n + 1}
            record: {first: {value: "u[1, 1]", last: true}}
          rows: {each: {row: z}, expr: row * exp(1j * float32(index))}
        validate:
          turned: {actual: "spun.u[1:]", expected: "z[1:] * exp(0.5j)"}
          again: {cross_check: rows}
        outputs: {u.npy: spun.u, first.npy: spun.first, rows.npy: rows}
    """
    z = ARRAYS["z"]
    done = lab.run(job, arrays={"z": z}, backend=backend)
    assert_close(done.array("u")[0], np.full(7, 1j * np.exp(0.1j)), 1e-6)
    assert_close(done.array("first"), z[1, 1] * np.exp(0.1j * np.arange(6)), 1e-6)
    assert_close(done.array("rows"), z * np.exp(1j * np.arange(5))[:, None], 1e-6)
    lab.run(job.replace("0.5j", "-0.5j"), backend=backend).failed(1, "turned")
    lab.run(job.replace("u: z,", "u: real(z),")).failed(2, "complex")


def test_float16_rounds_as_numpy_does(lab, backend):
    halves = np.arange(2**16, dtype="u2").view("f2")
    exact = np.sort(halves[np.isfinite(halves)].astype("f8"))
    ties = np.append((exact[1:] + exact[:-1]) / 2, [65519.9, 65520, 1e9, -1e30, np.nan])
    wide = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    arrays = {"h": halves, "wide": wide, "narrow": wide.astype("f4")}
    stages = {"a": "float16(wide)", "b": "float16(narrow)", "c": "h * 1", "d": "flip(h)[::3]"}
    done = lab.compute(stages, arrays, backend=backend)
    with np.errstate(all="ignore"):
        expected = [wide.astype("f2"), wide.astype("f4").astype("f2"), halves.astype("f4")]
    for name, values in zip(stages, [*expected, halves[::-3]], strict=True):
        assert_matches(done.array(name), values, rtol=0)


def test_float16_stays_so_when_joined_and_compares_as_numbers(lab):
    x = ARRAYS["x"]
    job = """
        inputs: {x: x.npy}
        stages:
          h: float16(x)
          both: concatenate((stack((h, h)), h[None]))
          zero:
            source: |
              kernel void k(global const float* x, global half* y) {
                int i = get_global_id(1) * 7 + get_global_id(0);
                vstore_half(x[i] > 1 ? -0.0f : x[i] * 1.0004f, i, y);
              }
            args: {x: x, y: {out: float16, shape: shape(x)}}
            equivalent: {y: "where(x > 1, 0, x)"}
        validate:
          rounded: {actual: h, expected: x}
          again: {cross_check: zero}
        outputs: {both.npy: both}
    """
    assert_matches(lab.run(job, arrays={"x": x}).array("both"), np.stack([x.astype("f2")] * 3))
    lab.run(job.replace("1.0004f", "1.01f")).failed(1, "again")


def test_outputs_count_their_nan_and_infinite_elements(lab):
    x = np.array([1, 7e4, -np.inf, np.nan, 65504, -0.0], "f4")
    z = np.array([complex(np.nan, np.nan), complex(np.inf, np.nan), complex(1, -np.inf), 1e38j])
    stages = {"h": "float16(x)", "narrow": "complex64(z)", "wide": "z * 1"}
    files = lab.compute(stages, {"x": x, "z": z}).succeeded().report["outputs"]
    assert [(file["nan"], file["infinite"]) for file in files] == [(1, 2), (2, 1), (2, 1)]


@pytest.mark.parametrize("dtype", ["f2", "c8", "c16"])
def test_files_hold_them(lab, dtype):
    values = (Z if dtype != "f2" else Z.real).astype(dtype)
    np.save(lab.folder / "big.npy", np.asfortranarray(values.astype(">" + dtype)))
    values.tofile(lab.folder / "x.raw")
    tifffile.imwrite(lab.folder / "x.tif", values, compression="zlib")
    with h5py.File(lab.folder / "x.h5", "w") as file:
        file["x"] = values
    stored = zarr.create_array(
        lab.folder / "x.zarr", shape=(5, 7), chunks=(2, 7), dtype=dtype, fill_value=values[4, 0]
    )
    stored[:4] = values[:4]
    raw = {"file": "x.raw", "dtype": values.dtype.name, "shape": [5, 7]}
    inputs = {"a": "big.npy", "b": raw, "c": "x.tif", "d": "x.h5", "e": "x.zarr"}
    outputs = {f"{name}.npy": name for name in inputs} | {"one.npy": "a[1, 2]"}
    outputs |= {f"y.{ending}": "a" for ending in ("h5", "tif", "zarr", "npz")}
    done = lab.run({"inputs": inputs, "outputs": outputs})
    with h5py.File(done.succeeded().out / "y.h5") as file:
        found = [file["data"][...], *(done.array(name) for name in "abcd")]
    found += [tifffile.imread(done.out / "y.tif"), zarr.open_array(done.out / "y.zarr")[...]]
    for array in [*found, *np.load(done.out / "y.npz").values()]:
        assert_matches(array, values, rtol=0)
    assert_matches(done.array("one"), values[1, 2], rtol=0)
    assert_matches(done.array("e"), np.vstack([values[:4], np.full(7, values[4, 0])]), rtol=0)
    assert values.dtype.name in lab.cli("job.yaml", "--show", "a").succeeded().stdout
    table = lab.run({"inputs": inputs, "outputs": {"y.csv": "a"}})
    table.succeeded() if dtype == "f2" else table.failed(2, "real(z)")


def test_kernels_take_them_as_float2_and_half(lab):
    job = """
        inputs: {z: z.npy, x: x.npy}
        stages:
          k:
            source: |
              kernel void k(global const float2* z, global const half* h, float2 add,
                            global float2* swapped, global half* twice) {
                int i = get_global_id(1) * 7 + get_global_id(0);
                swapped[i] = z[i].yx + add;
                vstore_half(2 * vload_half(i, h), i, twice);
              }
            args:
              z: z
              h: float16(x)
              add: 1 + 2j
              swapped: {out: complex64, shape: shape(z)}
              twice: {out: float16, shape: shape(z)}
            equivalent: {swapped: 1j * conj(z) + add, twice: 2 * h}
        validate:
          same: {cross_check: k}
        outputs: {swapped.npy: k.swapped, twice.npy: k.twice}
    """
    done = lab.run(job, arrays=ARRAYS, backend="opencl-cpu")
    assert_matches(done.array("swapped"), 1j * ARRAYS["z"].conj() + (1 + 2j))
    assert_matches(done.array("twice"), 2 * ARRAYS["x"].astype("f2"), rtol=0)
