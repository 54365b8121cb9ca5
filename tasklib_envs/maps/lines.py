"""Reading of text files as numbered lines."""

from pathlib import Path
from typing import NamedTuple

from tasklib_envs.files import PathLike
from tasklib_envs.maps.layout import MAX_SIDE

MAX_FILE_BYTES = 32 * 2**20
SEPARATORS = ";|,\t"  # by priority: a semicolon precedes a comma, which may be a decimal separator
_BYTE_ORDER_MARK = "\ufeff"
_NO_BREAK_SPACE = "\xa0"
_DOS_END_OF_FILE = "\x1a"


class Line(NamedTuple):
    number: int
    text: str


def read_text(path: PathLike) -> str:
    with Path(path).open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"the file is over 32 MiB: maps have at most {MAX_SIDE}×{MAX_SIDE} cells")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(
            f"the file is not UTF-8 text ({error.reason} at byte {error.start}): save it as UTF-8"
        ) from None


def strip_invisible_marks(text: str) -> str:
    """Remove byte order marks and DOS end-of-file characters, and replace no-break spaces with spaces."""
    return text.removeprefix(_BYTE_ORDER_MARK).replace(_DOS_END_OF_FILE, "").replace(_NO_BREAK_SPACE, " ")


def enumerate_lines(text: str) -> list[Line]:
    """Return the non-empty lines of `text`, with their 1-based line numbers."""
    return [Line(number, line) for number, line in enumerate(strip_invisible_marks(text).splitlines(), 1) if line]


def has_content(line: Line) -> bool:
    """Return whether `line` has a character other than spaces, separators and quotation marks."""
    return bool(line.text.strip(f' "{SEPARATORS}'))


def list_nonblank_lines(text: str) -> list[Line]:
    return [line for line in enumerate_lines(text) if has_content(line)]
