"""Matching the columns of a CSV file to the arguments of `from_log`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import gymnasium as gym

EXAMPLE_HEADER = "obs_0,obs_1,action,reward,next_obs_0,next_obs_1,terminated,truncated"
_OBSERVATION_PREFIXES = ("observations", "observation", "obs", "states", "state")
_ACTION_PREFIXES = ("actions", "action")
_SCALAR_NAMES = {
    "rewards": ("reward", "rewards"),
    "terminated": ("terminated", "termination", "terminations", "terminal", "terminals", "terminateds"),
    "truncated": ("truncated", "truncation", "truncations", "truncateds", "timeout", "timeouts", "timelimit_truncated"),
    "done": ("done", "dones"),
}


def normalize_name(name: str) -> str:
    """Return the name in lower case, with one underscore between words and before a final number."""
    words = re.sub(r"[\W_]+", "_", name.lower()).strip("_")
    return re.sub(r"^next(?=[a-z])", "next_", re.sub(r"(?<=[a-z])(?=\d+$)", "_", words))


def is_header(cells: Sequence[str]) -> bool:
    """Return whether the cells name at least two kinds of columns."""
    kinds = {name.partition("_")[0] for name in map(normalize_name, cells)}
    known_kinds = {*_OBSERVATION_PREFIXES, *_ACTION_PREFIXES, "next", *sum(_SCALAR_NAMES.values(), ())}
    return len(kinds & known_kinds) >= 2


def find_columns(
    header: list[str],
    observation_space: gym.Space[Any],
    observation_columns: Sequence[str] | None,
    action_columns: Sequence[str] | None,
) -> dict[str, list[int]]:
    """Return the column indices of each argument of `from_log`, and of "done", that the header has.

    Args:
        header: the column names.
        observation_space: a Dict's keys may name the observation's columns.
        observation_columns, action_columns: the names in the order of the task's values, for unnumbered columns.

    Raises:
        ValueError: a column is missing or duplicated, or the order of the columns is unknown.
    """
    names = [normalize_name(name) for name in header]
    if observation_columns is None:
        observations = _find_observation_columns(names, observation_space)
    else:
        observations = [normalize_name(name) for name in observation_columns]
    actions = _find_action_columns(names) if action_columns is None else list(map(normalize_name, action_columns))
    columns = {
        "observations": observations,
        "next_observations": [_find_next_column(names, name) or f"next_{name}" for name in observations],
        "actions": actions,
    }
    for argument, synonyms in _SCALAR_NAMES.items():
        if len(matches := sorted(set(names) & set(synonyms))) > 1:
            raise ValueError(f"it has several columns for {argument}: {', '.join(matches)}")
        if matches:
            columns[argument] = matches
    _check_scalar_columns(columns)
    for name in (name for group in columns.values() for name in group):
        if names.count(name) != 1:
            raise ValueError(f"it has the column {name} twice" if name in names else f"it has no column {name}")
    return {argument: [names.index(name) for name in group] for argument, group in columns.items()}


def _check_scalar_columns(columns: dict[str, list[str]]) -> None:
    if "done" in columns and not {"terminated", "truncated"} & columns.keys():
        raise ValueError(
            '"done" may include time limits: add a column truncated, or rename it to terminated if it excludes them'
        )
    for argument in ("rewards", "terminated"):
        if argument not in columns and (argument == "rewards" or "done" not in columns):
            raise ValueError(f"it has no column for {argument}. Name the columns as in: {EXAMPLE_HEADER}")


def _find_next_column(names: list[str], name: str) -> str | None:
    prefix, separator, suffix = name.partition("_")
    candidates = f"next_{name}", f"new_{name}", f"{name}_next", f"{prefix}_next{separator}{suffix}"
    synonyms = [f"next_{synonym}{separator}{suffix}" for synonym in _OBSERVATION_PREFIXES]
    unclaimed_synonyms = [synonym for synonym in synonyms if synonym.removeprefix("next_") not in names]
    return next((candidate for candidate in (*candidates, *unclaimed_synonyms) if candidate in names), None)


def _group_by_prefix(names: list[str], prefixes: Sequence[str]) -> dict[str, dict[str, str]]:
    """Return the column names by their prefix and suffix."""
    groups: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        prefix, _, suffix = name.partition("_")
        if prefix in prefixes and "next" not in suffix.split("_"):
            groups[prefix][suffix] = name
    return groups


def _select_ordered_columns(group: dict[str, str]) -> list[str]:
    """Return the numbered columns in order, or else the one with no suffix. Others, such as obs_time, are ignored."""
    numbers = sorted((suffix for suffix in group if suffix.isdecimal()), key=int)
    if numbers and int(numbers[-1]) - min(int(numbers[0]), 1) + 1 != len(numbers):
        raise ValueError(f"the columns {', '.join(group[number] for number in numbers)} are not numbered consecutively")
    return [group[suffix] for suffix in numbers or [""] if suffix in group]


def _find_observation_columns(names: list[str], space: gym.Space[Any]) -> list[str]:
    groups = _group_by_prefix(names, _OBSERVATION_PREFIXES).values()
    paired_groups = [group for group in groups if any(_find_next_column(names, name) for name in group.values())]
    if ordered := [columns for group in paired_groups or groups if (columns := _select_ordered_columns(group))]:
        if len(ordered) > 1:
            raise ValueError(
                f"both {ordered[0][0]} and {ordered[1][0]} may be observations: pass --observation-columns"
            )
        return ordered[0]
    paired = [name for name in names if _find_next_column(names, name) and not name.startswith("next_")]
    if isinstance(space, gym.spaces.Dict):
        by_key = {name.partition("_")[2]: name for name in paired} | {name: name for name in paired}
        if all(normalize_name(key) in by_key for key in space):
            return [by_key[normalize_name(key)] for key in space]
    return _check_order_is_known(paired, "observation")


def _find_action_columns(names: list[str]) -> list[str]:
    groups = _group_by_prefix(names, _ACTION_PREFIXES).values()
    if ordered := [columns for group in groups if (columns := _select_ordered_columns(group))]:
        if len(ordered) > 1:
            raise ValueError(f"both {ordered[0][0]} and {ordered[1][0]} may be actions: pass --action-columns")
        return ordered[0]
    return _check_order_is_known([name for group in groups for name in group.values()], "action")


def _check_order_is_known(names: list[str], kind: str) -> list[str]:
    if not names:
        raise ValueError(f"it has no column for {kind}s. Name the columns as in: {EXAMPLE_HEADER}")
    if len(names) > 1:
        raise ValueError(
            f"the order of the columns {', '.join(names)} in the task's {kind} is unknown. "
            f"Number them from 0, or list them in that order: --{kind}-columns {','.join(names)}"
        )
    return names
