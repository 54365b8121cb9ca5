"""Clustering of states by one action's effects, when most states have only one or two visits."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.tree import DecisionTreeClassifier

from tasklib_agents.tpm.experience import MAX_GROUPS
from tasklib_agents.tpm.similarity import MAX_DISTANCE, similar_groups
from tasklib_envs.arrays import Array

UNLABELED = -1
_MIN_SPLIT_GAIN = 12.0  # the information gain, in bits, that a split of the feature space needs
_MAX_STATE_WEIGHT = 3.0  # in visits, of one state in such a split
_MIN_PROPOSAL_VISITS = 3  # from which a state proposes its own group
_MAX_REGIONS = 64
_EM_STEPS = 8
_EPSILON = 1e-9  # keeps logarithms and quotients finite
_PSEUDO_COUNT = 0.5  # in visits, divided among all effects
# A state gets a label if its group has this posterior probability, and the log-likelihood of the state's own counts
# under that group is within this margin of the maximum.
_MIN_POSTERIOR, _LOG_LIKELIHOOD_MARGIN = 0.7, 1.0
_MIN_IMPUTATION_CONFIDENCE = 0.75


class StateGroups(NamedTuple):
    """`distributions` is `[n_groups, n_effects]`. `labels` is each state's group, or `UNLABELED` if it is uncertain."""

    distributions: Array
    labels: Array


def find_groups(inputs: Array, counts: Array, xi: Array) -> StateGroups:
    """Cluster states with `[n, n_inputs]` inputs, `[n, n_effects]` counts and `[n]` thresholds.

    A single visit is weak evidence, so a small decision tree first partitions the states into regions that pool their
    counts. The regions and the frequently visited states propose ξ-similar groups. Expectation-maximization then fits
    the groups' distributions and members, with separate mixture weights for each region.
    """
    regions = _partition_states(inputs, counts)
    is_in_region = np.eye(regions.max() + 1)[regions]
    is_frequent = counts.sum(axis=1) >= _MIN_PROPOSAL_VISITS
    proposals = np.vstack([is_in_region.T @ _clip_counts(counts), counts[is_frequent]])
    thresholds = np.append([xi[regions == region].min() for region in range(is_in_region.shape[1])], xi[is_frequent])
    group_counts = _sum_by_label(similar_groups(proposals, thresholds), proposals)
    group_counts = group_counts[np.argsort(-group_counts.sum(axis=1), kind="stable")[:MAX_GROUPS]]
    while True:
        group_counts, posterior = _run_expectation_maximization(group_counts, counts, is_in_region)
        # EM can make groups similar or empty, so merge and repeat until their number is stable.
        has_members = np.isin(np.arange(len(group_counts)), posterior.argmax(axis=1))
        mean_xi = posterior.T @ xi / posterior.sum(axis=0).clip(_EPSILON)
        merged_labels = similar_groups(group_counts[has_members], mean_xi[has_members].clip(0, MAX_DISTANCE))
        if merged_labels.max() + 1 == len(group_counts):
            break
        group_counts = _sum_by_label(merged_labels, group_counts[has_members])
    distributions, labels = smooth_distributions(group_counts), posterior.argmax(axis=1)
    log_likelihoods = counts @ np.log(distributions).T
    is_labeled = log_likelihoods[np.arange(len(labels)), labels] >= log_likelihoods.max(axis=1) - _LOG_LIKELIHOOD_MARGIN
    is_labeled &= posterior.max(axis=1) > _MIN_POSTERIOR
    return StateGroups(distributions, np.where(is_labeled, labels, UNLABELED))


def smooth_distributions(counts: Array) -> Array:
    """Normalize the last axis of `counts` with additive smoothing, so that no effect has probability 0."""
    smoothed_counts = counts + _PSEUDO_COUNT / counts.shape[-1]
    probabilities: Array = smoothed_counts / smoothed_counts.sum(axis=-1, keepdims=True)
    return probabilities


def impute_labels(labels: Array) -> Array:
    """Fill in each missing `labels[state, action]` that the state's label for another action predicts reliably.

    An agent stops trying actions in a state once one succeeds. Without imputation, the classifiers of the other
    actions would get no negative examples: in Sticky Room, of the adhesives that another chemical removes.
    """
    is_labeled = labels != UNLABELED
    imputed, confidences = labels.copy(), np.where(is_labeled, 1.0, _MIN_IMPUTATION_CONFIDENCE)
    n_labels = labels.max() + 1
    for action, other_action in np.ndindex(labels.shape[1], labels.shape[1]):
        has_both = is_labeled[:, action] & is_labeled[:, other_action]
        if action == other_action or not has_both.any():
            continue
        other_labels, has_other = labels[:, other_action], is_labeled[:, other_action]
        cells = other_labels[has_both] * n_labels + labels[has_both, action]
        contingency = np.bincount(cells, minlength=n_labels**2).reshape(n_labels, n_labels)
        confidence = ((contingency.max(axis=1) + 1) / (contingency.sum(axis=1) + 2))[other_labels]
        majority_label = np.bincount(other_labels[has_other]).argmax()  # carries little information about a state
        is_improved = has_other & (other_labels != majority_label) & (confidence > confidences[:, action])
        imputed[is_improved, action] = contingency.argmax(axis=1)[other_labels[is_improved]]
        confidences[is_improved, action] = confidence[is_improved]
    return imputed


def _sum_by_label(labels: Array, rows: Array) -> Array:
    sums: Array = np.eye(labels.max() + 1)[labels].T @ rows
    return sums


def _clip_counts(counts: Array) -> Array:
    clipped: Array = counts * np.minimum(_MAX_STATE_WEIGHT / counts.sum(axis=1, keepdims=True), 1)
    return clipped


def _partition_states(inputs: Array, counts: Array) -> Array:
    """Return each state's leaf index in a decision tree that predicts its effects."""
    states, effects = np.nonzero(counts)
    weights = _clip_counts(counts)[states, effects]
    min_gain = _MIN_SPLIT_GAIN / weights.sum()
    tree = DecisionTreeClassifier(
        criterion="entropy", min_impurity_decrease=min_gain, max_leaf_nodes=_MAX_REGIONS, random_state=0
    )
    tree.fit(inputs[states], effects, sample_weight=weights)
    return np.unique(tree.apply(inputs), return_inverse=True)[1]


def _run_expectation_maximization(group_counts: Array, counts: Array, is_in_region: Array) -> tuple[Array, Array]:
    """Return the groups' expected counts, and the `[n, n_groups]` posterior of the states' groups."""
    mixture_weights = np.ones((is_in_region.shape[1], len(group_counts)))
    for _ in range(_EM_STEPS):
        log_likelihoods = counts @ np.log(smooth_distributions(group_counts)).T
        posterior = softmax(log_likelihoods + is_in_region @ np.log(mixture_weights), axis=1)
        group_counts = posterior.T @ counts
        mixture_weights = is_in_region.T @ posterior + posterior.mean(axis=0) + _EPSILON
    return group_counts, posterior
