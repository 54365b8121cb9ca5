"""Exact planning in a tabular model."""

from dataclasses import dataclass

import numpy as np

from tasklib_agents.planners.base import Planner
from tasklib_envs.arrays import Array
from tasklib_similarity.data.empirical_mdp import solve_empirical_mdp
from tasklib_similarity.data.state_dicts import DEFAULT_GAMMA
from tasklib_similarity.dynamics.tabular.model import TabularDynamicsModel


@dataclass(frozen=True)
class DynamicProgrammingPlanner(Planner[TabularDynamicsModel, Array]):
    """Solves the mean MDP of a tabular dynamics model exactly.

    Args:
        gamma: the discount factor.
    """

    gamma: float = DEFAULT_GAMMA

    def compute_policy(self, model: TabularDynamicsModel, rng: np.random.Generator) -> Array:
        """Compute the optimal policy of the mean MDP.

        Args:
            model: a tabular dynamics model.
            rng: unused, since the solution is deterministic.

        Returns:
            `[n_states]` actions.
        """
        return solve_empirical_mdp(model.mdp, self.gamma).policy
