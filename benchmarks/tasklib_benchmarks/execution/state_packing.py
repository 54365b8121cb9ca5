"""Embedding a state dict in a job's result under prefixed keys, since only top-level arrays can be saved."""

from collections.abc import Mapping

from tasklib_similarity.data.state_dicts import StateDict

_PREFIX = "state."


def pack_state(state: StateDict) -> dict[str, object]:
    """Return the items of `state` with prefixed keys."""
    return {_PREFIX + key: value for key, value in state.items()}


def unpack_state(result: Mapping[str, object]) -> StateDict:
    """Return the state dict that is embedded in `result`, or an empty one."""
    return {key.removeprefix(_PREFIX): value for key, value in result.items() if key.startswith(_PREFIX)}
