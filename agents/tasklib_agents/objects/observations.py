"""Validation of the two supported observation spaces: an egocentric view, and a full map."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from tasklib_agents.objects.assumptions import check_wrappers
from tasklib_agents.objects.geometry import ABSENT, EIGHTHS, Cell
from tasklib_envs.aliases import Env
from tasklib_similarity.data.task_kind import has_egocentric_view, has_full_map

type Observation = Mapping[str, Any]

_VIEW_HEADINGS = 4
_MIN_VIEW_SIZE = 3
_SUPPORTED_OBSERVATIONS = (
    'a Dict observation with "image" and "direction", as MiniGrid gives, or with "cells" and "position", '
    'as our grids give with observation="grid"'
)


@dataclass(frozen=True)
class ObjectInterface:
    """The sizes of a task's spaces. Tasks with equal interfaces can share a model.

    Equality ignores `n_actions`, since some MiniGrid tasks lack the last actions of others.
    """

    n_channels: int
    n_headings: int
    n_actions: int = field(compare=False)

    @classmethod
    def from_dict(cls, data: Mapping[str, int]) -> Self:
        return cls(data["channels"], data["headings"], data["actions"])

    def to_dict(self) -> dict[str, int]:
        return {"channels": self.n_channels, "headings": self.n_headings, "actions": self.n_actions}

    def __str__(self) -> str:
        return f"{self.n_channels} channels and {self.n_headings} headings"

    @property
    def absent_cell(self) -> Cell:
        return (ABSENT,) * self.n_channels


def detect_interface(env: Env) -> ObjectInterface:
    """Return the interface of `env`, or raise a `TypeError` or `ValueError` that names the unsupported space."""
    space, actions = env.observation_space, env.action_space
    if not isinstance(actions, spaces.Discrete):
        raise TypeError(f"ObjectAgent needs Discrete actions, not {actions}")
    if not isinstance(space, spaces.Dict) or not (has_full_map(space) or has_egocentric_view(space)):
        actual = f"a Dict of {', '.join(space.spaces)}" if isinstance(space, spaces.Dict) else type(space).__name__
        raise TypeError(
            f"ObjectAgent needs {_SUPPORTED_OBSERVATIONS}, not {actual}. "
            "Remove any wrapper that drops those keys or flattens them"
        )
    if not has_full_map(space):
        check_wrappers(env)
    n_channels, n_headings = _check_full_map(space) if has_full_map(space) else _check_view(space)
    return ObjectInterface(n_channels, n_headings, int(actions.n))


def is_batch(observation: Observation, space: Any) -> bool:
    """Return whether `observation` is a batch from `space`. A map may have any width and height.

    Raises:
        ValueError: `observation` is neither one observation nor a batch.
    """
    key = "cells" if has_full_map(space) else "image"
    shape: tuple[int, ...] = np.shape(observation.get(key, ())) if isinstance(observation, Mapping) else ()
    expected = space[key].shape
    if len(shape) - len(expected) not in (0, 1) or shape[-1] != expected[-1]:
        raise ValueError(f'predict needs a Dict observation with "{key}" of a shape like {expected}, not {shape}')
    return len(shape) > len(expected)


def split_batch(batch: Observation) -> list[Observation]:
    return [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]


def _check_view(space: spaces.Dict) -> tuple[int, int]:
    width, depth, n_channels = _get_integer_shape(space, "image", "width", "depth", "channels")
    if width != depth or width % 2 == 0 or width < _MIN_VIEW_SIZE:
        raise ValueError(
            f'"image" must be a square view of cells with an odd side, such as 7×7, not {width}×{depth}: '
            "ObjectAgent cannot read pixels, or a map from above"
        )
    if space["direction"] != spaces.Discrete(_VIEW_HEADINGS):
        raise ValueError(f'"direction" must be Discrete({_VIEW_HEADINGS}), not {space["direction"]}')
    return n_channels, _VIEW_HEADINGS


def _check_full_map(space: spaces.Dict) -> tuple[int, int]:
    *_, n_channels = _get_integer_shape(space, "cells", "height", "width", "channels")
    if _get_integer_shape(space, "position", "2") != (2,):
        raise ValueError(f'"position" must be x and y, not {space["position"]}')
    if "carrying" in space.spaces and _get_integer_shape(space, "carrying", "channels") != (n_channels,):
        raise ValueError(f'"carrying" must have the {n_channels} channels of "cells", not {space["carrying"].shape}')
    heading = space.spaces.get("heading", spaces.Discrete(1))
    if not isinstance(heading, spaces.Discrete) or EIGHTHS % heading.n:
        raise ValueError(f'"heading" must be Discrete with 2, 4 or 8 values, not {heading}')
    return n_channels, int(heading.n)


def _get_integer_shape(space: spaces.Dict, key: str, *axes: str) -> tuple[int, ...]:
    part = space[key]
    if part.shape is None or len(part.shape) != len(axes) or not np.issubdtype(part.dtype, np.integer):
        raise TypeError(f'"{key}" must hold integers of shape [{", ".join(axes)}], not {part}')
    return part.shape
