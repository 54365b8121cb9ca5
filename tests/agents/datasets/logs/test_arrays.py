import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import from_log


def test_finite_log_gives_counts_starts_and_values():
    state = from_log(gym.make("FrozenLake-v1"), [0, 14, 0], [1, 2, 1], [0, 1, 0], [14, 15, 4], [False, True, False])
    assert (state["visits"][0, 1], state["starts"][0], state["q"][14, 2]) == (2, 2, 1)


def test_invalid_action_is_refused_by_row():
    with pytest.raises(ValueError, match=r"actions in row 1 is 7, not in Discrete\(4\)"):
        from_log(gym.make("FrozenLake-v1"), [0, 1], [0, 7], [0, 0], [1, 2], [False, False])


def test_invalid_state_is_refused_by_row():
    with pytest.raises(ValueError, match=r"next_observations in row 1 is 16, not in Discrete\(16\)"):
        from_log(gym.make("FrozenLake-v1"), [0, 1], [0, 1], [0, 0], [1, 16], [False, False])


def test_observation_far_outside_its_box_is_refused_by_row_and_column():
    observations = np.zeros((3, 4))
    observations[2, 2] = 11.5  # degrees instead of radians
    with pytest.raises(ValueError, match=r"observations in row 2, column 2 is 11\.5, far outside"):
        from_log(gym.make("CartPole-v1"), observations, [0] * 3, [1] * 3, np.zeros((3, 4)), [False] * 3)


def test_unclipped_action_is_clipped():
    state = from_log(gym.make("Pendulum-v1"), [[1, 0, 0]], [[3.5]], [0], [[1, 0, 0.3]], [False])
    assert state["actions"].tolist() == [[2]]


def test_agreement_is_omitted_without_held_out_actions():
    assert "policy_agreement" not in from_log(gym.make("Pendulum-v1"), [[1, 0, 0]], [[1]], [0], [[1, 0, 0.3]], [False])


def test_dict_of_floats_is_named_as_the_cause():
    space = gym.spaces.Dict(angle=gym.spaces.Box(-8, 8, (3,)))
    env = gym.wrappers.TransformObservation(gym.make("Pendulum-v1"), lambda values: {"angle": values}, space)
    arrays = [[1, 0, 0]], [[1]], [0], [[1, 0, 0.3]], [False]
    with pytest.raises(TypeError, match="FlattenObservation"):
        from_log(env, *arrays)
    assert from_log(gym.wrappers.FlattenObservation(env), *arrays)["steps"] == 1
