"""The indexing of the cells around an agent, in its own frame.

A local view has one cell for each slot: the inventory, then the cells within `REACH` steps, nearest first. Offsets are
`(right, down)` for an agent that faces up. Headings and turns are in eighths of a turn, clockwise.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import product
from operator import itemgetter

type Cell = tuple[int, ...]  # one value for each channel
type Point = tuple[int, int]
type Pose = tuple[int, int, int]  # x, y and heading
type LocalView = Sequence[Cell]

TYPE = 0  # the most informative channel of a cell
HEADING = 2  # the index of the heading in a pose
REACH = 2  # steps, within which an action can change cells
EIGHTHS = 8
ZERO_OFFSET: Point = (0, 0)
FORWARD: Point = (0, -1)
ABSENT = -(2**31)  # the value of every channel of a cell that is unobserved or outside the map

CARRIED = 0
_WINDOW = sorted(
    product(range(-REACH, REACH + 1), repeat=2), key=lambda point: (point[0] ** 2 + point[1] ** 2, point[1], point[0])
)
SLOT_BY_OFFSET: dict[Point, int] = {(x, y): slot for slot, (x, y) in enumerate(_WINDOW, start=CARRIED + 1)}
OFFSET_BY_SLOT: dict[int, Point] = {slot: offset for offset, slot in SLOT_BY_OFFSET.items()}
N_SLOTS = len(SLOT_BY_OFFSET) + 1
AGENT_SLOT, FRONT_SLOT = SLOT_BY_OFFSET[ZERO_OFFSET], SLOT_BY_OFFSET[FORWARD]
NEIGHBORS = tuple(slot for (x, y), slot in SLOT_BY_OFFSET.items() if abs(x) + abs(y) == 1)


def compute_chebyshev_distance(offset: Point) -> int:
    """Return the number of steps to `offset`, where a diagonal step counts as one."""
    return max(abs(offset[0]), abs(offset[1]))


@cache
def rotate_offset(offset: Point, eighths: int) -> Point:
    """Rotate `offset` clockwise along its square ring, which preserves its Chebyshev distance at any heading."""
    radius = compute_chebyshev_distance(offset)
    if radius == 0:
        return offset
    side = range(-radius, radius)
    ring = [(i, -radius) for i in side] + [(radius, i) for i in side]
    ring += [(-x, -y) for x, y in ring]
    return ring[(ring.index(offset) + eighths * radius) % len(ring)]


def to_map_point(pose: Pose, offset: Point) -> Point:
    """Convert an offset in the agent's frame to a position on the map."""
    x, y, heading = pose
    dx, dy = rotate_offset(offset, heading)
    return x + dx, y + dy


def to_agent_offset(pose: Pose, point: Point) -> Point:
    """Convert a position on the map to an offset in the agent's frame."""
    (x, y, heading), (point_x, point_y) = pose, point
    return rotate_offset((point_x - x, point_y - y), -heading)


def is_within_reach(pose: Pose, point: Point) -> bool:
    (x, y, _), (point_x, point_y) = pose, point
    return compute_chebyshev_distance((point_x - x, point_y - y)) <= REACH


def decompose_move(move: Point) -> tuple[Point, int]:
    """Return the unit direction and the length of a straight move, or `(move, 1)` for any other move."""
    (dx, dy), length = move, compute_chebyshev_distance(move)
    if length > 1 and dx % length == dy % length == 0:
        return (dx // length, dy // length), length
    return move, 1


def scale_direction(direction: Point, length: int) -> Point:
    """Return the move of `length` steps in `direction`, which inverts `decompose_move`."""
    dx, dy = direction
    return dx * length, dy * length


def make_slot_getter(slots: Iterable[int]) -> Callable[[LocalView], LocalView]:
    """Return a fast function from a local view to its cells at `slots`, in increasing order of slot."""
    sorted_slots = sorted(slots)
    if len(sorted_slots) > 1:
        return itemgetter(*sorted_slots)
    return lambda local_view: tuple(local_view[slot] for slot in sorted_slots)
