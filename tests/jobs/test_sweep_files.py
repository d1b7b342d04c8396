"""Sweeps over a glob's matches and a sample sheet's rows, and the tables collected from them."""

import csv
import subprocess

import numpy as np
import openpyxl
import pytest
from harness import FLOWRUN

FILES = """
    sweep:
      sample: {glob: data/*.csv}
    collect: [values.csv]
    inputs: {x: $sample}
    metrics: {total: sum(x)}
    outputs:
      values.csv: {value: x * 2}
      ${sample.stem}_copy.npy: x
"""
SHEET = "sweep:\n  sheet: {rows: samples.csv}\nmetrics:\n  m: dose * gain\n"


@pytest.fixture(autouse=True)
def data(lab):
    lab.write("data/s2.csv", "1\n2\n")
    lab.write("data/s10.csv", "3\n4\n5\n")


def table(lab, name, delimiter=","):
    with (lab.out / name).open(newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def column(lab, name, file="summary.csv"):
    header, *rows = table(lab, file)
    return [row[header.index(name)] for row in rows]


def redone(outcome):
    return [report["point"] for report in outcome.succeeded().reports if not report["resumed"]]


def test_files_of_different_shapes_give_one_table(lab):
    lab.write("data/s3.csv", "no numbers")
    lab.run(FILES).failed(2, "s3.csv")
    assert column(lab, "status") == ["ok", "invalid", "ok"]
    assert table(lab, "values.csv") == [
        ["sample", "value"],
        *(["data/s2.csv", value] for value in ("2.0", "4.0")),
        *(["data/s10.csv", value] for value in ("6.0", "8.0", "10.0")),
    ]
    assert np.load(lab.out / "sample=s10.csv/s10_copy.npy").tolist() == [3, 4, 5]


def test_only_new_and_changed_files_run_again_and_none_is_collected_stale(lab):
    lab.run(FILES).succeeded()
    lab.write("data/s1.csv", "7\n")
    lab.write("data/s2.csv", "8\n")
    lab.run(FILES, "--set", "sample=s1.csv").succeeded()
    assert column(lab, "status") == ["ok", "stale", "ok"]
    assert column(lab, "value", "values.csv") == ["14.0", "6.0", "8.0", "10.0"]
    assert redone(lab.run(FILES, "--resume")) == ["sample=s2.csv"]
    (lab.folder / "data/s10.csv").unlink()
    assert redone(lab.run(FILES, "--resume")) == []
    assert column(lab, "value", "values.csv") == ["14.0", "16.0"]
    lab.write("out/sample=s2.csv/values.csv", "value\n99\n")
    lab.run(FILES, "--set", "sample=data/s1.csv").succeeded()
    assert column(lab, "value", "values.csv") == ["14.0"]
    lab.run(FILES, "--set", "sample=s7.csv").failed(2, "data/*.csv has no 's7.csv'")


def test_collect_comes_and_goes_without_a_rerun_and_spares_the_users_file(lab):
    without = FILES.replace("collect: [values.csv]", "")
    lab.run(without).succeeded()
    mine = lab.write("out/values.csv", "mine\n")
    lab.run(FILES, "--resume").failed(2, "values.csv", "--overwrite")
    mine.unlink()
    assert redone(lab.run(FILES, "--resume")) == []
    assert len(table(lab, "values.csv")) == 6
    assert redone(lab.run(without, "--resume")) == []
    assert not mine.exists()


def test_folders_from_a_param_and_a_job_elsewhere(lab):
    for name, value in (("day [1]/a", 1), ("day [1]/b", 2), ("day 2/a", 5)):
        lab.write(f"project/new/{name}/f0.csv", f"{value}\n")
    job = {
        "params": {"root": "old"},
        "sweep": {"run": {"glob": "$root/*/*"}, "k": [2]},
        "inputs": {"x": "$run/*.csv"},
        "metrics": {"m": "sum(x) * k"},
    }
    words = (lab.write("project/job.yaml", job), "--set", "root=new", "--out", "out", "--json")
    reports = lab.cli(*words).succeeded().reports
    assert {report["point"]: report["metrics"]["m"] for report in reports} == {
        "run=day 2%2Fa,k=2": 10,
        "run=day [1]%2Fa,k=2": 2,
        "run=day [1]%2Fb,k=2": 4,
    }
    origin = reports[1]["provenance"]
    lab.write("project/new/day 0/a/f0.csv", "9\n")
    subprocess.run([FLOWRUN, *origin["command"][1:], "-q"], cwd=origin["directory"], check=True)
    assert column(lab, "m") == ["10.0", "2.0", "4.0"]


@pytest.mark.parametrize("pattern", ["**/s*.csv", "*"])
def test_a_swept_glob_does_not_take_the_sweeps_results(lab, pattern):
    job = {"sweep": {"found": {"glob": pattern}}, "metrics": {"m": "1"}}
    lab.run(job).succeeded()
    lab.run(job).failed(2, "earlier output")


def test_a_sweep_does_not_replace_a_table_that_it_reads(lab):
    job = {"sweep": {"k": [1]}, "metrics": {"m": "k"}}
    lab.run(job).succeeded()
    before = table(lab, "summary.csv")
    lab.run({**job, "inputs": {"x": {"file": "out/summary.csv", "column": "m"}}}).failed(2, "input")
    lab.run({**job, "sweep": {"s": {"rows": "out/summary.csv"}}}).failed(2, "input")
    assert table(lab, "summary.csv") == before


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        ("name,dose,gain\nA1,1.5,2\nA2,3,4\n", ""),
        ("\ufeffname;dose;gain\r\nA1;1,5;2\r\nA2;3;4\r\n;;\r\n", ""),
        ('sep=,\n"name","dose","gain"\n"A1","1,5","2"\n\n"A2","3","4"', ""),
        ("# plate 7, left\nname\tdose\tgain\tnote\nA1\t 1.5\t2\ta, b; c\nA2\t3\t4\n", ""),
        ("name;dose;gain;\rA1;1,500;2;\rA2;3;4;\r", ""),
        ("Plate 7,,\n,,\nname,dose,gain\nA1,1.5,2\nA2,3,4\n", ""),
        ("Plate 7\nname;dose;gain\nA1;1,5;2\nA2;3;4\n", ""),
        ("Operator,Kim\nGain,3\n\nname,dose,gain\nA1,1.5,2\nA2,3,4\n", ""),
        ("```csv\nname,dose,gain\nA1,1.5,\uff12\nA2,3,4\n```\n", ""),
        ("name;dose;gain;volume\nA1;1,5;2;1 000,5\nA2;3;4;2'000\n", ""),
        ("Plate 7\nname dose gain\nA1 1.5 2\nA2 3 4\n", ", skip: 1, separator: space"),
        ("name,dose,gain\nA1,1.5,2\nA2,3,4\n".encode("utf-16"), ", encoding: utf-16"),
    ],
)
def test_a_sheet_as_people_save_it(lab, content, keys):
    lab.write("samples.csv", content if isinstance(content, bytes) else content.encode())
    reports = lab.run(SHEET.replace(".csv", ".csv" + keys)).succeeded().reports
    assert [(r["point"], r["params"]["name"], r["metrics"]["m"]) for r in reports] == [
        ("sheet=A1", "A1", 3),
        ("sheet=A2", "A2", 12),
    ]
    assert [float(dose) for dose in column(lab, "dose")] == [1.5, 3]


def test_a_sheet_in_a_workbook_and_with_thousands(lab):
    book = openpyxl.Workbook()
    samples = book.create_sheet("Samples")
    for row in [["Plate 7"], [], ["name", "dose", "gain"], ["A1", 1.234, 1000], ["A2", 3, 4]]:
        samples.append(row)
    book.active.append(["notes", 1])
    book.save(lab.folder / "samples.xlsx")
    lab.write("samples.csv", "name;dose;gain\nA1;1,234;1 000\nA2;3,0;4\n")
    for job in (SHEET, SHEET.replace(".csv", ".xlsx, sheet: Samples")):
        reports = lab.run(job).succeeded().reports
        assert [report["metrics"]["m"] for report in reports] == [1234, 12]


@pytest.mark.parametrize(
    ("content", "phrases"),
    [
        ("name,dose,gain\nA1,1,2\nA1,3,4\n", ("samples.csv:3", "line 2")),
        ("name,dose,gain\n,1,2\n", ("samples.csv:2", "first cell")),
        ("name,dose,gain\nA1,1,5,2\n", ("samples.csv:2", "4 cells")),
        ("name;dose;gain\nA1;1.234;2\n", ("samples.csv:2", "`decimal: '.'`")),
        ("name;dose;gain\nA1;1.5;2\nA2;2,5;2\n", ("samples.csv:3", "`decimal: '.'`")),
        ("name,dose,dose\nA1,1,2\n", ("samples.csv:1", "'dose'")),
        ('name,dose,gain\nA1,"1,2\n', ("samples.csv:2", "never closed")),
        ("name,dose,gain\nA1,1,2\nTotal,1,\n", ("samples.csv:3", "summary")),
        ("name,dose,gain\n", ("job.yaml:2", "no rows")),
        ("1,2,3\n4,5,6\n", ("samples.csv:1", "name the columns")),
        ("name,dose,gain\nA1,,2\n", ("job.yaml:4",)),
        (b"name,dose,gain\n\xb5,1,2\n", ("samples.csv", "UTF-8")),
    ],
)
def test_a_sheet_in_doubt_is_refused(lab, content, phrases):
    lab.write("samples.csv", content)
    lab.run(SHEET).failed(2, *phrases)


def test_a_sheets_cells_and_edits(lab):
    def write_sheet(dose):
        rows = f'#1,{dose},,s2,"say ""hi"""\n007,2,3,s10,=1+1\n'
        lab.write("samples.csv", "id,dose,gain,file name,Note (free)\n" + rows)

    job = {
        "params": {"gain": 10.0},
        "sweep": {"id": {"rows": "samples.csv"}},
        "collect": "t.tsv",
        "inputs": {"x": "data/${file_name}.csv"},
        "outputs": {"t.tsv": {"dose": "max(x) * dose * gain"}},
    }
    write_sheet(1)
    lab.run(job).succeeded()
    assert table(lab, "t.tsv", "\t") == [
        ["id", "params.dose", "gain", "file_name", "Note (free)", "dose"],
        ["#1", "1", "10.0", "s2", 'say "hi"', "20.0"],
        ["007", "2", "3", "s10", "'=1+1", "30.0"],
    ]
    write_sheet(5)
    lab.run(job, "--set", "id=007").succeeded()
    assert column(lab, "status") == ["stale", "ok"]
    assert redone(lab.run(job, "--resume")) == ["id=#1"]
    lab.run(job, "--set", "dose=4").succeeded()
    assert [(row[1], row[-1]) for row in table(lab, "t.tsv", "\t")[1:]] == [
        ("4", "80.0"),
        ("4", "60.0"),
    ]


def test_plain_arrays_of_any_width_and_length_are_collected(lab):
    job = {
        "params": {"shift": 0},
        "sweep": {"n": [1, 2, 3]},
        "collect": ["tables/grid.csv"],
        "outputs": {"tables/grid.csv": "reshape(arange(40000 * n), (-1, n)) + shift"},
    }
    lab.run(job, "--set", "n=[2]").succeeded()
    lab.run(job, "--set", "n=[3]", "--set", "shift=1").succeeded()
    header, *rows = table(lab, "grid.csv")
    assert header == ["n", "shift", "grid_0", "grid_1", "grid_2"]
    assert rows == [
        *(["2", "0", str(2 * k), str(2 * k + 1), ""] for k in range(40000)),
        *(["3", "1", str(3 * k + 1), str(3 * k + 2), str(3 * k + 3)] for k in range(40000)),
    ]


@pytest.mark.parametrize(
    ("old", "new", "phrase"),
    [
        ("[values.csv]", "[value.csv]", "did you mean 'values.csv'"),
        ("values.csv", "values.h5", "text tables"),
        ("[values.csv]", "[values.csv, ./values.csv]", "two values.csv"),
        ("glob:", "globs:", "did you mean 'glob'"),
        ("*.csv", "*.tif", "no file matches"),
        ("data/", "$sample/", "not swept"),
    ],
)
def test_mistakes_in_the_job(lab, old, new, phrase):
    lab.run(FILES.replace(old, new)).failed(2, "job.yaml:", phrase)


def test_shards_and_slurm_tasks_collect_one_table(lab):
    for k in range(20, 32):
        lab.write(f"data/s{k}.csv", f"{k}\n")
    lab.write("job.yaml", FILES)
    words = ("submit", "job.yaml", "--out", "out", "--dry-run", "--", "--array=0-4")
    script = lab.cli(*words, env={"PATH": lab.folder}).succeeded().stdout

    def start_task(k):
        return lab.start(env={"SLURM_ARRAY_TASK_ID": k}, under=("sh", "-c", script))

    for task in [start_task(k) for k in range(5)]:
        lab.wait(task).succeeded()
    expected = [*range(1, 6), *range(20, 32)]
    assert column(lab, "value", "values.csv") == [str(2.0 * k) for k in expected]
    # One more file would shift the shards, so that some point would be in none.
    lab.write("data/s0.csv", "1\n")
    lab.wait(start_task(0)).failed(2, "data/*.csv of job.yaml has changed")
