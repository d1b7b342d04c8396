"""Runs the complete jobs that README.md and docs/ show.

A fenced block whose first line is `# NAME.yaml` is such a job. It finds beside it the blocks of its
page whose first line is `// NAME.cl` or `# NAME.csv`.
"""

import re
import subprocess
import sys
import textwrap
import xml.etree.ElementTree as xml

import pytest
from harness import BUILD, FLOWRUN, SOURCE, shell

PAGES = sorted([*SOURCE.glob("*.md"), *SOURCE.glob("docs/**/*.md")])
FENCED = re.compile(r"^( *)```\w*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?:#|//) ([\w/.-]+\.\w+)\n")


def files_in(page):
    files = {}
    for _, block in FENCED.findall(page.read_text()):
        text = textwrap.dedent(block)
        if named := FILE_NAME.match(text):
            assert named[1] not in files, f"{page.name} shows two files named {named[1]}"
            files[named[1]] = text[named.end() :] if named[1].endswith(".csv") else text
    return files


JOBS = [
    (page, name)
    for page in PAGES
    for name in files_in(page)
    if name.endswith(".yaml") and page.name != "first-job.md"  # whose jobs need its commands
]


@pytest.mark.parametrize(("page", "job"), JOBS, ids=lambda part: getattr(part, "stem", part))
def test_a_job_runs_as_shown(lab, page, job):
    for name, text in files_in(page).items():
        lab.write(name, text)
    lab.cli(job, env={"FLOWRUN_PLUGIN_PATH": BUILD / "test-plugins/rpn"}).succeeded()


def test_the_tutorials_commands_run_in_order(lab):
    page = SOURCE / "docs/first-job.md"
    for name, text in files_in(page).items():
        lab.write(name, text)
    script = "".join(re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.M | re.S))
    env = lab.env | {"PATH": f"{FLOWRUN.parent}:{lab.env['PATH']}"}
    subprocess.run(["sh", "-ec", script], cwd=lab.folder, env=env, check=True)
    assert len((lab.folder / "results/scan/levels.csv").read_text().splitlines()) == 1 + 8
    assert "levels.svg" in (lab.folder / "results/scan/report.html").read_text()
    assert (lab.folder / "results/widths/summary.csv").read_text().count(",ok,") == 4


def test_the_python_example_runs_as_shown(lab):
    (script,) = re.findall(
        r"^```python\n(.*?)^```", (SOURCE / "docs/python.md").read_text(), re.M | re.S
    )
    package = {"PYTHONPATH": str(SOURCE / "packaging/python"), "FLOWRUN_PROGRAM": str(FLOWRUN)}
    subprocess.run(
        [sys.executable, "-Bc", script], cwd=lab.folder, env=lab.env | package, check=True
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", page.read_text()))
    for name, heading in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", FENCED.sub("", target.read_text()).lower(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_chart_has_a_bar_for_each_figure_beside_a_peer():
    drawing = shell(sys.executable, "-B", SOURCE / "tests/bench/chart.py")
    bars = xml.fromstring(drawing).findall("{*}path[@class='faster']")
    assert len(bars) > 30 and "× SciPy" in drawing and "× CuPy" in drawing
