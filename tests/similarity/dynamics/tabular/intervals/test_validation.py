"""Validation of models against measured returns, in a partially observable task."""

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import collect
from tasklib_similarity import NoEvidenceWarning, forecast_returns

TIME_LIMIT = 20


class StreakEnv(gym.Env):
    """Action 1 has the extra reward `bonus` if the three previous actions, which are not observed, were also 1."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, bonus, base_reward):
        self.bonus, self.base_reward = bonus, base_reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.streak = 0
        return 0, {}

    def step(self, action):
        self.streak = (self.streak + 1) * action
        return 0, self.base_reward + self.bonus * (self.streak > 3), False, False, {}


class ConstantPolicy:
    def predict(self, observation, **options):
        return 1, None


def make_env(bonus, base_reward):
    return gym.wrappers.TimeLimit(StreakEnv(bonus, base_reward), TIME_LIMIT)


def test_interval_is_widened_by_source_model_error():
    env = make_env(bonus=1.0, base_reward=0.0)
    source, probe = collect(env, ConstantPolicy(), 1200), collect(env, None, 20)
    unvalidated = {key: value for key, value in source.items() if not key.startswith("policy_")}
    before, after = (forecast_returns(probe, [state]).iloc[0] for state in (unvalidated, source))
    modeled = TIME_LIMIT * source["r"][0, 1]
    assert after.high - before.high > 0 or after.low - before.low < 0
    assert before.low - after.low == pytest.approx(
        min(1.645 * (TIME_LIMIT - 3 - modeled), max(before.low, 0)), abs=0.01
    )


@pytest.mark.parametrize("measurement", [{"policy_returns": np.full(5, 100.0)}, {"return": 100.0}], ids=min)
def test_failed_validation_gives_nan(measurement):
    state = collect(make_env(bonus=0.0, base_reward=1.0), None, 200)
    message = "'source' has a measured return of 100 in its own task, but a return of 20 in the model"
    with pytest.warns(NoEvidenceWarning, match=message):
        assert forecast_returns(state, {"source": state | measurement}).isna().all(axis=None)


def test_interval_of_markov_task_is_not_widened():
    env = gym.make("FrozenLake-v1")
    source, probe = collect(env, ConstantPolicy(), 3000), collect(env, None, 200, seed=1)
    unvalidated = {key: value for key, value in source.items() if not key.startswith("policy_")}
    assert forecast_returns(probe, [source] * 2).equals(forecast_returns(probe, [unvalidated] * 2))
