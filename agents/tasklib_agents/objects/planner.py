"""The planning budget, and the scheduling of searches within it."""

from dataclasses import dataclass

from tasklib_agents.objects.geometry import TYPE
from tasklib_agents.objects.history import EpisodeHistory
from tasklib_agents.objects.predictions import Objective
from tasklib_agents.objects.search import SearchPlan, SearchWidth, WidthBasedSearch
from tasklib_agents.objects.simulator import MapSimulator
from tasklib_envs import validators

# The widest search rarely improves a plan, so its cost is limited to this multiple of the previous search's.
_WIDEST_SEARCH_COST_FACTOR = 4


@dataclass(frozen=True)
class PlanningBudget:
    """The limit on an object agent's search. The time per step grows at most linearly with the map's area.

    Args:
        per_step: the number of states that each env step allows, in addition to one for each pose on the map.
        saved_steps: the maximum number of steps whose unused allowance accumulates.

    Raises:
        TypeError: an argument is not an integer.
        ValueError: an argument is below 1.
    """

    per_step: int = 200
    saved_steps: int = 60

    def __post_init__(self) -> None:
        validators.check_integer("per_step", self.per_step, 1)
        validators.check_integer("saved_steps", self.saved_steps, 1)


class SearchScheduler:
    """Runs searches of increasing width, within the budget.

    Attributes:
        truncated_search_count: the number of searches that exhausted the budget.
    """

    def __init__(self, budget: PlanningBudget) -> None:
        self.budget, self.truncated_search_count = budget, 0
        self._saved_steps = float(budget.saved_steps)

    def add_step_to_budget(self) -> None:
        self._saved_steps = min(self._saved_steps + 1, self.budget.saved_steps)

    def find_plan(self, simulator: MapSimulator, history: EpisodeHistory, best_reachable: Objective) -> SearchPlan:
        """Return the best plan. `best_reachable` is the best objective that earlier searches have not excluded."""
        episode_map = simulator.episode_map
        per_step = self.budget.per_step + len(episode_map.cells) * episode_map.interface.n_headings
        if best_reachable <= Objective.REWARD and not _has_required_types(simulator, history):
            best_reachable = Objective.FRONTIER
        if best_reachable is Objective.FRONTIER and not episode_map.is_partially_observed:
            best_reachable = Objective.NOVEL_ACTION
        # A wider search is slow, so it runs only if the best objective so far may be irreversible.
        acceptable_objective = (
            Objective.NOVEL_ACTION
            if best_reachable <= Objective.REWARD
            else max(best_reachable, Objective.STOCHASTIC_EDIT)
        )
        best_plan, search_cost = SearchPlan(), 0
        # The widest search is by far the slowest, so it runs only if a reward may be reachable.
        widths = (
            list(SearchWidth)
            if best_reachable <= Objective.REWARD
            else [SearchWidth.LAST_EDIT, SearchWidth.PERSISTENT_EDITS]
        )
        for width in widths:
            allowance = int(self._saved_steps * per_step)
            search = WidthBasedSearch(simulator, history, width)
            limit = (
                min(allowance, _WIDEST_SEARCH_COST_FACTOR * search_cost)
                if width is SearchWidth.ALL_EDITS
                else allowance
            )
            candidate = search.run(best_reachable, limit)
            best_plan, search_cost = min(best_plan, candidate, key=lambda plan: plan.objective), search.search_cost
            self._saved_steps = max(self._saved_steps - search_cost / per_step, 0.0)
            self.truncated_search_count += search_cost >= allowance
            if search_cost >= allowance or best_plan.objective <= acceptable_objective:
                break
        return best_plan


def _has_required_types(simulator: MapSimulator, history: EpisodeHistory) -> bool:
    """Return whether the map has had all cell types of some goal event. Otherwise no search can reach a reward."""
    types = {cell[TYPE] for cell in simulator.episode_map.distinct_cells}
    goal_events = simulator.predictor.goal_events
    return any(event.get_required_types() <= types and not history.is_goal_rejected(event) for event in goal_events)
