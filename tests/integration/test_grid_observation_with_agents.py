import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from tasklib_agents import QLearning

SMALL_LAYOUT = ["S...#", ".#...", "....G"]


def make_grid_env(env_type, layout, **params):
    return gym.make(f"tasklib/{env_type}", layout=layout, observation="grid", max_episode_steps=100, **params)


def test_grid_observation_contains_map_and_pose():
    env = make_grid_env("ComplexGrid-v0", SMALL_LAYOUT, holes=[(2, 0)])
    check_env(env.unwrapped, skip_render_check=True)
    observation, _ = env.reset(seed=0)
    assert observation["cells"][..., 0].tolist() == [[0, 0, 3, 0, 1], [0, 1, 0, 0, 0], [0, 0, 0, 0, 2]]
    assert [*observation["position"], observation["heading"]] == env.unwrapped.features_of(env.unwrapped.state).tolist()


def test_q_learning_is_identical_with_grid_observation():
    env = make_grid_env("SimpleGrid-v1", SMALL_LAYOUT)
    agent = QLearning(env, seed=0).learn(5000)
    index_agent = QLearning(
        gym.make("tasklib/SimpleGrid-v1", layout=SMALL_LAYOUT, max_episode_steps=100), seed=0
    ).learn(5000)
    assert np.array_equal(agent.q, index_agent.q)
    assert agent.predict(env.reset()[0], deterministic=True) == index_agent.predict(0, deterministic=True)


def test_grid_observation_is_rejected_by_sticky_room():
    with pytest.raises(ValueError, match="SimpleGrid or ComplexGrid"):
        gym.make("tasklib/StickyRoom-v0", observation="grid")
