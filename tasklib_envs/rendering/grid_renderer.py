"""Rendering of a grid as an RGB image or as ANSI text."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from tasklib_envs.arrays import Array
from tasklib_envs.maps import encode_symbols
from tasklib_envs.maps.layout import Cell, Layout

FLOOR, LINE, WALL = "#f7f5f0", "#e4e0d6", "#39424e"
GOAL, HOLE, START, AGENT = "#1fa463", "#15181d", "#9db8d9", "#e4402f"
GROUP_COLOURS = ("#e69f00", "#56b4e9", "#cc79a7", "#8c6bd6", "#b5c934")
_ARROWS = "↑↗→↘↓↙←↖"
_ANSI_SYMBOL_CODES = {"G": 32, "H": 34, "S": 36, "#": 90}
_ANSI_GROUP_CODES = (214, 75, 175, 99, 148)
_SUPERSAMPLING_FACTOR = 4  # for anti-aliasing
_MAX_IMAGE_SIDE, _MAX_CELL_PIXELS, _MIN_SPRITE_PIXELS = 800, 48, 6  # in pixels
_FLOOR_TILE, _WALL_TILE, _START_TILE, _HOLE_TILE, _GOAL_TILE, _FIRST_ADHESIVE_TILE = range(6)


def compute_cell_pixels(layout: Layout) -> int:
    """Return the side of a cell in pixels. It is even where possible, as video codecs prefer."""
    cell_pixels = min(_MAX_IMAGE_SIDE // max(layout.width, layout.height), _MAX_CELL_PIXELS)
    return max(cell_pixels - cell_pixels % 2, 1)


def draw_map(layout: Layout, groups: Array | None = None, cell_pixels: int | None = None) -> Array:
    """Return an RGB image of `layout`. `groups` `[height, width]` holds each cell's adhesive group, or -1."""
    cell_pixels = cell_pixels or compute_cell_pixels(layout)
    tile_indices = np.full(layout.walls.shape, _FLOOR_TILE, np.uint8)
    if groups is not None:
        tile_indices[groups >= 0] = _FIRST_ADHESIVE_TILE + groups[groups >= 0]
    tile_indices[layout.walls] = _WALL_TILE
    for tile, cells in ((_START_TILE, layout.starts), (_HOLE_TILE, layout.holes), (_GOAL_TILE, layout.goals)):
        tile_indices[layout.create_mask(cells)] = tile
    rows: Array = _draw_tiles(cell_pixels)[tile_indices].transpose(0, 2, 1, 3, 4)
    return rows.reshape(layout.height * cell_pixels, layout.width * cell_pixels, 3)


def draw_agent(frame: Array, cell_pixels: int, cell: Cell, heading: int | None, is_stuck: bool) -> None:
    colour, opacity = _draw_agent_sprite(cell_pixels, heading, is_stuck)
    x, y = cell
    tile = frame[y * cell_pixels : (y + 1) * cell_pixels, x * cell_pixels : (x + 1) * cell_pixels]
    tile[:] = tile + (colour - tile) * opacity


def draw_text(
    layout: Layout,
    groups: Array | None,
    cell: Cell | None = None,
    heading: int | None = None,
    is_stuck: bool = False,
    moves: Array | None = None,
) -> str:
    """Return the map as coloured symbols. An adhesive is ~. The agent is an arrow, @ or, while stuck, !."""
    text_by_code = {ord(symbol): _colorize_symbol(symbol, code) for symbol, code in _ANSI_SYMBOL_CODES.items()} | {
        ord("."): "."
    }
    text_by_code |= {group: _colorize_symbol("~", f"38;5;{code}") for group, code in enumerate(_ANSI_GROUP_CODES)}
    grid = encode_symbols(layout)
    if groups is not None:
        grid = np.where((groups >= 0) & (grid == ord(".")), groups, grid)
    rows = [[text_by_code[code] for code in row] for row in grid.tolist()]
    if moves is not None:
        for y, x in np.argwhere(moves.any(axis=2)):
            rows[y][x] = _select_arrow(*moves[y, x])
    if cell is not None:
        symbol = "@" if heading is None else _ARROWS[heading]
        x, y = cell
        rows[y][x] = _colorize_symbol("!" if is_stuck else symbol, "1;31")
    return "".join(" ".join(row) + "\n" for row in rows)


def _select_arrow(dx: float, dy: float) -> str:
    eighths_from_north = round(math.atan2(dx, -dy) / (math.pi / 4))
    return _ARROWS[eighths_from_north % len(_ARROWS)]


def _colorize_symbol(symbol: str, code: int | str) -> str:
    return f"\x1b[{code}m{symbol}\x1b[0m"


def _draw_sprite(cell_pixels: int, background: str, draw_shape: Callable[[ImageDraw.ImageDraw, int], object]) -> Array:
    side = cell_pixels * _SUPERSAMPLING_FACTOR
    image = Image.new("RGBA", (side, side), background)
    draw_shape(ImageDraw.Draw(image), side)
    return np.array(image.reduce(_SUPERSAMPLING_FACTOR))


def _compute_bounding_box(side: int, margin: float) -> tuple[float, float, float, float]:
    return margin * side, margin * side, (1 - margin) * side - 1, (1 - margin) * side - 1


@cache
def _draw_tiles(cell_pixels: int) -> Array:
    """Return the RGB tiles, in the order of the `_TILE` indices. Tiles below `_MIN_SPRITE_PIXELS` have one colour."""
    if cell_pixels < _MIN_SPRITE_PIXELS:
        colours = [ImageColor.getrgb(colour) for colour in (FLOOR, WALL, START, HOLE, GOAL, *GROUP_COLOURS)]
        return np.tile(np.array(colours, np.uint8)[:, None, None], (1, cell_pixels, cell_pixels, 1))

    def draw_goal(canvas: ImageDraw.ImageDraw, side: int) -> None:
        canvas.rounded_rectangle(_compute_bounding_box(side, 0.03), side / 6, GOAL)
        canvas.ellipse(_compute_bounding_box(side, 0.22), outline="white", width=side // 12)
        canvas.ellipse(_compute_bounding_box(side, 0.42), "white")

    def draw_adhesive_tile(colour: str) -> Array:
        return _draw_sprite(
            cell_pixels,
            FLOOR,
            lambda canvas, side: canvas.rounded_rectangle(_compute_bounding_box(side, 0.13), side / 3.5, colour),
        )

    tiles = np.stack(
        [
            _draw_sprite(cell_pixels, FLOOR, lambda canvas, side: None),
            _draw_sprite(cell_pixels, WALL, lambda canvas, side: None),
            _draw_sprite(
                cell_pixels,
                FLOOR,
                lambda canvas, side: canvas.ellipse(_compute_bounding_box(side, 0.18), outline=START, width=side // 8),
            ),
            _draw_sprite(
                cell_pixels,
                FLOOR,
                lambda canvas, side: canvas.ellipse(_compute_bounding_box(side, 0.1), HOLE, "#7c8796", side // 12),
            ),
            _draw_sprite(cell_pixels, FLOOR, draw_goal),
            *map(draw_adhesive_tile, GROUP_COLOURS),
        ]
    )[..., :3]
    is_open_tile = np.arange(len(tiles)) != _WALL_TILE
    tiles[is_open_tile, -1] = tiles[is_open_tile, :, -1] = ImageColor.getrgb(LINE)
    return tiles


@cache
def _draw_agent_sprite(cell_pixels: int, heading: int | None, is_stuck: bool) -> tuple[Array, Array]:
    """Return the colour and the opacity of each pixel of the agent's cell."""

    def draw_shape(canvas: ImageDraw.ImageDraw, side: int) -> None:
        if cell_pixels < _MIN_SPRITE_PIXELS:
            canvas.rectangle(_compute_bounding_box(side, 0), AGENT)
        elif heading is None:
            canvas.ellipse(_compute_bounding_box(side, 0.2), AGENT, HOLE if is_stuck else "white", max(side // 14, 1))
        else:
            arrow_vertices = np.array([-0.5j, 0.36 + 0.36j, 0.14j, -0.36 + 0.36j]) * np.exp(1j * np.pi / 4 * heading)
            canvas.polygon(
                [((0.5 + vertex.real) * side, (0.5 + vertex.imag) * side) for vertex in arrow_vertices], AGENT
            )

    sprite = _draw_sprite(cell_pixels, AGENT + "00", draw_shape).astype(np.float32)
    return sprite[..., :3], sprite[..., 3:] / 255
