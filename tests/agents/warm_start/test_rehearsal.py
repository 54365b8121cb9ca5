import numpy as np
import pytest

from tasklib_agents import QLearning, rehearse
from tasklib_envs import TabularMDP, make_env


@pytest.fixture(scope="module")
def non_terminating_state():
    """One state, with rewards 1 and 0 for its two actions, and no goal."""
    mdp = TabularMDP.from_transitions([[[(1.0, 0, 1.0, False)], [(1.0, 0, 0.0, False)]]])
    return QLearning(make_env(mdp, max_episode_steps=20), 0).learn(2000).state_dict()


def test_rehearse_by_reward_ranks_sources_without_goal(non_terminating_state):
    library = {"correct": non_terminating_state, "wrong": non_terminating_state | {"q": np.array([[0.0, 1e6]])}}
    results = rehearse(non_terminating_state, library, "direct", by="reward", steps=200)
    assert results[-1].source == "wrong"


def test_rehearse_by_time_rejects_task_without_goal(non_terminating_state):
    with pytest.raises(ValueError, match="no goal"):
        rehearse(non_terminating_state, [non_terminating_state])
