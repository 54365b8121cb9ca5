"""The physics experiment's grids: training the sources, then ranking and reusing them on each target."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.experiments.base import Experiment, JobBatch, JobOutputs, build_job_grid, stack_outputs
from tasklib_benchmarks.experiments.context import ExperimentContext
from tasklib_benchmarks.experiments.physics import trials
from tasklib_benchmarks.experiments.physics.report import PhysicsResults, build_physics_report
from tasklib_benchmarks.experiments.physics.trials import PhysicsScale
from tasklib_benchmarks.reporting.document import Section
from tasklib_envs import Suite, Task, suite
from tasklib_envs.extras import require_extra
from tasklib_envs.suites.physics import FAMILIES
from tasklib_similarity import TaskLibrary

_QUICK_SCALE = PhysicsScale(
    source_steps=300,
    ground_truth_episodes=20,
    checkpoint_episodes=5,
    final_episodes=5,
    checkpoints=(12,),
    extra_checkpoints=(),
    other_probe_lengths=(20,),
    is_quick=True,
)
_QUICK_SUITE_OPTIONS = {"n_library": 3, "n_inside": 1, "n_outside": 1}
_FIRST_SOURCE_SEED, _FIRST_TARGET_SEED, _SEEDS_PER_ROOT_SEED = 1000, 2000, 10_000
_SOURCE_TASK_EPISODES = 100


@dataclass(frozen=True)
class PhysicsExperiment(Experiment[PhysicsResults]):
    """With `includes_zoo`, a stable-baselines3 agent is also trained on every target, which takes hours."""

    includes_zoo: bool = False

    def build_jobs(self, context: ExperimentContext, outputs: JobOutputs) -> Iterator[JobBatch]:
        with require_extra("sb3"):
            import stable_baselines3  # noqa: F401
        for family, tasks in _build_suites(context).items():
            sources = _build_task_axis(context, tasks.library, "task", _FIRST_SOURCE_SEED)
            yield _build_stage_jobs(
                family, "training sources", trials.train_source, sources, family=family, scale=_get_scale(context)
            )
            library = TaskLibrary(
                context.library_directory / f"{family}-{'quick' if context.quick else 'full'}-{context.seed}"
            )
            for name, state in outputs[family].pop("training sources").items():
                library.replace(name, state)
            yield from self._build_target_jobs(context, outputs, family, tasks, FileSet.from_library(library.path))
            _delete_library(library, tasks.library)

    def summarize_results(self, context: ExperimentContext, outputs: JobOutputs) -> PhysicsResults:
        return {
            family: [_summarize_target(family, tasks, target, outputs[family]) for target in tasks.targets]
            for family, tasks in _build_suites(context).items()
        }

    def build_report(self, results: PhysicsResults) -> Section:
        return build_physics_report(results)

    def _build_target_jobs(
        self, context: ExperimentContext, outputs: JobOutputs, family: str, tasks: Suite, library: FileSet
    ) -> Iterator[JobBatch]:
        scale, targets = _get_scale(context), _build_task_axis(context, tasks.targets, "target", _FIRST_TARGET_SEED)
        sources = {task.name: {"target": task, "seed": context.seed} for task in _sort_sources(tasks)}
        for stage, axis, episodes in (
            ("source returns", sources, _SOURCE_TASK_EPISODES),
            ("true returns", targets, scale.ground_truth_episodes),
        ):
            yield _build_stage_jobs(
                family, stage, trials.measure_true_returns, axis, library=library, episodes=episodes
            )
        yield _build_stage_jobs(family, "ranking", trials.run_ranking_trial, targets, library=library, scale=scale)
        yield _build_stage_jobs(family, "optimal returns", trials.run_optimum_trial, targets, scale=scale)
        targets_with_best_source = {
            name: targets[name] | {"best_source_index": int(np.argmax(output["truth"]))}
            for name, output in outputs[family]["true returns"].items()
        }
        yield _build_stage_jobs(
            family,
            "learning",
            trials.run_learning_trial,
            targets_with_best_source,
            family=family,
            library=library,
            scale=scale,
        )
        if self.includes_zoo:
            yield _build_stage_jobs(family, "zoo agent", trials.run_zoo_trial, targets, family=family, scale=scale)


def _get_scale(context: ExperimentContext) -> PhysicsScale:
    return _QUICK_SCALE if context.quick else PhysicsScale()


def _build_suites(context: ExperimentContext) -> dict[str, Suite]:
    options = _QUICK_SUITE_OPTIONS if context.quick else {}
    return {family: suite(family, **options) for family in context.truncate_if_quick(list(FAMILIES), 1)}


def _sort_sources(tasks: Suite) -> list[Task]:
    """Sort the source tasks by name, which is the order of a library's entries."""
    return sorted(tasks.library, key=lambda task: task.name)


def _build_task_axis(
    context: ExperimentContext, tasks: Sequence[Task], parameter: str, first_seed: int
) -> dict[str, dict[str, object]]:
    """Return a grid axis that passes each task as the argument `parameter`, with consecutive seeds."""
    seeded_tasks = enumerate(tasks, first_seed + _SEEDS_PER_ROOT_SEED * context.seed)
    return {task.name: {parameter: task, "seed": seed} for seed, task in seeded_tasks}


def _build_stage_jobs(
    family: str,
    stage: str,
    function: Callable[..., object],
    tasks: Mapping[str, Mapping[str, object]],
    /,
    **shared_arguments: Any,
) -> JobBatch:
    return build_job_grid(f"{family}: {stage}", function, {"task": tasks}, prefix=(family, stage), **shared_arguments)


def _summarize_target(family: str, tasks: Suite, target: Task, outputs: JobOutputs) -> dict[str, Any]:
    """Merge each stage's output for `target`, and add the scores of the two ranking baselines that need no probe."""
    row: dict[str, Any] = outputs["ranking"][target.name] | outputs["optimal returns"][target.name]
    source_parameters = np.array([FAMILIES[family].normalize_parameters(task) for task in _sort_sources(tasks)])
    parameter_distances = np.linalg.norm(source_parameters - FAMILIES[family].normalize_parameters(target), axis=1)
    source_returns = stack_outputs(outputs["source returns"])["truth"]
    row["scores"]["nearest by true parameters"] = (-parameter_distances).tolist()
    row["scores"]["best over the sources' tasks"] = np.mean(source_returns, axis=0).tolist()
    row |= {"target": target.name, "zoo": None}
    for stage in ("true returns", "learning", "zoo agent"):
        row |= outputs[stage][target.name] if stage in outputs else {}
    return row


def _delete_library(library: TaskLibrary, tasks: Sequence[Task]) -> None:
    """Delete the sources' entries. A resumed run restores them from the runner's saved outputs."""
    for task in tasks:
        library.remove(task.name)
    (library.path / ".lock").unlink(missing_ok=True)
    with suppress(OSError):  # the directory contains other files
        library.path.rmdir()
