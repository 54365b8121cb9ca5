"""The criteria of Carroll and Seppi's d_T, the cost of learning a task after a transfer.

By reward, d_T is the negative mean reward over the first `reward_window` steps. By time, it is the step count at which
the last `goal_window` steps first contain the required number of goals, censored at `cap` steps. The "forecast"
measure, `rehearse` and `transfer_distance` all take these criteria from here.
"""

import math
from typing import NamedTuple, Self

from tasklib_envs import TabularMDP, episode_statistics
from tasklib_envs.arrays import Array
from tasklib_envs.core.policies import to_action_probabilities

# Steps per state, approximately those of `TABLE_I_LIMITS`.
REWARD_WINDOW_PER_STATE, GOAL_WINDOW_PER_STATE, CAP_PER_STATE = 25, 2.5, 600
MIN_GOAL_WINDOW = 1000  # steps, so that the window of a small task can contain several goals
_REHEARSAL_CAP_PER_STATE, _MIN_REHEARSAL_GOAL_WINDOW = 200, 100  # lower, since `rehearse` runs every transfer method
_GOAL_RATE_FRACTION = 0.5  # of the goal rate of the ε-greedy optimal policy


class CostLimits(NamedTuple):
    """The windows and the cap of d_T, in steps."""

    reward_window: int
    goal_window: int
    cap: int

    @classmethod
    def from_state_count(cls, n_states: int) -> Self:
        """Scale the limits to a task with `n_states` states."""
        goal_window = max(int(GOAL_WINDOW_PER_STATE * n_states), MIN_GOAL_WINDOW)
        return cls(REWARD_WINDOW_PER_STATE * n_states, goal_window, CAP_PER_STATE * n_states)

    @classmethod
    def from_rehearsal_budget(cls, n_states: int, steps: int | None) -> Self:
        """Return the limits of `rehearse`. Unless it is None, `steps` sets both `cap` and `reward_window`."""
        cap = _REHEARSAL_CAP_PER_STATE * n_states if steps is None else steps
        goal_window = max(cap // int(_REHEARSAL_CAP_PER_STATE / GOAL_WINDOW_PER_STATE), _MIN_REHEARSAL_GOAL_WINDOW)
        return cls(REWARD_WINDOW_PER_STATE * n_states if steps is None else steps, goal_window, cap)


TABLE_I_LIMITS = CostLimits(reward_window=500_000, goal_window=50_000, cap=12_000_000)


def compute_goal_threshold(
    mdp: TabularMDP, optimal_policy: Array, epsilon: float, episode_limit: int, step_count: int = 1
) -> float:
    """Return the goals per `step_count` steps at which d_T by time ends.

    That is half the expected number under `optimal_policy` with ε-greedy exploration.
    """
    probabilities = to_action_probabilities(optimal_policy, mdp.n_states, mdp.n_actions)
    episode = episode_statistics(mdp, (1 - epsilon) * probabilities + epsilon / mdp.n_actions, episode_limit)
    return step_count * episode.success_rate / episode.length * _GOAL_RATE_FRACTION


def to_goal_count(goal_threshold: float) -> int:
    """Round the required goals per window up to a positive integer."""
    return max(math.ceil(goal_threshold), 1)
