"""The MiniGrid experiment's grids of tasks and seeds."""

from collections.abc import Iterator

from tasklib_benchmarks.experiments.base import Experiment, JobBatch, JobOutputs, build_job_grid, list_outputs_by_group
from tasklib_benchmarks.experiments.context import ExperimentContext
from tasklib_benchmarks.experiments.objects import minigrid_trials
from tasklib_benchmarks.experiments.objects.minigrid_report import build_minigrid_report
from tasklib_benchmarks.experiments.objects.minigrid_tasks import FULL_SCALE, QUICK_SCALE, SOURCE_TASK
from tasklib_benchmarks.experiments.objects.minigrid_trials import BOARDS, MiniGridResults
from tasklib_benchmarks.experiments.objects.rollouts import make_minigrid
from tasklib_benchmarks.reporting.document import Section
from tasklib_envs.extras import require_extra


class MiniGridExperiment(Experiment[MiniGridResults]):
    def build_jobs(self, context: ExperimentContext, outputs: JobOutputs) -> Iterator[JobBatch]:
        make_minigrid(SOURCE_TASK)  # report a missing extra once, before any job starts
        with require_extra("sb3"):
            import stable_baselines3  # noqa: F401
        scale = QUICK_SCALE if context.quick else FULL_SCALE
        seeds = context.spawn_seeds("minigrid", scale.seed_count)
        seed_axis = {
            seed: {"seed": seed, "has_matrix": index < scale.matrix_seed_count} for index, seed in enumerate(seeds)
        }
        yield build_job_grid(
            "minigrid: transfer between families",
            minigrid_trials.run_transfers,
            {"seed": seed_axis},
            prefix=("transfers",),
            scale=scale,
        )
        for title, function, names, seed_count in (
            ("extra tasks", minigrid_trials.run_extra_task, scale.extra_tasks, scale.extra_seed_count),
            ("boards", minigrid_trials.run_board_task, list(BOARDS), scale.seed_count),
            ("learning curves", minigrid_trials.record_learning_curve, scale.curve_tasks, scale.seed_count),
            ("PPO", minigrid_trials.record_ppo_curve, scale.curve_tasks, scale.ppo_seed_count),
        ):
            yield build_job_grid(
                f"minigrid: {title}",
                function,
                {"name": names, "seed": seeds[:seed_count]},
                prefix=(title,),
                scale=scale,
            )

    def summarize_results(self, context: ExperimentContext, outputs: JobOutputs) -> MiniGridResults:
        return {
            "is_quick": context.quick,
            "transfers": list(outputs["transfers"].values()),
            "further": list_outputs_by_group(outputs["extra tasks"]),
            "boards": list_outputs_by_group(outputs["boards"]),
            "curves": list_outputs_by_group(outputs["learning curves"]),
            "ppo_curves": list_outputs_by_group(outputs["PPO"]),
        }

    def build_report(self, results: MiniGridResults) -> Section:
        return build_minigrid_report(results)
