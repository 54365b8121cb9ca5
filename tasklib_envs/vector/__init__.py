"""Compiled vector envs, and the entry points that `gym.make_vec` resolves."""

from functools import partial
from pkgutil import resolve_name
from typing import Any

from tasklib_envs import WORLDS, TabularEnv
from tasklib_envs.vector.env import TabularVectorEnv

tabular = partial(TabularVectorEnv, TabularEnv)


def __getattr__(name: str) -> Any:
    """Return the vector entry point of the env class `name`. A serializable spec needs a string entry point."""
    for entry_point in WORLDS.values():
        if entry_point.endswith(f":{name}"):
            return partial(TabularVectorEnv, resolve_name(entry_point))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
