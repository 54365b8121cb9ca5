import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tasklib_agents import PrioritizedSweeping, QLearning
from tasklib_envs import TabularMDP, episode_statistics, greedy_policy, make_env
from tasklib_similarity import NoEvidenceWarning, SkippedEntryWarning, TaskLibrary, TaskMap, forecast_returns

TIME_LIMIT = 20


def build_bandit_state(success_count, failure_count):
    """Return a one-step task's state dict. Action 0 has the reward 1 or 0, and action 1 always has 0.25."""
    return {
        "q": np.zeros((4, 2)),
        "transitions": np.array([[0, 0, 1, 1], [0, 0, 2, 1], [0, 1, 3, 1]]),
        "transition_counts": np.array([success_count, failure_count, 10_000]),
        "transition_rewards": np.array([1.0, 0.0, 0.25]),
        "starts": np.array([success_count + failure_count + 10_000, 0, 0, 0]),
    }


def with_constant_policy(action, state):
    return state | {"policy": np.full(4, action)}


def make_random_env(rng, n_states=6):
    task = TabularMDP.from_arrays(rng.dirichlet(np.ones(n_states), (n_states, 2)), rng.random((n_states, 2)))
    return make_env(task, max_episode_steps=TIME_LIMIT)


def test_mean_is_exact_for_each_policy_format():
    task = build_bandit_state(6000, 4000)
    library = {
        "q_table": task | {"q": np.tile([1.0, 0.0], (4, 1))},
        "actions": with_constant_policy(1, task),
        "probabilities": task | {"policy": np.full((4, 2), 0.5)},
    }
    table = forecast_returns(task, library)
    assert list(table.columns) == ["mean", "low", "high"]
    assert table["mean"].to_dict() == pytest.approx({"q_table": 0.6, "actions": 0.25, "probabilities": 0.425})


@pytest.mark.parametrize("count", [100, 10_000])
def test_interval_width_matches_binomial_standard_error(count):
    tables = [
        forecast_returns(
            build_bandit_state(count, count), [with_constant_policy(0, build_bandit_state(1, 1))], seed=seed
        )
        for seed in range(10)
    ]
    width = np.mean([table.high - table.low for table in tables])
    assert width == pytest.approx(2 * 1.645 * np.sqrt(0.25 / (2 * count)), rel=0.3)


@settings(max_examples=5)
@given(st.integers(0, 2**31))
def test_intervals_cover_true_returns_of_random_tasks(seed):
    rng, is_covered = np.random.default_rng(seed), []
    for _ in range(12):
        env = make_random_env(rng)
        source = QLearning(env, seed).learn(3000).state_dict() | {"q": rng.random((6, 2))}
        (row,) = forecast_returns(QLearning(env, seed + 1).learn(500).state_dict(), [source]).itertuples()
        true_return = episode_statistics(env, greedy_policy(source["q"])).total_reward
        assert row.low <= row.mean <= row.high < row.low + TIME_LIMIT / 4
        is_covered.append(row.low <= true_return <= row.high)
    assert np.mean(is_covered) >= 0.5  # intervals that cover 90% fail this once in 20,000 times


def test_forecast_uses_target_time_limit():
    def train_on_single_state(limit):
        env = make_env(TabularMDP.from_arrays(np.ones((1, 1, 1)), [[-2.0]]), max_episode_steps=limit)
        return QLearning(env, 0).learn(50).state_dict()

    assert forecast_returns(train_on_single_state(7), [train_on_single_state(30)])["mean"].item() == pytest.approx(-14)


def test_library_formats_give_equal_tables(tmp_path):
    env = make_random_env(np.random.default_rng(0))
    target, *states = (QLearning(env, seed).learn(500).state_dict() for seed in range(3))
    task_library = TaskLibrary(tmp_path)
    for name, state in zip("ab", states, strict=True):
        task_library.add(name, state)
    expected = forecast_returns(target, iter(states))
    assert list(expected.index) == ["0", "1"]
    for library in (task_library, tmp_path, str(tmp_path), dict(zip("ab", states, strict=True))):
        table = forecast_returns(target, library)
        assert list(table.index) == ["a", "b"]
        np.testing.assert_allclose(table, expected)


def test_empty_library_gives_empty_table():
    assert forecast_returns(build_bandit_state(5, 5), {}).empty


def train_on_lake(row):
    env = gym.make("FrozenLake-v1", desc=[row], is_slippery=False)
    return PrioritizedSweeping(env, 0).learn(3000).state_dict()


def test_mapping_translates_source_policy():
    target, mirrored = train_on_lake("SFFG"), train_on_lake("GFFS")
    mirror = TaskMap(states=[3, 2, 1, 0], actions=[2, 1, 0, 3])
    assert forecast_returns(target, [mirrored])["mean"].item() == pytest.approx(0, abs=0.01)
    assert forecast_returns(target, [mirrored], mapping=mirror)["mean"].item() == pytest.approx(1)


def test_source_with_other_spaces_is_skipped():
    target = train_on_lake("SFFG")
    with pytest.warns(SkippedEntryWarning, match="incompatible"):
        table = forecast_returns(target, {"same": target, "incompatible": {"q": np.zeros((9, 2))}})
    assert list(table.index) == ["same"]


def test_library_without_transitions_gives_nan_and_warns_at_call_site():
    with pytest.warns(NoEvidenceWarning, match="no source has transition counts") as caught:
        table = forecast_returns(build_bandit_state(5, 5), {"q_only": {"q": np.zeros((4, 2))}})
    assert table.loc["q_only"].isna().all()
    assert caught[0].filename == __file__


def test_missing_library_directory_is_rejected(tmp_path):
    with pytest.raises(FileNotFoundError, match="no library"):
        forecast_returns(build_bandit_state(5, 5), tmp_path / "missing")


def test_state_dict_as_library_is_rejected():
    with pytest.raises(TypeError, match="a library is"):
        forecast_returns(build_bandit_state(5, 5), build_bandit_state(5, 5))


def test_negative_seed_is_rejected():
    with pytest.raises(ValueError, match="seed"):
        forecast_returns(build_bandit_state(5, 5), [build_bandit_state(5, 5)], seed=-1)
