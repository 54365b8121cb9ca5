import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import QLearning
from tasklib_benchmarks.evaluation.evaluators import ModelEvaluator


@pytest.mark.parametrize("holes", [[], [(3, 3), (5, 2)]])
def test_early_stopped_slowdown_agrees_with_exact_value_on_limits(holes):
    env = gym.make("tasklib/SimpleGrid-v1", width=8, height=8, holes=holes, slip=0.2, max_episode_steps=400)
    score, agent, rng = ModelEvaluator(env), QLearning(env), np.random.default_rng(0)
    early_stop_count = 0
    for _ in range(60):
        is_randomized = rng.random((len(score.model.solution.q), 1)) < rng.uniform(0, 0.2)
        agent.set_q(np.where(is_randomized, rng.random(score.model.solution.q.shape), score.model.solution.q))
        exact_slowdown = score.compute_slowdown(agent)
        for limits in ([1.05], [2.0, 1.1], [exact_slowdown * 0.999], [exact_slowdown * 1.001]):
            lower_bound = score.compute_slowdown(agent, limits)
            assert [lower_bound > limit for limit in limits] == [exact_slowdown > limit for limit in limits]
            early_stop_count += lower_bound < exact_slowdown * 0.999
    assert early_stop_count > 0
