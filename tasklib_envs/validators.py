"""Parameter validation. Each function returns a plain Python value, or raises an error that names the parameter."""

import math
import numbers
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np


def check_integer(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> int:
    """Return `value` as an int in `[low, high]`. Booleans are rejected."""
    if isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    try:
        integer = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    _check_range(name, integer, low, high)
    return integer


def check_number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `value` as a finite float in `[low, high]`. Booleans are rejected."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    _check_range(name, float(value), low, high)
    return float(value)


def check_probability(name: str, value: object) -> float:
    return check_number(name, value, 0, 1)


def check_integer_tuple(name: str, value: object, field_names: str) -> tuple[int, ...]:
    """Return `value` as a tuple with one int for each of the comma-separated `field_names`, such as "x, y"."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise TypeError(f"{name} must be ({field_names}), not {value!r}")
    items = tuple(value)
    if len(items) != len(field_names.split(",")):
        raise ValueError(f"{name} must be ({field_names}), not {value!r}")
    return tuple(check_integer(f"each number in {name}", item) for item in items)


def check_integer_tuples(name: str, values: object, field_names: str) -> list[tuple[int, ...]]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list of ({field_names}), not {values!r}")
    return [check_integer_tuple(f"each of {name}", value, field_names) for value in values]


def resolve_choice[T](name: str, key: object, options: Mapping[str, T]) -> T:
    """Return `options[key]`, or raise a ValueError that lists the valid keys."""
    if not isinstance(key, str) or key not in options:
        raise ValueError(f"unknown {name} {key!r}: choose from {', '.join(options)}")
    return options[key]


def _check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        valid_range = f"at least {low}" if high == math.inf else f"between {low} and {high}"
        raise ValueError(f"{name} must be {valid_range}, not {value}")
