"""Approximate value iteration on a sample of states, and a lookahead policy on the resulting values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from tasklib_agents.planners.base import Planner
from tasklib_agents.planners.bonuses import (
    Bonus,
    compute_novelty_bonus,
    compute_reward_scale,
    compute_uncertainty_penalty,
)
from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous import BatchPolicy
from tasklib_similarity.data.steps import select_evenly_spaced
from tasklib_similarity.dynamics.continuous.model import ContinuousDynamicsModel
from tasklib_similarity.dynamics.continuous.rollouts import Outcome

_SAMPLE_SIZE = 8000
_NEIGHBORS_PER_FEATURE, _MAX_NEIGHBORS = 2, 16
_QUERY_TOLERANCE = 0.5  # the relative error allowed in neighbour distances, which speeds up the query
_MIN_ACTION_REPEAT, _MAX_ACTION_REPEAT = 2, 4
_MIN_DISPLACEMENT = 1.5  # of a repeated action, in distances between neighbours
_REPEAT_SAMPLE_SIZE = 200
_NOISE_SCALE_RANGE = (0.03, 1.5)  # the range of the noise added to observed states, in standard deviations
_SWEEP_TOLERANCE, _MAX_SWEEPS = 1e-2, 600
_EPSILON = 1e-9


@dataclass(frozen=True, eq=False)
class Lookahead:
    """Simulates every action in a model, and interpolates the next states among sampled states.

    Attributes:
        action_repeat: the number of steps for which an action is repeated, since one step may not leave the
            neighbourhood of a state.
    """

    model: ContinuousDynamicsModel
    actions: Array
    gamma: float
    state_tree: KDTree
    action_repeat: int

    def simulate_actions(self, states: Array) -> Outcome:
        """Step each action in each state, in action-major order. Continuation probabilities include the discount."""
        actions = self.actions.repeat(len(states), axis=0)
        states = np.tile(states, (len(self.actions), 1))
        returns, discounts = np.zeros(len(states)), np.ones(len(states))
        for _ in range(self.action_repeat):
            states, rewards, continuation_probabilities = self.model.step(states, actions)
            returns += discounts * rewards
            discounts *= self.gamma * continuation_probabilities
        return Outcome(states, returns, discounts)

    def find_neighbors(self, states: Array) -> tuple[Array, Array]:
        """Return the `[n, n_neighbors]` indices of the nearest sampled states, and their inverse-distance weights."""
        scaled = self.model.encoder.standardize(states)
        distances, neighbor_indices = self.state_tree.query(scaled, _count_neighbors(states), eps=_QUERY_TOLERANCE)
        weights = 1 / (distances + _EPSILON)
        return neighbor_indices, weights / weights.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class LookaheadPolicy:
    """The greedy policy for `values`, which belong to the sampled states and are interpolated between them."""

    lookahead: Lookahead
    values: Array

    def __call__(self, states: Array) -> Array:
        """Return the action with the highest lookahead value in each state."""
        lookahead = self.lookahead
        next_states, rewards, discounts = lookahead.simulate_actions(states)
        neighbor_indices, weights = lookahead.find_neighbors(next_states)
        returns = rewards + discounts * (weights * self.values[neighbor_indices]).sum(axis=1)
        return np.asarray(lookahead.actions[returns.reshape(-1, len(states)).argmax(axis=0)])


@dataclass(frozen=True)
class ValueIterationPlanner(Planner[ContinuousDynamicsModel, BatchPolicy]):
    """Runs value iteration on a sample of states. The sample is too sparse above about three dimensions.

    Args:
        gamma: the discount factor.
    """

    gamma: float

    def compute_policy(self, model: ContinuousDynamicsModel, rng: np.random.Generator) -> BatchPolicy:
        (policy,) = _solve_model(model, self.gamma, [compute_uncertainty_penalty], rng)
        return policy

    def compute_policy_pair(
        self, model: ContinuousDynamicsModel, rng: np.random.Generator
    ) -> tuple[BatchPolicy, BatchPolicy]:
        policy, exploration = _solve_model(model, self.gamma, [compute_uncertainty_penalty, compute_novelty_bonus], rng)
        return policy, exploration


def _solve_model(
    model: ContinuousDynamicsModel, gamma: float, bonuses: Sequence[Bonus], rng: np.random.Generator
) -> list[LookaheadPolicy]:
    """Return for each of `bonuses` the optimal policy for the reward plus that bonus."""
    actions = model.target.spaces.list_typical_actions()
    states = _sample_states(model, rng)
    state_tree = KDTree(model.encoder.standardize(states))
    lookahead = Lookahead(
        model, actions, gamma, state_tree, _compute_min_action_repeat(model, states, actions, state_tree, rng)
    )
    next_states, rewards, discounts = lookahead.simulate_actions(states)
    neighbor_indices, weights = lookahead.find_neighbors(next_states)
    offsets = np.arange(0, weights.size + 1, weights.shape[1])
    transitions = csr_array(
        ((discounts[:, None] * weights).ravel(), neighbor_indices.ravel(), offsets), (len(next_states), len(states))
    )
    rewards, reward_scale = rewards.reshape(len(actions), -1), compute_reward_scale(rewards)
    shaped_rewards = [rewards + reward_scale * bonus(model.support, states) for bonus in bonuses]
    return [
        LookaheadPolicy(lookahead, _run_value_iteration(shaped, transitions, _SWEEP_TOLERANCE * reward_scale))
        for shaped in shaped_rewards
    ]


def _count_neighbors(states: Array) -> int:
    return min(_NEIGHBORS_PER_FEATURE * int(states.shape[1]), _MAX_NEIGHBORS)


def _compute_min_action_repeat(
    model: ContinuousDynamicsModel, states: Array, actions: Array, state_tree: KDTree, rng: np.random.Generator
) -> int:
    subsample, scaled = states[select_evenly_spaced(len(states), _REPEAT_SAMPLE_SIZE)], model.encoder.standardize
    neighbor_distances = state_tree.query(scaled(subsample), [_count_neighbors(subsample)])[0][:, 0]
    displacements = np.linalg.norm(
        scaled(model.step(subsample, rng.choice(actions, len(subsample))).states) - scaled(subsample), axis=1
    )
    steps_to_neighbor = np.median(neighbor_distances / (displacements + _EPSILON))
    return int(np.ceil(_MIN_DISPLACEMENT * steps_to_neighbor).clip(_MIN_ACTION_REPEAT, _MAX_ACTION_REPEAT))


def _sample_states(model: ContinuousDynamicsModel, rng: np.random.Generator) -> Array:
    """Return observed states plus Gaussian noise, whose scale is log-uniform in `_NOISE_SCALE_RANGE`."""
    observed_states = model.support.states
    states = observed_states[rng.integers(len(observed_states), size=_SAMPLE_SIZE)]
    noise_scales = np.geomspace(*_NOISE_SCALE_RANGE, _SAMPLE_SIZE)[:, None]
    displacements = noise_scales * model.encoder.std * rng.standard_normal(states.shape)
    return model.geometry.project_to_valid(states + displacements)


def _run_value_iteration(rewards: Array, transitions: csr_array, tolerance: float) -> Array:
    """Return `[n_states]` values. `transitions` has a discounted row for each of `[n_actions, n_states]` rewards."""
    values = np.zeros(rewards.shape[1])
    for _ in range(_MAX_SWEEPS):
        previous_values, values = values, (rewards + (transitions @ values).reshape(rewards.shape)).max(axis=0)
        if np.abs(values - previous_values).max() <= tolerance:
            break
    return values
