"""Depth limits for nested input, which would otherwise cause a RecursionError far from its source."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

MAX_SETTINGS_DEPTH = 32
MAX_RESULTS_DEPTH = 100  # A results file holds settings, some levels down.


class NestingError(ValueError):
    """An input has more levels of nesting than allowed."""

    @classmethod
    def from_input_name(cls, name: str, max_depth: int = MAX_SETTINGS_DEPTH) -> NestingError:
        return cls(f"{name} is nested too deeply: the maximum depth is {max_depth} levels")


def get_items(value: object) -> Iterable[object]:
    """Return the values of a mapping or the items of a list. Other values have none."""
    if isinstance(value, Mapping):
        return value.values()
    return value if isinstance(value, list | tuple) else ()


def check_depth(
    name: str,
    value: object,
    max_depth: int = MAX_SETTINGS_DEPTH,
    get_children: Callable[[Any], Iterable[object]] = get_items,
) -> None:
    """Raise a `NestingError` if `value` has more than `max_depth` levels of children."""
    level = [value]
    for _ in range(max_depth + 1):
        level = list({id(child): child for parent in level for child in get_children(parent)}.values())
    if level:
        raise NestingError.from_input_name(name, max_depth)
