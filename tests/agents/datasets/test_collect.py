"""`collect` with policies that have no readable weights."""

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import collect
from tasklib_envs import Recorder, solve
from tasklib_similarity.data.continuous import ContinuousData


def test_collect_takes_exact_step_count(make_integrator):
    env = Recorder(make_integrator())
    assert collect(env, None, 37)["steps"] == env.steps == 37


def test_collect_clones_policy_without_exploration_noise(integrator_library):
    source = integrator_library["0.6"]
    states, actions = source["observations"], source["actions"]
    assert np.mean(~np.isclose(actions, -0.6 * states)) == pytest.approx(1 / 3, abs=0.15)
    assert ContinuousData(source).policy(states) == pytest.approx(-0.6 * states, abs=0.2)
    assert (source["policy_origin"], source["policy_agreement"]) == ("copy", 1)


@pytest.mark.parametrize("observation", ["index", "vector"])
def test_collect_tabulates_tabular_env_in_any_observation_mode(observation):
    class MoveRightPolicy:
        def predict(self, observation):
            return 1

    env = gym.make("tasklib_envs:tasklib/SimpleGrid-v1", layout=["S..G"], slip=0, observation=observation)
    state = collect(env, MoveRightPolicy(), 1000)
    assert state["policy"].tolist() == [1] * 4
    assert state["q"].max(axis=1)[:3] == pytest.approx(solve(env, 0.99).v[:3], rel=1e-3)


@pytest.mark.parametrize(
    "space",
    [gym.spaces.Box(0, 1, (32, 32, 3)), gym.spaces.Box(0, 255, (32, 32, 3), np.uint8), gym.spaces.Box(0, 1, (65,))],
)
def test_collect_rejects_large_spaces_before_first_step(make_integrator, space):
    env = Recorder(gym.wrappers.TransformObservation(make_integrator(), lambda _: space.sample(), space))
    with pytest.raises(TypeError):
        collect(env, None, 10)
    assert env.steps == 0
