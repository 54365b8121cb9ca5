"""Seeded generators of layouts with one start, one goal and a path between them."""

import numpy as np

from tasklib_envs import validators
from tasklib_envs.arrays import Array
from tasklib_envs.maps.layout import MAX_SIDE, Layout
from tasklib_envs.maps.movement import FOUR_DIRECTIONS, compute_destinations, label_regions


def rooms(width: int = 19, height: int = 19, seed: int = 0, room_size: int = 5) -> Layout:
    """Generate a grid of rooms, with one door in each shared wall.

    Args:
        width: the number of columns, from 3 to 2,048.
        height: the number of rows, from 3 to 2,048.
        seed: determines the doors and the goal.
        room_size: the side of a room. Rooms at the right and bottom edges may differ.

    Returns:
        A layout with the start at the top left and a reachable goal.

    Raises:
        TypeError: an argument is not an integer.
        ValueError: an argument is out of range.
    """
    rng, walls = _create_blank_map(width, height, seed)
    period = validators.check_integer("room_size", room_size, 1) + 1
    for view in (walls, walls.T):  # horizontal walls, then vertical walls
        view[period - 1 : -1 : period] = True
    for view in (walls, walls.T):
        wall_indices, length = np.arange(len(view))[period - 1 : -1 : period], view.shape[1]
        room_starts = np.arange(0, length, period)
        doors = rng.integers(
            room_starts, np.minimum(room_starts + period - 1, length), (len(wall_indices), len(room_starts))
        )
        view[wall_indices[:, None], doors] = False
    return _add_start_and_goal(walls, rng)


def maze(width: int = 21, height: int = 21, seed: int = 0) -> Layout:
    """Generate a perfect maze, which has exactly one path between any two free cells.

    Args:
        width: the number of columns, from 3 to 2,048. If it is even, the last column is wall.
        height: the number of rows, from 3 to 2,048. If it is even, the last row is wall.
        seed: determines the maze and the goal.

    Returns:
        A layout with the start at the top left and a reachable goal.

    Raises:
        TypeError: an argument is not an integer.
        ValueError: an argument is out of range.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import minimum_spanning_tree

    rng, walls = _create_blank_map(width, height, seed)
    # Cells with even coordinates are nodes. The cell between two nodes is free if their edge is in a random spanning
    # tree.
    nodes: Array = np.arange(walls[::2, ::2].size, dtype=np.int32).reshape(walls[::2, ::2].shape)
    edges = np.append(nodes[:, :-1], nodes[:-1]), np.append(nodes[:, 1:], nodes[1:])
    graph = coo_array((1 + rng.random(len(edges[0])), edges), shape=(nodes.size, nodes.size))
    (y0, x0), (y1, x1) = (
        np.divmod(edge_nodes, nodes.shape[1]) for edge_nodes in minimum_spanning_tree(graph).nonzero()
    )
    walls[:] = True
    walls[::2, ::2] = walls[y0 + y1, x0 + x1] = False
    return _add_start_and_goal(walls, rng)


def scattered(width: int = 20, height: int = 20, seed: int = 0, density: float = 0.2) -> Layout:
    """Generate independent random wall cells, with one monotone path kept free between the start and the goal.

    Args:
        width: the number of columns, from 3 to 2,048.
        height: the number of rows, from 3 to 2,048.
        seed: determines the walls and the path.
        density: the probability that a cell outside the path is a wall.

    Returns:
        A layout with the start at the top left and the goal at the bottom right.

    Raises:
        TypeError: an argument has the wrong type.
        ValueError: an argument is out of range.
    """
    rng, walls = _create_blank_map(width, height, seed)
    walls |= rng.random(walls.shape) < validators.check_probability("density", density)
    is_downward = rng.permutation(np.arange(width + height - 2) < height - 1)
    walls[0, 0] = walls[np.cumsum(is_downward), np.cumsum(~is_downward)] = False
    return Layout(walls, starts=((0, 0),), goals=((width - 1, height - 1),))


def _create_blank_map(width: int, height: int, seed: int) -> tuple[np.random.Generator, Array]:
    shape = (
        validators.check_integer("height", height, 3, MAX_SIDE),
        validators.check_integer("width", width, 3, MAX_SIDE),
    )
    return np.random.default_rng(validators.check_integer("seed", seed, 0)), np.zeros(shape, bool)


def _add_start_and_goal(walls: Array, rng: np.random.Generator) -> Layout:
    """Return a layout that starts at the top left, with a goal in the more distant half of the reachable cells."""
    region = label_regions(~walls.ravel(), compute_destinations(walls, FOUR_DIRECTIONS))
    y, x = np.divmod(np.flatnonzero(region == region[0])[1:], walls.shape[1])
    goal = rng.choice(np.flatnonzero(x + y >= np.median(x + y)))
    return Layout(walls, starts=((0, 0),), goals=((x[goal], y[goal]),))
