"""Transforms, recursive filters, small systems, fits and tomography, with their peers."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.fft
import scipy.signal
from cpu_peers import median_ms
from gpu_peers import cupy
from peers import Peer, Timing, Trial
from workloads import FLOATS, MORE_FLOATS, Shape, Sizes, Stream, Workload, table

ABOVE_ONE = Stream("uniform", "float32", 9, 1, 2)
HOST = SimpleNamespace(np=np, fft=scipy.fft, signal=scipy.signal)
PASSES = 20


# Each takes the libraries first: HOST, or CuPy's.
def rfft2(on: Any, a: Any) -> Any:
    return on.fft.rfft2(a)


def rfft(on: Any, a: Any) -> Any:
    return on.fft.rfft(a)


def mean_power(on: Any, a: Any) -> Any:
    window = on.np.hanning(a.shape[1]).astype(a.dtype)
    return (abs(on.fft.rfft(a * window)) ** 2).mean(0, dtype=np.float64)


def richardson_lucy(on: Any, a: Any, k: Any) -> Any:
    fft, u = on.fft, a
    h = fft.rfft2(k / k.sum(), a.shape)
    for _ in range(PASSES):
        u = u * fft.irfft2(fft.rfft2(a / fft.irfft2(fft.rfft2(u) * h)) * h.conj())
    return u


def low_passed(on: Any, a: Any) -> Any:
    sections = scipy.signal.butter(4, 0.1, output="sos")
    return on.signal.sosfiltfilt(on.np.asarray(sections, a.dtype), a)


def solved(on: Any, a: Any, b: Any) -> Any:
    return on.np.linalg.solve(a + 6 * on.np.eye(6, dtype=a.dtype), b)


def gauss_newton(on: Any, p: Any, noise: Any) -> Any:
    xp = on.np
    t = xp.linspace(0, 5, noise.shape[1], dtype=p.dtype)
    curves = p[:, :1] * xp.exp(-t / p[:, 1:2]) + p[:, 2:] + 0.01 * noise
    found = xp.full_like(p, 1.5)
    for _ in range(8):
        a, tau, b = found.T[:, :, None]
        decay = xp.exp(-t / tau)
        slopes = xp.stack([decay, a * decay * t / tau**2, xp.ones_like(decay)], 1)
        left = slopes @ (curves - a * decay - b)[:, :, None]
        found += xp.linalg.solve(slopes @ slopes.transpose(0, 2, 1), left)[:, :, 0]
    return found


def back_projected(_: Any, a: Any) -> Any:
    from skimage.transform import iradon

    return iradon(a)


def workload(
    expression: str, program: Callable[..., Any], result: Shape, /, **inputs: tuple[Stream, Shape]
) -> Workload:
    def oracle(*arrays: Any) -> Any:
        return program(HOST, *(array.astype(np.float64) for array in arrays))

    sizes = "×".join(map(str, next(iter(inputs.values()))[1]))
    name = f"{expression}, {sizes} float32"
    return Workload(name, inputs, {"expr": expression}, oracle, result, "float32", error=1e-5)


def transform(program: Callable[..., Any], shape: Shape) -> Workload:
    half = (*shape[:-1], shape[-1] // 2 + 1)
    real = workload(f"{program.__name__}(a)", program, half, a=(FLOATS, shape))
    return replace(real, dtype="complex64")


def fft2(sizes: Sizes) -> Iterator[Workload]:
    yield transform(rfft2, (sizes.frames[0] // 2, *sizes.frames[1:]))


def fft_rows(sizes: Sizes) -> Iterator[Workload]:
    yield transform(rfft, table(sizes.elements, 4096))
    yield transform(rfft, table(sizes.elements, 1000))


def fft_prime(sizes: Sizes) -> Iterator[Workload]:
    yield transform(rfft, table(sizes.elements // 4, 2003))


def spectra(sizes: Sizes) -> Iterator[Workload]:
    power = "mean(abs(rfft(a * float32(hanning(1024)))) ** 2, axis=0)"
    case = workload(power, mean_power, (513,), a=(FLOATS, table(sizes.elements, 1024)))
    yield replace(case, halo=None)


def deconvolution(sizes: Sizes) -> Iterator[Workload]:
    shape = (sizes.side // 2,) * 2
    title = f"{PASSES} passes of Richardson-Lucy"
    case = workload(title, richardson_lucy, shape, a=(ABOVE_ONE, shape), k=(FLOATS, (31, 31)))
    loop = {
        "repeat": PASSES,
        "state": {"u": "a"},
        "stages": {"h": "rfft2(k / sum(k), shape(a))"},
        "update": {"u": "u * irfft2(rfft2(a / irfft2(rfft2(u) * h)) * conj(h))"},
    }
    yield replace(case, stage=loop, halo=None, passes=PASSES, error=1e-4)


def low_pass(sizes: Sizes) -> Iterator[Workload]:
    for shape in ((384, sizes.elements // 896 + 20), (1, sizes.elements // 4)):
        yield workload("sosfiltfilt(butter(4, 0.1), a)", low_passed, shape, a=(FLOATS, shape))


def small_systems(sizes: Sizes) -> Iterator[Workload]:
    count = sizes.elements // 256
    sides = {"a": (FLOATS, (count, 6, 6)), "b": (MORE_FLOATS, (count, 6, 1))}
    case = workload("solve(a + 6 * float32(eye(6)), b)", solved, (count, 6, 1), **sides)
    yield replace(case, halo=None)


def decay_fits(sizes: Sizes) -> Iterator[Workload]:
    count = sizes.elements // 256
    inputs = {"p": (ABOVE_ONE, (count, 3)), "noise": (FLOATS, (count, 64))}
    times = "float32(linspace(0, 5, 64))"
    curves = f"decay({times}, p[:, :1], p[:, 1:2], p[:, 2:]) + 0.01 * noise"
    yield replace(
        workload("curve_fit of decays, 64 points each", gauss_newton, (count, 3), **inputs),
        stage={"expr": f"curve_fit(decay, {times}, {curves}, [1.5, 1.5, 1.5]).popt"},
        functions={"decay(t, a, tau, b)": "a * exp(-t / tau) + b"},
        halo=None,
        error=1e-3,
    )


def iradon(sizes: Sizes) -> Iterator[Workload]:
    side = min(sizes.side // 2, 1024)
    case = workload("iradon(a)", back_projected, (side, side), a=(FLOATS, (side, side * 45 // 64)))
    yield replace(case, halo=None, error=1e-3)


def on_host(program: Callable[..., Any]) -> Callable[[Trial], Timing]:
    def timed(trial: Trial) -> Timing:
        with scipy.fft.set_workers(-1):
            return Timing(median_ms(functools.partial(program, HOST, *trial.inputs), trial.runs))

    return timed


def on_gpu(program: Callable[..., Any]) -> Callable[[Trial], Timing]:
    def call(cp: Any, *inputs: Any) -> Any:
        from cupyx.scipy import fft, signal

        return program(SimpleNamespace(np=cp, fft=fft, signal=signal), *inputs)

    return cupy(call)


# The workloads, the peers' program, and the targets on a CPU and on a GPU.
PROGRAMS: dict[str, tuple[Callable[[Sizes], Iterator[Workload]], Any, float, float]] = {
    "fft2": (fft2, rfft2, 1, 1.2),
    "fft-rows": (fft_rows, rfft, 1, 1.1),
    "fft-prime": (fft_prime, rfft, 1, 1.5),
    "spectra": (spectra, mean_power, 0.4, 0.4),
    "deconvolution": (deconvolution, richardson_lucy, 0.6, 0.7),
    "low-pass": (low_pass, low_passed, 0.3, 0.2),
    "small-systems": (small_systems, solved, 0.3, 0.2),
    "decay-fits": (decay_fits, gauss_newton, 0.5, 0.2),
}
FAMILIES = {name: row[0] for name, row in PROGRAMS.items()} | {"iradon": iradon}
IRADON_PEERS = {"iradon": [Peer("scikit-image", on_host(back_projected), 0.05)]}
CPU_PEERS = {
    name: [Peer("NumPy and SciPy", on_host(program), target)]
    for name, (_, program, target, _) in PROGRAMS.items()
} | IRADON_PEERS
GPU_PEERS = {
    name: [Peer("CuPy", on_gpu(program), target)]
    for name, (_, program, _, target) in PROGRAMS.items()
} | IRADON_PEERS
