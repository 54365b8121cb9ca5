"""The experience in an off-policy model's replay buffer."""

import warnings
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.preprocessing import is_image_space

from tasklib_agents.datasets.logs.conventions import count_steps_since
from tasklib_agents.datasets.logs.conversion import describe_log
from tasklib_agents.datasets.sb3.normalizers import find_normalizers
from tasklib_agents.datasets.step_log import make_experience_log
from tasklib_envs.adapters.wrapper_inspection import get_episode_limit
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array


def describe_replay_buffer(model: Any, env: Env) -> dict[str, Any]:
    """Return the buffer's transitions as a state dict, which has none if the buffer lacks raw observations."""
    buffer = getattr(model, "replay_buffer", None)
    is_normalized = any(isinstance(normalizer, gym.Wrapper) for normalizer in find_normalizers(model))
    if buffer is not None and buffer.optimize_memory_usage and buffer.size():
        warnings.warn(
            "under optimize_memory_usage, resets overwrite a replay buffer's next observations, so the state dict has "
            "no transitions: use collect(env, model)",
            stacklevel=4,
        )
    is_readable = buffer is not None and not (buffer.optimize_memory_usage or is_image_space(env.observation_space))
    if buffer is None or not is_readable or is_normalized or not buffer.size():
        return make_experience_log(env).state_dict()
    rows = np.roll(np.arange(buffer.size()), -buffer.pos)  # the oldest first
    observations, next_observations = (
        values[rows].reshape(len(rows), buffer.n_envs, *env.observation_space.shape or ())
        for values in (buffer.observations, buffer.next_observations)
    )
    actions, done = buffer.actions[rows], buffer.dones[rows] > 0
    if isinstance(env.action_space, gym.spaces.Box):
        actions = model.policy.unscale_action(actions.reshape(*done.shape, *env.action_space.shape))
    truncated = (
        buffer.timeouts[rows] > 0 if buffer.handle_timeout_termination else _infer_timeouts(done, env, buffer.full)
    )
    arrays = observations, actions, buffer.rewards[rows], next_observations, done & ~truncated, truncated
    return describe_log(
        env, *(array[:, 0] if buffer.n_envs == 1 else array for array in arrays), autoreset_mode="disabled"
    )


def _infer_timeouts(done: Array, env: Env, is_full: bool) -> Array:
    """Return the mask of episode ends at the time limit, or else at a recurring maximum length."""
    lengths = np.column_stack([count_steps_since(np.roll(column, 1)) + 1 for column in done.T])
    limit = get_episode_limit(env, default=0)
    if np.count_nonzero(done & (lengths == lengths.max())) >= 2:
        limit = int(lengths.max()) if not limit or (lengths[done] == lengths.max()).mean() > 1 / 2 else limit
    has_unknown_length = is_full & (done.cumsum(axis=0) == 1)  # the start of the oldest episode was overwritten
    return np.asarray(done & ((lengths == limit) | has_unknown_length))
