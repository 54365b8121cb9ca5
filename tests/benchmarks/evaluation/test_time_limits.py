"""Evaluation uses the time limit that the env applies. Every step costs 1, so a return is minus an episode length."""

from dataclasses import dataclass
from types import SimpleNamespace

import gymnasium as gym
import pytest

from tasklib_benchmarks.evaluation import time_limits
from tasklib_benchmarks.evaluation.evaluators import ModelEvaluator, RolloutEvaluator, make_env_and_evaluator
from tasklib_envs import Task

MAX_UNDECLARED_LIMIT = 4000


@pytest.fixture(autouse=True)
def shorten_probe(monkeypatch):
    monkeypatch.setattr(time_limits, "MAX_UNDECLARED_LIMIT", MAX_UNDECLARED_LIMIT)


class WaitingEnv(gym.Env):
    """Action 0 waits and action 1 terminates. The env truncates by itself after `max_steps`."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, max_steps=None, has_model=False, truncation_probability=0):
        self.max_steps, self.truncation_probability, self.total_steps = max_steps, truncation_probability, 0
        if has_model:
            self.P = {0: {0: [(1.0, 0, -1.0, False)], 1: [(1.0, 0, -1.0, True)]}}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return 0, {}

    def step(self, action):
        self.step_count += 1
        self.total_steps += 1
        truncated = self.step_count == self.max_steps or self.np_random.random() < self.truncation_probability
        return 0, -1.0, self.is_terminal(action), truncated, {}

    def is_terminal(self, action):
        return action == 1


class AlternatingEnv(WaitingEnv):
    """It terminates unless the actions alternate, so no trivial policy has a long episode."""

    def is_terminal(self, action):
        return action != self.step_count % 2


@dataclass
class AlternatingAgent:
    """It terminates an `AlternatingEnv` at step `length`."""

    length: int | None

    def predict(self, observation, state=None, deterministic=True):
        step = (state or 0) + 1
        return (step + (step == self.length)) % 2, step


class WaitingAgent:
    def predict(self, observation, deterministic=True):
        return 0, None


def make_evaluator(make_env):
    return make_env_and_evaluator(SimpleNamespace(make=make_env), 0)[1]


@pytest.mark.parametrize("has_model", [False, True])
@pytest.mark.parametrize(("max_steps", "expected"), [(7, -7), (1000, -1000), (1200, -1200), (None, -1000)])
def test_episode_runs_until_the_env_truncates(has_model, max_steps, expected):
    evaluator = make_evaluator(lambda: WaitingEnv(max_steps, has_model))
    assert isinstance(evaluator, ModelEvaluator) == has_model
    assert evaluator.compute_return(WaitingAgent()) == pytest.approx(expected)


@pytest.mark.parametrize("has_model", [False, True])
@pytest.mark.parametrize(("max_steps", "wrapper_limit"), [(7, 1100), (1100, 7)])
def test_shorter_of_two_limits_applies(has_model, max_steps, wrapper_limit):
    evaluator = make_evaluator(lambda: gym.wrappers.TimeLimit(WaitingEnv(max_steps, has_model), wrapper_limit))
    assert evaluator.compute_return(WaitingAgent()) == pytest.approx(-7)


def test_model_is_not_used_if_truncation_is_random():
    assert isinstance(make_evaluator(lambda: WaitingEnv(has_model=True, truncation_probability=0.05)), RolloutEvaluator)


def test_env_without_a_limit_is_probed_once():
    evaluator = RolloutEvaluator(WaitingEnv())
    evaluator.compute_return(WaitingAgent())
    evaluator.compute_return(WaitingAgent())
    assert evaluator.env.total_steps == MAX_UNDECLARED_LIMIT + 2 * 10 * 1000


@pytest.mark.parametrize(
    ("max_steps", "length", "expected"),
    [(1300, None, -1300), (1300, 1100, -1100), (None, None, -1000), (None, 1100, -1000)],
)
def test_limit_is_found_where_trivial_policies_terminate(max_steps, length, expected):
    assert RolloutEvaluator(AlternatingEnv(max_steps)).compute_return(AlternatingAgent(length)) == expected


def test_minigrid_episode_runs_to_its_own_limit():
    evaluator = make_env_and_evaluator(Task("empty", "minigrid:MiniGrid-Empty-16x16-v0"), 0)[1]
    episode = time_limits.EpisodeHorizon(evaluator.env).run_episode(evaluator.env, WaitingAgent(), 0)
    assert episode.length == 4 * 16 * 16
