"""groupby, merge and writing on a long table, beside pandas."""

import argparse
import itertools
import json
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from output import Output, figure, verdict
from python_calls import median_ms
from running import Finished, Flowrun, run_process

AGGREGATIONS = {"n": ("area", "count"), "size": ("area", "mean"), "spread": ("area", "std")}
NAMED = ", ".join(f"{name}={pair}" for name, pair in AGGREGATIONS.items())
# Each has flowrun's expression, that of pandas, and a column whose sum is compared.
CASES: dict[str, tuple[str, Callable[[pd.DataFrame, pd.DataFrame], pd.DataFrame], str]] = {
    "groupby, 384 keys": (
        f"groupby(t, 'well', {NAMED})",
        lambda t, _: t.groupby("well").agg(**AGGREGATIONS),
        "spread",
    ),
    "groupby, two keys": (
        f"groupby(t, ('well', 'cell'), {NAMED})",
        lambda t, _: t.groupby(["well", "cell"]).agg(**AGGREGATIONS),
        "size",
    ),
    "inner merge": ("merge(t, m)", lambda t, m: t.merge(m), "dose"),
    "left merge": ("merge(t, m, 'left')", lambda t, m: t.merge(m, "left"), "dose"),
}
WELLS = [f"{row}{column}" for row in "ABCDEFGHIJKLMNOP" for column in range(1, 25)]
# The keys for those numbers of wells: in flowrun, and for pandas.
KEYS: dict[str, tuple[str, Callable[[np.ndarray], object]]] = {
    "integer": ("{}", lambda numbers: numbers),
    "float": ("{} * 0.1", lambda numbers: numbers * 0.1),
    "text": (f"{WELLS}[{{}}]", lambda numbers: pd.Series(WELLS).array.take(numbers)),
}


def time_tables(flowrun: Flowrun, options: argparse.Namespace, output: Output) -> None:
    rows = 10**4 if options.toy else 10**7
    rng = np.random.default_rng(0)
    arrays: dict[str, np.ndarray] = {"well": rng.integers(0, 384, rows)}
    arrays |= {"cell": rng.integers(0, 500, rows)}
    arrays |= {"area": rng.random(rows), "wells": np.arange(300), "dose": rng.random(300)}
    for name, values in arrays.items():
        np.save(flowrun.scratch / f"{name}.npy", values)

    def run_flowrun(kind: str, sections: dict[str, dict[str, str]], *flags: str) -> list[Finished]:
        key = KEYS[kind][0]
        stages = {
            "t": f"table(well={key.format('well')}, cell=cell, area=area)",
            "m": f"table(well={key.format('wells')}, dose=dose)",
        }
        job = {"inputs": {name: f"{name}.npy" for name in arrays}, "stages": stages, **sections}
        (flowrun.scratch / "tables.yaml").write_text(json.dumps(job))
        command = [flowrun.program, "tables.yaml", "--json", "--backend", "eigen", "--overwrite"]
        return [
            run_process([*command, *flags], flowrun.scratch, flowrun.timeout)
            for _ in range(options.runs)
        ]

    def by_pandas(case: str, kind: str) -> float:
        _, work, column = CASES[case]
        loaded = {name: np.load(flowrun.scratch / f"{name}.npy") for name in arrays}
        keys = {name: KEYS[kind][1](loaded[name]) for name in ("well", "wells")}
        layout = pd.DataFrame({"well": keys["wells"], "dose": loaded["dose"]})
        cells = {"well": keys["well"], "cell": loaded["cell"], "area": loaded["area"]}
        return float(work(pd.DataFrame(cells, copy=False), layout)[column].sum())

    columns = {"work": 18, "keys": 8, "flowrun ms": 10, "pandas ms": 10, "ratio": 6, "target": 10}
    output.start_table(f"Tables of {rows:,} rows, from .npy files", columns)
    for kind, case in itertools.product(KEYS, CASES):
        expression, _, column = CASES[case]
        with output.attempt(case):
            runs = run_flowrun(kind, {"metrics": {"total": f"nansum({expression}.{column})"}})
            total = json.loads(runs[0].stdout)["metrics"]["total"]
            assert np.isclose(total, by_pandas(case, kind), rtol=1e-9)
            own = float(np.median([run.wall_ms for run in runs]))
            peer = median_ms(partial(by_pandas, case, kind), options.runs)
            ratio = own / peer
            output.row(case, kind, figure(own), figure(peer), figure(ratio), verdict(ratio, 1))
    output.end_table()

    output.start_table("The table to CSV", {"--memory": 10, "flowrun ms": 10, "peak MB": 8})
    with output.attempt("CSV"):
        runs = run_flowrun("text", {"outputs": {"t.csv": "t"}}, "--memory", "32M")
        own = float(np.median([run.wall_ms for run in runs]))
        output.row("32M", figure(own), figure(max(run.peak_mb for run in runs)))
    output.end_table()
