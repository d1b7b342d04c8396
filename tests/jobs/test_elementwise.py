"""Operators, casts and element-wise functions, for every dtype and its extremes."""

import ast
import itertools
import random

import numpy as np
import pytest
from harness import assert_matches
from oracle import DTYPES, FLOAT_FUNCTIONS, assert_like_numpy, awkward, numpy_value

LEFT = {f"a_{dtype}": awkward(dtype, 203, 1) for dtype in DTYPES}
RIGHT = {f"b_{dtype}": awkward(dtype, 203, 2) for dtype in DTYPES}
ARRAYS = LEFT | RIGHT


def numpy_accepts(expression):
    try:
        numpy_value(expression, ARRAYS)
    except (TypeError, OverflowError, ValueError):
        return False
    return True


def check_accepted(lab, expressions, **options):
    accepted = list(filter(numpy_accepts, expressions))
    assert accepted
    assert_like_numpy(lab, accepted, ARRAYS, "eigen", overflow="wrap", **options)


@pytest.mark.parametrize("symbols", ["+ - *", "/ // %", "& ^ << >>", "< == >="])
def test_every_pair_of_types(lab, symbols):
    pairs = itertools.product(LEFT, symbols.split(), RIGHT)
    check_accepted(lab, [" ".join(parts) for parts in pairs])


def test_weak_scalars_on_either_side(lab):
    numbers = ["True", "3", "-1", "2.5", "300", "2**63", "nan"]
    forms = ["{a} + {n}", "{n} // {a}", "{a} < {n}", "{n} <= {a}", "{a} != {n}"]
    cases = itertools.product(forms, LEFT, numbers)
    texts = [form.format(a=a, n=n) for form, a, n in cases if (a, n) != ("a_bool", "2**63")]
    check_accepted(lab, texts)


def test_powers(lab):
    powers = ["0", "1", "2", "3", "4", "7", "-1", "0.5", "-2.5", "(b_uint8 % 9)", "b_float32"]
    bases = [name for name in LEFT if name != "a_bool"]
    check_accepted(lab, [f"{a} ** {n}" for a in bases for n in powers], atol=1e-37)


def test_functions_of_every_type(lab):
    names = [*FLOAT_FUNCTIONS, "erf", "abs", "sign", "floor", "ceil", "trunc"]
    names += ["isnan", "isinf", "isfinite", "-", "~"]
    check_accepted(lab, [f"{name}({a})" for name in names for a in LEFT], atol=1e-37)


def test_functions_of_several_operands(lab):
    forms = ["minimum({}, {})", "hypot({}, {})", "arctan2({}, {})", "where(a_int8, {}, {})"]
    texts = [form.format(a, b) for form in forms for a in LEFT for b in ("b_uint16", "b_float32")]
    forms = ["clip({}, -5, 300)", "clip({}, None, 2.5)", "clip({}, b_int8, 9)", "maximum({}, True)"]
    check_accepted(lab, texts + [form.format(a) for form in forms for a in LEFT], atol=1e-37)


def test_casts(lab):
    def source(a, dtype):
        undefined_outside = "float" in a and dtype.kind in "iu"
        return f"where(abs({a}) < 99, abs({a}), 1)" if undefined_outside else a

    check_accepted(lab, [f"{dtype}({source(a, dtype)})" for dtype in DTYPES for a in LEFT])


def test_a_sample_on_every_backend(lab, backend):
    sample = [
        "(a_int64 < b_uint64) ^ (a_uint8 > 2.5) ^ isfinite(a_float32)",
        "a_int8 // b_int8 + a_int32 % b_int32 + (a_int64 >> b_int64) + sign(a_int16)",
    ]
    assert_like_numpy(lab, sample, ARRAYS, backend, overflow="wrap")


def random_expression(rng, depth):
    """Of shape [6, 8], over integers, so that no rounding can tell two orders apart."""
    if depth == 0:
        return rng.choice(["p", "q", "r"])
    form = rng.choice(
        [
            "({} + {})",
            "({} * {})",
            "({} ^ {}[::-1])",
            "({} // ({} | 1))",
            "maximum({}, {}[2])",
            "where({} > 3, {}, {})",
            "int16({})",
            "flip({}, 1)",
            "roll({}, 3, axis=0)",
            "reshape(transpose({}), (6, 8))",
            "pad({}, 2, 'symmetric')[:6, 4:]",
            "concatenate(({}[:, :3], {}[:, 3:]), axis=1)",
            "({} - sum({}, axis=0))",
            "({} + min({}, axis=1, keepdims=True))",
            "cumsum({}, axis=1)",
            "sort({}, axis=0)",
            "take({}, {}[0] % 8, axis=1)",
            "maximum_filter(int32({}), 3)",
        ]
    )
    return form.format(*(random_expression(rng, rng.randrange(depth)) for _ in range(3)))


def in_unfused_steps(expression, name):
    """The same computation, with each call and operation as a real array of its own."""
    steps = {}

    class Splitter(ast.NodeTransformer):
        def split(self, node):
            text = ast.unparse(self.generic_visit(node))
            step = f"{name}_{len(steps)}"
            steps[step] = {"expr": text, "fuse": False}
            return ast.Name(step)

        visit_Call = visit_BinOp = visit_Subscript = split

    whole = ast.unparse(Splitter().visit(ast.parse(expression)))
    return {**steps, name: whole}


def test_random_expressions_fused_and_unfused(lab, backend):
    rng = random.Random(1)
    values = np.random.default_rng(1).integers(-100, 100, (3, 6, 8))
    arrays = {"p": values[0].astype("i1"), "q": values[1].astype("i4"), "r": values[2]}
    count = 150 if backend == "eigen" else 2
    texts = {f"y{k}": random_expression(rng, 5) for k in range(count)}
    stages = dict(texts)
    for name, text in texts.items() if backend == "eigen" else ():
        stages |= in_unfused_steps(text, f"unfused_{name}")
    results = [name for name in stages if name.removeprefix("unfused_") in texts]
    job = {
        "overflow": "wrap",
        "inputs": {name: f"{name}.npy" for name in arrays},
        "stages": stages,
        "outputs": {f"{name}.npy": name for name in results},
    }
    outcome = lab.run(job, backend=backend, arrays=arrays)
    for name in results:
        text = texts[name.removeprefix("unfused_")]
        assert_matches(outcome.array(name), numpy_value(text, arrays), what=f"{name}: {text}")
