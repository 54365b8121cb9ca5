"""Policy regret (Mahmud et al., 2013): the value lost by following a source's policy in the target."""

import warnings
from collections.abc import Iterable

import numpy as np

from tasklib_envs import evaluate, solve
from tasklib_envs.arrays import Array
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.exceptions import NoEvidenceWarning

_TOLERANCE = 1e-7


def compute_policy_regrets(target: TabularData, sources: Iterable[TabularData]) -> Array:
    """Return each source's regret in the target's learned model, under its empirical start distribution."""
    if not len(target.transitions.rows):
        warnings.warn("policy regret cannot rank yet: the target has 0 transitions", NoEvidenceWarning, stacklevel=5)
        return np.array([np.nan for _ in sources])
    mdp, gamma = target.mdp, target.gamma
    optimal_value = solve(mdp, gamma, tolerance=_TOLERANCE).start_value
    policy_values = [
        evaluate(mdp, source.compute_action_probabilities(mdp.n_actions), gamma, tolerance=_TOLERANCE).start_value
        for source in sources
    ]
    return np.array([max(optimal_value - value, 0.0) for value in policy_values])
