"""The evidence that a tabular forecast needs before it ranks sources, and what it shows of the target's goal."""

import warnings

import numpy as np

from tasklib_similarity.data.empirical_mdp import IndexedTransitions, find_successes
from tasklib_similarity.data.horizons import describe_unknown_horizon
from tasklib_similarity.dynamics.tabular.forecast import TabularForecast
from tasklib_similarity.exceptions import NoEvidenceWarning

_MIN_AGREEING_SOURCES = 2  # one source alone does not show that a goal stays where it is
_MIN_VISITED_FRACTION = 0.8  # of the forecast's state-action pairs, from which the target's own steps suffice


def check_evidence(forecast: TabularForecast, stacklevel: int) -> bool:
    """Return whether the forecast can rank. If not, a `NoEvidenceWarning` gives the cause."""
    if failure := find_evidence_failure(forecast):
        warnings.warn(failure, NoEvidenceWarning, stacklevel=stacklevel + 1)
    return failure is None


def find_evidence_failure(forecast: TabularForecast) -> str | None:
    """Return why the forecast cannot rank, or None if it can."""
    reason = describe_missing_evidence(forecast) or _describe_poor_fit(forecast) or _describe_horizon_failure(forecast)
    return reason and f"the forecast cannot rank yet: {reason}"


def has_goal_moved(forecast: TabularForecast) -> bool:
    """Return whether the forecast has goal states that the majority of its sources do not share."""
    goals = _find_goal_states(forecast.model)
    source_goal_sets = [_find_goal_states(source.indexed_transitions) for source in forecast.sources]
    n_sharing = sum(_is_majority(len(goals & other), len(goals | other)) for other in source_goal_sets)
    return bool(goals) and not _is_majority(n_sharing, len(source_goal_sets))


def describe_missing_evidence(forecast: TabularForecast) -> str | None:
    """Return the evidence that the forecast lacks, or None.

    A target need not have reached its goal if most sources agree on one, and no step has ruled it out.
    """
    missing = forecast.missing_evidence
    if missing is None or not forecast.target.has_transitions:
        return missing
    transitions = forecast.model.transitions
    terminations = set(transitions.next_state[transitions.terminated].tolist())
    source_goal_sets = [
        goals for source in forecast.sources if (goals := _find_goal_states(source.indexed_transitions))
    ]
    n_agreeing = sum(_is_majority(len(goals & terminations), len(goals)) for goals in source_goal_sets)
    return None if n_agreeing >= _MIN_AGREEING_SOURCES and _is_majority(n_agreeing, len(source_goal_sets)) else missing


def _describe_horizon_failure(forecast: TabularForecast) -> str | None:
    return describe_unknown_horizon(forecast.possible_horizons) if len(forecast.possible_horizons) > 1 else None


def _describe_poor_fit(forecast: TabularForecast) -> str | None:
    if forecast.fit.is_accepted:
        return None
    visited_fraction = np.count_nonzero(forecast.target.indexed_transitions.n_outcomes) / np.count_nonzero(
        forecast.model.n_outcomes
    )
    if visited_fraction >= _MIN_VISITED_FRACTION:
        return None
    return (
        f"the library {forecast.fit.rejection_reason}, "
        f"and the target has tried only {visited_fraction:.0%} of the known actions itself"
    )


def _find_goal_states(model: IndexedTransitions) -> set[int]:
    return set(np.unique(model.transitions.next_state[find_successes(model)]).tolist())


def _is_majority(count: int, total: int) -> bool:
    return 2 * count > total
