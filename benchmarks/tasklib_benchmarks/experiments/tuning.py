"""The grid search behind the baselines' hyperparameters, on targets and seeds that no other experiment uses."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import TypedDict

import numpy as np
from scipy.stats import gmean

from tasklib_benchmarks.experiments.base import Experiment, JobBatch, JobOutputs, build_job_grid
from tasklib_benchmarks.experiments.baselines import (
    BASELINES,
    STICKY_ROOM_BASELINES,
    STICKY_ROOM_SEARCH_SPACE,
    AgentSettings,
    describe_settings,
)
from tasklib_benchmarks.experiments.context import ExperimentContext
from tasklib_benchmarks.experiments.sample_efficiency.trials import (
    FAMILIES,
    MAX_SLOWDOWN,
    build_target_axis,
    get_benchmark_scale,
    measure_convergence,
    sample_held_out_targets,
    train_benchmark_library,
)
from tasklib_benchmarks.experiments.sticky_room import get_sequence_options, run_sequence
from tasklib_benchmarks.reporting.document import Section, Table
from tasklib_envs.arrays import Array

_SEED_COUNT, _QUICK_SETTING_COUNT = 3, 2
_MIN_COST = 100  # costs are clipped to this, so that one outlier cannot dominate a geometric mean
_TUNED_BASELINES = {name: baseline for name, baseline in BASELINES.items() if baseline.search_space}


class SearchResults(TypedDict):
    searched: Sequence[AgentSettings]
    used: AgentSettings
    costs: Array  # [settings, runs]


class TuningExperiment(Experiment[dict[str, SearchResults]]):
    def build_jobs(self, context: ExperimentContext, outputs: JobOutputs) -> Iterator[JobBatch]:
        seed_count = 1 if context.quick else _SEED_COUNT
        yield build_job_grid(
            "tuning: sweeping in Sticky Room",
            run_sequence,
            {
                "settings": _build_settings_axis(context, STICKY_ROOM_SEARCH_SPACE, "agent"),
                "seed": context.spawn_seeds("tuning", seed_count),
            },
            prefix=("sticky-room",),
            **get_sequence_options(context),
        )
        for (name, baseline), family in product(_TUNED_BASELINES.items(), FAMILIES):
            targets = build_target_axis(sample_held_out_targets(context, family, "tuning", seed_count))
            yield build_job_grid(
                f"tuning: {name} on {family}",
                measure_convergence,
                {"target": targets, "settings": _build_settings_axis(context, baseline.search_space, "settings")},
                prefix=(name, family),
                source_selection=baseline.source_selection,
                library=train_benchmark_library(context, family),
                max_steps=get_benchmark_scale(context).max_steps,
                slowdowns=[MAX_SLOWDOWN],
            )

    def summarize_results(self, context: ExperimentContext, outputs: JobOutputs) -> dict[str, SearchResults]:
        results = {}
        for metric, settings in STICKY_ROOM_BASELINES.items():  # the same runs measure both metrics
            costs = [[np.mean(run[metric]) for run in runs.values()] for runs in outputs["sticky-room"].values()]
            results[f"Sweeping in Sticky Room, {metric}"] = SearchResults(
                searched=_truncate_search_space(context, STICKY_ROOM_SEARCH_SPACE), used=settings, costs=np.array(costs)
            )
        for name, baseline in _TUNED_BASELINES.items():
            steps = [
                [
                    get_benchmark_scale(context).max_steps if run["censored"][0] else run["steps"][0]
                    for run in runs.values()
                ]
                for family in FAMILIES
                for runs in outputs[name][family].values()
            ]
            results[name] = SearchResults(
                searched=_truncate_search_space(context, baseline.search_space),
                used=baseline.settings,
                costs=np.transpose(steps),
            )
        return results

    def build_report(self, results: dict[str, SearchResults]) -> Section:
        tables = []
        for name, search in results.items():
            scores, rows = gmean(np.maximum(search["costs"], _MIN_COST), axis=1), []
            for index in np.argsort(scores, kind="stable"):
                settings = search["searched"][index]
                status = "in use" if settings == search["used"] else ""
                rows.append([describe_settings(settings), f"{scores[index]:,.0f}", status])
            tables.append(Table(name, ["Settings", "Score", ""], rows))
        text = "Lower is better: the geometric mean of the steps to converge, or of the regret."
        return Section("Tuning", text, tables)


def _truncate_search_space(
    context: ExperimentContext, search_space: Sequence[AgentSettings]
) -> Sequence[AgentSettings]:
    return context.truncate_if_quick(search_space, _QUICK_SETTING_COUNT)


def _build_settings_axis(
    context: ExperimentContext, search_space: Sequence[AgentSettings], parameter: str
) -> dict[int, dict[str, AgentSettings]]:
    """Return a grid axis that passes each point of `search_space` as the argument `parameter`."""
    return {
        index: {parameter: settings} for index, settings in enumerate(_truncate_search_space(context, search_space))
    }
