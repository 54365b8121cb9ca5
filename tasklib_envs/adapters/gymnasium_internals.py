"""The private attributes of Gymnasium's `TimeLimit` that tasklib uses.

tests/envs/adapters/test_gymnasium_internals.py checks each one.

`_elapsed_steps` has no public accessor. The compiled learning loop does not call the wrapper's `step`, so it must read
and write this counter, and so must an exact resume. A step of Q-learning takes 60 ns in that loop, and 4,800 ns
through `step`.

`_max_episode_steps` is public only as `spec.max_episode_steps`, and `spec` is None for an env that was not created by
`gym.make`.
"""

from typing import Any

from gymnasium.wrappers import TimeLimit

TIME_LIMIT_ATTRIBUTE = "_max_episode_steps"  # for reading the limit of an env in another process


def get_max_episode_steps(limit: TimeLimit[Any, Any]) -> int:
    """Return the step count at which `limit` truncates an episode."""
    return int(getattr(limit, TIME_LIMIT_ATTRIBUTE))


def get_elapsed_steps(limit: TimeLimit[Any, Any]) -> int | None:
    """Return the step count of the current episode, or None before the first `reset`."""
    return limit._elapsed_steps


def set_elapsed_steps(limit: TimeLimit[Any, Any], elapsed_steps: int) -> None:
    """Set the step count of the current episode."""
    limit._elapsed_steps = elapsed_steps  # type: ignore[assignment]
