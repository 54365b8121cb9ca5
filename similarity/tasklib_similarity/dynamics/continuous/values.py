"""A source's state and action values, estimated from its own transitions.

Critics differ in scale, and some policies have none. Every source is therefore evaluated in the same way, by rollouts
of its policy in a model of its own steps.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from sklearn.neighbors import KNeighborsRegressor

from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous import ContinuousData
from tasklib_similarity.data.state_dicts import DEFAULT_GAMMA
from tasklib_similarity.dynamics.base import MIN_TARGET_STEPS
from tasklib_similarity.dynamics.continuous.kernel_model import KernelDynamicsModel
from tasklib_similarity.dynamics.continuous.support import DataSupport
from tasklib_similarity.exceptions import ModelValidationError

_START_STATE_COUNT, _NEIGHBOR_COUNT = 400, 4
_HORIZON = 1000


@dataclass(frozen=True, eq=False)
class PolicyValues:
    """The value functions of one policy. `value_regressor` interpolates between the rollouts' start states."""

    model: KernelDynamicsModel
    value_regressor: KNeighborsRegressor
    gamma: float
    support: DataSupport

    def predict_state_values(self, states: Array) -> Array:
        return np.asarray(self.value_regressor.predict(self.model.encoder.standardize(states)))

    def predict_action_values(self, states: Array, actions: Array) -> Array:
        next_states, rewards, continuation_probabilities = self.model.step(states, actions)
        return np.asarray(rewards + self.gamma * continuation_probabilities * self.predict_state_values(next_states))

    def predict_rewards(self, states: Array, actions: Array) -> Array:
        return self.model.step(states, actions).rewards


@lru_cache(maxsize=256)
def get_policy_values(source: ContinuousData, gamma: float = DEFAULT_GAMMA) -> PolicyValues:
    """Estimate the values of `source`'s policy. The result is cached, because each source is compared with many."""
    try:
        model, rng = KernelDynamicsModel(source, {}), np.random.default_rng(0)
    except ModelValidationError:
        message = f"estimating a continuous task's values needs at least {MIN_TARGET_STEPS} nonterminal steps"
        raise ValueError(message) from None
    states = source.steps.subsample(_START_STATE_COUNT).observations
    (returns,) = model.roll_out_policies([source.build_policy(source, rng)], states, _HORIZON, gamma=gamma).returns
    value_regressor = KNeighborsRegressor(_NEIGHBOR_COUNT, weights="distance")
    return PolicyValues(model, value_regressor.fit(model.encoder.standardize(states), returns), gamma, model.support)
