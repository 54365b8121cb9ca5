"""Evaluating agents in a task's model and by rollouts."""

import random

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import LibraryAgent, QLearning
from tasklib_benchmarks.evaluation.evaluators import ModelEvaluator, RolloutEvaluator, make_env_and_evaluator
from tasklib_benchmarks.specs.agent_adapters import find_greedy_learner
from tasklib_envs import Task, layout_task, rooms, solve


class TableAgent:
    def __init__(self, policy):
        self.policy = policy

    def predict(self, observation, deterministic=False):
        return self.policy[observation], None


def test_evaluation_preserves_global_generator_states():
    class GlobalRandomAgent:
        def predict(self, observation, deterministic=False):
            return int(random.random() + np.random.random()), None  # noqa: NPY002

    initial_states = random.getstate(), repr(np.random.get_state())  # noqa: NPY002
    for name in ("FrozenLake-v1", "Blackjack-v1"):
        make_env_and_evaluator(Task(name, name), 0)[1].compute_return(GlobalRandomAgent())
    assert initial_states == (random.getstate(), repr(np.random.get_state()))  # noqa: NPY002


def test_random_map_is_evaluated_on_the_training_map():
    for seed in range(3):
        env, evaluator = make_env_and_evaluator(Task("lake", "FrozenLake-v1", {"map_name": None}), seed)
        np.testing.assert_array_equal(evaluator.model.solution.v, solve(env).v)


@pytest.mark.parametrize("collision_reward", [-1, 0])
@pytest.mark.parametrize("seed", range(6))
def test_threshold_separates_optimal_from_constant_policy(seed, collision_reward):
    evaluator = ModelEvaluator(layout_task("rooms", rooms(40, 40, seed), collision_reward=collision_reward).make())
    assert evaluator.compute_return(TableAgent(evaluator.model.solution.policy)) >= evaluator.threshold
    assert evaluator.compute_return(TableAgent(np.zeros(1600, int))) < evaluator.threshold


def test_rollout_returns_are_unbiased_across_seeds():
    class StickAgent:
        def predict(self, observation, deterministic=False):
            return 0, None

    returns = [
        make_env_and_evaluator(Task("cards", "Blackjack-v1"), seed)[1].compute_return(StickAgent())
        for seed in range(200)
    ]
    env = gym.make("Blackjack-v1")
    expected_return = np.mean([(env.reset(seed=seed), env.step(0)[1])[1] for seed in range(4000)])
    assert np.mean(returns) == pytest.approx(expected_return, abs=0.1)
    assert np.std(returns) > 0.2


def test_nonterminating_episode_is_capped():
    env = gym.make("tasklib/SimpleGrid-v0", layout=["S.G"], slip=0, max_episode_steps=-1)
    colliding_agent = QLearning(env)
    assert (
        RolloutEvaluator(env).compute_return(colliding_agent)
        == ModelEvaluator(env).compute_return(colliding_agent)
        == -1000
    )


GRID = {"width": 4, "height": 4, "slip": 0.0}


def make_grid():
    return gym.make("tasklib/SimpleGrid-v0", **GRID)


def test_policy_table_uses_overridden_action_values():
    class LastActionAgent(QLearning):
        def get_action_values(self, rows):
            return np.tile(np.arange(self.n_actions, dtype=float), (len(rows), 1))

    assert set(ModelEvaluator(make_grid()).compute_policy_table(LastActionAgent(make_grid()))) == {3}


def test_library_agent_is_evaluated_from_its_learners_table():
    agent = LibraryAgent(make_grid())
    assert find_greedy_learner(agent) is agent.learner


def test_policy_table_uses_overridden_predict_of_library_agent():
    class ConstantLibraryAgent(LibraryAgent):
        def predict(self, observation, deterministic=False):
            return 2, None

    assert set(ModelEvaluator(make_grid()).compute_policy_table(ConstantLibraryAgent(make_grid()))) == {2}
