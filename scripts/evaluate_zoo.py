"""Measure `evaluate_sources` and `LibraryAgent` with rl-baselines3-zoo's trained agents, under changed physics.

python scripts/evaluate_zoo.py MODELS Hopper

MODELS has a directory for each env, such as Hopper/, with ALGORITHM.zip and any ALGORITHM.vecnormalize.pkl from
DLR-RM/rl-trained-agents. The script needs the `sb3` extra and gymnasium[mujoco,box2d].
"""

import argparse
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np

from tasklib_agents import LibraryAgent, collect, evaluate_sources
from tasklib_agents.datasets.network_policy import NetworkPolicy
from tasklib_agents.datasets.sb3.files import read_sb3_policy
from tasklib_envs.evaluation.episodes import run_episode
from tasklib_similarity.data.continuous import ContinuousData

# The env id, the number of episodes that a true return averages, and the step budgets of evaluate_sources.
SETTINGS = {
    "Hopper": ("Hopper-v5", 10, (1000, 2000, 4000)),
    "Walker2d": ("Walker2d-v5", 10, (1000, 2000, 4000)),
    "HalfCheetah": ("HalfCheetah-v5", 6, (1000, 2000, 4000)),
    "LunarLanderContinuous": ("LunarLanderContinuous-v3", 40, (4000, 8000)),
}
EQUAL_SPLIT_BUDGETS = (1000, 2000, 4000, 8000, 16_000)
FIRST_TARGET_SEED, TARGET_COUNT, REPEAT_COUNT = 1000, 12, 2


def make_target(env_id, seed):
    """Scale mass, friction, gravity and damping, or give the lander other gravity and wind."""
    rng = np.random.default_rng(seed)
    if env_id.startswith("LunarLander"):
        gravity, wind, turbulence = rng.uniform([-11.9, 0, 0], [-5, 20, 2]).tolist()
        return gym.make(env_id, gravity=gravity, enable_wind=True, wind_power=wind, turbulence_power=turbulence)
    env = gym.make(env_id)
    model, (mass, friction, gravity, damping) = (
        env.unwrapped.model,
        np.array([1.5, 2, 1.35, 2]) ** rng.uniform(-1, 1, 4),
    )
    model.body_mass[:] *= mass
    model.body_inertia[:] *= mass
    model.geom_friction[:, 0] *= friction
    model.opt.gravity[:] *= gravity
    model.dof_damping[:] *= damping
    mujoco.mj_setConst(model, env.unwrapped.data)
    return env


def build_library(directory, env_id):
    library = {}
    for path in sorted(directory.glob("*.zip")):
        statistics = path.with_suffix(".vecnormalize.pkl")
        try:
            library[path.stem] = collect(
                gym.make(env_id), read_sb3_policy(path, statistics if statistics.exists() else None)
            )
        except ValueError as error:
            print(f"Skipped {path.name}: {str(error).rpartition(': ')[2]}")
    return library


def score_equal_split(episodes, order, steps):
    """Score one source from `steps` steps of its recorded `episodes`, taken in `order`.

    Return the mean return of the complete episodes, the total reward, and the total reward per complete episode.
    """
    rewards = [episodes[index] for index in np.resize(order, steps)[:steps]]
    complete_count = np.cumsum([len(episode_rewards) for episode_rewards in rewards]).searchsorted(steps, "right")
    total = np.concatenate(rewards[: complete_count + 1])[:steps].sum()
    mean = np.mean([episode_rewards.sum() for episode_rewards in rewards[:complete_count]] or [total])
    return mean, total, total / max(complete_count, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", type=Path)
    parser.add_argument("env", choices=SETTINGS)
    arguments = parser.parse_args()
    env_id, episode_count, budgets = SETTINGS[arguments.env]
    library, rng = build_library(arguments.models / arguments.env, env_id), np.random.default_rng(0)
    best_in_source_task = np.argmax([source["policy_returns"].mean() for source in library.values()])
    gains, total_gap, is_covered, agent_returns = {}, 0.0, [], []
    for seed in range(FIRST_TARGET_SEED, FIRST_TARGET_SEED + TARGET_COUNT):
        env = make_target(env_id, seed)
        policies = [NetworkPolicy(ContinuousData(source).policy, env) for source in library.values()]
        episodes = [[run_episode(env, policy, index).rewards for index in range(episode_count)] for policy in policies]
        true_returns = np.array(
            [np.mean([rewards.sum() for rewards in source_episodes]) for source_episodes in episodes]
        )
        choices = {"own return": [best_in_source_task]}
        for steps in EQUAL_SPLIT_BUDGETS:
            orders = [rng.permutation(episode_count) for _ in range(20)]
            scores = np.array(
                [
                    [
                        score_equal_split(source_episodes, order, steps // len(true_returns))
                        for source_episodes in episodes
                    ]
                    for order in orders
                ]
            )
            choices |= {
                f"equal split, {steps} steps, score {score_index}": scores[..., score_index].argmax(axis=1)
                for score_index in range(3)
            }
        for steps in budgets:
            tables = [
                evaluate_sources(env, library, steps, REPEAT_COUNT * seed + index) for index in range(REPEAT_COUNT)
            ]
            choices[f"evaluate_sources, {steps} steps"] = [table["mean"].argmax() for table in tables]
            is_covered += [(table["low"] <= true_returns) & (true_returns <= table["high"]) for table in tables]
        for method, selected_indices in choices.items():
            gains[method] = gains.get(method, 0) + true_returns[selected_indices].mean() - true_returns.mean()
        total_gap += true_returns.max() - true_returns.mean()
        agent = LibraryAgent(env, library, seed).learn(1000 * len(library) + 100)
        agent_returns.append(
            (
                np.mean([run_episode(env, agent, index).rewards.sum() for index in range(episode_count)]),
                true_returns.max(),
            )
        )
    for method, gain in gains.items():
        print(f"{method}: closes {gain / total_gap:.0%} of the gap")
    ratios = np.divide(*np.transpose(agent_returns))
    print(f"90% intervals cover {np.mean(is_covered):.0%}")
    print(f"LibraryAgent has {ratios.mean():.0%} of the best source's return, and at worst {ratios.min():.0%}")


if __name__ == "__main__":
    main()
