"""Functional similarity: two states are ξ-similar under an action if its effects there are within ξ in L1."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tasklib_agents.tpm.effects import PAPER_FUNCTIONS, FeatureFunction, FeatureFunctions
from tasklib_agents.tpm.unique_rows import find_unique_rows
from tasklib_envs import FeatureSpace, validators
from tasklib_envs.arrays import Array
from tasklib_similarity.data.state_dicts import StateDict, get_table_shape, require_key
from tasklib_similarity.data.transitions import read_transitions

MAX_DISTANCE = 2.0  # the maximum L1 distance between two distributions
_ROUNDING_TOLERANCE = 1e-12
_MAX_LOG_LIKELIHOOD_RATIO = 5.0  # that is attributed to sampling noise, for a row with one distinct effect


class EffectCounts(NamedTuple):
    """The observed effects of one action.

    Attributes:
        states: `[n_states, n_features]`, the states in which the action was taken.
        effects: for each effect, the name of each feature's function.
        counts: `[n_states, n_effects]`.
    """

    states: Array
    effects: list[tuple[str, ...]]
    counts: Array

    @property
    def distributions(self) -> Array:
        """`[n_states, n_effects]`, the rows of `counts` normalized to sum to 1."""
        probabilities: Array = self.counts / self.counts.sum(axis=1, keepdims=True)
        return probabilities


def effect_distributions(
    state: StateDict, action: int, functions: Mapping[str, FeatureFunction] = PAPER_FUNCTIONS
) -> EffectCounts:
    """Count the effects of one action in each state in which an agent took it.

    Args:
        state: a tabular agent's state dict.
        action: the index of the action.
        functions: the feature functions by name, in order of precedence.

    Returns:
        A named tuple of `states` `[n_states, n_features]`, the `effects` as tuples of function names, and their
        `counts` and `distributions`, both `[n_states, n_effects]`.

    Raises:
        ValueError: if `action` is out of range, or `state` lacks features or transitions.
    """
    feature_functions = FeatureFunctions(FeatureSpace(**require_key(state, "feature_space")), functions)
    observed, features = read_transitions(state), require_key(state, "features")
    observed = observed.select(
        observed.action == validators.check_integer("action", action, 0, get_table_shape(state)[1] - 1)
    )
    states, state_indices = np.unique(observed.state, return_inverse=True)
    transition_effects = feature_functions.effects(features[observed.state], features[observed.next_state])
    effects, effect_indices = np.unique(transition_effects, axis=0, return_inverse=True)
    counts = np.zeros((len(states), len(effects)))
    np.add.at(counts, (state_indices, effect_indices.ravel()), observed.counts)
    return EffectCounts(features[states], [feature_functions.name(effect) for effect in effects], counts)


def functional_distance(first: ArrayLike, second: ArrayLike) -> Array:
    """Compute the L1 distance between effect distributions.

    Args:
        first: `[..., n_effects]` probabilities.
        second: `[..., n_effects]` probabilities, broadcastable against `first`.

    Returns:
        `[...]` distances, from 0 to 2.
    """
    distances: Array = np.abs(np.subtract(first, second)).sum(axis=-1)
    return distances


def xi_for_value_error(error: float, gamma: float, value_span: ArrayLike) -> Array:
    """Compute the largest ξ that changes a Bellman backup by at most `error`.

    Args:
        error: the acceptable error of the backed-up value.
        gamma: the discount factor.
        value_span: the maximum minus the minimum of the next states' values, as a scalar or an array.

    Returns:
        `2 * error / (gamma * value_span)`, clipped at 2, in the shape of `value_span`.
    """
    with np.errstate(divide="ignore"):
        return np.asarray(np.minimum(2 * error / (gamma * np.asarray(value_span, float)), MAX_DISTANCE))


def similar_groups(counts: ArrayLike, xi: ArrayLike = 0.3, exact: bool = False) -> Array:
    """Cluster states whose effect distributions are ξ-similar.

    In order of decreasing total count, each row joins the most likely group that is within ξ of it, or that a
    likelihood-ratio test cannot distinguish from it. A row with no such group starts a new one.

    Args:
        counts: `[n_states, n_effects]`.
        xi: the threshold of the L1 distance, as a scalar or `[n_states]`.
        exact: treat the rows as true distributions, and skip the likelihood-ratio test.

    Returns:
        `[n_states]` group indices.

    Raises:
        ValueError: if `counts` is not a non-negative matrix with a positive entry in each row, or `xi` is outside
            [0, 2].
    """
    counts = np.asarray(counts, float)
    if counts.ndim != 2 or not ((counts >= 0).all() and counts.any(axis=1).all()):
        raise ValueError(
            f"counts must be [n_states, n_effects] and non-negative, with a positive entry in each row, not {counts!r}"
        )
    thresholds = np.broadcast_to(xi, len(counts))
    if not ((thresholds >= 0) & (thresholds <= MAX_DISTANCE)).all():
        raise ValueError(f"xi must be between 0 and 2, not {xi!r}")
    unique = find_unique_rows(np.column_stack([counts, thresholds]))
    rows, row_thresholds = unique.rows[:, :-1], unique.rows[:, -1]
    group_counts, group_thresholds = np.zeros((0, counts.shape[1])), np.zeros(0)
    labels, row_log_likelihoods = np.zeros(len(rows), int), _compute_max_log_likelihood(rows)
    for index in np.argsort(-rows.sum(axis=1), kind="stable"):
        row, threshold = rows[index], row_thresholds[index]
        costs = functional_distance(group_counts / group_counts.sum(axis=1, keepdims=True), row / row.sum())
        is_similar = costs <= np.minimum(group_thresholds, threshold) + _ROUNDING_TOLERANCE
        if not exact:
            separate_log_likelihoods = _compute_max_log_likelihood(group_counts) + row_log_likelihoods[index]
            costs = separate_log_likelihoods - _compute_max_log_likelihood(group_counts + row)
            is_similar |= costs <= _MAX_LOG_LIKELIHOOD_RATIO + (np.count_nonzero(row) - 1) / 2
        if is_similar.any():
            group = labels[index] = np.where(is_similar, costs, np.inf).argmin()
            group_counts[group] += row * unique.counts[index]
            group_thresholds[group] = min(group_thresholds[group], threshold)
        else:
            labels[index] = len(group_counts)
            group_counts = np.vstack([group_counts, row * unique.counts[index]])
            group_thresholds = np.append(group_thresholds, threshold)
    return labels[unique.inverse]


def _compute_max_log_likelihood(counts: Array) -> Array:
    """Return the log-likelihood of each row of `counts` under its own relative frequencies."""
    frequencies = counts / counts.sum(axis=-1, keepdims=True)
    return np.asarray((counts * np.log(frequencies.clip(min=np.finfo(float).tiny))).sum(axis=-1))
