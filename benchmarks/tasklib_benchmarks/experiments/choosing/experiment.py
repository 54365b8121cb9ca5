"""The grids of the experiment on source selection, pruning and curricula. Seeds below 100 were used for tuning."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from tasklib_benchmarks.experiments.base import Experiment, JobBatch, JobOutputs, build_job_grid, stack_outputs
from tasklib_benchmarks.experiments.choosing.families import CONTINUOUS_FAMILIES, TABULAR_FAMILIES
from tasklib_benchmarks.experiments.choosing.report import (
    AUTOMATIC_ORDERS,
    CURRICULUM_TASK_COUNT,
    build_selection_report,
)
from tasklib_benchmarks.experiments.choosing.trials import run_lifelong_trial, run_selection_trial
from tasklib_benchmarks.experiments.context import ExperimentContext
from tasklib_benchmarks.experiments.external.families import list_held_out_seeds
from tasklib_benchmarks.reporting.document import Section
from tasklib_benchmarks.source_selection.curriculum import PROBES_PER_RUN, order_tasks

_TASK_COUNT, _SEED_COUNT = 100, 8
_QUICK_TASK_COUNT, _QUICK_ORDER_COUNT, _QUICK_FAMILIES = 20, 3, ("barrier", "mountain-car")
_CURRICULUM_SEED_COUNT, _RANDOM_ORDER_COUNT = 4, 20
_STEPS_PER_TASK = {"office": 100_000, "room": 200_000, "barrier": 20_000}


class SourceSelectionExperiment(Experiment[dict[str, Any]]):
    def build_jobs(self, context: ExperimentContext, outputs: JobOutputs) -> Iterator[JobBatch]:
        families = _QUICK_FAMILIES if context.quick else [*TABULAR_FAMILIES, *CONTINUOUS_FAMILIES]
        yield build_job_grid(
            "choosing: whole matrices",
            run_selection_trial,
            {"family": families, "seed": _list_seeds(context, _SEED_COUNT)},
            prefix=("selection",),
            n_tasks=_get_task_count(context),
        )
        for family, seed in product(families, _list_seeds(context, _CURRICULUM_SEED_COUNT)):
            if family in _STEPS_PER_TASK:
                yield _build_curriculum_jobs(context, family, seed)

    def summarize_results(self, context: ExperimentContext, outputs: JobOutputs) -> dict[str, Any]:
        gap_fractions = [
            {"family": family, "seed": seed, **output}
            for family, outputs_by_seed in outputs["selection"].items()
            for seed, output in outputs_by_seed.items()
        ]
        orders = [
            _summarize_curricula(family, outputs_by_order)
            for family, outputs_by_seed in outputs["curricula"].items()
            for outputs_by_order in outputs_by_seed.values()
        ]
        return {"tasks": _get_task_count(context), "shares": gap_fractions, "orders": orders}

    def build_report(self, results: dict[str, Any]) -> Section:
        return build_selection_report(results)


def _get_task_count(context: ExperimentContext) -> int:
    return _QUICK_TASK_COUNT if context.quick else _TASK_COUNT


def _list_seeds(context: ExperimentContext, count: int) -> Sequence[int]:
    return context.truncate_if_quick(list_held_out_seeds(context.seed, count), 1)


def _build_curriculum_jobs(context: ExperimentContext, family: str, seed: int) -> JobBatch:
    """Build a lifelong job for each of `AUTOMATIC_ORDERS`, and then for each random order."""
    tasks, steps = TABULAR_FAMILIES[family](CURRICULUM_TASK_COUNT, seed), _STEPS_PER_TASK[family]
    orders = [
        order_tasks(tasks, steps, probe_steps, seed, context.runner) for probe_steps in (0, steps // PROBES_PER_RUN)
    ]
    rng = np.random.default_rng(seed)
    for _ in range(_QUICK_ORDER_COUNT if context.quick else _RANDOM_ORDER_COUNT):
        orders.append(orders[0]._replace(tasks=[tasks[index] for index in rng.permutation(len(tasks))]))
    axis = {index: {"tasks": order.tasks, "probes": order.probes} for index, order in enumerate(orders)}
    return build_job_grid(
        f"choosing: orders in {family}",
        run_lifelong_trial,
        {"order": axis},
        prefix=("curricula", family, seed),
        steps=steps,
        seed=seed,
    )


def _summarize_curricula(family: str, outputs_by_order: JobOutputs) -> dict[str, Any]:
    columns = stack_outputs(outputs_by_order)
    return {
        "family": family,
        **dict(zip(AUTOMATIC_ORDERS, columns["steps"], strict=False)),
        "random": columns["steps"][len(AUTOMATIC_ORDERS) :],
        "censored": columns["censored"],
    }
