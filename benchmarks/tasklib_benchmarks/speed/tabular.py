"""Speed benchmarks of the MDP solver and the distance measures."""

import atexit
import shutil
import tempfile
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from scipy.sparse import csr_array

from tasklib_agents import QLearning
from tasklib_benchmarks.execution.runner import Runner
from tasklib_benchmarks.experiments.context import PAPER_LEARNER_SETTINGS
from tasklib_benchmarks.speed.timing import TimingPair, check_agreement, make_workload
from tasklib_benchmarks.training.libraries import build_library
from tasklib_envs import as_mdp, maze, solve, suite
from tasklib_envs.arrays import Array
from tasklib_envs.suites.task import COMPLEX_GRID, SIMPLE_GRID
from tasklib_similarity import pairwise_distances

_TOLERANCE = 1e-6


def compare_solvers(is_open_room: bool, quick: bool) -> TimingPair:
    """Compare solvers at a tolerance of 1e-6. QuantEcon uses its sparse form and the fastest of several settings."""
    from quantecon.markov import DiscreteDP

    side = 15 if quick else 141
    env = gym.make(COMPLEX_GRID) if is_open_room else gym.make(SIMPLE_GRID, layout=maze(side, side))
    mdp = as_mdp(env)
    n_states, pairs = mdp.n_states, np.arange(mdp.n_states * 4)
    slip_matrix = np.eye(4) * (1 - mdp.slip) + mdp.slip / 4
    rewards = (mdp.reward.reshape(n_states, 4) @ slip_matrix).ravel()
    # Terminal states are absorbing with zero reward, which is equivalent to termination.
    transitions = csr_array(
        (
            np.tile(slip_matrix.ravel(), n_states),
            (pairs.repeat(4), mdp.next_state.reshape(n_states, 4).repeat(4, axis=0).ravel()),
        ),
        (4 * n_states, n_states),
    )
    problem = DiscreteDP(rewards, transitions, 0.99, pairs // 4, pairs % 4)
    settings: list[dict[str, Any]] = [
        {"method": "value_iteration"},
        *({"method": "modified_policy_iteration", "k": k} for k in (2, 5, 10, 20, 50)),
    ]
    peer_solvers = [partial(problem.solve, epsilon=2 * _TOLERANCE, max_iter=100_000, **options) for options in settings]
    solve_with_tasklib = partial(solve, mdp, 0.99, tolerance=_TOLERANCE)
    check_agreement(
        all(np.abs(peer().v - solve_with_tasklib().v).max() < 2 * _TOLERANCE for peer in peer_solvers), "optimal values"
    )
    return TimingPair(make_workload(solve_with_tasklib), [make_workload(peer) for peer in peer_solvers])


def _sample_q_tables(count: int, quick: bool) -> list[dict[str, Array]]:
    rng = np.random.default_rng(0)
    return [{"q": rng.random((200 if quick else 20_000, 4))} for _ in range(count)]


def compare_pairwise_q(count: int, quick: bool) -> TimingPair:
    """Compare with scikit-learn on stacked float64 tables. Its float32 path is not accurate enough."""
    from sklearn.metrics.pairwise import euclidean_distances

    states = _sample_q_tables(count, quick)
    stacked = np.stack([state["q"].ravel() for state in states])
    compute_with_tasklib, compute_with_peer = (
        partial(pairwise_distances, states, "q"),
        partial(euclidean_distances, stacked, squared=True),
    )
    check_agreement(
        np.allclose(compute_with_tasklib(), compute_with_peer() / stacked.shape[1], rtol=1e-4, atol=0), "d_Q"
    )
    return TimingPair(
        make_workload(compute_with_tasklib), [make_workload(compute_with_peer)], round_count=21 if count < 100 else 5
    )


def compare_pairwise_p(count: int, quick: bool) -> TimingPair:
    """Compare with a one-hot matrix product, which is several times as fast as SciPy's Hamming distance."""
    states = _sample_q_tables(count, quick)

    def compute_with_peer() -> Array:
        n_states, n_actions = states[0]["q"].shape
        one_hot = np.empty((count, n_actions, n_states), np.float32)
        for state, is_greedy in zip(states, one_hot, strict=True):
            by_action = np.ascontiguousarray(state["q"].T)  # `argmax` along a short axis would dominate the time
            np.equal(by_action, by_action.max(axis=0), out=is_greedy)
        flat = one_hot.reshape(count, -1)
        return np.asarray(1 - flat @ flat.T / n_states)

    compute_with_tasklib = partial(pairwise_distances, states, "p")
    check_agreement(np.allclose(compute_with_tasklib(), compute_with_peer(), atol=1e-3), "d_P")
    return TimingPair(
        make_workload(compute_with_tasklib), [make_workload(compute_with_peer)], round_count=21 if count < 100 else 3
    )


def compare_forecast_ranking(quick: bool) -> TimingPair:
    tasks, directory = suite("moving-goal", size=16 if quick else 50), tempfile.mkdtemp()
    atexit.register(shutil.rmtree, directory)
    with Runner(progress=False) as runner:
        trainer = {"use": "q-learning", "params": PAPER_LEARNER_SETTINGS}
        library = build_library(directory, tasks.library, trainer, 500_000 if quick else 20_000_000, runner=runner)
    env = tasks.targets[0].make()
    target = QLearning(env, 0, **PAPER_LEARNER_SETTINGS).learn(100_000).state_dict()
    check_agreement(not np.isnan(library.rank(target, "forecast")[0][1]), "the forecast has no evidence")

    def run_reference_workload() -> None:
        for _ in range(10):
            solve(env)
        for _ in library.entries():
            pass

    return TimingPair(make_workload(lambda: library.rank(target, "forecast")), [make_workload(run_reference_workload)])
