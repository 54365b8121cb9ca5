import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasklib_envs import solve

STICKY_ROOM_ID = "tasklib/StickyRoom-v0"


def test_adhesive_blocks_moves_until_neutralized_and_reactivates_on_entry():
    env = gym.make(STICKY_ROOM_ID, size=3, start=(0, 0), goal=(2, 2), adhesives=[(1, 0, 30, 70)], slip=0)
    correct_action = 4 + int(env.unwrapped.chemistry.get_chemical(30, 70))
    wrong_action = 4 + (correct_action - 3) % 8
    observation, info = env.reset()
    assert (observation.tolist(), info) == ([0, 0, 0, 0], {"goal": (2, 2, -1, -1)})
    stuck, free = [1, 0, 30, 70], [1, 0, 0, 0]
    for action, expected in [
        (1, stuck),
        (1, stuck),
        (wrong_action, stuck),
        (correct_action, free),
        (0, free),
        (3, [0] * 4),
        (1, stuck),
    ]:
        observation, reward, terminated, *_ = env.step(action)
        assert (observation.tolist(), reward, terminated) == (expected, -1.0, False)
    assert env.unwrapped.state == (0 * 3 + 1) * 2 + 1


def test_optimal_value_counts_moves_and_deployments():
    env = gym.make(STICKY_ROOM_ID, size=3, start=(0, 0), goal=(2, 0), adhesives=[(1, 0, 5, 5)], walls=[(1, 1)], slip=0)
    assert solve(env, 1.0).start_value == pytest.approx(-3)


def test_slip_samples_from_all_twelve_actions():
    env = gym.make(STICKY_ROOM_ID, size=3, start=(0, 0), goal=(2, 2), adhesives=[]).unwrapped
    probabilities = {state: probability for probability, state, _, _ in env.P[8][1]}
    assert probabilities == pytest.approx({10: 0.8 + 0.2 / 12, 2: 0.2 / 12, 14: 0.2 / 12, 6: 0.2 / 12, 8: 0.2 * 8 / 12})


@given(st.integers(0, 10**6), st.integers(2, 16))
def test_sampled_start_and_goal_are_at_least_size_apart(seed, size):
    layout = gym.make(STICKY_ROOM_ID, size=size, layout_seed=seed).unwrapped.layout
    assert np.abs(np.subtract(layout.starts[0], layout.goals[0])).sum() >= size


@given(st.integers(0, 10**6), st.integers(2, 16), st.sets(st.integers(0, 4), min_size=1))
def test_sampled_adhesives_belong_to_requested_groups(seed, size, groups):
    env = gym.make(STICKY_ROOM_ID, size=size, layout_seed=seed, chemistry_seed=seed + 1, groups=sorted(groups))
    assert set(env.unwrapped.groups.ravel().tolist()) <= groups | {-1}


@pytest.mark.parametrize(
    "change",
    [
        {"size": 9},
        {"layout_seed": 1},
        {"chemistry_seed": 1},
        {"density": 0.2},
        {"groups": [1]},
        {"slip": 0.1},
        {"walls": [(8, 8)]},
        {"start": (7, 7)},
        {"goal": (7, 7)},
        {"adhesives": []},
    ],
)
def test_every_parameter_changes_checksum(change):
    assert gym.make(STICKY_ROOM_ID, **change).unwrapped.mdp.checksum != gym.make(STICKY_ROOM_ID).unwrapped.mdp.checksum


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"adhesives": [(1, 1, 0, 0)]}, r"not \(0, 0\)"),
        ({"adhesives": [(1, 1, 100, 0)]}, "0 to 99"),
        ({"adhesives": [], "density": 0.5}, "must be None when adhesives"),
        ({"groups": [5]}, "groups"),
        ({"start": (0, 0), "goal": (15, 15), "walls": [(0, 3, 16, 1)]}, "cannot reach"),
    ],
)
def test_invalid_parameter_is_rejected_by_name(params, message):
    with pytest.raises(ValueError, match=message):
        gym.make(STICKY_ROOM_ID, **params)
