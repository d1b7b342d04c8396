"""Seeded chains of stages over one stack, with NumPy's value for each."""

import numpy as np
from oracle import numpy_value

# a, b: earlier arrays. k, j: axes of a. n: the length of axis k.
STEPS = """
    {a} + {b}
    {a} - {b} * 0.5
    maximum({a}, {b})
    where({a} > 3.1234, {a}, {b})
    {a} - {a}[0]
    {a}[1:] - {a}[:-1]
    {a}[::-1]
    {a}[1::2]
    {a}[:, 1:-1]
    {a}[..., ::-2]
    {a}[-1]
    {a} - mean({a}, axis={k}, keepdims=True)
    {a} / (1 + max(abs({a})))
    sum({a}, axis={k})
    sum({a}, axis=({k}, {j}))
    min({a}, axis={k})
    std({a}, axis={k})
    var({a}, axis=({k}, {j}), ddof=1)
    nanstd(where({a} > 40.1234, nan, {a}), axis={k}) * 0 + 1
    mean({a}, where={a} > -1e9)
    argmax(rint({a} + 0.01234), axis={k})
    argmin(rint({a} + 0.01234))
    any({a} > 47.1234, axis={k})
    count_nonzero({a} > 0.1234, axis={k})
    median({a}, axis={k})
    percentile({a}, 30, axis={k})
    sort({a}, axis={k})
    cumsum({a}, axis={k})
    diff({a}, axis={k})
    roll({a}, 3, axis={k})
    flip({a}, {k})
    transpose({a})
    reshape({a}, (-1, {n}))
    reshape({a}, ({n}, -1))
    pad({a}, 1)
    pad({a}, 2, mode="reflect")
    concatenate(({a}, {a} + 1), axis={k})
    stack(({a}, -{a}), axis={k})
    take({a}, arange({n}) * 7 % {n}, axis={k})
    histogram({a}, 9, (-50.1234, 50.1234))
    gaussian_filter({a}, 0.7, mode="{mode}")
    gaussian_filter({a}, 1.1, axes=({k},), mode="{mode}")
    uniform_filter({a}, 4, axes=({k},), mode="{mode}")
    median_filter({a}, 3, axes=({k}, {j}), mode="{mode}")
    maximum_filter({a}, 2, mode="{mode}")
    {a} @ (arange(shape({a})[-1] * 3.0)[:, None] % 3)[: shape({a})[-1]]
""".strip().splitlines()
MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]


def random_job(seed, shape):
    """The input, the stages, and the expected value of each stage that is an output."""
    rng = np.random.default_rng(seed)
    x = rng.integers(-50, 50, shape).astype(np.float64)
    values, stages = {"x": x}, {}
    length = rng.integers(1, 5)
    while len(stages) < length:
        arrays = [name for name, value in values.items() if value.ndim > 1]
        a = arrays[-1] if rng.random() < 0.7 else rng.choice(arrays)
        k, j = rng.choice(values[a].ndim, 2, replace=False)
        text = rng.choice(STEPS).strip()
        text = text.format(
            a=a, b=rng.choice(list(values)), k=k, j=j, n=values[a].shape[k], mode=rng.choice(MODES)
        )
        try:
            value = numpy_value(text, values)
        except (TypeError, ValueError):
            continue
        if value.size == 0 or value.size > 4 * x.size or not np.isfinite(value).all():
            continue
        name = f"s{len(stages)}"
        stages[name] = f"float64({text})"
        values[name] = value.astype(np.float64)
    wanted = {name: values[name] for name in stages if rng.random() < 0.3}
    return x, stages, {**wanted, name: values[name]}
