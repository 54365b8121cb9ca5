from functools import partial

import pytest

from tasklib_benchmarks.experiments.external.convergence import measure_steps_to_optimum
from tasklib_envs import TabularMDP, make_env


class ScriptedAgent:
    """Predicts the optimal action 1 while its step count is in one of `optimal_ranges`, and otherwise action 0."""

    def __init__(self, env, optimal_ranges):
        self.env, self.optimal_ranges, self.steps = env, optimal_ranges, 0

    def learn(self, steps):
        for _ in range(steps):
            self.env.reset()
            self.env.step(0)
        self.steps += steps
        return self

    def predict(self, observation, deterministic):
        return int(any(self.steps in step_range for step_range in self.optimal_ranges)), None


def make_bandit():
    return make_env(TabularMDP.from_transitions([[[(1.0, 0, 0.97, True)], [(1.0, 0, 1.0, True)]]]))


def test_convergence_is_counted_from_last_regression():
    make_agent = partial(ScriptedAgent, optimal_ranges=[range(20, 100), range(300, 10_000)])
    result = measure_steps_to_optimum(make_agent, make_bandit)
    assert 300 <= result.steps <= 300 * 1.12
    assert (result.censored, result.shortfall) == (False, 0)


def test_suboptimal_agent_is_censored_at_max_steps():
    result = measure_steps_to_optimum(partial(ScriptedAgent, optimal_ranges=[]), make_bandit, max_steps=500)
    assert result == (500, True, pytest.approx(0.03))
