"""Array operations on rows of outcomes, grouped by their state-action pair."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln

from tasklib_envs.arrays import Array
from tasklib_similarity.data.columns import ACTION, TERMINATED
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.posterior import BASE_PROBABILITY, MIN_UNSEEN_PSEUDO_COUNT
from tasklib_similarity.dynamics.tabular.prediction import MAX_HYPOTHESES, TransitionPrediction

NOT_FOUND = -1
_SAMPLED_OUTCOME_COUNT = 2000
TEST_PSEUDO_COUNT = 50.0  # the concentration of a predicted distribution when counts are scored against it


class KeyIndex:
    """A sorted index of integer keys, for repeated look-ups."""

    def __init__(self, keys: Array) -> None:
        self._order = np.append(np.argsort(keys, kind="stable"), NOT_FOUND)
        self._sorted_keys = np.append(keys[self._order[:-1]], np.iinfo(np.int64).max)

    def find_indices(self, queries: Array) -> Array:
        """Return the index of the first key that equals each query, or `NOT_FOUND`."""
        positions = np.searchsorted(self._sorted_keys, queries)
        return np.where(self._sorted_keys[positions] == queries, self._order[positions], NOT_FOUND)


def get_state_features(task: TabularData) -> Array:
    """Return `[S, F]`. If the features of unvisited states are unknown, return the state index as feature 0."""
    features = task.space.features
    if features.min(initial=0) >= 0:
        return features
    return np.outer(np.arange(len(features)), np.eye(features.shape[1], dtype=np.int64)[0])


def encode_outcomes(outcomes: Transitions, shape: tuple[int, int]) -> Array:
    """Return one integer for each row, which sorts by state, action, next state and termination."""
    state_count, action_count = shape
    keys: Array = (
        2 * (outcomes.compute_pair_indices(action_count) * state_count + outcomes.next_state) + outcomes.terminated
    )
    return keys


def sum_by_group(groups: Array, values: Array) -> Array:
    """Return, for each row of `values`, the sum over the rows with the same entry in `groups`."""
    if values.ndim == 1:
        return np.bincount(groups, values)[groups]
    return np.array([sum_by_group(groups, column) for column in values.T]).reshape(values.shape[::-1]).T


def normalize_by_group(groups: Array, weights: Array) -> Array:
    """Return `weights`, scaled so that those of each group add up to 1."""
    probabilities: Array = weights / sum_by_group(groups, weights)
    return probabilities


def drop_hypothesis_indices(outcomes: Transitions) -> Transitions:
    """Return a prediction's outcomes with the action alone in their action column."""
    rows = outcomes.rows.copy()
    rows[:, ACTION] //= MAX_HYPOTHESES
    return outcomes._replace(rows=rows)


def select_visited_outcomes(prediction: TransitionPrediction, observed: Transitions, shape: tuple[int, int]) -> Array:
    """Return a mask of the prediction's outcomes whose pairs occur in `observed`."""
    is_visited = np.bincount(observed.compute_pair_indices(shape[1]), minlength=shape[0] * shape[1]) > 0
    mask: Array = is_visited[prediction.outcomes.compute_pair_indices(shape[1] * MAX_HYPOTHESES) // MAX_HYPOTHESES]
    return mask


def compute_state_stride(prediction: TransitionPrediction) -> int:
    """Return `n` such that every `n`th state is a sufficient sample. `n` is odd to avoid aliasing with even sizes."""
    return len(prediction.sample_sizes) // _SAMPLED_OUTCOME_COUNT | 1


def clear_terminations(outcomes: Transitions, is_cleared: Array | bool = True) -> Transitions:
    """Return `outcomes` with `terminated` false in the rows of the mask `is_cleared`."""
    rows = outcomes.rows.copy()
    rows[:, TERMINATED] *= np.logical_not(is_cleared)
    return outcomes._replace(rows=rows)


def compute_log_likelihoods(
    pairs: Array,
    counts: Array,
    probabilities: Array,
    pseudo_counts: Array | float,
    unseen_pseudo_count: float = MIN_UNSEEN_PSEUDO_COUNT,
) -> Array:
    """Return each pair's Dirichlet-multinomial log-likelihood, `log L_k` in `posterior.py`, indexed by pair.

    Args:
        pairs, counts, probabilities: for each observed outcome, its pair, its count and its predicted probability.
        pseudo_counts: the prediction's weight in visits, for all outcomes or for each one's pair.
        unseen_pseudo_count: the pseudo-count of the outcomes that the prediction lacks.
    """
    alphas = pseudo_counts * probabilities + unseen_pseudo_count * BASE_PROBABILITY
    totals = pseudo_counts + unseen_pseudo_count
    visit_counts = sum_by_group(pairs, counts)
    normalizers = (gammaln(totals) - gammaln(totals + visit_counts)) * counts / visit_counts
    return np.bincount(pairs, gammaln(alphas + counts) - gammaln(alphas) + normalizers)


class LikeliestOutcomes(NamedTuple):
    """The outcomes of each pair's most probable hypothesis.

    Attributes:
        indices: their rows in the prediction.
        outcomes: without hypothesis indices, and with probabilities as counts.
        sample_sizes: for each outcome, the number of visits behind its hypothesis.
        pair_rewards: `[S * A]`, the expected reward, or NaN where nothing is predicted.
    """

    indices: Array
    outcomes: Transitions
    sample_sizes: Array
    pair_rewards: Array
    key_index: KeyIndex
    shape: tuple[int, int]

    @classmethod
    def from_prediction(
        cls, prediction: TransitionPrediction, shape: tuple[int, int], observed: Transitions | None = None
    ) -> Self:
        """Select each pair's most probable hypothesis: a priori, or a posteriori given the counts in `observed`."""
        pair_count, hypotheses = (
            shape[0] * shape[1],
            prediction.outcomes.compute_pair_indices(shape[1] * MAX_HYPOTHESES),
        )
        weights = np.bincount(hypotheses, prediction.outcomes.counts, pair_count * MAX_HYPOTHESES)
        scores = np.log(weights, out=np.full(len(weights), -np.inf), where=weights > 0)
        if observed is not None and len(observed.rows):
            log_likelihoods = _score_hypotheses(prediction, shape, observed)
            scores[: len(log_likelihoods)] += log_likelihoods
        best_hypotheses = scores.reshape(pair_count, MAX_HYPOTHESES).argmax(axis=1)
        indices = np.flatnonzero(best_hypotheses[hypotheses // MAX_HYPOTHESES] == hypotheses % MAX_HYPOTHESES)
        outcomes = drop_hypothesis_indices(prediction.outcomes.select(indices))
        outcomes = outcomes._replace(counts=outcomes.counts / weights[hypotheses[indices]])
        pairs = outcomes.compute_pair_indices(shape[1])
        pair_rewards = np.full(pair_count, np.nan)
        pair_rewards[pairs] = sum_by_group(pairs, outcomes.counts * outcomes.rewards)
        key_index = KeyIndex(encode_outcomes(outcomes, shape))
        return cls(indices, outcomes, prediction.sample_sizes[indices], pair_rewards, key_index, shape)

    def is_predicted(self, pairs: Array) -> Array:
        return ~np.isnan(self.pair_rewards[pairs])

    def find_outcomes(self, queries: Transitions) -> Array:
        """Return the index in `outcomes` of each row of `queries`, or `NOT_FOUND`."""
        return self.key_index.find_indices(encode_outcomes(queries, self.shape))

    def get_probabilities(self, queries: Transitions) -> Array:
        """Return the probability of each row of `queries`, which is 0 if it is not predicted."""
        probabilities: Array = np.append(self.outcomes.counts, 0.0)[self.find_outcomes(queries)]
        return probabilities


def _score_hypotheses(prediction: TransitionPrediction, shape: tuple[int, int], observed: Transitions) -> Array:
    """Return the log-likelihood of `observed`, indexed by `pair * MAX_HYPOTHESES + hypothesis`."""
    shape = shape[0], shape[1] * MAX_HYPOTHESES
    repeated = observed.select(np.arange(len(observed.rows)).repeat(MAX_HYPOTHESES))
    repeated.rows[:, ACTION] = repeated.action * MAX_HYPOTHESES + np.arange(len(repeated.rows)) % MAX_HYPOTHESES
    indices = KeyIndex(encode_outcomes(prediction.outcomes, shape)).find_indices(encode_outcomes(repeated, shape))
    probabilities = normalize_by_group(prediction.outcomes.compute_pair_indices(shape[1]), prediction.outcomes.counts)
    probabilities = np.append(probabilities, 0.0)[indices]
    return compute_log_likelihoods(
        repeated.compute_pair_indices(shape[1]), repeated.counts, probabilities, TEST_PSEUDO_COUNT
    )
