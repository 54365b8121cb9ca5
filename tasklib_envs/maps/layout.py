"""The positions of a grid's walls, goals, holes and starts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tasklib_envs.arrays import Array, to_read_only

MAX_SIDE = 2048
type Cell = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Layout:
    """An immutable grid map. Cells are `(x, y)`, with the origin at the top left.

    Args:
        walls: booleans `[height, width]`, True at blocked cells.
        goals: the cells that terminate an episode in success.
        holes: the cells that terminate an episode in failure.
        starts: the start cells.

    Raises:
        ValueError: a side is not 1 to 2,048 cells, or a cell is outside the grid, in a wall or of two kinds.
    """

    walls: Array
    goals: tuple[Cell, ...] = ()
    holes: tuple[Cell, ...] = ()
    starts: tuple[Cell, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "walls", to_read_only(self.walls, bool))
        check_size(self.width, self.height)
        kind_by_cell: dict[Cell, str] = {}
        for kind in ("goal", "hole", "start"):
            cells = tuple(dict.fromkeys((int(x), int(y)) for x, y in getattr(self, f"{kind}s")))
            object.__setattr__(self, f"{kind}s", cells)
            for cell in cells:
                self.check_free(kind, cell)
                if cell in kind_by_cell:
                    raise ValueError(f"{kind} {cell} is also a {kind_by_cell[cell]}")
                kind_by_cell[cell] = kind

    @property
    def width(self) -> int:
        """The number of columns."""
        return int(self.walls.shape[1])

    @property
    def height(self) -> int:
        """The number of rows."""
        return int(self.walls.shape[0])

    def check_free(self, kind: str, cell: Cell) -> None:
        """Check that a cell is inside the grid and is not a wall.

        Args:
            kind: the cell's role in the error message, such as "goal".
            cell: the cell `(x, y)`.

        Raises:
            ValueError: `cell` is outside the grid or in a wall.
        """
        x, y = cell
        if not (0 <= x < self.width and 0 <= y < self.height):
            raise ValueError(f"{kind} {cell} is outside the {self.width}×{self.height} grid")
        if self.walls[y, x]:
            raise ValueError(f"{kind} {cell} is inside a wall")

    def create_mask(self, cells: Iterable[Cell]) -> Array:
        """Convert cells to a boolean mask.

        Args:
            cells: cells `(x, y)` inside the grid.

        Returns:
            Booleans `[height, width]`, True at `cells`.
        """
        mask = np.zeros(self.walls.shape, bool)
        x, y = np.array(list(cells), int).reshape(-1, 2).T
        mask[y, x] = True
        return mask

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Layout)
            and np.array_equal(self.walls, other.walls)
            and set(self.goals) == set(other.goals)
            and set(self.holes) == set(other.holes)
            and set(self.starts) == set(other.starts)
        )


def list_cells(mask: Array) -> tuple[Cell, ...]:
    """Return the cells `(x, y)` at which `mask` is True, in row-major order."""
    ys, xs = np.nonzero(mask)
    return tuple(zip(xs.tolist(), ys.tolist(), strict=True))


def check_size(width: int, height: int) -> None:
    if not (1 <= width <= MAX_SIDE and 1 <= height <= MAX_SIDE):
        raise ValueError(f"a {width}×{height} grid is not supported: each side must be 1 to {MAX_SIDE} cells")


def add_obstacles(walls: Array, obstacles: Iterable[Sequence[int]]) -> Array:
    """Return a copy of `walls` with the rectangles `(x, y, w, h)` of `obstacles` blocked."""
    walls = np.array(walls, bool)
    height, width = walls.shape
    for x, y, w, h in obstacles:
        if w < 1 or h < 1:
            raise ValueError(f"obstacle {(x, y, w, h)} needs a positive width and height")
        if x < 0 or y < 0 or x + w > width or y + h > height:
            raise ValueError(f"obstacle {(x, y, w, h)} reaches outside the {width}×{height} grid")
        walls[y : y + h, x : x + w] = True
    return walls
