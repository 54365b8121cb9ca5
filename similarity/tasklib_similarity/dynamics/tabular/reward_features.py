"""The features in which a change of rewards is linear."""

from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.outcomes import get_state_features

REWARD_TOLERANCE = 1e-6  # relative: allows for rewards that were averaged, or rounded to float32
_MAX_INDICATORS = 16  # of actions, and of reward levels


class RewardFeatures(NamedTuple):
    """`[outcomes, features]` each. `linear` holds the terms that a change of prices or costs usually affects."""

    linear: Array
    nonlinear: Array


def is_close(rewards: Array, other_rewards: Array | float) -> Array:
    return np.isclose(rewards, other_rewards, rtol=REWARD_TOLERANCE, atol=REWARD_TOLERANCE**2)


def list_reward_levels(rewards: Array) -> list[float]:
    """Return the distinct rewards, or none if there are too many to give each an indicator."""
    levels = np.unique(rewards.astype(np.float32))
    return levels.tolist() if len(levels) <= _MAX_INDICATORS else []


def compute_reward_features(outcomes: Transitions, target: TabularData, levels: list[float]) -> RewardFeatures:
    """Return the features of `outcomes`, whose rewards are the predicted ones.

    Args:
        levels: the predicted rewards that each get an indicator.
    """
    state_features, action_count = get_state_features(target), target.shape[1]
    rewards, actions = outcomes.rewards[:, None], outcomes.action[:, None].astype(float)
    features, next_features = (state_features[states].astype(float) for states in (outcomes.state, outcomes.next_state))
    is_terminal, is_self_loop = outcomes.terminated[:, None], (outcomes.state == outcomes.next_state)[:, None]
    is_action = actions == np.arange(min(action_count, _MAX_INDICATORS))
    linear = [np.ones_like(rewards), rewards, features, next_features - features, actions, actions > 0]
    nonlinear = [
        *(
            next_features,
            features**2,
            next_features**2,
            (next_features - features).clip(0),
            next_features == 0,
            actions**2,
            actions * features,
        ),
        *(is_action, is_action * rewards, rewards.clip(0), is_close(rewards, np.array(levels))),
        *(is_self_loop, is_terminal, is_terminal * rewards),
    ]
    return RewardFeatures(np.hstack(linear), np.hstack(nonlinear))
