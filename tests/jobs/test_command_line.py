"""Commands, flags, and what reaches each stream."""

import json
import os
import pty
import re

import numpy as np
import pytest
import tifffile
from scipy.ndimage import gaussian_filter

COUNT = "params: {n: 3}\nstages:\n  y: arange(n)\nmetrics:\n  total: sum(y)\noutputs: {y.npy: y}\n"


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["job.yaml", "--resum"], "did you mean '--resume'"),
        (["chekc", "job.yaml"], "did you mean 'check'"),
        (["job.yaml", "--memory", "lots"], "512M"),
        (["job.yaml", "--shard", "2/2"], "0/4"),
        (["job.yaml", "--set", "n"], "NAME=VALUE"),
        (["job.yaml", "--set", "count=1"], "count"),
        (["job.yaml", "--out", ""], "empty"),
        (["job.yaml", "other.yaml", "--out", "out"], "--out-root"),
        (["job.yaml", "--trace", "job.yaml"], "no trace"),
        (["missing.yaml"], "missing.yaml"),
        (["check"], "JOB"),
        (["new"], "flowrun new DIR"),
        (["submit", "job.yaml", "--time=5"], "after --"),
        ([], "name a job"),
    ],
)
def test_a_bad_command_gives_one_report_and_writes_nothing(lab, words, phrase):
    job = lab.write("job.yaml", COUNT)
    assert lab.cli(*words, "--json").failed(2, phrase).report["status"] == "invalid"
    assert list(lab.folder.iterdir()) == [job] and job.read_text() == COUNT


def test_version_and_help(lab):
    assert re.fullmatch(r"flowrun \d+\.\d+\.\d+\n", lab.cli("--version").succeeded().stdout)
    assert "--resume" in lab.cli("--help").succeeded().stdout
    assert "--dry-run" in lab.cli("submit", "--help").succeeded().stdout
    assert "--bandwidth" in lab.cli("help", "devices").succeeded().stdout
    assert "ddof" in lab.cli("help", "std").succeeded().stdout
    assert "collect" in lab.cli("help").succeeded().stdout
    for key, word in {"plots": "yerr", "record": "every", "table": "header"}.items():
        assert word in lab.cli("help", key).succeeded().stdout
    assert "stages" in json.loads(lab.cli("schema").succeeded().stdout)["properties"]


def test_the_terminal_has_the_answer_and_the_table_only_when_asked(lab):
    lab.write("job.yaml", COUNT)
    shown = lab.cli("--set", "n=5", "job.yaml").succeeded().stdout.splitlines()
    assert re.fullmatch(r"job.yaml: ok in .*s", shown[0]) and shown[1:] == [
        "  ran on    eigen: y",
        "  metrics   total = 10",
        "  wrote     results/job/: y.npy, report.json",
    ]
    shown = lab.cli("--set", "n=5", "job.yaml", "-v").succeeded()
    assert re.search(r"y +int64\[5\] +eigen +native", shown.stdout) and "total = 10" in shown.stdout
    assert np.load(lab.folder / "results/job/y.npy").tolist() == [0, 1, 2, 3, 4]
    quiet = lab.cli("job.yaml", "-q").succeeded()
    assert quiet.stdout + quiet.stderr == ""


def test_fallbacks_warnings_and_many_files_fit_100_columns(lab):
    lab.hide_opencl()
    stages = {f"a_stage_with_a_long_name_{k}": "arange(40.0)" for k in range(20)}
    outputs = {"frames/${index}.npy": "a_stage_with_a_long_name_0"}
    lab.write("job.yaml", {"stages": stages, "metrics": {"m": "nan"}, "outputs": outputs})
    shown = lab.cli("job.yaml", "--backend", "opencl-gpu,eigen").succeeded()
    assert max(map(len, (shown.stdout + shown.stderr).splitlines())) <= 100
    assert "not on opencl-gpu" in shown.stdout and "frames/*.npy (40 files)" in shown.stdout


def test_a_sweep_tells_a_mistake_once_and_gives_each_point_the_same_digits(lab):
    job = "params: {k: 1}\nsweep: {k: [1, 2, 3]}\nmetrics: {m: %s}\n"
    lab.write("job.yaml", job % "1 / 3 + 0 * k")
    assert re.findall(r"m = (\S+)", lab.cli("job.yaml").succeeded().stdout) == ["0.3333333"] * 3
    lab.write("job.yaml", job % "absent")
    assert lab.cli("job.yaml").failed(2, "3 invalid").stderr.count("'absent'") == 1


def test_a_sweep_tells_errors_that_are_alike_once(lab):
    job = "sweep: {k: [1, 2, 30], s: [aa, bb]}\ninputs: {x: $s.npy}\nmetrics: {m: sum(x + ones(k))}"
    lab.write("job.yaml", job)
    assert lab.cli("job.yaml").failed(2, "aa.npy", "-v tells each").stderr.count("No such") == 1
    lab.save(aa=np.ones(5))
    said = lab.cli("job.yaml").failed(2, "bb.npy").stderr
    assert said.count("do not broadcast") == 1
    assert lab.cli("job.yaml", "-v").failed(2).stderr.count("do not broadcast") == 2


def test_a_machine_without_a_gpu_hears_nothing_of_too_little_work(lab):
    lab.write("job.yaml", COUNT)
    has_gpu = any(os.path.exists(f"/dev/{name}") for name in ("nvidiactl", "kfd", "dri", "dxg"))
    for words in (["-v"], ["check"]):
        assert ("little work" in lab.cli(*words, "job.yaml").succeeded().stdout) == has_gpu


def test_a_terminal_gets_errors_within_100_columns(lab):
    lab.write("job.yaml", "stages:\n  y: bincount([1, 9], 3)\n")
    terminal, device = pty.openpty()
    lab.cli("job.yaml", under=("sh", "-c", f'exec "$@" 2>{os.ttyname(device)}', "sh")).failed(1)
    shown = b""
    while b"3)]" not in shown:
        shown += os.read(terminal, 4096)
    os.close(terminal)
    os.close(device)
    lines = re.sub(r"\x1b\[\d*m", "", shown.decode()).splitlines()
    assert len(lines) > 1 and max(map(len, lines)) <= 100 and b"clip" not in shown


def test_show_runs_only_what_it_needs_and_writes_nothing(lab):
    job = lab.write(
        "job.yaml",
        """
        inputs: {unused: absent.npy}
        stages:
          x: reshape(arange(8000000), (4000, 2000))
          y: where(x == 9, nan, x / 2)
          broken: unused + 1
        validate: {never: false}
        outputs: {y.npy: y}
        """,
    )
    shown = lab.cli("job.yaml", "--show", "y", "--show", "sum(x)", "--memory", "4M").succeeded()
    lines = shown.stdout.splitlines()
    assert lines[0] == "y: float64[4000, 2000], least 0, greatest 4000000, 1 NaN"
    assert lines[1] == "  [[0, 0.5, 1, ..., 998.5, 999, 999.5],"
    assert lines[4] == "   ...," and lines[7].startswith("   [3999000, ")
    assert lines[8:] == ["sum(x): int64[]", f"  {sum(range(8000000))}"]
    lab.cli("job.yaml", "--show", "z").failed(2, "'z'")
    lab.cli("job.yaml", "--show", "y +").failed(2, "y +")
    assert list(lab.folder.iterdir()) == [job]


def test_show_counts_nan_in_every_dtype_that_has_it(lab):
    lab.write("job.yaml", "stages: {x: 'float16([3, nan, -1])'}")
    lines = lab.cli("job.yaml", "--show=x", "--show=x * 1j").succeeded().stdout.splitlines()
    assert lines[0] == "x: float16[3], least -1, greatest 3, 1 NaN"
    assert lines[2] == "x * 1j: complex64[3], 1 NaN"


def test_show_prints_the_first_rows_of_a_table(lab):
    lab.write("t.csv", "well,day,n\n" + "".join(f"A{k},2024-01-{k},{k}\n" for k in range(10, 30)))
    lab.write("job.yaml", "inputs: {t: {file: t.csv, table: true}}\nmetrics: {m: len(t)}\n")
    lines = lab.cli("job.yaml", "--show", "t[t.n > 11]").succeeded().stdout.splitlines()
    assert lines[0] == "t[t.n > 11]: a table of 18 rows" and len(lines) == 14
    assert lines[1].split() == ["well", "day", "n"] and lines[3].split()[0] == "A12"
    assert "2024-01-12" in lines[3]


def test_info_takes_no_row_with_a_stray_word_for_the_header(lab):
    lab.write("t.csv", "well;level\nA1;1\nA2;2\nA3;ERR\nA4;4\nA5;5\nA6;6\n")
    shown = lab.cli("info", "t.csv").succeeded().stdout
    assert "columns: well, level" in shown and "column: ERR" not in shown
    assert re.search(r"x: {.*missing: \[ERR\].*6 rows, well as text, level as float64", shown)


def test_check_shows_the_plan_and_writes_nothing(lab):
    job = lab.write("job.yaml", COUNT)
    plan = lab.cli("check", "job.yaml").succeeded().stdout
    assert "int64[3]" in plan and "peak memory" in plan
    lab.cli("check", "job.yaml", "--backend", "absent").failed(3, "absent")
    assert list(lab.folder.iterdir()) == [job]


def test_the_printed_report_is_the_stored_one_and_strict_json(lab):
    outcome = lab.run("""
        inputs:
          x: {values: [0.0]}
          big: {values: [18446744073709551615], dtype: uint64}
        metrics:
          gap: max(x / x)
          down: max(-1 / x)
          top: max(big)
    """).succeeded()
    report = json.loads(outcome.stdout, parse_constant=pytest.fail)
    assert report["metrics"] == {"gap": "NaN", "down": "-Infinity", "top": 2**64 - 1}
    assert report == json.loads((lab.out / "report.json").read_text())


def test_a_job_whose_name_is_not_utf8(lab):
    name = os.fsdecode(b"caf\xe9.yaml")
    lab.write(name, COUNT)
    assert lab.cli(name, "--json").succeeded().report["job"] == "caf\ufffd.yaml"


def test_every_failed_check_is_told(lab):
    job = "stages:\n  y: arange(3)\nvalidate:\n  small: y < 1\n  fine: y < 9\n  large: y > 1\n"
    assert "fine" not in lab.run(job, "-q").failed(1, "small", "large").stderr


def test_a_full_standard_output_is_an_error(lab):
    lab.run(COUNT, under=("sh", "-c", 'exec "$@" >/dev/full', "sh")).failed(3, "standard output")


def test_new_gives_a_job_that_runs_without_opencl(lab):
    lab.hide_opencl()
    lab.cli("new", "first").succeeded()
    spread = lab.cli("first/first.yaml", "--json").metrics["spread"]
    assert spread == pytest.approx(2 * np.sqrt(15 / 16), rel=0.01)
    edited = lab.write("first/first.yaml", "mine")
    lab.cli("new", "first").failed(2, "exists")
    assert edited.read_text() == "mine"


def test_new_copies_an_example(lab):
    lab.cli("new", "swep", "study").failed(2, "did you mean 'sweep'")
    lab.cli("new", "sweep", "my study").succeeded()
    assert len(lab.cli("my study/sweep.yaml", "--json").succeeded().reports) == 18


def test_the_flat_field_example_runs_as_new_says(lab):
    command = lab.cli("new", "flat-field", "scan").succeeded().stdout.splitlines()[-1]
    assert command.split() == ["flowrun", "scan/flat-field.yaml"]
    lab.cli("scan/flat-field.yaml", "--out", "out").succeeded()
    raw, darks, flats = (
        np.array(
            [tifffile.imread(file) for file in sorted(lab.folder.glob(f"scan/sample/{kind}/*"))]
        )
        for kind in ("raw", "dark", "flat")
    )
    dark = darks.mean(axis=0)
    clean = gaussian_filter(-np.log((raw[3] - dark) / (flats.mean(axis=0) - dark)), 2)
    np.testing.assert_allclose(tifffile.imread(lab.out / "clean/frame_3.tif"), clean, atol=1e-6)


def test_a_terminal_gets_a_progress_bar(lab):
    lab.write(
        "job.yaml",
        """
        stages:
          slow:
            repeat: 10**9
            state: {u: arange(10000)}
            update: {u: u + 1}
        """,
    )
    terminal, device = pty.openpty()
    on_terminal = ("sh", "-c", f'exec "$@" 2>{os.ttyname(device)}', "sh")
    process = lab.start("job.yaml", "--backend", "eigen", "--timeout", "60", under=on_terminal)
    shown = b""
    while b" left" not in shown and b"error" not in shown:
        shown += os.read(terminal, 4096)
    process.terminate()
    lab.wait(process)
    os.close(terminal)
    os.close(device)
    assert re.search(rb"\r\[[#-]+\] +\d+% slow \d+/1000000000, [\d.]+/s, .* left", shown)
