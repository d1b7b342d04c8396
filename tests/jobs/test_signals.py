"""scipy.signal's filters, peaks and spectra."""

import numpy as np
import pytest
import scipy.signal
from namesakes import assert_close, assert_like_namesakes, without_pocl
from oracle import lines

rng = np.random.default_rng(3)
ARRAYS = {
    "s": rng.standard_normal(3000),
    "x": rng.standard_normal((3, 200, 21)),
    "steps": np.repeat(rng.permutation(300), rng.integers(1, 4, 300)).astype("i4"),
}


@without_pocl
def test_each_primitive(lab, backend):
    cases = """
        sosfilt(butter(3, [0.1, 0.3], 'bandstop'), s)
        find_peaks(s, distance=7, prominence=1, width=1.2)
    """
    assert_like_namesakes(lab, cases, ARRAYS, backend, ulps=2000)


def test_designs_are_scipys(lab):
    bands = {"low": 0.01, "high": 0.6, "bandpass": [0.05, 0.9], "bandstop": [0.2, 0.3]}
    cases = [f"butter({n}, {at}, '{band}')" for band, at in bands.items() for n in (1, 2, 5, 8)]
    assert_like_namesakes(lab, "\n".join(cases), {}, "eigen", ulps=200)


def test_arguments(lab):
    cases = """
        sosfiltfilt(butter(5, 40, fs=500), s)
        sosfiltfilt(butter(2, [5, 40], 'band', fs=500), x, 1)
        sosfiltfilt(butter(2, 0.2), x, padtype='even', padlen=5)
        sosfiltfilt(butter(2, 0.2), steps, padtype='constant')
        sosfiltfilt(butter(3, 0.2, 'high'), s, padtype=None)
        sosfilt(butter(6, 0.2), x * (1 + 2j), axis=0)
        sosfilt([[1, 0, 0, 1, -1, 0]], s)
        sosfilt(butter(3, 0.2), s, zi=sosfilt_zi(butter(3, 0.2)) * s[0])[0]
        sosfilt(butter(5, 0.2), x, 1, zi=stack([x[:, :2], x[:, 2:4], x[:, 4:6]]))[1]
        sosfilt(butter(2, 0.2), s * 1j, zi=[[1, 2j]])[1]
        savgol_filter(s, 11, 3)
        savgol_filter(x, 8, 2, axis=1)
        savgol_filter(x, 21, 4, deriv=2, delta=0.5)
        savgol_filter(s, 7, 2, 1, mode='mirror')
        savgol_filter(s, 6, 3, mode='constant', cval=3)
        find_peaks(steps)
        find_peaks(steps, plateau_size=2, height=(50, 250))
        find_peaks(s, threshold=(0.5, 2), distance=2.5)
        find_peaks(s, height=s[::-1], prominence=(None, 2), wlen=9)
        find_peaks(steps, width=(2, 5), rel_height=0.8)
        find_peaks(s[:2])
        welch(s, 100)[0]
        welch(s, 100)[1]
        welch(x, window='flattop', nperseg=51, noverlap=10, nfft=64, axis=1, detrend='linear')[1]
        welch(s, window=hamming(100), scaling='spectrum', average='median', detrend=False)[1]
        welch(s * exp(1j * arange(3000)), window='bartlett')[1]
        welch(s[:100], return_onesided=False)[1]
        welch(s, window=('tukey', 0.25), nperseg=101)[1]
        welch(s, window=('tukey', 3), nperseg=101)[1]
        welch(s, window=('kaiser', 8))[1] + welch(s, window=('gaussian', 30))[1]
    """
    assert_like_namesakes(lab, cases, ARRAYS, "eigen", ulps=20_000)


def test_a_low_cut_off_stays_accurate_in_float32(lab, backend):
    x = (1000 + rng.standard_normal((2, 30_000))).astype("f4")
    found = lab.compute({"y": "sosfiltfilt(butter(4, 0.001), x)"}, {"x": x}, backend=backend)
    assert found.array("y").dtype == "f4"
    sections = scipy.signal.butter(4, 0.001, output="sos")
    assert_close(found.array("y"), scipy.signal.sosfiltfilt(sections, x.astype("f8")), 2e-7)


@pytest.mark.parametrize("shape", [(40_003,), (3, 9000), (5000, 2), (300, 45)])
def test_lines_in_pieces_or_side_by_side_keep_their_states(lab, backend, shape):
    x = rng.standard_normal(shape)
    axis = int(np.argmax(shape))
    x.flat[x.size * 3 // 4] = np.nan
    cases = f"sosfilt(butter(4, 0.002), x, {axis})"
    if len(shape) == 1:
        cases += "\nsosfilt([[1, 0, 0, 1, -1, 0]], x)"
    assert_like_namesakes(lab, cases, {"x": x}, backend, ulps=2e6)


def test_unstable_sections_from_a_file_stop_the_run(lab):
    arrays = {"s": ARRAYS["s"], "sos": np.array([[1, 0, 0, 1, -2.1, 1.05]])}
    lab.compute({"y": "sosfilt(sos, s)"}, arrays).failed(1, "unstable")


REFUSALS = """
    butter(2, 300, fs=500) | Nyquist
    butter(2, [0.3, 0.2], 'bandpass') | lower first
    butter(2, 0.2, output='ba') | 'sos'
    sosfilt([[1, 0, 0, 1, 0, 1.5]], s) | unstable
    sosfiltfilt(butter(4, 0.1), s[:15]) | 'padlen'
    savgol_filter(s, 5, 5) | 'polyorder'
    savgol_filter(s[:4], 5, 2) | longer than the axis
    sosfilt(butter(4, 0.1), s, zi=zeros((1, 2))) | [2, 2]
    find_peaks(x) | one axis
    find_peaks(s, distance=0.5) | at least 1
    welch(s, -1) | 'fs'
    welch(s, window=('tukey',)) | one number
    welch(s, nperseg=10, noverlap=10) | 'noverlap'
"""


@pytest.mark.parametrize("case", lines(REFUSALS))
def test_refusals(lab, case):
    expression, phrase = case.split(" | ")
    lab.compute({"y": expression}, ARRAYS).failed(2, phrase)
