"""An agent's hyperparameters, as a frozen dataclass that validates its values."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from tasklib_envs import validators

DEFAULT_EPSILON = 0.3


def declare_setting[T](default: T, check: Callable[..., object], *limits: float, optional: bool = False) -> T:
    """Return a dataclass field that `check(name, value, *limits)` validates, unless it is `optional` and None."""
    return field(default=default, metadata={"check": check, "limits": limits, "optional": optional})


@dataclass(frozen=True, kw_only=True)
class Settings(Mapping[str, Any]):
    """The settings of every tabular agent. As a mapping, it is the JSON data that a state dict stores.

    Attributes:
        gamma: the discount factor.
        epsilon: the probability of a random action. None means 0.3.
        undeclared: the settings that a subclass names only in its constructor.
    """

    gamma: float = declare_setting(0.99, validators.check_probability)
    epsilon: float | None = declare_setting(None, validators.check_probability, optional=True)
    undeclared: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)

    def __post_init__(self) -> None:
        for declared in fields(self):
            value, metadata = getattr(self, declared.name), declared.metadata
            if "check" in metadata and not (value is None and metadata["optional"]):
                object.__setattr__(self, declared.name, metadata["check"](declared.name, value, *metadata["limits"]))

    @classmethod
    def list_declared_names(cls) -> list[str]:
        return [declared.name for declared in fields(cls) if declared.name != "undeclared"]

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any], agent_name: str, extra_names: Collection[str]) -> Self:
        """Validate `keywords`. Raise a `TypeError` for one that is neither a field nor in `extra_names`."""
        declared = {name: keywords[name] for name in cls.list_declared_names() if name in keywords}
        undeclared = {name: value for name, value in keywords.items() if name not in declared}
        if unknown_names := undeclared.keys() - extra_names:
            declared_names = ", ".join(cls.list_declared_names())
            raise TypeError(
                f"{agent_name} has no setting {min(unknown_names)!r}. Its settings include {declared_names}"
            )
        return cls(**declared, undeclared=undeclared)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name) if name in self.list_declared_names() else self.undeclared[name]

    def __iter__(self) -> Iterator[str]:
        return iter([*self.list_declared_names(), *self.undeclared])

    def __len__(self) -> int:
        return len(self.list_declared_names()) + len(self.undeclared)


@dataclass(frozen=True, kw_only=True)
class LearnerSettings(Settings):
    """The settings of an agent that updates its Q-table incrementally.

    Attributes:
        initial_q: the initial action value. A high value gives optimistic exploration.
    """

    initial_q: float | None = declare_setting(0.0, validators.check_number, optional=True)


def list_constructor_parameters(agent_type: type) -> set[str]:
    """Return the named parameters of the constructors of `agent_type` and its base classes."""
    constructors = [vars(base)["__init__"] for base in agent_type.__mro__ if "__init__" in vars(base)]
    return {
        parameter.name
        for constructor in constructors
        for parameter in inspect.signature(constructor).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
