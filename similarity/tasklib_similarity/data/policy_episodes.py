"""The evaluation episodes of a source's policy, as a state dict stores them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tasklib_envs.evaluation.episodes import Episode
from tasklib_similarity.data.state_dicts import StateDict, require_key


def describe_policy_episodes(episodes: Sequence[Episode]) -> dict[str, Any]:
    """Return the keys of a state dict that hold complete `episodes`."""
    return {
        "policy_returns": np.array([episode.rewards.sum() for episode in episodes], float),
        "policy_episode_lengths": np.array([len(episode.rewards) for episode in episodes], int),
        "policy_terminated": np.array([episode.terminated for episode in episodes], bool),
        "policy_rewards": np.concatenate([np.empty(0), *(episode.rewards for episode in episodes)]),
    }


def read_policy_episodes(state: StateDict) -> list[Episode]:
    """Return the episodes that `describe_policy_episodes` stored in `state`, which may have none."""
    lengths = np.asarray(state.get("policy_episode_lengths", ()), int)
    if not len(lengths):
        return []
    rewards, terminations = (np.asarray(require_key(state, key)) for key in ("policy_rewards", "policy_terminated"))
    if lengths.min() < 1 or rewards.shape != (lengths.sum(),) or terminations.shape != lengths.shape:
        raise ValueError("'policy_rewards' and 'policy_terminated' must match 'policy_episode_lengths'")
    episode_rewards = np.split(rewards.astype(float), lengths.cumsum()[:-1])
    return [
        Episode(step_rewards, terminated, not terminated)
        for step_rewards, terminated in zip(episode_rewards, terminations.tolist(), strict=True)
    ]
