"""Whatever ends a worker costs one task, is named, and leaves no process behind."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from waiting import children_of, process_fields, wait_until

POKE = """
    params: {at: 0}
    sweep:
      at: [0, 17592186044416, 1]
    stages:
      wild:
        source: |
          kernel void k(global int* y, long at) {
            y[0] = y[1] = 1; y[at] = 7; printf("chatter\\n");
          }
        args: {y: {out: int32, shape: [2]}, at: at}
        range: {global: [1]}
        backend: opencl-cpu
    outputs: {y.npy: wild}
"""
SPIN = """
    params: {passes: 1e12}
    backend: eigen
    stages:
      spin:
        repeat: passes
        state: {u: arange(1000)}
        update: {u: u + 1}
    outputs: {y.npy: spin}
"""


def spinning_worker(process):
    """The child of that process, once it has computed for a twentieth of a second."""

    def has_computed(child):
        return int(process_fields(child)[11]) >= os.sysconf("SC_CLK_TCK") / 20

    return wait_until(lambda: next(filter(has_computed, children_of(process.pid)), None))


def test_a_crash_costs_one_point(lab):
    outcome = lab.run(POKE).failed(3, "wild", "crashed", "--sanitize", "chatter")
    first, crashed, last = outcome.reports
    assert [first["status"], crashed["status"], last["status"]] == ["ok", "error", "ok"]
    assert (crashed["error"]["stage"], crashed["error"]["line"]) == ("wild", 5)
    assert crashed["stages"][0]["backend"] == "opencl-cpu"
    folder = lab.out / "at=17592186044416"
    assert json.loads((folder / "failed/report.json").read_text()) == crashed
    assert np.load(lab.out / "at=1/y.npy").tolist() == [1, 7]


def test_a_timeout_costs_one_point(lab):
    outcome = lab.run(SPIN + "    sweep: {passes: [1e12, 2]}\n", "--timeout", "2")
    late, quick = outcome.failed(3, "spin", "timed out after 2 s").reports
    assert late["error"]["stage"] == "spin" and late["seconds"] >= 2
    assert quick["status"] == "ok"


@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)]
)
def test_an_interruption_ends_the_batch_with_a_report(lab, send, number):
    earlier = lab.write("spin.yaml", SPIN)
    lab.cli(earlier, "--set", "passes=2").succeeded()
    lab.write("next.yaml", "metrics: {one: 1}")
    process = lab.start("spin.yaml", "next.yaml", "--json")
    worker = spinning_worker(process)
    send(process.pid, number)
    stopped, waiting = lab.wait(process).failed(3, "spin", "interrupted").reports
    assert stopped["error"]["stage"] == "spin" and "not started" in waiting["error"]["message"]
    assert not Path(f"/proc/{worker}").exists() and not (lab.folder / "results/next").exists()
    assert (lab.folder / "results/spin/failed/report.json").exists()
    assert np.load(lab.folder / "results/spin/y.npy")[0] == 2


def test_the_worker_dies_with_its_supervisor(lab):
    process = lab.start(lab.write("spin.yaml", SPIN))
    worker = spinning_worker(process)
    process.kill()
    lab.wait(process, timeout=30)
    assert wait_until(lambda: process_fields(worker)[0] == "Z")


def test_a_killed_worker_suggests_less_memory(lab):
    process = lab.start(lab.write("spin.yaml", SPIN))
    os.kill(spinning_worker(process), signal.SIGKILL)
    lab.wait(process).failed(3, "spin", "--memory")


def test_an_input_that_changes_after_it_was_read(lab):
    lab.save(x=np.arange(1000))
    lab.write("job.yaml", SPIN.replace("arange(1000)", "x") + "    inputs: {x: x.npy}\n")
    # The passes take seconds, and the worker is stopped after the first twentieth of one.
    process = lab.start("job.yaml", "--set", "passes=1e7", "--out", "out")
    worker = spinning_worker(process)
    os.kill(worker, signal.SIGSTOP)
    lab.save(x=np.arange(1000) + 1)
    os.kill(worker, signal.SIGCONT)
    lab.wait(process).failed(2, "x.npy", "changed")
    assert not (lab.out / "y.npy").exists()
