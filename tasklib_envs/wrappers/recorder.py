"""A wrapper that records steps and episodes, and that is compatible with the learners' compiled loop."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from tasklib_envs.adapters.model_extraction import try_get_model
from tasklib_envs.aliases import Env, Info
from tasklib_envs.arrays import Array
from tasklib_envs.core.success import REWARD_RTOL, infer_success_threshold

# `step` and `reward` are cumulative over all episodes, taken at the end of each episode.
EPISODE_DTYPE = np.dtype([("step", np.int64), ("reward", np.float64), ("success", np.bool_)], align=True)
UNREACHABLE_STEP = 2**62  # a step count that no run reaches
_MAX_STEP_REWARD_SAMPLES = 10_000  # enough to estimate the median reward of a non-terminal step


class Recorder(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Records every environment step, whether a Python loop or a compiled loop takes it.

    `on_checkpoint` is called when `next_checkpoint` steps are complete and the learner requests another step.

    Args:
        env: the env to record.

    Attributes:
        steps: the total step count.
        reward: the cumulative reward over all episodes.
        next_checkpoint: the step count at which `on_checkpoint` is called.
        on_checkpoint: a callback that returns the next checkpoint, or raises to stop the learner.
        requires_reset: whether `step` raises after an episode has ended. Such a step could repeat the goal reward.
    """

    only_watches = True

    def __init__(self, env: Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self.steps, self.reward = 0, 0.0
        self.requires_reset, self._is_episode_done = False, False
        self.next_checkpoint = UNREACHABLE_STEP
        self.on_checkpoint: Callable[[], int] | None = None
        self._episode_batches: list[Array] = [np.empty(0, EPISODE_DTYPE)]
        self._pending_episodes: list[tuple[int, float, bool]] = []
        self._step_rewards: list[float] = []
        self._unlabelled_terminal_rewards: dict[int, float] = {}  # by step, where `info` had no "is_success"

    @property
    def episodes(self) -> Array:
        """A structured array `[n_episodes]` of the completed episodes, with the fields `step`, `reward` and `success`.

        Where the env gives no `info["is_success"]`, the terminal reward is compared with `infer_success_threshold`.
        Without a model, that threshold depends on the rewards observed so far, so a higher terminal reward can change
        the `success` of an earlier episode.
        """
        self._flush_episodes()
        episodes = np.concatenate(self._episode_batches)
        self._episode_batches = [episodes]
        if self._unlabelled_terminal_rewards:
            rewards = np.array(list(self._unlabelled_terminal_rewards.values()))
            threshold = self._model_success_threshold
            if threshold is None:
                threshold = infer_success_threshold(rewards, self._step_rewards)
            episodes["success"][np.searchsorted(episodes["step"], list(self._unlabelled_terminal_rewards))] = (
                rewards >= threshold
            )
        return episodes

    @cached_property
    def _model_success_threshold(self) -> float | None:
        """The minimum reward of a success in the env's model, less a tolerance. None if the env has no model."""
        mdp = try_get_model(self.env)
        if mdp is None:
            return None
        min_reward = float(mdp.reward[mdp.succeeded].min(initial=math.inf))
        return min_reward if math.isinf(min_reward) else min_reward - REWARD_RTOL * abs(min_reward)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        """Reset the wrapped env.

        Args:
            seed: passed to the wrapped env.
            options: passed to the wrapped env.

        Returns:
            The wrapped env's observation and info.
        """
        self._is_episode_done = False
        return self.env.reset(seed=seed, options=options)

    def step(self, action: object) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        """Run a checkpoint that is due, then step the wrapped env and record the result.

        Args:
            action: passed to the wrapped env.

        Returns:
            The wrapped env's observation, reward, terminated, truncated and info.

        Raises:
            gymnasium.error.ResetNeeded: `requires_reset` is set and the episode has ended.
        """
        if self._is_episode_done and self.requires_reset:
            raise gym.error.ResetNeeded(
                "the agent called step() after an episode had ended: it must call reset() first"
            )
        if self.steps >= self.next_checkpoint:
            self.poll_checkpoint()
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.steps += 1
        self.reward += float(reward)
        if terminated or truncated:
            self._is_episode_done = True
            self._pending_episodes.append((self.steps, self.reward, bool(info.get("is_success"))))
            if terminated and "is_success" not in info:
                self._unlabelled_terminal_rewards[self.steps] = float(reward)
        if not terminated and len(self._step_rewards) < _MAX_STEP_REWARD_SAMPLES:
            self._step_rewards.append(float(reward))
        return observation, reward, terminated, truncated, info

    def poll_checkpoint(self) -> int:
        """Call `on_checkpoint` if a checkpoint is due.

        Returns:
            The number of steps until the next checkpoint, at least 1.
        """
        if self.steps >= self.next_checkpoint:
            self.next_checkpoint = UNREACHABLE_STEP if self.on_checkpoint is None else self.on_checkpoint()
        return max(self.next_checkpoint - self.steps, 1)

    def add_steps(self, step_count: int, total_reward: float, episodes: Array) -> None:
        """Record the steps that a compiled loop took.

        Args:
            step_count: the number of steps to add.
            total_reward: the cumulative reward after those steps.
            episodes: `[n_episodes]` records of the completed episodes, whose `step` is relative to `self.steps`.
        """
        self._flush_episodes()
        episodes = episodes.copy()
        episodes["step"] += self.steps
        self._episode_batches.append(episodes)
        self.steps, self.reward = self.steps + step_count, total_reward

    def _flush_episodes(self) -> None:
        if self._pending_episodes:
            self._episode_batches.append(np.array(self._pending_episodes, EPISODE_DTYPE))
            self._pending_episodes = []
