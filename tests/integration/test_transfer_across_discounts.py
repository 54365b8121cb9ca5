"""`transfer` from a source that was trained with another discount factor."""

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import PrioritizedSweeping, QLearning, transfer
from tasklib_envs import TabularMDP, make_env, solve


def make_corridor():
    return gym.make("tasklib/SimpleGrid-v1", layout=["S....G"], slip=0, step_reward=-0.1)


@pytest.fixture(scope="module")
def source():
    return PrioritizedSweeping(make_corridor(), 0, gamma=0.8).learn(2000).state_dict()


@pytest.mark.parametrize("gamma", [0.5, 0.99, 1.0])
def test_source_values_are_recomputed_for_the_target_discount(source, gamma):
    env = make_corridor()
    np.testing.assert_allclose(transfer(QLearning(env, gamma=gamma), source).q, solve(env, gamma).q, atol=1e-6)


@pytest.mark.parametrize("gamma", [0.5, 0.99, 1.0])
def test_source_without_transitions_is_copied_unchanged(source, gamma):
    agent = transfer(QLearning(make_corridor(), gamma=gamma), {"q": source["q"], "gamma": 0.8})
    np.testing.assert_array_equal(agent.q, source["q"])


def test_source_with_unbounded_undiscounted_values_is_accepted():
    env = make_env(TabularMDP.from_transitions([[[(1.0, 0, 0.0, False)], [(1.0, 0, 1.0, False)]]]))
    source = QLearning(env, 0, gamma=0.5).learn(200).state_dict()
    assert transfer(QLearning(env, gamma=1), source).predict(0, deterministic=True)[0] == 1
