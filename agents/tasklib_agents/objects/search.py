"""Uniform-cost search over simulated states, with novelty pruning.

The arrangements of objects are too many to enumerate. A state is therefore retained only if its pose and inventory are
new, or if it combines them with an edit that no retained state has. This is width-based search (Lipovetzky and Geffner,
2012).
"""

import heapq
import math
from enum import Enum, auto
from itertools import count
from typing import NamedTuple

from tasklib_agents.objects.geometry import EIGHTHS, FORWARD, HEADING, Cell, Point, Pose, to_map_point
from tasklib_agents.objects.history import EpisodeHistory
from tasklib_agents.objects.predictions import ActionPrediction, Objective
from tasklib_agents.objects.simulator import Edit, MapSimulator, SimulatedState

_MAX_NEARBY_COST = 8  # in steps. Within it, a novel action takes priority over a reward.
_EDIT_COST = 0.5  # in steps, so that a plan avoids needless edits
_EVALUATION_COST = 10  # evaluating an uncached local view takes as long as this many node expansions
_COST_TOLERANCE = 1e-9
_NO_EDITS: frozenset[Edit] = frozenset()


class SearchWidth(Enum):
    """The edits that the novelty test considers."""

    LAST_EDIT = auto()  # while the agent is adjacent to it, which suffices to pass a door or to push a block
    PERSISTENT_EDITS = auto()  # all edits except drops
    ALL_EDITS = auto()


class SearchPlan(NamedTuple):
    """An action sequence and its objective. For `Objective.FRONTIER`, `frontier_point` is the cell to observe."""

    objective: Objective = Objective.NONE
    actions: tuple[int, ...] = ()
    frontier_point: Point | None = None


class _Node(NamedTuple):
    pose: Pose
    state: SimulatedState
    edits: frozenset[Edit]  # the edits that the novelty test considers
    parent: _Node | None
    action: int

    def trace_actions(self) -> tuple[int, ...]:
        actions, node = [], self
        while node.parent is not None:
            actions.append(node.action)
            node = node.parent
        return tuple(reversed(actions))


class WidthBasedSearch:
    """One search from the agent's current pose, at one width.

    Attributes:
        search_cost: the number of expanded nodes, plus `_EVALUATION_COST` for each uncached local view.
    """

    def __init__(self, simulator: MapSimulator, history: EpisodeHistory, width: SearchWidth) -> None:
        self.simulator, self.history, self.width = simulator, history, width
        self.best_plan, self.search_cost = SearchPlan(), 0
        self._visited: dict[tuple[Pose, Cell], tuple[frozenset[Edit], float]] = {}
        self._queue: list[tuple[float, int, _Node]] = []
        self._tie_breaker = count()

    def run(self, sufficient_objective: Objective, budget: int) -> SearchPlan:
        """Return the cheapest plan with the best objective found. Stop at `sufficient_objective`, or at `budget`."""
        predictor = self.simulator.predictor
        min_cost = 0 if predictor.novelty_counter is None else _MAX_NEARBY_COST
        self._push_node(0.0, self.simulator.episode_map.pose, self.simulator.get_initial_state(), _NO_EDITS, None, 0)
        while (
            self._queue and self.search_cost < budget and self.best_plan.objective is not Objective.NEARBY_NOVEL_ACTION
        ):
            cost, _, node = heapq.heappop(self._queue)
            if self.best_plan.objective <= sufficient_objective and cost >= min_cost:
                break
            evaluation_count = predictor.evaluation_count
            self._expand_node(cost, node)
            self.search_cost += 1 + _EVALUATION_COST * (predictor.evaluation_count - evaluation_count)
        return self.best_plan

    def _expand_node(self, cost: float, node: _Node) -> None:
        pose, episode_map, history = node.pose, self.simulator.episode_map, self.history
        faces_frontier = episode_map.is_partially_observed and to_map_point(pose, FORWARD) not in episode_map.cells
        if faces_frontier and self.best_plan.objective > Objective.FRONTIER and node.parent is not None:
            self.best_plan = SearchPlan(Objective.FRONTIER, node.trace_actions(), to_map_point(pose, FORWARD))
        has_failures = pose in history.failures
        for prediction in self.simulator.predict_actions(pose, node.state):
            if has_failures and history.is_prediction_rejected(pose, prediction):
                continue
            objective = (
                Objective.NEARBY_NOVEL_ACTION
                if prediction.objective is Objective.NOVEL_ACTION and cost < _MAX_NEARBY_COST
                else prediction.objective
            )
            if (
                objective < self.best_plan.objective
                and not faces_frontier
                and not history.has_reached(pose, prediction)
            ):
                self.best_plan = SearchPlan(objective, (*node.trace_actions(), prediction.action))
            if prediction.is_passable:
                self._push_successor(cost + prediction.cost, node, prediction)

    def _push_successor(self, cost: float, node: _Node, prediction: ActionPrediction) -> None:
        move, turn, cell_edits = prediction.change
        x, y = to_map_point(node.pose, move)
        state, edits = node.state, node.edits
        if cell_edits:
            state = self.simulator.apply_edits(node.pose, state, prediction)
            edits, cost = self._select_relevant_edits(state), cost + _EDIT_COST
        if edits and self.width is SearchWidth.LAST_EDIT:
            (edit_x, edit_y), _ = next(iter(edits))  # there is only one at this width
            if abs(x - edit_x) > 1 or abs(y - edit_y) > 1:
                edits = _NO_EDITS
        self._push_node(cost, (x, y, (node.pose[HEADING] + turn) % EIGHTHS), state, edits, node, prediction.action)

    def _select_relevant_edits(self, state: SimulatedState) -> frozenset[Edit]:
        if self.width is SearchWidth.LAST_EDIT:
            return _NO_EDITS if state.last_edit is None else frozenset([state.last_edit])
        if self.width is SearchWidth.PERSISTENT_EDITS:
            return frozenset(edit for edit in state.edits.items() if edit[0] not in state.drop_points)
        return frozenset(state.edits.items())

    def _push_node(
        self, cost: float, pose: Pose, state: SimulatedState, edits: frozenset[Edit], parent: _Node | None, action: int
    ) -> None:
        key = pose, state.carried
        visited_edits, min_cost = self._visited.get(key, (_NO_EDITS, math.inf))
        if cost < min_cost - _COST_TOLERANCE or not edits <= visited_edits:
            self._visited[key] = visited_edits | edits, min(cost, min_cost)
            heapq.heappush(self._queue, (cost, next(self._tie_breaker), _Node(pose, state, edits, parent, action)))
