"""Helpers for the tests of file formats."""

import numpy as np
from harness import assert_matches

DTYPES = ["bool", "float32", "float64"] + [f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)]


def noise(shape, dtype, seed=0):
    """Values from the whole range of the dtype."""
    rng = np.random.default_rng(seed)
    if dtype == "bool":
        return rng.random(shape) < 0.5
    if np.issubdtype(dtype, np.floating):
        return np.asarray(rng.normal(size=shape) * 10.0 ** rng.integers(-30, 30, shape), dtype)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def read(lab, source):
    """Runs a job that copies one input to x.npy."""
    return lab.run({"inputs": {"x": source}, "outputs": {"x.npy": "x"}})


def assert_reads(lab, cases):
    """Each (input, expected array) is read exactly, in one job that gives no warning."""
    inputs = {f"x{k}": source for k, (source, _) in enumerate(cases)}
    outcome = lab.run({"inputs": inputs, "outputs": {f"{name}.npy": name for name in inputs}})
    for name, (source, expected) in zip(inputs, cases, strict=True):
        assert_matches(outcome.array(name), expected, rtol=0, what=source)
    assert outcome.report["warnings"] == []


def write(lab, files):
    """Runs a job that writes {file name: array}."""
    arrays = {f"x{k}": array for k, array in enumerate(files.values())}
    inputs = {name: f"{name}.npy" for name in arrays}
    job = {"inputs": inputs, "outputs": dict(zip(files, arrays, strict=True))}
    return lab.run(job, arrays=arrays)
