"""Detection of a title above a map. An ambiguous line is kept as a row, so that its error is reported."""

import re

from tasklib_envs.maps.legend import KINDS, UNKNOWN, Symbols
from tasklib_envs.maps.lines import SEPARATORS, Line, has_content
from tasklib_envs.maps.rows import MapRow, find_modal_width

MAX_TITLE_LINES = 4
WORD = re.compile(r"[^\W\d_]{3,}")
_MAX_TITLE_LENGTH = 10_000  # a spreadsheet pads a title with a separator for each column
_TOKEN = re.compile(rf'[^\s"{SEPARATORS}]+')
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]?")
_SYMBOLS_COMMON_IN_WORDS = {"r"}


def count_title_lines(lines: list[Line], symbols: Symbols) -> int:
    """Return the number of lines through the last title line, including blank ones, or 0 if no map follows."""
    line_count = title_count = 0
    for index, line in enumerate(lines):
        if not has_content(line):
            continue
        if not _has_words(line.text, symbols):
            return line_count
        line_count, title_count = index + 1, title_count + 1
        if title_count > MAX_TITLE_LINES:
            break
    return 0


def is_possible_row(title: Line, rows: list[MapRow], separator: str | None, symbols: Symbols) -> bool:
    """Return whether `title` may instead be a map row that contains invalid symbols."""
    if not has_content(title):
        return False
    width, tokens = find_modal_width(rows), _TOKEN.findall(title.text)
    n_symbols = sum(symbols.classify_cell(token) != UNKNOWN for token in tokens)
    if len(tokens) >= width and 2 * n_symbols >= width:
        return True
    if separator is not None:
        cells = [cell.strip(' "') for cell in title.text.split(separator)]
        return len(cells) == width > 1 and (all(cells) or any(_is_cell_symbol(cell, symbols) for cell in cells))

    text = title.text.strip().strip('"')
    map_symbols = set().union(*(row.cells for row in rows))
    n_cells = sum(
        character in map_symbols or (character in symbols.kinds and not character.isalpha()) for character in text
    )
    is_mostly_symbols = 2 * n_cells >= len(text)
    if len(tokens) == 1:
        return len(text) == width or is_mostly_symbols
    return len(text) == width and (is_mostly_symbols or " " in map_symbols)


def reject_ambiguous_title(rows: list[MapRow], symbols: Symbols) -> None:
    """Raise ValueError for a first row such as "Wall" or "Hall" whose symbols differ from those of the other rows."""
    if len(rows) < 2 or UNKNOWN in symbols.classify_cells(rows[0].cells):
        return
    text = "".join(cell or " " for cell in rows[0].cells).strip()
    letters = set(filter(str.isalpha, text.lower()))
    # "a" is the only vowel among the built-in symbols, so every such word has it.
    if not WORD.match(text) or not text.replace(" ", "").isalnum() or "a" not in letters:
        return
    if letters & {symbol.lower() for symbol in symbols.declared}:
        return
    other_symbols = {cell.lower() for cell in set().union(*(row.cells for row in rows[1:])) if cell.strip()}
    all_symbols = letters | other_symbols
    has_synonymous_symbol = any(
        symbols.classify_cell(letter) == symbols.classify_cell(other)
        for letter in letters
        for other in all_symbols - {letter}
    )
    if has_synonymous_symbol or (text.istitle() and not letters & other_symbols):
        start_symbol = next(letter for letter in text if letter in "aA")
        raise ValueError(
            f"line {rows[0].line_number}: {text[:20]!r} could be a title or a row of cells. "
            f"Remove a title, or pass legend={{{start_symbol!r}: 'start'}} to read it as a row"
        )


def _has_words(text: str, symbols: Symbols) -> bool:
    if len(text) > _MAX_TITLE_LENGTH:
        return False
    words = [token for token in _TOKEN.findall(text) if len(token) > 1 and symbols.classify_cell(token) == UNKNOWN]
    letters = set(filter(str.isalpha, "".join(words)))
    unknown_letters = {letter.lower() for letter in letters if letter not in symbols.kinds}
    letters = {letter.lower() for letter in letters}
    if not unknown_letters or len(unknown_letters | (letters & _SYMBOLS_COMMON_IN_WORDS)) < 2:
        return False
    # A string of two distinct Latin letters, such as XXOOXX, is custom symbols. Two Chinese characters are a word.
    return len(letters) > 2 or not "".join(letters).isascii()


def _is_cell_symbol(cell: str, symbols: Symbols) -> bool:
    if not cell:
        return False
    return symbols.classify_cell(cell) != UNKNOWN or cell.lower() in KINDS or bool(_SPREADSHEET_ERROR.fullmatch(cell))
