import gymnasium as gym
import numpy as np
import pytest

from tasklib_envs import TabularMDP


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        ([(0.5, 0, 0.0, False)], "state 1, action 0 has probabilities that do not sum to 1"),
        ([(1.0, 0, np.nan, False)], "state 1, action 0 has a NaN"),
        ([(np.nan, 0, 0.0, False)], "NaN probability"),
        ([(1.0, 2, 0.0, False)], "does not exist"),
        ([], "no outcomes"),
    ],
)
def test_invalid_outcomes_are_rejected_with_state_and_action(outcomes, message):
    with pytest.raises(ValueError, match=message):
        TabularMDP.from_transitions([[[(1.0, 1, 0.0, False)]], [outcomes]])


def test_mdp_is_immutable():
    mdp = gym.make("tasklib/SimpleGrid-v0").unwrapped.mdp
    with pytest.raises(ValueError, match="read-only"):
        mdp.reward[0] = 5
    with pytest.raises(AttributeError):
        mdp.slip = 0


def test_transition_view_is_read_only(env_name):
    with pytest.raises(TypeError, match="assignment"):
        gym.make(env_name).unwrapped.P[0][0] = []
