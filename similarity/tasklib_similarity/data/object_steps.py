"""The steps of one task, as an object model stores them in a state dict."""

from typing import NamedTuple, Self

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.state_dicts import StateDict, require_key


class ObjectSteps(NamedTuple):
    """The distinct transitions of a grid task, one a row, in egocentric coordinates.

    Attributes:
        triggers: `[n, 4]`, the action, and for a step that continues a slide its direction and its length so far.
        motions: `[n, 3]`, the translation and the rotation.
        before: `[n, n_slots, n_channels]`, the carried object and the cells around the agent before the step.
        after: the same after the step.
        counts: `[n]`, the visit counts.
    """

    triggers: Array
    motions: Array
    before: Array
    after: Array
    counts: Array

    def select_rows(self, rows: Array) -> ObjectSteps:
        return ObjectSteps(*(column[rows] for column in self))

    def state_dict(self, prefix: str) -> dict[str, Array]:
        return {f"{prefix}.{name}": array for name, array in self._asdict().items()}

    @classmethod
    def from_state_dict(cls, state: StateDict, prefix: str) -> Self:
        steps = cls(*(np.asarray(require_key(state, f"{prefix}.{name}"), np.int64) for name in cls._fields))
        row_count, view_shape = steps.counts.size, steps.before.shape[1:]
        expected_shapes = [
            (row_count, 4),
            (row_count, 3),
            (row_count, *view_shape),
            (row_count, *view_shape),
            (row_count,),
        ]
        if [array.shape for array in steps] != expected_shapes or len(view_shape) != 2 or (steps.counts < 1).any():
            raise ValueError(f"the arrays of {prefix!r} must have one row and a positive count for each step")
        return steps
