"""A one-dimensional continuous task with known returns, for tests in several directories."""

import gymnasium as gym
import numpy as np

from tasklib_agents import collect
from tasklib_agents.datasets.network_policy import NetworkPolicy
from tasklib_similarity.data.network import Network, build_input_scaling


class LineEnv(gym.Env):
    """x' = x + 0.1 a from x = 0. Each step has the reward -1, and x > `goal` terminates.

    With `inertia`, part of the previous velocity carries over, which the observation does not show. With `jump_rate`,
    that fraction of the steps jumps past the goal.
    """

    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (1,), float), gym.spaces.Box(-1, 1, (1,), float)

    def __init__(self, goal=1.05, inertia=0.0, jump_rate=0.0):
        self.goal, self.inertia, self.jump_rate = goal, inertia, jump_rate

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.velocity = 0.0, 0.0
        return np.array([self.position]), {}

    def step(self, action):
        self.velocity = self.inertia * self.velocity + (1 - self.inertia) * 0.1 * action[0]
        self.position += self.velocity + 5 * (self.np_random.random() < self.jump_rate)
        return np.array([self.position]), -1.0, self.position > self.goal, False, {}


def make_line_env(**parameters):
    return gym.wrappers.TimeLimit(LineEnv(**parameters), 40)


def collect_source(action, steps=600, **parameters):
    """Return the state dict of a source whose policy is the constant `action`."""
    layer = np.float32([[0]]), np.float32([action])
    network = Network((layer,), "tanh", "clip", np.array([[-1.0], [1.0]]), build_input_scaling(1))
    return collect(make_line_env(**parameters), NetworkPolicy(network, make_line_env()), steps)


def collect_library():
    return {"fast": collect_source(1), "slow": collect_source(0.4)}


def collect_inertial_library():
    """Return sources with hidden state, which a model of the observations cannot represent."""
    return {name: collect_source(action, inertia=0.9) for name, action in [("fast", 1), ("slow", 0.7), ("back", -1)]}
