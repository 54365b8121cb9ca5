"""The job functions of a comparison: one agent's run on one task, or on a sequence of tasks."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import zip_longest

import numpy as np

from tasklib_agents import Agent, Storable, TransitionPredictionModel
from tasklib_agents.base.protocols import Lifelong, implements
from tasklib_benchmarks.comparison.settings import RunBudget
from tasklib_benchmarks.comparison.sources import TransferPlan, get_mapping_finder, select_nearest_sources
from tasklib_benchmarks.comparison.trial import ComparisonTrial
from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.execution.state_packing import pack_state
from tasklib_benchmarks.source_selection.probes import Probe
from tasklib_benchmarks.specs.agent_adapters import (
    as_storable,
    as_transferable,
    check_library_compatibility,
    uses_all_sources,
)
from tasklib_benchmarks.specs.agents import create_agent, is_tabular, requires_library
from tasklib_benchmarks.specs.plugins import Plugin, has_parameter
from tasklib_benchmarks.training.warm_up import warm_up_agent
from tasklib_envs import Task
from tasklib_envs.core.seeding import seed_global_generators
from tasklib_similarity import TaskLibrary, distances, load_state
from tasklib_similarity.data.state_dicts import MODEL_KEYS, StateDict
from tasklib_similarity.data.task_kind import TaskKind, detect_env_kind, detect_state_kind

_DISTANCE_KEYS = ("r", "space", "gamma", "feature_space", *MODEL_KEYS)
_warmed_up_pairs: set[str] = set()  # the (agent, env id) pairs that this process has warmed up


def run_single_task(
    task: Task, agent: Plugin, seed: int, budget: RunBudget, plan: TransferPlan | None, keep_state: bool
) -> dict[str, object]:
    """Run `agent` from scratch, or from the sources in `plan`. With `keep_state`, return its state dict too."""
    with seed_global_generators(seed):
        trial = ComparisonTrial(task, seed, budget)
        if plan is None or plan.sources is None:
            learner = create_agent(agent, trial.env, seed)
            row = trial.run(learner)
        else:
            library = _open_sources(plan.sources, is_library=plan.measure is not None)
            learner = create_agent(agent, trial.env, seed, library)
            if requires_library(agent) or get_mapping_finder(plan) is None:
                check_library_compatibility(learner, library)
            row = trial.run(learner, partial(_transfer_sources, learner, agent, library, plan, trial))
        return {"rows": [row], **pack_state(_try_get_state_dict(learner) if keep_state else {})}


def _open_sources(files: FileSet, is_library: bool) -> Mapping[str, StateDict]:
    if is_library:
        return TaskLibrary(files.local_directory)
    return {name: load_state(files.local_directory / name) for name in files.files}


def _transfer_sources(
    learner: Agent, agent: Plugin, library: Mapping[str, StateDict], plan: TransferPlan, trial: ComparisonTrial
) -> None:
    if requires_library(agent):  # The agent received the library, and selects its own sources.
        return
    transferable = as_transferable(learner, agent.label, plan.method)
    sources = library
    if isinstance(library, TaskLibrary) and not uses_all_sources(learner):
        sources = select_nearest_sources(trial, library, plan)
    trial.extra_columns["source"] = ", ".join(sources)
    if sources:
        transferable.transfer(list(sources.values()))


def run_lifelong(
    tasks: Sequence[Task],
    agent: Plugin,
    seeds: Sequence[int],
    budget: RunBudget,
    plan: TransferPlan,
    probes: Sequence[Probe],
) -> dict[str, object]:
    """Run one agent on `tasks` in order.

    Knowledge is transferred by the first mechanism that the agent supports: a library of its earlier tasks, a shared
    transition prediction model, `set_env`, or the state dict of its previous task. Each of `probes` is repeated at the
    start of its task, so that the steps that determined the order count toward the budget.
    """
    shared_arguments = (
        {"model": TransitionPredictionModel()} if is_tabular(agent) and has_parameter(agent.load(), "model") else {}
    )
    library: dict[str, StateDict] = {}
    learner: Agent | None = None
    rows = []
    for task, seed, probe in zip_longest(tasks, seeds, probes):
        trial, previous_learner = ComparisonTrial(task, seed, budget), learner
        with seed_global_generators(seed):
            if previous_learner is not None and not requires_library(agent) and implements(previous_learner, Lifelong):
                previous_learner.set_env(trial.env)
                learner = previous_learner
            else:
                learner = create_agent(agent, trial.env, seed, dict(library), **shared_arguments)
                if previous_learner is not None and not shared_arguments and not requires_library(agent):
                    transferable = as_transferable(learner, agent.label, plan.method)
                    transferable.transfer([as_storable(previous_learner, agent.label).state_dict()])
            rows.append(trial.run(learner, partial(_repeat_probe, probe, trial)))
        if requires_library(agent):
            library[task.name] = _make_library_entry(learner, agent.label, detect_env_kind(trial.env, library.values()))
    return {"rows": rows}


def _make_library_entry(learner: Agent, label: str, task_kind: TaskKind) -> StateDict:
    """Return the table and model of a tabular task's agent, or the whole state dict for any other kind of task."""
    if task_kind is not TaskKind.TABULAR and implements(learner, Storable):
        return as_storable(learner, label).state_dict()
    return _try_get_state_dict(learner)


def _repeat_probe(probe: Probe | None, trial: ComparisonTrial) -> None:
    if probe is not None:
        probe.run(trial.env)
        trial.extra_columns["probe_steps"] = trial.env.steps
        trial.env.reset()


def _try_get_state_dict(learner: Agent) -> StateDict:
    """Return the keys of the state dict that distances need, or an empty dict if the agent has no usable one."""
    if not implements(learner, Storable):
        return {}
    try:
        state = learner.state_dict()
        if detect_state_kind(state) is TaskKind.CONTINUOUS:
            return {}
        distances(state, [state], "p")
    except Exception:
        return {}
    return {
        key: np.asarray(state[key]) if key in ("q", "policy") else state[key] for key in _DISTANCE_KEYS if key in state
    }


def warm_up_trial(task: Task, agent: Plugin, budget: RunBudget) -> None:
    """Import and compile with a temporary agent, so that neither counts toward the run's timeout."""
    key = repr((agent, task.env_id))
    if key in _warmed_up_pairs:
        return
    _warmed_up_pairs.add(key)
    _ = ComparisonTrial(task, 0, budget).evaluator.threshold
    warm_up_agent(agent, task)
