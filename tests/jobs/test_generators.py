"""Generated inputs. The random ones follow docs/jobs.md, which the oracle does over again."""

import numpy as np
import pytest
import scipy.stats
from harness import assert_matches
from oracle import WORD, draws, name_seed, philox, unit


def generated(lab, backend="eigen", **inputs):
    job = {"inputs": inputs, "outputs": {f"{name}.npy": name for name in inputs}}
    return lab.run(job, backend=backend)


def test_the_oracle_gives_the_published_vectors():
    assert philox([0] * 4, [0] * 2) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert philox([WORD - 1] * 4, [WORD - 1] * 2) == [
        0x408F276D,
        0x41C83B0E,
        0xA20BC7C6,
        0x6D5451FD,
    ]
    assert name_seed("a") == 0xAF63DC4C8601EC8C


def test_the_same_bits_on_every_backend(lab, backend):
    low, high = -(2**62), 2**62 + 12345
    outcome = generated(
        lab,
        backend,
        größe={"generate": "uniform", "shape": [3, 67], "low": -0.3, "high": 100},
        wide={"generate": "integers", "shape": [201], "low": low, "high": high, "seed": 2**63 + 5},
    )
    expected = unit(name_seed("größe"), 201, np.float32) * (100 - np.float32(-0.3)) - 0.3
    assert_matches(outcome.array("größe"), expected.reshape(3, 67), rtol=0)
    fractions = zip(draws(2**63 + 5, 201, 64), draws(2**63 + 5, 201, 64, stream=1), strict=True)
    expected = [low + ((upper * 2**64 + lower) * (high - low) >> 128) for upper, lower in fractions]
    assert outcome.array("wide").tolist() == expected


def test_the_documented_formulas(lab):
    common = {"shape": [50], "seed": 0}
    outcome = generated(
        lab,
        doubles={"generate": "uniform", "dtype": "float64", **common},
        dice={"generate": "integers", "low": 1, "high": 7, "dtype": "uint8", **common},
        words={"generate": "integers", "high": "2**64", "dtype": "uint64", **common},
        bell={"generate": "normal", "mean": 3, "std": 2, **common},
    )
    assert_matches(outcome.array("doubles"), unit(0, 50, np.float64), rtol=0)
    assert outcome.array("dice").tolist() == [1 + (word * 6 >> 64) for word in draws(0, 50, 64)]
    assert outcome.array("words").tolist() == draws(0, 50, 64)
    radius = np.sqrt(-2 * np.log((np.array(draws(0, 50, 32)) + 1) / WORD))
    expected = 3 + 2 * radius * np.cos(np.pi * unit(0, 50, np.float32, stream=1))
    assert_matches(outcome.array("bell"), expected.astype("f4"), atol=1e-5)


def test_distributions(lab):
    outcome = generated(
        lab,
        bell={"generate": "normal", "shape": [200_000]},
        coarse={"generate": "uniform", "shape": [1000], "low": 2**24, "high": 2**24 + 4},
    )
    assert scipy.stats.kstest(outcome.array("bell"), "norm").pvalue > 0.001
    assert set(outcome.array("coarse").tolist()) == {2**24, 2**24 + 2}


def test_regular_inputs(lab):
    outcome = generated(
        lab,
        flat={"generate": "constant", "shape": [2, 2], "value": 0.1},
        counted={"generate": "arange", "shape": [2, 3], "start": 5, "step": -2},
        tenths={"generate": "arange", "shape": [30], "start": -1, "step": 0.1, "dtype": "float32"},
        spaced={"generate": "linspace", "shape": [3, 33], "start": -1, "stop": 2},
        empty={"generate": "uniform", "shape": [0, 3]},
    )
    assert_matches(outcome.array("flat"), np.full((2, 2), 0.1, "f4"), rtol=0)
    assert_matches(outcome.array("counted"), np.arange(5, -7, -2).reshape(2, 3))
    assert_matches(outcome.array("tenths"), (np.arange(30) * 0.1 - 1).astype("f4"), rtol=0)
    assert_matches(
        outcome.array("spaced"), np.linspace(-1, 2, 99, dtype="f4").reshape(3, 33), rtol=0
    )
    assert outcome.array("empty").shape == (0, 3)


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"generate": "uniform", "low": 1}, "below 'high'"),
        ({"generate": "uniform", "dtype": "int32"}, "generate: integers"),
        ({"generate": "uniform", "seed": -1}, "'seed'"),
        ({"generate": "normal", "std": -1}, "negative"),
        ({"generate": "integers"}, "'high'"),
        ({"generate": "integers", "high": 257, "dtype": "uint8"}, "does not fit in uint8"),
        ({"generate": "constant", "value": -1, "dtype": "uint8"}, "does not fit in uint8"),
        ({"generate": "arange", "step": 0.5}, "dtype: float32"),
    ],
)
def test_impossible_settings(lab, settings, remedy):
    generated(lab, x={"shape": [4], **settings}).failed(2, remedy)
