"""Loading state dicts, and reading their keys and tables with validation."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.task_kind import TaskKind, detect_state_kind, is_continuous_space

type StateDict = Mapping[str, Any]
DEFAULT_GAMMA = 0.99
TRANSITION_KEYS = ("transitions", "transition_counts", "transition_rewards")
# The arrays that define a source's policy, and suffice to screen its dynamics.
SUMMARY_KEYS = ("q", "policy", "usual_next")
MODEL_KEYS = (*SUMMARY_KEYS, "starts", "features", "action_mask", *TRANSITION_KEYS)


class PartialStateDict(dict[str, Any]):
    """A stored state dict of which only some arrays are loaded. `load_full` returns the complete one."""

    def __init__(self, loaded: StateDict, load_full: Callable[[], StateDict]) -> None:
        super().__init__(loaded)
        self.load_full = load_full


def load_full_state(state: StateDict) -> StateDict:
    """Return `state` with all its arrays."""
    return state.load_full() if isinstance(state, PartialStateDict) else state


def require_key(state: StateDict, key: str) -> Any:
    """Return `state[key]`, or raise a `ValueError` that explains why `key` is missing."""
    if not isinstance(state, Mapping):
        raise TypeError(f"expected a state dict, not a {type(state).__name__}: call state_dict() on an agent")
    if key in state:
        return state[key]
    if (kind := detect_state_kind(state)) is TaskKind.OBJECTS:
        raise ValueError(f'the state dict has no {key!r}. It is an ObjectAgent\'s, whose only measure is "effects"')
    if kind is TaskKind.CONTINUOUS and key in ("q", "r", *TRANSITION_KEYS):
        raise ValueError(
            f"the state dict has no table {key!r}. A continuous task supports the measures forecast, p, q and r"
        )
    raise ValueError(f"the state dict has no {key!r}: its keys are {', '.join(map(str, state)) or 'none'}")


def read_table(state: StateDict, key: str = "q", check_finite: bool = True) -> Array:
    """Return the `[n_states, n_actions]` table `state[key]` as float64, without a copy if possible."""
    values = np.ascontiguousarray(require_key(state, key), float)
    if values.ndim != 2 or not values.size:
        raise ValueError(f"{key!r} must be a table of states by actions, but has shape {values.shape}")
    if check_finite and not np.isfinite(values).all():
        row, action = np.argwhere(~np.isfinite(values))[0]
        value_name = "NaN" if np.isnan(values[row, action]) else "infinite"
        raise ValueError(f"the {key!r} table is {value_name} at state {row}, action {action}")
    return values


def get_table_shape(state: StateDict) -> tuple[int, int]:
    """Return `(n_states, n_actions)`."""
    key = next((key for key in ("q", "r", "visits") if key in state), "q")
    shape = np.shape(require_key(state, key))
    if len(shape) != 2:
        raise ValueError(f"{key!r} must be a table of states by actions, but has shape {shape}")
    return shape[0], shape[1]


def describe_space(space: Mapping[str, Any]) -> str:
    """Format the "space" of a state dict for an error message."""
    if is_continuous_space(space):
        action_type = "continuous" if space["box_actions"] else "discrete"
        return f"{space['shape'][0]} continuous observations with {space['actions']} {action_type} actions"
    return f"{'×'.join(map(str, space['shape']))} states with {space['actions']} actions"
