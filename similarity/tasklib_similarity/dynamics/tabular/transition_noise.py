"""Estimation of outcomes that the sources lack and that may follow any action: slips, drifts, jumps, terminations."""

from collections.abc import Iterator
from functools import cached_property
from itertools import compress

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from tasklib_envs.arrays import Array
from tasklib_similarity.data.columns import ACTION, NEXT_STATE, TERMINATED
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.outcomes import (
    NOT_FOUND,
    KeyIndex,
    LikeliestOutcomes,
    encode_outcomes,
    select_visited_outcomes,
    sum_by_group,
)
from tasklib_similarity.dynamics.tabular.prediction import MAX_HYPOTHESES, TransitionPrediction

# The candidates for the fraction of steps that are noise, and for the fraction of pairs that have changed locally
_NOISE_RATES = np.array([0.0, 0.003, 0.01, 0.03, 0.06, 0.12, 0.25, 0.45, 0.7])
_NOISE_PRIOR = np.array([0.76, *[0.03] * 8])
_RATE_FACTORS, _RATE_FACTOR_PRIOR = np.array([0.0, 1.0, 2.5]), np.array([0.15, 0.7, 0.15])  # of one pair's noise rate
_LOG_ODDS_PER_REPEAT = 1.0
_CHANGE_RATES = np.array([0.01, 0.03, 0.1, 0.3, 0.8])
_MIN_PROBABILITY_TO_SAMPLE, _MIN_PROBABILITY_TO_PREDICT = 0.02, 0.9
_MAX_SLIP_ACTIONS, _DESTINATION_COUNT, _DRIFT_COUNT = 12, 3, 4
_EM_STEPS = 30
_MIN_STEP_COUNT = 0.5  # that a kernel must explain


class TransitionNoise:
    """A mixture of the prediction with kernels that each turn a predicted outcome into another.

    The kernels substitute another action, self-loop, terminate, jump to one state, or offset the next state's index.

    Args:
        observed: the target's transitions, with terminations as in `prediction`.

    Attributes:
        probability: that the unpredicted outcomes are noise, and not local changes or the sources' missing mass.
    """

    def __init__(self, observed: Transitions, prediction: TransitionPrediction, shape: tuple[int, int]) -> None:
        self._prediction, self._shape, self._observed = prediction, shape, observed
        visited = prediction.select_outcomes(select_visited_outcomes(prediction, observed, shape))
        likeliest = LikeliestOutcomes.from_prediction(visited, shape, observed)
        observed = observed.select(likeliest.is_predicted(observed.compute_pair_indices(shape[1])))
        probabilities, pairs = likeliest.get_probabilities(observed), observed.compute_pair_indices(shape[1])
        self.probability = (
            _compute_noise_probability(likeliest, observed, probabilities == 0) if 0 in probabilities else 0.0
        )
        is_local = (sum_by_group(pairs, probabilities) == 0) & (observed.counts > 1)
        is_local &= observed.counts == sum_by_group(pairs, observed.counts)
        self._fitted, self._fitted_probabilities = observed.select(~is_local), probabilities[~is_local]

    @property
    def is_detected(self) -> bool:
        return self.probability > 0.5 and bool(self._mixture[0])

    @cached_property
    def _likeliest(self) -> LikeliestOutcomes:
        return LikeliestOutcomes.from_prediction(self._prediction, self._shape, self._observed)

    @cached_property
    def _mixture(self) -> tuple[list[Transitions], Array]:
        """The kernels in use, and the number of steps that the prediction and each of them explain."""
        observed, probabilities = self._fitted, self._fitted_probabilities
        kernels = list(self._list_kernels(observed.select(probabilities == 0)))
        likelihoods = [probabilities, *(self._get_probabilities(kernel, observed) for kernel in kernels)]
        step_counts = _count_responsibilities(np.array(likelihoods), observed.counts)
        is_used = step_counts[1:] >= _MIN_STEP_COUNT
        return list(compress(kernels, is_used)), np.append(step_counts[0] + 1, step_counts[1:][is_used])

    def add_noise(
        self, prediction: TransitionPrediction, rng: np.random.Generator | None = None
    ) -> TransitionPrediction:
        """Mix the expected noise, or with `rng` a sample of it, into a prediction with the fitted one's rows."""
        threshold = _MIN_PROBABILITY_TO_PREDICT if rng is None else rng.random()
        if self.probability < max(threshold, _MIN_PROBABILITY_TO_SAMPLE) or not self._mixture[0]:
            return prediction
        kernels, step_counts = self._mixture
        weights = step_counts / step_counts.sum() if rng is None else rng.dirichlet(step_counts)
        likeliest, (state_count, action_count) = self._likeliest, self._likeliest.shape
        base = prediction.select_outcomes(likeliest.indices)
        base_pairs = likeliest.outcomes.compute_pair_indices(action_count)
        probabilities = base.outcomes.counts / sum_by_group(base_pairs, base.outcomes.counts)
        pair_sample_sizes = np.zeros(state_count * action_count)
        pair_sample_sizes[base_pairs] = base.sample_sizes
        parts = []
        for kernel, weight in zip([likeliest.outcomes, *kernels], weights, strict=True):
            rewards = base.outcomes.rewards + kernel.rewards - likeliest.outcomes.rewards
            parts.append(Transitions(kernel.rows, weight * probabilities, rewards))
        outcomes = Transitions.concatenate(parts)
        sample_sizes = pair_sample_sizes[outcomes.compute_pair_indices(action_count)]
        outcomes.rows[:, ACTION] *= MAX_HYPOTHESES
        mixed = base.select_outcomes(np.tile(np.arange(len(probabilities)), len(parts)))
        mixed = mixed._replace(outcomes=outcomes, sample_sizes=sample_sizes)
        return mixed.select_outcomes((sample_sizes > 0) & (outcomes.counts > 0))

    def _list_kernels(self, unpredicted: Transitions) -> Iterator[Transitions]:
        """Yield `_likeliest.outcomes` as each kernel changes them, row for row."""
        likeliest, (state_count, action_count) = self._likeliest, self._likeliest.shape
        outcomes = likeliest.outcomes
        for offset in range(1, action_count if action_count <= _MAX_SLIP_ACTIONS else 0):
            yield _replace_column(outcomes, ACTION, (outcomes.action + offset) % action_count)
        reward_errors = unpredicted.rewards - likeliest.pair_rewards[unpredicted.compute_pair_indices(action_count)]

        def build_kernel(column: int, values: Array | int, is_example: Array) -> Transitions:
            rewards = outcomes.rewards + (np.median(reward_errors[is_example]) if is_example.any() else 0.0)
            return _replace_column(outcomes, column, values)._replace(rewards=rewards)

        yield build_kernel(NEXT_STATE, outcomes.state, unpredicted.next_state == unpredicted.state)
        yield build_kernel(TERMINATED, 1, unpredicted.terminated)
        codes = 2 * unpredicted.next_state + unpredicted.terminated
        for code in _list_repeated_values(codes, _DESTINATION_COUNT):
            yield _replace_column(build_kernel(NEXT_STATE, code // 2, codes == code), TERMINATED, code % 2)
        modes = np.zeros(state_count * action_count, np.int64)
        order = np.argsort(outcomes.counts)
        modes[outcomes.compute_pair_indices(action_count)[order]] = outcomes.next_state[order]
        drifts = unpredicted.next_state - modes[unpredicted.compute_pair_indices(action_count)]
        for drift in _list_repeated_values(drifts[drifts != 0], _DRIFT_COUNT):
            drifted = outcomes.next_state + drift
            is_reachable = np.isin(drifted, outcomes.next_state)
            yield build_kernel(NEXT_STATE, np.where(is_reachable, drifted, outcomes.next_state), drifts == drift)

    def _get_probabilities(self, kernel: Transitions, observed: Transitions) -> Array:
        keys, groups = np.unique(encode_outcomes(kernel, self._likeliest.shape), return_inverse=True)
        indices = KeyIndex(keys).find_indices(encode_outcomes(observed, self._likeliest.shape))
        return np.where(indices == NOT_FOUND, 0.0, np.bincount(groups, kernel.counts)[indices])


def _compute_noise_probability(likeliest: LikeliestOutcomes, observed: Transitions, is_unpredicted: Array) -> float:
    """Return the posterior probability that the unpredicted outcomes are noise.

    Under noise, each pair has a binomial count of them. Under a local change, that count is all visits, or uniform.
    """
    action_count = likeliest.shape[1]
    pairs, groups = np.unique(observed.compute_pair_indices(action_count), return_inverse=True)
    visits, unpredicted_counts = (
        np.bincount(groups, observed.counts),
        np.bincount(groups, observed.counts * is_unpredicted),
    )
    predicted_pairs = likeliest.outcomes.compute_pair_indices(action_count)
    # The Good-Turing estimate of the sources' missing mass: the mass of the outcomes that they observed once
    singletons = np.exp(-likeliest.outcomes.counts * likeliest.sample_sizes) * likeliest.outcomes.counts
    missing_masses = np.bincount(
        predicted_pairs, singletons + likeliest.outcomes.counts / (2 * likeliest.sample_sizes + 2)
    )
    noise_rates = (_NOISE_RATES[:, None, None] * _RATE_FACTORS[:, None, None, None]).clip(max=_NOISE_RATES[-1])
    rates = 1 - (1 - missing_masses[pairs].clip(max=0.9)) * (1 - noise_rates)
    binomials = unpredicted_counts * np.log(rates) + (visits - unpredicted_counts) * np.log1p(-rates)
    binomial = logsumexp(binomials, axis=0, b=_RATE_FACTOR_PRIOR[:, None, None, None])
    binomial += gammaln(visits + 1) - gammaln(unpredicted_counts + 1) - gammaln(visits - unpredicted_counts + 1)
    local = np.log(((unpredicted_counts == visits) + 1 / (visits + 1)) / 2 * _CHANGE_RATES[:, None])
    log_likelihoods = logsumexp(np.logaddexp(binomial + np.log1p(-_CHANGE_RATES[:, None]), local).sum(axis=2), 1)
    # Separate local changes would seldom all terminate, or all lead to one state.
    unpredicted = observed.select(is_unpredicted & (observed.next_state != observed.state))
    repeat_count = max(np.bincount(unpredicted.next_state).max(initial=1), unpredicted.terminated.sum()) - 1
    log_likelihoods[1:] += repeat_count * _LOG_ODDS_PER_REPEAT
    return float(1 - softmax(log_likelihoods + np.log(_NOISE_PRIOR))[0])


def _replace_column(outcomes: Transitions, column: int, values: Array | int) -> Transitions:
    rows = outcomes.rows.copy()
    rows[:, column] = values
    return outcomes._replace(rows=rows)


def _list_repeated_values(values: Array, max_count: int) -> list[int]:
    """Return the most frequent of the values that occur more than once."""
    unique_values, counts = np.unique(values, return_counts=True)
    return [int(unique_values[index]) for index in np.argsort(-counts, kind="stable")[:max_count] if counts[index] > 1]


def _count_responsibilities(likelihoods: Array, counts: Array) -> Array:
    """Fit a mixture to `[components, outcomes]` likelihoods by EM, and return how many steps each explains."""
    is_explained = likelihoods.any(axis=0)
    likelihoods, counts = likelihoods[:, is_explained], counts[is_explained]
    # EM is slow to remove a kernel that resembles the prediction, so all kernels start small.
    step_counts = np.append(counts.sum() + 1, np.ones(len(likelihoods) - 1))
    for _ in range(_EM_STEPS):
        joint = step_counts[:, None] * likelihoods
        step_counts = joint / joint.sum(axis=0) @ counts
    return step_counts
