"""Detection of envs that have supported spaces, but violate the assumptions of the object model."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from tasklib_agents.objects.experience import TaskExperience
from tasklib_agents.objects.geometry import EIGHTHS, TYPE
from tasklib_envs.adapters.wrapper_inspection import list_layers
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array

_MAP_FROM_ABOVE = (
    'ObjectAgent reads "image" as the agent\'s own view, but it is the whole map from above. '
    'Remove the wrapper that makes it so, or give the map as "cells" with a "position"'
)
_PIXELS = (
    'ObjectAgent reads "image" as one code for each cell, but it holds RGB pixels. Remove the wrapper that renders it'
)
_ABSOLUTE_ACTIONS = (
    "ObjectAgent learns actions relative to its heading, but these actions each set an absolute heading. "
    'Use actions that turn and move forward, or give a whole map with no "heading"'
)
_DENSE_REWARD = (
    "ObjectAgent plans for sparse rewarded events, but every step has a positive reward, as with an exploration bonus. "
    "Remove any bonus wrapper, such as ActionBonus or PositionBonus: the agent explores without one"
)
# These are refused before any step, so that `predict` is covered too.
_VIOLATION_BY_WRAPPER = {
    "MoveActionWrapper": _ABSOLUTE_ACTIONS,
    "FullyObsWrapper": _MAP_FROM_ABOVE,
    "SymbolicObsWrapper": _MAP_FROM_ABOVE,
    "RGBImgObsWrapper": _PIXELS,
    "RGBImgPartialObsWrapper": _PIXELS,
}

_MIN_TURNS = 20  # turns in which the image does not rotate
_MIN_REWARDED_STEPS = 20
_MIN_HEADINGS = 3  # from which an absolute action has led to the same heading
_MIN_ABSOLUTE_ACTIONS = 2  # a single one may be a teleport to a fixed pose
_MIN_PIXEL_SIDE, _MIN_GREY_LEVEL = 9, 32
_QUARTER_TURN, _HALF_TURN = EIGHTHS // 4, EIGHTHS // 2


def check_wrappers(env: Env) -> None:
    """Raise TypeError if an env with a partial view has one of MiniGrid's unsupported wrappers, or a subclass."""
    for layer in list_layers(env):
        for name in (base.__name__ for base in type(layer).__mro__):
            if name in _VIOLATION_BY_WRAPPER:
                raise TypeError(f"the env has the wrapper {name}: {_VIOLATION_BY_WRAPPER[name]}")


def check_not_pixels(image: Array) -> None:
    """Raise ValueError for a rendered frame, in which most pixels that are not black are grey."""
    if image.shape[-1] == 3 and len(image) >= _MIN_PIXEL_SIDE:
        pixels = image[image.any(axis=-1)]
        is_grey = (pixels == pixels[:, :1]).all(axis=-1) & (pixels[:, 0] >= _MIN_GREY_LEVEL)
        if 2 * is_grey.sum() > len(pixels):
            raise ValueError(_PIXELS)


class AssumptionMonitor:
    """Detects violations from a task's steps, whichever wrapper or env causes them."""

    def __init__(self, task: TaskExperience, has_view: bool) -> None:
        self._task = task
        self._headings_by_action: defaultdict[int, set[tuple[int, int]]] = defaultdict(set)  # before and after
        self._may_be_map_from_above, self._turn_count = has_view, 0
        self._image: Array = np.empty(0)

    def record_reset(self, observation: Mapping[str, Any]) -> None:
        if self._may_be_map_from_above:
            self._image = np.array(observation["image"])

    def record_step(self, action: int, heading: int, next_heading: int, observation: Mapping[str, Any]) -> None:
        """Record one step. `heading` and `next_heading` are in eighths of a turn, clockwise."""
        self._headings_by_action[action].add((heading, next_heading))
        if self._may_be_map_from_above:
            image, self._image = self._image, np.array(observation["image"])
            if turn := (next_heading - heading) % EIGHTHS:
                self._turn_count += 1
                static_mismatch = (image != self._image).any(axis=-1).mean()
                self._may_be_map_from_above = static_mismatch < _compute_rotation_mismatch(image, self._image, turn)

    def find_violation(self) -> str | None:
        """Return the message for an assumption that the steps so far contradict, if there is one."""
        if self._may_be_map_from_above and self._turn_count >= _MIN_TURNS:
            return _MAP_FROM_ABOVE
        if sum(map(_is_absolute, self._headings_by_action.values())) >= _MIN_ABSOLUTE_ACTIONS:
            return _ABSOLUTE_ACTIONS
        return _DENSE_REWARD if self._has_dense_reward() else None

    def _has_dense_reward(self) -> bool:
        """Return whether every step is rewarded, ignoring edits and terminations, which may be goals such as coins."""
        step_count = 0
        for event, statistics in self._task.event_rewards.items():
            if not (event.edits or statistics.termination_count):
                if statistics.positive_count < statistics.count:
                    return False
                step_count += statistics.count
        return step_count >= _MIN_REWARDED_STEPS


def _is_absolute(headings: set[tuple[int, int]]) -> bool:
    """Return whether all `(before, after)` headings end alike and include a reversal, which a slip cannot cause."""
    is_reversal = any((after - before) % EIGHTHS == _HALF_TURN for before, after in headings)
    return len(headings) >= _MIN_HEADINGS and is_reversal and len({after for _, after in headings}) == 1


def _compute_rotation_mismatch(image: Array, next_image: Array, turn: int) -> float:
    """Return the fraction of cells visible in both views that differ, assuming a rotation in place by `turn`."""
    view_size = len(image)
    padding = [(view_size // 2, view_size // 2), (0, view_size - 1), (0, 0)]  # centres the agent
    before, after = np.pad(image, padding), np.rot90(np.pad(next_image, padding), turn // _QUARTER_TURN)
    is_visible = (before[..., TYPE] != 0) & (after[..., TYPE] != 0)
    return float((before != after).any(axis=-1)[is_visible].sum() / max(is_visible.sum(), 1))
