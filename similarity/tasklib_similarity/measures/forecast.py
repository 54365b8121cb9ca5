"""The "forecast" measure: the loss from starting with each source in a predicted model of the target.

A transfer copies values, and the time to correct wrong values matters as much as the initial policy. On a small task,
Q-learning is therefore simulated in the model from each source's values. On a large one, only the sources' policies
are evaluated, which takes one pass over each.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tasklib_envs import validators
from tasklib_envs.arrays import Array
from tasklib_similarity.data.tabular import POLICY_TOLERANCE, TabularData
from tasklib_similarity.dynamics.tabular.consensus import Consensus
from tasklib_similarity.dynamics.tabular.evidence import check_evidence, has_goal_moved
from tasklib_similarity.dynamics.tabular.forecast import TabularForecast
from tasklib_similarity.measures.forecast_learning import LearningSimulation, simulate_learning_costs
from tasklib_similarity.measures.greedy_policies import to_compact_policy
from tasklib_similarity.measures.survival import compute_survival_losses, is_survival_task

_MAX_SIMULATED_PAIRS = 8192  # state-action pairs; above this, the budget allows about one run per source at most
_DEFAULT_BUDGET = 10_000_000  # simulated steps
_REFERENCE_BUDGET_DIVISOR = 10  # the two reference tables that normalize the costs get a tenth of the budget
_UNVISITED_WEIGHT = 0.01  # a location that the target has never visited may be inside an obstacle
_POLICY_LOSS_WEIGHT = 1e-6  # only breaks ties between equal learning costs


def compute_forecast_distances(
    target: TabularData, sources: Iterable[TabularData], practice_steps: int = _DEFAULT_BUDGET
) -> Array:
    """Return a distance from 0 to 1 for each source, where 0 is as good as the model's optimal values.

    Args:
        practice_steps: the approximate budget of simulated steps for all sources. With 0, only policies are evaluated.
    """
    n_states, n_actions = target.shape
    budget = validators.check_integer("practice_steps", practice_steps, 0)
    can_simulate = budget > 0 and n_states * n_actions <= _MAX_SIMULATED_PAIRS
    policies: list[Array] = []
    value_sources: list[TabularData] = []

    def iterate_sources() -> Iterator[tuple[str, TabularData]]:
        """Fill `policies` and `value_sources` during the single pass that `sources` allows."""
        for index, source in enumerate(sources):
            policies.append(to_compact_policy(source, n_actions))
            if can_simulate and source.stored_policy is None:
                value_sources.append(source)
            yield str(index), source

    if can_simulate:
        forecast = Consensus(target, iterate_sources()).forecast
    else:
        forecast = TabularForecast.from_library(target, iterate_sources())
    if not policies:
        return np.empty(0)
    if not check_evidence(forecast, stacklevel=5):
        return np.full(len(policies), np.nan)
    if is_survival_task(forecast):
        return compute_survival_losses(forecast, policies)
    policy_losses = _compute_policy_losses(forecast, policies)
    if len(value_sources) < len(policies):
        return policy_losses
    learning_losses = _compute_learning_losses(forecast, value_sources, budget)
    return _POLICY_LOSS_WEIGHT * policy_losses + (1 - _POLICY_LOSS_WEIGHT) * learning_losses


def _compute_policy_losses(forecast: TabularForecast, policies: Sequence[Array]) -> Array:
    """Return each policy's action regret as a fraction of the worst action's, averaged over states."""
    regrets = forecast.solution.v[:, None] - forecast.solution.q
    max_regrets = regrets.max(axis=1, keepdims=True)
    has_suboptimal_action = max_regrets > POLICY_TOLERANCE * np.abs(forecast.solution.v[:, None])
    location_model = forecast.posterior.location_model
    is_visited = location_model.statistics["arrival_count"][location_model.locations, None] > 0
    weights = has_suboptimal_action * np.where(is_visited, 1.0, _UNVISITED_WEIGHT)
    pair_losses = np.divide(
        regrets * weights, max_regrets * weights.sum(), out=np.zeros_like(regrets), where=has_suboptimal_action
    )
    return np.array([policy @ pair_losses.ravel() for policy in policies]).clip(0)


def _compute_learning_losses(forecast: TabularForecast, sources: Sequence[TabularData], budget: int) -> Array:
    """Return each source's d_T, normalized to 0 to 1. It is by time if the goal has moved, and otherwise by reward.

    The scale includes two references: the optimal values, and those with each state's action ranking reversed.
    """
    gamma, mdp, optimal_q = forecast.target.gamma, forecast.mdp, forecast.solution.q
    if has_goal_moved(forecast):
        simulation = LearningSimulation.from_time_criterion(mdp, gamma, forecast.horizon, forecast.solution.policy)
    else:
        simulation = LearningSimulation.from_reward_criterion(mdp, gamma, forecast.horizon)
    reversed_q = optimal_q.max(axis=1, keepdims=True) + optimal_q.min(axis=1, keepdims=True) - optimal_q
    costs = simulate_learning_costs(mdp, simulation, [source.recompute_q_values(gamma).q for source in sources], budget)
    reference_budget = budget // _REFERENCE_BUDGET_DIVISOR + 1
    reference_costs = simulate_learning_costs(mdp, simulation, [optimal_q, reversed_q], reference_budget)
    min_cost, max_cost = min(*costs, *reference_costs), max(*costs, *reference_costs)
    losses: Array = (costs - min_cost) / (max_cost - min_cost or 1.0)
    return losses
