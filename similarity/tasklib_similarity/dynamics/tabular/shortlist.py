"""Single-pass selection and weighting of the sources whose transition counts best predict a target's transitions."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import inline, kernel
from tasklib_similarity.data.columns import NEXT_STATE, TERMINATED
from tasklib_similarity.data.empirical_mdp import IndexedTransitions
from tasklib_similarity.data.graph import read_row
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.transitions import Transitions

SHORTLIST_LENGTH = 6
_MAX_SCORED_TRANSITIONS = 6000  # of the target. More would rarely change the ranking.
MAX_TRANSITION_COUNT = 3  # counts are clipped at this, so that a frequently used path does not dominate a score
UNSEEN_OUTCOME_PROBABILITY = 0.005  # of an outcome that a source has not observed
UNVISITED_PAIR_PROBABILITY = 0.02  # of any outcome of a state-action pair that a source has not visited
_REWARD_TOLERANCE = 0.5
_MIN_WEIGHT = 1e-3  # relative to the best source, so that any source can predict a pair that the others lack
# The weights are raised to the exponent with the highest posterior, given the pooled counts' likelihood of the target.
_WEIGHT_EXPONENTS, _EXPONENT_LOG_PRIOR = np.array([1.0, 0.3, 0.05]), np.array([0.0, -2.0, -3.0])


class MismatchWeights(NamedTuple):
    """The weight of a source's outcome that has the observed next state, but another termination flag or reward."""

    termination_mismatch: float
    reward_mismatch: float


EXACT_MATCH, PARTIAL_MATCH = MismatchWeights(0.0, 0.0), MismatchWeights(0.1, 0.3)


@dataclass(frozen=True, eq=False)
class ScoredSource:
    """A source and its pooling weight. The weights of a shortlist sum to 1."""

    name: str
    record: TabularData
    weight: float


def select_shortlist(
    target: TabularData, sources: Iterable[tuple[str, TabularData]], length: int = SHORTLIST_LENGTH
) -> dict[str, TabularData]:
    """Return the `length` sources whose modal next states match most of the target's transitions, best first.

    Only each source's table of modal next states is read, and only the best sources so far are held in memory.
    """
    sample = _subsample_transitions(target.transitions)
    best: list[tuple[int, str, TabularData]] = []
    for name, source in sources:
        if has_model(source):
            match_count = int(
                sample.counts @ (source.modal_next_states[sample.state, sample.action] == sample.next_state)
            )
            best = sorted([*best, (match_count, name, source)], key=lambda scored: -scored[0])[:length]
    return {name: source for _, name, source in best}


def has_model(source: TabularData) -> bool:
    return bool(source.modal_next_states.max(initial=-1) >= 0)


def score_sources(target: TabularData, sources: dict[str, TabularData]) -> list[ScoredSource]:
    """Weight `sources` by the likelihood of the target's transitions, and sort them by decreasing weight.

    The likelihoods are tempered, because sampling noise in the sources' counts causes much of their differences.
    """
    sources = {name: source for name, source in sources.items() if source.has_transitions}  # a file may be damaged
    if not sources:
        return []
    sample, n_actions = _subsample_transitions(target.transitions), target.shape[1]
    counts = np.array(
        [_tabulate_counts(sample, source.indexed_transitions, n_actions, PARTIAL_MATCH) for source in sources.values()]
    )
    scores = _score_counts(sample, counts)
    log_weights = ((scores - scores.max()) / math.sqrt(1 + len(sample.counts))).clip(math.log(_MIN_WEIGHT))
    candidates = np.exp(np.outer(_WEIGHT_EXPONENTS, log_weights))
    weights = candidates[np.argmax(_score_counts(sample, np.tensordot(candidates, counts, 1)) + _EXPONENT_LOG_PRIOR)]
    scored = map(ScoredSource, sources, sources.values(), (weights / weights.sum()).tolist(), strict=True)
    return sorted(scored, key=lambda source: -source.weight)


def compute_source_log_likelihood(
    observed: Transitions, source: IndexedTransitions, n_actions: int, mismatch_weights: MismatchWeights
) -> float:
    """Return the log-likelihood of `observed` under the relative frequencies of `source`."""
    return float(_score_counts(observed, _tabulate_counts(observed, source, n_actions, mismatch_weights)[None])[0])


def _score_counts(observed: Transitions, counts: Array) -> Array:
    """Return the log-likelihood of `observed` for each source, from `[n_sources, 2, n_transitions]` counts."""
    match_count, visit_count = counts.swapaxes(0, 1)
    default = np.full_like(match_count, UNVISITED_PAIR_PROBABILITY - UNSEEN_OUTCOME_PROBABILITY)
    frequencies = np.divide(match_count, visit_count, out=default, where=visit_count > 0)
    scores: Array = (np.log(frequencies + UNSEEN_OUTCOME_PROBABILITY) * observed.counts).sum(axis=1)
    return scores


def _tabulate_counts(
    observed: Transitions, source: IndexedTransitions, n_actions: int, mismatch_weights: MismatchWeights
) -> Array:
    """Return `[2, n_transitions]`, the results of `count_matching_outcomes` for each row of `observed`."""
    counts = np.empty((2, len(observed.counts)))
    _fill_counts(observed, source, n_actions, mismatch_weights, counts)
    return counts


@kernel
def _fill_counts(
    observed: Transitions, source: IndexedTransitions, n_actions: int, mismatch_weights: MismatchWeights, counts: Array
) -> None:
    for i in range(len(observed.counts)):
        state, action, next_state, terminated = read_row(observed.rows, i)
        pair = state * n_actions + action
        counts[0, i], counts[1, i] = count_matching_outcomes(
            source, pair, next_state, terminated, observed.rewards[i], mismatch_weights
        )


def _subsample_transitions(observed: Transitions) -> Transitions:
    stride = len(observed.counts) // _MAX_SCORED_TRANSITIONS + 1
    rows, counts, rewards = (np.ascontiguousarray(column[::stride]) for column in observed)
    return Transitions(rows, counts.clip(max=MAX_TRANSITION_COUNT), rewards)


@inline
def count_matching_outcomes(
    source: IndexedTransitions,
    pair: int,
    next_state: int,
    terminated: bool,
    reward: float,
    mismatch_weights: MismatchWeights,
) -> tuple[float, float]:
    """Return the source's weighted count of this outcome of `pair`, and its visit count of `pair`."""
    match_count = visit_count = 0.0
    for j in range(source.offsets[pair], source.offsets[pair + 1]):
        visit_count += source.counts[j]
        if source.rows[j, NEXT_STATE] != next_state:
            continue
        if source.rows[j, TERMINATED] != terminated:
            match_count += source.counts[j] * mismatch_weights.termination_mismatch
        elif abs(source.rewards[j] - reward) >= _REWARD_TOLERANCE:
            match_count += source.counts[j] * mismatch_weights.reward_mismatch
        else:
            match_count += source.counts[j]
    return match_count, visit_count
