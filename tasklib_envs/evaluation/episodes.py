"""Rolling out a policy in an env."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tasklib_envs.aliases import Env, Info
from tasklib_envs.arrays import Array
from tasklib_envs.core.seeding import reset_with_seed, seed_global_generators
from tasklib_envs.evaluation.action_masks import ActionMaskReader
from tasklib_envs.evaluation.policy_runner import Policy, PolicyRunner


class Episode(NamedTuple):
    """One episode, or its first steps if it was interrupted.

    Args:
        rewards: `[length]`, the reward of each step.
        terminated: the last step's termination flag.
        truncated: the last step's truncation flag.
    """

    rewards: Array
    terminated: bool = False
    truncated: bool = False

    @property
    def length(self) -> int:
        """The number of steps."""
        return len(self.rewards)

    @property
    def is_complete(self) -> bool:
        """Whether the episode terminated or was truncated."""
        return self.terminated or self.truncated

    def compute_return(self, horizon: int | None = None, gamma: float = 1.0) -> float:
        """Compute the discounted sum of the rewards.

        Args:
            horizon: the number of leading steps to include, or None for all.
            gamma: the discount factor.

        Returns:
            The return.
        """
        rewards = self.rewards[:horizon]
        return float(sum(rewards.tolist()) if gamma == 1 else gamma ** np.arange(len(rewards)) @ rewards)


def run_episodes(
    env: Env, policy: Policy, seeds: Iterable[int], max_steps: int | None = None, *, ignore_termination: bool = False
) -> list[Episode]:
    """Roll out a policy deterministically, with its recurrent state and the env's action masks.

    Args:
        env: any Gymnasium env.
        policy: an object with stable-baselines3's `predict`.
        seeds: one for each episode. It seeds the env, and for that episode the global random generators.
        max_steps: the step count at which an episode is interrupted, or None to wait for the env to end it.
        ignore_termination: whether to keep stepping after a termination, until a truncation or `max_steps`.

    Returns:
        One `Episode` for each seed.
    """
    episodes = []
    for seed in seeds:
        with seed_global_generators(seed):
            episodes.append(run_episode(env, policy, seed, max_steps, ignore_termination=ignore_termination))
    return episodes


def run_episode(
    env: Env,
    policy: Policy,
    seed: int | None,
    max_steps: int | None = None,
    *,
    ignore_termination: bool = False,
    should_interrupt: Callable[[list[float]], bool] | None = None,
) -> Episode:
    """Roll out one episode as `run_episodes` does, but leave the global random generators as they are.

    `should_interrupt` receives the rewards so far after each step that does not end the episode.
    """
    rewards: list[float] = []
    terminated = truncated = False
    for reward, terminated, truncated in islice(iterate_steps(env, policy, seed, ignore_termination), max_steps):
        rewards.append(reward)
        if should_interrupt is not None and not (terminated or truncated) and should_interrupt(rewards):
            break
    return Episode(np.array(rewards), terminated, truncated)


def iterate_steps(
    env: Env, policy: Policy, seed: int | None, ignore_termination: bool = False
) -> Iterator[tuple[float, bool, bool]]:
    """Reset `env` now, and return an iterator over `(reward, terminated, truncated)` for each step of the episode."""
    observation, info = env.reset() if seed is None else reset_with_seed(env, seed)
    return _iterate_steps_from(env, PolicyRunner(policy), observation, info, ignore_termination)


def _iterate_steps_from(
    env: Env, runner: PolicyRunner, observation: Any, info: Info, ignore_termination: bool
) -> Iterator[tuple[float, bool, bool]]:
    is_discrete = isinstance(env.action_space, gym.spaces.Discrete)
    mask_reader = ActionMaskReader(env) if runner.accepts_action_masks else None
    terminated = truncated = False
    while not truncated and (ignore_termination or not terminated):
        action = runner.select_action(observation, mask_reader.read_mask(info) if mask_reader else None)
        observation, reward, terminated, truncated, info = env.step(int(action) if is_discrete else action)
        yield float(reward), bool(terminated), bool(truncated)
