"""Counts of one task's arrivals in each location, split by whether they terminated the episode."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import kernel
from tasklib_envs.core.success import infer_success_threshold
from tasklib_similarity.data.columns import NEXT_STATE, TERMINATED
from tasklib_similarity.data.empirical_mdp import sample_step_rewards
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.transitions import Transitions

_MAX_MIXED_FRACTION = 0.2  # of the terminations that may be in locations with non-terminal arrivals too


class ArrivalCounts(NamedTuple):
    """The arrivals of one task, indexed by location.

    Attributes:
        nonterminal_counts: `[n_states]`. An initial location counts as one arrival.
        terminal_counts: `[n_states]`.
        terminal_rewards: `[n_states]`, the mean reward of the terminal arrivals, or 0.
        step_rewards: a sample of the rewards of non-terminal transitions.
    """

    nonterminal_counts: Array
    terminal_counts: Array
    terminal_rewards: Array
    step_rewards: Array

    @property
    def is_visited(self) -> Array:
        is_visited: Array = self.nonterminal_counts + self.terminal_counts > 0
        return is_visited

    @property
    def is_terminal(self) -> Array:
        is_terminal: Array = self.terminal_counts > self.nonterminal_counts
        return is_terminal

    @property
    def observed_terminal_rewards(self) -> Array:
        rewards: Array = self.terminal_rewards[self.terminal_counts > 0]
        return rewards

    def find_goals(self, other_terminal_rewards: ArrayLike = ()) -> Array:
        """Return a mask of the successful terminal locations, in a task that may have `other_terminal_rewards` too."""
        rewards = np.append(self.observed_terminal_rewards, other_terminal_rewards)
        threshold = infer_success_threshold(rewards, self.step_rewards)
        is_goal: Array = (self.terminal_counts > 0) & (self.terminal_rewards >= threshold)
        return is_goal


def count_arrivals(task: TabularData, locations: Array) -> ArrivalCounts:
    """Count the arrivals of `task`, where `locations[state]` is the index of a state's location."""
    observed = task.transitions
    nonterminal_counts, terminal_counts, reward_sums = np.zeros((3, len(locations)))
    nonterminal_counts[locations[np.flatnonzero(task.starts)]] = 1
    _add_arrivals(observed, locations, nonterminal_counts, terminal_counts, reward_sums)
    terminal_rewards = reward_sums / terminal_counts.clip(1)
    return ArrivalCounts(nonterminal_counts, terminal_counts, terminal_rewards, sample_step_rewards(observed))


def is_termination_by_location(terminal_counts: Array, has_nonterminal_arrivals: Array) -> bool:
    """Return whether nearly all terminations occurred in locations that have no non-terminal arrival."""
    return bool(terminal_counts[has_nonterminal_arrivals].sum() <= _MAX_MIXED_FRACTION * terminal_counts.sum())


@kernel
def _add_arrivals(
    observed: Transitions, locations: Array, nonterminal_counts: Array, terminal_counts: Array, reward_sums: Array
) -> None:
    for i in range(len(observed.counts)):
        location = locations[observed.rows[i, NEXT_STATE]]
        if observed.rows[i, TERMINATED]:
            terminal_counts[location] += observed.counts[i]
            reward_sums[location] += observed.counts[i] * observed.rewards[i]
        else:
            nonterminal_counts[location] += observed.counts[i]
