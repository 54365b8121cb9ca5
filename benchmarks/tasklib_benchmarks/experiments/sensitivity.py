"""The sensitivity of Table I to the discount factor, the slip probability and the choice of target."""

from collections.abc import Iterator
from dataclasses import replace

from tasklib_benchmarks.experiments import table_one
from tasklib_benchmarks.experiments.base import Experiment, JobBatch, JobOutputs
from tasklib_benchmarks.experiments.context import PAPER_LEARNER_SETTINGS, ExperimentContext
from tasklib_benchmarks.experiments.transfer_costs import TransferProblem
from tasklib_benchmarks.reporting.document import Section

_QUICK_SOURCE_COUNT = 3

type SensitivityResults = dict[str, table_one.TableOneResults]  # by variant


class SensitivityExperiment(Experiment[SensitivityResults]):
    def build_jobs(self, context: ExperimentContext, outputs: JobOutputs) -> Iterator[JobBatch]:
        for label, problem in _build_variants(context).items():
            yield from table_one.build_problem_jobs(context, problem, prefix=(label,))

    def summarize_results(self, context: ExperimentContext, outputs: JobOutputs) -> SensitivityResults:
        variants = _build_variants(context)
        return {label: table_one.summarize_problem(problem, outputs[label]) for label, problem in variants.items()}

    def build_report(self, results: SensitivityResults) -> Section:
        rows = {label: (variant_results, "direct") for label, variant_results in results.items()}
        text = "Each row changes one setting, and retrains every task. Marked cells differ from the paper's table."
        return Section("Sensitivity", text, [table_one.build_table("Table I under other settings", rows)])


def _build_variants(context: ExperimentContext) -> dict[str, TransferProblem]:
    def build_problem(name: str, **params: object) -> TransferProblem:
        problem = TransferProblem.from_suite(name, context.scale, **params)
        return replace(problem, sources=context.truncate_if_quick(problem.sources, _QUICK_SOURCE_COUNT))

    variants = {}
    for name in table_one.PAPER_TICKS:
        problem = variants[f"{name}, as in Table I"] = build_problem(name)
        for gamma in (0.95, 0.99):
            settings = PAPER_LEARNER_SETTINGS | {"gamma": gamma}
            variants[f"{name}, γ = {gamma}"] = replace(problem, learner_settings=settings)
        for slip in (0.0, 0.2):
            variants[f"{name}, slip = {slip}"] = build_problem(name, slip=slip)
        for target in (problem.sources[len(problem.sources) // 2], problem.sources[-1]):
            sources = [*(task for task in problem.sources if task != target), problem.target]
            variants[f"{name}, target {target.name}"] = replace(problem, sources=sources, target=target)
    return variants
