"""The compiled loop's transition counts, which are flushed into the agent's experience before that is read."""

import numpy as np

from tasklib_envs import TabularMDP
from tasklib_envs.arrays import Array
from tasklib_similarity.data.graph import TransitionGraph, flush_count_buffer

_MAX_STEPS = 2**31  # half of the range of a uint32 count


class CountBuffer:
    """Transition counts, `[n_outcomes, n_actions]`. The outcome indices are valid only for `mdp`."""

    def __init__(self, mdp: TabularMDP) -> None:
        self.mdp = mdp
        self._counts = np.zeros((len(mdp.next_state), mdp.n_actions), np.uint32)
        self._step_count = 0

    @property
    def is_empty(self) -> bool:
        return self._step_count == 0

    @property
    def n_edges(self) -> int:
        """The number of edges that `flush_into` may add to a graph."""
        return int(np.count_nonzero(self._counts))

    def has_capacity_for(self, mdp: TabularMDP) -> bool:
        return mdp is self.mdp and self._step_count <= _MAX_STEPS

    def reserve_counts(self, step_count: int) -> Array:
        """Return the count array, for the loop to add up to `step_count` steps to."""
        self._step_count += step_count
        return self._counts

    def flush_into(self, experience: TransitionGraph) -> None:
        flush_count_buffer(experience, self.mdp.tables, self._counts)
        self._step_count = 0
