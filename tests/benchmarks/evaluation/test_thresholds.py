"""The default threshold separates near-optimal policies from those that need no learning."""

from dataclasses import dataclass

import numpy as np
import pytest

from tasklib_agents import PrioritizedSweeping
from tasklib_benchmarks.evaluation.evaluators import make_env_and_evaluator
from tasklib_envs import Task, layout_task, parse_map, solve

NORTH, EAST = 0, 1
OPEN_MAP = "S...G\n.....\n.....\n....."


@dataclass
class TableAgent:
    actions: np.ndarray

    def predict(self, observation, deterministic=True):
        return self.actions[observation], None


def make_map_task(text, **params):
    return layout_task("map", parse_map(text), **params)


def evaluate_constant_action(env, evaluator, action):
    return evaluator.evaluate_agent(TableAgent(np.full(env.observation_space.n, action)))


TASKS = {
    "open": make_map_task(OPEN_MAP),
    "low slip": make_map_task(OPEN_MAP, slip=0.02),
    "high slip": make_map_task(OPEN_MAP, slip=0.5),
    "step cost": make_map_task(OPEN_MAP, step_reward=-0.0001),
    "two goals": make_map_task("G..S.G\n......", slip=0.01),
    "wall": make_map_task("S#G\n..."),
    "lake": Task("lake", "FrozenLake-v1"),
    "cliff": Task("cliff", "CliffWalking-v1"),
}


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("gamma", [0.99, 1.0])
def test_no_constant_policy_reaches_the_threshold(name, gamma):
    env, evaluator = make_env_and_evaluator(TASKS[name], 0, gamma)
    assert not any(evaluate_constant_action(env, evaluator, action).reaches_threshold for action in range(4))


@pytest.mark.parametrize("name", TASKS)
def test_optimal_policy_reaches_the_threshold(name):
    env, evaluator = make_env_and_evaluator(TASKS[name], 0)
    assert evaluator.evaluate_agent(TableAgent(solve(env).policy)).reaches_threshold


@pytest.mark.parametrize("name", ["open", "high slip", "wall"])
def test_trained_agent_reaches_the_threshold(name):
    env, evaluator = make_env_and_evaluator(TASKS[name], 0)
    assert evaluator.evaluate_agent(PrioritizedSweeping(env, 0).learn(20_000)).reaches_threshold


def test_random_agent_does_not_reach_the_threshold():
    class RandomAgent:
        rng = np.random.default_rng(0)

        def predict(self, observation, deterministic=True):
            return self.rng.integers(4), None

    evaluation = make_env_and_evaluator(TASKS["open"], 0)[1].evaluate_agent(RandomAgent())
    assert evaluation == (1, False)


def test_constant_policy_reaches_the_threshold_where_it_is_optimal():
    env, evaluator = make_env_and_evaluator(make_map_task("S...G"), 0)
    assert evaluate_constant_action(env, evaluator, EAST).reaches_threshold


def test_constant_policy_with_a_longer_route_does_not_reach_the_threshold():
    env, evaluator = make_env_and_evaluator(make_map_task("G.S..G", slip=0), 0)
    assert evaluate_constant_action(env, evaluator, EAST) == (1, False)


def test_explicit_threshold_is_compared_with_only_the_return():
    env, evaluator = make_env_and_evaluator(TASKS["open"], 0, threshold=0.9)
    assert evaluate_constant_action(env, evaluator, NORTH).reaches_threshold


@pytest.mark.parametrize(("max_episode_steps", "expected"), [(200, -110), (100, None)])
def test_reward_threshold_is_used_unless_a_trivial_policy_reaches_it(max_episode_steps, expected):
    task = Task("car", "MountainCar-v0", {"max_episode_steps": max_episode_steps})
    assert make_env_and_evaluator(task, 0)[1].threshold == expected
