"""Initializing a model from a tabular state dict, by copying its weights or distilling its policy."""

from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from tasklib_agents.base.encoding import StateEncoder, create_encoder
from tasklib_agents.base.experience import build_space_for_sources
from tasklib_agents.datasets.sb3.network import WEIGHTS_PREFIX
from tasklib_agents.datasets.sb3.normalizers import find_normalizers
from tasklib_agents.sb3.distillation import build_targets, distill_policy
from tasklib_agents.sb3.networks import (
    Model,
    compute_action_values,
    has_matching_shapes,
    iterate_batches,
    read_stored_weights,
    update_target_network,
)
from tasklib_agents.sb3.normalization import (
    Scaling,
    convert_scaling,
    fit_scaling,
    initialize_statistics,
    to_normalized_inputs,
)
from tasklib_agents.sb3.state_dicts import check_not_dict_space
from tasklib_agents.sb3.tabular import SAMPLE_KEYS, SCALING_KEYS
from tasklib_envs import greedy_policy
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.core.policies import to_action_probabilities
from tasklib_similarity.data.state_dicts import StateDict, read_table
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.task_map import DEFAULT_TASK_MAP

_TOLERANCE = 1e-4  # of the largest value: above float32 rounding, and below the error of a different network


def initialize_from_tabular(model: Any, env: Env, source: StateDict, rng: np.random.Generator) -> None:
    """Initialize `model` from `source`. `env` is the model's task, with raw observations."""
    if not any(
        key.startswith(WEIGHTS_PREFIX) for key in source
    ):  # a network source keeps its values, so that its actions are preserved
        source = TabularData(source).recompute_q_values(model.gamma).state
    try:
        check_not_dict_space(env.observation_space)
        encoder = create_encoder(env)
    except TypeError:
        # The env has no finite encoding, but copied weights can be checked on the source's stored observations.
        if not _try_copy_weights(model, source, None):
            raise
    else:
        n_actions = int(model.action_space.n)
        source_data = TabularData(source)
        source = DEFAULT_TASK_MAP.map_source(
            build_space_for_sources(encoder, n_actions, [source_data]), source_data
        ).state
        if not _try_copy_weights(model, source, encoder):
            targets = build_targets(source, encoder, n_actions)
            _initialize_normalization(
                model, source, encoder.decode_observations(targets.rows) if find_normalizers(model) else None
            )
            distill_policy(model, targets, encoder.decode_observations, rng)
    update_target_network(model)


def _try_copy_weights(model: Model, source: StateDict, encoder: StateEncoder | None) -> bool:
    """Load the source's weights if they reproduce its values, and return whether they do.

    Equal shapes do not suffice, since activations, feature extractors and normalization may differ.
    """
    weights = read_stored_weights(source)
    if not has_matching_shapes(model, weights):
        return False
    sample = _get_check_sample(source, encoder)
    if "q" in source and (sample is None or not _is_policy_greedy(source)):
        return False
    _initialize_normalization(model, source, None if sample is None else sample[1])
    initial_weights = deepcopy(model.policy.state_dict())
    model.policy.load_state_dict(weights)
    if convert_scaling(model, _read_scaling(source)) and (sample is None or _has_same_values(model, source, *sample)):
        return True
    model.policy.load_state_dict(initial_weights)
    return False


def _get_check_sample(source: StateDict, encoder: StateEncoder | None) -> tuple[Array, Array] | None:
    """Return rows of "q" and their observations, preferring the stored ones, since images differ between tasks."""
    if "q" not in source:
        return None
    if all(key in source for key in SAMPLE_KEYS):
        rows, observations = (np.asarray(source[key]) for key in SAMPLE_KEYS)
        return rows, observations
    if encoder is None:
        return None
    rows = np.arange(len(source["q"]))
    return rows, encoder.decode_observations(
        encoder.encode_features(source["features"], create=True) if encoder.sparse else rows
    )


def _is_policy_greedy(source: StateDict) -> bool:
    if "policy" not in source:
        return True
    q = read_table(source)
    return np.array_equal(greedy_policy(to_action_probabilities(source["policy"], *q.shape)), greedy_policy(q))


def _has_same_values(model: Model, source: StateDict, rows: Array, observations: Array) -> bool:
    if not _accepts_observations(model, observations):
        return False
    expected = read_table(source)[rows]
    actual = np.concatenate(
        [compute_action_values(model, to_normalized_inputs(model, batch)) for batch in iterate_batches(observations)]
    )
    return bool(np.abs(actual - expected).max() <= _TOLERANCE * np.abs(expected).max())


def _accepts_observations(model: Model, observations: Array) -> bool:
    """Return whether `observations` fit the model's space. An image may have its channels on another axis."""
    space = model.observation_space
    if not isinstance(space, gym.spaces.Box):
        return all(space.contains(observation) for observation in observations)
    return sorted(observations.shape[1:]) == sorted(space.shape)


def _read_scaling(source: StateDict) -> Scaling | None:
    if not all(key in source for key in SCALING_KEYS):
        return None
    return Scaling(*(np.asarray(source[key], float) for key in SCALING_KEYS))


def _initialize_normalization(model: Model, source: StateDict, observations: Array | None) -> None:
    """Initialize the model's running statistics from the source's, or else from `observations`."""
    if not find_normalizers(model):
        return
    if (scaling := _read_scaling(source)) is not None:
        initialize_statistics(model, scaling)
    if observations is not None:
        initialize_statistics(model, fit_scaling(observations))
