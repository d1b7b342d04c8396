"""Text tables as other programs write them. tests/unit/formats has the odd cases."""

import csv
import itertools

import numpy as np
import pytest
from files import assert_reads, noise, read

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
