import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import PrioritizedSweeping
from tasklib_envs import evaluate, solve
from tasklib_similarity import distance


@pytest.fixture(scope="module")
def env():
    return gym.make("tasklib/SimpleGrid-v0", layout=["S..", "..G"], slip=0)


@pytest.fixture(scope="module")
def target(env):
    return PrioritizedSweeping(env, 0, gamma=0.9).learn(2000).state_dict()


def test_regret_equals_true_loss_in_complete_model(env, target):
    policy = np.array([2, 2, 3, 0, 1, 0])
    expected = solve(env, 0.9).start_value - evaluate(env, policy, 0.9).start_value
    assert distance(target, {"policy": policy}, "regret") == pytest.approx(expected, abs=1e-6)


def test_regret_of_optimal_policy_is_zero(target):
    assert distance(target, target, "regret") == pytest.approx(0, abs=1e-6)
