"""Detecting the kind of a task. No other module inspects a state dict or a space for this purpose."""

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

from gymnasium import Env, spaces

from tasklib_envs import TabularEnv

OBJECTS_KEY = "objects"  # only the state dict of an object agent has it


class TaskKind(Enum):
    """How a task's transitions are stored and modelled.

    Attributes:
        TABULAR: finite observations, stored as transition counts.
        CONTINUOUS: float Box observations, stored as a sample of steps.
        OBJECTS: grid observations, stored as changes to the cells around the agent.
    """

    TABULAR = "tabular"
    CONTINUOUS = "continuous"
    OBJECTS = "objects"


def detect_state_kind(state: Mapping[str, Any]) -> TaskKind:
    """Return the kind of task that the state dict `state` holds."""
    if not isinstance(state, Mapping):
        return TaskKind.TABULAR  # `TaskData` reports the type error
    if OBJECTS_KEY in state:
        return TaskKind.OBJECTS
    return TaskKind.CONTINUOUS if is_continuous_space(state.get("space")) else TaskKind.TABULAR


def is_continuous_space(description: object) -> bool:
    """Return whether `description`, the "space" of a state dict, has float Box observations."""
    return isinstance(description, Mapping) and bool(description.get("continuous"))


def detect_env_kind(env: object, source_states: Iterable[Mapping[str, Any]] = ()) -> TaskKind:
    """Return the kind of task that `env` is.

    tasklib's grid envs are never continuous, whatever their observation type. A grid observation without a mission
    text is also finite, so it counts as tabular unless one of `source_states` is an object agent's.
    """
    if not isinstance(env, Env):
        return TaskKind.TABULAR
    space = env.observation_space
    if isinstance(space, spaces.Dict) and (has_egocentric_view(space) or has_full_map(space)):
        has_object_source = any(detect_state_kind(state) is TaskKind.OBJECTS for state in source_states)
        return TaskKind.OBJECTS if has_object_source or "mission" in space.spaces else TaskKind.TABULAR
    is_float_box = isinstance(space, spaces.Box) and space.low.dtype.kind == "f"
    return TaskKind.CONTINUOUS if is_float_box and not isinstance(env.unwrapped, TabularEnv) else TaskKind.TABULAR


def has_full_map(space: spaces.Space[Any]) -> bool:
    """Return whether `space` has the keys of tasklib's `observation="grid"`."""
    return isinstance(space, spaces.Dict) and {"cells", "position"} <= space.spaces.keys()


def has_egocentric_view(space: spaces.Space[Any]) -> bool:
    """Return whether `space` has the keys of MiniGrid's observation."""
    return isinstance(space, spaces.Dict) and {"image", "direction"} <= space.spaces.keys()
