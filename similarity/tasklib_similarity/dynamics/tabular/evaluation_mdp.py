"""The MDP in which the sources' policies are evaluated."""

from dataclasses import replace

import numpy as np

from tasklib_envs import TabularMDP
from tasklib_similarity.data.empirical_mdp import estimate_step_reward
from tasklib_similarity.dynamics.tabular.forecast import TabularForecast


def build_evaluation_mdp(forecast: TabularForecast) -> TabularMDP:
    """Return the forecast's MDP. If the step reward is positive, a state-action pair with no data terminates.

    Otherwise it would be a rewarded self-loop, and the policy that leaves the data first would have the highest return.
    """
    mdp, counts = forecast.mdp, forecast.model
    if estimate_step_reward(counts) <= 0 or not counts.transitions.terminated.any():
        return mdp
    assert mdp.offsets is not None
    is_unknown = np.repeat(counts.n_outcomes == 0, np.diff(mdp.offsets))
    return replace(mdp, terminated=mdp.terminated | is_unknown)
