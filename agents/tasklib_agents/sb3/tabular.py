"""The state dict of a model on a task with finite observations."""

from typing import Any

import numpy as np
from stable_baselines3 import DQN
from stable_baselines3.common.policies import ActorCriticPolicy

from tasklib_agents.base.encoding import StateEncoder
from tasklib_agents.base.experience_log import ExperienceLog
from tasklib_agents.datasets.sb3.network import copy_weights
from tasklib_agents.sb3.networks import Model, compute_action_values, iterate_batches
from tasklib_agents.sb3.normalization import get_model_scaling, to_normalized_inputs
from tasklib_agents.sb3.replay_buffers import describe_replay_buffer
from tasklib_envs import greedy_policy
from tasklib_envs.adapters.wrapper_inspection import find_outermost_layer
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_similarity.data.state_dicts import TRANSITION_KEYS

SCALING_KEYS = ("observation_mean", "observation_deviation")
SAMPLE_KEYS = ("sample_rows", "sample_observations")
_SAMPLE_BYTES = 2**14
_MIN_SAMPLES = 4


def build_tabular_state_dict(model: Model, env: Env) -> dict[str, Any]:
    """Tabulate the model's values. `env` has raw observations, and counts come from its log or the replay buffer."""
    if not (isinstance(model, DQN) or isinstance(model.policy, ActorCriticPolicy)):
        raise TypeError(f"state_dict_of cannot read the values of {type(model).__name__}: use collect(env, model)")
    log = find_outermost_layer(env, ExperienceLog)
    experience = describe_replay_buffer(model, env) if log is None else log.state_dict()
    log = log or ExperienceLog(env)
    if log.encoder.sparse:  # its rows are the states that the experience lists
        log.encoder.encode_features(experience["features"], create=True)
    q = np.zeros((log.encoder.n_rows, log.n_actions))
    max_inputs = np.zeros(len(q))
    for rows in iterate_batches(np.arange(len(q))):
        inputs = to_normalized_inputs(model, log.encoder.decode_observations(rows))
        q[rows] = compute_action_values(model, inputs)
        max_inputs[rows] = np.abs(inputs).reshape(len(rows), -1).max(axis=1)
    state: dict[str, Any] = experience | {"q": q, "gamma": model.gamma, "agent": type(model).__name__}
    if not isinstance(model, DQN):
        state["policy"] = greedy_policy(q)
    if not state["steps"] and model.num_timesteps:  # the model is trained, but its transitions were not recorded
        state = {key: value for key, value in state.items() if key not in ("r", "visits", *TRANSITION_KEYS)}
    if len(q):
        rows = _sample_rows(log.encoder, max_inputs)
        state.update(zip(SAMPLE_KEYS, (rows, log.encoder.decode_observations(rows).copy()), strict=True))
    if (scaling := get_model_scaling(model)) is not None:
        state.update(zip(SCALING_KEYS, scaling, strict=True))
    return state | copy_weights(model.policy)


def _sample_rows(index: StateEncoder, max_inputs: Array) -> Array:
    """Return the rows for checking copied weights: evenly spaced ones, and the likeliest to be clipped."""
    size = max(_SAMPLE_BYTES // index.decode_observations(np.array([0])).nbytes, _MIN_SAMPLES)
    spaced_rows = np.linspace(0, index.n_rows - 1, size).astype(int)
    return np.union1d(spaced_rows, [max_inputs.argmax()])
