"""Short figure labels for tasks and agents."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath

_MAX_TICK_LABEL_LENGTH = 14  # If a tick label is longer, the common prefix of all labels is removed.


def shorten_names(names: Iterable[str]) -> dict[str, str]:
    """Map each name to a unique shorter one, without its directories, its file name, or a common prefix."""
    unique_names = list(dict.fromkeys(names))
    for shorten in (_strip_path, _strip_directories):
        short_names = [shorten(name) for name in unique_names]
        if all(short_names) and len(set(short_names)) == len(unique_names):
            return dict(zip(unique_names, short_names, strict=True))
    return dict(zip(unique_names, _strip_common_prefix(unique_names), strict=True))


def make_tick_labels(names: Sequence[str]) -> list[str]:
    """Return the values of `shorten_names`, without their common prefix if they are long."""
    short_names = list(shorten_names(names).values())
    return _strip_common_prefix(short_names) if max(map(len, short_names)) > _MAX_TICK_LABEL_LENGTH else short_names


def _strip_path(name: str) -> str:
    """Convert `agents/mine.py:Greedy(rate=1)` to `Greedy(rate=1)`, and `maps/office.txt` to `office`."""
    head, parenthesis, parameters = _strip_directories(name).partition("(")
    location, colon, attribute = head.rpartition(":")
    if colon and location != "sb3":
        head = attribute
    return re.sub(r"\.(txt|map|csv|tsv|scen)$", "", head, flags=re.IGNORECASE) + parenthesis + parameters


def _strip_directories(name: str) -> str:
    head, parenthesis, parameters = name.partition("(")
    return PurePath(head).name + parenthesis + parameters if "/" in head and " " not in PurePath(head).name else name


def _strip_common_prefix(names: list[str]) -> list[str]:
    prefixes = [names[0][: separator.end()] for separator in re.finditer(r"[-_ (/]", names[0])]
    common_prefixes = [
        prefix for prefix in prefixes if all(name.startswith(prefix) and name != prefix for name in names)
    ]
    if not common_prefixes or len(names) < 2:
        return names
    closing = ")" if "(" in common_prefixes[-1] else ""
    return [name.removeprefix(common_prefixes[-1]).removesuffix(closing) for name in names]
