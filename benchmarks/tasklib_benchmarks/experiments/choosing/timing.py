"""Time a 100 × 100 transfer matrix on the office map against training its 100 agents. Run as a module."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable

from tasklib_benchmarks.execution.runner import Runner
from tasklib_benchmarks.experiments.choosing.families import sample_office_tasks
from tasklib_benchmarks.training.libraries import build_library
from tasklib_benchmarks.transfer_matrices.computation import transfer_matrix

_TASK_COUNT, _ROUND_COUNT = 100, 3


def main() -> None:
    """Print the median times with one worker, including its startup. The first round compiles, and is excluded."""
    tasks = sample_office_tasks(_TASK_COUNT, seed=0)

    def train_library() -> None:
        with tempfile.TemporaryDirectory() as directory, Runner(workers=1, progress=False) as runner:
            build_library(directory, tasks, runner=runner)

    def compute_matrix() -> None:
        transfer_matrix(tasks, workers=1, progress=False)

    _, *rounds = [(_measure_seconds(train_library), _measure_seconds(compute_matrix)) for _ in range(_ROUND_COUNT + 1)]
    for clock in ("wall", "CPU"):
        training_seconds, matrix_seconds = (
            statistics.median(seconds[clock] for seconds in timings) for timings in zip(*rounds, strict=True)
        )
        print(
            f"{clock} time: training {training_seconds:.2f} s, the matrix {matrix_seconds:.2f} s, "
            f"ratio {matrix_seconds / training_seconds:.2f}"
        )


def _measure_seconds(function: Callable[[], None]) -> dict[str, float]:
    def read_clocks() -> tuple[float, float]:
        times = os.times()
        return time.perf_counter(), times.user + times.system + times.children_user + times.children_system

    wall_start, cpu_start = read_clocks()
    function()
    return {"wall": read_clocks()[0] - wall_start, "CPU": read_clocks()[1] - cpu_start}


if __name__ == "__main__":
    main()
