"""Selection among sources that have action values but no transitions."""

from collections.abc import Iterable

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.transitions import Transitions

_MAX_ERROR = 0.3  # the Bellman error, relative to that of a table of zeros


def select_fitting_table(target: TabularData, sources: Iterable[tuple[str, TabularData]]) -> tuple[str, Array] | None:
    """Return the name and Q-table of the source with the lowest Bellman error, if that is below `_MAX_ERROR`."""
    min_error, best_source = _MAX_ERROR, None
    for name, source in sources:
        if "q" in source.state:
            error = _compute_bellman_error(source.q, target.transitions, source.state.get("gamma", target.gamma))
            if error < min_error:
                min_error, best_source = error, (name, source.q)
    return best_source


def _compute_bellman_error(q: Array, observed: Transitions, gamma: float) -> float:
    """Return the squared Bellman error relative to zeros: the larger of that on terminal pairs and on all pairs."""
    errors = (
        observed.rewards
        + gamma * ~observed.terminated * q.max(axis=1)[observed.next_state]
        - q[observed.state, observed.action]
    )
    pairs = observed.compute_pair_indices(q.shape[1])
    pair_errors, pair_rewards = (np.bincount(pairs, observed.counts * values) for values in (errors, observed.rewards))
    is_terminal = np.bincount(pairs, observed.counts * observed.terminated) * 2 > np.bincount(pairs, observed.counts)
    if not pair_rewards[is_terminal].any():
        return np.inf
    return max(
        float(np.square(pair_errors[selection]).sum() / np.square(pair_rewards[selection]).sum())
        for selection in (is_terminal, slice(None))
    )
