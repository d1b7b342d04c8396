"""Folders of files: their order, their faults, and what many of them cost."""

import csv
import io

import numpy as np
import pytest
from files import assert_offers, assert_reads, offered_lines, read


def npy_bytes(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_natural_order_across_folders(lab):
    names = ["s1/f2", "s1/f010", "s1/f11", "s2/f1", "s10/f1", "s10/f99999999999999999999999"]
    for position, name in enumerate(names):
        lab.write(f"[a] é/{name}.npy", npy_bytes(np.array(position)))
    lab.write("[a] é/s1/._f3.npy", "what macOS leaves on a memory stick")
    lab.write("[a] é/job.yaml", {"inputs": {"x": "s*/*.npy"}, "outputs": {"x.npy": "x"}})
    assert lab.cli("[a] é/job.yaml", "--out", "out").array("x").tolist() == list(range(len(names)))


def test_brackets_in_a_real_folder_are_no_pattern(lab):
    lab.write("run [1]/f.npy", npy_bytes(np.array(7)))
    lab.write("run 1/f.npy", npy_bytes(np.array(8)))
    paths = ["run [1]/*.npy", f"{lab.folder}/run [1]/*.npy", "run [12]/*.npy"]
    assert [read(lab, path).array("x").tolist() for path in paths] == [[7], [7], [8]]


def test_a_glob_of_tables(lab):
    for k in (1, 2):
        lab.write(f"run{k}.csv", f"t;signal\n0;{k},5\n1;-{k}\n")
    expected = np.array([[1.5, -1], [2.5, -2]])
    assert_reads(lab, [({"file": "run?.csv", "column": "signal"}, expected)])


def save_numbered(lab, names):
    """The k-th file holds k."""
    for position, name in enumerate(names):
        lab.write(f"{name}.npy", npy_bytes(np.array(position)))
    return np.arange(len(names))


def test_two_stars_reach_each_file_once(lab):
    expected = save_numbered(lab, ["s/a", "s/b/f", "s/b/g/h/f", "other/f"])
    lab.write("s/.hidden/f.npy", "no array")
    for link, target in {"s/again": "b", "s/b/up": "../..", "s/z": "../other"}.items():
        (lab.folder / link).symlink_to(target)
    patterns = ["s/**/*.npy", "s/**.npy", "s/**", "s/b/g/**/**/f.npy"]
    assert_reads(lab, list(zip(patterns, [expected] * 3 + [expected[2:3]], strict=True)))


@pytest.mark.parametrize(
    ("names", "natural"),
    [
        (["t0.25", "t0.5", "t1"], [1, 0, 2]),
        (["z-10", "z-5"], [1, 0]),
        (["T-2", "T-1", "T0", "T+1"], [3, 1, 0, 2]),
        (["at_-2/f", "at_-1/f"], [1, 0]),
        (["img", "img (1)", "img (2)"], [1, 2, 0]),
        (["c1e-05", "c0.001"], [1, 0]),
    ],
)
def test_an_order_in_doubt_is_refused(lab, names, natural):
    numeric = save_numbered(lab, [f"d/{name}" for name in names])
    assert_offers(lab, "d/**.npy", numeric, natural)


@pytest.mark.parametrize(
    "names",
    [
        ["f-1", "f-2", "f-10"],
        ["z-1", "z-2"],
        ["2024-01-09", "2024-01-10", "2024-02-01"],
        ["v1.2.9", "v1.2.10", "v1.10.0"],
        ["t0.25", "t0.50", "t10.00"],
        ["a-old", "a", "a_1", "b"],
    ],
)
def test_an_order_with_one_meaning_needs_no_key(lab, names):
    assert_reads(lab, [("d/*.npy", save_numbered(lab, [f"d/{name}" for name in names]))])


def test_equal_stems_are_told_apart_by_their_folders(lab):
    save_numbered(lab, ["d/day1/f", "d/day2/f", "d/day2/g"])
    outputs = {"x/$x.npy": "x", "y/$y.npy": "y"}
    done = lab.run({"inputs": {"x": "d/day*/*.npy", "y": "d/*/g.npy"}, "outputs": outputs})
    names = ["x/day1/f", "x/day2/f", "x/day2/g", "y/g"]
    assert [done.array(name) for name in names] == [0, 1, 2, 2]


def test_files_of_unequal_length_are_joined_on_request(lab):
    whole = np.arange(9 * 200 * 300, dtype="f4").reshape(9, 200, 300)
    lab.save(p1=whole[:5], p2=whole[:0], p3=whole[5], p4=whole[6:])
    assert_offers(lab, "p*.npy", whole)
    inputs = {"x": {"file": "p*.npy", "join": "concatenate"}}
    for expression, expected in {"x + 1": whole + 1, "max(x, axis=0)": whole[-1]}.items():
        done = lab.run({"inputs": inputs, "outputs": {"y.npy": expression}}, "--memory", "1M")
        np.testing.assert_array_equal(done.array("y"), expected)


@pytest.mark.parametrize(
    "use",
    [
        {"outputs": {"y.npy": "a + x"}},
        {"outputs": {"$a.npy": "2 * x"}},
        {"stages": {"y": {"each": {"p": "a", "q": "x"}, "expr": "p * q"}}},
    ],
)
def test_globs_that_are_out_of_step_are_refused(lab, use):
    lab.save(**{name: np.zeros(2) for name in ("a_eye", "a_gut", "x_eye", "x_lung")})
    refused = lab.run({"inputs": {"a": "a_*.npy", "x": "x_*.npy"}, **use})
    refused.failed(2, "pairs a_gut with x_lung")
    assert offered_lines(refused)[0].startswith("{file: x_*.npy, pair: position}")
    by_position = {"file": "x_*.npy", "pair": "position"}
    lab.run({"inputs": {"a": "a_*.npy", "x": by_position}, **use}).succeeded()


def test_a_glob_that_is_reduced_first_is_not_paired(lab):
    lab.save(**{name: np.zeros((2, 2)) for name in ("a1", "a2", "d7", "d8")})
    inputs = {"a": "a?.npy", "d": "d?.npy"}
    lab.run({"inputs": inputs, "outputs": {"y.npy": "a - mean(d, axis=0)"}}).succeeded()


def test_a_filter_across_files_draws_a_warning(lab):
    lab.save(**{f"f{k}": np.zeros((4, 5)) for k in range(3)})
    stages = {
        "mixed": "median_filter(2 * x, 3)",
        "looped": {"repeat": 2, "state": {"u": "x"}, "update": {"u": "uniform_filter(u, 3)"}},
        "apart": "gaussian_filter(x, (0, 1, 1)) + gaussian_filter(x, 1, axes=(1, 2))",
        "meant": "gaussian_filter(x, 1, axes=(0, 1, 2)) + gaussian_filter(x[0], 1)",
        "items": {"each": {"frame": "x"}, "expr": "gaussian_filter(frame, 1)"},
    }
    done = lab.run({"inputs": {"x": "f?.npy"}, "stages": stages}, backend="eigen").succeeded()
    mixed, looped = done.report["warnings"]
    assert "'mixed'" in mixed and "axes=(1, 2)" in mixed and "'looped" in looped


def test_globs_explain_what_is_wrong(lab):
    lab.save(**{name: np.zeros(2) for name in ("a1", "a2", "a3", "b1", "b3", "b4")})
    paired = lab.run({"inputs": {"a": "a*.npy", "b": "b*.npy"}, "outputs": {"y.npy": "a + b"}})
    paired.failed(2, "pairs a2 with b3")
    assert read(lab, "a[2].npy").array("x").shape == (1, 2)
    read(lab, "*.tif").failed(2, "no file matches *.tif")
    lab.save(a2=np.zeros(2, "i8"))
    read(lab, "a*.npy").failed(2, "a2.npy holds int64[2]", "a1.npy holds float64[2]")


def test_a_further_file_costs_only_its_names(lab):
    # A peak varies by a megabyte from run to run, which so many files make small.
    peaks = {}
    for count in (500, 10500):
        for k in range(count):
            lab.write(f"{count}/frame_{k}.raw", k.to_bytes(2, "little"))
        job = {
            "inputs": {"x": {"file": f"{count}/*.raw", "dtype": "uint16"}},
            "outputs": {"each/$x.raw": "x", "all.csv": {"file": "$x", "value": "x[:, 0]"}},
        }
        peaks[count] = lab.peak_bytes(job, "--out", f"out{count}", backend="eigen")
    with (lab.folder / "out10500/all.csv").open() as table:
        assert list(csv.reader(table))[1:] == [[f"frame_{k}", str(k)] for k in range(10500)]
    assert peaks[10500] - peaks[500] < 10000 * 1500
