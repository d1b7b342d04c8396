"""numpy.linalg, einsum, statistics, and fits."""

import numpy as np
import pytest
import scipy.optimize
from namesakes import assert_close, assert_like_namesakes, without_pocl
from oracle import NAMES

rng = np.random.default_rng(2)
ARRAYS = {
    "m": rng.normal(size=(20, 5, 5)) + 4 * np.eye(5)[::-1],
    "big": rng.normal(size=(70, 70)),
    "tall": rng.normal(size=(60, 4)),
    "z": rng.normal(size=(4, 4)) + 1j * rng.normal(size=(4, 4)),
    "v": rng.normal(size=60),
    "k": rng.integers(1, 5, (3, 4, 5)),
}


@without_pocl
def test_each_decomposition(lab, backend):
    cases = """
        solve(float32(m), float32(m[0, :, :2]))
        cholesky(cov(tall, rowvar=False))
        eigh(big).eigenvalues
        lstsq(tall, v)
    """
    assert_like_namesakes(lab, cases, ARRAYS, backend, ulps=200)


def test_arguments(lab):
    cases = """
        inv(m)
        inv(big)
        det(m)
        det(k[:, :, :4] + eye(4))
        solve(m, v[:5])
        solve(m[0], m)
        solve(m[0], broadcast_to(m[:, None], (20, 30, 5, 5)))
        inv(z) + solve(z, tall[:4]) + solve(tall[:4], z)
        cholesky(z @ conj(transpose(z)), upper=True)
        cholesky(eye(3) * (4 + 1j) + diag([1j, 1j], -1))
        det(z) + det(z[:1, :1]) + det(z * 1e70) / 1e280
        det(m + 1j * m[::-1])
        eigh(z).eigenvalues + eigh(z, 'U').eigenvalues + svd(z, compute_uv=False)
        norm(z, 2) + norm(z[:3], 'nuc') + norm(where(v > 1, nan, v), 0)
        eigh(m, 'U').eigenvalues
        svd(big, compute_uv=False)
        svd(transpose(tall))[1]
        lstsq(transpose(tall), v[:4])
        lstsq(tall[:, [0, 1, 1]], tall)
        lstsq(z[:, :3], z[0])
        norm(m) + norm(v, 1) + norm(v, inf) + norm(v, 3) + norm(v, 0) + norm(z)
        norm(m, 2, (1, 2)) + norm(m, 'nuc', (2, 1)) + norm(m, 1, (1, 2)) + norm(m, -inf, (1, 2))
        norm(k, axis=1, keepdims=True)
        cov(v) + cov(v, v ** 2, ddof=0) + corrcoef(v, v ** 3)
        cov(tall, rowvar=False, fweights=arange(60), aweights=abs(v))
        cov(z) + corrcoef(z)
        polyfit(v, tall, 3, w=abs(v) + 1)
        polyval(polyfit(arange(60), v, 2), v) + polyval([1, 2, 3], v)
        einsum('bii->b', m) + einsum('bij,bjk,bki', m, m, m)
        einsum('...ij,...kj', m, m[:1])
        einsum('ijk,ji->k', k, transpose(k[:, :, 0]))
        einsum('i,j->ji', v, v[:3])
        einsum('ij->', tall) + einsum('i,i', v, v)
        dot(k, transpose(k, (0, 2, 1))) + dot(2, 3) + dot(k[0, 0], k[0, 1])
        diag(v[:3], -1) + diag(v[:2], 2) + eye(4, k=1) + diag(tall, -3) + outer(v[:4], v[4:8])
        trace(k, 1, 2, 1) + trace(eye(3, 5, dtype=int))
    """
    assert_like_namesakes(lab, cases, ARRAYS, "eigen", ulps=5000)


@without_pocl
def test_factors_are_orthogonal_whatever_the_rank(lab, backend):
    a = np.float32([np.outer([1, 3, 2], [1, 1, 1, 2, 0]), np.zeros((3, 5)), rng.random((3, 5))])
    stages = {"u": "svd(a).U", "s": "svd(a).S", "vh": "svd(a).Vh"}
    stages |= {"w": "eigh(a[..., :3])[0]", "v": "eigh(a[..., :3])[1]"}
    done = lab.compute(stages, {"a": a}, backend=backend)
    u, s, vh, w, v = map(done.array, stages)
    assert_close(u * s[:, None] @ vh[:, :3], a, 1e-6)
    lower = np.tril(a[..., :3])
    assert_close(v * w[:, None] @ v.mT, lower + np.tril(lower, -1).mT, 1e-6)
    for factor in (u, vh, v):
        assert_close(factor @ factor.mT, np.tile(np.eye(len(factor[0])), (3, 1, 1)), 1e-6)


@pytest.mark.parametrize("shape", [(5, 5), (7, 3), (2, 6), (1, 1)])
def test_complex_factors_are_unitary_whatever_the_rank(lab, shape):
    a = rng.normal(size=(4, *shape)) + 1j * rng.normal(size=(4, *shape))
    a[1], a[2] = 0, np.outer(a[2, :, 0], a[2, 0])
    a[3] = np.linalg.svd(a[3])[0] @ np.eye(*shape)  # all singular values are equal
    h = a @ a.conj().mT
    stages = {"u": "svd(a).U", "s": "svd(a).S", "vh": "svd(a).Vh", "d": "det(h)"}
    stages |= {"thin": "svd(a, False).U", "w": "eigh(h)[0]", "v": "eigh(h)[1]"}
    done = lab.compute(stages, {"a": a, "h": h}, backend="eigen")
    u, s, vh, d, thin, w, v = map(done.array, stages)
    rank = min(shape)
    assert_close(s, np.linalg.svd(a).S, 1e-14)
    assert_close(u[..., :rank] * s[:, None] @ vh[:, :rank], a, 1e-14)
    assert_close(thin, u[..., :rank], 1e-14)
    assert_close(v * w[:, None] @ v.conj().mT, h, 1e-14)
    np.testing.assert_allclose(d, np.linalg.det(h), rtol=1e-10, atol=1e-10)
    for factor in (u, vh, v):
        assert np.abs(factor @ factor.conj().mT - np.eye(len(factor[0]))).max() < 1e-14


def test_weights_that_mean_nothing_are_refused(lab):
    lab.compute({"y": "cov(v, aweights=v)"}, ARRAYS).failed(1, "'aweights' is negative")
    lab.compute({"y": "cov(v, fweights=arange(60) / 2)"}, ARRAYS).failed(2, "not whole")


def test_singular_matrices_are_named_and_scaled_ones_are_not(lab, backend):
    m = np.tile(np.eye(3), (4, 5, 1, 1))
    m[0, 0] = np.diag([1e-150, 1, 1e150]) @ [[1, 2, 0], [3, 1, 1], [0, 1, 5]]
    m[0, 1, 1, 1] = np.nan
    found = lab.compute({"y": "inv(m)"}, {"m": m}, backend=backend).array("y")
    np.testing.assert_allclose(found[0, 0], np.linalg.inv(m[0, 0]), rtol=1e-12)
    assert np.isnan(found[0, 1]).any()
    m[2, 3] = [[2, 7, 9], [3, 1, 4], [7, 6, 13]]
    lab.compute({"y": "inv(m)"}, {"m": m}, backend=backend).failed(1, "singular", "[2, 3]")
    lab.compute({"y": "cholesky(m[1:])"}, {"m": m}).failed(1, "positive definite", "[1, 3]")


@pytest.mark.parametrize(
    "rows", [[[1, 3, 5], [2, 6, 1], [7, 21, 3]], [[1, 5, 28], [11, 55, 2], [3, 15, 10]]]
)
def test_a_pivot_that_is_only_rounding_is_singular_wherever_it_stands(lab, backend, rows):
    for m in (np.float64(rows), np.tile(np.float32(rows), (5000, 1, 1))):
        lab.compute({"y": "inv(m)"}, {"m": m}, backend=backend).failed(1, "singular")


def test_too_few_points_for_a_polynomial_draw_a_warning(lab):
    done = lab.compute({"y": "polyfit(v[:3], v[:3], 4)"}, ARRAYS).succeeded()
    assert "2 of the coefficients" in done.report["warnings"][0]


def fit_job(model, call, parameters="a, b, c"):
    results = ("popt", "pcov", "perr", "converged")
    return {
        "functions": {f"f(x, {parameters})": model},
        "inputs": {"x": "x.npy", "y": "y.npy"},
        "stages": {"fit": call},
        "outputs": {f"{name}.npy": f"fit.{name}" for name in results},
    }


X = np.linspace(0.1, 4, 40)


def decay(x, a, b, c):
    return a * np.exp(-x / b) + c


def test_fits_in_float32_with_one_that_fails(lab, backend):
    y = decay(X, *(1 + rng.random((3, 30, 1)))) + rng.normal(0, 0.01, (30, 40))
    y[7, 5] = np.nan
    job = fit_job("a * exp(-x / b) + c", "curve_fit(f, x, y, [max(y, -1), 1, 0])")
    done = lab.run(job, arrays={"x": X, "y": y.astype("f4")}, backend=backend)
    assert np.flatnonzero(~done.array("converged")).tolist() == [7]
    assert np.isnan(done.array("popt")[7]).all() and done.array("popt").dtype == "f4"
    assert any("1 of the fits of f" in warning for warning in done.report["warnings"])
    for k in (0, 8, 29):
        optimum, covariance = scipy.optimize.curve_fit(decay, X, y[k], [1, 1, 0])
        np.testing.assert_allclose(done.array("popt")[k], optimum, rtol=1e-4)
        np.testing.assert_allclose(done.array("pcov")[k], covariance, rtol=1e-2)


def test_a_fit_that_float32_cannot_resolve_fails(lab, backend):
    x = np.array([[1.7e9], [0]]) + 60 * np.arange(100)
    y = np.tile(20 - 0.001 * x[1] + rng.normal(0, 0.01, 100), (2, 1))
    job = fit_job("a * x + b", "curve_fit(f, x, y)", "a, b")
    done = lab.run(job, arrays={"x": x, "y": y.astype("f4")}, backend=backend)
    assert done.array("converged").tolist() == [False, True]
    np.testing.assert_allclose(done.array("popt"), [[np.nan] * 2, np.polyfit(x[1], y[1], 1)], 1e-4)
    assert any("to float64" in warning for warning in done.report["warnings"])


def test_failed_fits_are_counted_inside_loops_and_a_lone_one_stops_the_run(lab):
    y = np.tile(decay(X, 1, 2, 3), (3, 4, 1))
    y[:, 1, 0] = np.nan
    job = fit_job("a * exp(-x / b) + c", "curve_fit(f, x, y[0, 1])")
    lab.run(job, arrays={"x": X, "y": y}).failed(1, "did not converge")
    items = {"each": {"row": "y"}, "expr": "curve_fit(f, x, row + u).popt"}
    loop = {"repeat": 2, "state": {"u": 0.0}, "stages": {"p": items}, "update": {"u": "nanmax(p)"}}
    done = lab.run(job | {"stages": {"fit": loop}, "outputs": {"u.npy": "fit"}}).succeeded()
    assert any("6 of the fits" in warning for warning in done.report["warnings"])


def test_failed_fits_are_counted_where_sizes_differ_from_turn_to_turn(lab):
    y = np.tile(decay(X, 1, 2, 3), (3, 4, 1))
    y[:, 1, 0] = np.nan
    items = {"each": {"row": "y"}, "expr": "nanmax(curve_fit(f, x, row[:index + 1] + u).popt)"}
    loop = {"repeat": 2, "state": {"u": 0.0}, "stages": {"p": items}, "update": {"u": "max(p)"}}
    passes = {
        "repeat": 3,
        "state": {"u": 0.0},
        "update": {"u": "nanmax(curve_fit(f, x, y[:index + 1]).popt)"},
    }
    job = fit_job("a * exp(-x / b) + c", "") | {"outputs": {"u.npy": "fit"}}
    for stage, count in ((loop, 4), (passes, 6)):
        done = lab.run(job | {"stages": {"fit": stage}}, arrays={"x": X, "y": y}).succeeded()
        assert any(f" {count} of the fits" in warning for warning in done.report["warnings"])


@pytest.mark.parametrize(
    ("model", "arguments"),
    [
        ("a * sin(b * x) + tanh(c * x) / cosh(a) + arctan2(b, x) + hypot(a, c)", ""),
        ("a * x ** b + log(c + x) * sqrt(a + x) + erf(b - x) + c ** x / 9", ", sigma=x"),
        (
            "where(x < 2, a * x, b) + maximum(c * x, 2) + abs(a - x)",
            ", sigma=x, absolute_sigma=True",
        ),
        ("a * exp(-x / b) + c", ", bounds=([0, 0, 1.25], 9)"),
    ],
)
def test_derivatives_weights_and_bounds(lab, model, arguments):

    def f(x, a, b, c):
        return eval(model, NAMES, {"x": x, "a": a, "b": b, "c": c})

    names = {"f": f, "x": X, "y": f(X, 1.4, 0.9, 1.2) + np.sin(91 * X) / 100}
    call = f"curve_fit(f, x, y, [1.3, 1, 1.3]{arguments})"
    optimum, covariance = eval(call, {"curve_fit": scipy.optimize.curve_fit, **names})
    done = lab.run(fit_job(model, call), arrays={"x": X, "y": names["y"]}, backend="eigen")
    np.testing.assert_allclose(done.array("popt"), optimum, rtol=1e-5)
    np.testing.assert_allclose(done.array("perr"), np.sqrt(np.diag(covariance)), rtol=1e-3)


def test_models_that_cannot_be_fitted(lab):
    arrays = {"x": X, "y": decay(X, 1, 2, 3)}
    done = lab.run(fit_job("a * b * x + c", "curve_fit(f, x, y)"), arrays=arrays)
    assert np.isinf(done.array("perr")).all()
    assert "do not determine all parameters" in done.report["warnings"][0]
    lab.run(fit_job("cumsum(a * x) + b + c", "curve_fit(f, x, y)")).failed(2, "element-wise")
    lab.run(fit_job("a + b + c", "curve_fit(f, x, y, [1, 2, 3], bounds=(0, 2))")).failed(1, "'p0'")


# From NIST's Statistical Reference Datasets for nonlinear regression, which are in the public
# domain: the model, x, y, both starts, and the certified parameters and standard deviations.
CERTIFIED = {
    "Misra1a": (
        "b1 * (1 - exp(-b2 * x))",
        "77.6 114.9 141.1 190.8 239.9 289 332.8 378.4 434.8 477.3 536.8 593.1 689.1 760",
        "10.07 14.73 17.94 23.93 29.61 35.18 40.02 44.82 50.76 55.05 61.01 66.4 75.47 81.78",
        [[500, 0.0001], [250, 0.0005]],
        [2.3894212918e02, 5.5015643181e-04],
        [2.7070075241e00, 7.2668688436e-06],
    ),
    "BoxBOD": (
        "b1 * (1 - exp(-b2 * x))",
        "1 2 3 5 7 10",
        "109 149 149 191 213 224",
        [[1, 1], [100, 0.75]],
        [2.1380940889e02, 5.4723748542e-01],
        [1.2354515176e01, 1.0455993237e-01],
    ),
    "MGH09": (
        "b1 * (x ** 2 + x * b2) / (x ** 2 + x * b3 + b4)",
        "4 2 1 0.5 0.25 0.167 0.125 0.1 0.0833 0.0714 0.0625",
        "0.1957 0.1947 0.1735 0.16 0.0844 0.0627 0.0456 0.0342 0.0323 0.0235 0.0246",
        [[25, 39, 41.5, 39], [0.25, 0.39, 0.415, 0.39]],
        [1.9280693458e-01, 1.9128232873e-01, 1.2305650693e-01, 1.3606233068e-01],
        [1.1435312227e-02, 1.9633220911e-01, 8.0842031232e-02, 9.0025542308e-02],
    ),
    "MGH10": (
        "b1 * exp(b2 / (x + b3))",
        " ".join(map(str, range(50, 130, 5))),
        "34780 28610 23650 19630 16370 13720 11540 9744 8261 7030 6005 5147 4427 3820 3307 2872",
        [[2, 400000, 25000], [0.02, 4000, 250]],
        [5.6096364710e-03, 6.1813463463e03, 3.4522363462e02],
        [1.5687892471e-04, 2.3309021107e01, 7.8486103508e-01],
    ),
    "Rat43": (
        "b1 / (1 + exp(b2 - b3 * x)) ** (1 / b4)",
        " ".join(map(str, range(1, 16))),
        "16.08 33.83 65.8 97.2 191.55 326.2 386.87 520.53 590.03 651.92 724.93 699.56 689.96"
        " 637.56 717.41",
        [[100, 10, 1, 1], [700, 5, 0.75, 1.3]],
        [6.9964151270e02, 5.2771253025e00, 7.5962938329e-01, 1.2792483859e00],
        [1.6302297817e01, 2.0828735829e00, 1.9566123451e-01, 6.8761936385e-01],
    ),
}


@pytest.mark.parametrize("name", CERTIFIED)
@without_pocl
def test_certified_results(lab, backend, name):
    model, x, y, starts, parameters, deviations = CERTIFIED[name]
    names = ", ".join(f"b{k + 1}" for k in range(len(parameters)))
    job = fit_job(model, f"curve_fit(f, x, y, {starts}, maxfev=20000)", names)
    arrays = {"x": np.array(x.split(), float), "y": np.array(y.split(), float)}
    done = lab.run(job, arrays=arrays, backend=backend)
    np.testing.assert_allclose(done.array("popt"), [parameters] * 2, rtol=1e-6)
    np.testing.assert_allclose(done.array("perr"), [deviations] * 2, rtol=1e-5)
