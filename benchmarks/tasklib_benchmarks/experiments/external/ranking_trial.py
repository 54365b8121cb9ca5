"""One trial of the external ranking benchmark: the measures' inputs, the ground truth, and the measures' scores."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from tasklib_agents import QLearning
from tasklib_agents.warm_start.cost import Cost, compute_required_goal_rate
from tasklib_benchmarks.evaluation.metrics import transfer_distance
from tasklib_benchmarks.execution.jobs import spawn_seed
from tasklib_benchmarks.experiments.external.convergence import measure_steps_to_optimum
from tasklib_benchmarks.experiments.external.families import FAMILIES, TransferCase, sample_case, train_source_states
from tasklib_envs import episode_statistics, greedy_policy
from tasklib_envs.arrays import Array
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.measures.forecast_learning import compute_noise_fraction
from tasklib_similarity.transfer_cost import CostLimits

RELATED_SOURCE_COUNT, MISLEADING_SOURCE_COUNT = 10, 5
_PROBE_DIVISOR = 10  # the probe takes a tenth of Q-learning's steps to convergence
_MAX_CONVERGENCE_STEPS = 1_000_000  # also limits the probe's length
_MIN_RUN_COUNT, MAX_RUN_COUNT = 8, 1024  # of d_T for each source
_MAX_NOISE_FRACTION = 0.05  # of the variance among the related sources' mean d_T
_PROBE_STREAM, _TRANSFER_STREAM = range(2)


class RankingTrial(NamedTuple):
    """A target's probe and ground truth. The related sources precede the misleading ones.

    Attributes:
        probe: the state dict of Q-learning after `steps` steps in the target.
        costs: `[sources, runs]` of d_T under direct transfer. `censored` has the same shape.
        returns: the expected return of each source's greedy policy in the target.
    """

    library: dict[str, StateDict]
    probe: StateDict
    steps: int
    costs: Array
    censored: Array
    returns: Array


def sample_trial(family: str, seed: int, max_run_count: int = MAX_RUN_COUNT) -> RankingTrial:
    case = sample_case(family, seed, RELATED_SOURCE_COUNT)
    library = train_source_states([*case.related, *case.misleading[:MISLEADING_SOURCE_COUNT]], seed)
    convergence_steps = measure_steps_to_optimum(
        partial(QLearning, seed=seed), case.target, _MAX_CONVERGENCE_STEPS
    ).steps
    steps = int(convergence_steps // _PROBE_DIVISOR)
    probe = QLearning(case.target(), spawn_seed(seed, _PROBE_STREAM, 0)).learn(steps).build_task_state()
    measure_cost = _make_cost_function(case, FAMILIES[family].has_moving_goal)
    costs, censored = _measure_transfer_costs(measure_cost, list(library.values()), seed, max_run_count)
    return RankingTrial(library, probe, steps, costs, censored, compute_true_returns(case, library))


def compute_true_returns(case: TransferCase, library: dict[str, StateDict]) -> Array:
    """Return the exact expected return of each source's greedy policy in the target."""
    env = case.target()
    return np.array([episode_statistics(env, greedy_policy(source["q"])).total_reward for source in library.values()])


def _make_cost_function(case: TransferCase, has_moving_goal: bool) -> Callable[..., Cost]:
    """Return the d_T function: as in Table I, by time if `has_moving_goal`, and otherwise by reward."""
    env, limits = case.target(), CostLimits.from_state_count(case.target_mdp.n_states)
    if not has_moving_goal:
        return partial(transfer_distance, env, by="reward", window=limits.reward_window)
    learner = QLearning(case.target())
    rate = compute_required_goal_rate(env, learner.gamma, learner.epsilon)
    return partial(transfer_distance, env, by="time", rate=rate, window=limits.goal_window, cap=limits.cap)


def _measure_transfer_costs(
    measure_cost: Callable[..., Cost], sources: list[StateDict], seed: int, max_run_count: int
) -> tuple[Array, Array]:
    """Repeat d_T until its noise fraction is at most `_MAX_NOISE_FRACTION`, or for `max_run_count` runs.

    Related sources can differ by far less than two runs from one source do.
    """
    runs: list[list[Cost]] = []
    while True:
        run_seed = spawn_seed(seed, _TRANSFER_STREAM, len(runs))
        runs.append([measure_cost(source, seed=run_seed) for source in sources])
        costs, censored = np.transpose(runs)
        if len(runs) >= max_run_count or (
            len(runs) >= _MIN_RUN_COUNT and compute_noise_fraction(costs[:RELATED_SOURCE_COUNT]) <= _MAX_NOISE_FRACTION
        ):
            return costs, censored.astype(bool)
