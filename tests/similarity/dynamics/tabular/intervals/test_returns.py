"""The intervals of `forecast_returns` on finite tasks, against exact returns."""

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import QLearning, collect
from tasklib_envs import TabularMDP, as_mdp, episode_statistics, make_env
from tasklib_similarity import forecast_returns

STATE_COUNT, ACTION_COUNT, TIME_LIMIT = 10, 2, 30
SHAPE = STATE_COUNT, ACTION_COUNT


def sample_mdp_arrays(rng):
    probabilities = np.zeros((*SHAPE, STATE_COUNT))
    probabilities[..., :4] = rng.dirichlet(np.full(4, 2.0), SHAPE)
    return rng.permuted(probabilities, axis=2), rng.random(SHAPE)


def resample_pairs(probabilities, rewards, rng, fraction=0.25):
    is_resampled, (other_probabilities, other_rewards) = rng.random(SHAPE) < fraction, sample_mdp_arrays(rng)
    probabilities = np.where(is_resampled[..., None], other_probabilities, probabilities)
    return probabilities, np.where(is_resampled, other_rewards, rewards)


def change_temperature(probabilities, rewards, rng):
    weights = probabilities ** rng.uniform(0.3, 2)
    return weights / weights.sum(axis=2, keepdims=True), rewards


CHANGES = [
    resample_pairs,
    change_temperature,
    lambda probabilities, rewards, rng: (probabilities, rng.normal(1, 0.7) * rewards + rng.normal()),
    lambda probabilities, rewards, rng: (probabilities, rewards + rng.normal(size=ACTION_COUNT)),
    lambda probabilities, rewards, rng: (probabilities, rewards + rng.normal(0, 0.3, (STATE_COUNT, 1))),
    lambda probabilities, rewards, rng: (
        0.85 * probabilities + 0.15 * rng.permutation(np.eye(STATE_COUNT))[0],
        rewards,
    ),
]


def test_intervals_cover_random_changes_of_random_mdps(count_transitions):
    is_covered, widths = [], []
    for seed in range(6 * len(CHANGES)):
        rng, step_count = np.random.default_rng(seed), (20, 200, 2000)[seed // len(CHANGES) % 3]
        arrays = sample_mdp_arrays(rng)
        sources = [TabularMDP.from_arrays(*resample_pairs(*arrays, rng, 0.05)) for _ in range(4)]
        library = [
            count_transitions(task) | {"policy": rng.integers(ACTION_COUNT, size=STATE_COUNT)} for task in sources
        ]
        env = make_env(
            TabularMDP.from_arrays(*CHANGES[seed % len(CHANGES)](*arrays, rng)), max_episode_steps=TIME_LIMIT
        )
        probe = (
            collect(env, None, step_count, seed)
            if rng.random() < 0.5
            else QLearning(env, seed).learn(step_count).build_task_state()
        )
        table = forecast_returns(probe, library, seed=seed)
        returns = np.array([episode_statistics(env, source["policy"]).total_reward for source in library])
        is_covered.append((table.low <= returns) & (returns <= table.high))
        widths.append(table.high - table.low)
    assert np.mean(is_covered) >= 0.85
    assert np.median(widths) < TIME_LIMIT / 6


def build_lake(*rows):
    return as_mdp(gym.make("FrozenLake-v1", desc=list(rows), is_slippery=False))


def test_goal_unreached_by_probe_is_uncertain(count_transitions):
    lake = build_lake("SFG")
    (row,) = forecast_returns(count_transitions(lake, states=[0]), [count_transitions(lake)] * 3).iloc[:1].itertuples()
    assert (row.low, row.mean, row.high) == pytest.approx((0, 1, 1), abs=1e-3)


def test_return_of_probed_path_is_certain(count_transitions):
    lake = count_transitions(build_lake("SFG"))
    assert forecast_returns(lake, [lake] * 3).to_numpy() == pytest.approx(1, abs=1e-3)


def test_new_holes_make_unvisited_cells_uncertain(count_transitions):
    library = [count_transitions(build_lake("SFFFFFFG", "FFFFFFFF", "FFFFFFFH"))] * 3
    visited = [0, 1, 2, 6, 16, 17]
    without_holes, with_holes = (
        forecast_returns(count_transitions(build_lake("SFFFFFFG", row, "FFFFFFFH"), states=visited), library)
        for row in ("FFFFFFFF", "HHHFFFFF")
    )
    assert with_holes.low.tolist() == pytest.approx([0] * 3, abs=1e-3)
    assert with_holes["mean"].tolist() == without_holes["mean"].tolist() == pytest.approx([1] * 3)


def test_interval_has_the_standard_error_of_random_rewards(count_transitions):
    rng, state_count, noise = np.random.default_rng(0), 200, 2.0
    chain = TabularMDP.from_transitions(
        [[[(1.0, (state + 1) % state_count, 0.0, False)]] for state in range(state_count)]
    )
    source, counts = count_transitions(chain, limit=state_count), rng.choice([2, 50], state_count)
    rewards = rng.normal(0, 0.5, state_count) + rng.normal(0, noise / np.sqrt(counts))
    (row,) = forecast_returns(
        source | {"transition_counts": counts, "transition_rewards": rewards}, [source]
    ).itertuples()
    posterior_deviation = np.sqrt(np.sum(1 / (1 / 0.5**2 + counts / noise**2)))
    assert 1 <= (row.high - row.low) / (2 * 1.645 * posterior_deviation) <= 3
