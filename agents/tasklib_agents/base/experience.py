"""The keys of a state dict that describe the task: its spaces and the observed transitions."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from tasklib_agents.base.encoding import StateEncoder
from tasklib_envs.adapters.wrapper_inspection import get_episode_limit
from tasklib_envs.arrays import Array
from tasklib_envs.evaluation.time_limits import TimeLimitEstimator
from tasklib_similarity.data.spaces import StateSpace
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.storage import to_json_value
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.task_map import DEFAULT_TASK_MAP, TaskMap
from tasklib_similarity.data.transitions import Transitions

_NO_TIME_LIMIT = -1  # the `max_episode_steps` with which `gym.make` adds no time limit


def describe_space(encoder: StateEncoder, n_actions: int) -> dict[str, Any]:
    return {"shape": list(encoder.shape), "actions": n_actions} | ({"sparse": True} if encoder.sparse else {})


def describe_states(encoder: StateEncoder, n_actions: int) -> dict[str, Any]:
    """Return the state dict's keys that define the states and actions of its tables."""
    return {
        "space": describe_space(encoder, n_actions),
        "feature_space": {name: list(values) for name, values in asdict(encoder.feature_space).items()},
        "feature_offsets": encoder.feature_offsets.tolist(),
        "row_order": None if encoder.row_order is None else list(encoder.row_order),
    }


def build_state_space(encoder: StateEncoder, n_actions: int) -> StateSpace:
    """Return the state space of the rows that `encoder` currently has."""
    return StateSpace(describe_states(encoder, n_actions), partial(encoder.decode_features, np.arange(encoder.n_rows)))


def build_space_for_sources(
    encoder: StateEncoder, n_actions: int, sources: Iterable[TabularData], mapping: TaskMap = DEFAULT_TASK_MAP
) -> StateSpace:
    """Return the state space, after adding the states of `sources` to a sparse `encoder`."""
    if encoder.sparse:
        space = build_state_space(encoder, n_actions)
        for source in sources:
            encoder.encode_features(mapping.list_source_states(space, source.space), create=True)
    return build_state_space(encoder, n_actions)


def describe_experience(
    env: gym.Env[Any, Any],
    encoder: StateEncoder,
    n_actions: int,
    observed: Transitions,
    start_counts: Array,
    action_mask: Array,
    time_limits: TimeLimitEstimator,
) -> dict[str, Any]:
    """Return the state dict's keys for the transitions, start counts, masks, spaces and time limit."""
    n_rows, pairs = encoder.n_rows, observed.compute_pair_indices(n_actions)
    visit_counts = np.bincount(pairs, observed.counts, n_rows * n_actions).reshape(n_rows, n_actions)
    reward_sums = np.bincount(pairs, observed.rewards * observed.counts, n_rows * n_actions).reshape(n_rows, n_actions)
    is_visited = np.full(n_rows, True) if encoder.sparse else find_visited_states(observed, start_counts[:n_rows])
    features = np.full((n_rows, len(encoder.feature_space.sizes)), -1, np.int64 if encoder.sparse else np.int32)
    features[is_visited] = encoder.decode_features(np.flatnonzero(is_visited))
    return {
        "r": reward_sums / np.maximum(visit_counts, 1),
        "visits": visit_counts.astype(np.int64),
        **observed.state_dict(),
        "starts": start_counts[:n_rows].copy(),
        **({"action_mask": action_mask[:n_rows].copy()} if len(action_mask) else {}),
        "features": features,
        **describe_states(encoder, n_actions),
        "task": describe_task(env),
        **describe_time_limit(time_limits),
        "steps": int(observed.counts.sum()),
    }


def describe_time_limit(time_limits: TimeLimitEstimator) -> dict[str, Any]:
    """Return "episode_limit", and "episode_limit_observed" if only the env's own truncations have shown it."""
    limit = time_limits.limit
    return {"episode_limit": limit} | ({} if limit == time_limits.declared_limit else {"episode_limit_observed": True})


def restore_time_limit(time_limits: TimeLimitEstimator, state: StateDict) -> None:
    """Add the evidence of an observed time limit in `state` to `time_limits`."""
    if state.get("episode_limit_observed"):
        time_limits.add_episode(state["episode_limit"], truncated=True)


def find_visited_states(observed: Transitions, start_counts: Array) -> Array:
    is_visited: Array = start_counts > 0
    is_visited[observed.state] = is_visited[observed.next_state] = True
    return is_visited


def describe_task(env: gym.Env[Any, Any]) -> dict[str, Any] | None:
    """Return the env's id and `gym.make` parameters, or None if it has no spec or they are not JSON data."""
    spec = env.unwrapped.spec
    if spec is None:
        return None
    params = {name: value for name, value in spec.kwargs.items() if name != "render_mode"}
    params["max_episode_steps"] = get_episode_limit(env, default=_NO_TIME_LIMIT)
    try:
        return {"id": spec.id, "params": json.loads(json.dumps(params, default=to_json_value))}
    except TypeError:
        return None
