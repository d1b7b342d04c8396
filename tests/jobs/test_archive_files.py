"""Workbooks and .npz archives, against openpyxl and NumPy."""

import datetime
import io
import time
import zipfile

import numpy as np
import openpyxl
import pytest
from files import DTYPES, assert_offers, assert_reads, noise, read, write
from harness import assert_matches

NAN = np.nan
SHEET = "xl/worksheets/sheet1.xml"


def save_book(lab, name="t.xlsx", edit=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title.replace("_", " "))
        for row in rows:
            sheet.append(row)
    if edit:
        edit(book)
    book.save(lab.folder / name)


def as_csv(lab):
    lab.run({"inputs": {"t": {"file": "t.xlsx", "table": True}}, "outputs": {"t.csv": "t"}})
    return (lab.folder / "out/t.csv").read_text()


def replace_parts(file, changes):
    """Rewrites an archive with {name: function of the old text}."""
    with zipfile.ZipFile(file) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, changes.get(name, str)(text))


def save_cells(lab, xml):
    """A workbook whose sheet has this XML, and whose shared texts are v and w."""
    save_book(lab, data=[["v", "w"]])
    sheet = f'<x:worksheet xmlns:x="main"><x:sheetData>{xml}</x:sheetData></x:worksheet>'
    replace_parts(lab.folder / "t.xlsx", {SHEET: lambda _: sheet})


def test_a_sheet_reads_like_a_text_table(lab):
    values = [0.1, 1.234, -2.5e-300, 7, 1234.5]
    notes = ["a\tb", "two\nlines", '"5" disk', "#1", "=not a formula"]
    rows = [[None, note, value, value > 1] for note, value in zip(notes, values, strict=True)]

    def edit(book):
        book["Plate 2"]["B9"].data_type = "s"
        book["Plate 2"].merge_cells("B2:D2")
        book["Plate 2"]["C5"].number_format = '0.0" mm";[Red]0'
        book["old"].sheet_state = "hidden"

    table = [[], [None, "Run of Tuesday"], [], [None, "note", "Signal (µV)", "ok"], *rows]
    save_book(lab, edit=edit, notes=[["Read me"]], Plate_2=table, old=[[1, 2], [3, 4]])
    keys = {"file": "t.xlsx", "column": "signal (µV)"}
    cases = [(keys | more, values) for more in ({}, {"sheet": "plate 2"}, {"sheet": 1})]
    cases.append(({"file": "t.xlsx", "column": 2, "dtype": "bool"}, np.array(values) > 1))
    cases.append((keys | {"rows": 2, "missing": [0.1]}, [NAN, 1.234]))
    cases.append(({"file": "t.xlsx", "sheet": "old", "dtype": "int8"}, np.int8([[1, 2], [3, 4]])))
    assert_reads(lab, cases)
    read(lab, keys | {"sheet": "Plate 3"}).failed(2, "did you mean 'Plate 2'")


# The sheets, the column, and the array of each line that the refusal must offer.
IN_DOUBT = {
    "sheets": ({"a": [[1], [2]], "b_2": [[3]]}, None, [1, 2], [3]),
    "total": ({"s": [["id", "v"], ["a", 1], ["Total", 1]]}, "v", [1], [1, 1]),
    "gap": ({"s": [["v"], [1], [], [2]]}, "v", [1, NAN, 2], [1, 2]),
    "header": ({"s": [[400, 450, 500], [0.5, 0.25, 0.75]]}, 1, [0.25], [450, 0.25]),
    "text": ({"s": [["v"], [2], ["1,234"]]}, "v", [2, 1234], [2, 1.234]),
    "formula": ({"s": [["t", "v"], [0, 1], [1, "=B2*2"]]}, "v", [1]),
    "dates": ({"s": [["day", "v"], [datetime.date(2024, 3, 30), 5]]}, None, [5]),
}


@pytest.mark.parametrize("case", IN_DOUBT)
def test_a_workbook_in_doubt_is_refused_with_the_line_for_each_reading(lab, case):
    sheets, column, *readings = IN_DOUBT[case]
    save_book(lab, **sheets)
    keys = {} if column is None else {"column": column}
    assert_offers(lab, {"file": "t.xlsx", **keys}, *readings)


def test_numbers_keep_their_value_beside_text_with_decimal_commas(lab):
    save_book(lab, s=[["v"], [1.234], ["2,5"], ["1.250,5"]])
    read(lab, "t.xlsx").failed(2, "t.xlsx:3", "decimal: ','")
    assert_reads(lab, [({"file": "t.xlsx", "decimal": ","}, [1.234, 2.5, 1250.5])])


def test_merged_cells(lab):
    def edit(book):
        for cells in ("A1:A2", "B1:C1", "A3:A4"):
            book["s"].merge_cells(cells)

    rows = [["dose", "signal"], [None, "red", "green"], [5, 1, 2], [None, 3, 4], [10, 5, 6]]
    save_book(lab, edit=edit, s=rows)
    columns = {"dose": [5.0, 5, 10], "green": [2.0, 4, 6]}
    assert_reads(lab, [({"file": "t.xlsx", "column": k}, v) for k, v in columns.items()])
    read(lab, {"file": "t.xlsx", "column": "signal"}).failed(2, "t.xlsx:1", "2 columns called")
    assert as_csv(lab) == "dose,signal_red,signal_green\n5,1,2\n5,3,4\n10,5,6\n"
    save_book(lab, edit=lambda book: book["s"].merge_cells("B1:C1"), s=[rows[0], rows[2]])
    read(lab, {"file": "t.xlsx", "table": True}).failed(2, "t.xlsx:1", "merged cell")


def test_texts_that_look_like_comments_or_escapes(lab):
    rows = [["# of well", "v"], ["# 1", 1], ["_x00B5_m_x005F_x0041_ _x1_ _x", 2]]
    save_book(lab, s=[["# a note"], *rows])
    assert as_csv(lab) == '"# of well",v\n"# 1",1\nµm_x0041_ _x1_ _x,2\n'


@pytest.mark.parametrize("epoch", [datetime.datetime(1899, 12, 30), datetime.datetime(1904, 1, 1)])
def test_a_date_is_never_read_as_its_serial_number(lab, epoch):
    cells = [datetime.datetime(2024, 3, 30, 12, 5, 9), datetime.time(1, 2), datetime.timedelta(2)]
    save_book(lab, edit=lambda book: setattr(book, "epoch", epoch), s=[list("abcd"), [*cells, 1]])
    for column, shown in zip("abc", ["2024-03-30 12:05:09", "01:02:00", "48:00:00"], strict=True):
        outcome = read(lab, {"file": "t.xlsx", "column": column})
        outcome.failed(2, "t.xlsx:2", shown, "is a date", "table: true")


def test_cells_as_other_programs_store_them(lab):
    name = "<x:r><x:t>a</x:t></x:r><x:r><x:t>b</x:t></x:r><x:rPh><x:t>c</x:t></x:rPh>"
    cells = [
        f'<x:c t="inlineStr"><x:is>{name}</x:is></x:c>',
        "<x:c><x:f>1+1</x:f><x:v>2</x:v></x:c>",
        '<x:c t="str"><x:f>"3"</x:f><x:v>3</x:v></x:c>',
        '<x:c t="e"><x:f>NA()</x:f><x:v>#N/A</x:v></x:c>',
    ]
    save_cells(lab, "".join(f"<x:row>{cell}</x:row>" for cell in cells))
    assert_reads(lab, [({"file": "t.xlsx", "column": "ab", "missing": []}, [2, 3, NAN])])
    # XlsxWriter stores 0 for every formula.
    save_cells(lab, "<x:row><x:c><x:f>1+1</x:f><x:v>0</x:v></x:c></x:row>")
    read(lab, "t.xlsx").failed(2, "t.xlsx:1", "never computed")


FAR_CELL = '<x:row><x:c><x:v>1</x:v></x:c><x:c r="XFD{}"><x:v>1</x:v></x:c></x:row>'
BAD_SHEETS = {
    "limit": lambda: " " * 40_000_000,
    "far larger": lambda: "".join(map(FAR_CELL.format, range(1, 10_000))),
    "outside": lambda: '<x:row r="99999999999"/>',
    "out of order": lambda: '<x:row><x:c r="B1"/><x:c r="A1"/></x:row>',
    "not there": lambda: '<x:row><x:c t="s"><x:v>7</x:v></x:c></x:row>',
    "too deep": lambda: "<a>" * 1000,
    "mismatched tag": lambda: "<x:row>",
    "is empty": lambda: "",
}


@pytest.mark.parametrize("cause", BAD_SHEETS)
def test_a_bad_sheet_is_refused_quickly(lab, cause):
    save_cells(lab, BAD_SHEETS[cause]())
    start = time.monotonic()
    read(lab, "t.xlsx").failed(2, "t.xlsx", cause)
    assert time.monotonic() - start < 20


def test_what_is_no_workbook_is_named(lab):
    save_book(lab, s=[[1]])
    whole = (lab.folder / "t.xlsx").read_bytes()
    replace_parts(
        lab.folder / "t.xlsx", {SHEET: lambda xml: '<!DOCTYPE a [<!ENTITY b "c">]>' + xml}
    )
    read(lab, "t.xlsx").failed(2, "DOCTYPE")
    contents = {"truncated": whole[:-30], ".xls": b"\xd0\xcf\x11\xe0" * 9, "format": b"1,2\n" * 9}
    for cause, content in {**contents, "empty": b""}.items():
        lab.write("t.xlsx", content)
        read(lab, "t.xlsx").failed(2, "t.xlsx", cause)


def test_a_written_workbook_has_every_digit_and_keeps_text_as_text(lab):
    names = ["=1+1", "007", " <a&b> é", "@x\ny"]
    for position, name in enumerate(names):
        np.save(lab.write(f"{position}/{name}.npy", b""), 0)
    arrays = {"f": noise((4,), "float64"), "g": np.float32([19.932, NAN, -np.inf, 3])}
    arrays |= {"i": noise((4,), "int64"), "b": np.array([True, False, True, True])}
    inputs = {"raw": "?/*.npy", **{name: f"{name}.npy" for name in arrays}}
    columns = {"+file": "$raw", **{name: name for name in arrays}, "one": "1"}
    done = lab.run({"inputs": inputs, "outputs": {"t.xlsx": columns}}, arrays=arrays).succeeded()
    sheet = openpyxl.load_workbook(done.out / "t.xlsx").active
    singles = [19.932, "#N/A", "-inf", 3]
    rows = zip(names, arrays["f"], singles, arrays["i"].tolist(), arrays["b"], [1] * 4, strict=True)
    assert list(sheet.values) == [tuple(columns), *rows]
    assert {cell.data_type for cell in sheet["A"]} == {"s"}


def test_a_long_wide_workbook_reads_back(lab):
    table = noise((9000, 30), "float64")
    out = write(lab, {"t.xlsx": table}).succeeded().out
    (out / "t.xlsx").rename(lab.folder / "t.xlsx")
    book = openpyxl.load_workbook(lab.folder / "t.xlsx", read_only=True)
    assert next(book.active.values) == tuple(table[0])
    book.close()
    assert_reads(lab, [("t.xlsx", table)])
    lab.run({"outputs": {"t.xlsx": {"k": "arange(2 ** 20)"}}}).failed(2, "1048577 rows")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_is_read(lab, save):
    arrays = {dtype: noise((3, 5), dtype) for dtype in DTYPES}
    arrays |= {"a b/é": np.array(2.5), "none": np.zeros((0, 3)), "turned": noise((4, 6), "int16").T}
    others = {"big": noise((7,), "int32").astype(">i4"), "half": np.float16([1.5, -2])}
    save(lab.folder / "a.npz", **arrays, **others, text=np.array(["a"]))
    save(lab.folder / "one.npz", np.arange(3))
    cases = [({"file": "a.npz", "dataset": name}, array) for name, array in arrays.items()]
    cases.append(({"file": "a.npz", "dataset": "big"}, others["big"].astype("i4")))
    cases.append(({"file": "a.npz", "dataset": "half", "dtype": "float32"}, np.float32([1.5, -2])))
    assert_reads(lab, [*cases, ("one.npz", np.arange(3)), ("on?.npz", [np.arange(3)])])
    read(lab, {"file": "a.npz", "dataset": "text"}).failed(2, "text.npy in a.npz", "is text")
    save(lab.folder / "two.npz", v=np.arange(2), w=np.ones(3))
    assert_offers(lab, "two.npz", np.arange(2), np.ones(3))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("memory", ["2M", "1G"])
def test_npz_streams_and_checks_its_checksum(lab, save, memory):
    x = noise((40, 200, 200), "uint16")
    save(lab.folder / "a.npz", first=np.arange(5), x=x)
    outputs = {"b.npz": {"x": "x", "low": "min(x, axis=0)"}}
    job = {"inputs": {"x": {"file": "a.npz", "dataset": "x"}}, "outputs": outputs}
    with np.load(lab.run(job, "--memory", memory).succeeded().out / "b.npz") as written:
        assert_matches(written["x"], x)
        assert_matches(written["low"], x.min(0))
    damaged = bytearray((lab.folder / "a.npz").read_bytes())
    damaged[-5000] ^= 1
    lab.write("a.npz", bytes(damaged))
    lab.run(job, "--memory", memory).failed(2, "a.npz", "corrupt")


def test_npz_is_written(lab):
    arrays = {dtype + "_": noise((2, 3), dtype) for dtype in DTYPES}
    arrays |= {"one": np.array(1.5), "none": np.zeros((0, 2))}
    lab.save(**{"f1": np.array(1), "fé𝛼": np.array(2)})
    inputs = {"raw": "f[!l]*.npy", **{name: f"{name}.npy" for name in arrays}}
    outputs = {"a.npz": {"é/files": "$raw", **{name: name for name in arrays}}, "b.npz": "raw"}
    out = lab.run({"inputs": inputs, "outputs": outputs}, arrays=arrays).succeeded().out
    with np.load(out / "a.npz") as written, np.load(out / "b.npz") as plain:
        assert written["é/files"].tolist() == ["f1", "fé𝛼"]
        assert plain["arr_0"].tolist() == [1, 2]
        for name, array in arrays.items():
            assert_matches(written[name], array, rtol=0)
    lab.run({"outputs": {"c.npz": {"../x": "1"}}}).failed(2, "cannot be the name")


def test_an_npz_that_promises_too_much_is_refused(lab):
    def save(count, stated_size=None):
        header = io.BytesIO()
        fields = {"descr": "|u1", "fortran_order": False, "shape": (count,)}
        np.lib.format.write_array_header_1_0(header, fields)
        with zipfile.ZipFile(lab.folder / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("x.npy", header.getvalue() + noise((6_000_000,), "uint8").tobytes())
            # This reaches the archive's directory.
            archive.getinfo("x.npy").file_size = stated_size or archive.getinfo("x.npy").file_size

    for count, size, cause in [
        (10**12, None, "truncated"),
        (10**12, 10**12 + 128, "promises"),
        (5 * 10**9, 5 * 10**9 + 128, "limit"),
        (1000, 1128, "corrupt"),
    ]:
        save(count, size)
        read(lab, "a.npz").failed(2, "a.npz", cause)
