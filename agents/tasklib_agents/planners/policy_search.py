"""Direct policy search in a dynamics model, for tasks with too many dimensions for value iteration."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tasklib_agents.planners.base import Planner
from tasklib_agents.planners.bonuses import (
    Bonus,
    compute_novelty_bonus,
    compute_reward_scale,
    compute_uncertainty_penalty,
)
from tasklib_agents.planners.cross_entropy import CrossEntropyOptimizer
from tasklib_agents.planners.residual_network import ResidualNetwork
from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous import BatchPolicy
from tasklib_similarity.data.network import Network
from tasklib_similarity.dynamics.continuous.model import ContinuousDynamicsModel
from tasklib_similarity.dynamics.continuous.rollouts import RECORDING_INTERVAL, Rollouts

_SAMPLE_COUNT, _ELITE_COUNT, _START_COUNT = 47, 10, 2  # in each generation
_INITIAL_STD, _EXTRA_STD = 0.3, 0.03
# the search budget grows with the real steps that the model is fitted to
_MODEL_STEPS_PER_STEP, _MAX_MODEL_STEPS = 3000, 500_000
_MIN_BATCH_SIZE = 50  # the minimum episode count charged per step, since a smaller batch takes about as long
_INITIAL_HORIZON = 100  # steps
_HORIZON_MARGIN = 1.3  # times the length of the elite's episodes


@dataclass(frozen=True, eq=False)
class ResidualPolicy:
    """A residual network with its parameters. `horizon` is the rollout length at which a search resumes."""

    network: ResidualNetwork
    parameters: Array
    horizon: int = _INITIAL_HORIZON

    @classmethod
    def from_base_policy(cls, base: Network | None, model: ContinuousDynamicsModel, rng: np.random.Generator) -> Self:
        network = ResidualNetwork.from_base_policy(base, model)
        return cls(network, network.initialize_parameters(rng))

    def __call__(self, states: Array) -> Array:
        return self.network.select_actions(states, self.parameters[None])


@dataclass(frozen=True)
class CrossEntropyPlanner(Planner[ContinuousDynamicsModel, BatchPolicy]):
    """Searches for a small network's weights by the cross-entropy method, in models sampled from the posterior.

    Args:
        initial_policy: the policy whose parameters are the initial mean of the search.
    """

    initial_policy: ResidualPolicy

    def compute_policy(self, model: ContinuousDynamicsModel, rng: np.random.Generator) -> ResidualPolicy:
        return _improve_policy(self.initial_policy, model, compute_uncertainty_penalty, rng)

    def compute_exploration_policy(self, model: ContinuousDynamicsModel, rng: np.random.Generator) -> ResidualPolicy:
        return _improve_policy(self.initial_policy, model, compute_novelty_bonus, rng)

    def compute_policy_pair(
        self, model: ContinuousDynamicsModel, rng: np.random.Generator
    ) -> tuple[ResidualPolicy, ResidualPolicy]:
        return self.compute_policy(model, rng), self.compute_exploration_policy(model, rng)


def _improve_policy(
    policy: ResidualPolicy, model: ContinuousDynamicsModel, bonus: Bonus, rng: np.random.Generator
) -> ResidualPolicy:
    """Maximize the return plus `bonus` by the cross-entropy method, starting from the parameters of `policy`.

    Rollouts are truncated shortly after the elite's mean episode length, since later steps affect only the ranking of
    the worst members.
    """
    network, max_horizon = ResidualNetwork.from_base_policy(policy.network.base, model), model.horizon
    std = np.full(len(policy.parameters), _INITIAL_STD)
    optimizer = CrossEntropyOptimizer(
        policy.parameters, std, policy.parameters, _SAMPLE_COUNT, _ELITE_COUNT, _EXTRA_STD
    )
    horizon, reward_scale = min(policy.horizon, max_horizon), compute_reward_scale(model.reference_steps.rewards)
    budget = min(_MODEL_STEPS_PER_STEP * model.target.steps.step_count, _MAX_MODEL_STEPS)
    while budget > 0:
        population = optimizer.sample_population(rng)
        returns, visited_states, episode_indices = _roll_out_population(network, population, model, horizon, rng)
        member_indices, steps_per_record = episode_indices // _START_COUNT, RECORDING_INTERVAL / _START_COUNT
        bonuses = steps_per_record * np.bincount(member_indices, bonus(model.support, visited_states))
        lengths = steps_per_record * np.bincount(member_indices)
        scores = returns.mean(axis=1) + reward_scale * bonuses
        optimizer = optimizer.refit_to_elite(population, scores)
        budget -= RECORDING_INTERVAL * len(visited_states) + _MIN_BATCH_SIZE * horizon
        horizon = min(round(_HORIZON_MARGIN * lengths[optimizer.select_elite(scores)].mean()), max_horizon)
    return replace(policy, network=network, parameters=optimizer.mean, horizon=horizon)


def _roll_out_population(
    network: ResidualNetwork, population: Array, model: ContinuousDynamicsModel, horizon: int, rng: np.random.Generator
) -> Rollouts:
    """Roll out all members from the same starts in one sampled model, so that none can exploit a fixed model error."""

    def select_actions(states: Array, episode_indices: Array) -> Array:
        return network.select_actions(states, population[episode_indices // _START_COUNT])

    starts = np.tile(model.sample_starts(_START_COUNT, rng), (len(population), 1, 1))
    return model.sample_planning_model(rng).roll_out_jointly(select_actions, starts, horizon, rng)
