"""Helpers for the tests of file formats."""

import re

import numpy as np
import yaml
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


def ramp(*shape, dtype="u2"):
    """Each element differs from its neighbours, and none is 0."""
    return (np.arange(np.prod(shape)) % 30011 + 1).reshape(shape).astype(dtype)


def suggested(text):
    """The inputs that a message or `flowrun info` suggests."""
    return [yaml.safe_load(line) for line in re.findall(r"^ +x: (.*)", text, re.M)]


def assert_readings(lab, source, expected, *phrases):
    """The input is refused, and the lines that the message suggests give these arrays."""
    lines = suggested(read(lab, source).failed(2, *phrases).stderr)
    assert_reads(lab, list(zip(lines, expected, strict=True)))


def assert_streams(lab, source, expected):
    """It is also read rightly in slabs."""
    budget = str(expected.nbytes // 2)
    for value, result in {
        "x": expected,
        "max(x - min(x, axis=0), axis=0)": np.ptp(expected, axis=0),
    }.items():
        job = {"inputs": {"x": source}, "outputs": {"y.npy": value}}
        outcome = lab.run(job, "--memory", budget, backend="eigen")
        assert_matches(outcome.array("y"), result, rtol=0, what=source)


def write(lab, files):
    """Runs a job that writes {file name: array}."""
    arrays = {f"x{k}": array for k, array in enumerate(files.values())}
    inputs = {name: f"{name}.npy" for name in arrays}
    job = {"inputs": inputs, "outputs": dict(zip(files, arrays, strict=True))}
    return lab.run(job, arrays=arrays)


def offered_lines(outcome):
    """The entries of `inputs` that a refusal offers, each without the name x."""
    message = outcome.failed(2).report["error"]["message"]
    return message.split("\n    x: ")[1:]


def assert_offers(lab, source, *readings):
    """The input is refused, and the lines in the message read these arrays, in this order."""
    lines = offered_lines(read(lab, source))
    assert len(lines) == len(readings), lines
    for line, expected in zip(lines, readings, strict=True):
        outcome = lab.run(f"inputs:\n  x: {line}\noutputs:\n  x.npy: x\n")
        np.testing.assert_array_equal(outcome.array("x"), expected, err_msg=line)
        assert outcome.array("x").shape == np.shape(expected), line
