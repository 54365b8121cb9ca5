from functools import cache

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import collect
from tasklib_similarity.data.continuous import ContinuousData
from tasklib_similarity.dynamics.continuous.kernel_model import KernelDynamicsModel


@cache
def predict_random_steps(env_id):
    """Return 1,000 random steps, and the outcomes that a model of those steps predicts for them."""
    env = gym.make(env_id)
    env.unwrapped.force = 0.01  # so that MountainCar's random steps reach its left bound
    data = ContinuousData(collect(env, None, 1000))
    return data.steps, KernelDynamicsModel(data, {}).step(data.steps.observations, data.steps.actions)


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "MountainCar-v0"])
def test_model_predicts_steps_with_angles_and_bounds(env_id):
    steps, outcome = predict_random_steps(env_id)
    assert np.abs(outcome.states - steps.next_observations).mean() < 1e-3
    assert outcome.rewards == pytest.approx(steps.rewards, abs=0.01)


def test_predicted_angle_stays_on_the_unit_circle():
    _, outcome = predict_random_steps("Pendulum-v1")
    assert np.hypot(outcome.states[:, 0], outcome.states[:, 1]) == pytest.approx(1, abs=1e-6)


def test_predicted_velocity_is_zero_at_the_position_bound():
    _, outcome = predict_random_steps("MountainCar-v0")
    is_at_bound = outcome.states[:, 0] == gym.make("MountainCar-v0").observation_space.low[0]
    assert is_at_bound.any()
    assert not outcome.states[is_at_bound, 1].any()
