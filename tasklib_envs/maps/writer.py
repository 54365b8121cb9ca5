"""Conversion of a layout to text."""

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.maps.layout import Layout
from tasklib_envs.maps.legend import SYMBOLS


def to_text(layout: Layout) -> str:
    """Convert a layout to map text.

    Args:
        layout: the layout.

    Returns:
        One newline-terminated line for each row. `parse_map` converts it back to an equal layout.
    """
    return "".join(row.tobytes().decode() + "\n" for row in encode_symbols(layout))


def encode_symbols(layout: Layout) -> Array:
    """Convert a layout to its map symbols.

    Args:
        layout: the layout.

    Returns:
        The ASCII code of each cell's symbol, uint8 `[height, width]`.
    """
    codes = {kind: np.uint8(ord(symbols[0])) for kind, symbols in SYMBOLS.items()}
    grid = np.where(layout.walls, codes["wall"], codes["floor"])
    for kind, cells in (("start", layout.starts), ("goal", layout.goals), ("hole", layout.holes)):
        grid[layout.create_mask(cells)] = codes[kind]
    return grid
