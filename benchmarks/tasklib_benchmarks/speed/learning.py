"""Speed benchmarks of the learners, called directly and through the runner."""

import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from tasklib_agents import PrioritizedSweeping, QLearning
from tasklib_benchmarks.comparison.compare import compare
from tasklib_benchmarks.execution.runner import Runner
from tasklib_benchmarks.experiments.context import PAPER_LEARNER_SETTINGS
from tasklib_benchmarks.speed import peer_learners
from tasklib_benchmarks.speed.timing import TimingPair, Workload, check_agreement, make_workload
from tasklib_benchmarks.training.libraries import build_library
from tasklib_envs import TabularMDP, as_mdp, solve, suite
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.suites.task import SIMPLE_GRID

_TAXI = next(name for name in gym.registry if name.startswith("Taxi-"))
_MAX_PEER_VALUE_ERROR = 0.05  # the mean absolute error of a converged peer's values on a 4×4 grid


def _prepare_paper_run(steps: int, settings: dict[str, float] = PAPER_LEARNER_SETTINGS) -> Workload:
    """Return a workload that trains on the paper's grid and builds the state dict, including its counts."""
    task = suite("moving-goal").targets[0]
    QLearning(task.make(), 0, **settings).learn(1).state_dict()
    return make_workload(lambda: QLearning(task.make(), 0, **settings).learn(steps).state_dict(), steps)


def _check_peer_converges(learn: Callable[[Env], Array]) -> None:
    env = gym.make(SIMPLE_GRID, width=4, height=4)
    error = np.abs(learn(env).max(axis=1) - solve(env, peer_learners.GAMMA).v).mean()
    check_agreement(error < _MAX_PEER_VALUE_ERROR, f"the peer's values are {error:.2f} from the optimal ones")


def compare_with_numpy(quick: bool) -> TimingPair:
    """Compare with a NumPy loop that steps the same grid through `gym.make`."""
    _check_peer_converges(partial(peer_learners.run_numpy_q_learning, steps=30_000))
    env, steps = suite("moving-goal").targets[0].make(), 1000 if quick else 80_000
    return TimingPair(
        _prepare_paper_run(500 * steps),
        [make_workload(lambda: peer_learners.run_numpy_q_learning(env, steps), steps)],
        "steps",
    )


def compare_with_numba(settings: dict[str, float], quick: bool) -> TimingPair:
    _check_peer_converges(lambda env: peer_learners.run_numba_q_learning(as_mdp(env), 30_000))
    mdp, steps = as_mdp(suite("moving-goal").targets[0].make()), 200_000 if quick else 20_000_000
    peer = make_workload(lambda: peer_learners.run_numba_q_learning(mdp, steps), steps)
    return TimingPair(_prepare_paper_run(steps, settings), [peer], "steps")


def compare_with_jax(quick: bool) -> TimingPair:
    _check_peer_converges(lambda env: peer_learners.prepare_jax_q_learning(as_mdp(env), 30_000)())
    steps = 200_000 if quick else 20_000_000
    peer = peer_learners.prepare_jax_q_learning(as_mdp(suite("moving-goal").targets[0].make()), steps)
    peer()
    return TimingPair(_prepare_paper_run(steps), [make_workload(peer, steps)], "steps", round_count=5)


def compare_library_training(quick: bool) -> TimingPair:
    """Compare library training, including worker startup and storage, with the peer's rate on every ninth task."""
    _check_peer_converges(lambda env: peer_learners.run_numba_q_learning(as_mdp(env), 30_000))
    tasks, steps = list(suite("moving-goal")), 20_000_000
    if quick:
        tasks, steps = tasks[:9], 100_000
    sampled_mdps: list[TabularMDP] = [as_mdp(task.make()) for task in tasks[::9]]
    _prepare_paper_run(1)

    def train_library() -> float:
        with tempfile.TemporaryDirectory() as directory, Runner(progress=False) as runner:
            build_library(
                directory, tasks, {"use": "q-learning", "params": PAPER_LEARNER_SETTINGS}, steps, runner=runner
            )
        return len(tasks) * steps

    return TimingPair(
        train_library,
        [
            make_workload(
                lambda: [peer_learners.run_numba_q_learning(mdp, steps) for mdp in sampled_mdps],
                len(sampled_mdps) * steps,
            )
        ],
        "steps",
        3,
    )


def compare_on_external_env(quick: bool) -> TimingPair:
    env, steps = gym.make(_TAXI), 1000 if quick else 150_000
    workload = make_workload(lambda: QLearning(env, 0, **PAPER_LEARNER_SETTINGS).learn(steps), steps)
    workload()
    return TimingPair(workload, [make_workload(lambda: peer_learners.run_numpy_q_learning(env, steps), steps)], "steps")


def compare_sweeping(quick: bool) -> TimingPair:
    settings: dict[str, Any] = {"planning_steps": 20, "gamma": 0.99, "threshold": 1e-5}
    small_env = gym.make(SIMPLE_GRID, width=4, height=4, slip=0.0, collision_reward=-1)
    q_table, optimal_values = peer_learners.run_heapq_sweeping(small_env, 2000, **settings)[1], solve(small_env).v
    starts = small_env.get_wrapper_attr("mdp").start_states
    check_agreement(all(abs(max(q_table[state]) - optimal_values[state]) < 0.01 for state in starts), "values")
    env, steps = suite("moving-goal", size=20).targets[0].make(), 1000 if quick else 20_000

    def run_sweeping() -> float:
        agent = PrioritizedSweeping(env, 0, epsilon=0.0, initial_q=1.0, **settings)
        return int(agent.learn(steps).sweeper.backup_count[0])

    run_sweeping()
    return TimingPair(run_sweeping, [lambda: peer_learners.run_heapq_sweeping(env, steps, **settings)[0]], "backups", 5)


def _prepare_comparison(workers: int, quick: bool) -> Workload:
    seeds, steps = (2, 100_000) if quick else (16, 100_000_000)
    task = suite("moving-goal").targets[0]
    return make_workload(
        lambda: compare(task, "q-learning", seeds, steps, workers=workers, progress=False), seeds * steps
    )


def compare_worker_counts(quick: bool) -> TimingPair:
    _prepare_comparison(1, quick=True)()
    return TimingPair(_prepare_comparison(2, quick), [_prepare_comparison(1, quick)], "steps", round_count=1)


def compare_runner_overhead(quick: bool) -> TimingPair:
    _prepare_comparison(1, quick=True)()
    task, steps = suite("moving-goal").targets[0], 100_000 if quick else 100_000_000
    QLearning(task.make(), 0).learn(1)
    direct_workload = make_workload(lambda: [QLearning(task.make(), seed).learn(steps) for seed in range(4)], 4 * steps)
    return TimingPair(_prepare_comparison(1, quick), [direct_workload], "steps", round_count=1)
