"""Running a comparison, and collecting its runs."""

import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Unpack

import numpy as np

from tasklib_agents import TRANSFER_METHODS
from tasklib_benchmarks.comparison import event_files
from tasklib_benchmarks.comparison.job_grid import PlannedJob, derive_task_seeds, plan_jobs
from tasklib_benchmarks.comparison.results import COMPARISON_FORMAT, Comparison
from tasklib_benchmarks.comparison.settings import ComparisonKeywords, ComparisonSettings
from tasklib_benchmarks.comparison.sources import TransferPlan
from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.execution.jobs import get_versions
from tasklib_benchmarks.execution.loaded_code import import_from_source
from tasklib_benchmarks.execution.runner import Runner
from tasklib_benchmarks.execution.state_packing import unpack_state
from tasklib_benchmarks.execution.workers import JobOutcome
from tasklib_benchmarks.source_selection.curriculum import Curriculum, order_tasks
from tasklib_benchmarks.specs.agents import resolve_agents
from tasklib_benchmarks.specs.plugins import Plugin, PluginSpecs, resolve_plugin
from tasklib_benchmarks.specs.tasks import TaskSpecs, generate_map_variants, resolve_tasks, serialize_task
from tasklib_benchmarks.training.libraries import build_library, compute_default_steps, derive_library_directory
from tasklib_envs import Task
from tasklib_envs.files import PathLike
from tasklib_similarity import MEASURES, TaskLibrary, load_state, pairwise_distances, save_state
from tasklib_similarity.data.state_dicts import DEFAULT_GAMMA, StateDict

_MAX_VALIDATED_TASKS = 200
_SWEEPING_SPEED_UP = 4  # the sample efficiency relative to Q-learning, which `compute_default_steps` assumes


@import_from_source()
def compare(
    tasks: TaskSpecs,
    agents: PluginSpecs = "q-learning",
    seeds: int = 10,
    steps: int = 100_000,
    out: PathLike | None = None,
    **keywords: Unpack[ComparisonKeywords],
) -> Comparison:
    """Run every agent on every task, with paired seeds and an equal budget of env steps.

    Every agent runs from scratch. With `source`, `library`, `variants` or `lifelong`, it also runs with that protocol.

    Args:
        tasks: a suite, map file, Gymnasium id or `Task`, or a list of them.
        agents: a name, `file.py:factory`, `module:factory` or factory, a list of them, or a mapping from labels.
        seeds: the number of runs of each agent on each task.
        steps: the env steps in each run.
        out: the output directory. Runs that are cached in it are reused.
        **keywords: the other options of `tasklib compare`, and `progress`, which shows a progress bar.

    Returns:
        The results. A run that fails is a row with the status "failed".

    Raises:
        TypeError: a keyword or an agent's setting is unknown.
        ValueError: a task, an agent or a setting is invalid.
        FileExistsError: saving in `out` would overwrite a user's file, or another command's results.
    """
    settings = ComparisonSettings.from_keywords(seeds, steps, keywords)
    transfer = settings.transfer
    resolved_tasks = resolve_tasks(tasks, "targets" if transfer.protocol == "library" else None)
    resolved_agents = resolve_agents(agents)
    for task in resolved_tasks[:_MAX_VALIDATED_TASKS]:
        task.make().close()  # An invalid task raises its error here, and not in every job.
    if not resolved_agents:
        raise ValueError("there is no agent")
    if out is not None:
        COMPARISON_FORMAT.check_directory(out)
    if settings.tensorboard is not None:
        event_files.check_can_write(settings.tensorboard)
    method = resolve_plugin("transfer method", transfer.method, TRANSFER_METHODS)
    measure = resolve_plugin("measure", transfer.measure, MEASURES)

    cache_directory = None if out is None else Path(out, "runs")
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        Runner(cache_directory, **asdict(settings.runner)) as runner,
    ):
        library = transfer.library
        if transfer.variants is not None:
            variants = _generate_variants(resolved_tasks, transfer.variants, settings.seed)
            library = _train_variant_library(
                out or temporary_directory, variants, resolved_agents[0], settings.seed, runner
            )
        sources = _copy_sources(transfer.source, library, Path(temporary_directory))
        plan = TransferPlan(method, sources, None if library is None else measure, transfer.nearest, transfer.probe)
        curriculum = Curriculum(resolved_tasks, [])
        if transfer.order == "auto":
            curriculum = order_tasks(resolved_tasks, settings.budget.steps, transfer.probe, settings.seed, runner)
        planned_jobs = plan_jobs(resolved_tasks, resolved_agents, settings, plan, curriculum)
        outcomes = runner.collect_outcomes([planned_job.job for planned_job in planned_jobs], "Comparing")

    runs, states = _gather_outcomes(planned_jobs, outcomes)
    task_warnings = {run["task"]: run["caution"] for run in runs if run.get("caution")}
    for name, message in task_warnings.items():
        warnings.warn(f"in {name}, {message}", stacklevel=3)
    comparison = Comparison(
        {
            "settings": _describe_settings(resolved_tasks, resolved_agents, settings, plan, measure),
            "order": [task.name for task in curriculum.tasks] if transfer.lifelong else None,
            "versions": get_versions(),
            "seeds": derive_task_seeds(resolved_tasks, settings),
            "runs": runs,
            "distances": _compute_agent_distances(states, measure),
        }
    )
    if out is not None:
        comparison.save(out)
    if settings.tensorboard is not None:
        event_files.write_curves(settings.tensorboard, comparison.runs)
    return comparison


def _generate_variants(tasks: Sequence[Task], count: int, seed: int) -> list[Task]:
    if len(tasks) != 1:
        raise ValueError(f"variants are made of one task, not {len(tasks)}")
    return generate_map_variants(tasks[0], count, seed)


def _train_variant_library(
    parent: PathLike, tasks: list[Task], agent: Plugin, seed: int, runner: Runner
) -> TaskLibrary:
    """Train prioritized sweeping with the discount of `agent`, so that its values transfer without conversion."""
    trainer = {"use": "prioritized-sweeping", "params": {"gamma": agent.params.get("gamma", DEFAULT_GAMMA)}}
    steps = compute_default_steps(tasks[0]) // _SWEEPING_SPEED_UP
    directory = derive_library_directory(parent, "library", tasks, trainer, steps, seed)
    return build_library(directory, tasks, trainer, steps, seed=seed, replace=True, runner=runner)


def _copy_sources(
    source: PathLike | StateDict | None, library: PathLike | TaskLibrary | None, temporary_directory: Path
) -> FileSet | None:
    """Copy the sources to `temporary_directory`, since another command may modify the originals during this one."""
    if library is not None:
        directory = library.path if isinstance(library, TaskLibrary) else Path(library)
        if not len(TaskLibrary(directory)):
            raise ValueError(f"the library {directory} is missing or empty")
        return FileSet.from_copies(directory.glob("*.npz"), temporary_directory / "sources")
    if source is None:
        return None
    if isinstance(source, Mapping):
        save_state(source, file := temporary_directory / "source.npz")
    else:
        load_state(file := Path(source), keys=())
    return FileSet.from_copies([file], temporary_directory / "sources")


def _describe_settings(
    tasks: Sequence[Task], agents: Sequence[Plugin], settings: ComparisonSettings, plan: TransferPlan, measure: Plugin
) -> dict[str, object]:
    """Return the "settings" item of results.json."""
    sources = plan.sources
    return {
        "tasks": [serialize_task(task) for task in tasks],
        "agents": [{"name": agent.label, "params": dict(agent.params)} for agent in agents],
        "protocol": settings.transfer.protocol,
        "sources": None if sources is None else {"files": list(sources.files), "checksum": sources.checksum},
        "method": plan.method.label,
        "measure": measure.label,
        "nearest": plan.nearest,
        "probe": plan.probe,
        "seed": settings.seed,
        **asdict(settings.budget),
        "default_threshold": settings.budget.threshold is None,
    }


def _gather_outcomes(
    planned_jobs: Iterable[PlannedJob], outcomes: Iterable[JobOutcome]
) -> tuple[list[dict[str, object]], dict[str, StateDict]]:
    runs: list[dict[str, object]] = []
    states: dict[str, StateDict] = {}
    for planned_job, outcome in zip(planned_jobs, outcomes, strict=True):
        for index, task in enumerate(planned_job.tasks):
            row = {
                "task": task.name,
                "agent": planned_job.agent,
                "seed": planned_job.seed_index,
                "protocol": planned_job.protocol,
            }
            if outcome.error is not None:
                runs.append(row | {"status": "failed", "error": outcome.error, "traceback": outcome.traceback})
                continue
            runs.append(row | {"status": "ok", "error": ""} | outcome.value["rows"][index])
            if state := unpack_state(outcome.value):
                suffix = "" if planned_job.protocol == "scratch" else f" · {planned_job.protocol}"
                states[f"{task.name} · {planned_job.agent}{suffix}"] = state
    return runs, states


def _compute_agent_distances(states: dict[str, StateDict], user_measure: Plugin) -> list[dict[str, object]]:
    """Return pairwise distances between the first seed's final agents, within each group of equal state spaces."""
    measures = {name: Plugin(name, MEASURES[name]) for name in ("q", "p")}
    if user_measure.label != "forecast":
        measures[user_measure.label] = user_measure
    by_space: dict[object, dict[str, StateDict]] = {}
    for name, state in states.items():
        by_space.setdefault(_make_space_key(state), {})[name] = state
    groups = [group for group in by_space.values() if len(group) > 1]
    distance_tables: list[dict[str, object]] = []
    for (label, measure), group in product(measures.items(), groups):
        try:
            matrix = pairwise_distances(group.values(), measure.load(), **measure.params)
        except ValueError as error:
            warnings.warn(f"the report has no {label!r} distances: {error}", stacklevel=4)
        else:
            distance_tables.append({"measure": label, "names": list(group), "matrix": matrix.tolist()})
    return distance_tables


def _make_space_key(state: StateDict) -> object:
    """Return a key that is equal for comparable agents. A sparse table's shape counts only the visited states."""
    if state.get("space", {}).get("sparse"):
        return str(state["space"])
    return np.shape(state.get("q", ()))
