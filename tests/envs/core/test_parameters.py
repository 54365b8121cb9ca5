import gymnasium as gym
import pytest

GRID_ID = "tasklib/SimpleGrid-v1"


@pytest.mark.parametrize("name", ["slip", "goals", "step_reward", "layout", "mdp", "P", "observation"])
def test_task_parameter_is_read_only(name):
    env, envs = gym.make(GRID_ID, layout=["S.G"]), gym.make_vec(GRID_ID, 2, layout=["S.G"])
    attempts = [lambda: setattr(env.unwrapped, name, 0.9), lambda: env.set_wrapper_attr(name, 0.9)]
    for attempt in attempts + ([lambda: setattr(envs, name, 0.9)] if name != "P" else []):
        with pytest.raises(AttributeError, match=name):
            attempt()
    assert env.unwrapped.slip == 0.1
