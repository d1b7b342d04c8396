"""Fourier transforms, convolution by way of them, registration and tomography."""

import numpy as np
import pytest
import scipy.fft
import scipy.ndimage
from namesakes import assert_close, assert_like_namesakes, namesake, without_pocl
from oracle import lines

rng = np.random.default_rng(1)
PICTURE = scipy.ndimage.gaussian_filter(rng.random((48, 48), "f4"), 1)
ARRAYS = {
    "x": rng.standard_normal((6, 20, 37), "f4"),
    "z": rng.normal(size=(9, 12)) + 1j * rng.normal(size=(9, 12)),
    "s": rng.standard_normal(20_000),
    "k": rng.random((4, 7), "f4"),
    "p": PICTURE,
    "moved": scipy.ndimage.shift(PICTURE, (3.3, -5.6), mode="grid-wrap"),
    "disc": PICTURE * (np.hypot(*np.ogrid[-24:24, -24:24]) < 21),
    "sino": rng.random((41, 30)),
}


@without_pocl
def test_each_way_to_transform(lab, backend):
    cases = """
        irfft2(rfft2(x[..., :36]) * 1j)
        fft(x)
        abs(rfft(s)) ** 2
    """
    assert_like_namesakes(lab, cases, ARRAYS, backend)


def test_arguments(lab):
    cases = """
        rfft(x)
        irfft(x, 37, axis=1)
        irfft(z, 74)
        irfft(z, 1, norm='ortho')
        irfft(z, 2)
        irfft(s * (1 + 2j), 30000)
        irfft(s[:9] * 1j + 1, 10000, norm='forward')
        rfft(s[:9999], 16384)
        rfft(reshape(s, (10000, 2)), axis=0)
        irfft(reshape(s * (1 - 1j), (10000, 2)), 10000, axis=0)
        ifft(s, 8191)
        fft(z, 1, 0, 'forward')
        fft2(z, (5, 16))
        ifft2(x, axes=(0, 2), norm='ortho')
        fftn(x, (4, -1))
        rfftn(x, s=(9, 6), axes=(1, 0))
        irfftn(z, s=(7, 11), axes=(1, 0))
        irfft2(z)
        ifftn(x[:, :1])
        fft(x[:0])
        fft(arange(12))
        fftshift(x, 2) + ifftshift(x)
        fftshift(z)
        fftfreq(7, 0.5) + fftfreq(8)[:7] + rfftfreq(13, 2)
        fftconvolve(p, k)
        fftconvolve(k, p, 'same')
        fftconvolve(k, p, 'valid')
        fftconvolve(x, k[None], 'same', axes=(1, 2))
        fftconvolve(z, z[:3, :1], 'valid')
        fftconvolve(s, s[:100], 'same')
        fftconvolve(x[:1], x, 'same', axes=2)
    """
    assert_like_namesakes(lab, cases, ARRAYS, "eigen", ulps=32)


def test_every_short_length(lab):
    cases = [f"irfft(rfft(x, {n}, 1) * fft(x, {n}, 1)[:, :1], {n}, 1)" for n in range(1, 70)]
    assert_like_namesakes(lab, "\n".join(cases), ARRAYS, "eigen", ulps=32)


@pytest.mark.parametrize("length", [2**18, 3**9 * 5, 100_003])
def test_it_is_as_accurate_as_scipy(lab, length):
    x = rng.standard_normal(2 * length, "f4").view("c8")
    exact = scipy.fft.fft(x.astype("c16"))
    ours = lab.compute({"y": "fft(x)"}, {"x": x}, backend="eigen").array("y")
    assert np.linalg.norm(ours - exact) < 1.5 * np.linalg.norm(scipy.fft.fft(x) - exact)


def test_neighbouring_maps_join_a_transform_which_streams(lab):
    x = rng.standard_normal((3000, 256), "f4")
    stages = {"y": "log(abs(rfft(x * x[0])) ** 2 + 1)", "first": "fft(x, axis=0)"}
    whole = lab.compute(stages, {"x": x}, backend="eigen")
    assert whole.stage("y")["launches"] == 1
    chunked = lab.compute({"y": stages["y"]}, {"x": x}, "--memory", "1M", backend="eigen")
    assert_close(chunked.array("y"), namesake(stages["y"], {"x": x}), 1e-5)


@without_pocl
def test_a_large_window_goes_by_fft_and_keeps_its_meaning(lab, backend):
    x = rng.random((700, 90), "f4") + 1
    x[:200] = np.floor(4 * x[:200])
    x[100:160, 20:] = 0
    x[400, 30], x[430, 40], x[680, 80], x[620, 3] = np.nan, np.inf, 1e30, -np.inf
    w = np.floor(3 * rng.random((35, 36), "f4"))
    expression = "convolve(x, w, mode='mirror', origin=(3, -2))"
    done = lab.compute({"y": expression}, {"x": x, "w": w}, backend=backend)
    expected = namesake(expression, {"x": x, "w": w})
    np.testing.assert_allclose(done.array("y"), expected, rtol=1e-5)
    np.testing.assert_array_equal(done.array("y")[:170], expected[:170])
    assert "fft" in lab.cli("explain", "job.yaml").succeeded().stdout


def test_large_windows_in_each_mode(lab):
    arrays = {"x": rng.random((3, 130, 110)), "w": rng.random((30, 29)), "s": rng.random(50_000)}
    cases = """
        correlate(x, w, axes=(1, 2), mode='constant', cval=2)
        convolve(x, w[None], mode='wrap')
        correlate(s, s[:900], mode='nearest')
        convolve(s, s[:901])
    """
    assert_like_namesakes(lab, cases, arrays, "eigen", ulps=64)


@without_pocl
def test_registration_and_tomography(lab, backend):
    cases = """
        phase_cross_correlation(p, moved, upsample_factor=10, normalization=None)
        radon(disc, arange(0.0, 180, 11))
        iradon(sino)
    """
    assert_like_namesakes(lab, cases, ARRAYS, backend, ulps=200, same_dtype=False)


def test_their_arguments(lab):
    cases = """
        phase_cross_correlation(p, moved)
        phase_cross_correlation(x, roll(x, (2, -3, 18), (0, 1, 2)), upsample_factor=3)
        phase_cross_correlation(fft2(p), fft2(moved), space='fourier')
        radon(p[:31, :40], [0, 30, 90, 133.3], circle=False)
        radon(disc[3:], [10, 45])
        radon(int32(disc * 1e9), [10, 45])
        iradon(sino, arange(30) * 7.0, 50, 'hann')
        iradon(sino, filter_name='hamming', circle=False)
        iradon(sino, filter_name='cosine')
        iradon(sino, filter_name='shepp-logan')
        iradon(sino, arange(30) + 0.3, filter_name=None, interpolation='nearest')
    """
    assert_like_namesakes(lab, cases, ARRAYS, "eigen", ulps=500, same_dtype=False)
    stack = np.stack([ARRAYS["sino"], np.roll(ARRAYS["sino"], 1, 1)])
    slices = lab.compute({"y": "iradon(x, center=[20, 20])"}, {"x": stack}).array("y")
    for found, sino in zip(slices, stack, strict=True):
        assert_close(found, namesake("iradon(sino)", {"sino": sino}), 1e-12)


@pytest.mark.parametrize("skeletons", ["cpu", "gpu"])
def test_opencl_back_projects_in_tiles_or_by_a_reduction(lab, skeletons):
    lab.env["FLOWRUN_OPENCL_SKELETONS"] = skeletons
    cases = """
        iradon(sino, arange(30) * 6.1 + 0.3, 70, None, circle=False)
        iradon(sino, arange(30) * 6.1 + 0.3, 70, None, 'nearest', circle=False)
    """
    done = assert_like_namesakes(lab, cases, ARRAYS, "opencl-cpu", ulps=500)
    assert ("reduction" in done.stage("y0")["reason"]) == (skeletons == "gpu")


def test_slices_stream_and_batch_each_with_its_center(lab):
    sinos = rng.random((40, 64, 50), "f4")
    sinos[:, :3] = sinos[:, -3:] = 0
    moved = np.stack([np.roll(sino, k % 3, 0) for k, sino in enumerate(sinos)])
    stages = {
        "all": "iradon(x, center=c)",
        "items": {"each": {"row": "x", "at": "c"}, "expr": "iradon(row, center=at)"},
    }
    arrays = {"x": moved, "c": 32 + np.arange(40) % 3}
    done = lab.compute(stages, arrays, "--memory", "1M", backend="eigen")
    expected = np.stack([namesake("iradon(sino)", {"sino": sino}) for sino in sinos])
    for name in stages:
        assert_close(done.array(name), expected, 1e-4)
    lab.compute(stages, arrays | {"c": np.full(40, np.nan)}).failed(1, "'center' is NaN")


REFUSALS = """
    rfft(z) | must be real
    fft(x, 0) | 1 to
    fft2(s) | no axis
    fftn(x, axes=(0, 0)) | twice
    fft(x, norm='unit') | 'ortho'
    fft(x, workers=2) | no argument
    fftconvolve(p[:2], k, 'valid') | at least as large
    iradon(sino, arange(7)) | 7 angles
    iradon(sino, center=nan) | 'center' is NaN
    iradon(sino, center=[20, 20]) | one for each slice
    radon(p, [0, inf]) | 'theta' is NaN or infinite
    phase_cross_correlation(p, k) | one shape
    phase_cross_correlation(p, p)[0] | only the shift
"""


@pytest.mark.parametrize("case", lines(REFUSALS))
def test_refusals(lab, case):
    expression, phrase = case.split(" | ")
    lab.compute({"y": expression}, ARRAYS).failed(2, phrase)
