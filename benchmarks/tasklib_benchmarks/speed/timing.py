"""Interleaved timing of tasklib and peer implementations of the same workload."""

import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

type Workload = Callable[[], float]  # returns the number of units that it processed

_PAUSE_SECONDS = 0.15  # the previous workload's BLAS or XLA threads busy-wait, and would occupy a core


class TimingPair(NamedTuple):
    """Workloads to compare. The fastest peer counts. If `unit` is "", the duration of one call is reported."""

    tasklib_workload: Workload
    peer_workloads: Sequence[Workload]
    unit: str = ""
    round_count: int = 7


def measure_rates(pair: TimingPair, round_count: int) -> tuple[float, float]:
    """Return the median units per second of tasklib and of the fastest peer. The workloads must be warmed up."""
    workloads = [pair.tasklib_workload, *pair.peer_workloads]
    rates = [[_measure_rate(workload) for workload in workloads] for _ in range(round_count)]
    tasklib_rate, *peer_rates = (median(workload_rates) for workload_rates in zip(*rates, strict=True))
    return tasklib_rate, max(peer_rates)


def make_workload(function: Callable[[], object], unit_count: float = 1) -> Workload:
    """Return a workload that calls `function` once, and counts as `unit_count` units."""

    def run_workload() -> float:
        function()
        return unit_count

    return run_workload


def check_agreement(is_consistent: object, description: str) -> None:
    if not is_consistent:
        raise RuntimeError(f"tasklib and the peer implementation disagree: {description}")


def _measure_rate(workload: Workload) -> float:
    time.sleep(_PAUSE_SECONDS)
    start = time.perf_counter()
    return workload() / (time.perf_counter() - start)
