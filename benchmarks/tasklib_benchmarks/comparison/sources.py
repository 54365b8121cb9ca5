"""The sources of a transfer run, and the selection of a library's nearest entries."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tasklib_benchmarks.comparison.trial import ComparisonTrial
from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.source_selection.probes import MIN_PROBE_STEPS, run_probe
from tasklib_benchmarks.source_selection.rollout_ranking import rank_by_rollouts
from tasklib_benchmarks.specs.plugins import Plugin
from tasklib_similarity import MEASURES, NoEvidenceWarning, SkippedEntryWarning, TaskLibrary, TaskMap
from tasklib_similarity.data.empirical_mdp import find_successes
from tasklib_similarity.data.state_dicts import TRANSITION_KEYS, StateDict
from tasklib_similarity.data.task_kind import TaskKind, detect_env_kind
from tasklib_similarity.data.transitions import read_transitions
from tasklib_similarity.measures.registry import as_measure


@dataclass(frozen=True)
class TransferPlan:
    """The sources of a run: all of `sources`, or with a `measure`, the `nearest` ones after `probe` steps."""

    method: Plugin
    sources: FileSet | None = None
    measure: Plugin | None = None
    nearest: int = 1
    probe: int = 0


def select_nearest_sources(trial: ComparisonTrial, library: TaskLibrary, plan: TransferPlan) -> dict[str, StateDict]:
    """Probe the task for at most half the budget, and return the nearest entries of `library`.

    If the "forecast" measure cannot rank every entry, real rollouts rank them. With any other measure, entries without
    a distance are excluded.
    """
    assert plan.measure is not None
    env, measure, max_steps = trial.env, plan.measure.load(), trial.budget.steps // 2
    is_continuous = detect_env_kind(env) is TaskKind.CONTINUOUS
    steps = min(max(plan.probe, MIN_PROBE_STEPS), max_steps)
    seeks_goal = not is_continuous and _has_goal(library)
    probe = run_probe(env, steps, trial.seed, max_goal_search_steps=max_steps if seeks_goal else 0)
    with warnings.catch_warnings(action="ignore", category=NoEvidenceWarning):
        ranking = library.rank(probe, measure, **plan.measure.params)
    names = [name for name, distance in ranking if not np.isnan(distance)]
    if len(names) < len(ranking) and as_measure(measure) is MEASURES["forecast"]:
        table = rank_by_rollouts(env, library, trial.budget.steps - env.steps, trial.seed)
        # Wrong initial action values decay slowly, so a source must be significantly better than the worst.
        is_selected = is_continuous | (table["low"] > table["mean"].min())
        names = list(table.index[is_selected])
    trial.extra_columns["probe_steps"] = env.steps
    env.reset()
    nearest = {name: library[name] for name in names[: plan.nearest]}
    if find_mapping := get_mapping_finder(plan):
        return {name: find_mapping(probe, source).apply(probe, source) for name, source in nearest.items()}
    return dict(nearest)


def get_mapping_finder(plan: TransferPlan) -> Callable[[StateDict, StateDict], TaskMap] | None:
    """Return the measure's mapping search, if it has one. Its sources must be transferred through that mapping."""
    return None if plan.measure is None else as_measure(plan.measure.load()).find_mapping


def _has_goal(library: TaskLibrary) -> bool:
    """Return whether any source has a successful episode, or stores no transitions and so may have one."""
    with warnings.catch_warnings(action="ignore", category=SkippedEntryWarning):
        states = (state for _, state in library.entries(("q", "r", *TRANSITION_KEYS)))
        return any("transitions" not in state or find_successes(read_transitions(state)).any() for state in states)
