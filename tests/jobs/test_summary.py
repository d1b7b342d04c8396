"""A sweep's `summary`, which runs once after the last point."""

import json

import numpy as np

JOB = """
    params: {k: 1, scale: 10}
    sweep: {k: [1, 2, 3, 4]}
    validate: {sound: k != 3}
    metrics: {square: k * k}
    summary:
      stages:
        total: sum(points.square) * scale
      validate: {enough: total > 0}
      metrics: {total: total}
      outputs: {ks.npy: points.k}
      plots:
        curve: {x: points.k, y: points.square}
"""


def summary_of(lab):
    return json.loads((lab.out / "report.json").read_text())


def test_it_sees_the_good_points_and_the_jobs_params(lab):
    outcome = lab.run(JOB, "--set", "scale=2").failed(1, "sound")
    assert len(outcome.reports) == 4 and summary_of(lab)["metrics"] == {"total": 2 * (1 + 4 + 16)}
    assert np.load(lab.out / "ks.npy").tolist() == [1, 2, 4]
    lab.cli("report", "out").succeeded()
    page = (lab.out / "report.html").read_text()
    assert "4 points" in page and "curve.svg" in page


def test_a_metric_that_is_true_or_false_selects_points(lab):
    job = {"sweep": {"k": [5, 6, 7]}, "metrics": {"large": "k > 5", "one": "1"}}
    lab.run({**job, "summary": {"metrics": {"m": "sum(points.k[points.large])"}}}).succeeded()
    assert summary_of(lab)["metrics"] == {"m": 6 + 7}


def test_the_last_shard_runs_it(lab):
    lab.run(JOB, "--shard", "1/2").succeeded()
    assert not (lab.out / "ks.npy").exists()
    lab.run(JOB, "--shard", "0/2")
    assert summary_of(lab)["metrics"] == {"total": 210}


def test_editing_it_reruns_no_point_and_its_fault_is_the_commands(lab):
    job = JOB.replace("k != 3", "k > 0")
    lab.run(job).succeeded()
    outcome = lab.run(job.replace("* scale", "+ 1").replace("ks.npy", "k.npy"), "--resume")
    assert all(report["resumed"] for report in outcome.succeeded().reports)
    assert summary_of(lab)["metrics"] == {"total": 31} and not (lab.out / "ks.npy").exists()
    lab.run(job.replace("total > 0", "total < 0"), "--resume").failed(1, "job.yaml:8", "enough")
    lab.run(job, "--resume").succeeded()
    assert not (lab.out / "failed").exists()


def test_it_waits_while_a_point_is_stale(lab):
    job = JOB.replace("k != 3", "k > 0")
    lab.run(job).succeeded()
    outcome = lab.run(job.replace("k * k", "k * k * k"), "--shard", "0/2").succeeded()
    assert "'summary' has not run again" in outcome.stderr
    assert summary_of(lab)["metrics"] == {"total": 300}
    lab.cli("report", "out").succeeded()
    assert "curve.svg" not in (lab.out / "report.html").read_text()


def test_it_needs_a_sweep_and_takes_no_inputs(lab):
    lab.run("metrics: {a: 1}\nsummary: {metrics: {b: 1}}\n").failed(2, "job.yaml:2", "sweep")
    lab.run(JOB + "      inputs: {x: x.npy}\n").failed(2, "inputs")


def test_it_groups_points_and_collected_tables_by_their_texts(lab):
    lab.write("samples.csv", "name,dose\n1,1\n2,1\n3,2.5\nctrl,2.5\n")
    job = """
        functions:
          twice(x): 2 * x
        sweep:
          sheet: {rows: samples.csv}
        seed: 3
        collect: [all-cells.csv]
        metrics: {level: dose * 10}
        outputs:
          all-cells.csv: {area: arange(3) * dose}
        summary:
          outputs:
            doses.csv: groupby(points, "dose", n=("level", "count"), level=("level", "mean"))
          metrics:
            control: twice(sum(all_cells.area[all_cells.name == "ctrl"]))
            named: sum(points.name == "1")
    """
    lab.run(job).succeeded()
    assert (lab.out / "doses.csv").read_text().split() == [
        "dose,n,level",
        "1.0,2,10.0",
        "2.5,2,25.0",
    ]
    assert summary_of(lab)["metrics"] == {"control": 15, "named": 1}


def test_a_collected_table_keeps_its_texts_bools_and_missing_dates(lab):
    job = """
        params: {k: 0}
        sweep: {k: [1, 2]}
        collect: [cells.csv, none.csv]
        stages:
          t: >
            table(code=["007", "07", "1E3"], ok=[True, False, True], w=[10, 20, 30] * int64(k),
                  day=datetime([0, nan, 86400]))
        outputs: {cells.csv: t, none.csv: "t[:0]"}
        summary:
          metrics:
            kept: sum(cells[cells.ok].w)
            first: sum(cells.w[cells.code == "007"])
            undated: sum(isnan(cells.day))
            nothing: len(none[none.ok & (none.code == "a")])
    """
    lab.run(job).succeeded()
    assert summary_of(lab)["metrics"] == {"kept": 120, "first": 30, "undated": 2, "nothing": 0}


def test_check_finds_the_faults_of_a_summary(lab):
    def check(expression):
        job = {
            "sweep": {"k": [1, 2.5], "name": ["a", "b"]},
            "stages": {"t": "table(v=arange(3) * k, roi=ones((3, 2)), kind=name)"},
            "metrics": {"n": "len(t)"},
            "outputs": {"my cells.csv": "t[t.v > 0]"},
            "collect": ["my cells.csv"],
            "summary": {"metrics": {"y": expression}},
        }
        return lab.cli("check", lab.write("job.yaml", job).name)

    fine = "my_cells.roi_1[7] + arange(9)[points.n[3]] + sum(my_cells.k[my_cells.kind == 'b'])"
    check(fine).succeeded()
    assert not (lab.folder / "results").exists()
    check("max(points.m)").failed(2, "job.yaml:", "no column 'm'")
    check("max(my_cells.roi)").failed(2, "roi_0")
    check("sum(points.k & 1)").failed(2, "integers")
    check("sum(points.name)").failed(2, "text")
