"""Exact planning and policy evaluation for a task whose model is known."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tasklib_envs import validators
from tasklib_envs.adapters.model_extraction import as_mdp
from tasklib_envs.adapters.wrapper_inspection import get_episode_limit
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.core.mdp import TabularMDP
from tasklib_envs.core.policies import greedy_policy, to_action_probabilities


@dataclass(frozen=True, eq=False)
class Solution:
    """The result of `solve` or `evaluate`.

    Args:
        q: action values, `[n_states, n_actions]`.
        v: state values, `[n_states]`.
        policy: a greedy action of `q` for each state, `[n_states]`.
        start_value: the expectation of `v` under the start distribution.
    """

    q: Array
    v: Array
    policy: Array
    start_value: float


class EpisodeStatistics(NamedTuple):
    """Expectations over one undiscounted episode.

    Args:
        total_reward: the expected return.
        length: the expected step count.
        success_rate: the probability of terminating in success.
        steps_to_goal: the expected step count, where an unsuccessful episode counts as the whole time limit.
    """

    total_reward: float
    length: float
    success_rate: float
    steps_to_goal: float


def solve(
    task: Env | TabularMDP, gamma: float = 0.99, *, tolerance: float = 1e-9, max_sweeps: int = 1_000_000
) -> Solution:
    """Compute the optimal values and an optimal policy by value iteration.

    Among actions whose values tie, the policy takes the one that approaches a goal most directly.

    Args:
        task: a `TabularMDP`, or any env that `as_mdp` accepts.
        gamma: the discount factor, from 0 to 1. With 1, an unreachable state that cannot terminate has the value NaN.
        tolerance: for `gamma < 1`, the maximum absolute error of a value, apart from rounding error.
        max_sweeps: the maximum number of sweeps over the states.

    Returns:
        The optimal `q` `[n_states, n_actions]`, `v` `[n_states]`, `policy` `[n_states]` and `start_value`.

    Raises:
        TypeError: `task` has no model.
        ValueError: an argument is invalid, or the values are unbounded or do not converge in `max_sweeps` sweeps.
    """
    from tasklib_envs.solvers.dynamic_programming import compute_optimal_values

    mdp = as_mdp(task)
    return _build_solution(mdp, *compute_optimal_values(mdp, *_validate_solver_settings(gamma, tolerance, max_sweeps)))


def evaluate(
    task: Env | TabularMDP,
    policy: ArrayLike,
    gamma: float = 0.99,
    *,
    tolerance: float = 1e-9,
    max_sweeps: int = 1_000_000,
) -> Solution:
    """Compute the exact values of a policy by iterative policy evaluation.

    Args:
        task: a `TabularMDP`, or any env that `as_mdp` accepts.
        policy: actions `[n_states]`, or action probabilities `[n_states, n_actions]`.
        gamma: the discount factor, from 0 to 1.
        tolerance: for `gamma < 1`, the maximum absolute error of a value, apart from rounding error.
        max_sweeps: the maximum number of sweeps over the states.

    Returns:
        The policy's `q` `[n_states, n_actions]`, `v` `[n_states]` and `start_value`. The result's `policy` is greedy in
        `q`, so it may differ from the argument.

    Raises:
        TypeError: `task` has no model.
        ValueError: an argument is invalid, or the values are unbounded or do not converge in `max_sweeps` sweeps.
    """
    from tasklib_envs.solvers.dynamic_programming import iterate_values

    mdp = as_mdp(task)
    q, v = iterate_values(
        mdp, _compute_executed_probabilities(mdp, policy), *_validate_solver_settings(gamma, tolerance, max_sweeps)
    )
    return _build_solution(mdp, q, v, greedy_policy(q))


def episode_statistics(
    task: Env | TabularMDP, policy: ArrayLike, max_episode_steps: int | None = None
) -> EpisodeStatistics:
    """Compute the exact expected statistics of one undiscounted episode.

    Args:
        task: a `TabularMDP`, or any env that `as_mdp` accepts.
        policy: actions `[n_states]`, or action probabilities `[n_states, n_actions]`.
        max_episode_steps: the time limit. The default is the limit of `task` or, without one, 1,000.

    Returns:
        The expected return, length, success rate and steps to the goal.

    Raises:
        TypeError: `task` has no model.
        ValueError: the model of `task`, `policy` or `max_episode_steps` is invalid.
    """
    from tasklib_envs.solvers.occupancy import compute_episode_totals

    mdp = as_mdp(task)
    limit = validators.check_integer(
        "max_episode_steps", get_episode_limit(task) if max_episode_steps is None else max_episode_steps, 1
    )
    reward, length, successes, steps_after_success = compute_episode_totals(
        mdp, _compute_executed_probabilities(mdp, policy), limit
    ).tolist()
    return EpisodeStatistics(reward, length, float(np.clip(successes, 0, 1)), limit - steps_after_success)


def evaluate_start_value(mdp: TabularMDP, policy: ArrayLike, gamma: float) -> float:
    """Return `evaluate(mdp, policy, gamma).start_value`, faster if `policy` visits a small part of a large map."""
    from tasklib_envs.solvers.occupancy import compute_start_value

    if gamma == 1:
        return evaluate(mdp, policy, gamma).start_value
    return compute_start_value(mdp, _compute_executed_probabilities(mdp, policy), gamma)


def _compute_executed_probabilities(mdp: TabularMDP, policy: ArrayLike) -> Array:
    """Return the probability `[n_states, n_actions]` that each action is executed, including slips."""
    return to_action_probabilities(policy, mdp.n_states, mdp.n_actions) * (1 - mdp.slip) + mdp.slip / mdp.n_actions


def _validate_solver_settings(gamma: float, tolerance: float, max_sweeps: int) -> tuple[float, float, int]:
    return (
        validators.check_probability("gamma", gamma),
        validators.check_number("tolerance", tolerance, 0),
        validators.check_integer("max_sweeps", max_sweeps, 1),
    )


def _build_solution(mdp: TabularMDP, q: Array, v: Array, policy: Array) -> Solution:
    return Solution(q, v, policy, float(np.average(v[mdp.start_states], weights=mdp.start_probability)))
