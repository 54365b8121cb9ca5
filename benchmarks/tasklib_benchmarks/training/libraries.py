"""Training an agent on each of many tasks, and storing the state dicts in a library."""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from tasklib_agents import Agent
from tasklib_agents.base.protocols import implements
from tasklib_benchmarks.execution.failures import raise_failures
from tasklib_benchmarks.execution.jobs import Job, spawn_seed
from tasklib_benchmarks.execution.loaded_code import CODE_KEY, CodeValidator, SourceFile, import_from_source
from tasklib_benchmarks.execution.runner import Runner
from tasklib_benchmarks.execution.workers import JobOutcome
from tasklib_benchmarks.specs.agent_adapters import as_storable
from tasklib_benchmarks.specs.agents import resolve_agents
from tasklib_benchmarks.specs.plugins import Plugin, PluginSpec
from tasklib_benchmarks.specs.tasks import TaskSpecs, resolve_tasks
from tasklib_benchmarks.training.single_task import train_agent
from tasklib_benchmarks.training.warm_up import add_warm_up
from tasklib_benchmarks.validation.output_guard import check_directory, check_state_file
from tasklib_envs import Task, greedy_policy, validators
from tasklib_envs.adapters.model_extraction import try_get_model
from tasklib_envs.adapters.wrapper_inspection import DEFAULT_EPISODE_LIMIT
from tasklib_envs.files import PathLike
from tasklib_envs.solvers.monte_carlo import estimate_return
from tasklib_similarity import StateFileError, TaskLibrary
from tasklib_similarity.data.columns import TERMINATED
from tasklib_similarity.data.state_dicts import MODEL_KEYS, StateDict
from tasklib_similarity.data.tabular import TabularData

_STEPS_PER_STATE, _DEFAULT_STEPS = 1000, 200_000
_LIBRARY_STREAM = 1


@import_from_source()
def build_library(
    folder: PathLike,
    tasks: TaskSpecs,
    agent: PluginSpec = "q-learning",
    steps: int | None = None,
    *,
    seed: int = 0,
    replace: bool = False,
    timeout: float | None = None,
    runner: Runner | None = None,
    title: str = "Training the library",
) -> TaskLibrary:
    """Train `agent` on each task, and store its state dict under the task's name.

    Entries from an earlier call with the same settings are reused, so an interrupted build resumes.

    Args:
        folder: the library's directory, which is created if necessary.
        tasks: as for `compare`. A bare suite name means the suite's library tasks.
        agent: one agent, as for `compare`.
        steps: the env steps for each task. By default it is 1,000 per state, and at least 200,000.
        seed: the root seed. A task's seed is derived from it and from the task's name.
        replace: whether to overwrite entries of the same names that other settings or code produced.
        timeout: the seconds after which one task's training fails.
        runner: runs the training jobs, with its own timeout. By default they run on this machine.
        title: the label of the progress bar.

    Returns:
        The library.

    Raises:
        ValueError: an argument is invalid, or an entry would be overwritten and `replace` is false.
        FileExistsError: an entry's path holds a file that tasklib did not write.
        JobError: some tasks failed. The message names them, and the other tasks are stored.
    """
    if runner is None:
        with Runner(timeout=timeout) as runner:
            return build_library(folder, tasks, agent, steps, seed=seed, replace=replace, runner=runner, title=title)
    check_no_timeout(timeout)
    library, resolved_tasks, (trainer,) = TaskLibrary(folder), resolve_tasks(tasks, "library"), resolve_agents(agent)
    jobs = {
        task.name: add_warm_up(runner, trainer, _make_training_job(task, trainer, steps, seed))
        for task in resolved_tasks
    }
    code_validator = CodeValidator()
    missing_names = [name for name, job in jobs.items() if not _is_entry_current(library, name, job, code_validator)]
    check_directory(library.path)
    for name in missing_names:
        _check_entry_file(library, name)
    if not replace and (conflicts := [name for name in missing_names if name in library]):
        reason = library.damaged().get(conflicts[0], "it was made with other settings, code or versions")
        raise ValueError(
            f"{folder} already has an entry {conflicts[0]!r}, but {reason}. Pass replace (--replace) to overwrite"
        )
    store_functions = [
        partial(_store_entry, TaskLibrary(library.path.resolve()), name, jobs[name].key) for name in missing_names
    ]
    pending_jobs = [jobs[name] for name in missing_names]
    if runner.is_local:  # Storing a state dict in the worker is faster than sending it back.
        pending_jobs = [
            job.with_postprocessing(store) for job, store in zip(pending_jobs, store_functions, strict=True)
        ]
    outcomes = dict.fromkeys(jobs, JobOutcome())
    for index, outcome in runner.iterate_outcomes(pending_jobs, title, len(jobs) - len(missing_names)):
        if outcome.error is not None:
            outcomes[missing_names[index]] = outcome
            continue
        report = outcome.value if runner.is_local else store_functions[index](outcome.value, outcome.code)
        if report["warning"]:
            warnings.warn(f"in {missing_names[index]}, {report['warning']}", stacklevel=3)
    raise_failures(title, outcomes)
    return library


def check_no_timeout(timeout: float | None) -> None:
    """Raise a ValueError if `timeout` is not None, for a caller that also received a runner."""
    if timeout is not None:
        raise ValueError(f"timeout={timeout} cannot be combined with runner: pass Runner(timeout={timeout}) instead")


def list_built_tasks(
    library: TaskLibrary, tasks: Sequence[Task], agent: Plugin, steps: int | None, seed: int
) -> list[str]:
    """Return the names of the tasks whose entries `build_library` would reuse."""
    code_validator, stored_tasks = CodeValidator(), [task for task in tasks if task.name in library]
    return [
        task.name
        for task in stored_tasks
        if _is_entry_current(library, task.name, _make_training_job(task, agent, steps, seed), code_validator)
    ]


def derive_training_seed(root_seed: int, task: Task) -> int:
    """Derive a seed from the task's name, so that reordering or adding tasks changes no other task's seed."""
    return spawn_seed(root_seed, _LIBRARY_STREAM, *task.name.encode())


def resolve_training_steps(task: Task, steps: int | None) -> int:
    return compute_default_steps(task) if steps is None else validators.check_integer("steps", steps, 1)


def _make_training_job(task: Task, agent: Plugin, steps: int | None, seed: int) -> Job:
    """Create the job. It resolves the default `steps` itself, since that creates the env, which may fail."""
    steps = None if steps is None else validators.check_integer("steps", steps, 1)
    return Job(train_library_entry, task=task, agent=agent, steps=steps, seed=derive_training_seed(seed, task))


def derive_library_directory(
    parent: PathLike, title: str, tasks: Sequence[Task], agent: PluginSpec, steps: int, seed: int
) -> Path:
    """Return a directory under `parent` whose name includes a hash of these `build_library` settings."""
    settings = Job(build_library, tasks=list(tasks), agent=resolve_agents(agent), steps=steps, seed=seed)
    return Path(parent, f"{title}-{settings.key}")


def _check_entry_file(library: TaskLibrary, name: str) -> None:
    check_state_file(library.get_entry_path(name), "a library's entry")


def _store_entry(
    library: TaskLibrary, name: str, key: str, state: StateDict, code: Sequence[SourceFile]
) -> dict[str, str | None]:
    _check_entry_file(library, name)
    library.replace(name, {**state, "job": key, CODE_KEY: code})
    return {"warning": state.get("caution") or _describe_suboptimality(state)}


def _describe_suboptimality(entry: StateDict) -> str | None:
    never_terminated = "transitions" in entry and not np.asarray(entry["transitions"])[:, TERMINATED].any()
    is_optimal = "best_return" in entry and entry["return"] >= entry["best_return"]
    if never_terminated and not is_optimal:
        return "no episode ever ended: it may need more steps, or prioritized-sweeping"
    return None


def train_library_entry(task: Task, agent: Plugin, steps: int | None, seed: int) -> StateDict:
    """Train `agent` on `task`, and return its library entry."""
    steps = resolve_training_steps(task, steps)
    learner, _, evaluator = train_agent(task, agent, steps, seed, require_state_dict=True)
    entry = {
        "task": {"id": task.env_id, "params": task.params},
        "steps": steps,
        "caution": evaluator.warning,
        **as_storable(learner, agent.label).state_dict(),
    }
    if implements(learner, Agent):  # `predict` is optional for a library entry.
        entry |= evaluator.compute_library_returns(learner)
    return entry


def format_entry_returns(library: TaskLibrary, name: str) -> tuple[str, str]:
    """Format an entry's return and the optimal return. A missing return is estimated in the entry's own model."""
    entry = library.load(name, keys=())
    if "return" in entry:
        return _format_number(entry["return"]), _format_number(entry["best_return"]) if "best_return" in entry else ""
    entry = library.load(name, MODEL_KEYS)
    if "q" not in entry or not len(entry.get("transitions", ())):
        return "", ""
    task_data = TabularData(entry)
    mdp, limit = task_data.mdp, task_data.episode_limit
    if limit is None or limit <= 0:
        limit = DEFAULT_EPISODE_LIMIT
    policy = (
        task_data.compute_action_probabilities(mdp.n_actions).argmax(axis=1)
        if "policy" in entry
        else greedy_policy(entry["q"])
    )
    return f"about {_format_number(estimate_return(mdp, policy, limit))}", ""


def _format_number(value: float) -> str:
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


def compute_default_steps(task: Task) -> int:
    mdp = try_get_model(task.make().unwrapped)
    return max(_DEFAULT_STEPS, 0 if mdp is None else _STEPS_PER_STATE * mdp.n_states)


def _is_entry_current(library: TaskLibrary, name: str, job: Job, code_validator: CodeValidator) -> bool:
    try:
        entry = library.load(name)
    except KeyError, StateFileError:
        return False
    return entry.get("job") == job.key and code_validator.get_unchanged_code(entry) is not None
