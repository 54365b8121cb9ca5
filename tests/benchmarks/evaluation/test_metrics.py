"""d_T and the steps to convergence."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import QLearning
from tasklib_benchmarks import transfer_distance
from tasklib_benchmarks.evaluation.metrics import measure_steps_to_converge


def test_transfer_distance_does_not_count_holes_as_goals():
    lake, learner = gym.make("FrozenLake-v1", desc=["HSFG"], is_slippery=False), partial(QLearning, epsilon=0)
    west, east = ({"q": np.tile(values, (4, 1))} for values in ([1.0, -1, -1, -1], [-1.0, -1, 1, -1]))
    cost = partial(transfer_distance, lake, learner=learner, window=100, cap=1000)
    assert (cost(west), cost(east)) == ((1000, True), (50, False))


def test_transfer_distance_rejects_task_without_goal():
    with pytest.raises(ValueError, match="no goal"):
        transfer_distance(gym.make("FrozenLake-v1", desc=["HSF"]), None)


class ScriptedRun:
    """An agent, recorder and evaluator whose slowdown is 1 where `is_optimal(steps)`, and 9 elsewhere."""

    def __init__(self, is_optimal):
        self.steps, self.is_optimal = 0, is_optimal

    def learn(self, steps):
        self.steps += steps

    def compute_slowdown(self, agent, limits):
        return 1 if self.is_optimal(self.steps) else 9


def test_convergence_ignores_temporary_optimum():
    run = ScriptedRun(lambda steps: 200 < steps < 400 or steps >= 1000)
    (cost,) = measure_steps_to_converge(run, run, run, [2], min_steps=0, max_steps=10**6)
    assert 1000 <= cost.value <= 1120


def test_convergence_is_censored_at_max_steps():
    run = ScriptedRun(lambda steps: False)
    assert measure_steps_to_converge(run, run, run, [2], min_steps=0, max_steps=5000) == [(5000, True)]
