"""`plots`: what an SVG shows is read back through its own axes, and compared with NumPy."""

import base64
import html
import io
import json
import re
import xml.etree.ElementTree as xml

import numpy as np
import pytest
from browser import browse, needs_browser
from PIL import Image

rng = np.random.default_rng(5)


class Drawing:
    def __init__(self, file):
        self.size = file.stat().st_size
        self.root = xml.parse(file).getroot()
        self.texts = [text.text for text in self.all("text")]
        self.series = [group for group in self.all("g") if group.get("class") == "series"]

    def all(self, tag, within=None):
        return list((self.root if within is None else within).iterfind(f".//{{*}}{tag}"))

    def _axis(self, anchor, coordinate, shift, log):
        """From pixels to values, by the first and the last numbered tick."""
        ticks = [
            (float(text.get(coordinate)) - shift, float(text.text))
            for text in self.all("text")
            if text.get("text-anchor") == anchor and re.fullmatch(r"-?[\d.]+(e-?\d+)?", text.text)
        ]
        (p, a), (q, b) = ticks[0], ticks[-1]
        if log:
            return lambda pixel: a * (b / a) ** ((pixel - p) / (q - p))
        return lambda pixel: a + (b - a) * (pixel - p) / (q - p)

    def values(self, pixels, log=""):
        pixels = np.array(pixels, float)
        x, y = self._axis("middle", "x", 0, "x" in log), self._axis("end", "y", 4.5, "y" in log)
        return x(pixels[:, 0]), y(pixels[:, 1])

    def path(self, number=0, position=-1):
        return self.all("path", self.series[number])[position].get("d")

    def points(self, number=0, log=""):
        return self.values(re.findall(r"[ML]([\d.]+) ([\d.]+)", self.path(number)), log)

    def picture(self):
        data = base64.b64decode(self.all("image")[0].get("href").split(",")[1])
        return np.array(Image.open(io.BytesIO(data)).convert("RGBA"))


def draw(lab, plot, *flags, stages=None, **arrays):
    job = {
        "inputs": {name: f"{name}.npy" for name in arrays},
        "stages": stages,
        "plots": {"p": plot},
    }
    outcome = lab.run(job, *flags, arrays=arrays).succeeded()
    assert [file["path"] for file in outcome.report["outputs"]] == ["p.svg"]
    return Drawing(lab.out / "p.svg")


def test_lines_pass_through_their_points_and_leave_gaps(lab, backend):
    t = np.linspace(-2, 3, 200)
    y = np.stack([np.sin(t), t * t], axis=1)
    y[50:60, 1] = np.nan
    drawing = draw(lab, {"x": "t", "y": "y", "ylabel": "cost ($)"}, "--backend", backend, t=t, y=y)
    for column in (0, 1):
        kept = np.isfinite(y[:, column])
        np.testing.assert_allclose(drawing.points(column), [t[kept], y[kept, column]], atol=0.01)
    assert drawing.path(1).count("M") == 2
    assert {"t", "cost ($)", "column 0", "column 1"} <= set(drawing.texts)


@pytest.mark.parametrize("x", [None, "-float64(i)", "float64(i) ** 2"])
def test_a_long_line_streams_and_keeps_every_peak(lab, x):
    count, apart = 3_000_000, 271_828
    stages = {"i": f"arange({count})", "y": f"where(i % {apart} == 7, 10 + i // {apart}, i % 3)"}
    plot = {"y": {"up": "y", "down": "-y"}} | ({"x": x} if x else {})
    drawing = draw(lab, plot, "--memory", "8M", stages=stages)
    assert drawing.size < 10**6
    for number, sign in enumerate((1, -1)):
        heights = np.round(sign * drawing.points(number)[1])
        assert heights[heights > 2].tolist() == list(range(10, 11 + count // apart))


def test_a_logarithmic_axis_keeps_the_first_points_of_a_long_line(lab):
    stages = {"f": "arange(1000000)"}
    drawing = draw(lab, {"x": "f", "y": "1 + f % 2", "log": "x"}, stages=stages)
    np.testing.assert_allclose(drawing.points(log="x")[0][:20], np.arange(1, 21), rtol=0.01)
    assert "Left out: 1 value of 0 or less" in drawing.texts


@pytest.mark.parametrize(("kind", "count"), [("scatter", 500_000), ("line", 100_000)])
def test_a_cloud_or_a_tangle_stays_small_and_keeps_its_outlier(lab, kind, count):
    x, y = rng.normal(size=(2, count)) if kind == "scatter" else rng.random((2, count)) / 100
    x[-5], y[-5] = 9, 8
    drawing = draw(lab, {"kind": kind, "x": "x", "y": "y"}, x=x, y=y)
    across, up = drawing.points()
    assert drawing.size < 10**6 and np.hypot(across - 9, up - 8).min() < 0.1


def test_the_most_series_stay_under_a_megabyte(lab):
    y = rng.normal(size=(3000, 256)).astype("f4")
    y[1234, 200] = 50
    drawing = draw(lab, {"y": "y", "yerr": 0.1}, y=y)
    assert drawing.size < 10**6 and drawing.points(200)[1].max() == pytest.approx(50, abs=0.1)


def test_error_bars_reach_as_far_as_told(lab):
    y, error = np.array([1.0, 4, 2]), np.array([0.5, 1, 0.25])
    drawing = draw(lab, {"kind": "scatter", "y": "y", "yerr": "error"}, y=y, error=error)
    bars = np.array(re.findall(r"M([\d.]+) ([\d.]+)V([\d.]+)", drawing.path(position=0)))
    np.testing.assert_allclose(drawing.values(bars[:, :2]), [range(3), y - error], atol=0.01)
    np.testing.assert_allclose(drawing.values(bars[:, ::2])[1], y + error, atol=0.01)


@pytest.mark.parametrize(
    ("count", "bins"),
    [(900, 12), (1_200_000, 30), (900, [-3, -1, 0, 0.5, 4]), (900, "linspace(0, 2, 5)")],
)
def test_a_histogram_has_numpys_counts(lab, count, bins):
    x = rng.normal(size=count)
    x[3] = np.nan
    drawing = draw(lab, {"kind": "histogram", "x": "x", "bins": bins}, "--memory", "4M", x=x)
    counts, edges = np.histogram(
        np.delete(x, 3), np.linspace(0, 2, 5) if isinstance(bins, str) else bins
    )
    across, up = drawing.points()
    np.testing.assert_allclose(across[1::2], edges, atol=0.01)
    np.testing.assert_allclose(up[1:-1:2], counts, atol=counts.max() / 1000)


def test_an_image_has_its_colours_and_a_bar(lab):
    z = np.array([[0.0, 5, 10], [np.nan, -7, 20]])
    plot = {"kind": "image", "data": "z", "low": 0, "high": "z[0, 2]", "colormap": "gray"}
    drawing = draw(lab, plot | {"extent": [100, 400, -1, 1]}, z=z)
    pixels = drawing.picture()
    np.testing.assert_allclose(pixels[..., 0], [[0, 128, 255], [0, 0, 255]], atol=1)
    assert pixels[..., 3].tolist() == [[255] * 3, [0, 255, 255]]
    assert {"100", "400", "-1.0", "10"} <= set(drawing.texts) and len(drawing.all("image")) == 2


def test_a_large_image_keeps_a_hot_and_a_dead_pixel(lab):
    z = rng.normal(0, 1, (2500, 1100)).astype("f4")
    z[2001, 7], z[3, 1099] = 1000, -1000
    drawing = draw(lab, {"kind": "image", "data": "z", "colormap": "gray"}, "--memory", "4M", z=z)
    grey = drawing.picture()[..., 0]
    assert drawing.size < 10**6 and (grey == 255).sum() == (grey == 0).sum() == 1
    assert np.argwhere(grey == 255)[0, 0] / len(grey) == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize(
    "values", ["zeros(0)", "[nan, inf]", "[3, 3]", "[-1.7e308, 1.7e308]", "[1e-320, 3e-320]"]
)
def test_any_values_give_a_sound_file(lab, values):
    plots = {
        "a": {"x": "v", "y": "v", "yerr": "v"},
        "b": {"kind": "scatter", "x": "v", "y": "v", "log": "xy"},
        "c": {"kind": "histogram", "x": "v", "log": "y"},
        "d": {"kind": "image", "data": "v[None]"},
    }
    lab.run({"stages": {"v": f"float64({values})"}, "plots": plots}).succeeded()
    for name in plots:
        Drawing(lab.out / f"{name}.svg")
        text = re.sub('href="[^"]*"', "", (lab.out / f"{name}.svg").read_text())
        assert "nan" not in text and "inf" not in text


@pytest.mark.parametrize(
    ("plot", "phrase"),
    [
        ("{x: arange(3)}", "needs 'y'"),
        ("{x: arange(3), y: arange(4)}", "'x' has the shape [3], and 'y' has [4]"),
        ("{y: 1}", "one axis"),
        ("{y: arange(3), bins: 3}", "has no 'bins'"),
        ("{y: arange(3), log: z}", "x, y, xy"),
        ("{y: {a: arange(3)}, yerr: {b: 1}}", "none of that name"),
        ('{y: "zeros((2, 257))"}', "at most 256"),
        ("{kind: histogram, x: arange(3), bins: [2, 1]}", "rise"),
        ("{kind: histogram, x: arange(3), bins: 10**9}", "1 to 100000 bins"),
        ("{kind: image, data: arange(3)}", "two axes"),
        ("{kind: image, data: [[1]], extent: [0, 1]}", "left, right, bottom, top"),
        ("{kind: image, data: [[1]], colormap: jet}", "viridis"),
    ],
)
def test_a_faulty_plot_is_refused_with_its_line(lab, plot, phrase):
    lab.run(f"plots:\n  p: {plot}\n").failed(2, "job.yaml:2", phrase)


def test_a_plot_is_an_output_like_any_other(lab):
    job = "params: {n: 3}\nplots:\n  figures/n$n: {y: arange(n), title: $n points}\n"
    lab.run(job).succeeded()
    assert "3 points" in Drawing(lab.out / "figures/n3.svg").texts
    assert lab.run(job, "--resume").report["resumed"]
    lab.write("out/figures/n3.svg", "mine")
    lab.run(job).failed(2, "in the way")
    lab.run("plots: {../p: {y: arange(3)}}").failed(2, "outside")


HOSTILE = '</text><script>document.title = "broken"</script> & \x01'
GALLERY = {
    "stages": {"t": "linspace(0, 20, 300)"},
    "plots": {
        "lines": {
            "x": "t",
            "y": {HOSTILE: "sin(t) * 1e-7", "b": "cos(t) * 1e-7"},
            "title": HOSTILE,
        },
        "bars": {"x": "10 ** t[:9]", "y": "1e6 + t[:9]", "yerr": 0.1, "log": "x"},
        "counts": {"kind": "histogram", "x": "t * t * 1e4"},
        "field": {"kind": "image", "data": "sin(t[:, None] * t / 9)"},
        "days": {"x": "datetime(arange(48) * 3600.0)", "y": "arange(48)"},
    },
}
MEASURE = """<script>
  const faults = [];
  for (const plot of document.querySelectorAll("svg.plot")) {
    const frame = plot.getBoundingClientRect();
    const texts = Array.from(plot.querySelectorAll("text"), (t) => [t, t.getBoundingClientRect()]);
    texts.forEach(([text, a], k) => {
      const outside = a.left < frame.left || a.right > frame.right || a.bottom > frame.bottom;
      const meets = ([, b]) =>
        a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
      if (outside || texts.slice(0, k).some(meets)) faults.push(text.textContent);
    });
  }
  const fill = (selector) => getComputedStyle(document.querySelector(selector)).fill;
  document.title += JSON.stringify([document.querySelectorAll("svg.plot").length, faults,
                                    fill(".plot text"), fill(".plot .paper")]);
</script>"""


@needs_browser
@pytest.mark.parametrize("is_dark", [False, True])
def test_a_browser_shows_the_pages_plots_with_readable_text(lab, is_dark):
    lab.run(GALLERY).succeeded()
    lab.cli("report", "out").succeeded()
    page = lab.write("measured.html", (lab.out / "report.html").read_bytes() + MEASURE.encode())
    scheme = f"--blink-settings=preferredColorScheme={int(not is_dark)}"
    shown = browse(page, "--dump-dom", "--window-size=1200,900", scheme)
    measured = re.search(r"<title>job.yaml - flowrun(.*)</title>", shown)[1]
    count, faults, *colours = json.loads(html.unescape(measured))
    ink, paper = (np.mean([int(part) for part in re.findall(r"\d+", rgb)]) for rgb in colours)
    assert (count, faults) == (5, []) and (ink - paper) * (1 if is_dark else -1) > 180


def test_texts_and_dates_label_their_axes(lab):
    lab.write(
        "t.csv",
        "time,drug,level\n2024-03-30 22:00,z<i>,1\n2024-03-31 01:00,skipped,0\n"
        "2024-03-31 04:00,a,3\n2024-03-31 06:00,z<i>,2\n",
    )
    job = """
        inputs: {t: {file: t.csv, table: true}}
        stages:
          some: t[t.level > 0]
        plots:
          drugs: {kind: scatter, x: some.drug, y: some.level}
          counts: {kind: histogram, x: some.drug}
          log: {x: t.time, y: t.level}
          found: {kind: histogram, x: some.level, bins: "linspace(0, max(some.level), 4)"}
    """
    lab.run(job).succeeded()
    drugs = Drawing(lab.out / "drugs.svg")
    assert drugs.texts[:2] == ["z<i>", "a"] and "skipped" not in drugs.texts
    first, second, third = (float(dot.get("cx")) for dot in drugs.all("circle"))
    assert first == third < second
    tops = np.array(re.findall(r" ([\d.]+)", Drawing(lab.out / "counts.svg").path()), float)
    assert (tops[0] - tops[1]) / (tops[0] - tops[3]) == pytest.approx(2, abs=0.01)
    assert {"22:00", "2024-03-30", "00:00", "2024-03-31"} <= set(Drawing(lab.out / "log.svg").texts)
    lab.run(job.replace("y: t.level", "y: t")).failed(2, "job.yaml:7", "table")
