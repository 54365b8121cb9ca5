"""Conversion of rows of cells to a layout."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.maps.layout import Layout, check_size, list_cells
from tasklib_envs.maps.legend import GOAL, HOLE, START, UNKNOWN, WALL, Symbols


class MapRow(NamedTuple):
    """One row of a map. `cells` is a string if each character is a cell."""

    line_number: int
    cells: Sequence[str]


class MapRowError(ValueError):
    """An error in one row of a map."""

    def __init__(self, line_number: int, message: str) -> None:
        super().__init__(line_number, message)
        self.line_number = line_number
        self.message = message

    def __str__(self) -> str:
        return f"line {self.line_number}, {self.message}"


def find_modal_width(rows: list[MapRow]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0]


def parse_row_layout(rows: list[MapRow], symbols: Symbols) -> Layout:
    if not rows:
        raise ValueError("the map is empty")
    width = find_modal_width(rows)
    check_size(width, len(rows))
    grid = np.empty((len(rows), width), np.uint8)
    for y, (line_number, cells) in enumerate(rows):
        kinds = symbols.classify_cells(cells)
        if len(unknown_columns := np.flatnonzero(kinds == UNKNOWN)):
            raise MapRowError(
                line_number,
                f"column {unknown_columns[0] + 1}: {symbols.describe_unknown_symbol(cells[unknown_columns[0]])}",
            )
        if len(cells) != width:
            message = f"column {min(len(cells), width) + 1}: the row has {len(cells)} cells, but others have {width}"
            if any(" " in row.cells for row in rows):
                message += ". Spaces are floor, so indent all rows alike and keep the spaces at a row's end"
            raise MapRowError(line_number, message)
        grid[y] = kinds
    return decode_layout(grid)


def decode_layout(grid: Array) -> Layout:
    """Return the layout of `grid`, which holds the kind code of each cell as `[height, width]`."""
    return Layout(grid == WALL, list_cells(grid == GOAL), list_cells(grid == HOLE), list_cells(grid == START))
