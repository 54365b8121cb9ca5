"""Measuring d_T, the cost of learning a target after transfer from each source."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypedDict

import numpy as np

from tasklib_agents import TRANSFER_METHODS, QLearning
from tasklib_agents.warm_start.cost import compute_required_goal_rate
from tasklib_benchmarks.evaluation.metrics import transfer_distance
from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.experiments.base import JobBatch, JobOutputs, JobPath, build_job_grid
from tasklib_benchmarks.experiments.context import PAPER_LEARNER_SETTINGS, ExperimentContext, ExperimentScale
from tasklib_benchmarks.specs.plugins import Plugin, bind_params, resolve_plugin
from tasklib_envs import Task, suite
from tasklib_envs.arrays import Array
from tasklib_similarity import TaskLibrary


@dataclass(frozen=True)
class TransferProblem:
    """Sources, a target, and the settings of d_T between them.

    Attributes:
        criterion: "time" or "reward", the `by` of `transfer_distance`.
    """

    name: str
    sources: Sequence[Task]
    target: Task
    criterion: str
    scale: ExperimentScale
    learner_settings: Mapping[str, float] = field(default_factory=lambda: PAPER_LEARNER_SETTINGS)

    @classmethod
    def from_suite(cls, name: str, scale: ExperimentScale, **params: object) -> Self:
        """Take a suite's library tasks and its first target, and add `params` to each task's parameters."""
        tasks = suite(name, size=scale.grid_size)
        *sources, target = (replace(task, params=task.params | params) for task in (*tasks.library, tasks.targets[0]))
        return cls(name, sources, target, "reward" if name == "expanding-obstacle" else "time", scale)

    def train_sources(self, context: ExperimentContext) -> FileSet:
        return context.train_library(self.name, self.sources, self.scale.full_steps, self.learner_settings)


class CostsBySeed(TypedDict):
    costs: list[float]
    censored: list[bool]


class CostsBySource(TypedDict):
    """d_T by source and seed, and from scratch."""

    costs: list[list[float]]
    censored: list[list[bool]]
    scratch: CostsBySeed


def build_transfer_cost_jobs(
    context: ExperimentContext, problem: TransferProblem, method: str | Plugin, prefix: JobPath
) -> JobBatch:
    """Build a d_T job for each source, and a last one for learning from scratch. All have the same seeds."""
    plugin = resolve_plugin("transfer method", method, TRANSFER_METHODS)
    return build_job_grid(
        f"{problem.name}: d_T under {plugin.label} transfer",
        _measure_transfer_costs,
        {"source_name": [*(task.name for task in problem.sources), None]},
        prefix=(*prefix, plugin.label),
        target=problem.target,
        library=problem.train_sources(context),
        criterion=problem.criterion,
        learner_settings=dict(problem.learner_settings),
        method=plugin,
        seeds=context.spawn_seeds("transfer", problem.scale.transfer_seed_count),
        options=compute_transfer_options(problem.target, problem.criterion, problem.scale, problem.learner_settings),
    )


def summarize_transfer_costs(outputs: JobOutputs) -> dict[str, CostsBySource]:
    """Return d_T by transfer method, from the outputs under the `prefix` of `build_transfer_cost_jobs`."""
    costs_by_method: dict[str, CostsBySource] = {}
    for method, outputs_by_source in outputs.items():
        *sources, scratch = outputs_by_source.values()
        costs_by_method[method] = {
            "costs": [source["costs"] for source in sources],
            "censored": [source["censored"] for source in sources],
            "scratch": {"costs": scratch["costs"], "censored": scratch["censored"]},
        }
    return costs_by_method


def compute_mean_costs(costs: CostsBySource) -> Array:
    return np.asarray(np.mean(costs["costs"], axis=1))


def compute_transfer_options(
    target: Task, criterion: str, scale: ExperimentScale, learner_settings: Mapping[str, float]
) -> dict[str, Any]:
    """Compute the keyword arguments of `transfer_distance` for `target`."""
    if criterion == "reward":
        return {"window": scale.reward_window}
    rate = compute_required_goal_rate(target.make(), learner_settings["gamma"], learner_settings["epsilon"])
    return {"window": scale.goal_window, "cap": scale.max_steps, "rate": rate}


def _measure_transfer_costs(
    target: Task,
    library: FileSet,
    source_name: str | None,
    criterion: str,
    learner_settings: dict[str, Any],
    method: Plugin,
    seeds: list[int],
    options: dict[str, Any],
) -> CostsBySeed:
    source = None if source_name is None else TaskLibrary(library.local_directory)[source_name]
    learner, transfer = partial(QLearning, **learner_settings), bind_params(method)
    costs = [
        transfer_distance(target.make(), source, criterion, learner=learner, method=transfer, seed=seed, **options)
        for seed in seeds
    ]
    return {"costs": [cost.value for cost in costs], "censored": [cost.censored for cost in costs]}
