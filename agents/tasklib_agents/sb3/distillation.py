"""Policy distillation for Discrete actions: fitting a network to a source's actions and values."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import softmax
from stable_baselines3 import DQN
from torch.nn.functional import cross_entropy, mse_loss

from tasklib_agents.base.encoding import StateEncoder
from tasklib_agents.sb3 import networks
from tasklib_agents.sb3.networks import BATCH_SIZE, Model, iterate_batches
from tasklib_agents.sb3.normalization import to_normalized_inputs
from tasklib_agents.sb3.supervised_fit import Standardizer, fit_networks
from tasklib_envs import greedy_policy
from tasklib_envs.arrays import Array
from tasklib_envs.core.policies import find_best_actions, to_action_probabilities
from tasklib_similarity.data.state_dicts import StateDict, read_table

_STEPS_PER_ROUND = 200
_MAX_ROUNDS = 30
_VALUE_MARGIN = 0.02  # the minimum advantage of the source's action for DQN, in standard deviations of the values
_LOGIT_MARGIN = 0.2  # the minimum advantage of its logit for PPO and A2C
_SMOOTHING = 0.05  # the label smoothing of a greedy source. With none, the fitted policy could not explore.
_MAX_MISCLASSIFIED_PER_BATCH = BATCH_SIZE // 4
_MIN_AGREEMENT = 0.95


class DistillationTargets(NamedTuple):
    """A source's outputs in each of the `n` states for which it has information.

    Attributes:
        rows: `[n]`, the indices of the states in the model's encoder.
        q, probabilities: `[n, n_actions]`.
        actions: `[n]`, the greedy actions.
        is_optimal: `[n, n_actions]`, true for the actions that tie with the greedy one.
    """

    rows: Array
    q: Array
    actions: Array
    probabilities: Array
    is_optimal: Array

    def select(self, indices: Array) -> DistillationTargets:
        return DistillationTargets(*(column[indices] for column in self))


def build_targets(source: StateDict, encoder: StateEncoder, n_actions: int) -> DistillationTargets:
    if "policy" in source:
        probabilities = to_action_probabilities(source["policy"], len(source["policy"]), n_actions)
        q = read_table(source) if "q" in source else np.zeros(probabilities.shape)
        actions, is_optimal = greedy_policy(probabilities), find_best_actions(probabilities)
        is_visited: Any = np.full(len(q), True)
    else:
        q = read_table(source)
        actions, is_optimal = greedy_policy(q), find_best_actions(q)
        probabilities = np.eye(n_actions)[actions]
        is_visited = q.any(axis=1)
    if source.get("agent") in ("PPO", "A2C") and np.array_equal(actions, greedy_policy(q)):
        probabilities = softmax(q, axis=1)  # their "q" holds log-probabilities
    elif (probabilities.max(axis=1) == 1).all():
        probabilities = smooth_probabilities(probabilities)
    if not is_visited.any():
        is_visited[:] = True
    rows = encoder.encode_features(source["features"], create=True) if encoder.sparse else np.arange(len(q))
    return DistillationTargets(rows, q, actions, probabilities, is_optimal).select(is_visited)


def smooth_probabilities(probabilities: Array) -> Array:
    return np.asarray((1 - _SMOOTHING) * probabilities + _SMOOTHING / probabilities.shape[1])


def distill_policy(
    model: Model,
    targets: DistillationTargets,
    get_observations: Callable[[Array], Array],
    rng: np.random.Generator,
    min_agreement: float = 1,
) -> None:
    """Fit the model's network to `targets`, until the fraction `min_agreement` of its greedy actions match.

    `get_observations` returns the raw observations of values of `targets.rows`.
    """
    indices = np.arange(len(targets.rows))
    misclassified, actions = indices, np.zeros_like(targets.actions)

    def get_inputs(batch: Array) -> Array:
        return to_normalized_inputs(model, get_observations(targets.rows[batch]))

    values = targets.q if isinstance(model, DQN) else targets.q.max(axis=1)
    standardizer = Standardizer.from_data(model, lambda: get_inputs(indices), values)
    standardized_targets = targets._replace(q=standardizer.standardize_values(targets.q))

    def compute_batch_loss() -> torch.Tensor:
        batch = _sample_batch(indices, misclassified, rng)
        inputs = standardizer.standardize_inputs(get_inputs(batch))
        return _compute_loss(model, inputs, standardized_targets.select(batch))

    def has_converged() -> bool:
        nonlocal misclassified
        for batch in iterate_batches(indices):
            inputs = standardizer.standardize_inputs(get_inputs(batch))
            actions[batch] = greedy_policy(networks.compute_action_values(model, inputs))
        misclassified = np.flatnonzero(actions != targets.actions)
        return len(misclassified) <= (1 - min_agreement) * len(indices)

    fit_networks(model, standardizer, compute_batch_loss, _MAX_ROUNDS, _STEPS_PER_ROUND, has_converged)
    if (agreement := targets.is_optimal[indices, actions].mean()) < _MIN_AGREEMENT:
        warnings.warn(
            f"the network could fit the source's actions in only {agreement:.0%} of {len(indices):,} states: "
            'give it more units, as with policy_kwargs={"net_arch": [256, 256]}',
            stacklevel=2,
        )


def _sample_batch(indices: Array, misclassified: Array, rng: np.random.Generator) -> Array:
    """Return all `indices` if they fit in a batch, or else a sample of which up to a quarter is `misclassified`."""
    if len(indices) <= BATCH_SIZE:
        return indices
    misclassified_count = min(_MAX_MISCLASSIFIED_PER_BATCH, len(misclassified))
    return np.concatenate(
        [rng.choice(indices, BATCH_SIZE - misclassified_count), rng.choice(misclassified, misclassified_count)]
    )


def _compute_loss(model: Model, inputs: Array, targets: DistillationTargets) -> torch.Tensor:
    scores, values = networks.compute_outputs(model, inputs)
    q, probabilities = (torch.tensor(array).to(scores) for array in (targets.q, targets.probabilities))
    actions = torch.tensor(targets.actions, device=scores.device)[:, None]
    max_q = q.amax(dim=1, keepdim=True)
    if values is None:
        margin = _VALUE_MARGIN
        regression_loss = mse_loss(scores, torch.minimum(q, max_q - margin).scatter(1, actions, max_q))
    else:
        margin = _LOGIT_MARGIN
        regression_loss = cross_entropy(scores, probabilities) + mse_loss(values, max_q[:, 0])
    # The hinge loss preserves the small gaps between action values, which determine the policy.
    margin_violations = (scores + margin - scores.gather(1, actions)).relu().scatter(1, actions, 0)
    return regression_loss + margin_violations.sum(dim=1).mean()
