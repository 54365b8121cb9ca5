"""Computing a transfer matrix."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from tasklib_agents import TRANSFER_METHODS
from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.execution.jobs import Job, get_versions, spawn_seed
from tasklib_benchmarks.execution.loaded_code import import_from_source
from tasklib_benchmarks.execution.runner import Runner
from tasklib_benchmarks.execution.state_packing import unpack_state
from tasklib_benchmarks.execution.workers import JobOutcome
from tasklib_benchmarks.specs.agents import needs_sources, resolve_agents
from tasklib_benchmarks.specs.plugins import Plugin, PluginSpec, PluginSpecs, resolve_plugin, resolve_plugins
from tasklib_benchmarks.specs.task_parameters import extract_task_parameters
from tasklib_benchmarks.specs.tasks import TaskSpecs, resolve_tasks, serialize_task
from tasklib_benchmarks.training.warm_up import add_warm_up
from tasklib_benchmarks.transfer_matrices.jobs import (
    Adaptation,
    SourceTraining,
    evaluate_policy_tables,
    inspect_agent,
    inspect_task,
    measure_targets,
    train_and_evaluate,
    train_policy_table,
)
from tasklib_benchmarks.transfer_matrices.results import MATRIX_FORMAT, TransferMatrix
from tasklib_benchmarks.transfer_matrices.rows import MatrixRow, evaluate_in_batches, run_rows
from tasklib_envs import Task, validators
from tasklib_envs.files import PathLike
from tasklib_similarity import MEASURES, TaskLibrary
from tasklib_similarity.data.state_dicts import StateDict

MAX_TASKS = 2000
_TARGETS_PER_JOB = 10
_MAX_MEASURED_TARGETS = 20


@import_from_source()
def transfer_matrix(
    tasks: TaskSpecs,
    agent: PluginSpec = "q-learning",
    steps: int | None = None,
    seeds: int = 1,
    out: PathLike | None = None,
    *,
    adapt: int = 0,
    method: PluginSpec = "direct",
    measures: PluginSpecs = (),
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float | None = None,
    progress: bool = True,
) -> TransferMatrix:
    """Train `agent` on each task, and evaluate each trained agent on every task.

    Args:
        tasks: as for `compare`, and at most 2,000.
        agent: one agent, as for `compare`.
        steps: the training steps for each task. By default it is 1,000 per state, and at least 200,000.
        seeds: the number of agents that are trained on each task.
        out: the output directory. Runs that are cached in it are reused.
        adapt: the steps of further learning in each target. With 0, the source's policy is evaluated zero-shot.
        method: the transfer method of a tabular agent, before that learning.
        measures: the distances to evaluate as predictors of the matrix.
        seed: the root seed.
        workers: the number of local worker processes. By default it is the CPU count.
        scheduler: the address of a Dask scheduler, to run on a cluster.
        timeout: the seconds after which a job fails.
        progress: whether to show a progress bar.

    Returns:
        The matrix. A task that fails has NaN in its row or column, and is listed in `data["failures"]`.

    Raises:
        TypeError: an agent's setting is unknown.
        ValueError: a task, the agent or a setting is invalid.
        FileExistsError: saving in `out` would overwrite a user's file, or another command's results.
    """
    resolved_tasks, trainer = resolve_tasks(tasks), resolve_single_trainer(agent)
    if len(resolved_tasks) > MAX_TASKS:
        raise ValueError(f"a matrix has at most {MAX_TASKS:,} tasks, not {len(resolved_tasks):,}")
    adaptation = Adaptation(
        validators.check_integer("adapt", adapt, 0), resolve_plugin("transfer method", method, TRANSFER_METHODS)
    )
    resolved_measures, seed = resolve_plugins("measure", measures, MEASURES), validators.check_integer("seed", seed, 0)
    # The first root seed is `seed`, so that its agents equal those of `build_library`.
    root_seeds = [
        seed,
        *(spawn_seed(seed, seed_index) for seed_index in range(1, validators.check_integer("seeds", seeds, 1))),
    ]
    if out is not None:
        MATRIX_FORMAT.check_directory(out)
    steps = None if steps is None else validators.check_integer("steps", steps, 1)
    sorted_tasks = sorted(resolved_tasks, key=lambda task: task.name)  # Job keys are independent of the order.
    with Runner(None if out is None else Path(out, "runs"), workers, scheduler, timeout, progress) as runner:

        def make_job(function: Callable[..., object], **arguments: object) -> Job:
            return add_warm_up(runner, trainer, Job(function, **arguments))

        outcomes = runner.collect_outcomes(
            [make_job(inspect_task, task=task) for task in sorted_tasks], "Creating tasks"
        )
        inspections = {task.name: outcome for task, outcome in zip(sorted_tasks, outcomes, strict=True)}
        valid_tasks = [task for task in sorted_tasks if inspections[task.name].error is None]
        task_steps = {task.name: steps or inspections[task.name].value["default_steps"] for task in valid_tasks}
        trainings = [
            SourceTraining(task, trainer, task_steps[task.name], root_seed, bool(measures) and root_seed == seed)
            for root_seed, task in product(root_seeds, valid_tasks)
        ]
        table_formats = {inspections[task.name].value["table_format"] for task in valid_tasks}
        shares_tables = adaptation.steps == 0 and len(table_formats) == 1 and None not in table_formats
        rows = _run_trainings(runner, make_job, trainings, valid_tasks, adaptation, shares_tables)
        first_seed_rows = zip(valid_tasks, rows, strict=False)
        states = {task.name: unpack_state(row.outcome.value or {}) for task, row in first_seed_rows}
        measure_results = _measure_distances(
            runner, {name: state for name, state in states.items() if state}, resolved_measures
        )

    indices = {task.name: index for index, task in enumerate(resolved_tasks)}
    returns = np.full((len(root_seeds), len(resolved_tasks), len(resolved_tasks)), np.nan)
    scratch_returns = np.full((len(root_seeds), len(resolved_tasks)), np.nan)
    failures = [
        _describe_failure(name, "task", inspection)
        for name, inspection in inspections.items()
        if inspection.error is not None
    ]
    for training, row in zip(trainings, rows, strict=True):
        index = root_seeds.index(training.root_seed), indices[training.task.name]
        returns[index] = [row.returns.get(task.name, np.nan) for task in resolved_tasks]
        scratch_returns[index] = (row.outcome.value or {}).get("scratch", np.nan)
        if row.outcome.error is not None:
            failures.append(_describe_failure(training.task.name, "source", row.outcome))
        for name, outcome in row.target_errors.items():
            failures.append(_describe_failure(name, "target", outcome) | {"source": training.task.name})
    parameters = extract_task_parameters(resolved_tasks)
    settings = {
        "tasks": [serialize_task(task) for task in resolved_tasks],
        "agent": {"name": trainer.label, "params": dict(trainer.params)},
        "steps": [task_steps.get(task.name, steps) for task in resolved_tasks],
        "adapt": adaptation.steps,
        "method": adaptation.method.label,
        "seed": seed,
    }
    data = {
        "settings": settings,
        "versions": get_versions(),
        "returns": returns,
        "scratch": scratch_returns if adaptation.steps else None,
        "parameters": None if parameters is None else parameters.values,
        "measures": measure_results,
        "failures": failures,
    }
    matrix = TransferMatrix(data)
    if out is not None:
        matrix.save(out)
    return matrix


def resolve_single_trainer(agent: PluginSpec) -> Plugin:
    agents = resolve_agents(agent)
    if len(agents) != 1:
        raise ValueError(f"name one agent, not {len(agents)}")
    if needs_sources(agents[0]):
        raise ValueError(f"{agents[0].label} cannot learn without sources, so it cannot train one")
    return agents[0]


def _describe_failure(task_name: str, role: str, outcome: JobOutcome) -> dict[str, object]:
    """Return a failure record. `role` is "source" for a lost row, "target" for an entry, and "task" for both axes."""
    return {"task": task_name, "role": role, "error": outcome.error, "traceback": outcome.traceback}


def _run_trainings(
    runner: Runner,
    make_job: Callable[..., Job],
    trainings: Sequence[SourceTraining],
    targets: Sequence[Task],
    adaptation: Adaptation,
    shares_tables: bool,
) -> list[MatrixRow]:
    """Return each training's row. With `shares_tables`, one task's policy table is valid in every task."""
    rows: dict[int, MatrixRow] = {}
    if shares_tables:
        job = make_job(inspect_agent, task=targets[0], agent=trainings[0].agent)
        (inspection,) = runner.collect_outcomes([job], "Creating the agent")
        if inspection.error is not None or inspection.value["is_table"]:
            rows = _run_table_trainings(runner, make_job, trainings, targets)

    def make_row_job(training: SourceTraining, row_targets: Sequence[Task]) -> Job:
        return make_job(train_and_evaluate, training=training, targets=row_targets, adaptation=adaptation)

    missing = [index for index in range(len(trainings)) if index not in rows]
    rows |= zip(missing, run_rows(runner, make_row_job, [trainings[index] for index in missing], targets), strict=True)
    return [rows[index] for index in range(len(trainings))]


def _run_table_trainings(
    runner: Runner, make_job: Callable[..., Job], trainings: Sequence[SourceTraining], targets: Sequence[Task]
) -> dict[int, MatrixRow]:
    """Return the rows by training index, except those of trained agents whose policy is not a table."""
    jobs = [make_job(train_policy_table, training=training) for training in trainings]
    rows = {
        index: MatrixRow(outcome)
        for index, outcome in enumerate(runner.collect_outcomes(jobs, "Training sources"))
        if outcome.error is not None or outcome.value["policy"] is not None
    }
    if trained_rows := [row for row in rows.values() if row.outcome.error is None]:
        policies = np.array([row.outcome.value["policy"] for row in trained_rows], np.int32)

        def make_batch_job(batch: Sequence[Task]) -> Job:
            return make_job(evaluate_policy_tables, policies=policies, targets=batch)

        columns = evaluate_in_batches(
            runner, make_batch_job, targets, _TARGETS_PER_JOB, "Evaluating sources on targets"
        )
        for (name, column), (index, row) in product(columns.items(), enumerate(trained_rows)):
            if column.error is None:
                row.returns[name] = column.value[index]
            else:
                row.target_errors[name] = column
    return rows


def _measure_distances(
    runner: Runner, states: Mapping[str, StateDict], measures: Sequence[Plugin]
) -> list[dict[str, Any]]:
    """Return each measure's distances between the first seed's agents for a sample of targets, or its error."""
    if len(states) < 2:
        return [{"measure": measure.label, "error": "fewer than two agents have a state dict"} for measure in measures]
    names = list(states)
    evenly_spaced = np.linspace(0, len(names) - 1, _MAX_MEASURED_TARGETS).round().astype(int)
    targets = [names[i] for i in np.unique(evenly_spaced)]
    with tempfile.TemporaryDirectory() as directory:
        library = TaskLibrary(directory)
        try:
            for name, state in states.items():
                library.add(name, state)
        except (TypeError, ValueError) as error:
            return [{"measure": measure.label, "error": str(error)} for measure in measures]
        files = FileSet.from_library(library.path)
        jobs = [Job(measure_targets, library=files, targets=targets, measure=measure) for measure in measures]
        outcomes = runner.collect_outcomes(jobs, "Measuring distances")
    return [
        {"measure": measure.label, "targets": targets, "error": outcome.error, **(outcome.value or {})}
        for measure, outcome in zip(measures, outcomes, strict=True)
    ]
