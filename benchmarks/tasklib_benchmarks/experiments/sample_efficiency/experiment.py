"""The sample-efficiency benchmark's grids: every baseline, unhelpful libraries, and every other suite."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.experiments.base import Experiment, JobBatch, JobOutputs, build_job_grid, stack_outputs
from tasklib_benchmarks.experiments.baselines import BASELINES
from tasklib_benchmarks.experiments.context import ExperimentContext
from tasklib_benchmarks.experiments.sample_efficiency.report import (
    LIBRARY_AGENT,
    AgentRuns,
    SampleEfficiencyResults,
    build_benchmark_report,
)
from tasklib_benchmarks.experiments.sample_efficiency.trials import (
    FAMILIES,
    MAX_SLOWDOWN,
    QUICK_SOURCE_COUNT,
    build_target_axis,
    get_benchmark_scale,
    list_source_tasks,
    measure_convergence,
    sample_held_out_targets,
    train_benchmark_library,
)
from tasklib_benchmarks.reporting.document import Section
from tasklib_envs import SUITES, Task, suite
from tasklib_envs.suites import physics, transformed_suites

_STRICT_SLOWDOWN = 1.1  # a second convergence criterion, measured only for LibraryAgent
_SEED_PURPOSE = "race"
_OTHER_SUITES = sorted(SUITES.keys() - FAMILIES - transformed_suites.SUITES.keys() - physics.SUITES.keys())
_SMALL_SUITES, _SMALL_SUITE_STEPS = ("sticky-room", "four-rooms", "mazes"), 100_000
_QUICK_SUITES = ("expanding-obstacle", "four-rooms")
# A quick run censors the unhelpful libraries and the other suites early, since they would dominate its time.
_QUICK_SECONDARY_MAX_STEPS = 12_000


class SampleEfficiencyExperiment(Experiment[SampleEfficiencyResults]):
    def build_jobs(self, context: ExperimentContext, outputs: JobOutputs) -> Iterator[JobBatch]:
        targets = {
            family: sample_held_out_targets(context, family, _SEED_PURPOSE, get_benchmark_scale(context).seed_count)
            for family in FAMILIES
        }
        for family in FAMILIES:
            library = train_benchmark_library(context, family)
            for agent in BASELINES:
                yield _build_agent_jobs(context, (family, agent), agent, targets[family], library)
        misleading_library = _train_misleading_library(context)
        libraries = {"empty": None, "misleading": misleading_library}
        if not context.quick:  # permuted sources take tens of seconds even in a run of 1,000 steps
            libraries["unrelated"] = misleading_library
        for kind, files in libraries.items():
            yield _build_agent_jobs(
                context,
                ("library", kind),
                LIBRARY_AGENT,
                targets[FAMILIES[0]],
                files,
                should_permute_states=kind == "unrelated",
            )
        for name in _QUICK_SUITES if context.quick else _OTHER_SUITES:
            yield _build_suite_jobs(context, name)

    def summarize_results(self, context: ExperimentContext, outputs: JobOutputs) -> SampleEfficiencyResults:
        runs = {
            group: {label: _stack_runs(runs) for label, runs in by_label.items()} for group, by_label in outputs.items()
        }
        return SampleEfficiencyResults(
            races={family: runs[family] for family in FAMILIES},
            library_steps={
                family: [len(list_source_tasks(context, family)), get_benchmark_scale(context).full_steps]
                for family in FAMILIES
            },
            settings={name: baseline.settings for name, baseline in BASELINES.items()},
            libraries=runs["library"],
            suites={family: runs[family][LIBRARY_AGENT] for family in FAMILIES} | runs["suite"],
        )

    def build_report(self, results: SampleEfficiencyResults) -> Section:
        return build_benchmark_report(results)


def _build_agent_jobs(
    context: ExperimentContext,
    prefix: tuple[str, str],
    agent: str,
    targets: Sequence[tuple[Task, int]],
    library: FileSet | None,
    should_permute_states: bool = False,
) -> JobBatch:
    is_censored_early = context.quick and prefix[0] not in FAMILIES
    return build_job_grid(
        ": ".join(prefix),
        measure_convergence,
        {"target": build_target_axis(targets)},
        prefix=prefix,
        settings=BASELINES[agent].settings,
        source_selection=BASELINES[agent].source_selection,
        library=library,
        max_steps=_QUICK_SECONDARY_MAX_STEPS if is_censored_early else get_benchmark_scale(context).max_steps,
        slowdowns=[MAX_SLOWDOWN, _STRICT_SLOWDOWN] if agent == LIBRARY_AGENT else [MAX_SLOWDOWN],
        should_permute_states=should_permute_states,
    )


def _build_suite_jobs(context: ExperimentContext, name: str) -> JobBatch:
    """Build LibraryAgent's jobs on the suite `name`. The seeds cycle through the suite's targets."""
    tasks = suite(name) if name in _SMALL_SUITES else suite(name, size=get_benchmark_scale(context).grid_size)
    sources = context.truncate_if_quick(tasks.library, QUICK_SOURCE_COUNT)
    if name in _SMALL_SUITES:
        library = context.train_library(name, sources, _SMALL_SUITE_STEPS, {}, "prioritized-sweeping")
    else:
        library = context.train_library(name, sources, get_benchmark_scale(context).full_steps)
    seeds = context.spawn_seeds(_SEED_PURPOSE, get_benchmark_scale(context).seed_count)
    return _build_agent_jobs(context, ("suite", name), LIBRARY_AGENT, list(zip(cycle(tasks.targets), seeds)), library)


def _train_misleading_library(context: ExperimentContext) -> FileSet:
    """Train sources that have their goals in one corner, and two long walls that the targets lack."""
    size = get_benchmark_scale(context).grid_size
    template = suite("moving-goal", size=size)[0]
    walls = [[size // 3, 0, 1, size * 3 // 4], [2 * size // 3, size // 4, 1, size - size // 4]]
    tasks = [
        replace(template, name=f"corner-{x}", params=template.params | {"goals": [[x, size - 2]], "obstacles": walls})
        for x in range(1, 5)
    ]
    return context.train_library("misleading", tasks, get_benchmark_scale(context).full_steps)


def _stack_runs(outputs: JobOutputs) -> AgentRuns:
    columns = stack_outputs(outputs)
    return AgentRuns(steps=np.transpose(columns["steps"]), censored=np.transpose(columns["censored"]))
