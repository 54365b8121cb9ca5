"""Grouping and reporting the errors of failed jobs."""

import re
from collections.abc import Iterable, Mapping, Sequence
from textwrap import shorten
from types import MappingProxyType

from tasklib_benchmarks.execution.workers import JobOutcome

_NUMBER_PATTERN = re.compile(r"0x[0-9a-f]+|-?\d+(\.\d+)?(e[-+]?\d+)?")
_MAX_LISTED_NAMES = 3
_MAX_MESSAGE_LENGTH = 400


class JobError(RuntimeError):
    """Required jobs failed. `failures` maps their names to their outcomes."""

    failures: Mapping[str, JobOutcome] = MappingProxyType({})


def classify_error(error: str) -> str:
    """Return `error` with its numbers masked, so that errors that differ only in a seed or an address are equal."""
    return _NUMBER_PATTERN.sub("#", error)


def merge_messages(errors: Sequence[str]) -> str:
    """Return one truncated message for `errors` of one class."""
    message = shorten(errors[0], _MAX_MESSAGE_LENGTH)
    return message if len(set(errors)) == 1 else f"{message} (the numbers vary)"


def abbreviate_names(names: Iterable[object]) -> str:
    unique_names = list(dict.fromkeys(map(str, names)))
    listed_names = ", ".join(unique_names[:_MAX_LISTED_NAMES])
    return (
        listed_names
        if len(unique_names) <= _MAX_LISTED_NAMES
        else f"{listed_names} and {len(unique_names) - _MAX_LISTED_NAMES} more"
    )


def raise_failures(title: str, outcomes: Mapping[str, JobOutcome]) -> None:
    """Raise a `JobError` with one line per class of error, if any of `outcomes` failed."""
    names_by_class: dict[str, list[str]] = {}
    for name, outcome in outcomes.items():
        if outcome.error is not None:
            names_by_class.setdefault(classify_error(outcome.error), []).append(name)
    if not names_by_class:
        return
    lines = [f"{title}: {sum(map(len, names_by_class.values()))} of {len(outcomes)} runs failed"]
    for names in names_by_class.values():
        lines.append(f"  {abbreviate_names(names)}: {merge_messages([str(outcomes[name].error) for name in names])}")
    error = JobError("\n".join(lines))
    error.failures = {name: outcomes[name] for names in names_by_class.values() for name in names}
    for names in names_by_class.values():
        error.add_note(outcomes[names[0]].traceback)
    raise error
