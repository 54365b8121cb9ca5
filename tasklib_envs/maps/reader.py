"""Format detection and parsing of maps."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tasklib_envs.files import PathLike
from tasklib_envs.maps.arrays import parse_array_layout, parse_json, parse_list_layout, read_npy
from tasklib_envs.maps.layout import Layout
from tasklib_envs.maps.legend import Legend, Symbols
from tasklib_envs.maps.lines import enumerate_lines, read_text, strip_invisible_marks
from tasklib_envs.maps.moving_ai import parse_moving_ai, skip_type_line
from tasklib_envs.maps.text import check_text_size, parse_text

_JSON_ROWS_PATTERN = re.compile(r'\s*\[\s*[\["]')
_FILE_NAME_PATTERN = re.compile(r".*\.(txt|csv|tsv|map|json|npy)", re.IGNORECASE)


def read_map(path: PathLike, legend: Legend | None = None) -> Layout:
    """Read a text, CSV, JSON, `.npy` or MovingAI map file.

    Args:
        path: the file's path.
        legend: maps custom symbols or numbers to "wall", "floor", "start", "goal" or "hole".

    Returns:
        The layout.

    Raises:
        OSError: the file cannot be read.
        TypeError: `legend` is not a mapping.
        ValueError: the map is malformed, ambiguous or too large, or `legend` is invalid.
    """
    suffix = Path(path).suffix.lower()
    try:
        if suffix == ".npy":
            return read_npy(path, Symbols(legend))
        if suffix == ".json":
            return parse_json(read_text(path), Symbols(legend))
        return parse_map(read_text(path), legend)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def parse_map(text: str, legend: Legend | None = None) -> Layout:
    """Parse the text of a map in the text, CSV, JSON or MovingAI format.

    Args:
        text: the map's text.
        legend: maps custom symbols or numbers to "wall", "floor", "start", "goal" or "hole".

    Returns:
        The layout.

    Raises:
        TypeError: `legend` is not a mapping.
        ValueError: the map is malformed, ambiguous or too large, or `legend` is invalid.
    """
    symbols, text = Symbols(legend), strip_invisible_marks(text)
    if _JSON_ROWS_PATTERN.match(text) and "[" not in symbols.declared:
        return parse_json(text, symbols)
    lines = enumerate_lines(_strip_closing_indent(text))
    check_text_size(lines)
    if (moving_ai_lines := skip_type_line(lines)) is not None:
        return parse_moving_ai(moving_ai_lines, legend)
    return parse_text(lines, symbols)


def as_layout(layout: Any, legend: Legend | None = None) -> Layout:
    """Convert an in-memory map to a `Layout`.

    Args:
        layout: a `Layout`, map text, a list of rows, or an array `[height, width]` of symbols or of 0 (floor) and 1
            (wall).
        legend: maps custom symbols or numbers to "wall", "floor", "start", "goal" or "hole".

    Returns:
        The layout. A `Layout` is returned unchanged.

    Raises:
        TypeError: `layout` or `legend` has an unsupported type.
        ValueError: the map is malformed, ambiguous or too large, or `legend` is invalid or given with a `Layout`.
    """
    if isinstance(layout, Layout):
        if legend:
            raise ValueError("a Layout has no symbols to which legend could apply: pass the legend to read_map()")
        return layout
    if isinstance(layout, str):
        if _FILE_NAME_PATTERN.fullmatch(layout):
            raise ValueError(f"{layout!r} is a file's name, not a map: pass it as map_file, or to read_map()")
        return parse_map(layout, legend)
    if not isinstance(layout, Iterable):
        raise TypeError(f"layout must be map text, its rows or an array, not {layout!r}: a path goes in map_file")
    if isinstance(layout, np.ndarray):
        return parse_array_layout(layout, Symbols(legend))
    return parse_list_layout(layout, Symbols(legend))


def _strip_closing_indent(text: str) -> str:
    """Remove the indentation before the closing quotes of a triple-quoted string, which starts with a line break."""
    preceding_text, _, last_line = text.rpartition("\n")
    return preceding_text if text.startswith("\n") and not last_line.strip(" ") else text
