"""Maps as lists of rows and as arrays, in memory or in JSON and `.npy` files."""

import json
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.files import PathLike
from tasklib_envs.maps.layout import MAX_SIDE, Layout, check_size
from tasklib_envs.maps.legend import UNKNOWN, Symbols, format_cell
from tasklib_envs.maps.lines import MAX_FILE_BYTES, enumerate_lines, strip_invisible_marks
from tasklib_envs.maps.rows import MapRow, decode_layout, parse_row_layout
from tasklib_envs.maps.text import check_text_size, split_rows

_NUMERIC_KINDS = "biuf"
_TEXT_KINDS = "SU"


def parse_array_layout(array: Array, symbols: Symbols) -> Layout:
    is_numeric = array.dtype.kind in _NUMERIC_KINDS
    if array.ndim != 2 and (is_numeric or array.ndim != 1):
        raise ValueError(f"a layout array needs two dimensions, not the shape {array.shape}")
    if array.ndim == 2:
        check_size(width=array.shape[1], height=array.shape[0])
    if not is_numeric:
        return parse_list_layout(array.tolist(), symbols)
    if np.ma.is_masked(array):
        raise ValueError("the layout array has masked cells: fill them, as in array.filled(1) for walls")
    array = np.asarray(array)
    grid = np.empty(array.shape, np.uint8)
    for value in np.unique(array):
        has_value = np.isnan(array) if np.isnan(value) else array == value
        kind = symbols.classify_cell(format_cell(value))
        if kind == UNKNOWN:  # a float32 0.1 matches the legend's 0.1 only as its shortest repr
            kind = symbols.classify_cell(str(value))
        if kind == UNKNOWN:
            y, x = np.argwhere(has_value)[0].tolist()
            raise ValueError(
                f"cell {x, y} is {value}, but a layout array holds only 0 (floor), 1 (wall) "
                "and the numbers that a legend names, as in legend={2: 'goal'}"
            )
        grid[has_value] = kind
    return decode_layout(grid)


def parse_list_layout(rows: Iterable[Any], symbols: Symbols) -> Layout:
    """Parse `rows`, each a string or a list of cells. No row is treated as a title."""
    rows = [row.decode() if isinstance(row, bytes) else row for row in rows]
    if all(isinstance(row, str) for row in rows):
        lines = enumerate_lines("\n".join(rows))
        check_text_size(lines)
        return parse_row_layout(split_rows(lines, symbols), symbols)
    if len(rows) > MAX_SIDE:
        raise ValueError(f"the map has {len(rows)} rows, but each side must be 1 to {MAX_SIDE} cells")
    return parse_row_layout([MapRow(row_number, _format_cells(row)) for row_number, row in enumerate(rows, 1)], symbols)


def parse_json(text: str, symbols: Symbols) -> Layout:
    try:
        rows = json.loads(strip_invisible_marks(text))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the map cannot be read as JSON: {error}") from None
    if not isinstance(rows, list):
        raise ValueError(f"a JSON map is an array of rows, not a {type(rows).__name__}")
    try:
        return parse_list_layout(rows, symbols)
    except (TypeError, OverflowError) as error:
        raise ValueError(f"a JSON map is an array of rows: {error}") from None


def read_npy(path: PathLike, symbols: Symbols) -> Layout:
    """Read a `.npy` map by memory mapping, which never unpickles and lets the shape be checked before the data."""
    try:
        array = np.lib.format.open_memmap(Path(path), mode="r")
    except (ValueError, OverflowError, SyntaxError, TokenError) as error:
        raise ValueError(f"the file is not a complete .npy array of numbers or symbols: {error}") from None
    if array.dtype.kind not in _NUMERIC_KINDS + _TEXT_KINDS:
        raise ValueError(f"a layout array holds real numbers or symbols, not {array.dtype}")
    if max(array.shape, default=0) > MAX_SIDE or array.nbytes > MAX_FILE_BYTES:
        raise ValueError(
            f"an array of shape {array.shape} is too large: the limits are {MAX_SIDE}×{MAX_SIDE} and 32 MiB"
        )
    return parse_array_layout(array, symbols)


def _format_cells(row: object) -> list[str]:
    if isinstance(row, Mapping) or not isinstance(row, Iterable):
        raise TypeError(f"each row of a layout is text or a list of cells, not {row!r:.40}")
    cells = list(islice(row, MAX_SIDE + 1))
    if len(cells) > MAX_SIDE:
        raise ValueError(f"a row is too long: each side must be 1 to {MAX_SIDE} cells")
    try:
        unique_cells = set(cells)
    except TypeError:
        raise TypeError("a cell of a map is a symbol or a number, not a list or a table") from None
    text_by_cell = {cell: format_cell(cell) for cell in unique_cells}
    return [text_by_cell[cell] for cell in cells]
