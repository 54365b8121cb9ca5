"""The external benchmark's three experiments. Each has one job for each family and held-out seed."""

from collections.abc import Callable, Iterator
from typing import Any

from tasklib_benchmarks.experiments.base import (
    Experiment,
    JobBatch,
    JobOutputs,
    build_job_grid,
    list_outputs_by_group,
    stack_outputs,
)
from tasklib_benchmarks.experiments.context import ExperimentContext
from tasklib_benchmarks.experiments.external.convergence import ConvergenceResult
from tasklib_benchmarks.experiments.external.coverage import CoverageResults, build_coverage_report, forecast_target
from tasklib_benchmarks.experiments.external.families import FAMILIES, QUICK_FAMILIES, list_held_out_seeds
from tasklib_benchmarks.experiments.external.ranking import RankingResults, run_ranking_trial
from tasklib_benchmarks.experiments.external.ranking_report import build_ranking_report
from tasklib_benchmarks.experiments.external.ranking_trial import MAX_RUN_COUNT
from tasklib_benchmarks.experiments.external.sample_efficiency import build_sample_efficiency_report, measure_agents
from tasklib_benchmarks.reporting.document import Section

_QUICK_MAX_RUN_COUNT = 16
_PROBE_LENGTHS, _QUICK_PROBE_LENGTHS = (20, 200, 2000), (200,)


class ExternalSampleEfficiencyExperiment(Experiment[dict[str, Any]]):
    def build_jobs(self, context: ExperimentContext, outputs: JobOutputs) -> Iterator[JobBatch]:
        yield _build_family_jobs(context, "sample efficiency", measure_agents)

    def summarize_results(self, context: ExperimentContext, outputs: JobOutputs) -> dict[str, Any]:
        runs_by_family = {
            family: {
                agent: {key: [run[key] for run in runs] for key in ConvergenceResult._fields}
                for agent, runs in stack_outputs(outputs_by_seed).items()
            }
            for family, outputs_by_seed in outputs.items()
        }
        return {"seeds": _list_seeds(context), "races": runs_by_family}

    def build_report(self, results: dict[str, Any]) -> Section:
        return build_sample_efficiency_report(results)


class ExternalRankingExperiment(Experiment[RankingResults]):
    def build_jobs(self, context: ExperimentContext, outputs: JobOutputs) -> Iterator[JobBatch]:
        max_run_count = _QUICK_MAX_RUN_COUNT if context.quick else MAX_RUN_COUNT
        yield _build_family_jobs(context, "ranking", run_ranking_trial, max_run_count=max_run_count)

    def summarize_results(self, context: ExperimentContext, outputs: JobOutputs) -> RankingResults:
        return list_outputs_by_group(outputs)

    def build_report(self, results: RankingResults) -> Section:
        return build_ranking_report(results)


class ExternalCoverageExperiment(Experiment[CoverageResults]):
    def build_jobs(self, context: ExperimentContext, outputs: JobOutputs) -> Iterator[JobBatch]:
        lengths = _QUICK_PROBE_LENGTHS if context.quick else _PROBE_LENGTHS
        yield _build_family_jobs(context, "coverage", forecast_target, lengths=lengths)

    def summarize_results(self, context: ExperimentContext, outputs: JobOutputs) -> CoverageResults:
        return list_outputs_by_group(outputs)

    def build_report(self, results: CoverageResults) -> Section:
        return build_coverage_report(results)


def _list_seeds(context: ExperimentContext) -> list[int]:
    return list_held_out_seeds(context.seed, 1 if context.quick else context.scale.seed_count)


def _build_family_jobs(
    context: ExperimentContext, title: str, function: Callable[..., object], **shared_arguments: Any
) -> JobBatch:
    families = QUICK_FAMILIES if context.quick else list(FAMILIES)
    return build_job_grid(
        f"field: {title}", function, {"family": families, "seed": _list_seeds(context)}, **shared_arguments
    )
