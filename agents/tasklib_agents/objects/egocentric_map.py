"""Mapping and localization from egocentric views, which do not include the agent's position."""

from functools import cache

import numpy as np

from tasklib_agents.objects.assumptions import check_not_pixels
from tasklib_agents.objects.episode_map import EpisodeMap, MotionPrior, ObservedStep
from tasklib_agents.objects.geometry import (
    EIGHTHS,
    FORWARD,
    HEADING,
    SLOT_BY_OFFSET,
    TYPE,
    ZERO_OFFSET,
    Cell,
    Point,
    Pose,
    rotate_offset,
    to_map_point,
)
from tasklib_agents.objects.observations import ObjectInterface, Observation
from tasklib_envs.arrays import Array

_UNOBSERVED_TYPE = 0
_MIN_ONE_HOT_CHANNELS = 4  # a view of three integer codes can consist of zeros and ones
_MOVES = [(x, y) for x, y in SLOT_BY_OFFSET if x == 0 or y == 0]
_TWO_AHEAD = (0, -2)
# A move's matching cost is the number of cells in which the view contradicts the map, plus this if it is unusual.
_UNUSUAL_MOVE_COST = 1.5
_TIE_TOLERANCE = 1  # closer matching costs are tied, since an edit of one cell can resemble a move
_MAX_CONTRADICTIONS = 8  # with more, localization has failed and the map is reset


class EgocentricMap(EpisodeMap):
    """A map whose origin is the first position. Each later position is the one at which the view matches best."""

    is_partially_observed = True
    _occluded_points: set[Point]  # cells that the agent has occupied, and has not observed since

    def __init__(self, interface: ObjectInterface, observation: Observation) -> None:
        super().__init__(interface)
        image = np.asarray(observation["image"])
        check_not_pixels(image)
        self._is_one_hot = _is_one_hot(image)
        self._reset_map(observation)
        self.empty_inventory = self.carried

    def update_from_observation(self, observation: Observation, motion_prior: MotionPrior) -> ObservedStep:
        heading, carried, view = self._parse_observation(observation)
        move, is_certain = self._find_move(heading, carried, view, motion_prior)
        x, y = to_map_point(self.pose, move)
        changed = self._find_contradictions(view, move)
        observed = {(x + dx, y + dy): cell for (dx, dy), cell in view.items()}
        step = self._apply_step(
            (x, y, heading), carried, observed, changed, is_certain and len(changed) <= _MAX_CONTRADICTIONS
        )
        self._last_view = view
        self._occluded_points = self._occluded_points.difference(observed) | {(x, y)}
        if len(changed) > _MAX_CONTRADICTIONS:
            self._reset_map(observation)
        return step

    def _reset_map(self, observation: Observation) -> None:
        heading, carried, self._last_view = self._parse_observation(observation)
        self.cells.clear()
        # The agent's own cell is hidden. Until it is observed, it is assumed to equal the empty inventory.
        self._update_state((0, 0, heading), carried, {**self._last_view, ZERO_OFFSET: carried})
        self._occluded_points = {ZERO_OFFSET}

    def _parse_observation(self, observation: Observation) -> tuple[int, Cell, dict[Point, Cell]]:
        """Return the heading, the inventory, and the visible cells by their offset in the map's frame."""
        image = np.asarray(observation["image"])
        if self._is_one_hot:
            image = _decode_one_hot(image)
        heading = int(observation["direction"]) * EIGHTHS // self.interface.n_headings
        cells = zip(_list_view_offsets(len(image), heading), image.reshape(-1, image.shape[-1]).tolist(), strict=True)
        view = {
            offset: tuple(cell) for offset, cell in cells if cell[TYPE] != _UNOBSERVED_TYPE or offset == ZERO_OFFSET
        }
        return heading, view.pop(ZERO_OFFSET), view

    def _find_move(
        self, heading: int, carried: Cell, view: dict[Point, Cell], motion_prior: MotionPrior
    ) -> tuple[Point, bool]:
        """Return the move and whether it is certain. Beside a uniform wall, only `motion_prior` determines it."""
        has_other_effect = heading != self.pose[HEADING] or carried != self.carried
        if not has_other_effect and view == self._last_view and rotate_offset(_TWO_AHEAD, heading) not in view:
            return ZERO_OFFSET, True  # a move into the occluding cell would have changed the view
        if motion_prior.is_confident and not self._find_contradictions(view, motion_prior.move):
            return motion_prior.move, True
        usual_moves = (ZERO_OFFSET,) if has_other_effect else (ZERO_OFFSET, FORWARD)
        matching_costs = {
            move: len(self._find_contradictions(view, move)) + _UNUSUAL_MOVE_COST * (move not in usual_moves)
            for move in _MOVES
        }
        best_move = min(matching_costs, key=matching_costs.__getitem__)
        tied_moves = [
            move for move, cost in matching_costs.items() if cost <= matching_costs[best_move] + _TIE_TOLERANCE
        ]
        if motion_prior.move in tied_moves and motion_prior.is_confident:
            return motion_prior.move, True
        plausible_moves = [move for move in tied_moves if move in usual_moves] or tied_moves
        if plausible_moves == [best_move]:
            return best_move, True
        if view != self._last_view and motion_prior.modal_move in plausible_moves:
            return motion_prior.modal_move, True
        return (
            motion_prior.move if matching_costs.get(motion_prior.move) == matching_costs[best_move] else best_move
        ), False

    def _find_contradictions(self, view: dict[Point, Cell], move: Point) -> list[Point]:
        x, y = to_map_point(self.pose, move)
        points = (((x + dx, y + dy), cell) for (dx, dy), cell in view.items())
        return [
            point
            for point, cell in points
            if self.cells.get(point, cell) != cell and point not in self._occluded_points
        ]


def _is_one_hot(image: Array) -> bool:
    """Return whether each cell concatenates one-hot vectors. Bit 0 means unobserved, so the agent's cell lacks it."""
    bit_counts = np.unique(image.sum(axis=-1))
    is_binary = image.shape[-1] >= _MIN_ONE_HOT_CHANNELS and np.isin(image, (0, 1)).all()
    return bool(is_binary and len(bit_counts) == 1 and bit_counts[0] > 0 and not image[len(image) // 2, -1, TYPE])


def _decode_one_hot(image: Array) -> Array:
    """Return the indices of each cell's set bits, padded with zeros to the same number of channels."""
    indices = np.argsort(image == 0, axis=-1, stable=True)
    return np.where(np.take_along_axis(image, indices, axis=-1), indices, 0)


@cache
def _list_view_offsets(view_size: int, heading: int) -> list[Point]:
    """Return the map offset of each cell of a `[column, row]` image, with the agent in the middle of the last row."""
    pose: Pose = 0, 0, heading
    return [
        to_map_point(pose, (column - view_size // 2, row - view_size + 1))
        for column in range(view_size)
        for row in range(view_size)
    ]
