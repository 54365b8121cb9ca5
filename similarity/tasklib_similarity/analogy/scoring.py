"""Scoring of state mappings on the target's transitions, with the best action mapping for each.

An outcome with probability `q` in the mapped source scores the log-likelihood ratio
`log((q + unseen_outcome_probability) / unvisited_pair_probability)`, so a mapping that predicts nothing scores 0.
The scores are summed for each pair of a target action and a source action. The best action mapping is then the
solution of a linear assignment problem, and needs no search over permutations.
"""

import math
from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import as_int, kernel
from tasklib_similarity.data.columns import NEXT_STATE, STATE
from tasklib_similarity.data.empirical_mdp import IndexedTransitions, estimate_step_reward
from tasklib_similarity.data.graph import read_row
from tasklib_similarity.data.spaces import NO_ROW
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.shortlist import (
    MAX_TRANSITION_COUNT,
    PARTIAL_MATCH,
    UNSEEN_OUTCOME_PROBABILITY,
    UNVISITED_PAIR_PROBABILITY,
    MismatchWeights,
    count_matching_outcomes,
)

MIN_OUTCOME_PROBABILITY = 0.15  # a less frequent outcome is treated as noise
_MAX_START_STATES = 3  # of the target, on which a mapping is tested
_START_MISMATCH_SCORE = math.log(0.05)  # of a start state whose image is not a start state
_UNMAPPED_STATE_WEIGHT = 0.1  # with which any state change of the source matches a next state that has no image
_MIN_RELATIVE_COVERAGE = 0.2  # of the maximum coverage; below it, the scores of unmapped transitions are not imputed
_IDENTITY_BONUS = 1e-6  # breaks ties between action mappings
_BASE_MARGIN, _TRANSITION_SCORE_STD = 3.0, 0.3
_NEXT_STATE_ONLY = MismatchWeights(termination_mismatch=1.0, reward_mismatch=1.0)
_FIT_MISMATCH_WEIGHTS = MismatchWeights(termination_mismatch=0.0, reward_mismatch=0.5)
_MAX_Z_SCORE = 2.0  # an outcome's count is explained up to this many standard deviations above its expectation


class TransitionSample(NamedTuple):
    """A sample of the target's transitions. States in `transitions` and `starts` are indices into `states`."""

    states: Array
    transitions: Transitions
    starts: Array
    n_actions: int

    @property
    def margin(self) -> float:
        """The score difference up to which two mappings are tied."""
        return _BASE_MARGIN + _TRANSITION_SCORE_STD * math.sqrt(len(self.transitions.counts))


def sample_transitions(target: TabularData, size: int) -> TransitionSample:
    """Draw a stratified sample with equal strata, since rare transition types distinguish symmetric mappings."""
    transitions, n_actions = target.transitions, target.shape[1]
    visit_counts = transitions.count_pair_visits(n_actions)
    probabilities = transitions.counts / visit_counts
    reward_signs = np.sign(transitions.rewards - estimate_step_reward(transitions)).astype(int) + 1
    is_self_loop = transitions.state == transitions.next_state
    strata = np.ravel_multi_index((transitions.terminated, is_self_loop, reward_signs), (2, 2, 3))
    is_frequent = probabilities >= min(MIN_OUTCOME_PROBABILITY, probabilities.mean())
    rows_by_stratum = [
        np.flatnonzero(is_frequent & (strata == stratum))
        for stratum in np.flatnonzero(np.bincount(strata[is_frequent]))
    ]
    rng, stratum_size = np.random.default_rng(0), size // len(rows_by_stratum)
    selected_rows = np.sort(np.concatenate([rng.permutation(rows)[:stratum_size] for rows in rows_by_stratum]))
    clipped_counts = probabilities * visit_counts.clip(max=MAX_TRANSITION_COUNT)
    sample = Transitions(transitions.rows, clipped_counts, transitions.rewards).select(selected_rows)
    starts = np.flatnonzero(target.starts)[:_MAX_START_STATES]
    states = np.unique(np.concatenate([sample.state, sample.next_state, starts]))
    sample.rows[:, [STATE, NEXT_STATE]] = np.searchsorted(states, sample.rows[:, [STATE, NEXT_STATE]])
    return TransitionSample(states, sample, np.searchsorted(states, starts), n_actions)


def score_mappings(
    sample: TransitionSample, images: Array, source: TabularData, is_partial: Array | None = None
) -> tuple[Array, Array]:
    """Return the scores `[n_mappings]` and the best action mappings `[n_mappings, n_actions]`.

    Args:
        images: `[n_mappings, len(sample.states)]`, the source's row for each state, or `NO_ROW`.
        is_partial: a mask of the mappings onto the whole of a source that is smaller than the target. They
            necessarily leave transitions unmapped, and are not penalized for those.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and rarely needed

    images = np.ascontiguousarray(images, np.int32)
    is_partial = np.zeros(len(images), bool) if is_partial is None else is_partial
    action_scores = np.zeros((len(images), sample.n_actions, source.shape[1]))
    _score_actions(sample.transitions, images, is_partial, source.indexed_transitions, PARTIAL_MATCH, action_scores)
    biased_scores = action_scores + _IDENTITY_BONUS * np.eye(*action_scores.shape[1:])
    actions = biased_scores.argmax(axis=2)  # remains for the unassigned actions, if the source has fewer
    for action_mapping, score_matrix in zip(actions, biased_scores, strict=True):
        target_actions, source_actions = linear_sum_assignment(score_matrix, maximize=True)
        action_mapping[target_actions] = source_actions
    scores = np.take_along_axis(action_scores, actions[..., None], axis=2).sum(axis=(1, 2))
    if is_partial.any():
        scores[is_partial] = _impute_unmapped_scores(sample.transitions, images[is_partial], scores[is_partial])
    start_images = images[:, sample.starts]
    is_start_mismatch = np.where(start_images == NO_ROW, ~is_partial[:, None], source.starts[start_images] == 0)
    return scores + _START_MISMATCH_SCORE * is_start_mismatch.sum(axis=1), actions


def _impute_unmapped_scores(transitions: Transitions, images: Array, scores: Array) -> Array:
    """Score each unmapped transition with the maximum over mappings of the mean score per mapped transition."""
    is_mapped = (images[:, transitions.state] != NO_ROW) & (images[:, transitions.next_state] != NO_ROW)
    mapped_counts = is_mapped @ transitions.counts
    is_eligible = mapped_counts > _MIN_RELATIVE_COVERAGE * mapped_counts.max()
    if not is_eligible.any():
        return scores
    max_mean_score = (scores[is_eligible] / mapped_counts[is_eligible]).max()
    return scores + np.where(is_eligible, max_mean_score * (transitions.counts.sum() - mapped_counts), 0.0)


def compute_explained_fraction(target: TabularData, source: TabularData, states: Array, actions: Array) -> float:
    """Return the fraction of outcomes that the mapped source explains, averaged over the target's visited pairs."""
    transitions = target.transitions
    visit_counts, explained_counts = transitions.count_pair_visits(target.shape[1]), np.zeros(len(transitions.counts))
    _count_explained(
        transitions, visit_counts, states, actions, source.indexed_transitions, source.shape[1], explained_counts
    )
    return float((explained_counts / visit_counts).sum() / (transitions.counts / visit_counts).sum())


@kernel
def _score_actions(
    transitions: Transitions,
    images: Array,
    is_partial: Array,
    source: IndexedTransitions,
    mismatch_weights: MismatchWeights,
    scores: Array,
) -> None:
    """Accumulate `scores` `[n_mappings, n_target_actions, n_source_actions]`."""
    n_source_actions = scores.shape[2]
    for mapping in range(len(images)):
        for i in range(len(transitions.counts)):
            state, action, next_state, terminated = read_row(transitions.rows, i)
            image, next_image = as_int(images[mapping, state]), as_int(images[mapping, next_state])
            if image == NO_ROW or (is_partial[mapping] and next_image == NO_ROW):
                continue
            for source_action in range(n_source_actions):
                pair = image * n_source_actions + source_action
                if next_image == NO_ROW:
                    self_loop_count, visit_count = count_matching_outcomes(
                        source, pair, image, False, 0.0, _NEXT_STATE_ONLY
                    )
                    match_count = _UNMAPPED_STATE_WEIGHT * (visit_count - self_loop_count)
                else:
                    match_count, visit_count = count_matching_outcomes(
                        source, pair, next_image, terminated, transitions.rewards[i], mismatch_weights
                    )
                if visit_count:
                    likelihood_ratio = (
                        match_count / visit_count + UNSEEN_OUTCOME_PROBABILITY
                    ) / UNVISITED_PAIR_PROBABILITY
                    scores[mapping, action, source_action] += transitions.counts[i] * math.log(likelihood_ratio)


@kernel
def _count_explained(
    transitions: Transitions,
    visit_counts: Array,
    states: Array,
    actions: Array,
    source: IndexedTransitions,
    n_source_actions: int,
    explained_counts: Array,
) -> None:
    for i in range(len(transitions.counts)):
        state, action, next_state, terminated = read_row(transitions.rows, i)
        if states[state] == NO_ROW:
            continue
        pair = states[state] * n_source_actions + actions[action]
        match_count, source_visit_count = count_matching_outcomes(
            source, pair, states[next_state], terminated, transitions.rewards[i], _FIT_MISMATCH_WEIGHTS
        )
        if match_count:
            expected_count = visit_counts[i] * match_count / source_visit_count
            std = math.sqrt(expected_count * (1 + visit_counts[i] / source_visit_count))  # from both tasks' counts
            explained_counts[i] = min(transitions.counts[i], expected_count + _MAX_Z_SCORE * std)
