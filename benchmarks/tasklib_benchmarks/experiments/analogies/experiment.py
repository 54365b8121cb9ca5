"""The analogy experiment's grids of map families and seeds."""

from collections.abc import Iterator

from tasklib_benchmarks.execution.jobs import Job
from tasklib_benchmarks.experiments.analogies.report import build_analogy_report
from tasklib_benchmarks.experiments.analogies.trials import (
    TAXI,
    AnalogyResults,
    Columns,
    build_mapping_example,
    identify_original_task,
    measure_transformed_targets,
)
from tasklib_benchmarks.experiments.base import Experiment, JobBatch, JobOutputs, build_job_grid, stack_outputs
from tasklib_benchmarks.experiments.context import ExperimentContext
from tasklib_benchmarks.experiments.external.families import list_held_out_seeds
from tasklib_benchmarks.reporting.document import Section
from tasklib_envs.suites.transformed_suites import MAP_FAMILIES

_QUICK_FAMILIES = ("simple-grid", "dry-lake")


class AnalogyExperiment(Experiment[AnalogyResults]):
    def build_jobs(self, context: ExperimentContext, outputs: JobOutputs) -> Iterator[JobBatch]:
        families, seeds = _QUICK_FAMILIES if context.quick else list(MAP_FAMILIES), _list_seeds(context)
        yield build_job_grid(
            "analogy: learning", measure_transformed_targets, {"family": families, "seed": seeds}, prefix=("learning",)
        )
        yield build_job_grid(
            "analogy: relabelled tasks",
            identify_original_task,
            {"family": [*families, TAXI], "seed": seeds},
            prefix=("relabelled",),
        )
        yield JobBatch("analogy: example", {("example",): Job(build_mapping_example, seed=seeds[0])})

    def summarize_results(self, context: ExperimentContext, outputs: JobOutputs) -> AnalogyResults:
        def stack_runs(key: str) -> dict[str, Columns]:
            return {
                family: {label: [run[key] for run in runs] for label, runs in stack_outputs(outputs_by_seed).items()}
                for family, outputs_by_seed in outputs["learning"].items()
            }

        return AnalogyResults(
            seeds=_list_seeds(context),
            steps=stack_runs("steps"),
            censored=stack_runs("censored"),
            renumbered={family: stack_outputs(runs) for family, runs in outputs["relabelled"].items()},
            example=outputs["example"],
        )

    def build_report(self, results: AnalogyResults) -> Section:
        return build_analogy_report(results)


def _list_seeds(context: ExperimentContext) -> list[int]:
    return list_held_out_seeds(context.seed, 1 if context.quick else context.scale.seed_count)
