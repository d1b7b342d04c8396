"""An integer fault stops the run exactly where its value reaches the stage's result."""

import random
from typing import NamedTuple

import numpy as np
import pytest
from harness import assert_matches
from oracle import NAMES

TRAPS = {
    "i8 + i8": "overflow in int8 addition",
    "u8 - 100": "overflow in uint8 subtraction",
    "-i8": "overflow in int8 negation",
    "abs(i8)": "overflow in int8 abs",
    "i8 ** 2": "overflow in int8 power",
    "i8 // -1": "overflow in int8 division",
    "5 % u8": "division by zero",
    "2 ** (i8 // 100)": "negative power",
    "uint8(i8)": "cast from int8 to uint8",
    "int32(0.0 / u8)": "cast from float64 to int32",
    "take(i8, i8)": "out of range",
    "bincount(i8, 5)": "out of range",
    "cumsum(i8 - i8 + 100, dtype=int8)": "overflow in int8 cumsum",
}


@pytest.mark.parametrize("expression", TRAPS)
def test_a_trap_names_its_kind_and_position(lab, expression):
    arrays = {"i8": np.array([1, -128, 2], "i1"), "u8": np.array([200, 0, 101], "u1")}
    outcome = lab.compute({"y": expression}, arrays, backend="eigen")
    outcome.failed(1, "'y'", TRAPS[expression], "[1]")


def test_a_trap_names_every_pass_and_item_around_it(lab):
    loop = {"each": {"row": "x"}, "repeat": 3, "state": {"u": "row"}, "update": {"u": "u * 2"}}
    done = lab.compute({"y": loop}, {"x": np.array([[1, 2], [3, 40]], "u1")}, backend="eigen")
    done.failed(1, "position [1] in pass 2 of item 1")


def test_only_a_value_that_reaches_the_result_counts(lab):
    a, b = np.array([7, 3, 9], "u2"), np.array([2, 5, 0], "u2")
    stages = {
        "difference": "where(a > b, a - b, 0)",
        "quotient": "where(b != 0, a // b, 0)",
        "picked": "where(b < 3, take(a, b), 0)",
        "total": "sum(a - b, where=a > b)",
        "ends": "(a - b)[::2]",
        "taken": "take(float32(a - b), [2, 0])",
        "rolled": "where(roll(a > b, 1), roll(a - b, 1), 0)",
        "framed": "pad(a[:, None] - b, 1, 'edge')[0, 1:]",
        "joined": "concatenate((a - b, a))[2:5]",
    }
    outcome = lab.compute(stages, {"a": a, "b": b}, backend="eigen")
    results = [outcome.array(name).tolist() for name in stages]
    assert results[:5] == [[5, 0, 9], [3, 0, 0], [9, 0, 7], 14, [5, 9]]
    assert results[5:] == [[9, 5], [9, 5, 0], [5, 2, 7, 7], [9, 7, 3]]
    lab.compute({"y": "roll(a - b, 1)"}, {"a": a, "b": b}, backend="eigen").failed(1, "[2]")


class Exact(NamedTuple):
    """An expression of shape [3, 5], worked out in Python's integers."""

    text: str
    values: np.ndarray
    dtype: np.dtype
    faulty: np.ndarray


MOVES = [
    "roll({0}, 3, axis=1)",
    "{0}[::-1]",
    "reshape(transpose({0}), (3, 5))",
    "pad({0}, 1, 'edge')[2:, :5]",
    "concatenate(({0}[2:], {0}[1:]))",
    "take({0}[:, 1:], arange(15) % 7 + 2)[reshape(arange(15), (3, 5))]",
]


def fitted(text, values, dtype, faulty):
    outside = ((values < np.iinfo(dtype).min) | (values > np.iinfo(dtype).max)).astype(bool)
    return Exact(text, np.where(outside, 0, values), dtype, faulty | outside)


def random_exact(rng, arrays, depth):
    if depth == 0:
        name = rng.choice(list(arrays))
        return fitted(name, arrays[name].astype(object), arrays[name].dtype, False)
    a, b, c = (random_exact(rng, arrays, below) for below in (depth - 1, rng.randrange(depth), 0))
    dtype = np.result_type(a.dtype, b.dtype)
    form = rng.choice(["+", "-", "*", "//", "cast", "where", "where", *MOVES])
    if form in MOVES:
        values, faulty = (eval(form.format("x"), NAMES, {"x": x}) for x in (a.values, a.faulty))
        return Exact(form.format(a.text), values, a.dtype, faulty)
    if form == "cast":
        return fitted(f"{c.dtype}({a.text})", a.values, c.dtype, a.faulty)
    if form == "where":
        first = (c.values > 4).astype(bool)
        values, faulty = np.where(first, a.values, b.values), np.where(first, a.faulty, b.faulty)
        return Exact(f"where({c.text} > 4, {a.text}, {b.text})", values, dtype, faulty)
    by_zero = (b.values == 0).astype(bool) & (form == "//")
    values = eval(f"a {form} b", {"a": a.values, "b": np.where(by_zero, 1, b.values)})
    return fitted(f"({a.text} {form} {b.text})", values, dtype, a.faulty | b.faulty | by_zero)


def test_random_expressions_stop_at_the_first_faulty_element(lab):
    rng = random.Random(2)
    arrays = {}
    for dtype in ("int8", "uint8", "int16", "uint32", "int64"):
        values = [rng.randint(1, 8) for _ in range(15)]
        values[rng.randrange(15)] = rng.choice([np.iinfo(dtype).min, np.iinfo(dtype).max])
        arrays[f"x_{dtype}"] = np.array(values, dtype).reshape(3, 5)
    cases = [random_exact(rng, arrays, rng.randint(2, 4)) for _ in range(300)]
    sound = {f"y{k}": case for k, case in enumerate(cases) if not case.faulty.any()}
    faulty = [case for case in cases if case.faulty.any()][:40]
    assert len(sound) > 50
    assert len(faulty) == 40

    outcome = lab.compute(
        {name: case.text for name, case in sound.items()}, arrays, backend="eigen"
    )
    for name, case in sound.items():
        assert_matches(outcome.array(name), case.values.astype(case.dtype), what=case.text)
    for case in faulty:
        first = np.argwhere(case.faulty)[0].tolist()
        lab.compute({"y": case.text}, arrays, backend="eigen").failed(1, f"position {first}")
