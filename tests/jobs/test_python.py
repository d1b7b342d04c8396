"""The Python package, on this build's program. test_packages.py tests its wheel."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import flowrun
import numpy as np
import pandas as pd
import pytest
from harness import FLOWRUN, SOURCE, assert_matches
from scipy import ndimage
from waiting import children_of, process_fields, wait_until

rng = np.random.default_rng(3)
ENDLESS = {
    "stages": {"u": {"repeat": 10**12, "state": {"x": "ones(10000)"}, "update": {"x": "sin(x)"}}}
}


@pytest.fixture(autouse=True)
def in_lab(lab, monkeypatch):
    monkeypatch.chdir(lab.folder)
    monkeypatch.setenv("FLOWRUN_PROGRAM", str(FLOWRUN))
    monkeypatch.setenv("XDG_CACHE_HOME", lab.env["XDG_CACHE_HOME"])


def processes():
    """The supervisor and its worker."""
    supervisor = flowrun._worker._server.process.pid
    return supervisor, *children_of(supervisor)


def is_gone(process):
    return wait_until(lambda: process_fields(process)[0] == "Z")


def test_an_expression_gives_scipys_values_and_writes_nothing(lab):
    a, b = rng.random((2, 40, 50), "f4")
    y = flowrun.evaluate("gaussian_filter(a, sigma, mode=mode) - b", a=a, b=b, sigma=2, mode="wrap")
    assert_matches(y, ndimage.gaussian_filter(a, 2, mode="wrap") - b, atol=1e-6)
    assert y.flags.writeable and list(lab.folder.iterdir()) == []


@pytest.mark.parametrize(
    "array",
    [
        np.arange(600_000, dtype=">i4").reshape(1000, 600)[::-1, ::2].T,
        np.arange(6, dtype=">f8"),
        np.broadcast_to(np.uint8(7), (3, 4)),
        np.zeros((0, 3), "f4"),
        np.float32(1.5),
        np.array([True, False]),
        np.array([[1 + 2j, 3], [4j, 5]], ">c16").T,
        np.array(3 - 1j, "c8"),
        np.zeros((2, 0), "c8"),
        np.float16([1.5, 65504, 6e-8])[::-1],
        np.uint64([2**64 - 1]),
        [[1, 2], [3, 4]],
    ],
    ids=lambda array: f"{np.asarray(array).dtype}{np.shape(array)}",
)
def test_any_array_comes_back_as_it_went(array):
    expected = np.asarray(array)
    assert_matches(flowrun.evaluate("result", result=array), expected.astype(expected.dtype.name))


def test_plain_numbers_are_weak_and_tuples_are_shapes():
    y = flowrun.evaluate("reshape(a * k + c, s)", a=np.ones(6, "f4"), k=1e-7, c=0, s=(2, 3))
    assert_matches(y, np.full((2, 3), 1e-7, "f4"))
    assert np.isnan(flowrun.evaluate("k", k=float("nan")))


def test_complex_numbers_dtypes_and_any_true_byte_mean_what_they_do_in_numpy():
    a = np.ones(2, "f4")
    assert_matches(flowrun.evaluate("a * k", a=a, k=1.5 - 2j), a * (1.5 - 2j))
    for dtype in (np.int8, np.dtype("f4"), float, bool):
        assert_matches(flowrun.evaluate("zeros(2, d)", d=dtype), np.zeros(2, dtype))
    bitmap = np.uint8([255, 0, 2]).view(bool)
    assert flowrun.evaluate("sum(a)", a=bitmap) == bitmap.sum() == 2


def test_several_results_unpack_as_numpys_do():
    a = np.array([[2.0, 0], [0, 1]])
    results = pickle.loads(pickle.dumps(flowrun.evaluate("eigh(a)", a=a)))
    values, _ = results
    assert values.tolist() == results.eigenvalues.tolist() == [1, 2]
    assert a[flowrun.evaluate("nonzero(a)", a=a)].tolist() == [2, 1]


def test_evaluate_takes_options_unless_the_expression_has_their_names():
    with pytest.raises(flowrun.Error, match="absent"):
        flowrun.evaluate("a + 1", a=[1], backend="absent")
    assert flowrun.evaluate("a + a", a=np.uint8(200), overflow="wrap") == 144
    assert flowrun.evaluate("memory * 2", memory=3, unused=object()) == 6


def test_columns_of_every_kind_cross():
    paris = pd.to_datetime(["2024-01-01 12:00", None]).tz_localize("Europe/Paris")
    numbers = {
        "z": np.array([1j, 2], "c8"),
        "h": np.float16([1.5, 3]),
        "b": np.array([True, False]),
    }
    frame = pd.DataFrame({**numbers, "s": ["x", None], "d": paris})
    rows = flowrun.evaluate("t", t=frame)
    for name, column in numbers.items():
        assert_matches(rows[name], column)
    assert rows["s"].tolist() == ["x", ""]
    assert rows["d"].astype(str).tolist() == ["2024-01-01T11:00:00.000000", "NaT"]
    assert_matches(flowrun.evaluate("t.z * t.h", t=frame), numbers["z"] * numbers["h"])
    records = np.array([(1, b"A1"), (2, b"B2")], [("n", "i2"), ("well", "S2")])
    assert flowrun.evaluate('t.n[t.well == "B2"]', t=records).tolist() == [2]


def test_tables_and_sizes_from_values_cross_both_ways():
    when = np.array(["2024-03-30T22:00:00.25", "NaT", "1969-01-01"], "datetime64[us]")
    table = {"well": ["B2", "µ", "A1"], "area": [4, 9, 1], "time": when}
    rows = flowrun.evaluate('t[t.well != "A1"]', t=table)
    assert {name: column.tolist() for name, column in rows.items()} == {
        "well": ["B2", "µ"],
        "area": [4, 9],
        "time": when[:2].tolist(),
    }
    assert flowrun.evaluate("t[t.area > 9]", t=table)["well"].shape == (0,)
    x = rng.random(5000)
    assert_matches(flowrun.evaluate("x[x > 0.5]", x=x), x[x > 0.5])
    with pytest.raises(flowrun.Invalid):
        flowrun.evaluate("t", t={"a": [1, 2], "b": [1, 2, 3]})


def test_large_results_hold_no_descriptors_and_stay_as_they_were():
    flowrun.evaluate("1")
    before = len(os.listdir("/proc/self/fd"))
    results = [flowrun.evaluate("full(300000, k)", k=k) for k in range(5)]
    assert len(os.listdir("/proc/self/fd")) == before
    assert [result[-1] for result in results] == list(range(5))


JOB = """
    params: {gain: 1.0}
    inputs: {raw: absent/*.npy}
    stages:
      y: raw * gain
    validate: {positive: y >= 0}
    metrics: {top: max(y)}
    outputs:
      frames/$raw.npy: y
"""


def test_a_run_takes_inputs_and_params_and_writes_only_where_told(lab, backend):
    job = lab.write("job.yaml", JOB)
    raw = np.arange(6.0).reshape(2, 3)
    run = flowrun.run(
        job, inputs={"raw": raw}, params={"gain": 3}, keep=["y", "y[0]"], backend=backend
    )
    assert_matches(run["y"], raw * 3)
    assert run["y[0]"].tolist() == [0, 3, 6] and run.metrics == {"top": 15}
    assert run.report["stages"][0]["backend"] == backend and list(lab.folder.iterdir()) == [job]
    assert f"<td>y</td><td>float64[2, 3]</td><td>{backend}</td>" in run._repr_html_()
    with pytest.raises(KeyError, match="keep"):
        run["raw"]
    flowrun.run(job, inputs={"raw": raw}, out="out")
    assert_matches(np.load("out/frames/1.npy"), raw[1])
    again = flowrun.run(job, inputs={"raw": "out/frames/1*.npy"})
    assert again.metrics == {"top": 5}


def test_a_dict_may_hold_arrays_and_a_misspelt_input_draws_a_warning():
    job = {"inputs": {"frames": np.ones(3, "f4")}, "stages": {"y": "frames * 2"}}
    with pytest.warns(flowrun.JobWarning, match="'frame'.*did you mean 'frames'"):
        run = flowrun.run(job, inputs={"frame": [5]}, keep="y")
    assert_matches(run["y"], np.full(3, 2, "f4"))


def test_the_notebook_view_has_checks_and_faults_as_text():
    checks = {"fine": "true", "never": "arange(2) < 0"}
    job = {"params": {"k": ""}, "sweep": {"k": ["<b>"]}, "validate": checks}
    with pytest.raises(flowrun.Wrong) as caught:
        flowrun.run(job)
    view = caught.value.runs[0]._repr_html_()
    assert "check fine: passed" in view and "check never: FAILED" in view
    assert "arange(2) &lt; 0" in view and view.count("<b>") == 1


def test_shared_memory_has_no_name_and_is_its_owners_alone():
    with flowrun._memory.shared_memory() as memory:
        status = os.stat(memory.path)
    assert (status.st_mode & 0o777, status.st_nlink) == (0o600, 0)


def test_a_sweep_gives_a_list_and_never_reuses_another_calls_work():
    job = {"sweep": {"k": [1, 2]}, "params": {"k": 1}, "stages": {"s": "sort(x)", "y": "s * k"}}
    for x in rng.random((2, 500)):
        runs = flowrun.run(job, inputs={"x": x}, keep=["y"])
        assert [run.params["k"] for run in runs] == [1, 2]
        assert_matches(runs[1]["y"], np.sort(x) * 2)


def test_each_fault_has_its_exception(lab):
    with pytest.raises(flowrun.Wrong, match=r"job.yaml:5: check 'positive'") as caught:
        flowrun.run(lab.write("job.yaml", JOB), inputs={"raw": [[-1.0]]})
    assert pickle.loads(pickle.dumps(caught.value)).report["status"] == "wrong"
    for call, phrase in [
        (lambda: flowrun.evaluate("sqr(2)"), "sqrt"),
        (lambda: flowrun.evaluate("a", a=np.array(["x"])), "no numbers"),
        (lambda: flowrun.evaluate("a", a=np.ma.masked_less([1, 2], 2)), "masked"),
        (lambda: flowrun.evaluate("imgae", image=[1]), "^unknown name.*'image'"),
        (lambda: flowrun.evaluate("a", a=[[1, 2], [3]]), "no array"),
        (lambda: flowrun.evaluate("a", a=None), "None"),
        (lambda: flowrun.evaluate("t", t={"s": ["\ud800"]}), "Unicode"),
        (lambda: flowrun.evaluate("t", t=pd.DataFrame([[1, 2]], columns=["a", "a"])), "own name"),
        (lambda: flowrun.run({"params": {"k": {1}}}), "not {1}"),
        (lambda: flowrun.run({"stages": {"y": "x"}}), "^stage 'y': unknown"),
        (lambda: flowrun.run("job.yaml", timeout=0), "^`timeout` takes"),
        (lambda: flowrun.run("absent.yaml"), "absent.yaml"),
        (lambda: flowrun.run("job.yaml", params={"gian": 2}), "gain"),
        (lambda: flowrun.run("job.yaml", memory="much"), "512M"),
        (lambda: flowrun.run({"stages": {"y": 1}}, keep=["z"]), "'z'"),
    ]:
        with pytest.raises(flowrun.Invalid, match=phrase):
            call()
    with pytest.raises(flowrun.Error, match="timed out"):
        flowrun.run(ENDLESS, timeout=0.2)
    with pytest.warns(flowrun.JobWarning, match="NaN"):
        assert np.isnan(flowrun.run({"metrics": {"m": "nan"}}).metrics["m"])


def test_a_crashing_kernel_spares_the_interpreter():
    source = "kernel void k(global int* y) { y[1L << 44] = 1; }"
    wild = {"source": source, "args": {"y": {"out": "int32", "shape": [1]}}}
    with pytest.raises(flowrun.Error, match="crashed"):
        flowrun.run({"stages": {"y": wild}}, backend="opencl-cpu")
    assert flowrun.evaluate("1 + 1") == 2


@pytest.mark.parametrize("victim", [0, 1], ids=["supervisor", "worker"])
def test_the_worker_stays_warm_and_is_replaced_when_killed(victim):
    flowrun.evaluate("1")
    first = processes()
    flowrun.evaluate("2")
    assert processes() == first
    os.kill(first[victim], signal.SIGKILL)
    assert flowrun.evaluate("3") == 3
    threading.Timer(0.5, os.kill, (processes()[victim], signal.SIGKILL)).start()
    with pytest.raises(flowrun.Error):
        flowrun.run(ENDLESS)
    assert flowrun.evaluate("4") == 4


def test_a_worker_that_waits_gives_its_memory_back():
    def resident_bytes():
        pages = Path(f"/proc/{processes()[1]}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    flowrun.close()
    job = {"sweep": {"k": [1, 2]}, "stages": {"s": "cumsum(arange(25e6))"}}
    job["metrics"] = {"m": "s[k]"}
    assert [run.metrics["m"] for run in flowrun.run(job, backend="eigen")] == [1, 3]
    wait_until(lambda: resident_bytes() < 60e6)  # the array has 200 MB
    assert flowrun.run(job, backend="eigen")[1].metrics["m"] == 3


def test_ctrl_c_stops_the_job():
    # Python leaves the signal ignored where it was started so, as by `&` in a script.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    flowrun.evaluate("1")
    running = processes()
    main = threading.main_thread().ident
    threading.Timer(0.5, signal.pthread_kill, (main, signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        flowrun.run(ENDLESS)
    assert all(map(is_gone, running)) and flowrun.evaluate("2") == 2


def test_a_killed_interpreter_leaves_no_process():
    script = f"import flowrun; flowrun.evaluate('1'); print(flush=True); flowrun.run({ENDLESS})"
    env = {**os.environ, "PYTHONPATH": str(SOURCE / "packaging/python")}
    with subprocess.Popen([sys.executable, "-Bc", script], stdout=subprocess.PIPE, env=env) as own:
        own.stdout.readline()
        (supervisor,) = children_of(own.pid)
        running = [supervisor, *children_of(supervisor)]
        own.kill()
    assert all(map(is_gone, running))


def total_of(count):
    return int(flowrun.evaluate("sum(x)", x=np.arange(count)))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_threads_and_processes_get_their_own_answers(method):
    expected = [sum(range(count)) for count in range(24)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(total_of, range(24))) == expected
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(total_of, range(24)) == expected
    assert total_of(4) == 6
