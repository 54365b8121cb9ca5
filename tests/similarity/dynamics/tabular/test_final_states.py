import gymnasium as gym
import numpy as np
import pytest

from tasklib_envs import as_mdp, episode_statistics, greedy_policy
from tasklib_similarity import forecast_returns
from tasklib_similarity.data.transitions import Transitions, read_transitions


def drop_final_states(state):
    rows, counts, rewards = read_transitions(state)
    rows = np.column_stack([rows[:, :2], np.where(rows[:, 3], rows[:, 0], rows[:, 2]), rows[:, 3]])
    return state | Transitions(rows, counts, rewards).merge_duplicates().state_dict()


@pytest.mark.parametrize("log_roles", [("probe",), ("sources",), ("probe", "sources")], ids="+".join)
def test_forecast_treats_terminal_self_loops_as_unknown_final_states(count_transitions, log_roles):
    lake = as_mdp(gym.make("FrozenLake-v1"))
    states = {"probe": count_transitions(lake, 30, states=[0, 1, 4, 14]), "sources": count_transitions(lake, 30_000)}
    probe, source = (drop_final_states(state) if role in log_roles else state for role, state in states.items())
    expected = episode_statistics(lake, greedy_policy(source["q"]), 30).total_reward
    assert forecast_returns(probe, [source] * 2)["mean"].tolist() == pytest.approx([expected] * 2, abs=0.005)
