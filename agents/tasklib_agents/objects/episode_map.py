"""The map of one episode, and its implementation for fully observed grids."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from tasklib_agents.objects.effects import Change
from tasklib_agents.objects.geometry import (
    CARRIED,
    EIGHTHS,
    HEADING,
    OFFSET_BY_SLOT,
    SLOT_BY_OFFSET,
    TYPE,
    Cell,
    LocalView,
    Point,
    Pose,
    is_within_reach,
    to_agent_offset,
    to_map_point,
)
from tasklib_agents.objects.observations import ObjectInterface, Observation

# Two types that have replaced each other this often out of reach are exogenous, even beside the agent.
_MIN_EXOGENOUS_SWAP_COUNT = 4


class MotionPrior(NamedTuple):
    """The model's prediction of a move, which localizes the agent when the view is ambiguous.

    Attributes:
        move: the predicted offset.
        is_confident: whether the rule was fitted to the cell types of this local view.
        modal_move: the move of the action's most frequent effect other than `NO_EFFECT`, or None.
    """

    move: Point
    is_confident: bool
    modal_move: Point | None


class ObservedStep(NamedTuple):
    """One env step, as inferred from the observations.

    Attributes:
        pose: the pose before the step.
        entered_cell: the cell at the final position, with its value before the step.
        is_certain: whether the observation determines the move.
        distant_change_count: the number of cells that changed beyond `REACH`.
    """

    pose: Pose
    change: Change
    entered_cell: Cell
    is_certain: bool
    distant_change_count: int


class EpisodeMap(ABC):
    """The cells observed in one episode, with the agent's pose and inventory.

    Attributes:
        cells: the observed cells, by position.
        distinct_cells: every cell value that has been observed or carried.
        empty_inventory: the value of `carried` at the start of the episode.
    """

    is_partially_observed: bool
    pose: Pose
    carried: Cell
    empty_inventory: Cell

    def __init__(self, interface: ObjectInterface) -> None:
        self.interface, self.absent_cell = interface, interface.absent_cell
        self.cells: dict[Point, Cell] = {}
        self.distinct_cells: set[Cell] = set()
        self._distant_swaps: Counter[frozenset[int]] = Counter()

    @abstractmethod
    def update_from_observation(self, observation: Observation, motion_prior: MotionPrior) -> ObservedStep:
        """Update the map from the observation after an action, and return the inferred step."""

    def get_local_view(self, pose: Pose) -> LocalView:
        return self.carried, *(
            self.cells.get(to_map_point(pose, offset), self.absent_cell) for offset in OFFSET_BY_SLOT.values()
        )

    def _apply_step(
        self,
        pose: Pose,
        carried: Cell,
        observed: Mapping[Point, Cell],
        changed: Iterable[Point],
        is_certain: bool = True,
    ) -> ObservedStep:
        """Move to `pose` and merge `observed`, which contradicts the map at the points `changed`."""
        start_pose, (x, y, heading) = self.pose, pose
        edits = [] if carried == self.carried else [(CARRIED, carried)]
        distant_change_count = 0
        for point in changed:
            types = frozenset([self.cells[point][TYPE], observed[point][TYPE]])
            if not is_within_reach(start_pose, point):
                distant_change_count += 1
                self._distant_swaps[types] += 1
            elif self._distant_swaps[types] < _MIN_EXOGENOUS_SWAP_COUNT or carried != self.carried:
                edits.append((SLOT_BY_OFFSET[to_agent_offset(start_pose, point)], observed[point]))
        change = Change(
            to_agent_offset(start_pose, (x, y)), (heading - start_pose[HEADING]) % EIGHTHS, tuple(sorted(edits))
        )
        entered_cell = self.cells.get((x, y), self.absent_cell)
        self._update_state(pose, carried, observed)
        return ObservedStep(start_pose, change, entered_cell, is_certain, distant_change_count)

    def _update_state(self, pose: Pose, carried: Cell, observed: Mapping[Point, Cell]) -> None:
        self.pose, self.carried = pose, carried
        self.cells.update(observed)
        self.distinct_cells.update(observed.values(), [carried])


class FullMap(EpisodeMap):
    """The map of an env that observes all cells and the agent's position."""

    is_partially_observed = False

    def __init__(self, interface: ObjectInterface, observation: Observation) -> None:
        super().__init__(interface)
        self._array = np.array(observation["cells"])
        cells = {(x, y): tuple(cell) for y, row in enumerate(self._array.tolist()) for x, cell in enumerate(row)}
        self._update_state(*self._read_agent_state(observation), cells)
        self.empty_inventory = self.carried

    def update_from_observation(self, observation: Observation, motion_prior: MotionPrior) -> ObservedStep:
        array = np.array(observation["cells"])
        changed_indices = np.argwhere((array != self._array).any(axis=-1)).tolist()
        observed = {(x, y): tuple(array[y, x].tolist()) for y, x in changed_indices}
        self._array = array
        return self._apply_step(*self._read_agent_state(observation), observed, changed=observed)

    def _read_agent_state(self, observation: Observation) -> tuple[Pose, Cell]:
        x, y = map(int, observation["position"])
        heading = int(observation.get("heading", 0)) * (EIGHTHS // self.interface.n_headings) % EIGHTHS
        return (x, y, heading), tuple(map(int, observation.get("carrying", self.absent_cell)))
