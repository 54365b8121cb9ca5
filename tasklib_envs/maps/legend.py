"""The mapping from map symbols to cell kinds."""

import numbers
import re
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tasklib_envs import validators
from tasklib_envs.arrays import Array

type Legend = Mapping[Any, str]  # from a symbol or a number to a kind of cell

SYMBOLS = {"wall": "#w1", "floor": ".-F0", "start": "Sar", "goal": "G", "hole": "H*l"}
UNKNOWN, WALL, FLOOR, START, GOAL, HOLE = range(6)
KINDS = {"wall": WALL, "floor": FLOOR, "start": START, "goal": GOAL, "hole": HOLE}
DECIMAL = re.compile(r"-?[0-9]+([.,][0-9]*(e[+-]?[0-9]+)?|e[+-][0-9]+)", re.IGNORECASE)


class Symbols:
    """A format's default symbols, overridden by a user's legend.

    Attributes:
        kinds: the kind code of each symbol.
        declared: the kind code of each symbol in the user's legend.
    """

    def __init__(self, legend: Legend | None, default_symbols: Mapping[str, str] = SYMBOLS) -> None:
        self.kinds = {"": FLOOR, " ": FLOOR}
        for kind, letters in default_symbols.items():
            self.kinds |= dict.fromkeys(letters.lower() + letters.upper(), KINDS[kind])
        self.declared = _validate_legend(legend)
        self.kinds |= self.declared
        for symbol, code in self.declared.items():
            self.kinds.setdefault(symbol.swapcase(), code)  # a legend entry for "g" does not override "G"
        self._default_symbols = default_symbols

    def classify_cell(self, cell: str) -> int:
        if cell not in self.kinds:
            cell = _normalize_number(cell)
        return self.kinds.get(cell, UNKNOWN)

    def classify_cells(self, cells: Sequence[str]) -> Array:
        if isinstance(cells, str):
            code_points = np.frombuffer(cells.encode("utf-32-le", "surrogatepass"), "<u4")
            kinds: Array = self._kind_by_code_point[code_points]
            return kinds
        kind_by_cell = {cell: self.classify_cell(cell) for cell in set(cells)}
        return np.frombuffer(bytes(map(kind_by_cell.__getitem__, cells)), np.uint8)

    def has_floor_symbol(self, text: str) -> bool:
        """Return whether `text` has a visible floor symbol, in which case its spaces are less likely to be floor."""
        return any(symbol in text for symbol, code in self.kinds.items() if code == FLOOR and symbol.strip())

    def describe_unknown_symbol(self, cell: str) -> str:
        if len(cell) > 1:
            return f"{cell[:20]!r} is not one symbol"
        if cell.lower() == "c":
            return (
                f"unknown symbol {cell!r}. PointMaze uses it for a start or a goal, but a cell here is only one: "
                f"pass legend={{{cell!r}: 'goal'}}, or 'start' or 'floor'"
            )
        known_symbols = "; ".join(f"{kind} {' '.join(letters)}" for kind, letters in self._default_symbols.items())
        return f"unknown symbol {cell!r} ({known_symbols}). Declare it, as in legend={{{cell!r}: 'wall'}}"

    @cached_property
    def _kind_by_code_point(self) -> Array:
        table = np.zeros(sys.maxunicode + 1, np.uint8)
        for symbol, code in self.kinds.items():
            if len(symbol) == 1:
                table[ord(symbol)] = code
        return table


def format_cell(cell: object) -> str:
    """Return the text form of an array element, a list element or a legend key."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, bytes):
        return cell.decode().strip()
    if cell is None:
        return ""
    if isinstance(cell, np.bool_ | numbers.Integral):
        return str(int(cell))
    if isinstance(cell, numbers.Real):
        number = float(cell)
        return str(int(number)) if number.is_integer() else f"{number:.15g}"
    raise TypeError(f"a cell of a map is a symbol or a number, not a {type(cell).__name__}")


def _normalize_number(cell: str) -> str:
    """Return the canonical form of a decimal `cell`. A spreadsheet or NumPy may save 1 as 1.0, 1,0 or 1.0e+00."""
    return format_cell(float(cell.replace(",", "."))) if DECIMAL.fullmatch(cell) else cell


def _validate_legend(legend: Legend | None) -> dict[str, int]:
    if legend is None:
        return {}
    if not isinstance(legend, Mapping):
        raise TypeError(f"legend must map symbols to kinds of cell, as in {{'X': 'wall'}}, not {legend!r}")
    declared: dict[str, int] = {}
    for key, kind in legend.items():
        if key in KINDS and kind not in list(KINDS):
            raise ValueError(f"a legend maps each symbol to its kind, as in {{{kind!r}: {key!r}}}, not the reverse")
        symbol = format_cell(key)
        code = validators.resolve_choice(
            "kind of cell in the legend", kind.lower() if isinstance(kind, str) else kind, KINDS
        )
        if not symbol and code != FLOOR:
            raise ValueError(f"a space or a blank cell is always floor, so the legend cannot make it a {kind}")
        symbol = _normalize_number(symbol)
        if declared.setdefault(symbol, code) != code:
            raise ValueError(f"the legend gives {symbol!r} two meanings")
    return declared
