"""The table of all built-in suites."""

from collections.abc import Callable

from tasklib_envs import validators
from tasklib_envs.suites import grid_suites, physics, transformed_suites
from tasklib_envs.suites.task import Suite

SUITES: dict[str, Callable[..., Suite]] = grid_suites.SUITES | transformed_suites.SUITES | physics.SUITES


def suite(name: str, **options: object) -> Suite:
    """Build a named suite of tasks.

    Args:
        name: a key of `SUITES`.
        **options: keyword arguments of that suite's builder, such as the `size` of a grid suite.

    Returns:
        The suite's library tasks and held-out targets.

    Raises:
        TypeError: an option is unknown or has the wrong type.
        ValueError: `name` is unknown, or an option is out of range.
    """
    return validators.resolve_choice("suite", name, SUITES)(**options)
