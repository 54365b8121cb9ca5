"""The recurrent state of an object policy: the map, the plan and the failed actions of one episode."""

from collections import deque

import numpy as np

from tasklib_agents.objects.effects import NO_CHANGE
from tasklib_agents.objects.episode_map import EpisodeMap, ObservedStep
from tasklib_agents.objects.history import EpisodeHistory
from tasklib_agents.objects.observations import Observation
from tasklib_agents.objects.planner import SearchScheduler
from tasklib_agents.objects.predictions import ActionPrediction, Objective
from tasklib_agents.objects.predictor import ObjectPredictor
from tasklib_agents.objects.search import SearchPlan
from tasklib_agents.objects.simulator import MapSimulator

_INITIAL_RANDOM_STEPS = 20  # random steps after a failed search, before the next. The count doubles after each failure.


class EpisodeMemory:
    """The state of one episode. Calls of `select_action` or `force_action` must alternate with `observe`.

    Attributes:
        last_prediction: the prediction for the last selected action.
    """

    last_prediction: ActionPrediction

    def __init__(self, episode_map: EpisodeMap, scheduler: SearchScheduler, rng: np.random.Generator) -> None:
        self.episode_map, self.scheduler, self.rng = episode_map, scheduler, rng
        self.history, self.plan = EpisodeHistory(), SearchPlan()
        self._actions: deque[int] = deque()
        self._best_reachable = Objective.REWARD
        self._remaining_random_steps, self._next_random_steps = 0, _INITIAL_RANDOM_STEPS

    def select_action(self, predictor: ObjectPredictor) -> int:
        simulator = MapSimulator(self.episode_map, predictor)
        self.scheduler.add_step_to_budget()
        if not self._actions and not self._remaining_random_steps:
            self._update_plan(simulator)
        predictions = simulator.predict_actions(self.episode_map.pose, simulator.get_initial_state())
        if self._actions:
            self.last_prediction = predictions[self._actions.popleft()]
        else:
            self._remaining_random_steps -= 1
            safe_predictions = [prediction for prediction in predictions if prediction.is_safe] or predictions
            self.last_prediction = safe_predictions[self.rng.integers(len(safe_predictions))]
        return self.last_prediction.action

    def force_action(self, predictor: ObjectPredictor, action: int) -> int:
        """Select `action` instead of a planned one, and return it."""
        simulator = MapSimulator(self.episode_map, predictor)
        self.last_prediction = simulator.predict_actions(self.episode_map.pose, simulator.get_initial_state())[action]
        self._actions.clear()
        return action

    def discard_plan(self) -> None:
        """Clear the plan and the history, after a change of the rules that they were computed from."""
        self._actions.clear()
        self.history, self._best_reachable, self._remaining_random_steps = EpisodeHistory(), Objective.REWARD, 0

    def observe(self, observation: Observation) -> ObservedStep:
        episode_map, last_prediction = self.episode_map, self.last_prediction
        n_distinct_cells, n_cells = len(episode_map.distinct_cells), len(episode_map.cells)
        step = episode_map.update_from_observation(observation, last_prediction.motion_prior)
        was_predicted = step.is_certain and step.change == last_prediction.change
        self.history.record_step(step.pose, last_prediction, was_predicted)
        # No search expands an extrapolated effect, so the current plan cannot have used it.
        has_extrapolated_effect = not last_prediction.is_covered and step.change != NO_CHANGE
        has_new_information = (
            len(episode_map.distinct_cells) > n_distinct_cells
            or step.distant_change_count > 0
            or has_extrapolated_effect
        )
        if (
            has_new_information
            or not was_predicted
            or len(episode_map.cells) != n_cells
            or last_prediction.objective is Objective.REWARD
        ):
            self._best_reachable = Objective.REWARD
        if has_new_information or not was_predicted or self.plan.frontier_point in episode_map.cells:
            self._actions.clear()
            self._remaining_random_steps = 0
        return step

    def _update_plan(self, simulator: MapSimulator) -> None:
        self.plan = self.scheduler.find_plan(simulator, self.history, self._best_reachable)
        self._actions.extend(self.plan.actions)
        self._best_reachable = max(self.plan.objective, Objective.REWARD)
        if self.plan.objective is Objective.NONE:
            self._remaining_random_steps, self._best_reachable = self._next_random_steps, Objective.REWARD
            self._next_random_steps *= 2
            self.history.failures.clear()
