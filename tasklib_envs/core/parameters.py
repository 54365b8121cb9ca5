"""Read-only constructor parameters, which keep an env's task immutable."""

import inspect
from typing import Any

from tasklib_envs.aliases import Env

_UNGUARDED_NAMES = ("self", "render_mode")


class ReadOnlyParameter:
    """A descriptor whose value cannot change once its env's `is_built` is True."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._storage_name = f"_parameter_{name}"  # using `vars(env)` instead would slow every attribute access

    def __get__(self, env: Env, owner: type | None = None) -> Any:
        if env is None:
            return self
        if not hasattr(env, self._storage_name):
            raise AttributeError(f"{type(env).__name__} does not store {self.name}: see its `mdp`, `layout` or `spec`")
        return getattr(env, self._storage_name)

    def __set__(self, env: Any, value: Any) -> None:
        current_value = getattr(env, self._storage_name, None)
        is_unchanged = (
            isinstance(value, int | float) and isinstance(current_value, int | float) and value == current_value
        )
        if env.is_built and not is_unchanged:
            raise make_read_only_error(self.name)
        setattr(env, self._storage_name, value)


def make_read_only_error(name: str) -> AttributeError:
    return AttributeError(
        f"cannot set {name}: task parameters are read-only, so pass the value to gym.make for a new env"
    )


def guard_parameters(env_class: type) -> None:
    """Add a `ReadOnlyParameter` to `env_class` for each parameter of its constructor."""
    for name in inspect.signature(env_class).parameters:
        if name not in _UNGUARDED_NAMES:
            setattr(env_class, name, ReadOnlyParameter(name))


def is_parameter(env_class: type, name: str) -> bool:
    return isinstance(getattr(env_class, name, None), ReadOnlyParameter)
