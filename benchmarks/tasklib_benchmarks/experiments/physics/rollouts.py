"""Batched policy evaluation in real envs."""

from collections.abc import Callable

import numpy as np

from tasklib_agents.datasets.step_log import to_env_actions
from tasklib_envs import Task
from tasklib_envs.adapters.wrapper_inspection import get_episode_limit
from tasklib_envs.arrays import Array
from tasklib_envs.core.seeding import SEED_LIMIT
from tasklib_similarity.data.continuous import BatchPolicy


class BatchedEvaluator:
    """Rolls out the same seeded episodes for every policy, in lockstep, with one policy call per step."""

    def __init__(self, task: Task, episodes: int, seed: int) -> None:
        self.max_episode_steps = get_episode_limit(task.make())
        self.envs = [task.make().unwrapped for _ in range(episodes)]
        self.seeds = np.random.default_rng(seed).integers(SEED_LIMIT, size=episodes).tolist()

    def compute_returns(self, select_actions: Callable[[Array], Array]) -> Array:
        observations = np.array([env.reset(seed=seed)[0] for env, seed in zip(self.envs, self.seeds, strict=True)])
        returns, is_running = np.zeros(len(self.envs)), np.full(len(self.envs), True)
        for _ in range(self.max_episode_steps):
            for index, action in zip(np.flatnonzero(is_running), select_actions(observations[is_running]), strict=True):
                observations[index], reward, terminated, _, _ = self.envs[index].step(action)
                returns[index] += float(reward)
                is_running[index] = not terminated
            if not is_running.any():
                break
        return returns

    def evaluate_policy(self, policy: BatchPolicy) -> float:
        return float(
            self.compute_returns(
                lambda observations: to_env_actions(self.envs[0].action_space, policy(observations))
            ).mean()
        )
