import pytest

from tasklib_agents import QLearning, rehearse
from tasklib_envs import Recorder


def test_rehearse_rejects_a_target_without_transitions(make_grid, sources):
    with pytest.raises(ValueError, match="rehearse needs a dynamics model"):
        rehearse(QLearning(make_grid((10, 2)), 1, gamma=0.9).state_dict(), sources)


def test_rehearse_ranks_the_nearest_source_first_without_env_steps(make_grid, sources):
    env = Recorder(make_grid((10, 2)))
    results = rehearse(QLearning(env, 1, gamma=0.9).learn(15_000).state_dict(), sources, ["direct", "soft"])
    assert (results[0].source, len(results), env.steps) == ("north-east", 9, 15_000)
