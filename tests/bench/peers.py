"""What the peers of the CPU and of the GPU have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from workloads import Workload


class Absent(Exception):
    """A peer is not installed. The message is its name."""


@dataclass(frozen=True)
class Trial:
    workload: Workload
    inputs: list[Any]
    runs: int


@dataclass(frozen=True)
class Timing:
    ms: float
    result: Any = None  # anything that slices as an array does; None if it cannot be had
    to_numpy: Callable[[Any], Any] = lambda part: part


@dataclass(frozen=True)
class Peer:
    name: str
    time: Callable[[Trial], Timing]
    # The most that flowrun may take, as a share of this peer's time.
    target: float = 1.0
