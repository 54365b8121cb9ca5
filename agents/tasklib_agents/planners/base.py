"""The interface of planners."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from tasklib_similarity.dynamics.base import DynamicsModel


class Planner[M: DynamicsModel[Any, Any], PolicyT](ABC):
    """Computes a policy in a dynamics model, with no real step."""

    @abstractmethod
    def compute_policy(self, model: M, rng: np.random.Generator) -> PolicyT:
        """Compute the policy with the highest return that the planner can find in `model`.

        Args:
            model: a model of the kind of task that the planner is for.
            rng: the generator of any sampling.

        Returns:
            The policy. For a tabular model it is `[n_states]` actions. For a continuous model it is a function from
            `[n, observation_size]` observations to `n` actions. For an object model it has `predict`.
        """

    def compute_policy_pair(self, model: M, rng: np.random.Generator) -> tuple[PolicyT, PolicyT]:
        """Compute the result of `compute_policy`, and an exploration policy, which by default is the same.

        Args:
            model: as for `compute_policy`.
            rng: the generator of any sampling.

        Returns:
            The greedy policy, and the policy to follow while no reward is known.
        """
        policy = self.compute_policy(model, rng)
        return policy, policy
