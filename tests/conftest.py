"""Fixtures that the tests of several packages share. Tests must not modify the session-scoped ones."""

import os

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import settings

import tasklib_envs
from tasklib_agents import QLearning, collect
from tasklib_agents.datasets.network_policy import NetworkPolicy
from tasklib_similarity.data.network import Network, build_input_scaling

os.environ |= {"SDL_VIDEODRIVER": "dummy", "MPLBACKEND": "agg"}
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=list(tasklib_envs.WORLDS))
def env_name(request):
    return request.param


@pytest.fixture
def small_env_parameters(env_name):
    return {"size": 4} if "Sticky" in env_name else {"width": 5, "height": 4, "holes": [(2, 2)]}


@pytest.fixture(scope="session")
def make_grid():
    """A factory of 12×12 ComplexGrids, with a central obstacle by default."""

    def make_env(goal, obstacles=((5, 5, 2, 2),), **params):
        return gym.make("tasklib/ComplexGrid-v0", width=12, height=12, goals=[goal], obstacles=obstacles, **params)

    return make_env


@pytest.fixture(scope="session")
def sources(make_grid):
    """The state dicts of learned grids, with a goal in each corner."""
    goals = {"north-west": (1, 1), "north-east": (10, 1), "south-west": (1, 10), "south-east": (10, 10)}
    return {
        name: QLearning(make_grid(goal), 0, gamma=0.9).learn(1_000_000).state_dict() for name, goal in goals.items()
    }


class IntegratorEnv(gym.Env):
    """x' = x + gain * a, with the reward -x². Returns have a closed form. |x| > `edge` terminates, with reward -5."""

    def __init__(self, gain=0.2, edge=np.inf, noise=0.0, start=1.0):
        self.gain, self.edge, self.noise, self.start = gain, edge, noise, start
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
        self.action_space = gym.spaces.Box(-2, 2, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = np.array([self.start])
        return self.x, {}

    def step(self, action):
        reward = -float(self.x[0] ** 2)
        self.x = self.x + self.gain * np.clip(action, -2, 2) + self.noise * self.np_random.normal()
        terminated = bool(abs(self.x[0]) > self.edge)
        return self.x, -5.0 if terminated else reward, terminated, False, {}


class FeedbackPolicy:
    """a = -strength * x. It has no weights to read, so `collect` fits a copy."""

    def __init__(self, strength):
        self.strength = strength

    def predict(self, observation, deterministic=False):
        return -self.strength * np.asarray(observation), None


@pytest.fixture(scope="session")
def make_integrator():
    def make_env(*, limit=20, **parameters):
        return gym.wrappers.TimeLimit(IntegratorEnv(**parameters), limit)

    return make_env


@pytest.fixture(scope="session")
def make_feedback_network():
    """A factory of the policy a = -strength * x + push, as a network, which `collect` stores exactly."""

    def make_policy(strength, push=0.0):
        layer = np.float32([[-strength]]), np.float32([push])
        network = Network((layer,), "tanh", "clip", np.array([[-2.0], [2.0]]), build_input_scaling(1))
        return NetworkPolicy(network, IntegratorEnv())

    return make_policy


@pytest.fixture(scope="session")
def integrator_library(make_integrator):
    """Sources with different gains, named by the strength of their feedback."""
    gains = {0.2: 0.3, 0.6: 0.1, 1.5: 0.2}
    return {
        str(strength): collect(make_integrator(gain=gain), FeedbackPolicy(strength), 600, seed=1)
        for strength, gain in gains.items()
    }


@pytest.fixture(scope="session")
def measure_return():
    """A function that rolls out one episode, independently of `run_episodes`, and checks each action."""

    def run_episode(env, agent):
        observation, episode_return, is_done = env.reset(seed=0)[0], 0.0, False
        while not is_done:
            action, _ = agent.predict(observation, deterministic=True)
            assert env.action_space.contains(action)
            observation, reward, terminated, truncated, _ = env.step(action)
            episode_return, is_done = episode_return + reward, terminated or truncated
        return episode_return

    return run_episode
