"""Unmodified stable-baselines3 PPO reaches the goal of a small grid. Needs the "sb3" extra."""

import gymnasium as gym
from stable_baselines3 import PPO

from tasklib_agents import QLearning
from tasklib_agents.sb3 import state_dict_of
from tasklib_envs import episode_statistics
from tasklib_envs.sb3 import SB3VecEnv
from tasklib_similarity import distance

WORLD = "tasklib_envs:tasklib/SimpleGrid-v1"
TASK = {"layout": ["S...", ".#..", "..#.", "...G"], "step_reward": -0.02, "collision_reward": -0.05}

envs = SB3VecEnv(gym.make_vec(WORLD, num_envs=16, **TASK))
model = PPO("MlpPolicy", envs, n_steps=32, batch_size=256, learning_rate=3e-3, seed=0).learn(12_000)

env = gym.make(WORLD, **TASK)
deep = state_dict_of(model, env)
episode = episode_statistics(env, deep["policy"], max_episode_steps=30)
print(f"PPO reaches the goal in {episode.success_rate:.0%} of episodes, in {episode.length:.1f} steps.")

tabular = QLearning(env, seed=0).learn(100_000).state_dict()
print(f"Its policy is {distance(deep, tabular, 'p'):.2f} from Q-learning's.")
