from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import PrioritizedSweeping
from tasklib_envs import TabularMDP, evaluate, greedy_policy, make_env, solve
from tasklib_similarity.data.tabular import TabularData


@pytest.mark.parametrize("seed", range(5))
def test_sweeping_solves_slippery_frozen_lake(seed):
    env = make_env(gym.make("FrozenLake-v1"))
    agent = PrioritizedSweeping(env, seed).learn(100_000)
    assert evaluate(env, greedy_policy(agent.q)).start_value > 0.95 * 0.542026


def test_sweeping_converges_to_the_solution_of_its_learned_model():
    env = gym.make("tasklib/SimpleGrid-v0", width=4, height=4, slip=0.3)
    agent = PrioritizedSweeping(env, 0, threshold=1e-12, planning_steps=1000, epsilon=0.5).learn(5000)
    np.testing.assert_allclose(agent.q, solve(TabularData(agent.state_dict()).mdp).q, atol=1e-8)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize(("length", "step_reward"), [(6, 0), (60, 0), (30, -2)])
def test_sweeping_prefers_a_large_distant_reward_to_a_small_nearby_one(length, step_reward, scale):
    last_state = length - 1
    chain = TabularMDP.from_transitions(
        [
            [
                [(1.0, 0, float(state == 0), False)],
                [(1.0, min(state + 1, last_state), 10 if state == last_state else step_reward, False)],
            ]
            for state in range(length)
        ]
    )
    env = make_env(replace(chain, reward=chain.reward * scale), max_episode_steps=-1)
    assert greedy_policy(PrioritizedSweeping(env, 0).learn(100_000).q).tolist() == [1] * length
