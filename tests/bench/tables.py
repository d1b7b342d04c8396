"""groupby and merge on a long table, beside pandas."""

import argparse
import json
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from output import Output, figure, verdict
from python_calls import median_ms
from running import Flowrun, run_process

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
    "merge with 300 rows": ("merge(t, m)", lambda t, m: t.merge(m), "dose"),
    "left merge": ("merge(t, m, 'left')", lambda t, m: t.merge(m, "left"), "dose"),
}


def time_tables(flowrun: Flowrun, options: argparse.Namespace, output: Output) -> None:
    rows = 10**4 if options.toy else 10**7
    rng = np.random.default_rng(0)
    arrays: dict[str, np.ndarray] = {"well": rng.integers(0, 384, rows)}
    arrays |= {"cell": rng.integers(0, 500, rows)}
    arrays |= {"area": rng.random(rows), "wells": np.arange(300), "dose": rng.random(300)}
    for name, values in arrays.items():
        np.save(flowrun.scratch / f"{name}.npy", values)

    def by_pandas(work: Callable[[pd.DataFrame, pd.DataFrame], pd.DataFrame], column: str) -> float:
        loaded = {name: np.load(flowrun.scratch / f"{name}.npy") for name in arrays}
        layout = pd.DataFrame({"well": loaded.pop("wells"), "dose": loaded.pop("dose")})
        return float(work(pd.DataFrame(loaded, copy=False), layout)[column].sum())

    columns = {"work": 24, "flowrun ms": 10, "pandas ms": 10, "ratio": 6, "target": 10}
    output.start_table(f"Tables of {rows:,} rows, from .npy files", columns)
    for title, (expression, work, column) in CASES.items():
        stages = {
            "t": "table(well=well, cell=cell, area=area)",
            "m": "table(well=wells, dose=dose)",
        }
        job = {
            "inputs": {name: f"{name}.npy" for name in arrays},
            "stages": {**stages, "y": expression},
            "metrics": {"total": f"nansum(y.{column})"},
        }
        (flowrun.scratch / "tables.yaml").write_text(json.dumps(job))
        command = [flowrun.program, "tables.yaml", "--json", "--backend", "eigen", "--overwrite"]
        with output.attempt(title):
            runs = [
                run_process(command, flowrun.scratch, flowrun.timeout) for _ in range(options.runs)
            ]
            total = json.loads(runs[0].stdout)["metrics"]["total"]
            assert np.isclose(total, by_pandas(work, column), rtol=1e-9)
            own = float(np.median([run.wall_ms for run in runs]))
            peer = median_ms(partial(by_pandas, work, column), options.runs)
            output.row(title, figure(own), figure(peer), figure(own / peer), verdict(own / peer, 1))
    output.end_table()
