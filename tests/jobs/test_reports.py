"""The page and the trace."""

import base64
import io
import json
import re
import shutil

import numpy as np
from browser import browse, needs_browser
from harness import SOURCE
from PIL import Image

SHOWCASE = """
    description: <b>bold</b>
    inputs: {x: x.npy}
    stages:
      doubled: x * 2
    validate:
      bounded: doubled < 1000
    outputs:
      picture.npy: doubled
      rows.csv:
        total: sum(doubled, axis=1)
"""
RAMP = np.arange(256, dtype=np.float32).reshape(8, 32)


def page_of(lab):
    lab.cli("report", "out").succeeded()
    return (lab.out / "report.html").read_text()


def test_the_page_shows_results_and_needs_nothing_else(lab):
    lab.run(SHOWCASE, "--backend", "absent,eigen", arrays={"x": RAMP}).succeeded()
    page = page_of(lab)
    for part in ("&lt;b&gt;bold", "mode-native", "not on absent", "rows.csv, total", "Timeline"):
        assert part in page
    (encoded,) = re.findall(r'(?:src|href)="([^"]*)"', page)
    picture = Image.open(io.BytesIO(base64.b64decode(encoded.partition(",")[2], validate=True)))
    np.testing.assert_array_equal(np.asarray(picture)[..., 1], RAMP)


def test_previews_of_tables_datasets_and_hot_pixels(lab):
    frame = np.tile(np.arange(100.0), (100, 1))
    frame[5, 5] = 1e9
    outputs = {"all.h5": {"entry/frame": "x"}, "t.csv": {"time": "x[0] / 10", "level": "x[:, 0]"}}
    lab.run({"inputs": {"x": "x.npy"}, "outputs": outputs}, arrays={"x": frame}).succeeded()
    page = page_of(lab)
    for part in ("all.h5, /entry/frame", "black 0, white 99", "t.csv, level", ">time</text>"):
        assert part in page


def test_previews_of_complex_arrays_and_of_tables_with_text_and_dates(lab):
    table = 'table(well=["a", "b,c", "d"], day=datetime(arange(3) * 86400.0), n=[4, 9, 2])'
    outputs = {"z.npy": "z", "z.h5": {"one": "z[0, 1]"}, "t.csv": "t", "t.xlsx": "t"}
    outputs["none.csv"] = "t[:0]"
    stages = {"z": "reshape(arange(4.0), (2, 2)) * (3 + 4j)", "t": table}
    lab.run({"stages": stages, "outputs": outputs}).succeeded()
    page = page_of(lab)
    for part in ("black 0, white 15", '"value">5.0<', "t.csv, n", "t.xlsx, n", "1970"):
        assert part in page
    assert page.count("No preview") == 1 and "`skip`" not in page


def test_the_page_tells_of_a_failure_and_of_changed_files(lab):
    lab.run(SHOWCASE, arrays={"x": RAMP}).succeeded()
    lab.run(SHOWCASE, arrays={"x": RAMP * 4}).failed(1)
    lab.write("out/picture.npy", "edited")
    page = page_of(lab)
    assert page.index("FAILED") < page.index("Earlier results") < page.index("has changed")
    lab.cli("report", "absent").failed(2, "absent")


@needs_browser
def test_a_browser_sorts_the_sweeps_table(lab):
    lab.run("params: {k: 1}\nsweep: {k: [1, 2, 3]}\nmetrics:\n  m: (k - 2) ** 2 * 9 + k\n")
    page = page_of(lab)
    assert "m against k" in page
    click = """<script>
        document.querySelectorAll(".sortable th")[3].click();
        document.title = Array.from(document.querySelectorAll(".sortable td:nth-child(4)"),
                                    (cell) => cell.textContent);
    </script>"""
    clicked = lab.write("clicked.html", page + click)
    assert "<title>2,10,12</title>" in browse(clicked, "--dump-dom")


def test_the_trace_has_a_track_for_each_activity(lab):
    flags = ("--trace", "traces/run.json", "--backend", "opencl-cpu")
    lab.run(SHOWCASE, *flags, arrays={"x": RAMP}).succeeded()
    events = json.loads((lab.folder / "traces/run.json").read_text())["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    spans = [event for event in events if event["ph"] == "X"]
    assert {"reading", "compiling", "kernels", "writing"} <= {tracks[e["tid"]] for e in spans}
    (job,) = (event for event in spans if event["name"] == "job.yaml")
    assert all(job["ts"] <= event["ts"] <= job["ts"] + job["dur"] for event in spans)


def test_results_of_format_1_stay_readable(lab):
    shutil.copytree(SOURCE / "tests/jobs/format1/finished", lab.folder, dirs_exist_ok=True)
    stored = json.loads((lab.out / "report.json").read_text())
    page = page_of(lab)
    assert "squares" in page and "No preview" not in page
    # Only files that it knows for its own are replaced without --overwrite.
    outcome = lab.cli("job.yaml", "--out", "out", "--json")
    assert outcome.metrics == stored["metrics"] == {"total": 0 + 1 + 4 + 9}
    assert outcome.report["outputs"][0].items() >= stored["outputs"][0].items()
    assert stored.keys() <= outcome.report.keys()
