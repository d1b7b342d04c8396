"""The tables of stage times: each workload beside its peers, and its neighbours beside it."""

import contextlib
import json
import os
from argparse import Namespace
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import cpu_peers
import gpu_peers
import numerics
import workloads
from checking import expected_probes, require_close
from output import Output, figure, verdict
from peers import Absent, Peer, Trial
from running import Failure, Finished, Flowrun, probes
from workloads import CPU_SIZES, GPU_SIZES, TOY_SIZES, Workload

FAMILIES = workloads.FAMILIES | numerics.FAMILIES
CPU_PEERS = cpu_peers.PEERS | numerics.CPU_PEERS
GPU_PEERS = gpu_peers.PEERS | numerics.GPU_PEERS
COLUMNS = {
    "Workload": 66,
    "ms": 7,
    "Peer": 24,
    "Peer, ms": 8,
    "Ratio": 7,
    "Target": 11,
    "To floor": 8,
    "Peak MB": 7,
}
NEIGHBOUR_TARGET = 1.5
OPENCL_CPU_TARGET = 2
# Confirming a time takes another process, so it is done for a single launch and for a loop.
CLOCKED = ("add", "heat")


@dataclass(frozen=True)
class Measured:
    workload: Workload
    finished: Finished

    @property
    def ms(self) -> float:
        return self.finished.reported_ms("stages")

    def cost_beside(self, main: "Measured") -> tuple[float, str]:
        """The ratio of times per byte, or per operation where that is lower."""
        ratio, ours, theirs = self.ms / main.ms, self.workload, main.workload
        return min(
            (ratio * theirs.least_bytes / ours.least_bytes, "byte"),
            (ratio * theirs.operations / ours.operations, "operation"),
        )


class StageTable:
    def __init__(self, backend: str, flowrun: Flowrun, options: Namespace, output: Output) -> None:
        self.backend = backend
        self.flowrun = flowrun
        self.options = options
        self.output = output
        self.on_gpu = backend == "opencl-gpu"
        self.sizes = TOY_SIZES if options.toy else GPU_SIZES if self.on_gpu else CPU_SIZES
        self.peers = GPU_PEERS if self.on_gpu else CPU_PEERS
        self.bandwidth: float | None = None
        self.devices: set[str] = set()
        self.oracles = ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0))))
        self.expected: dict[str, Future[list[Any]]] = {}
        self.results: list[tuple[Workload, str, list[Any]]] = []

    def run(self) -> None:
        families = [name for name in self.peers if name in self.options.workloads]
        if not families:
            return
        if self.on_gpu and self.options.peers and "sort" in families:
            with contextlib.suppress(Absent):
                gpu_peers.start_building_cub()
        self.output.start_table(f"Stage times on {self.backend}", COLUMNS)
        with self.output.attempt("the floor", is_peer=True):
            copier = gpu_peers if self.on_gpu else cpu_peers
            self.bandwidth = copier.copy_bandwidth(self.sizes.elements)
            self.output.notes.append(f"Copy bandwidth: {figure(self.bandwidth / 1e9)} GB/s")
        for family in families:
            self.run_family(family)
        self.check_results()
        self.output.notes.insert(0, f"Device: {', '.join(sorted(self.devices))}")
        self.output.end_table()

    def run_family(self, family: str) -> None:
        workload, *neighbours = FAMILIES[family](self.sizes)
        main = None
        with self.output.attempt(workload.name):
            main = self.measure(workload)
            self.show_beside_peers(family, main)
            if family in CLOCKED:
                self.confirm_by_wall_clock(family, main)
        for neighbour in neighbours if self.options.neighbours else ():
            with self.output.attempt(neighbour.name):
                measured = self.measure(neighbour)
                comparison = [""] * 4
                if main:
                    ratio, unit = measured.cost_beside(main)
                    target = verdict(ratio, NEIGHBOUR_TARGET)
                    comparison = [f"{family}, per {unit}", "", figure(ratio), target]
                self.show(f"· {neighbour.name}", measured, comparison)

    def measure(self, workload: Workload) -> Measured:
        finished, found = self.flowrun.time(workload, self.backend, self.options.runs)
        for stage in json.loads(finished.stdout)["stages"]:
            self.devices.update(stage["devices"])
        if found[0].dtype != workload.dtype:
            raise Failure(f"the result is {found[0].dtype}, not {workload.dtype}")
        self.keep_for_checking(workload, "flowrun", found)
        return Measured(workload, finished)

    def show(self, name: str, measured: Measured, comparison: list[str]) -> None:
        floor_ms = self.bandwidth and 1000 * measured.workload.least_bytes / self.bandwidth
        to_floor = figure(floor_ms and measured.ms / floor_ms)
        peak = figure(measured.finished.peak_mb)
        self.output.row(name, figure(measured.ms), *comparison, to_floor, peak)

    def show_beside_peers(self, family: str, main: Measured) -> None:
        times: list[tuple[str, float, float]] = []
        if self.options.peers and self.backend == "opencl-cpu":
            native, _ = self.flowrun.time(main.workload, "eigen", self.options.runs)
            times.append(("eigen", native.reported_ms("stages"), OPENCL_CPU_TARGET))
        elif self.options.peers:
            for peer in self.peers[family]:
                with self.output.attempt(f"{peer.name} for {family}", is_peer=True):
                    times.append((peer.name, self.time_peer(peer, main.workload), peer.target))
        comparisons = [
            [name, figure(ms), figure(main.ms / ms), verdict(main.ms / ms, target)]
            for name, ms, target in times
        ]
        self.show(main.workload.name, main, comparisons[0] if comparisons else [""] * 4)
        for comparison in comparisons[1:]:
            self.output.row("", "", *comparison)

    def time_peer(self, peer: Peer, workload: Workload) -> float:
        timing = peer.time(Trial(workload, self.flowrun.inputs(workload), self.options.runs))
        if timing.result is not None:
            found = [timing.to_numpy(timing.result[probe]).copy() for probe in probes(workload)]
            self.keep_for_checking(workload, peer.name, found)
        return timing.ms

    def confirm_by_wall_clock(self, family: str, main: Measured) -> None:
        """More runs must lengthen the process by what the report says that each one takes."""
        runs, sections = self.options.runs, ("inputs", "stages", "derived")
        budget_ms = 20 if self.options.toy else 2000
        extra = max(runs, min(1000, int(budget_ms / main.finished.reported_ms(*sections))))
        # The first process filled the caches of compiled kernels, so it cannot serve here.
        fewer, _ = self.flowrun.time(main.workload, self.backend, runs)
        more, _ = self.flowrun.time(main.workload, self.backend, runs + extra)
        wall_ms = (more.wall_ms - fewer.wall_ms) / extra
        self.output.notes.append(
            f"Each of {extra} more runs of {family} took {figure(wall_ms)} ms by the wall clock;"
            f" the report has {figure(more.reported_ms('stages'))} ms for the stages,"
            f" and {figure(more.reported_ms(*sections))} ms with inputs and outputs"
        )

    def keep_for_checking(self, workload: Workload, maker: str, found: list[Any]) -> None:
        self.results.append((workload, maker, found))
        if self.on_gpu:  # the host's cores are free meanwhile
            self.start_oracle(workload)

    def start_oracle(self, workload: Workload) -> Future[list[Any]]:
        if workload.name not in self.expected:
            inputs = self.flowrun.inputs(workload)
            self.expected[workload.name] = self.oracles.submit(expected_probes, workload, inputs)
        return self.expected[workload.name]

    def check_results(self) -> None:
        correct = 0
        for workload, maker, found in self.results:
            is_peer = maker != "flowrun"
            with self.output.attempt(f"{maker}'s result of {workload.name}", is_peer):
                for actual, expected in zip(
                    found, self.start_oracle(workload).result(), strict=True
                ):
                    require_close(actual, expected, 1e-3 if is_peer else 1e-5, workload.error)
                correct += 1
        self.output.notes.append(f"{correct} of {len(self.results)} results match the oracle")
