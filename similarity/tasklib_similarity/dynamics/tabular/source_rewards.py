"""The sources' median rewards, and a basis of their deviations from the median."""

from collections.abc import Sequence

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.outcomes import (
    KeyIndex,
    compute_state_stride,
    drop_hypothesis_indices,
    encode_outcomes,
)
from tasklib_similarity.dynamics.tabular.prediction import TransitionPrediction
from tasklib_similarity.dynamics.tabular.reward_features import compute_reward_features, is_close
from tasklib_similarity.dynamics.tabular.reward_noise import estimate_prior_count
from tasklib_similarity.dynamics.tabular.shortlist import ScoredSource

_MIN_DIFFERING_FRACTION = 0.25  # of the shared outcomes, from which two sources differ by more than local changes
_MIN_OVERLAP_PER_FEATURE = 2  # shared outcomes, for a regression of one source's rewards on another's
_MAX_RANK = 3
_IMPUTED_COUNT = 0.1  # the pseudo-count of an imputed reward


def add_reward_basis(
    target: TabularData, prediction: TransitionPrediction, sources: Sequence[ScoredSource]
) -> TransitionPrediction:
    """If the sources' rewards differ widely, predict their weighted median, and set `reward_basis`.

    A reward that a source never observed is imputed first. Otherwise each outcome would have the prices of whichever
    sources observed it, and no regression could correct that.
    """
    outcomes = drop_hypothesis_indices(prediction.outcomes)
    stride = compute_state_stride(prediction)
    sample = outcomes.select(outcomes.state % stride == 0)
    if not _has_widespread_differences(tabulate_rewards(target, sample, sources)):
        return prediction
    observed = tabulate_rewards(target, outcomes, sources)
    rewards = np.array([_impute_rewards(target, outcomes, row, observed) for row in observed])
    rewards = _smooth_rewards(rewards, np.nan_to_num(_tabulate_column(target, outcomes, sources, "counts")))
    median = compute_weighted_median(rewards, np.array([source.weight for source in sources]).clip(1e-9))
    median = np.where(np.isnan(median), outcomes.rewards, median)
    basis = np.nan_to_num(rewards - median).T
    return prediction.replace_outcomes(rewards=median)._replace(reward_basis=basis)


def use_median_rewards(
    target: TabularData, prediction: TransitionPrediction, sources: Sequence[ScoredSource]
) -> TransitionPrediction:
    """Predict the sources' weighted median instead of the best source's rewards, which may have local costs."""
    if not sources:
        return prediction
    outcomes, locations, location_predictions = (
        prediction.outcomes,
        prediction.locations,
        prediction.location_predictions.copy(),
    )
    weights = np.array([source.weight for source in sources])
    if prediction.reward_basis is None:
        median = compute_weighted_median(tabulate_rewards(target, drop_hypothesis_indices(outcomes), sources), weights)
        outcomes = outcomes._replace(rewards=np.where(np.isnan(median), outcomes.rewards, median))
    terminal_rewards = np.array([_average_terminal_rewards(source.record.transitions, locations) for source in sources])
    median = compute_weighted_median(terminal_rewards, weights)
    is_expected = (location_predictions["termination_probability"] > 0) & ~np.isnan(median)
    location_predictions["terminal_reward"][is_expected] = median[is_expected]
    return prediction._replace(outcomes=outcomes, location_predictions=location_predictions)


def compute_weighted_median(values: Array, weights: Array) -> Array:
    """Return the median of each column of `[sources, n]`, leaving NaN out."""
    order = np.argsort(values, axis=0)
    ordered = np.take_along_axis(values, order, axis=0)
    cumulative_weights = np.cumsum(weights[order] * ~np.isnan(ordered), axis=0)
    middle = (2 * cumulative_weights >= cumulative_weights[-1]).argmax(axis=0)
    medians: Array = ordered[middle, np.arange(len(middle))]
    return medians


def tabulate_rewards(target: TabularData, outcomes: Transitions, sources: Sequence[ScoredSource]) -> Array:
    """Return `[sources, outcomes]`, with NaN where a source has not observed an outcome."""
    return _tabulate_column(target, outcomes, sources, "rewards")


def _tabulate_column(target: TabularData, outcomes: Transitions, sources: Sequence[ScoredSource], column: str) -> Array:
    keys, table = encode_outcomes(outcomes, target.shape), []
    is_queried = np.bincount(outcomes.state, minlength=target.shape[0]) > 0
    for source in sources:
        observed = source.record.transitions.select(is_queried[source.record.transitions.state])
        indices = KeyIndex(encode_outcomes(observed, target.shape)).find_indices(keys)
        table.append(np.append(getattr(observed, column), np.nan)[indices])
    return np.reshape(table, (len(sources), len(keys)))


def _has_widespread_differences(rewards: Array) -> bool:
    """Return whether any row of `[sources, outcomes]` differs from the first in many of the outcomes of both."""
    is_shared = ~np.isnan(rewards[1:] + rewards[:1])
    differing_counts = (is_shared & ~is_close(rewards[1:], rewards[:1])).sum(axis=1)
    return bool((differing_counts > np.maximum(_MIN_DIFFERING_FRACTION * is_shared.sum(axis=1), 1)).any())


def _impute_rewards(target: TabularData, outcomes: Transitions, source_rewards: Array, all_rewards: Array) -> Array:
    """Fill each NaN of `source_rewards` by a regression on the first row of `all_rewards` that has a value there."""
    imputed = source_rewards.copy()
    for other_rewards in all_rewards:
        is_missing, is_shared = np.isnan(imputed) & ~np.isnan(other_rewards), ~np.isnan(source_rewards + other_rewards)
        if not is_missing.any():
            continue
        other = outcomes._replace(rewards=other_rewards)
        design = compute_reward_features(other, target, []).linear
        if is_shared.sum() >= _MIN_OVERLAP_PER_FEATURE * design.shape[1]:
            coefficients = np.linalg.lstsq(design[is_shared], (source_rewards - other_rewards)[is_shared])[0]
            imputed[is_missing] = other_rewards[is_missing] + design[is_missing] @ coefficients
    return imputed


def _smooth_rewards(rewards: Array, counts: Array) -> Array:
    """Shrink `[sources, outcomes]` means of random rewards toward a low-rank fit that weights them by their counts."""
    is_complete = ~np.isnan(rewards).any(axis=0)
    complete, counts = rewards[:, is_complete], counts[:, is_complete]
    rank = min(_MAX_RANK, len(rewards) - 2)
    if rank < 0 or not counts.any():
        return rewards
    deviations = complete - complete.mean(axis=0)
    directions = np.linalg.eigh(deviations * np.median(counts, axis=0) @ deviations.T).eigenvectors[:, ::-1][:, :rank]
    residuals = deviations - directions @ (directions.T @ deviations)
    if is_close(complete - residuals, complete)[counts > 0].mean() > 0.5:
        return rewards
    prior_count = estimate_prior_count(residuals[counts > 0], counts[counts > 0])
    inputs, weights = np.column_stack([np.ones(len(rewards)), directions]), counts + _IMPUTED_COUNT
    grams = np.einsum("jo,jk,jl->okl", weights, inputs, inputs)
    fitted = inputs @ (np.linalg.pinv(grams, hermitian=True) @ ((weights * complete).T @ inputs)[..., None])[..., 0].T
    smoothed = rewards.copy()
    smoothed[:, is_complete] += (fitted - complete) * prior_count / (prior_count + weights)
    return smoothed


def _average_terminal_rewards(observed: Transitions, locations: Array) -> Array:
    """Return `[S]`, the mean reward of the terminations in each state's location, or NaN if there are none."""
    terminal = observed.select(observed.terminated)
    totals = np.bincount(locations[terminal.next_state], terminal.rewards, len(locations))
    counts = np.bincount(locations[terminal.next_state], minlength=len(locations))
    means: Array = np.divide(totals, counts, out=np.full(len(locations), np.nan), where=counts > 0)[locations]
    return means
