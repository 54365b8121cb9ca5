"""Ordering tasks so that each follows one that transfers to it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from tasklib_benchmarks.execution.runner import Runner
from tasklib_benchmarks.source_selection.probes import Probe, can_be_probed, forecast_value_gaps
from tasklib_benchmarks.specs.task_parameters import extract_task_parameters, scale_to_unit_range
from tasklib_envs import Task
from tasklib_envs.arrays import Array

MAX_TASKS = 500
PROBES_PER_RUN = 50  # By default, a probe takes the steps of one run divided by this.
_START_TASK_COUNT = 10
_TOLERANCE = 1e-9


class Curriculum(NamedTuple):
    """The tasks in order, and each task's probe. `probes` is empty if the order needed none."""

    tasks: list[Task]
    probes: list[Probe]


def order_tasks(tasks: Sequence[Task], steps: int, probe: int, seed: int, runner: Runner) -> Curriculum:
    """Order `tasks` by their parameters, or by a forecast from probes if they have none or `probe` is positive."""
    if len(tasks) > MAX_TASKS:
        raise ValueError(f"the automatic order takes at most {MAX_TASKS} tasks, not {len(tasks):,}")
    if probe >= steps:
        raise ValueError(f"probe must be fewer than the {steps:,} steps of a run, since it counts toward them")
    if len(tasks) == 1:
        return Curriculum(list(tasks), [])
    tasks = sorted(tasks, key=lambda task: task.name)
    if not probe and (parameters := extract_task_parameters(tasks)) is not None:
        contexts = scale_to_unit_range(parameters.values)
        return Curriculum([tasks[index] for index in find_cheapest_path(cdist(contexts, contexts))], [])
    if unsupported_names := [task.name for task in tasks if not can_be_probed(task)]:
        raise ValueError(
            f"the automatic order needs tasks that differ only in numeric parameters, or that can be probed. "
            f"{unsupported_names[0]} cannot be, since its observations or actions are not finite"
        )
    probe_steps = probe or max(steps // PROBES_PER_RUN, 1)
    probes = [Probe.from_root_seed(task, probe_steps, seed) for task in tasks]
    order = find_cheapest_path(forecast_value_gaps(runner, probes))
    return Curriculum([tasks[index] for index in order], [probes[index] for index in order])


def find_cheapest_path(costs: Array) -> list[int]:
    """Find a low-cost path through all tasks by local search. `costs[a, b]` is the cost of b following a."""
    start_tasks = np.argsort(-costs.mean(axis=0), kind="stable")[
        :_START_TASK_COUNT
    ]  # These tasks have the highest mean incoming cost.
    paths = [_optimize_path(_build_nearest_neighbor_path(costs, start), costs) for start in start_tasks.tolist()]
    return min(paths, key=lambda path: costs[path[:-1], path[1:]].sum())


def _build_nearest_neighbor_path(costs: Array, start: int) -> list[int]:
    path, unvisited = [start], [task for task in range(len(costs)) if task != start]
    while unvisited:
        path.append(unvisited.pop(int(costs[path[-1], unvisited].argmin())))
    return path


def _optimize_path(path: list[int], costs: Array) -> list[int]:
    """Apply the best 2-opt or relocation move until neither reduces the cost of `path`."""
    padded = np.pad(costs, (0, 1))  # A dummy task with zero costs is at both ends.
    tour = np.array([len(costs), *path, len(costs)])
    while True:
        saving, new_tour = max(
            _find_best_reversal(tour, padded), _find_best_relocation(tour, padded), key=lambda candidate: candidate[0]
        )
        if saving <= _TOLERANCE * np.abs(costs).max():
            return [int(task) for task in tour[1:-1]]
        tour = new_tour


def _find_best_reversal(tour: Array, costs: Array) -> tuple[float, Array]:
    """Return the largest saving from reversing one segment (a 2-opt move), and the resulting tour."""
    edge_costs = costs[tour[:-1], tour[1:]]
    reversal_savings = np.append(0, np.cumsum(edge_costs - costs[tour[1:], tour[:-1]]))
    start, end = np.add(np.triu_indices(len(tour) - 2), 1)
    new_edge_costs = costs[tour[start - 1], tour[end]] + costs[tour[start], tour[end + 1]]
    savings = edge_costs[start - 1] + edge_costs[end] - new_edge_costs + reversal_savings[end] - reversal_savings[start]
    best, new_tour = savings.argmax(), tour.copy()
    new_tour[start[best] : end[best] + 1] = tour[start[best] : end[best] + 1][::-1]
    return float(savings[best]), new_tour


def _find_best_relocation(tour: Array, costs: Array) -> tuple[float, Array]:
    """Return the largest saving from relocating one task, and the resulting tour."""
    edge_costs, moved = costs[tour[:-1], tour[1:]], tour[1:-1, None]
    removal_savings = edge_costs[:-1] + edge_costs[1:] - costs[tour[:-2], tour[2:]]
    savings = removal_savings[:, None] - (costs[tour[:-1], moved] + costs[moved, tour[1:]] - edge_costs)
    savings[(moved == tour[:-1]) | (moved == tour[1:])] = -np.inf  # These moves leave the tour unchanged.
    position, edge = np.unravel_index(savings.argmax(), savings.shape)
    new_tour = np.insert(tour, edge + 1, tour[position + 1])
    old_position = position + 2 if edge <= position else position + 1  # An earlier insertion shifts the index.
    return float(savings[position, edge]), np.delete(new_tour, old_position)
