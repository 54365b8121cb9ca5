"""The `VecNormalize` or Gymnasium `NormalizeObservation` between a task's observations and a model."""

from typing import Any

import numpy as np
from gymnasium.wrappers import NormalizeObservation
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from tasklib_envs.adapters.wrapper_inspection import find_outermost_layer
from tasklib_envs.arrays import Array
from tasklib_similarity.data.network import build_input_scaling


def find_normalizers(model: BaseAlgorithm) -> list[Any]:
    """Return the model's `VecNormalize`, or the `NormalizeObservation` of each of its envs."""
    inner = None if model.env is None else model.env.unwrapped
    if isinstance(inner, SubprocVecEnv) and not inner.closed and any(inner.env_is_wrapped(NormalizeObservation)):
        raise ValueError(
            "the statistics of NormalizeObservation differ between the processes of a SubprocVecEnv, so the model has "
            "no single policy on raw observations: normalize with VecNormalize"
        )
    envs = inner.envs if isinstance(inner, DummyVecEnv) else []
    wrappers = [wrapper for env in envs if (wrapper := find_outermost_layer(env, NormalizeObservation)) is not None]
    vec_normalize = model.get_vec_normalize_env()
    if vec_normalize is None or not vec_normalize.norm_obs:
        return wrappers
    if wrappers:
        raise ValueError("observations are normalized twice, by NormalizeObservation and by VecNormalize: keep one")
    return [vec_normalize]


def get_network_scaling(model: BaseAlgorithm) -> Array | None:
    """Return the model's normalization as `Network.scaling`, or None if it has none or has Dict observations."""
    normalizers = find_normalizers(model)
    return read_scaling(normalizers[0]) if normalizers else None


def read_scaling(normalizer: Any) -> Array | None:
    """Return the current statistics of a `VecNormalize` or `NormalizeObservation`, or None for Dict observations."""
    if isinstance(statistics := normalizer.obs_rms, dict):
        return None
    deviation = np.sqrt(np.asarray(statistics.var, float) + normalizer.epsilon)
    return build_input_scaling(deviation.size, statistics.mean, deviation, getattr(normalizer, "clip_obs", np.inf))


def normalize_observations(observations: Array, scaling: Array) -> Array:
    """Return one observation or a batch as a model with this `Network.scaling` receives it."""
    mean, deviation, limit = scaling
    rows = (np.reshape(observations, (-1, len(mean))) - mean) / deviation
    return np.asarray(rows.clip(-limit, limit), np.float32).reshape(np.shape(observations))
