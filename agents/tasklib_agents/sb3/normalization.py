"""Observation normalization by `VecNormalize` or Gymnasium's `NormalizeObservation`, and its transfer."""

from typing import NamedTuple

import numpy as np
from gymnasium.wrappers import NormalizeObservation
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from tasklib_agents.datasets.sb3.internals import get_training_observations
from tasklib_agents.datasets.sb3.normalizers import find_normalizers, get_network_scaling, normalize_observations
from tasklib_agents.sb3.networks import Model, absorb_input_scaling, find_input_layers
from tasklib_envs.adapters.wrapper_inspection import find_outermost_layer
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array

# Running statistics of fewer observations change too fast to preserve a transferred policy.
_MIN_STABLE_COUNT = 10_000


class Scaling(NamedTuple):
    """The standardization `(observation - mean) / deviation` of a network's inputs."""

    mean: Array
    deviation: Array

    def apply(self, observations: Array) -> Array:
        inputs: Array = (observations - self.mean) / self.deviation
        return inputs

    def absorb_into(self, model: Model) -> None:
        """Modify a network that was fitted to scaled inputs so that it takes unscaled ones."""
        absorb_input_scaling(model, 1 / self.deviation, -self.mean / self.deviation)


def get_model_scaling(model: Model) -> Scaling | None:
    if (scaling := get_network_scaling(model)) is None:
        return None
    return Scaling(*scaling[:2].reshape(2, *find_normalizers(model)[0].obs_rms.mean.shape))


def fit_scaling(observations: Array) -> Scaling:
    """Return the scaling that standardizes `observations`. A constant feature has the deviation 1."""
    varies = observations.max(axis=0) > observations.min(axis=0)
    return Scaling(observations.mean(axis=0, dtype=float), np.where(varies, observations.std(axis=0, dtype=float), 1))


def to_normalized_inputs(model: Model, observations: Array) -> Array:
    """Normalize raw observations for the network, without updating the running statistics."""
    if (scaling := get_network_scaling(model)) is None:
        return observations
    return normalize_observations(observations, scaling)


def initialize_statistics(model: Model, scaling: Scaling) -> None:
    """Set new running statistics to `scaling`, with a count that the first observations cannot outweigh."""
    for normalizer in find_normalizers(model):
        statistics = normalizer.obs_rms
        if isinstance(statistics, dict):  # Dict observations have no state dicts, and so no sources
            continue
        if statistics.count < _MIN_STABLE_COUNT and statistics.mean.shape == scaling.mean.shape:
            statistics.mean = scaling.mean.copy()
            statistics.var = np.maximum(scaling.deviation**2 - normalizer.epsilon, 0)
            statistics.count = _MIN_STABLE_COUNT


def convert_scaling(model: Model, training_scaling: Scaling | None) -> bool:
    """Adjust weights that were trained with `training_scaling` to the model's, and return whether that is possible."""
    unscaled = Scaling(np.zeros(model.observation_space.shape or ()), np.ones(model.observation_space.shape or ()))
    old, new = training_scaling or unscaled, get_model_scaling(model) or unscaled
    if old.mean.shape != new.mean.shape:
        return False
    scale, shift = new.deviation / old.deviation, (new.mean - old.mean) / old.deviation
    if np.allclose(scale, 1) and np.allclose(shift, 0):
        return True
    absorb_input_scaling(model, scale, shift)
    return bool(find_input_layers(model))


def check_statistics_are_attached(model: Model) -> None:
    """Raise a `ValueError` for a model that was trained under `VecNormalize`, and was loaded without it."""
    if get_training_observations(model).proves_normalization and model.get_vec_normalize_env() is None:
        raise ValueError(
            "this model was trained under VecNormalize, whose statistics are not in its file: load it with "
            "VecNormalize.load(statistics_path, envs) as the env, or with VecNormalize(envs, norm_obs=False) if only "
            "its rewards were normalized"
        )


def check_model_has_normalizer(model: Model, env: Env | VecEnv) -> None:
    """Raise a `ValueError` if `env` normalizes but the model's own env, which supplies the statistics, does not."""
    if isinstance(env, VecEnv):
        vec_normalize = unwrap_vec_normalize(env)
        normalizes = vec_normalize is not None and vec_normalize.norm_obs
    else:
        normalizes = find_outermost_layer(env, NormalizeObservation) is not None
    if normalizes and not find_normalizers(model):
        raise ValueError(
            "the env normalizes observations, but the model's own env does not: "
            "call model.set_env(env), or load(path, env)"
        )
