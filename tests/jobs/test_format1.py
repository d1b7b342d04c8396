"""A job of format 1 gives the same files and the same report fields in every release."""

from pathlib import Path

import numpy as np
from harness import assert_matches

JOB = Path(__file__).with_name("format1") / "job.yaml"


def test_results_and_report(lab):
    done = lab.cli(JOB, "--json", "--out", "out").succeeded()
    assert_matches(done.array("run007/sum"), np.array([41, 43, 45, 47]))
    assert_matches(done.array("wrapped_01"), np.uint8([44, 144]))
    assert_matches(done.array("rows"), np.uint64([3, 8]))
    table = np.genfromtxt(done.out / "table.csv", delimiter=",", names=True)
    assert table["scaled"].tolist() == [3, 5, 8.5]
    assert table["smooth"].tolist() == [7, 10.75, 15.25]

    report = done.report
    promised = {
        "format": 1,
        "job": str(JOB),
        "status": "ok",
        "error": None,
        "warnings": [],
        "resumed": False,
        "params": {
            "n": 4,
            "gain": 2.0,
            "run": 7,
            "weights": [1, 2, 1],
            "edge": "nearest",
            "twice": True,
        },
        "metrics": {"a": 8, "b": 13, "peak": 8.5},
        "validations": [
            {"name": name, "passed": True, "mismatches": 0, "message": ""}
            for name in ("positive", "same", "order")
        ],
    }
    assert {field: report[field] for field in promised} == promised
    assert {output["path"] for output in report["outputs"]} == {
        "run007/sum.npy",
        "wrapped_00.npy",
        "wrapped_01.npy",
        "rows.npy",
        "table.csv",
    }
    assert all(output["checksum"].startswith("xxh3:") for output in report["outputs"])

    names = {"scaled", "smooth", "wrapped", "rows", "fib", "fib.c", "added"}
    assert {stage["name"] for stage in report["stages"]} == names
    for stage in report["stages"]:
        assert (stage["backend"], stage["mode"], stage["skipped"]) == ("eigen", "native", [])
        assert {"devices", "range", "fused_into", "launches", "time_ms"} <= stage.keys()
    assert {"compile", "transfer", "run"} <= done.stage("wrapped")["time_ms"].keys()
    assert done.stage("fib")["iterations"] == 5
