"""What a call through the Python package costs, when it is small and when it is large."""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
from cpu_peers import median_ms
from output import Output, figure, verdict


def time_python_calls(options: argparse.Namespace, output: Output) -> None:
    os.environ["FLOWRUN_PROGRAM"] = str(options.flowrun)
    sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "packaging/python"))
    import flowrun

    def copy_to_shared_memory() -> None:
        with open(os.memfd_create("bench"), "wb") as memory:
            memory.write(large.data)

    small = np.arange(1000, dtype="f4")
    large = np.ones(2**18 if options.toy else 2**28, "f4")
    output.start_table("From Python", {"call": 44, "ms": 8, "copies": 6, "target": 10})
    with output.attempt("the Python package"):
        assert np.array_equal(flowrun.evaluate("a + a", a=small), small + small)
        took = median_ms(lambda: flowrun.evaluate("a + a", a=small), 100 * options.runs)
        output.row("a + a on 1,000 elements", figure(took), "", verdict(took, 2))
        size = f"{large.nbytes >> 20} MiB"
        copy = median_ms(copy_to_shared_memory, options.runs)
        output.row(f"one copy of {size} into shared memory", figure(copy), "1")
        for title, expression in ((f"{size} in", "a[-1]"), (f"{size} in and out", "a")):
            assert flowrun.evaluate(expression, a=large).min() == 1
            took = median_ms(partial(flowrun.evaluate, expression, a=large), options.runs)
            output.row(title, figure(took), figure(took / copy))
    output.end_table()
