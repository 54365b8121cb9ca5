"""Monte Carlo policy evaluation, for tasks on which exact evaluation is slow."""

import math
from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import inline, kernel
from tasklib_envs.core.mdp import TabularMDP
from tasklib_envs.core.sampling import Tables, counter_to_uniform, draw_outcome, draw_start
from tasklib_envs.solvers.solver import episode_statistics

_MAX_EXACT_COST = 2_000_000  # outcomes × steps, up to which exact evaluation costs about as much as sampling
_STEP_BUDGET_PER_EPISODE = 20_000  # a longer time limit reduces the episode count in proportion
_MIN_EPISODES, _DEFAULT_EPISODES = 5, 200
_EPISODE_BITS = np.uint64(40)  # each episode has 2 ** 40 random numbers of its own


class MonteCarloEstimate(NamedTuple):
    mean_return: float
    standard_error: float
    steps_to_goal: float


def is_exact_evaluation_cheap(mdp: TabularMDP, limit: int) -> bool:
    return len(mdp.reward) * limit <= _MAX_EXACT_COST


def sample_episodes(mdp: TabularMDP, policy: Array, limit: int, episode_count: int) -> MonteCarloEstimate:
    """Estimate the return of `policy` `[n_states]`, with common random numbers and start states for all policies."""
    episode_count = int(np.clip(episode_count * _STEP_BUDGET_PER_EPISODE // limit, _MIN_EPISODES, episode_count))
    returns, steps = np.zeros(episode_count), np.full(episode_count, limit)
    _simulate_episodes(mdp.tables, mdp.slip, policy.astype(np.int64), limit, returns, steps)
    return MonteCarloEstimate(
        float(returns.mean()), float(returns.std(ddof=1)) / math.sqrt(episode_count), float(steps.mean())
    )


def estimate_return(mdp: TabularMDP, policy: Array, limit: int) -> float:
    """Return the expected undiscounted return of `policy`: exact if that is cheap, otherwise a Monte Carlo estimate."""
    if is_exact_evaluation_cheap(mdp, limit):
        return episode_statistics(mdp, policy, limit).total_reward
    return sample_episodes(mdp, policy, limit, _DEFAULT_EPISODES).mean_return


@inline
def derive_episode_counter(episode: int) -> np.uint64:
    """Return the initial random counter of the simulated episode with index `episode`."""
    return np.uint64(episode) << _EPISODE_BITS


@kernel
def _simulate_episodes(
    tables: Tables, slip: float, policy: Array, limit: int, returns: Array, steps_to_goal: Array
) -> None:
    for episode in range(len(returns)):
        counter = derive_episode_counter(episode)
        start_quantile = (episode + counter_to_uniform(counter)) / len(returns)  # stratified sampling
        state = draw_start(tables, 0, len(tables.start_states), start_quantile)
        for step in range(1, limit + 1):
            outcome = draw_outcome(tables, slip, state, policy[state], counter_to_uniform(counter + np.uint64(step)))
            returns[episode] += tables.reward[outcome]
            state = tables.next_state[outcome]
            if tables.succeeded[outcome]:
                steps_to_goal[episode] = step
            if tables.terminated[outcome]:
                break
