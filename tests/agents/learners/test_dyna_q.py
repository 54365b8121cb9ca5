import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import DynaQ
from tasklib_envs import Recorder


@pytest.mark.parametrize(("planning_steps", "expected_episode_count"), [(0, 25), (5, 5), (50, 3)])
def test_episodes_to_solve_the_dyna_maze_match_sutton_and_barto(planning_steps, expected_episode_count):
    walls = [(2, 1, 1, 3), (7, 0, 1, 3), (5, 4, 1, 1)]
    maze = {"starts": [(0, 2)], "goals": [(8, 0)], "obstacles": walls, "slip": 0, "collision_reward": 0}
    episode_lengths = []
    for seed in range(30):
        env = Recorder(gym.make("tasklib/SimpleGrid-v0", width=9, height=6, max_episode_steps=-1, **maze))
        agent = DynaQ(env, seed, planning_steps=planning_steps, learning_rate=0.1, epsilon=0.1, gamma=0.95)
        agent.learn(20_000, callback=lambda agent: len(agent.env.episodes) < 50, callback_every=1000)
        episode_lengths.append(np.diff(env.episodes["step"][:50], prepend=0))
    episode_count = np.argmax(np.mean(episode_lengths, axis=0) < 25) + 1
    assert episode_count == pytest.approx(expected_episode_count, rel=0.4)
