from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import SARSA, DynaQ, LibraryAgent, PrioritizedSweeping, QLearning, transfer
from tasklib_envs import episode_statistics, evaluate, greedy_policy, layout_task, make_env, read_map, solve

LEARNERS = [QLearning, SARSA, DynaQ, PrioritizedSweeping]


@pytest.mark.parametrize("rewards", [{}, {"goal_reward": 0.1, "hole_reward": -5}])
@pytest.mark.parametrize("wrap_env", [lambda env: env, gym.Wrapper], ids=["compiled", "python"])
@pytest.mark.parametrize("agent_type", LEARNERS)
def test_greedy_policy_has_no_cycle_and_resumes_exactly(agent_type, wrap_env, rewards):
    def make_grid():
        return wrap_env(gym.make("tasklib/SimpleGrid-v1", layout=["S...", ".#H.", "...G"], slip=0, **rewards))

    agent = agent_type(make_grid(), 0, gamma=1).learn(30_000)
    policy = agent.predict(np.arange(12), deterministic=True)[0]
    assert episode_statistics(make_grid(), policy).success_rate == 1
    assert policy.tolist() == greedy_policy(agent.state_dict()["q"]).tolist()
    state = agent_type(make_grid(), 0, gamma=1).learn(9000).state_dict()
    np.testing.assert_array_equal(agent_type.from_state_dict(state, make_grid()).learn(21_000).q, agent.q)


@pytest.mark.parametrize("agent_type", LEARNERS)
def test_greedy_policy_solves_slippery_frozen_lake(agent_type):
    env = make_env(gym.make("FrozenLake-v1"))
    assert evaluate(env, greedy_policy(agent_type(env, 0, gamma=1).learn(300_000).q), 1).start_value > 0.7


def test_transferred_policy_reaches_the_goal_from_unvisited_states():
    env = gym.make("tasklib/SimpleGrid-v1", width=9, height=9, goals=[(4, 8)], slip=0)
    source = PrioritizedSweeping(env, 0).learn(5000).state_dict()
    agents = [
        transfer(QLearning(env, 0, gamma=1), source),
        transfer(PrioritizedSweeping(env, 0, gamma=1), source, "model"),
        LibraryAgent(env, [source], 0, gamma=1).learn(300),
    ]
    assert [episode_statistics(env, greedy_policy(agent.q)).success_rate for agent in agents] == pytest.approx([1] * 3)


@pytest.mark.parametrize("seed", range(3))
def test_sweeping_prefers_short_paths_if_every_policy_terminates(seed):
    env = layout_task("office", read_map(Path(__file__).parents[3] / "examples" / "office.txt")).make()
    agent = PrioritizedSweeping(env, seed, gamma=1).learn(100_000)
    optimal_length = episode_statistics(env, solve(env).policy).length
    assert episode_statistics(env, greedy_policy(agent.q)).length < 1.5 * optimal_length
