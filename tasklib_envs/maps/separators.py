"""Splitting of rows whose cells are delimited by commas, semicolons, vertical bars or tabs."""

import csv

import numpy as np

from tasklib_envs.maps.layout import check_size
from tasklib_envs.maps.legend import FLOOR, Symbols
from tasklib_envs.maps.lines import SEPARATORS, Line, has_content
from tasklib_envs.maps.rows import MapRow

_SAMPLE_LINE_COUNT = 3


def find_separator(lines: list[Line], symbols: Symbols) -> str | None:
    """Return the cell separator of `lines`, or None. A character that the legend declares is never a separator."""
    content_texts = [line.text for line in lines if has_content(line)]
    sample = content_texts[:_SAMPLE_LINE_COUNT] or [line.text for line in lines]
    for separator in SEPARATORS:
        if separator != "\t" and separator not in symbols.declared and any(separator in text for text in sample):
            return separator
    return "\t" if _has_tabs_between_cells(content_texts, lines) else None


def split_at_separator(separator: str, lines: list[Line]) -> list[MapRow]:
    """Split `lines` into rows of cells, keeping blank cells."""
    lines = [line for line in lines if line.text.strip() or separator in line.text]
    texts = [line.text for line in lines]
    if separator == "|" and all(_has_border_bars(text) for text in texts):
        texts = [text.strip()[1:-1] for text in texts]
    table = []
    try:
        for cells in csv.reader(texts, delimiter=separator, skipinitialspace=True):
            check_size(len(cells) or 1, len(texts))
            table.append([cell.strip() for cell in cells])
    except csv.Error as error:
        raise ValueError(f"the map cannot be read as CSV: {error}") from None
    if len(table) != len(lines):
        raise ValueError("the map cannot be read as CSV: a quotation mark is never closed")
    return [MapRow(line.number, cells) for line, cells in zip(lines, table, strict=True)]


def reject_blank_margin(rows: list[MapRow], symbols: Symbols) -> None:
    """Raise ValueError for blank border cells in a map with explicit floor, as they may be spreadsheet padding."""
    if len({len(row.cells) for row in rows}) != 1 or all(all(row.cells) for row in rows):
        return
    nonblank_cells = set().union(*(row.cells for row in rows)) - {""}
    if not any(symbols.classify_cell(cell) == FLOOR for cell in nonblank_cells):
        return
    is_nonblank = np.array([list(map(bool, row.cells)) for row in rows])
    ys, xs = np.flatnonzero(is_nonblank.any(axis=1)), np.flatnonzero(is_nonblank.any(axis=0))
    if is_nonblank[ys[0] : ys[-1] + 1, xs[0] : xs[-1] + 1].all():
        y, x = np.argwhere(~is_nonblank)[0]
        raise ValueError(
            f"line {rows[y].line_number}, column {x + 1}: it is unclear whether the blank cells at the map's edge are "
            "floor, since all its other floor is written out. Remove them, or write . in them"
        )


def _has_tabs_between_cells(content_texts: list[str], lines: list[Line]) -> bool:
    """Return whether tabs separate cells, as opposed to only indenting or trailing the rows."""
    if not content_texts:
        return any("\t" in line.text for line in lines)
    if any("\t" in text.strip() for text in content_texts):
        return True
    has_one_symbol_per_line = all(len(text.strip(' \t"')) == 1 for text in content_texts)
    return has_one_symbol_per_line and all("\t" in text for text in content_texts)


def _has_border_bars(text: str) -> bool:
    """Return whether `text` starts and ends with a vertical bar, as in `| S | . | G |`."""
    return text.strip().startswith("|") and text.strip().endswith("|")
