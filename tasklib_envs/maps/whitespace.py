"""Splitting of rows with no separator, in which a space may be floor, indentation or a delimiter."""

import re

from tasklib_envs.maps.legend import DECIMAL, WALL, Symbols
from tasklib_envs.maps.lines import Line
from tasklib_envs.maps.rows import MapRow

_INTEGER = re.compile(r"-?[0-9]+")
_MIN_DELIMITED_SYMBOLS = 3  # one gap between two symbols does not show that spaces are delimiters


def split_at_spaces(lines: list[Line], symbols: Symbols) -> list[MapRow]:
    if '"' not in symbols.declared:
        lines = [Line(line.number, _strip_quotes(line.text)) for line in lines]
    if not any(line.text.strip() for line in lines):
        return []
    has_explicit_floor = any(symbols.has_floor_symbol(line.text) for line in lines)
    lines = _dedent_lines(lines, has_explicit_floor)
    if (rows := _split_spaced_rows(lines, symbols, has_explicit_floor)) is not None:
        return rows
    _reject_spaced_rows_with_blanks(lines, symbols, has_explicit_floor)
    return _split_character_rows(lines, has_explicit_floor)


def _strip_quotes(text: str) -> str:
    """Remove the quotes that a one-column spreadsheet puts around a row. Two quotation marks are a blank cell."""
    if text.strip().startswith('"'):
        return text.strip().strip('"') or " "
    return text


def _get_indentation(text: str) -> str:
    return text[: len(text) - len(text.lstrip())]


def _dedent_lines(lines: list[Line], has_explicit_floor: bool) -> list[Line]:
    """Remove the common indentation of `lines`, and drop the lines that become empty."""
    first_line, *other_lines = [line for line in lines if line.text.strip()]
    indentation = min((_get_indentation(line.text) for line in other_lines), key=len, default="")
    # If the string starts at its opening quotes, or was stripped, only its first row lacks the indentation.
    has_equal_widths = all(len(line.text.rstrip()) - len(indentation) == len(first_line.text) for line in other_lines)
    if has_explicit_floor and has_equal_widths and first_line.text == first_line.text.strip():
        lines = [Line(line.number, indentation + line.text) if line is first_line else line for line in lines]
    indentation = min((_get_indentation(line.text) for line in lines if line.text.strip()), key=len)
    return [Line(line_number, text[len(indentation) :]) for line_number, text in lines if len(text) > len(indentation)]


def _split_spaced_rows(lines: list[Line], symbols: Symbols, has_explicit_floor: bool) -> list[MapRow] | None:
    """Return the rows if spaces are only delimiters, as in `S . G`, and otherwise None."""
    texts = [line.text.rstrip() for line in lines if line.text.strip()]
    if not all(" " in text.lstrip() for text in texts):
        return None
    table = [text.split() for text in texts]
    cells = set().union(*table)
    if not all(len(cell) == 1 or cell in symbols.kinds or DECIMAL.fullmatch(cell) for cell in cells):
        return None

    delimiter = _get_indentation(texts[0].lstrip().removeprefix(table[0][0]))
    is_evenly_spaced = all(text == delimiter.join(row) for text, row in zip(texts, table, strict=True))
    blank_rows = [line for line in lines if line.text.isspace() and len(line.text) == len(texts[0])]
    if any(len(cell) > 1 for cell in cells):
        is_space_delimited = True
    elif not has_explicit_floor:
        is_space_delimited = is_evenly_spaced and delimiter == " " and not blank_rows
    elif all(_INTEGER.fullmatch(cell) for cell in cells) and len(set(map(len, table))) == 1:
        is_space_delimited = True
    elif is_evenly_spaced and delimiter != " " and max(map(len, table)) < _MIN_DELIMITED_SYMBOLS:
        raise ValueError("it is unclear whether the spaces between two columns are floor: write . for each floor cell")
    else:
        is_space_delimited = is_evenly_spaced
    if not is_space_delimited:
        return None

    line_numbers = [line.number for line in lines if line.text.strip()]
    rows = [MapRow(line_number, row) for line_number, row in zip(line_numbers, table, strict=True)]
    rows += [MapRow(line.number, [""] * len(table[0])) for line in blank_rows]
    return sorted(rows, key=lambda row: row.line_number)


def _reject_spaced_rows_with_blanks(lines: list[Line], symbols: Symbols, has_explicit_floor: bool) -> None:
    """Raise ValueError if spaces are ambiguous: below `# # # #`, the row `# S   #` has either four cells or seven."""
    if any(line.text[1::2].strip() for line in lines):
        return
    lines_without_blanks = [line for line in lines if " " not in line.text.rstrip()[::2]]
    delimited_lines = [line for line in lines_without_blanks if len(line.text.split()) >= _MIN_DELIMITED_SYMBOLS]
    wall_lines = [line for line in delimited_lines if (symbols.classify_cells(line.text.split()) == WALL).all()]
    if (has_explicit_floor and delimited_lines) or (lines[0] in wall_lines and lines[-1] in wall_lines):
        ambiguous_line = next((line for line in lines if line not in delimited_lines), lines[0])
        raise ValueError(
            f"line {ambiguous_line.number}: it is unclear which spaces are floor, "
            f"since line {delimited_lines[0].number} has a space between every pair of symbols. "
            "Write . for each floor cell"
        )


def _split_character_rows(lines: list[Line], has_explicit_floor: bool) -> list[MapRow]:
    """Return rows with one cell per character, up to the last column in which any row has a symbol."""
    content_lines = [line for line in lines if line.text.strip()]
    width = max(len(line.text.rstrip()) for line in content_lines)
    max_length = max(len(line.text) for line in content_lines)
    spaces_are_floor = not has_explicit_floor or any(" " in line.text.rstrip() for line in content_lines)
    rows = []
    for line_number, text in lines:
        if text.isspace():
            if spaces_are_floor:
                is_row = len(text) >= width or content_lines[0].number < line_number < content_lines[-1].number
            else:
                is_row = width <= len(text) <= max_length
            if is_row:
                rows.append(MapRow(line_number, " " * min(len(text), width)))
        elif spaces_are_floor or max_length == width:
            rows.append(MapRow(line_number, text[:width]))
        else:  # trailing spaces are not floor here, and must not pad a short row
            rows.append(MapRow(line_number, text.rstrip()))
    return rows
