"""Pooling of the transition counts of tasks that share a state space."""

from collections.abc import Iterable

import numpy as np

from tasklib_similarity.data.transitions import Transitions


def pool_transitions(parts: Iterable[Transitions]) -> Transitions:
    """Sum the counts of `parts`, without the terminations in states from which any part has a transition.

    Such a termination, for example at a goal, belongs to one task and not to the shared dynamics.
    """
    transitions = Transitions.concatenate(parts)
    is_task_specific = transitions.terminated & np.isin(transitions.next_state, transitions.state)
    return transitions.select(~is_task_specific).merge_duplicates()
