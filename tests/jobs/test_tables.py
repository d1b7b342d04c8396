"""Tables as values, read with `table: true`, grouped, merged and written, against pandas."""

import datetime
import io

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest

RNG = np.random.default_rng(4)
ROWS = 400
CELLS = pd.DataFrame(
    {
        "well": RNG.choice(["B2", "A1", "A10", "é", None], ROWS),
        "field": RNG.integers(-1, 3, ROWS) * 10**12,
        "dose": RNG.choice([0.5, -0.0, 0.0, 2.5, np.nan], ROWS),
        "area": np.where(RNG.random(ROWS) < 0.2, np.nan, RNG.random(ROWS)),
        "spots": RNG.integers(0, 9, ROWS),
        "gap": RNG.choice([-7, 0, 3, 90], ROWS),
        "id": RNG.integers(0, 3000, ROWS),
    }
)
CELLS.loc[CELLS.well == "é", "area"] = np.nan
LAYOUT = pd.DataFrame({"well": ["A1", "C9", "B2"], "drug": ["x", "y", "z"], "spots": [7, 8, 9]})


def run(lab, outputs, backend=None, stages=None, **tables):
    """Runs {name: expression} on DataFrames, or on (text, keys), and gives a reader of results."""
    inputs = {}
    for name, table in tables.items():
        text, keys = table if isinstance(table, tuple) else (table.to_csv(index=False), {})
        lab.write(f"{name}.csv", text.encode())
        inputs[name] = {"file": f"{name}.csv", "table": True, **keys}
    files = {name if "." in name else f"{name}.csv": text for name, text in outputs.items()}
    return lab.run({"inputs": inputs, "stages": stages, "outputs": files}, backend=backend)


def assert_table(done, name, expected):
    actual = pd.read_csv(done.succeeded().out / f"{name}.csv")
    expected = pd.read_csv(io.StringIO(expected.to_csv(index=False)))
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-10, obj=name)


def test_rows_and_columns(lab, backend):
    t = CELLS
    cases = {
        "t[(t.well == 'B2') & (t['area'] > 0.5)]": t[(t.well == "B2") & (t.area > 0.5)],
        "t[t.well == 'nowhere']": t[:0],
        "t[isin(t.well, ['A1', 'é', 'Z'])][::3]": t[t.well.isin(["A1", "é"])][::3],
        "t[argsort(t.well)][-9:]": t.sort_values("well", kind="stable", na_position="first")[-9:],
        "t[['spots', 'well']][[3, 0]]": t[["spots", "well"]].iloc[[3, 0]],
        "table(t, spots=t.spots / 2, n=len(t), by='me')": t.assign(
            spots=t.spots / 2, n=ROWS, by="me"
        ),
        "table(t=unique(t.well)[1:], k=t[5].spots)": pd.DataFrame(
            {"t": ["A1", "A10", "B2", "é"], "k": t.spots[5]}
        ),
        "table(same=t.well[:3] != ['A1', 'B2', 'q']) ": pd.DataFrame(
            {"same": (t.well[:3] != ["A1", "B2", "q"]).astype(int)}
        ),
        "concatenate((t[:2], table(t[-3:], well='new', spots=0.5)))": pd.concat(
            (t[:2], t[-3:].assign(well="new", spots=0.5))
        ),
        "table(size=where(t.area > 0.5, 'large', t.well))": pd.DataFrame(
            {"size": t.well.mask(t.area > 0.5, "large")}
        ),
        "table(roi=reshape(arange(4), (2, 2)))": pd.DataFrame({"roi_0": [0, 2], "roi_1": [1, 3]}),
    }
    done = run(lab, {f"y{k}": text for k, text in enumerate(cases)}, backend, t=t)
    for k, expected in enumerate(cases.values()):
        assert_table(done, f"y{k}", expected)


@pytest.mark.parametrize("by", ["well", "dose", ("field", "well"), ("well", "gap"), ("gap", "id")])
def test_groupby(lab, backend, by):
    kinds = ["count", "size", "sum", "mean", "std", "var", "sem", "min", "max", "median", "first"]
    named = {f"{column}_{kind}": (column, kind) for column in ("area", "spots") for kind in kinds}
    named |= {"wells": ("well", "count"), "one": ("well", "first")}
    text = f"groupby(t, {by!r}, {', '.join(f'{name}={pair}' for name, pair in named.items())})"
    keys = by if isinstance(by, str) else list(by)
    done = run(lab, {"y": text, "none": text.replace("(t,", "(t[:0],")}, backend, t=CELLS)
    expected = CELLS.groupby(keys, as_index=False).agg(**named)
    assert_table(done, "y", expected)
    assert_table(done, "none", expected[:0])


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "uint64", "float32"])
def test_keys_at_the_ends_of_their_dtypes(lab, dtype):
    limits = np.iinfo(dtype) if "int" in dtype else np.iinfo("u1")
    keys = np.array([limits.max, limits.min, limits.max - 1, limits.max], dtype)
    stages = {
        "n": "groupby(table(k=k), 'k', n=('k', 'size')).n",
        "top": "groupby(table(k=k[[0, 2]]), 'k').k",
        "rows": "merge(table(k=k, row=arange(4)), table(k=k[:1])).row",
    }
    done = lab.compute(stages, {"k": keys}, backend="eigen")
    assert done.array("n").tolist() == np.unique(keys, return_counts=True)[1].tolist()
    assert done.array("top").tolist() == np.unique(keys[[0, 2]]).tolist()
    assert done.array("rows").tolist() == np.flatnonzero(keys == keys[0]).tolist()


def test_merge(lab, backend):
    cases = {
        "merge(t, m, on='well')": CELLS.merge(LAYOUT, on="well"),
        "merge(t, m, on='well', how='left')": CELLS.merge(LAYOUT, on="well", how="left"),
        "merge(m, t, on='well')": LAYOUT.merge(CELLS, on="well"),
        "merge(m, t, 'left', 'well')": LAYOUT.merge(CELLS, on="well", how="left"),
        "merge(t, m)": CELLS.merge(LAYOUT),
        "merge(t, m, on='spots', how='left')": CELLS.merge(LAYOUT, on="spots", how="left"),
        "merge(t, table(gap=[90, 3, 0, -7], n=arange(4)), 'left')": CELLS.merge(
            pd.DataFrame({"gap": [90, 3, 0, -7], "n": range(4)}), "left"
        ),
        "merge(t, table(dose=[0.0, nan], field=0, n=[1, 2]))": CELLS.merge(
            pd.DataFrame({"dose": [0.0, np.nan], "field": 0, "n": [1, 2]})
        ),
        "merge(t, m[:0], 'left', 'well')": CELLS.merge(LAYOUT[:0], "left", "well"),
        "merge(t, m[:0], on='well')": CELLS.merge(LAYOUT[:0], on="well"),
        "merge(m[:0], t, on='well')": LAYOUT[:0].merge(CELLS, on="well"),
    }
    done = run(lab, {f"y{k}": text for k, text in enumerate(cases)}, backend, t=CELLS, m=LAYOUT)
    for k, expected in enumerate(cases.values()):
        assert_table(done, f"y{k}", expected)


@pytest.mark.parametrize(
    "expression, code, phrase",
    [
        ("merge(t, t, on='well')", 1, "repeats in both"),
        ("merge(t, table(well=[1]))", 2, "text in one table"),
        ("concatenate((t, t[['well']]))", 2, "with its columns"),
        ("where(t.area > 0, t.well, 0)", 2, "both text or both numbers"),
        ("t.aera", 2, "did you mean 'area'"),
        ("t.well + 1", 2, "text takes =="),
        ("t.well == 1", 2, "needs quotes"),
        ("t + 1", 2, "t.well, t.field"),
        ("table(t, a=[1, 2])", 2, "400 and 2"),
        ("groupby(t, 'well', a=('well', 'mean'))", 2, "has no mean"),
        ("groupby(t, 'well', a='area')", 2, "a column and an aggregation"),
        ("groupby(table(k=0, v=[2 ** 62, 2 ** 62]), 'k', s=('v', 'sum'))", 1, "overflow"),
    ],
)
def test_refusals(lab, expression, code, phrase):
    run(lab, {"y": expression}, t=CELLS).failed(code, phrase)


def test_each_joins_tables(lab, backend):
    for name, values in {"b1": [0, 5, 7], "a": [0, 0, 0], "b10": [9, 0, 0]}.items():
        np.save(lab.write(f"in/{name}.npy", b""), values)
    job = """
        params: {names: [x, z, y]}
        inputs: {raw: in/*.npy}
        stages:
          same: {each: {s: raw}, expr: "table(v=s[:2], name=names[index])"}
          hits: {each: {s: raw}, expr: "table(v=s, name=names[index])[s > 0]"}
          rows: {each: {row: hits}, expr: row.v * (row.file == "b1")}
        outputs: {same.csv: same, hits.csv: hits, rows.npy: rows}
    """
    done = lab.run(job, backend=backend)
    assert done.array("rows").tolist() == [5, 7, 0]
    same = "a,0,0,x a,0,0,x b1,1,0,z b1,1,5,z b10,2,9,y b10,2,0,y"
    for name, rows in {"same": same, "hits": "b1,1,5,z b1,1,7,z b10,2,9,y"}.items():
        assert (done.out / f"{name}.csv").read_text().split() == [
            "file,index,v,name",
            *rows.split(),
        ]


def test_the_tables_of_a_glob_are_joined(lab):
    lab.write("logs/d2.csv", "day,who,n\n2024-03-02,zoe,1\n2024-03-03,al,2\n")
    lab.write("logs/d3.csv", "day,who,n\n")
    lab.write("logs/d10.csv", "n;who;day\n0,5;bo;04.03.2024\n")
    job = {"inputs": {"t": {"file": "logs/*.csv", "table": True}}}
    job["outputs"] = {"t.csv": "t[argsort(t.who)]"}
    assert (lab.run(job).succeeded().out / "t.csv").read_text().splitlines() == [
        "file,day,who,n",
        "d2,2024-03-03 00:00:00,al,2.0",
        "d10,2024-03-04 00:00:00,bo,0.5",
        "d2,2024-03-02 00:00:00,zoe,1.0",
    ]
    lab.write("logs/d11.csv", "day,who,n\n2024-03-05,7,1\n")
    lab.run(job, "--resume").failed(2, "'who'", "d11.csv", "text: [who]")
    lab.write("logs/d11.csv", "day,who\n2024-03-05,al\n")
    lab.run(job).failed(2, "d11.csv has the columns day, who", "d2.csv")


PLAIN = "well,n,v\nA1,1,0.5\nB 2,2,1250.5\n"
SPELLINGS = {
    "semicolons": ("well;n;v\r\nA1;1;0,5\r\nB 2;2;1.250,5\r\n", {}),
    "tabs and a mark": ("\ufeffwell\tn\tv\nA1\t1\t0.5\nB 2\t2\t1250.5", {}),
    "a title": ("Run of Tuesday,,\n,,\nwell,n,v\nA1,1,0.5\n,,\nB 2,2,1250.5\nEND\n", {}),
    "notes": ("Gain,3,dB\nBin,2,px\n\n" + PLAIN, {}),
    "quotes": ('"well","n","v"\n"A1",1,0.5\n"B 2", 2 ,"1,250.5"\n', {}),
    "comments": ("# made by hand\n# well,n,v\nA1,1,0.5\n# A2,1,1\nB 2,2,1250.5\n", {}),
    "spaces": ('well  n  v\nA1  1  0.5\n"B 2"  2  1250.5\n', {}),
    "units": ("well,n,v\n,1/s,mV\nA1,1,0.5\nB 2,2,1250.5\n", {"skip": 2}),
    "a total": (PLAIN + "Total,3,1251\n", {"rows": 2}),
    "empty columns": ("well,n,v,,\nA1,1,0.5,,\nB 2,2,1250.5,,\n", {}),
}


@pytest.mark.parametrize("case", SPELLINGS)
def test_spellings_of_one_table(lab, case):
    done = run(lab, {"y": "t"}, t=SPELLINGS[case]).succeeded()
    assert (done.out / "y.csv").read_text() == PLAIN


def test_a_late_cell_changes_a_column(lab):
    rows = [f'{k},{k},,"a\n""{k % 3}"""' for k in range(30_000)]
    text = "\n".join(["id,v,note,two lines", *rows, f'{2**60 + 1},0.5,odd,"#1"', ""])
    done = run(lab, {"y": "t"}, t=(text, {}))
    assert_table(done, "y", pd.read_csv(io.StringIO(text), low_memory=False))


IN_DOUBT = {
    "stray word": ("k,v\na,1\nb,oops\nc,3\n", "t.csv:3", "missing: [oops]", "text: [v]"),
    "no header": ("a,1\nb,2\n", "t.csv:1", "skip: 0"),
    "summary": ("k,v\na,1\nb,2\nTotal,3\n", "t.csv:4", "rows: 2"),
    "cut row": ("k,v,w\na,1,2\nb,2\nc,3,4\n", "t.csv:3", "has 2 cells"),
    "same name": ("v,v\n1,2\n", "t.csv:1", "both called"),
    "second table": ("k,w\na,b\nk,w\nc,d\n", "t.csv:3", "second table"),
    "day or month": ("d,v\n03/04/2024,1\n", "t.csv:2", "%d/%m/%Y", "%m/%d/%Y", "2024-04-03"),
    "no such day": ("d,v\n2024-02-28,1\n2024-02-30,1\n", "t.csv:3"),
    "open quote": ('k,v\na,1\n"b,2\nc,3\n', "t.csv:3", "never closed"),
    "gap": ("v\n1\n\n2\n", "t.csv:3", "blank: nan"),
}


@pytest.mark.parametrize("case", IN_DOUBT)
def test_a_table_in_doubt_is_refused(lab, case):
    text, *phrases = IN_DOUBT[case]
    run(lab, {"y": "t"}, t=(text, {})).failed(2, *phrases)


def test_dates(lab):
    spellings = [
        *("2024-03-30 22:05", "2024/3/30 22:05:00", "2024-03-30T23:05:00.000+01:00"),
        *("30.03.2024 22:05", "30 Mar 2024 22:05", "30-MAR-2024 22:05Z"),
        '"Saturday, March 30, 2024 10:05 PM"',
    ]
    text = "\n".join(["time,n", *(f"{cell},1" for cell in spellings), "1969-12-31 23:59:59.25,2"])
    outputs = {
        "seconds.npy": "t.time",
        "y": "groupby(t[t.time < '2025-01-01'], 'time', n=('n', 'sum'))",
        "hours": "table(hour=datetime(u.when // 3600 * 3600), plain=u.when + 0)",
    }
    keys = {"time_format": "%m/%d/%y %H:%M:%S.%f"}
    done = run(lab, outputs, t=(text, {}), u=("when\n03/30/24 22:05:00.5\n", keys))
    seconds = datetime.datetime(2024, 3, 30, 22, 5, tzinfo=datetime.UTC).timestamp()
    assert done.array("seconds").tolist() == [seconds] * 7 + [-0.75]
    expected = "time,n\n1969-12-31 23:59:59.250,2\n2024-03-30 22:05:00,7\n"
    assert (done.out / "y.csv").read_text() == expected
    assert (done.out / "hours.csv").read_text().endswith(f"22:00:00,{seconds + 0.5}\n")


def test_what_chooses_among_dates_gives_dates(lab):
    days = {
        "sort(t.day)": "112",
        "unique(t.day, return_counts=True).values": "12",
        "repeat(t.day[:1], 2)": "22",
        "take(t.day, [1, 0])": "12",
        "roll(flip(t.day), 1)": "211",
        "where(t.n > 1, t.day, max(t.day[t.n > 0]))": "211",
    }
    outputs = {f"y{k}": f"table(day={text})" for k, text in enumerate(days)}
    done = run(lab, outputs, t=("day,n\n2024-03-02,1\n2024-03-01,2\n2024-03-01,3\n", {}))
    for name, digits in zip(outputs, days.values(), strict=True):
        written = pd.read_csv(done.succeeded().out / f"{name}.csv", dtype=str).day
        assert [day[:10] for day in written] == [f"2024-03-0{digit}" for digit in digits]


def test_a_written_table_has_no_two_columns_of_one_name(lab):
    run(lab, {"y": "table(r=ones((2, 2)), r_0=[5, 6])"}).failed(2, "would be called 'r_0'")


def test_keys_and_columns_of_unusual_dtypes(lab):
    halves = "table(k=float16([1.5, 2, 1.5]), a=float16([1, 2, 4]))"
    pairs = "table(k=[2], z=[1 + 2j], h=float16([0.5]))"
    outputs = {
        "sums": f"groupby({halves}, 'k', total=('a', 'sum'))",
        "ids": "merge(table(k=int64([2**53 + 1, 7])), table(k=uint64([2**53, 7]), b=[1, 2]))",
        "z.npy": "joined.z",
        "h.npy": "joined.h",
    }
    done = run(lab, outputs, stages={"joined": f"merge(table(k=[1, 2]), {pairs}, how='left')"})
    assert_table(done, "sums", pd.DataFrame({"k": [1.5, 2], "total": [5.0, 2.0]}))
    assert_table(done, "ids", pd.DataFrame({"k": [7], "b": [2]}))
    np.testing.assert_array_equal(done.array("z"), [np.nan, 1 + 2j])
    np.testing.assert_array_equal(done.array("h"), np.float16([np.nan, 0.5]), strict=True)
    run(lab, {"y": f"groupby({pairs}, 'k', s=('z', 'sum'))"}).failed(2, "'z' is complex", "real(")


def test_text_and_dates_in_every_format(lab):
    names = ["=1+1", "007", 'é, "b"\nc']
    table = pd.DataFrame({"name": names, "day": ["2024-03-30"] * 3, "v": [19.932, 1, 2]})
    outputs = {f"y.{kind}": "table(t, v=float32(t.v))" for kind in ("csv", "xlsx", "h5", "npz")}
    out = run(lab, outputs, t=table).succeeded().out
    assert (out / "y.csv").read_text().splitlines()[1] == "'=1+1,2024-03-30 00:00:00,19.932"
    sheet = openpyxl.load_workbook(out / "y.xlsx").active
    assert list(sheet.values)[1] == ("=1+1", datetime.datetime(2024, 3, 30), 19.932)
    assert sheet["A2"].data_type == "s"
    with h5py.File(out / "y.h5") as file, np.load(out / "y.npz") as archive:
        assert list(file["name"].asstr()) == archive["name"].tolist() == names
        assert archive["day"][0] == np.datetime64("2024-03-30") and file["day"][0] == 1711756800
    written = (out / "y.csv").read_text()
    for kind in ("csv", "xlsx"):
        lab.write(f"back.{kind}", (out / f"y.{kind}").read_bytes())
    inputs = {kind: {"file": f"back.{kind}", "table": True} for kind in ("csv", "xlsx")}
    lab.run({"inputs": inputs, "outputs": {"a.csv": "csv", "b.csv": "xlsx"}}).succeeded()
    assert (out / "a.csv").read_text() == (out / "b.csv").read_text() == written


def test_a_long_table_streams(lab):
    job = {"outputs": {"t.csv": "table(a=arange(2500000), b=arange(2500000) * 2, c='x')"}}
    assert lab.peak_bytes(job, "--memory", "8M", backend="eigen") < 55e6
    assert (lab.out / "t.csv").read_bytes().endswith(b"\n2499999,4999998,x\n")


def test_groupby_and_merge_stream(lab):
    stages = {
        "t": "table(well=arange(12 * 10**6) % 384, v=arange(12 * 10**6) * 0.5)",
        "m": "merge(t, table(well=arange(384), dose=arange(384) // 128), how='left')",
        "y": "groupby(m, 'dose', n=('v', 'count'), top=('v', 'max')).n",
    }
    job = {"stages": stages, "outputs": {"y.npy": "y"}}
    assert lab.peak_bytes(job, "--memory", "8M", backend="eigen") < 80e6
    assert np.load(lab.out / "y.npy").tolist() == [4 * 10**6] * 3
