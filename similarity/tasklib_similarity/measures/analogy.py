"""The "analogy" measure proposed by Carroll and Seppi: the distance between two tasks under the best mapping."""

import warnings
from collections.abc import Iterable

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.analogy.search import AnalogySearch
from tasklib_similarity.data.empirical_mdp import solve_empirical_mdp
from tasklib_similarity.data.spaces import NO_ROW
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.exceptions import NoEvidenceWarning


def compute_analogy_distances(target: TabularData, sources: Iterable[TabularData]) -> Array:
    """Return `1 − fit × (1 − value_error)` for each source.

    `value_error` is the relative difference between the learned models' optimal values in the matched states. It
    detects a moved goal, which changes most values but few transitions, and so has little effect on the fit.
    """
    search, optimal_values = AnalogySearch(target), solve_empirical_mdp(target.mdp, target.gamma).v
    visited_states = np.unique(target.transitions.state)
    distances = []
    for index, source in enumerate(sources):
        if not source.has_transitions:
            warnings.warn(f'source {index} has no transitions, which "analogy" needs', NoEvidenceWarning, stacklevel=4)
            distances.append(np.nan)
            continue
        analogy = search.find_best_analogy(source)
        assert analogy is not None
        matched_states = visited_states[analogy.match.states[visited_states] != NO_ROW]
        target_values = optimal_values[matched_states]
        source_values = solve_empirical_mdp(source.mdp, target.gamma).v[analogy.match.states[matched_states]]
        value_scale = (np.abs(target_values) + np.abs(source_values)).sum() or 1.0
        value_error = np.abs(target_values - source_values).sum() / value_scale
        distances.append(1 - analogy.fit * (1 - value_error))
    return np.array(distances).clip(0, 1)
