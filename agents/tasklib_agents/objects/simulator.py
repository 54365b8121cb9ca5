"""Simulation of predicted steps on the map of an episode."""

from collections.abc import Mapping
from typing import NamedTuple

from tasklib_agents.objects.episode_map import EpisodeMap
from tasklib_agents.objects.experience import Trigger
from tasklib_agents.objects.geometry import (
    CARRIED,
    EIGHTHS,
    HEADING,
    OFFSET_BY_SLOT,
    ZERO_OFFSET,
    Cell,
    LocalView,
    Point,
    Pose,
    compute_chebyshev_distance,
    rotate_offset,
    scale_direction,
    to_map_point,
)
from tasklib_agents.objects.predictions import ActionPrediction
from tasklib_agents.objects.predictor import ObjectPredictor

type Edit = tuple[Point, Cell]


class SimulatedState(NamedTuple):
    """The inventory and the map after a sequence of predicted steps.

    Attributes:
        edits: the cells that differ from the episode's map.
        drop_points: the positions at which the agent has dropped an object.
        last_edit: the latest edit other than a drop. Of several in one step, it is the farthest from the agent.
    """

    carried: Cell
    edits: Mapping[Point, Cell]
    drop_points: frozenset[Point] = frozenset()
    last_edit: Edit | None = None


class MapSimulator:
    """Applies a predictor's current rules to simulated states of one map."""

    def __init__(self, episode_map: EpisodeMap, predictor: ObjectPredictor) -> None:
        self.episode_map, self.predictor = episode_map, predictor
        offsets = [OFFSET_BY_SLOT[slot] for slot in predictor.slots if slot != CARRIED]
        self._offsets = [[rotate_offset(offset, heading) for offset in offsets] for heading in range(EIGHTHS)]

    def get_initial_state(self) -> SimulatedState:
        return SimulatedState(self.episode_map.carried, {})

    def predict_actions(self, pose: Pose, state: SimulatedState) -> list[ActionPrediction]:
        cells = self._read_cells(pose, state)
        predictions = self.predictor.predict_actions(cells)
        if not self.predictor.has_slide_rules:
            return predictions
        return [self._extend_slide(prediction, pose, state, cells) for prediction in predictions]

    def apply_edits(self, pose: Pose, state: SimulatedState, prediction: ActionPrediction) -> SimulatedState:
        carried, edits, drop_points, last_edit = state.carried, dict(state.edits), state.drop_points, None
        for slot, cell in prediction.change.edits:
            if slot == CARRIED:
                carried = cell
                continue
            point = to_map_point(pose, OFFSET_BY_SLOT[slot])
            is_from_inventory = cell == state.carried and carried != state.carried
            if is_from_inventory and cell != self.episode_map.empty_inventory:
                drop_points |= {point}
            else:
                drop_points, last_edit = drop_points - {point}, (point, cell)
            edits[point] = cell
            if cell == self.episode_map.cells.get(point):
                del edits[point]
        return SimulatedState(carried, edits, drop_points, last_edit)

    def _read_cells(self, pose: Pose, state: SimulatedState) -> LocalView:
        x, y, heading = pose
        cells, edits, absent_cell = self.episode_map.cells, state.edits, self.episode_map.absent_cell
        local_cells = [state.carried]
        for dx, dy in self._offsets[heading]:
            point = x + dx, y + dy
            local_cells.append(edits.get(point) or cells.get(point, absent_cell))
        return tuple(local_cells)

    def _extend_slide(
        self, prediction: ActionPrediction, pose: Pose, state: SimulatedState, cells: LocalView
    ) -> ActionPrediction:
        """Return `prediction` with its move extended to the cell at which the slide stops."""
        direction, predictor = prediction.change.move, self.predictor
        if compute_chebyshev_distance(direction) != 1 or not prediction.is_covered:
            return prediction
        next_state = self.apply_edits(pose, state, prediction) if prediction.change.edits else state
        slide_length, is_covered = 0, True
        while is_covered:
            slide_length += 1
            move = scale_direction(direction, slide_length)
            x, y = point = to_map_point(pose, move)
            local_view = predictor.expand_cells(self._read_cells((x, y, pose[HEADING]), next_state))
            leaf = predictor.dynamics.find_leaf(
                Trigger.from_slide(prediction.action, direction, slide_length), local_view
            )
            is_covered = point in self.episode_map.cells and (leaf is None or leaf.covers(local_view))
            if leaf is None or leaf.effect.move == ZERO_OFFSET:
                break
        if slide_length == 1 and is_covered:
            return prediction
        start_view, change = predictor.expand_cells(cells), prediction.change._replace(move=move)
        entered_cell = state.edits.get(point) or self.episode_map.cells.get(point, self.episode_map.absent_cell)
        event = predictor.build_event(prediction.action, start_view, change, entered_cell)
        return predictor.evaluate_action(prediction.action, start_view, change, event, is_covered)
