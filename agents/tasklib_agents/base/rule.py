"""The protocol of a learning rule, and generic access to a rule's arrays."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from tasklib_agents.base.stored_names import get_stored_name
from tasklib_envs.arrays import Array
from tasklib_similarity.data.graph import TransitionGraph
from tasklib_similarity.data.state_dicts import require_key


class Rule(Protocol):
    """A `@record` NamedTuple whose arrays hold the learned state, and whose scalars are hyperparameters.

    An array with one row for each transition must be named `edges`. A record whose arrays hold indices has a method
    `_is_valid`, which checks their bounds after a load.
    """

    @property
    def q(self) -> Array: ...

    def act(self, state: int) -> int: ...

    def update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool, truncated: bool
    ) -> bool:
        """Learn from one transition. Return True to have the agent's `revise` called before the next step."""


def iterate_records(record: Any) -> Iterator[Any]:
    """Yield `record` and, recursively, the records nested in it."""
    yield record
    for value in record:
        if isinstance(value, tuple):
            yield from iterate_records(value)


def list_graphs(record: Any) -> list[TransitionGraph]:
    return [nested for nested in iterate_records(record) if isinstance(nested, TransitionGraph)]


def iterate_arrays(record: Any, prefix: str) -> Iterator[tuple[str, Array]]:
    """Yield a view of each array of `record` with its checkpoint key. A structured array is split into its fields."""
    for name, value in zip(record._fields, record, strict=True):
        key = f"{prefix}.{get_stored_name(record, name)}"
        if isinstance(value, tuple):
            yield from iterate_arrays(value, key)
        elif isinstance(value, np.ndarray):
            if value.dtype.names is None:
                yield key, value
            for field in value.dtype.names or ():
                yield f"{key}.{get_stored_name(record, f'{name}.{field}')}", value[field]


def restore_arrays(record: Any, prefix: str, saved: Mapping[str, Any]) -> None:
    """Copy the `saved` arrays into the leading rows of the arrays of a newly allocated `record`."""
    for name, array in iterate_arrays(record, prefix):
        values = np.asarray(require_key(saved, name))[: len(array)]
        if values.shape[1:] != array.shape[1:]:
            raise ValueError(f"{name!r} has shape {values.shape}, but the expected shape is {array.shape}")
        array[: len(values)] = values
