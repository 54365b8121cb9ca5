"""The policy search of `LibraryAgent`, which replaces value iteration above three dimensions."""

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import LibraryAgent, collect
from tasklib_agents.datasets.network_policy import NetworkPolicy
from tasklib_similarity.data.network import Network, build_input_scaling

EPISODE_LENGTH = 8
OPTIMAL_RETURN = -1.25  # from 1 to 0.5 to 0


class DistractorIntegratorEnv(gym.Env):
    """x' = x + a / 4 from x = 1, with the reward -x². Three more features decay and are irrelevant."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float64)
    action_space = gym.spaces.Box(-2, 2, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array([1, *self.np_random.normal(size=3)])
        return self.state, {}

    def step(self, action):
        x, *distractors = self.state
        self.state = np.array([x + action[0] / 4, *np.multiply(distractors, 0.9)])
        return self.state, -(x**2), False, False, {}


def make_integrator_env():
    return gym.wrappers.TimeLimit(DistractorIntegratorEnv(), EPISODE_LENGTH)


def collect_low_gain_source():
    """Return the state dict of the policy a = -x / 2, whose return is -3.8."""
    layer = np.float32([[-0.5], [0], [0], [0]]), np.float32([0])
    network = Network((layer,), "tanh", "clip", np.array([[-2.0], [2.0]]), build_input_scaling(4))
    return collect(make_integrator_env(), NetworkPolicy(network, make_integrator_env()), 400, seed=0)


@pytest.mark.parametrize("has_library", [True, False])
def test_search_is_near_optimal_from_suboptimal_source_or_scratch(measure_return, has_library):
    agent = LibraryAgent(
        make_integrator_env(), {"low gain": collect_low_gain_source()} if has_library else {}, seed=0
    ).learn(25)
    assert agent.choices[-1]["method"] == ("model" if has_library else "alone")
    assert measure_return(make_integrator_env(), agent) == pytest.approx(OPTIMAL_RETURN, abs=0.1)


def test_search_solves_cartpole_from_scratch(measure_return):
    env = gym.make("CartPole-v1", max_episode_steps=100)
    assert np.median([measure_return(env, LibraryAgent(env, {}, seed=seed).learn(100)) for seed in range(3)]) == 100
