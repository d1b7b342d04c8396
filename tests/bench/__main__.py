"""Times flowrun beside its peers, and checks every result. docs/performance.md has the method.

The exit status is 1 if flowrun fails or is wrong; a missed target is only printed.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from array_files import time_array_files
from launches import time_launches
from output import Output
from processes import WORKLOADS_BY_BACKEND, ProcessTable
from programs import time_programs
from python_calls import time_python_calls
from running import Flowrun
from stages import FAMILIES, StageTable
from tables import time_tables


def parse_options() -> argparse.Namespace:
    known = list(
        dict.fromkeys([*FAMILIES, *(n for ns in WORKLOADS_BY_BACKEND.values() for n in ns)])
    )
    known += ["array-files", "launches", "programs", "python", "tables"]
    built = Path(__file__).resolve().parents[2] / "build/bin/flowrun"
    parser = argparse.ArgumentParser(prog="python3 tests/bench", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", default=known, help=f"any of: {' '.join(known)} (default: all)")
    add("--backend", default="eigen", help="one or more, with commas (default: eigen)")
    add("--flowrun", type=Path, default=built, help="the program (default: build/bin/flowrun)")
    add("--runs", type=int, default=5, help="each time is the median of this many (default: 5)")
    add("--timeout", type=float, default=120, help="seconds for any one process (default: 120)")
    add("--no-peers", dest="peers", action="store_false", help="time flowrun alone")
    add("--no-neighbours", dest="neighbours", action="store_false", help="main workloads only")
    add("--toy", action="store_true", help="tiny sizes, to test the benchmark itself")
    add("--markdown", action="store_true", help="print the tables as Markdown")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(known):
        parser.error(f"no workload is called {min(unknown)}; choose from {', '.join(known)}")
    if not options.flowrun.is_file():
        parser.error(f"{options.flowrun} does not exist; build it, or name it with --flowrun")
    return options


def main() -> int:
    options = parse_options()
    output = Output(options.markdown)
    with tempfile.TemporaryDirectory(prefix="flowrun-bench-") as scratch:
        flowrun = Flowrun(options.flowrun, Path(scratch), options.timeout)
        for backend in options.backend.split(","):
            StageTable(backend, flowrun, options, output).run()
            ProcessTable(backend, flowrun, options, output).run()
            if "launches" in options.workloads and backend.startswith("opencl"):
                time_launches(backend, flowrun, options, output)
            if "programs" in options.workloads:
                time_programs(backend, flowrun, options, output)
        if "array-files" in options.workloads:
            time_array_files(flowrun, options, output)
        if "tables" in options.workloads:
            time_tables(flowrun, options, output)
    if "python" in options.workloads:
        time_python_calls(options, output)
    return int(output.failed)


if __name__ == "__main__":
    sys.exit(main())
