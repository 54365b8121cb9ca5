"""Parsing of plain-text and spreadsheet maps."""

from tasklib_envs.maps import titles
from tasklib_envs.maps.layout import MAX_SIDE, Layout
from tasklib_envs.maps.legend import Symbols
from tasklib_envs.maps.lines import Line
from tasklib_envs.maps.rows import MapRow, MapRowError, parse_row_layout
from tasklib_envs.maps.separators import find_separator, reject_blank_margin, split_at_separator
from tasklib_envs.maps.whitespace import split_at_spaces

_MAX_HEADER_LINES = 10
_MAX_LINE_LENGTH = 64 * MAX_SIDE  # np.savetxt writes 25 characters for a cell


def check_text_size(lines: list[Line]) -> None:
    """Raise ValueError if `lines` far exceed the maximum map size, before any row is split into cells."""
    row_count = sum(not line.text.isspace() for line in lines)
    if row_count > MAX_SIDE + _MAX_HEADER_LINES:
        raise ValueError(f"the map has {row_count} rows, but each side must be 1 to {MAX_SIDE} cells")
    for line_number, text in lines:
        if len(text) > _MAX_LINE_LENGTH:
            raise ValueError(
                f"line {line_number} has {len(text)} characters, but each side must be 1 to {MAX_SIDE} cells"
            )


def split_rows(lines: list[Line], symbols: Symbols) -> list[MapRow]:
    separator = find_separator(lines, symbols)
    if separator is None:
        return split_at_spaces(lines, symbols)
    rows = split_at_separator(separator, lines)
    reject_blank_margin(rows, symbols)
    return rows


def parse_text(lines: list[Line], symbols: Symbols) -> Layout:
    """Parse `lines`, which may start with a title."""
    rows = _split_rows_below_title(lines, symbols)
    try:
        layout = parse_row_layout(rows, symbols)
    except MapRowError as error:
        first_line = next(line for line in lines if line.number == rows[0].line_number)
        if error.line_number == first_line.number and titles.WORD.search(first_line.text):
            raise ValueError(f"{error}. If the line is a title, remove it") from None
        raise
    titles.reject_ambiguous_title(rows, symbols)
    return layout


def _split_rows_below_title(lines: list[Line], symbols: Symbols) -> list[MapRow]:
    if title_line_count := titles.count_title_lines(lines, symbols):
        rows, separator = (
            split_rows(lines[title_line_count:], symbols),
            find_separator(lines[title_line_count:], symbols),
        )
        if rows and not any(
            titles.is_possible_row(line, rows, separator, symbols) for line in lines[:title_line_count]
        ):
            return rows
    return split_rows(lines, symbols)
