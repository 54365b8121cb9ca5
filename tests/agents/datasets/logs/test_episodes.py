"""Random episodes, written in each convention of logs, give the transitions and starts that really happened."""

from collections import Counter
from functools import cache
from itertools import chain
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from tasklib_agents import from_log
from tasklib_agents.datasets.logs.conversion import describe_log
from tasklib_agents.datasets.step_log import make_experience_log
from tasklib_envs import TabularMDP, make_env

CONVENTIONS = ("final_observation", "repeated_observation", "same_step", "next_step")
STEP_COUNT = 240


class SelfTruncation(gym.Wrapper):
    """Truncates without declaring a time limit, as MiniGrid does."""

    def __init__(self, env, limit):
        super().__init__(env)
        self.limit = limit

    def reset(self, **options):
        self.step_count = 0
        return self.env.reset(**options)

    def step(self, action):
        observation, reward, terminated, _, info = self.env.step(action)
        self.step_count += 1
        return observation, reward, terminated, self.step_count >= self.limit, info


def make_random_mdp_env(seed):
    rng = np.random.default_rng(seed)
    transitions = [
        [
            [(0.5, int(state), float(rng.normal()), bool(rng.random() < 0.05)) for state in rng.choice(12, 2)]
            for _ in range(3)
        ]
        for _ in range(12)
    ]
    return make_env(TabularMDP.from_transitions(transitions, start=0), max_episode_steps=15)


ENV_FACTORIES = {
    "cartpole": lambda seed: gym.make("CartPole-v1", max_episode_steps=25),
    "pendulum": lambda seed: gym.make("Pendulum-v1", max_episode_steps=30),
    "self_truncating": lambda seed: SelfTruncation(gym.make("Pendulum-v1", max_episode_steps=-1), 30),
    "frozen_lake": lambda seed: gym.make("FrozenLake-v1", max_episode_steps=10),
    "cliff_walking": lambda seed: gym.make("CliffWalking-v1", max_episode_steps=20),
    "random_mdp": make_random_mdp_env,
}


@cache
def get_env(env_name, seed):
    return ENV_FACTORIES[env_name](seed)


class LogRow(NamedTuple):
    observation: object
    action: object
    reward: float
    next_observation: object
    terminated: bool
    truncated: bool


def record_rows(env, convention, seed):
    """Return STEP_COUNT logged rows of random steps, and the state dict of a recorder that saw the real steps."""
    recorder = make_experience_log(env)
    env.action_space.seed(seed)
    rows, observation = [], recorder.reset(seed=seed)[0]
    while len(rows) < STEP_COUNT:
        action = env.action_space.sample()
        final, reward, terminated, truncated, _ = recorder.step(action)
        rows.append(LogRow(observation, action, reward, final, terminated, truncated))
        has_capacity = len(rows) < STEP_COUNT or convention == "same_step"
        following = recorder.reset()[0] if (terminated or truncated) and has_capacity else final
        if terminated or truncated:
            logged = {"repeated_observation": observation, "same_step": following}.get(convention, final)
            rows[-1] = rows[-1]._replace(next_observation=logged)
            if convention == "next_step" and has_capacity:
                rows.append(LogRow(final, env.action_space.sample(), 0.0, following, False, False))
        observation = following
    return rows, recorder.state_dict()


@cache
def get_recording(env_name, convention, seed, env_index):
    """Cache `record_rows`, since every layout of a log arranges the same recordings."""
    return record_rows(get_env(env_name, seed), convention, 10 * seed + env_index)


def count_transitions(state, with_final_observations=True):
    if "transitions" in state:
        rows = np.repeat(state["transitions"], state["transition_counts"], axis=0).tolist()
    else:
        columns = (state[key] for key in ("observations", "actions", "next_observations", "terminated"))
        rows = [[np.float32(value).tobytes() for value in row[:3]] + [row[3]] for row in zip(*columns, strict=True)]
    return Counter(
        (before, action, None if terminated and not with_final_observations else after, bool(terminated))
        for before, action, after, terminated in rows
    )


def count_starts(state):
    if "starts" in state:
        return +Counter(dict(enumerate(state["starts"].tolist())))
    return Counter(start.tobytes() for start in np.float32(state["start_observations"]))


def arrange_rows(logs, layout, rng):
    """Return from_log's six arrays."""
    columns = [
        np.stack([np.array(column) for column in per_env], 1)
        for per_env in zip(*(zip(*log, strict=True) for log in logs), strict=True)
    ]
    if layout == "vector":
        return columns
    columns = [column.reshape(-1, *column.shape[2:]) for column in columns]
    rows = np.arange(len(columns[0]))
    rows = {"shuffled": rng.permutation(rows), "missing_rows": rows[(rng.random(len(rows)) > 0.1) | (rows == 0)]}.get(
        layout, rows
    )
    return [column[rows] for column in columns]


def check_log(env_name, convention, layout, has_truncated, seed):
    """Return the message of a refusal, or else assert that the log is read correctly."""
    env_count = 3 if layout in ("vector", "interleaved") else 1
    recordings = [get_recording(env_name, convention, seed, index) for index in range(env_count)]
    logs, expected_states = zip(*recordings, strict=True)
    arrays = arrange_rows(logs, layout, np.random.default_rng(seed))
    try:
        state = describe_log(get_env(env_name, seed), *arrays[:5], arrays[5] if has_truncated else None)
    except ValueError as error:
        return str(error)
    has_finals = convention in ("final_observation", "next_step")
    transitions, starts = count_transitions(state, has_finals), count_starts(state)
    expected_transitions = sum((count_transitions(expected, has_finals) for expected in expected_states), Counter())
    expected_starts = sum(map(count_starts, expected_states), Counter())
    assert transitions <= expected_transitions
    if layout == "missing_rows":
        assert transitions.total() > 0.7 * expected_transitions.total()
    else:  # a truncated row that lacks its final observation cannot be kept
        lost_count = 0 if has_finals else sum(row.truncated and not row.terminated for log in logs for row in log)
        assert transitions.total() == expected_transitions.total() - lost_count
    if layout in ("missing_rows", "shuffled"):
        assert starts.keys() <= expected_starts.keys()
    else:
        assert starts == expected_starts
        assert state["episode_limit"] == expected_states[0]["episode_limit"]
    return None


@pytest.fixture(autouse=True)
def skip_final_observation_estimates(request, monkeypatch):
    if request.function is not test_final_observations_are_estimated_where_a_log_replaces_them:
        monkeypatch.setattr("tasklib_agents.datasets.logs.conversion._estimate_final_observations", lambda *_: None)


@pytest.mark.parametrize("layout", ["chronological", "vector", "interleaved"])
@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.parametrize("env_name", ENV_FACTORIES)
def test_ordered_log_with_truncated_flags_is_read_exactly(env_name, convention, layout):
    for seed in range(3):
        assert check_log(env_name, convention, layout, True, seed) is None


@pytest.mark.parametrize(
    ("layout", "has_truncated"),
    [
        ("chronological", False),
        ("vector", False),
        *((layout, flag) for layout in ("shuffled", "missing_rows") for flag in (True, False)),
    ],
)
@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.parametrize("env_name", ENV_FACTORIES)
def test_incomplete_log_is_read_correctly_or_refused(env_name, convention, layout, has_truncated):
    is_finite = isinstance(get_env(env_name, 0).observation_space, gym.spaces.Discrete)
    if is_finite and (convention, layout, has_truncated) == ("repeated_observation", "shuffled", False):
        pytest.skip("nothing in such a log distinguishes a timeout from a step that stays in its state")
    for seed in range(2):
        refusal = check_log(env_name, convention, layout, has_truncated, seed)
        assert refusal is None or "reset" in refusal


def record_vector_env(env_id, mode, step_count):
    envs = gym.make_vec(env_id, 2, "sync", vector_kwargs={"autoreset_mode": mode})
    observations, _ = envs.reset(seed=0)
    envs.action_space.seed(0)
    rows, final_observations = [], []
    for _ in range(step_count):
        actions = envs.action_space.sample()
        next_observations, rewards, terminated, truncated, info = envs.step(actions)
        rows.append((observations, actions, rewards, next_observations, terminated, truncated))
        final_observations += [final for final in info.get("final_obs", ()) if final is not None]
        observations = next_observations
    return [np.array(column) for column in zip(*rows, strict=True)], np.array(final_observations)


def test_final_observations_are_estimated_where_a_log_replaces_them():
    arrays, final_observations = record_vector_env("CartPole-v1", AutoresetMode.SAME_STEP, 150)
    state = describe_log(gym.make("CartPole-v1"), *arrays)
    np.testing.assert_array_equal(state["next_observation_estimated"], state["terminated"])
    np.testing.assert_allclose(state["next_observations"][state["terminated"]], final_observations, atol=0.01)


def test_tuple_observations_of_a_vector_env_are_read():
    envs = gym.make_vec("Blackjack-v1", 2, "sync")
    observations, rows = envs.reset(seed=0)[0], []
    for actions in np.random.default_rng(0).integers(2, size=(200, 2)):
        next_observations, *results, _ = envs.step(actions)
        rows.append((observations, actions, results[0], next_observations, *results[1:]))
        observations = next_observations
    columns = [list(column) for column in zip(*rows, strict=True)]
    state = from_log(gym.make("Blackjack-v1"), *columns)
    assert state["steps"] == 400 - np.sum(columns[4][:-1])


def test_done_flags_in_place_of_terminated_are_separated_from_timeouts():
    env = ENV_FACTORIES["pendulum"](0)
    rows, _ = record_rows(env, "final_observation", 0)
    *arrays, _, truncated = map(np.array, zip(*rows, strict=True))
    assert not describe_log(env, *arrays, truncated, None)["terminated"].any()


def test_run_without_resets_may_exceed_the_time_limit():
    rows, expected = record_rows(gym.make("Pendulum-v1", max_episode_steps=-1), "final_observation", 0)
    *arrays, _ = map(np.array, zip(*rows, strict=True))
    state = describe_log(gym.make("Pendulum-v1", max_episode_steps=30), *arrays, None)
    assert (count_transitions(state), count_starts(state)) == (count_transitions(expected), count_starts(expected))


def test_log_that_begins_within_an_episode_does_not_start_there():
    env = ENV_FACTORIES["pendulum"](0)
    rows, expected = record_rows(env, "final_observation", 0)
    state = describe_log(env, *map(np.array, zip(*rows[7:], strict=True)))
    np.testing.assert_array_equal(state["start_observations"], expected["start_observations"][1:])


def test_stated_autoreset_mode_that_contradicts_the_log_is_refused():
    env = ENV_FACTORIES["pendulum"](0)
    rows, _ = record_rows(env, "final_observation", 0)
    with pytest.raises(ValueError, match="do not fit this autoreset_mode"):
        from_log(env, *zip(*rows, strict=True), autoreset_mode=AutoresetMode.NEXT_STEP)


@pytest.mark.parametrize("env_name", ["cartpole", "frozen_lake"])
def test_first_row_is_not_a_start_if_it_is_unlike_the_others(env_name):
    env = ENV_FACTORIES[env_name](0)
    rows, expected = record_rows(env, "next_step", 0)
    autoreset_row = 1 + next(index for index, row in enumerate(rows) if row.terminated)
    for first_row in (autoreset_row - 1, autoreset_row):
        state = describe_log(env, *map(np.array, zip(*rows[first_row:], strict=True)))
        assert count_starts(state) <= count_starts(expected)
        assert count_transitions(state) <= count_transitions(expected)


@pytest.mark.parametrize("convention", ["final_observation", "next_step"])
def test_concatenated_recordings_keep_their_starts(convention):
    env = ENV_FACTORIES["frozen_lake"](0)
    logs, expected_states = zip(*(record_rows(env, convention, seed) for seed in range(3)), strict=True)
    state = describe_log(env, *map(np.array, zip(*chain(*logs), strict=True)))
    assert count_starts(state) == sum(map(count_starts, expected_states), Counter())
    assert count_transitions(state) == sum(map(count_transitions, expected_states), Counter())
