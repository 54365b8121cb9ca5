"""Converting between an env's observations and the state indices of its model."""

from typing import Any

import gymnasium as gym

from tasklib_envs import TabularEnv
from tasklib_envs.aliases import Env


def get_first_value(space: gym.Space[Any]) -> int:
    """Return the value of a Discrete space that has the index 0 in a model."""
    return int(getattr(space, "start", 0))


def get_state_index(env: Env, observation: Any) -> int:
    """Return the model's index of the current state of `env`, which has just returned `observation`."""
    if isinstance(env.unwrapped, TabularEnv):
        assert env.unwrapped.state is not None
        return env.unwrapped.state
    return int(observation) - get_first_value(env.observation_space)


def get_observations(env: Env, states: Any) -> Any:
    """Return the observation of one state index, or a batch for an array of them."""
    if isinstance(env.unwrapped, TabularEnv):
        return env.unwrapped.observer.encode_states(states)
    return states + get_first_value(env.observation_space)
