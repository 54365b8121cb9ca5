"""The base class of tabular dynamics models."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from tasklib_envs import TabularMDP
from tasklib_envs.arrays import Array
from tasklib_similarity.data.empirical_mdp import build_completed_mdp, estimate_step_reward, index_transitions
from tasklib_similarity.data.horizons import list_possible_horizons
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.base import DynamicsModel

_EPISODE_COUNT = 2000  # for a Monte Carlo estimate, where the exact return is too costly
_MIN_WEIGHT = 1e-100  # a gamma variate of a small shape can underflow to 0


class TabularDynamicsModel(DynamicsModel[TabularData, Array]):
    """A Dirichlet posterior over each state-action pair's outcomes, given by pseudo-counts.

    A pair with no outcome stays in its state for the median step reward.

    Args:
        target: supplies the table shape, the start distribution, the action mask and the time limit.
        transitions: the outcomes, in any order. Their counts are positive pseudo-counts, and equal rows are summed.

    Attributes:
        target: the `target` argument.
        transitions: sorted, with distinct rows.
    """

    def __init__(self, target: TabularData, transitions: Transitions) -> None:
        self.target, self.transitions = target, transitions.merge_duplicates()

    @cached_property
    def mdp(self) -> TabularMDP:
        """The posterior mean."""
        target = self.target
        indexed = index_transitions(self.transitions, *target.shape)
        return build_completed_mdp(indexed, target.shape[1], target.starts, estimate_step_reward(indexed))

    @cached_property
    def horizon(self) -> int:
        """The number of steps in an episode that does not terminate."""
        return list_possible_horizons(self.target.time_limit, ())[-1]

    def score_transitions(self, data: TabularData) -> float:
        """Measure the errors in the outcome probabilities and in the total reward.

        The probability error is half the squared Euclidean distance between a pair's modelled and true outcome
        distributions, averaged over the steps of `data`. Repeated visits estimate the true distribution's squared norm.

        Args:
            data: real transitions, in the target's states and actions.

        Returns:
            The larger of the probability error and the relative reward error.
        """
        transitions, mdp, (n_states, n_actions) = data.transitions, self.mdp, data.shape
        assert mdp.probability is not None
        pairs, modelled_pairs = transitions.compute_pair_indices(n_actions), mdp.outcome_pairs
        modelled_keys = (modelled_pairs * n_states + mdp.next_state) * 2 + mdp.terminated
        observed_keys = (pairs * n_states + transitions.next_state) * 2 + transitions.terminated
        keys, key_indices = np.unique(np.append(modelled_keys, observed_keys), return_inverse=True)
        modelled_indices, observed_indices = np.split(key_indices, [len(modelled_keys)])
        probabilities = np.bincount(modelled_indices, mdp.probability, len(keys))[observed_indices]
        modelled_norms = np.bincount(modelled_pairs, np.square(mdp.probability))[pairs]

        visit_counts = transitions.count_pair_visits(n_actions)
        true_norms, is_repeated = modelled_norms.copy(), visit_counts > 1
        if is_repeated.any():
            true_norms[is_repeated] = (transitions.counts - 1)[is_repeated] / (visit_counts - 1)[is_repeated]
            true_norms[~is_repeated] = np.average(true_norms[is_repeated], weights=transitions.counts[is_repeated])
        probability_error = np.average(modelled_norms - 2 * probabilities + true_norms, weights=transitions.counts) / 2

        is_modelled = probabilities > 0
        rewards = np.bincount(modelled_indices, mdp.probability * mdp.reward, len(keys))[observed_indices]
        modelled_rewards = rewards[is_modelled] / probabilities[is_modelled]
        weights, observed_rewards = transitions.counts[is_modelled], transitions.rewards[is_modelled]
        reward_scale = max(weights @ np.abs(modelled_rewards), weights @ np.abs(observed_rewards)) or 1
        return max(float(probability_error), float(abs(weights @ (modelled_rewards - observed_rewards)) / reward_scale))

    def evaluate_policies(self, policies: Mapping[str, Array], rng: np.random.Generator) -> Array:
        """Compute each policy's expected undiscounted return in `mdp` over `horizon` steps.

        Args:
            policies: by source name, `[n_states]` actions or `[n_states, n_actions]` probabilities.
            rng: unused, because the evaluation is exact or has a fixed seed.

        Returns:
            `[n_policies]` returns.
        """
        from tasklib_similarity.dynamics.tabular.intervals.evaluation import (
            evaluate_policies,  # imports numba, which is slow
        )

        return evaluate_policies(self.mdp, list(policies.values()), self.horizon, _EPISODE_COUNT)

    def sample_model(self, rng: np.random.Generator) -> Self:
        """Sample each pair's outcome probabilities, and the start distribution, from Dirichlet distributions.

        Args:
            rng: the generator to sample with.

        Returns:
            A copy of this model with the sampled `mdp`.
        """
        weights = rng.gamma(self.transitions.counts).clip(_MIN_WEIGHT)
        sample = TabularDynamicsModel(self.target, self.transitions._replace(counts=weights))
        start_weights = rng.gamma(self.target.starts[sample.mdp.start_states].clip(1)).clip(_MIN_WEIGHT)
        return self._replace_mdp(replace(sample.mdp, start_probability=start_weights / start_weights.sum()))

    @property
    def return_range(self) -> tuple[float, float]:
        """Bounds on the return of any episode, from the minimum and maximum rewards of `mdp`."""
        rewards, terminated = self.mdp.reward, self.mdp.terminated
        step_rewards, terminal_rewards = (np.append(rewards[mask], 0.0) for mask in (~terminated, terminated))
        min_return, max_return = (
            (self.horizon - 1) * reduce(step_rewards) + reduce([reduce(step_rewards), reduce(terminal_rewards)])
            for reduce in (np.min, np.max)
        )
        return float(min_return), float(max_return)

    def _replace_mdp(self, mdp: TabularMDP) -> Self:
        model = copy.copy(self)
        model.mdp = mdp
        return model
