"""Sampling of local changes that resemble those between the sources, such as a closed road or a toll.

Each source differs from the consensus in some pairs. The target is exchangeable with the sources, so a sample applies
all of one source's differences together, either at the source's own states or at a random offset in state index.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from tasklib_envs.arrays import Array
from tasklib_similarity.data.columns import ACTION, NEXT_STATE, STATE
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.consensus import Consensus
from tasklib_similarity.dynamics.tabular.outcomes import (
    NOT_FOUND,
    TEST_PSEUDO_COUNT,
    KeyIndex,
    LikeliestOutcomes,
    clear_terminations,
    compute_log_likelihoods,
    drop_hypothesis_indices,
    encode_outcomes,
    normalize_by_group,
    sum_by_group,
)
from tasklib_similarity.dynamics.tabular.posterior import UNSEEN_PSEUDO_COUNT_IF_CHANGED
from tasklib_similarity.dynamics.tabular.prediction import MAX_HYPOTHESES, TransitionPrediction
from tasklib_similarity.dynamics.tabular.reward_features import is_close

_MIN_LOG_BAYES_FACTOR = 2.0  # from which a source's counts show a change
_MAX_LOG_WEIGHT = 4.0  # of a source, from the target's visits to the pairs in which it differs


class _SourceDifferences(NamedTuple):
    """`outcomes` has a source's counts in its changed pairs. Rewards in both parts are relative to the consensus's."""

    outcomes: Transitions
    reward_pairs: Array
    reward_differences: Array


class LocalChangeSampler:
    """Applies the differences of a random source to a prediction, as far as the target's counts permit."""

    def __init__(self, consensus: Consensus) -> None:
        self._shape, self._observed = consensus.forecast.target.shape, consensus.library.observed
        self._prediction, self._factored_pairs = consensus.prediction, consensus.library.factored_pairs
        self._likeliest = LikeliestOutcomes.from_prediction(consensus.prediction, self._shape)
        outcomes = self._likeliest.outcomes
        self._edge_keys = np.unique(outcomes.state.astype(np.int64) * self._shape[0] + outcomes.next_state)
        self._edge_index = KeyIndex(self._edge_keys)
        self._differences = [self._find_differences(source.record) for source in consensus.sources]
        self._majority = _find_majority_differences(self._differences, self._shape[1])
        self._log_likelihoods = self._score_counts(self._observed, self._likeliest.get_probabilities(self._observed))
        log_weights = [self._compute_log_weight(differences.outcomes) for differences in self._differences]
        self._weights = softmax(np.clip(log_weights, -_MAX_LOG_WEIGHT, _MAX_LOG_WEIGHT))

    def apply_sample(self, prediction: TransitionPrediction, rng: np.random.Generator) -> TransitionPrediction:
        if (len(self._majority.outcomes.rows) or len(self._majority.reward_pairs)) and rng.random() < 0.5:
            prediction = self._apply_differences(prediction, self._majority, rng)
        if rng.random() < 0.5:
            differences = self._differences[rng.choice(len(self._weights), p=self._weights)]
        else:
            differences = self._shift_differences(self._differences[rng.integers(len(self._weights))], rng)
        return self._apply_differences(prediction, differences, rng)

    def _find_differences(self, source: TabularData) -> _SourceDifferences:
        likeliest, action_count, observed = self._likeliest, self._shape[1], source.transitions
        observed = observed.select(likeliest.is_predicted(observed.compute_pair_indices(action_count)))
        is_location_terminal = observed.terminated & self._prediction.terminates_by_location
        observed, pairs = (
            clear_terminations(observed, is_location_terminal),
            observed.compute_pair_indices(action_count),
        )
        indices = likeliest.find_outcomes(observed)
        expected = np.where(indices == NOT_FOUND, likeliest.pair_rewards[pairs], likeliest.outcomes.rewards[indices])
        differences = np.where(
            is_location_terminal | is_close(observed.rewards, expected), 0.0, observed.rewards - expected
        )
        differences *= self._prediction.reward_basis is None  # with a basis, the reward regression models them

        log_ratios = self._score_counts(observed, np.zeros(len(pairs)), 0.0, UNSEEN_PSEUDO_COUNT_IF_CHANGED)
        log_ratios -= self._score_counts(observed, likeliest.get_probabilities(observed))
        is_changed = (log_ratios[pairs] > _MIN_LOG_BAYES_FACTOR) & ~np.isin(pairs, self._factored_pairs)
        pair_differences = np.bincount(pairs, normalize_by_group(pairs, observed.counts) * differences * ~is_changed)
        reward_pairs = np.flatnonzero(pair_differences)
        outcomes = observed._replace(rewards=differences).select(is_changed)
        return _SourceDifferences(outcomes, reward_pairs, pair_differences[reward_pairs])

    def _shift_differences(self, differences: _SourceDifferences, rng: np.random.Generator) -> _SourceDifferences:
        """Shift `differences` by a random state offset, replacing each unreachable next state with a reachable one."""
        (state_count, action_count), offset = self._shape, rng.integers(self._shape[0])
        rows = differences.outcomes.rows.copy()
        rows[:, [STATE, NEXT_STATE]] = (rows[:, [STATE, NEXT_STATE]] + offset) % state_count
        outcomes = differences.outcomes._replace(rows=rows)
        outcomes = outcomes.select(self._likeliest.is_predicted(outcomes.compute_pair_indices(action_count)))
        first_edge_keys = outcomes.state.astype(np.int64) * state_count
        is_unreachable = self._edge_index.find_indices(first_edge_keys + outcomes.next_state) == NOT_FOUND
        is_unreachable &= outcomes.next_state != outcomes.state
        substitutes = self._edge_keys[
            rng.integers(*np.searchsorted(self._edge_keys, [first_edge_keys, first_edge_keys + state_count]))
        ]
        outcomes.rows[is_unreachable, NEXT_STATE] = substitutes[is_unreachable] % state_count
        reward_pairs = (differences.reward_pairs + offset * action_count) % (state_count * action_count)
        return _SourceDifferences(outcomes, reward_pairs, differences.reward_differences)

    def _apply_differences(
        self, prediction: TransitionPrediction, differences: _SourceDifferences, rng: np.random.Generator
    ) -> TransitionPrediction:
        """Apply `differences`, accepting each changed pair with the likelihood ratio of the target's counts."""
        action_count, pair_count = self._shape[1], len(self._log_likelihoods)
        outcomes = differences.outcomes
        is_accepted = rng.exponential(size=pair_count) > -self._compare_with_consensus(outcomes)
        outcomes = outcomes.select(is_accepted[outcomes.compute_pair_indices(action_count)])
        changed_pairs, predicted = (
            outcomes.compute_pair_indices(action_count),
            drop_hypothesis_indices(prediction.outcomes),
        )
        pairs = predicted.compute_pair_indices(action_count)
        rewards = predicted.rewards + np.bincount(*differences[1:], pair_count)[pairs]
        pair_rewards = np.bincount(pairs, normalize_by_group(pairs, predicted.counts) * rewards, pair_count)
        is_unchanged = np.bincount(changed_pairs, minlength=pair_count)[pairs] == 0
        candidates = np.flatnonzero(~is_unchanged)
        matches = KeyIndex(encode_outcomes(predicted.select(candidates), self._shape))
        indices = np.append(candidates, NOT_FOUND)[matches.find_indices(encode_outcomes(outcomes, self._shape))]
        new_rewards = outcomes.rewards + np.where(indices == NOT_FOUND, pair_rewards[changed_pairs], rewards[indices])
        outcomes.rows[:, ACTION] *= MAX_HYPOTHESES
        added = Transitions(outcomes.rows, normalize_by_group(changed_pairs, outcomes.counts), new_rewards)
        unchanged = prediction.outcomes._replace(rewards=rewards).select(is_unchanged)
        sample_sizes = np.append(prediction.sample_sizes[is_unchanged], sum_by_group(changed_pairs, outcomes.counts))
        return prediction._replace(
            outcomes=Transitions.concatenate([unchanged, added]), sample_sizes=sample_sizes, reward_basis=None
        )

    def _compute_log_weight(self, outcomes: Transitions) -> float:
        """Sum the log Bayes factors of a source's changed pairs that the target confirms, or of all if there are none.

        A source may have several changes, and a confirmed one counts even if the target refutes another.
        """
        log_ratios = self._compare_with_consensus(outcomes)
        return float(log_ratios[log_ratios > _MIN_LOG_BAYES_FACTOR].sum() or log_ratios.sum())

    def _compare_with_consensus(self, outcomes: Transitions) -> Array:
        """Return by pair the log-likelihood ratio of the target's counts, under `outcomes` against the consensus."""
        pairs = outcomes.compute_pair_indices(self._shape[1])
        keys, groups = np.unique(encode_outcomes(outcomes, self._shape), return_inverse=True)
        probabilities = np.append(np.bincount(groups, normalize_by_group(pairs, outcomes.counts)), 0.0)
        observed = self._observed.select(np.isin(self._observed.compute_pair_indices(self._shape[1]), pairs))
        indices = KeyIndex(keys).find_indices(encode_outcomes(observed, self._shape))
        log_likelihoods = self._score_counts(observed, probabilities[indices])
        return np.where(log_likelihoods == 0, 0.0, log_likelihoods - self._log_likelihoods)

    def _score_counts(self, observed: Transitions, probabilities: Array, *prior: float) -> Array:
        """Return `[S * A]` log-likelihoods, which are 0 for the pairs that `observed` lacks."""
        pairs = observed.compute_pair_indices(self._shape[1])
        scores = compute_log_likelihoods(pairs, observed.counts, probabilities, *prior or [TEST_PSEUDO_COUNT])
        return np.pad(scores.astype(float), (0, self._shape[0] * self._shape[1] - len(scores)))


def _find_majority_differences(differences: list[_SourceDifferences], action_count: int) -> _SourceDifferences:
    """Return the differences that most sources have, in which the consensus follows a few sources of high weight."""
    outcomes = Transitions.concatenate(source.outcomes for source in differences)
    source_indices = np.repeat(range(len(differences)), [len(source.outcomes.rows) for source in differences])
    pairs = outcomes.compute_pair_indices(action_count)
    source_counts = sum_by_group(
        pairs, 1 / sum_by_group(pairs * len(differences) + source_indices, np.ones(len(pairs)))
    )
    is_first_source = source_indices == source_indices[KeyIndex(pairs).find_indices(pairs)]
    outcomes = outcomes.select((2 * source_counts > len(differences)) & is_first_source)
    reward_pairs, reward_differences = (np.concatenate(column) for column in list(zip(*differences, strict=True))[1:])
    reward_pairs, first_indices, counts = np.unique(reward_pairs, return_index=True, return_counts=True)
    is_common = 2 * counts > len(differences)
    return _SourceDifferences(outcomes, reward_pairs[is_common], reward_differences[first_indices[is_common]])
