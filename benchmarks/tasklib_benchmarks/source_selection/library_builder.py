"""Building a library from a subset of the tasks, selected to cover all of them."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tasklib_agents import TRANSFER_METHODS
from tasklib_benchmarks.execution.failures import JobError, raise_failures
from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.execution.jobs import Job
from tasklib_benchmarks.execution.loaded_code import import_from_source
from tasklib_benchmarks.execution.runner import Runner
from tasklib_benchmarks.execution.workers import JobOutcome
from tasklib_benchmarks.source_selection.forecast_selector import ForecastSelector
from tasklib_benchmarks.source_selection.probes import Probe, can_be_probed, forecast_matrix
from tasklib_benchmarks.source_selection.sequential import (
    SELECTION_METHODS,
    AllTasksFailedError,
    ChosenSources,
    SourceSelector,
    check_budget,
    select_sources,
)
from tasklib_benchmarks.specs.plugins import Plugin, PluginSpec, resolve_plugin
from tasklib_benchmarks.specs.task_parameters import extract_task_parameters, scale_to_unit_range
from tasklib_benchmarks.specs.tasks import TaskSpecs, resolve_tasks
from tasklib_benchmarks.training.libraries import (
    build_library,
    check_no_timeout,
    list_built_tasks,
    resolve_training_steps,
)
from tasklib_benchmarks.training.warm_up import add_warm_up
from tasklib_benchmarks.transfer_matrices.computation import resolve_single_trainer
from tasklib_benchmarks.transfer_matrices.jobs import Adaptation, evaluate_entry
from tasklib_benchmarks.transfer_matrices.rows import evaluate_in_batches
from tasklib_envs import Task, validators
from tasklib_envs.files import PathLike
from tasklib_similarity import TaskLibrary

PROBES_PER_TRAINING = 100  # By default, a probe takes the steps of one training divided by this.
_TARGETS_PER_JOB = 25


@dataclass(frozen=True)
class ChosenLibrary:
    """The result of `build_chosen_library`.

    Attributes:
        library: the library.
        names: the names of all the tasks.
        chosen: the selected tasks, as indices into `names`.
        basis: a description of the information that the selection used.
        training_steps: the total env steps of the selected tasks' trainings.
        probe_steps: the total env steps of the probes.
    """

    library: TaskLibrary
    names: list[str]
    chosen: ChosenSources
    basis: str
    training_steps: int
    probe_steps: int


@import_from_source()
def build_chosen_library(
    folder: PathLike,
    tasks: TaskSpecs,
    budget: int,
    agent: PluginSpec = "q-learning",
    steps: int | None = None,
    *,
    method: str = "expected-gain",
    probe: int | None = None,
    seed: int = 0,
    replace: bool = False,
    timeout: float | None = None,
    runner: Runner | None = None,
) -> ChosenLibrary:
    """Train only `budget` of the tasks, and select each after evaluating the previous source on all tasks.

    Entries from an earlier call with the same settings count toward `budget`, so raising it by one trains one task.

    Args:
        folder: the library's directory, which is created if necessary.
        tasks: as for `build_library`.
        budget: the number of tasks to train.
        agent: one agent, as for `compare`.
        steps: the env steps for each training, as for `build_library`.
        method: as for `choose_sources`.
        probe: the steps of a probe of each task, which then replaces the tasks' parameters in the selection. Tasks
            without parameters are probed for a hundredth of `steps` by default.
        seed: the root seed.
        replace: whether to overwrite entries of the same names that other settings or code produced.
        timeout: the seconds after which one training, evaluation or probe job fails.
        runner: runs the jobs, with its own timeout. By default they run on this machine.

    Returns:
        An object with the `library`, all task `names`, the `chosen` indices as `choose_sources` returns them, and the
            total `training_steps` and `probe_steps`.

    Raises:
        ValueError: an argument is invalid, or `method` does not support the tasks.
        JobError: some tasks failed. The message names them, and `budget` is spent on the other tasks.
    """
    if runner is None:
        with Runner(timeout=timeout) as runner:
            return build_chosen_library(
                folder,
                tasks,
                budget,
                agent,
                steps,
                method=method,
                probe=probe,
                seed=seed,
                replace=replace,
                runner=runner,
            )
    check_no_timeout(timeout)
    resolved_tasks = sorted(
        resolve_tasks(tasks, "library"), key=lambda task: task.name
    )  # The result is independent of the input order.
    library, trainer, seed = (
        TaskLibrary(folder),
        resolve_single_trainer(agent),
        validators.check_integer("seed", seed, 0),
    )
    budget, names = check_budget(budget, len(resolved_tasks)), [task.name for task in resolved_tasks]
    built_indices = [names.index(name) for name in list_built_tasks(library, resolved_tasks, trainer, steps, seed)]
    probes = _create_probes(resolved_tasks, steps, method, probe, seed)
    make_selector, basis = _prepare_selector(resolved_tasks, method, probes, seed, runner)
    outcomes = dict.fromkeys(names, JobOutcome())  # A task's last failure, or else an empty outcome.

    def train_source(index: int) -> list[float]:
        name, title = names[index], f"Training {names[index]}"
        try:
            build_library(
                folder, resolved_tasks[index], trainer, steps, seed=seed, replace=replace, runner=runner, title=title
            )
        except JobError as error:
            outcomes.update(error.failures)
            return [np.nan] * len(names)
        targets = [task for task in resolved_tasks if task.name == name or outcomes[task.name].error is None]
        evaluations = _evaluate_entry(library, name, trainer, targets, seed, runner)
        outcomes.update({target: outcome for target, outcome in evaluations.items() if outcome.error is not None})
        returns = {target: float(outcome.value) for target, outcome in evaluations.items() if outcome.error is None}
        return [returns.get(target, np.nan) for target in names]

    with suppress(AllTasksFailedError):  # The next statement raises the tasks' own errors.
        chosen = select_sources(make_selector, len(resolved_tasks), train_source, budget, built_indices)
    raise_failures("Building the library", outcomes)
    training_steps = sum(resolve_training_steps(resolved_tasks[index], steps) for index in chosen)
    return ChosenLibrary(library, names, chosen, basis, training_steps, sum(task_probe.steps for task_probe in probes))


def _create_probes(tasks: Sequence[Task], steps: int | None, method: str, probe: int | None, seed: int) -> list[Probe]:
    validators.resolve_choice("method", method, SELECTION_METHODS)
    if probe is not None:
        if method != "expected-gain":
            raise ValueError(f"the method {method!r} does not use probes, so probe must be None")
        if unsupported_names := [task.name for task in tasks if not can_be_probed(task)]:
            raise ValueError(f"{unsupported_names[0]} cannot be probed: that needs finite observations and actions")
        return [Probe.from_root_seed(task, validators.check_integer("probe", probe, 1), seed) for task in tasks]
    if method != "expected-gain" or extract_task_parameters(tasks) is not None or not all(map(can_be_probed, tasks)):
        return []
    return [
        Probe.from_root_seed(task, max(resolve_training_steps(task, steps) // PROBES_PER_TRAINING, 1), seed)
        for task in tasks
    ]


def _prepare_selector(
    tasks: Sequence[Task], method: str, probes: Sequence[Probe], seed: int, runner: Runner
) -> tuple[Callable[[list[int]], SourceSelector], str]:
    """Return the `make_selector` argument of `select_sources`, and a description of the information that it uses."""
    parameters = extract_task_parameters(tasks)
    if parameters is None and method in ("mbtl", "spread"):
        raise ValueError(f"the method {method!r} needs tasks that differ only in numeric parameters")
    contexts = np.zeros((len(tasks), 1)) if parameters is None else scale_to_unit_range(parameters.values)
    forecast = forecast_matrix(runner, probes) if probes else None

    def make_selector(indices: list[int]) -> SourceSelector:
        selector = SELECTION_METHODS[method](contexts[indices], np.random.default_rng(seed))
        return selector if forecast is None else ForecastSelector(forecast[np.ix_(indices, indices)], selector)

    if probes:
        return make_selector, "from a probe of each task"
    if method == "random":
        return make_selector, "at random"
    if parameters is None:
        return make_selector, "from the returns so far alone"
    return make_selector, f"from the parameters {', '.join(parameters.names)}"


def _evaluate_entry(
    library: TaskLibrary, name: str, agent: Plugin, targets: Sequence[Task], seed: int, runner: Runner
) -> dict[str, JobOutcome]:
    """Return the outcome of evaluating the entry `name` on each target, by the target's name."""
    no_adaptation = Adaptation(0, resolve_plugin("transfer method", "direct", TRANSFER_METHODS))
    with tempfile.TemporaryDirectory() as directory:
        entry = FileSet.from_copies([library.get_entry_path(name)], Path(directory, "entry"))

        def make_job(batch: Sequence[Task]) -> Job:
            job = Job(
                evaluate_entry, library=entry, agent=agent, targets=batch, adaptation=no_adaptation, root_seed=seed
            )
            return add_warm_up(runner, agent, job)

        return evaluate_in_batches(runner, make_job, targets, _TARGETS_PER_JOB, "Evaluating it on every task")
