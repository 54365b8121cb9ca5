"""Simulated Q-learning in a model, which estimates d_T for given initial values without real steps.

The runs use common random numbers, indexed by state and visit count instead of by step. Runs from similar initial
values therefore stay correlated after their trajectories diverge, and far fewer runs are needed to rank them.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from tasklib_envs import TabularMDP
from tasklib_envs.arrays import Array
from tasklib_envs.compiled import inline, kernel
from tasklib_envs.core.sampling import Tables, counter_to_uniform, draw_outcome, draw_start, is_legal
from tasklib_similarity.temporal_difference import DEFAULT_LEARNING_RATE, apply_td_update, compute_q_learning_target
from tasklib_similarity.transfer_cost import CostLimits, compute_goal_threshold, to_goal_count

_EPSILON = 0.3  # the default of `QLearning`
_MIN_RUNS = 8
_MAX_NOISE_FRACTION = 0.02  # the run count doubles until `compute_noise_fraction` is at most this
_DRAWS_PER_VISIT = 4
_START_DRAW, _EXPLORATION_DRAW, _ACTION_DRAW, _OUTCOME_DRAW = range(_DRAWS_PER_VISIT)
_DRAWS_PER_RUN = 2**44


class LearningSimulation(NamedTuple):
    """The settings of one run.

    A run lasts `max_steps` steps. If `required_goal_count` is positive, it ends as soon as the last `goal_window`
    steps contain that many goals.
    """

    gamma: float
    episode_limit: int
    max_steps: int
    goal_window: int = 0
    required_goal_count: int = 0

    @classmethod
    def from_reward_criterion(cls, mdp: TabularMDP, gamma: float, episode_limit: int) -> Self:
        """Return the settings for d_T by reward."""
        return cls(gamma, episode_limit, CostLimits.from_state_count(mdp.n_states).reward_window)

    @classmethod
    def from_time_criterion(cls, mdp: TabularMDP, gamma: float, episode_limit: int, optimal_policy: Array) -> Self:
        """Return the settings for d_T by time."""
        limits = CostLimits.from_state_count(mdp.n_states)
        threshold = compute_goal_threshold(mdp, optimal_policy, _EPSILON, episode_limit, limits.goal_window)
        return cls(gamma, episode_limit, limits.cap, limits.goal_window, to_goal_count(threshold))


def simulate_learning_costs(
    mdp: TabularMDP, simulation: LearningSimulation, q_tables: Sequence[Array], budget: int
) -> Array:
    """Return the mean d_T from each of `q_tables`. Runs repeat until the ranking is stable, or for `budget` steps."""
    min_steps = CostLimits.from_state_count(mdp.n_states).reward_window
    simulation = simulation._replace(max_steps=min(simulation.max_steps, max(budget // len(q_tables), min_steps)))
    if mdp.action_mask is not None:  # so that the TD target maximizes over legal actions only
        q_tables = [np.where(mdp.action_mask, q, -np.inf) for q in q_tables]
    costs_by_run: list[list[float]] = []
    total_steps, next_check = 0, _MIN_RUNS
    while total_steps < budget:
        costs = []
        for q in q_tables:
            visit_counts = np.zeros(mdp.n_states, np.int64)
            goal_steps = np.full(simulation.required_goal_count, -np.inf)
            step_count, total_reward = _run_q_learning(
                mdp.tables, simulation, np.array(q, order="C"), len(costs_by_run), visit_counts, goal_steps
            )
            costs.append(step_count if simulation.required_goal_count else -total_reward / step_count)
            total_steps += step_count
        costs_by_run.append(costs)
        if len(costs_by_run) == next_check:
            if compute_noise_fraction(np.transpose(costs_by_run)) <= _MAX_NOISE_FRACTION:
                break
            next_check *= 2
    mean_costs: Array = np.mean(costs_by_run, axis=0)
    return mean_costs


def compute_noise_fraction(costs: Array) -> float:
    """Return the fraction of the variance among the row means of `costs` `[n_sources, n_runs]` that is sampling noise.

    The effect that a run's seed has on all sources equally is subtracted first.
    """
    centered_costs = costs - costs.mean(axis=0)
    noise_variance = centered_costs.var(axis=1, ddof=1).mean() / costs.shape[1]
    if noise_variance == 0:
        return 0.0
    return float(noise_variance / max(centered_costs.mean(axis=1).var(), noise_variance))


@kernel
def _run_q_learning(
    tables: Tables, simulation: LearningSimulation, q: Array, run_index: int, visit_counts: Array, goal_steps: Array
) -> tuple[int, float]:
    """Return the step count and the total reward. `goal_steps` is a ring buffer of the steps of the latest goals."""
    state = remaining_steps = episode_count = goal_count = 0
    total_reward = 0.0
    for step in range(1, simulation.max_steps + 1):
        if remaining_steps == 0:
            uniform = _sample_uniform(run_index, episode_count, _START_DRAW)
            state = draw_start(tables, 0, len(tables.start_states), uniform)
            remaining_steps, episode_count = simulation.episode_limit, episode_count + 1
        visit_index = visit_counts[state] * len(visit_counts) + state
        visit_counts[state] += 1
        is_exploring = _sample_uniform(run_index, visit_index, _EXPLORATION_DRAW) < _EPSILON
        action = _select_action(tables, q, state, is_exploring, _sample_uniform(run_index, visit_index, _ACTION_DRAW))
        outcome = draw_outcome(tables, 0.0, state, action, _sample_uniform(run_index, visit_index, _OUTCOME_DRAW))
        next_state, reward, terminated = tables.next_state[outcome], tables.reward[outcome], tables.terminated[outcome]
        total_reward += reward
        td_target = compute_q_learning_target(q, reward, next_state, terminated, simulation.gamma)
        apply_td_update(q, state, action, td_target, DEFAULT_LEARNING_RATE)
        state = next_state
        remaining_steps = 0 if terminated else remaining_steps - 1
        if simulation.required_goal_count and tables.succeeded[outcome]:
            goal_steps[goal_count % simulation.required_goal_count] = step
            goal_count += 1
            oldest_goal_step = goal_steps[goal_count % simulation.required_goal_count]
            if step - oldest_goal_step < simulation.goal_window:
                return step, total_reward
    return simulation.max_steps, total_reward


@inline
def _sample_uniform(run_index: int, visit_index: int, draw_index: int) -> float:
    counter = run_index * _DRAWS_PER_RUN + visit_index * _DRAWS_PER_VISIT + draw_index
    return float(counter_to_uniform(np.uint64(counter)))


@inline
def _select_action(tables: Tables, q: Array, state: int, is_exploring: bool, uniform: float) -> int:
    """Select among the greedy legal actions by reservoir sampling, or among all legal actions if `is_exploring`."""
    selected_action, max_value, tie_count = 0, -np.inf, 0
    for action in range(tables.n_actions):
        value = 0.0 if is_exploring else q[state, action]
        if value < max_value or not is_legal(tables, state * tables.n_actions + action):
            continue
        tie_count = tie_count + 1 if value == max_value else 1
        max_value, uniform = value, uniform * tie_count
        if uniform < 1:
            selected_action = action
        uniform -= int(uniform)  # the fractional part is again uniform
    return selected_action
