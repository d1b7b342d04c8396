"""Text tables as other programs write them. tests/unit/formats has the odd cases."""

import csv
import itertools

import numpy as np
import pytest
from files import assert_offers, assert_reads, noise, offered_lines, read, write

SIGNAL = noise((30,), "float64")
NOTES = ["plain", "a, b; c", 'a 5" disk', "two\nlines", "é\tü", ""] * 5


def test_every_dialect_of_the_csv_module(lab):
    cases = []
    for separator, quoting, ending, encoding, mark in itertools.product(
        ",;\t|", (csv.QUOTE_MINIMAL, csv.QUOTE_ALL), ("\n", "\r\n"), ("utf-8", "utf-8-sig"), ".,"
    ):
        name = f"{len(cases)} é.csv"
        with (lab.folder / name).open("w", newline="", encoding=encoding) as file:
            table = csv.writer(file, delimiter=separator, quoting=quoting, lineterminator=ending)
            table.writerows([["Run 7", "", ""], ["", "", ""], ["Step", "Note", "Signal (µV)"]])
            for step, (note, value) in enumerate(zip(NOTES, SIGNAL.tolist(), strict=True)):
                table.writerow([step, note, repr(value).replace(".", mark)])
        cases.append(({"file": name, "column": "signal (µv)"}, SIGNAL))
    assert_reads(lab, cases)


def test_what_numpy_saves(lab):
    table = SIGNAL.reshape(10, 3)
    np.savetxt(lab.folder / "plain.txt", table)
    np.savetxt(lab.folder / "padded.dat", table, "%30.17e", header="a b c", footer="the end")
    np.savetxt(lab.folder / "named.CSV", table, delimiter=",", header="a,b,c", comments="")
    np.savetxt(lab.folder / "one.tsv", SIGNAL)
    counts = noise((20,), "int64")
    np.savetxt(lab.folder / "counts.log", counts, "%d")
    cases = [("plain.txt", table), ("padded.dat", table), ("named.CSV", table), ("one.tsv", SIGNAL)]
    cases += [({"file": "padded.dat", "column": column}, table[:, 1]) for column in ("b", 1)]
    cases.append(({"file": "counts.log", "format": "txt", "dtype": "int64"}, counts))
    assert_reads(lab, cases)
    read(lab, {"file": "counts.log", "format": "txt"}).failed(2, "counts.log:1", "dtype: int64")


@pytest.mark.parametrize("column", ["signal", 1])
def test_an_empty_cell_is_nan_with_a_warning(lab, column):
    lab.write("t.csv", "sample,signal\nA,\nB,2\nC,\n")
    outcome = read(lab, {"file": "t.csv", "column": column})
    np.testing.assert_array_equal(outcome.array("x"), [np.nan, 2, np.nan])
    assert outcome.report["warnings"] == ["t.csv:2: an empty cell is read as NaN (2 in all)"]


def test_a_fault_is_reported_at_the_tables_own_line(lab):
    lab.write("t.tsv", "t\tsignal\n0\t1,234\n")
    error = read(lab, "t.tsv").failed(2, "decimal").report["error"]
    assert (error["file"], error["line"]) == ("t.tsv", 2)
    assert_reads(lab, [({"file": "t.tsv", "column": 1, "decimal": "."}, np.array([1234.0]))])


def test_a_table_too_large_to_keep_is_read_again_in_parts(lab):
    digits = np.random.default_rng(0).integers(0, 10, (1_100_000, 4), "u1")
    text = np.full((len(digits), 8), ord(","), "u1")
    text[:, ::2], text[:, -1] = digits + ord("0"), ord("\n")
    lab.write("long.csv", text.tobytes())
    assert_reads(lab, [("long.csv", digits.astype("f8"))])


NAN = np.nan
BODY = [[0.11, 0.52, 0.33], [0.21, 0.12, 0.43]]
BODY_TEXT = "0.11,0.52,0.33\n0.21,0.12,0.43\n"
FIRST = "t,v\n0,1.5\n1,2.5\n"
# A table, its column, and the array of each line that the refusal must offer.
IN_DOUBT = {
    "wavelengths": ("400,450,500\n" + BODY_TEXT, None, BODY, [[400, 450, 500], *BODY]),
    "doses": ("Run 7\n\n2.5,5,10\n" + BODY_TEXT, 1, [0.52, 0.12], [5, 0.52, 0.12]),
    "pandas": (",0\n0,7\n1,5\n", 1, [7, 5], [0, 7, 5]),
    "pandas of counts": ("0,1,2\n5,3,9\n4,8,2\n", 0, [5, 4], [0, 5, 4]),
    "labelled": ("well,400,450\nA1,0.5,0.7\nA2,0.6,0.1\n", 1, [0.5, 0.6], [400, 0.5, 0.6]),
    "note": ("Gain,3\n0,1.5\n1,2\n", 1, [1.5, 2], [3, 1.5, 2]),
    "two headers": ("Details,Values\nid,v\na,1.5\n", 1, [NAN, 1.5], [1.5]),
    "count": ("2\n0 1.5\n1 2\n", None, [[0, 1.5], [1, 2]]),
    "unit": ("v\nV\n1.5\n", "v", [NAN, 1.5], [1.5]),
    "total": ("id,v\na,1\nb,2\nTotal:,3\n", "v", [1, 2], [1, 2, 3]),
    "subtotal": ("id,v\na,1\nSubtotal,1\nb,2\n", "v", [1], [1, 1, 2]),
    "fiji": (" ,Label,v\n1,,10\n2,,30\n3,Mean,20\n4,SD,14\n", "v", [10, 30], [10, 30, 20, 14]),
    "fiji without labels": (" ,v\n1,10\n2,30\nMean,20\n", None, [[1, 10], [2, 30]]),
    "range": ("id,v\na,1\nb,2\n\nMin,1\nMax,2\n", "v", [1, 2], [1, 2, 1, 2]),
    "commas": ("1,5\n2,25\n", None, [1.5, 2.25], [[1, 5], [2, 25]]),
    "point": ("0;1.234\n", 1, [1.234], [1234]),
    "comma": ("0\t1,234\n", 1, [1234], [1.234]),
    "both": ("0;1.234\n1;2,000\n2;5\n", 1, [1.234, 2000, 5], [1234, 2, 5]),
    "two tables": (FIRST + "\nf,g,h\n" + BODY_TEXT * 2, None, [[0, 1.5], [1, 2.5]], BODY * 2),
    "header again": (FIRST + "t,v\n2,7\n", "v", [1.5, 2.5], [7]),
    "title between": (FIRST + "Second run\nt,v\n2,7\n", "v", [1.5, 2.5], [7]),
    "gap": ("v\n0.1\n\n0.3\n\n", None, [0.1, NAN, 0.3], [0.1, 0.3]),
    "first gap": ("v\n\n0.3\n", "v", [NAN, 0.3], [0.3]),
    "word": ("t,v\n0,1\n1,<LOD\n", "v", [1, NAN]),
    "labels": ("id,a b,c:\nx,1,2\n", None, [1], [2]),
    "twins": ("v,v\n1,2\n", "v", [1], [2]),
}


@pytest.mark.parametrize("case", IN_DOUBT)
def test_a_table_in_doubt_is_refused_with_the_line_for_each_reading(lab, case):
    text, column, *readings = IN_DOUBT[case]
    lab.write("it's $5, [a].csv", text.encode())
    keys = {} if column is None else {"column": column}
    assert_offers(lab, {"file": "it's $$5, [a].csv", **keys}, *readings)


@pytest.mark.parametrize("encoding", ["utf-16", "windows-1252"])
def test_text_that_is_not_utf8_needs_its_encoding(lab, encoding):
    # Long enough to go through a temporary file.
    values = np.arange(400_000.0)
    text = "Größe\tµV\r\n" + "".join(f"é\t{value}\r\n" for value in values)
    lab.write("t.txt", text.encode(encoding))
    lines = offered_lines(read(lab, {"file": "t.txt", "column": "µV"}))
    assert any(f"encoding: {encoding}}}" in line for line in lines)
    assert_reads(lab, [({"file": "t.txt", "column": "µV", "encoding": encoding}, values)])


def test_a_float32_is_written_with_its_fewest_digits(lab):
    values = np.concatenate([np.float32([19.932, 0.1, 3, np.inf, NAN]), noise((500,), "float32")])
    cells = (write(lab, {"t.csv": values}).succeeded().out / "t.csv").read_text().split()
    assert cells[:5] == ["19.932", "0.1", "3.0", "inf", "nan"]
    assert [float(cell) for cell in cells[5:]] == [float(str(value)) for value in values[5:]]


@pytest.mark.parametrize("keys", [{"column": "v"}, {"table": True}])
def test_a_cell_that_has_a_value_is_not_called_missing(lab, keys):
    advice = {"2.75-": "write -2.75", "(2.75)": "write -2.75", "$5": "units", "12 %": "units"}
    for cell, phrase in {**advice, "<0.05": "missing: [", "Err7": "missing: ["}.items():
        lab.write("t.csv", f"k,v\na,1.5\nb,{cell}\nc,2.5\n")
        job = {"inputs": {"t": {"file": "t.csv", **keys}}, "outputs": {"u.csv": "t"}}
        message = lab.run(job).failed(2, "t.csv:3", phrase).stderr
        assert ("missing: [" in message) == (cell not in advice)
