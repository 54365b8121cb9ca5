"""Batched rollouts in a model of a continuous task."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous import BatchPolicy

type JointPolicy = Callable[[Array, Array], Array]  # from observations and their episodes' indices to actions

RECORDING_INTERVAL = 10  # steps between the states that a rollout records
_MIN_EPISODE_WEIGHT = 0.01  # an episode is dropped once its discounted survival probability is below this


class Outcome(NamedTuple):
    """The result of one step from each of `n` states.

    Args:
        states: `[n, observation_size]`, the next observations.
        rewards: `[n]`, the expected rewards.
        continuation_probabilities: `[n]`, the probability that each episode does not terminate at this step.
    """

    states: Array
    rewards: Array
    continuation_probabilities: Array


class Rollouts(NamedTuple):
    """A batch of simulated episodes.

    Attributes:
        returns: `[n_policies, n_starts]`.
        visited_states: `[n, observation_size]`, recorded every `RECORDING_INTERVAL` steps.
        episode_indices: `[n]`, the episode of each of `visited_states`, as a flat index into `returns`.
    """

    returns: Array
    visited_states: Array
    episode_indices: Array


def roll_out(step: Callable[[Array, Array], Outcome], starts: Array, horizon: int, gamma: float = 1) -> Rollouts:
    """Call `step` on the states and indices of the running episodes, for at most `horizon` steps.

    `starts` is `[n_policies, n_starts, observation_size]`. A reward is weighted by the probability that the episode
    is still running.
    """
    states = np.concatenate(starts)
    returns, running, weights = np.zeros(len(states)), np.arange(len(states)), np.ones(len(states))
    visited_states, episode_indices = [], []
    for step_index in range(horizon):
        if step_index % RECORDING_INTERVAL == 0:
            visited_states.append(states)
            episode_indices.append(running)
        states, rewards, continuation_probabilities = step(states, running)
        returns[running] += weights * rewards
        weights = gamma * continuation_probabilities * weights
        is_running = weights > _MIN_EPISODE_WEIGHT
        if not is_running.any():
            break
        if not is_running.all():
            states, running, weights = states[is_running], running[is_running], weights[is_running]
    return Rollouts(returns.reshape(len(starts), -1), np.vstack(visited_states), np.concatenate(episode_indices))


def join_policies(policies: Sequence[BatchPolicy], episode_count: int) -> JointPolicy:
    """Return the policy in which each of `policies` acts in `episode_count` consecutive episodes."""
    return lambda states, episodes: np.concatenate(
        [policy(states[rows]) for policy, rows in split_rows(policies, episodes, episode_count)]
    )


def split_rows[T](items: Sequence[T], episodes: Array, episode_count: int) -> list[tuple[T, slice]]:
    """Pair each of `items`, which has `episode_count` consecutive episodes, with its non-empty slice of `episodes`."""
    bounds = pairwise(episodes.searchsorted(episode_count * np.arange(len(items) + 1)).tolist())
    return [(item, slice(start, stop)) for item, (start, stop) in zip(items, bounds, strict=True) if start < stop]
