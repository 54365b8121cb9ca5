"""Fitting the TPM's groups and classifiers to the experience of several tasks."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone

from tasklib_agents.tpm.effects import UNEXPLAINED, FeatureFunctions
from tasklib_agents.tpm.exact_rules import UNSEEN_GROUP, ExactRule, can_have_exact_rules, find_exact_rule
from tasklib_agents.tpm.experience import (
    MAX_EFFECTS,
    MAX_GROUPS,
    MIN_EXPLAINED_FRACTION,
    EffectDataset,
    FeatureTransitions,
)
from tasklib_agents.tpm.grouping import UNLABELED, StateGroups, find_groups, impute_labels, smooth_distributions
from tasklib_agents.tpm.svm import SVMHyperparameters, TunedSVM, tune_hyperparameters
from tasklib_agents.tpm.unique_rows import find_unique_rows
from tasklib_envs.arrays import Array
from tasklib_similarity.dynamics.tabular.prediction import MAX_HYPOTHESES

type GroupClassifier = Callable[[Array, Array], Array]  # maps features and encoded inputs to `[n, n_groups]`

_MAX_EXAMPLES = 3000  # the cost of fitting an SVM is superlinear in this
# Hyperparameters are tuned again when the examples have grown by a factor, which is larger from `_LARGE_SAMPLE_SIZE`.
_RETUNE_GROWTH, _LARGE_SAMPLE_RETUNE_GROWTH, _LARGE_SAMPLE_SIZE = 1.4, 4.0, 300
_MIN_SUPPORT = 10  # states of each context in which an action must have been taken
_GROUP_PSEUDO_COUNT = 0.5


@dataclass(frozen=True)
class EffectPredictor:
    """The fitted groups and classifiers of all actions.

    Attributes:
        effects: `[n_effects, n_features]` indices into `functions`.
        groups: for each action, `[n_groups, n_effects]` probabilities. An action that was never taken has no groups.
        classifiers: one for each action.
        rewards: `[n_actions, n_effects]` mean rewards.
        support: `[n_actions, n_contexts]`, the number of states in which each action was taken.
        explained_fractions: `[n_actions]`, the fraction of the distinct state changes that are among `effects`.
        hyperparameters: those of the default classifiers, by action index as a string.
    """

    effects: Array
    groups: list[Array]
    classifiers: list[GroupClassifier]
    rewards: Array
    support: Array
    explained_fractions: Array
    functions: FeatureFunctions
    hyperparameters: dict[str, SVMHyperparameters]

    def predict_group_probabilities(self, features: Array, actions: Sequence[int]) -> list[Array]:
        """Return `[n, n_groups]` probabilities for each of `actions`."""
        inputs = self.functions.encode_inputs(features)
        with config_context(assume_finite=True):
            return [self.classifiers[action](features, inputs) for action in actions]

    @cached_property
    def group_table(self) -> Array:
        """`groups` as one zero-padded array, `[n_actions, n_groups, n_effects]`."""
        table = np.zeros((len(self.groups), max(MAX_HYPOTHESES, *map(len, self.groups)), len(self.effects)))
        for padded, groups in zip(table, self.groups, strict=True):
            padded[: len(groups)] = groups
        return table

    @property
    def is_exact(self) -> bool:
        return all(isinstance(classifier, ExactRule) for classifier in self.classifiers)

    def compute_support_mask(self, features: Array) -> Array:
        """Return `[n, n_actions]`, true where the training data support a prediction well enough to plan with it."""
        is_supported: Array = ~(self.functions.encode_contexts(features) @ (self.support < _MIN_SUPPORT).T)
        for action, classifier in enumerate(self.classifiers):
            if isinstance(classifier, ExactRule):
                is_supported[:, action] = classifier.predict_groups(features) != UNSEEN_GROUP
        is_supported &= self.explained_fractions >= MIN_EXPLAINED_FRACTION
        return is_supported


def fit_predictor(
    tasks: Sequence[EffectDataset],
    observed: FeatureTransitions,
    functions: FeatureFunctions,
    n_actions: int,
    classifier: Any,
    true_groups: Callable[[Array], Array] | None,
    hyperparameters: Mapping[str, SVMHyperparameters],
    seed: int,
) -> EffectPredictor:
    """Fit to `observed`, the transitions of `tasks`. `hyperparameters` are reused until the examples have grown."""
    features, xi = np.vstack([task.features for task in tasks]), np.concatenate([task.xi for task in tasks])
    effects, counts, rewards, explained_fractions = _count_effects(observed, len(features), functions, n_actions)
    is_visited = np.asarray(counts.any(axis=2))
    support = is_visited.T.astype(int) @ functions.encode_contexts(features)
    if true_groups is not None:
        groups, classifiers = _pool_true_groups(true_groups, features, counts)
        return EffectPredictor(effects, groups, classifiers, rewards, support, explained_fractions, functions, {})
    exact_rules = _fit_exact_rules(features, counts, functions.space.sizes) if classifier is None else {}
    inputs = functions.encode_inputs(features)
    labels = np.full(is_visited.shape, UNLABELED)
    groups, classifiers, hyperparameters = [], [], dict(hyperparameters)
    with config_context(assume_finite=True, skip_parameter_validation=classifier is None), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # in small samples, most effects occur once
        for action, rows in enumerate(is_visited.T):
            action_groups = StateGroups(np.zeros((0, len(effects))), np.zeros(0, int))
            if rule := exact_rules.get(action):
                action_groups = StateGroups(np.eye(len(effects))[rule.effects], rule.predict_groups(features[rows]))
            elif rows.any():
                action_groups = find_groups(inputs[rows], counts[rows, action], xi[rows])
            groups.append(action_groups.distributions)
            labels[rows, action] = action_groups.labels
        for action, targets in enumerate(impute_labels(labels).T):
            if action in exact_rules:
                classifiers.append(exact_rules[action])
                continue
            rows = np.random.default_rng(seed).permutation(np.flatnonzero(targets != UNLABELED))[:_MAX_EXAMPLES]
            estimator = None
            if len(np.unique(targets[rows])) > 1:
                estimator = _create_estimator(
                    classifier, inputs[rows], targets[rows], hyperparameters, str(action), seed
                )
                estimator.fit(inputs[rows], targets[rows])
            group_sizes = np.bincount(targets[rows], minlength=len(groups[action]))
            classifiers.append(_EstimatorClassifier(estimator, group_sizes))
    return EffectPredictor(
        effects, groups, classifiers, rewards, support, explained_fractions, functions, hyperparameters
    )


def _fit_exact_rules(features: Array, counts: Array, sizes: Sequence[int]) -> dict[int, ExactRule]:
    """Return the rules by action, for the actions that have one."""
    rules = {}
    if can_have_exact_rules(sizes, counts):
        for action in np.flatnonzero(counts.any(axis=(0, 2))).tolist():
            states, effects = np.nonzero(counts[:, action])
            if rule := find_exact_rule(features[states], effects, sizes):
                rules[action] = rule
    return rules


def _create_estimator(
    template: Any, inputs: Array, labels: Array, hyperparameters: dict[str, SVMHyperparameters], key: str, seed: int
) -> Any:
    """Return a seeded clone of `template`, or else a `TunedSVM`, updating `hyperparameters[key]` if it is outdated."""
    if template is not None:
        estimator = clone(template)
        unseeded = [
            name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None
        ]
        return estimator.set_params(**dict.fromkeys(unseeded, seed))
    n_inputs = inputs.shape[1]
    has_same_inputs = key in hyperparameters and hyperparameters[key].get("width", n_inputs) == n_inputs
    n_tuning_rows = hyperparameters[key]["rows"] if has_same_inputs else 0
    growth = _RETUNE_GROWTH if n_tuning_rows < _LARGE_SAMPLE_SIZE else _LARGE_SAMPLE_RETUNE_GROWTH
    if len(labels) > n_tuning_rows * growth:
        hyperparameters[key] = tune_hyperparameters(inputs, labels, seed)
    return TunedSVM(hyperparameters[key])


@dataclass(frozen=True)
class _EstimatorClassifier:
    """Predicts with a scikit-learn estimator, or with the smoothed group frequencies if there were too few examples."""

    estimator: Any
    group_sizes: Array

    def __call__(self, features: Array, inputs: Array) -> Array:
        if self.estimator is None or self.group_sizes.sum() < getattr(self.estimator, "n_neighbors", 0):
            smoothed_sizes = self.group_sizes + _GROUP_PSEUDO_COUNT
            return np.tile(smoothed_sizes / smoothed_sizes.sum(), (len(inputs), 1))
        probabilities = np.zeros((len(inputs), len(self.group_sizes)))
        if hasattr(self.estimator, "predict_proba"):
            probabilities[:, self.estimator.classes_] = self.estimator.predict_proba(inputs)
        else:
            probabilities[np.arange(len(inputs)), self.estimator.predict(inputs)] = 1
        return probabilities


def _count_effects(
    observed: FeatureTransitions, n_states: int, functions: FeatureFunctions, n_actions: int
) -> tuple[Array, Array, Array, Array]:
    """Return the most frequent effects, `counts[state, action, effect]`, mean rewards and explained fractions."""
    effects = find_unique_rows(functions.effects(observed.features, observed.next_features).astype(np.int8))
    explained = np.flatnonzero((effects.rows != UNEXPLAINED).all(axis=1))
    selected = np.sort(explained[np.argsort(-effects.counts[explained], kind="stable")[:MAX_EFFECTS]])
    is_usable = np.isin(effects.inverse, selected)
    is_change = (observed.features != observed.next_features).any(axis=1)
    unexplained_counts = np.bincount(observed.action, is_change & ~is_usable, n_actions)
    change_counts = np.bincount(observed.action, is_change, n_actions)
    usable = FeatureTransitions(*(column[is_usable] for column in observed))
    effect_indices = np.searchsorted(selected, effects.inverse[is_usable])
    counts = np.zeros((n_states, n_actions, len(selected)))
    visit_counts = np.maximum(usable.counts, 1)  # a masked action counts as one visit
    np.add.at(counts, (usable.state, usable.action, effect_indices), visit_counts)
    rewards = _compute_mean_rewards(usable, effect_indices, (n_actions, len(selected)))
    return effects.rows[selected].astype(int), counts, rewards, 1 - unexplained_counts / change_counts.clip(1)


def _compute_mean_rewards(observed: FeatureTransitions, effect_indices: Array, shape: tuple[int, int]) -> Array:
    """Return `[n_actions, n_effects]`. An unobserved entry gets its effect's mean, or else the overall mean."""
    counts = observed.counts * ~observed.terminated  # a terminal reward is attributed to its location, not its effect
    totals, weights = np.zeros((2, *shape))
    np.add.at(totals, (observed.action, effect_indices), counts * observed.rewards)
    np.add.at(weights, (observed.action, effect_indices), counts)
    overall_mean = totals.sum() / max(weights.sum(), 1)
    effect_means = np.where(weights.any(axis=0), totals.sum(axis=0) / weights.sum(axis=0).clip(1), overall_mean)
    return np.where(weights > 0, totals / weights.clip(1), effect_means)


def _pool_true_groups(
    true_groups: Callable[[Array], Array], features: Array, counts: Array
) -> tuple[list[Array], list[GroupClassifier]]:
    labels = np.asarray(true_groups(features))
    groups: list[Array] = []
    classifiers: list[GroupClassifier] = []
    for action in range(counts.shape[1]):
        observed_labels = np.unique(labels[counts[:, action].any(axis=1)])
        if len(observed_labels) > MAX_GROUPS:
            raise ValueError(f"groups returned {len(observed_labels)} labels, but at most {MAX_GROUPS} are supported")
        groups.append(smooth_distributions((observed_labels[:, None] == labels) @ counts[:, action]))
        classifiers.append(_OracleClassifier(true_groups, observed_labels))
    return groups, classifiers


@dataclass(frozen=True)
class _OracleClassifier:
    true_groups: Callable[[Array], Array]
    observed_labels: Array

    def __call__(self, features: Array, inputs: Array) -> Array:
        return np.asarray(np.asarray(self.true_groups(features))[:, None] == self.observed_labels, float)
