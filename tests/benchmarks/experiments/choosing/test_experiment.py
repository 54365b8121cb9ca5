"""The simulator and the metric of the source selection experiment."""

import numpy as np
import pytest

from tasklib_benchmarks.experiments.choosing import direct_search
from tasklib_benchmarks.experiments.choosing.trials import compute_gap_fraction
from tasklib_envs import suite


@pytest.mark.parametrize("family", ["pendulum", "mountain-car"])
def test_compiled_dynamics_match_gymnasium(family):
    task, weights = suite(family)[3], np.array([0.0, -0.5, 1.0, 0.2, -0.3, 0.1])
    env = task.make()
    observation, _ = env.reset(seed=0)
    start, episode_return, is_done = np.array([env.unwrapped.state], float), 0.0, False
    while not is_done:
        if family == "pendulum":
            action = np.array([direct_search.compute_pendulum_torque(weights, *observation)])
        else:
            action = 2 * direct_search.should_push_right(weights, *observation)
        observation, reward, terminated, truncated, _ = env.step(action)
        episode_return, is_done = episode_return + reward, terminated or truncated
    assert direct_search.compute_mean_returns(task, weights[None], start) == pytest.approx([episode_return], rel=1e-3)


def test_gap_fraction_is_one_for_best_source():
    table = np.diag([4.0, 2.0, 0.0])  # one random source covers 2/3 on average, and the best 4/3
    assert [compute_gap_fraction(table, [source]) for source in range(3)] == pytest.approx([1, 0, -1], abs=0.1)
