"""The examples give what NumPy gives, and their own checks catch a wrong answer."""

import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.ndimage
import scipy.sparse
import scipy.sparse.linalg
from harness import SOURCE, assert_matches
from kernel_stages import weak_driver
from oracle import name_seed, unit
from PIL import Image


def run_example(lab, name, folder=SOURCE / "jobs", **params):
    settings = [f"--set={param}={value}" for param, value in params.items()]
    return lab.cli(folder / name / f"{name}.yaml", "--json", "--out", "out", *settings)


def picture(outcome, name):
    return np.asarray(Image.open(outcome.succeeded().out / name))


def table(outcome, name, dtype=float):
    return np.loadtxt(outcome.succeeded().out / name, dtype, delimiter=",", skiprows=1)


def test_vector_add(lab):
    outcome = run_example(lab, "vector-add")
    a, b = (unit(name_seed(name), 100, np.float32) for name in "ab")
    assert outcome.array("sum").shape == (1_444_477,)
    assert_matches(outcome.array("sum")[:100], a + b, rtol=0)
    assert outcome.stage("few_by_kernel")["range"]["global"] == [1000]


def test_check_digits(lab):
    def extended(number):
        digits = [int(digit) for digit in str(number)]
        digits.append((7 * sum(digits[0::2]) - sum(digits[1::2])) % 10)
        return int("".join(map(str, [*digits, sum(digits) % 10])))

    # In 109090900 the even places outweigh the odd ones, so the difference is negative.
    for first in (406_816_880, 109_090_000):
        rows = table(run_example(lab, "check-digits", first=first, count=1000), "numbers.csv", int)
        assert rows.tolist() == [[n, extended(n)] for n in range(first, first + 1000)]


@pytest.mark.parametrize("n", [128, 1_048_576])
def test_block_std(lab, n):
    outcome = run_example(lab, "block-std", n=n)
    blocks = outcome.array("samples").astype("f8").reshape(-1, 64)
    means, deviations = blocks.mean(1), blocks.std(1, ddof=1)
    np.testing.assert_allclose(table(outcome, "blocks.csv").T, [means, deviations], rtol=1e-5)
    # A mean on the edge of two bins may fall into either.
    distances = abs(31 * means - np.arange(32)[:, None])
    lowest, highest = (
        np.where(distances < reach, deviations, np.inf).min(1) for reach in (0.5001, 0.4999)
    )
    found = table(outcome, "least.csv")[:, 1:].T
    assert np.all((lowest * (1 - 1e-5) <= found) & (found <= highest * (1 + 1e-5)))


def test_nuclei(lab):
    outcome = run_example(lab, "nuclei")
    labels = picture(outcome, "labels.tif")
    twins = sum(cell % 7 % 4 == 0 for cell in range(40))
    assert scipy.ndimage.label(labels)[1] == 40 and outcome.metrics["count"] == 40 + twins
    rows = table(outcome, "nuclei.csv")
    assert rows[:, 1].tolist() == np.bincount(labels.ravel())[1:].tolist()
    centres = scipy.ndimage.center_of_mass(labels > 0, labels, range(1, 41 + twins))
    np.testing.assert_allclose(rows[:, 2:4], centres)


def test_pores(lab):
    diameters = table(run_example(lab, "pores"), "pores.csv")[:, 5]
    radii = 12 + 18 * unit(name_seed("radii"), 64, np.float32)
    np.testing.assert_allclose(np.sort(diameters), 2 * np.sort(radii), atol=1.5)


def test_gamma(lab):
    outcome = run_example(lab, "gamma")
    original = picture(outcome, "original.png")
    assert original.shape == (192, 256, 3)
    assert len(np.unique(original)) == 256
    exact = [255 * (original / 255) ** gamma for gamma in (0.5, 1.5, 2)]
    for k, expected in enumerate(exact):
        assert np.abs(picture(outcome, f"gamma_{k}.png") - expected).max() < 0.501
    assert np.abs(picture(outcome, "side_by_side.png") - np.hstack(exact)).max() < 0.501


def test_mandelbrot(lab):
    outcome = run_example(lab, "mandelbrot")
    rows, columns = np.mgrid[1:720:5, 2:960:5]
    c = -0.65 + ((columns - 479.5) + 1j * (359.5 - rows)) * 3.2 / 960
    z, steps = c.copy(), np.zeros(c.shape, int)
    for _ in range(200):
        within = abs(z) <= 2
        steps += within
        z[within] = z[within] ** 2 + c[within]
    assert np.mean(outcome.array("steps")[rows, columns] == steps) > 0.99
    is_black = picture(outcome, "mandelbrot.png").max(axis=2) < 5
    assert_matches(is_black, outcome.array("steps") == 200)


def test_a_deep_zoom_needs_float64(lab):
    zoom = {"x": -0.743643887, "y": 0.131825904, "span": 2e-5, "most": 1000}
    zoom |= {"width": 160, "strips": 2}
    run_example(lab, "mandelbrot", **zoom).failed(1, "resolved")
    assert run_example(lab, "mandelbrot", real="float64", **zoom).metrics["agreement"] > 0.98


def test_julia3d(lab):
    def escape_steps(points):
        """A quaternion is a pair of complex numbers."""
        a, b = points[:, 0] + 1j * points[:, 1], points[:, 2] + 0j
        steps = np.zeros(len(points), int)
        for _ in range(20):
            steps += (within := abs(a) ** 2 + abs(b) ** 2 < 4)
            a, b = a * within + 2 * ~within, b * within
            a, b = a * a - abs(b) ** 2 + (-0.2 + 0.6j), 2 * a.real * b + (0.2 + 0.2j)
        return steps

    outcome = run_example(lab, "julia3d")
    hits = outcome.array("hits")[::3, ::3]
    points = hits[hits[..., 3] == 1][:, :3]
    toward_eye = [1.3, 1.1, 2.6] - points
    assert np.median(escape_steps(points)) >= np.median(escape_steps(points + 0.1 * toward_eye)) + 4
    assert escape_steps(points).min() >= 6
    shown = picture(outcome, "julia3d.png")
    assert shown.shape == (480, 640, 3)
    assert len(np.unique(shown.reshape(-1, 3)[::7], axis=0)) > 2000


@pytest.mark.parametrize("n", [32_771, 4_194_304])
def test_radix_sort(lab, n):
    outcome = run_example(lab, "radix-sort", n=n)
    assert outcome.array("keys").size == n
    assert_matches(outcome.array("sorted"), np.sort(outcome.array("keys")))


def test_swirl(lab):
    outcome = run_example(lab, "swirl")
    original = picture(outcome, "original.png")
    y, x = np.indices((240, 320))
    arm = x - 160 + 1j * (y - 120)
    origin = 160 + 120j + arm * np.exp(4j * np.maximum(1 - abs(arm) / 120, 0) ** 2)
    for channel in range(4):
        plane = original[..., channel].astype(float)
        expected = scipy.ndimage.map_coordinates(plane, [origin.imag, origin.real], order=1)
        assert abs(picture(outcome, "swirl.png")[..., channel] - expected)[1:-1, 1:-1].max() < 1


def test_tuned_matmul(lab):
    outcome = run_example(lab, "tuned-matmul", n=70, trials=2)
    a, b = (unit(name_seed(name), 70 * 70, np.float32).reshape(70, 70) for name in "ab")
    assert_matches(outcome.array("product"), a @ b)
    tuning = outcome.stage("product")["tuning"]
    assert (tuning["candidates"], [t["status"] for t in tuning["trials"]]) == (576, ["ok", "ok"])


def test_wave_mesh(lab):
    outcome = run_example(lab, "wave-mesh")
    u, v = np.meshgrid(np.linspace(-1, 1, 256), np.linspace(-1, 1, 256))
    for frame in (0, 5, 11):
        t = frame * np.pi / 12
        height = np.sin(4 * u + t) * np.cos(4 * v + t)
        vertices = np.stack([u, height, v, np.ones_like(u)], axis=-1).astype("f4")
        assert_matches(outcome.array(f"vertices/{frame:03}"), vertices, atol=1e-5)
        green = picture(outcome, f"frames/{frame:03}.png")[..., 1]
        assert np.corrcoef(green.ravel(), height.ravel())[0, 1] > 0.99


def test_heat(lab):
    x, y = np.meshgrid(np.linspace(0, 4, 96), np.linspace(0, 3, 72))
    held = 100.0 * (np.hypot(x - 1.2, y - 1.1) < 0.35)
    held += 70 * ((abs(x - 2.9) < 0.08) & (abs(y - 1.7) < 0.7))
    lines = [scipy.sparse.diags([1.0, -2, 1], [-1, 0, 1], (n, n)) for n in (96, 72)]
    laplace = scipy.sparse.kronsum(*lines).tocsr()
    free = held.ravel() == 0
    steady = held.ravel().copy()
    steady[free] = scipy.sparse.linalg.spsolve(laplace[free][:, free], -(laplace @ steady)[free])

    outcome = run_example(lab, "heat")
    assert np.abs(outcome.array("temperature").ravel() - steady).max() < 1
    assert 1000 < outcome.stage("by_kernel")["iterations"] < 50_000
    assert outcome.report["warnings"] == []
    assert picture(outcome, "heat.png").shape == (288, 384, 3)


def test_drift(lab):
    found = table(run_example(lab, "drift"), "drift.csv")
    np.testing.assert_allclose(found, np.arange(24)[:, None] * [0.31, -0.17], atol=0.06)


def test_spikes(lab):
    times = table(run_example(lab, "spikes"), "spikes.csv")[:, 0]
    np.testing.assert_allclose(times * 20000, np.arange(97) * 2003 + 700, atol=1.01)


@pytest.mark.parametrize(
    ("name", "right", "wrong", "check"),
    [
        ("deconvolution", "(-12, -12)", "(-9, -12)", "closer"),
        ("tomography", "  center: 66.5", "  center: 64", "recovered"),
        ("lifetimes", "sigma=sqrt(counts)", "sigma=counts", "errors"),
        ("pca", "[:, ::-1]", "", "only_noise_is_left"),
    ],
)
def test_an_example_recovers_what_it_made_up(lab, name, right, wrong, check):
    assert run_example(lab, name).succeeded().report["warnings"] == []
    shutil.rmtree(lab.folder / "out")
    test_a_slip_fails_a_check(lab, name, right, wrong, check)


def test_ising(lab):
    outcome = run_example(lab, "ising").succeeded()
    assert outcome.validation("as_onsager_says")["passed"] and (outcome.out / "energy.svg").exists()


def test_sensor_log(lab):
    log = pd.read_csv(SOURCE / "jobs/sensor-log/log.csv", sep=";", decimal=",", na_values="ERR")
    expected = log.groupby(pd.to_datetime(log.time, dayfirst=True).dt.floor("h")).celsius.mean()
    hours = pd.read_csv(run_example(lab, "sensor-log").succeeded().out / "hours.csv")
    assert hours.hour.tolist() == list(map(str, expected.index))
    np.testing.assert_allclose(hours.celsius, expected)


def test_dose_response(lab):
    cells, wells = (
        pd.read_csv(SOURCE / f"jobs/dose-response/{n}.csv") for n in ("cells", "samples")
    )
    wells["alive"] = wells.well.map((cells.signal > 100).groupby(cells.well).mean())
    expected = wells.groupby("dose", as_index=False).alive.agg(["mean", "sem"])
    np.testing.assert_allclose(table(run_example(lab, "dose-response"), "doses.csv"), expected)


# A table's numbers and dates are float64, and recursive filters, angles and resampling use it.
OTHERS = {"pitfalls", "sensor-log", "dose-response", "spikes", "nuclei", "pores"}
OTHERS |= {"drift", "tomography"}
EXAMPLES = sorted(job for job in SOURCE.glob("jobs/*/*.yaml") if job.parent.name not in OTHERS)


@pytest.mark.parametrize("job", EXAMPLES, ids=lambda job: job.stem)
def test_no_example_needs_float64(lab, job):
    checked = lab.cli("check", job, "--backend", "opencl-cpu", env=weak_driver("no-fp64"))
    assert "no float64" not in checked.succeeded().stdout + checked.stderr


# Each slip is in the job and not in the kernel, so that nothing has to be compiled again.
@pytest.mark.parametrize(
    ("name", "right", "wrong", "check"),
    [
        ("vector-add", "      b: b\n", "      b: flip(b)\n", "kernel"),
        ("check-digits", "numbers: numbers\n", "numbers: numbers + 1\n", "agree"),
        ("block-std", "samples: samples\n", "samples: roll(samples, 1)\n", "kernel_deviations"),
        ("gamma", "gamma: gamma\n", "gamma: gamma * 1.01\n", "kernel"),
        ("mandelbrot", "index * strip_height", "index * strip_height + 1", "agrees"),
        ("julia3d", "c: c #", "c: [-0.2, 0.6, 0.2, 0.19] #", "on_the_surface"),
        ("radix-sort", "repeat: (32 + bits - 1) // bits", "repeat: 7", "kernels"),
        ("wave-mesh", "t: index * pi", "t: index * 1.001 * pi", "height"),
        ("ising", "exp(-2 *", "exp(-2.2 *", "as_onsager_says"),
        ("sensor-log", '"mean"', '"median"', "none_lost"),
        ("nuclei", "min_distance=radius // 2", "min_distance=2 * radius", "all_found"),
        ("pores", "voxel: (slice,", "voxel: (0.9 * slice,", "bores"),
        ("heat", "rate: rate\n", "rate: rate / 2\n", "balanced"),
    ],
)
def test_a_slip_fails_a_check(lab, name, right, wrong, check):
    job = shutil.copytree(SOURCE / "jobs" / name, lab.folder / name) / f"{name}.yaml"
    job.write_text(job.read_text().replace(right, wrong))
    outcome = run_example(lab, name, lab.folder).failed(1)
    assert not outcome.validation(check)["passed"]
