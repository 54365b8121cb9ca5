"""The default threshold of a task with a model."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Protocol

import numpy as np

from tasklib_benchmarks.evaluation.task_model import TaskModel
from tasklib_envs.arrays import Array
from tasklib_envs.evaluation.episodes import Episode
from tasklib_envs.solvers.solver import evaluate_start_value
from tasklib_similarity.data.state_dicts import DEFAULT_GAMMA

_MAX_RELATIVE_GAP = 0.1  # relative to the optimal return
_SHORT_HORIZON_FACTOR = 2  # relative to the optimal policy's mean episode length
_MIN_GAP_FRACTION = 0.5  # of the discounted value between the best trivial policy and the optimal policy
_ROUNDING_TOLERANCE = 1e-9  # relative to the largest reward
_TIE_TOLERANCE = 1e-6  # relative to the optimal discounted value


class PolicyReturns(Protocol):
    def estimate_return(self, horizon: int, level: float) -> float:
        """Return the mean undiscounted return in `horizon` steps, which the caller compares with `level`."""

    def compute_value(self, gamma: float) -> float:
        """Return the mean discounted return."""


@dataclass(frozen=True)
class TableReturns:
    """The returns of a policy table in a model."""

    model: TaskModel
    policy: Array

    def estimate_return(self, horizon: int, level: float) -> float:
        return self.model.estimate_return(self.policy, horizon, level)

    def compute_value(self, gamma: float) -> float:
        return evaluate_start_value(self.model.mdp, self.policy, gamma)


@dataclass(frozen=True)
class EpisodeReturns:
    """The returns of a policy's rollouts."""

    episodes: Sequence[Episode]

    def estimate_return(self, horizon: int, level: float) -> float:
        return fmean(episode.compute_return(horizon) for episode in self.episodes)

    def compute_value(self, gamma: float) -> float:
        return fmean(episode.compute_return(gamma=gamma) for episode in self.episodes)


class DefaultThreshold:
    """Decides whether a policy is near the optimum, also where slips eventually move every policy to the goal.

    A policy reaches the threshold if it meets three conditions:

    1. Its return is within 10% of the optimal policy's.
    2. So is its return within twice the optimal policy's mean episode length.
    3. If a suboptimal constant or uniform random policy meets both, it closes half the gap in discounted value from the
       best such policy to the optimal policy.
    """

    def __init__(self, model: TaskModel) -> None:
        self._model = model
        self._gamma = min(model.gamma, DEFAULT_GAMMA)  # Values saturate, as returns do, when gamma is near 1.

    @cached_property
    def min_return(self) -> float:
        return self._compute_min_return(self._model.time_limit)

    def is_reached(self, mean_return: float, returns: PolicyReturns) -> bool:
        """Return whether a policy meets all three conditions. `mean_return` is its return over whole episodes."""
        if not (mean_return >= self.min_return and self._has_min_return(returns, self._short_horizon)):
            return False
        return self._min_value is None or returns.compute_value(self._gamma) >= self._min_value

    @cached_property
    def _short_horizon(self) -> int:
        length = round(self._model.optimum.length, 6)
        return min(math.ceil(_SHORT_HORIZON_FACTOR * length), self._model.time_limit)

    @cached_property
    def _rounding_error(self) -> float:
        return _ROUNDING_TOLERANCE * float(np.abs(self._model.mdp.reward).max())

    @cached_property
    def _min_value(self) -> float | None:
        """The discounted value that condition 3 requires, or None if the other two exclude every trivial policy."""
        model = self._model
        candidates = (TableReturns(model, policy) for policy in self._generate_trivial_policies())
        values = [
            returns.compute_value(self._gamma)
            for returns in candidates
            if self._has_min_return(returns, self._short_horizon) and self._has_min_return(returns, model.time_limit)
        ]
        if not values:
            return None
        optimal_value = evaluate_start_value(model.mdp, model.solution.policy, self._gamma)
        tolerance = _TIE_TOLERANCE * abs(optimal_value) + self._rounding_error
        gaps = [optimal_value - value for value in values if optimal_value - value > tolerance]
        return optimal_value - (1 - _MIN_GAP_FRACTION) * min(gaps) if gaps else None

    def _compute_min_return(self, horizon: int) -> float:
        optimal_return = self._model.compute_optimal_return(horizon)
        scale = max(abs(optimal_return), abs(self._model.optimum.total_reward))
        return optimal_return - _MAX_RELATIVE_GAP * scale - self._rounding_error

    def _has_min_return(self, returns: PolicyReturns, horizon: int) -> bool:
        min_return = self._compute_min_return(horizon)
        return returns.estimate_return(horizon, min_return) >= min_return

    def _generate_trivial_policies(self) -> Iterator[Array]:
        """Yield the policies of `make_trivial_policies` as tables, with every constant action."""
        mdp = self._model.mdp
        masks = np.ones((mdp.n_states, mdp.n_actions), bool) if mdp.action_mask is None else mdp.action_mask
        first_legal_actions = masks.argmax(axis=1)
        for action in range(mdp.n_actions):
            yield np.where(masks[:, action], action, first_legal_actions)
        yield masks / masks.sum(axis=1, keepdims=True)
