"""The state dict of a model on a task with float Box observations."""

import copy
from typing import Any

import numpy as np

from tasklib_agents.datasets.collect import collect
from tasklib_agents.datasets.network_policy import describe_policy
from tasklib_agents.datasets.recorded_spaces import SpacesOnlyEnv
from tasklib_agents.datasets.sb3.network import convert_to_network, copy_weights
from tasklib_agents.datasets.sb3.normalizers import get_network_scaling
from tasklib_agents.datasets.sb3.policy import find_sb3_policy
from tasklib_agents.datasets.sb3.training_observations import RELIABLE_ROW_COUNT
from tasklib_agents.datasets.step_log import StepLog, from_env_actions
from tasklib_agents.sb3.networks import Model
from tasklib_agents.sb3.normalization import to_normalized_inputs
from tasklib_agents.sb3.replay_buffers import describe_replay_buffer
from tasklib_envs.adapters.wrapper_inspection import find_outermost_layer
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous_spaces import ContinuousSpaces
from tasklib_similarity.data.steps import select_evenly_spaced

_SAMPLE_SIZE = 4000


def build_continuous_state_dict(model: Any, env: Env) -> dict[str, Any]:
    """Return the model's policy and steps. `env` has raw observations, and steps come from its log or the buffer."""
    _check_for_lost_normalization(model, env)
    spaces, log = (
        ContinuousSpaces.from_spaces(env.observation_space, env.action_space),
        find_outermost_layer(env, StepLog),
    )
    state = log.state_dict() if log is not None and log.n_steps else describe_replay_buffer(model, env)
    states = state["observations"][select_evenly_spaced(len(state["observations"]), _SAMPLE_SIZE)]
    if not len(states):
        space = copy.deepcopy(env.observation_space)
        space.seed(0)
        states = np.array([space.sample().ravel() for _ in range(_SAMPLE_SIZE)], float)
    network = convert_to_network(model.policy, get_network_scaling(model))
    policy = describe_policy(network, copy_weights(model.policy), spaces, states, predict_actions(model, states))
    return state | policy | {"agent": type(model).__name__}


def to_network_inputs(model: Any, states: Array) -> Array:
    """Reshape and normalize `[n, observation_size]` raw observations for the network."""
    return to_normalized_inputs(model, states.reshape(-1, *model.observation_space.shape)).astype(np.float32)


def predict_actions(model: Any, states: Array) -> Array:
    return from_env_actions(model.action_space, model.predict(to_network_inputs(model, states), deterministic=True)[0])


def _check_for_lost_normalization(model: Model, env: Env) -> None:
    """Raise a `ValueError` if steps in a copy of `env` show that an off-policy model lacks its `VecNormalize`."""
    policy = find_sb3_policy(model, env)
    if policy is None or policy.training_observations is None or policy.training_observations.last_observation is None:
        return
    if not policy.training_observations.is_off_policy or isinstance(env.unwrapped, SpacesOnlyEnv):
        return
    try:
        env_copy = copy.deepcopy(env)
    except TypeError:  # the env holds an unpicklable object, such as an open file
        return
    collect(env_copy, model, RELIABLE_ROW_COUNT)
