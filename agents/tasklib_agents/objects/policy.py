"""The policy that plans online in an object model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tasklib_agents.objects.egocentric_map import EgocentricMap
from tasklib_agents.objects.episode_map import FullMap
from tasklib_agents.objects.memory import EpisodeMemory
from tasklib_agents.objects.observations import Observation
from tasklib_agents.objects.planner import PlanningBudget, SearchScheduler
from tasklib_agents.objects.predictor import ObjectPredictor


@dataclass(frozen=True, eq=False)
class ObjectPolicy:
    """A recurrent policy, whose state is the episode's map and plan. It does not learn.

    Attributes:
        rng: generates the random actions that it takes without a plan, unless `deterministic` is true.
        first_action: the start of the env's Discrete action space.
    """

    predictor: ObjectPredictor
    budget: PlanningBudget
    rng: np.random.Generator
    first_action: int = 0

    def predict(
        self, observation: Observation, state: Any = None, deterministic: bool = False
    ) -> tuple[int, EpisodeMemory]:
        """Return the action for one observation, and the next `state`. `state=None` starts an episode."""
        if state is None:
            rng = np.random.default_rng(0) if deterministic else self.rng
            state = create_memory(self.predictor, observation, SearchScheduler(self.budget), rng)
        elif isinstance(state, EpisodeMemory):
            state.observe(observation)
        else:
            raise TypeError(f"state must be None or the memory that predict last returned, not {state!r}")
        return self.select_action(state), state

    def select_action(self, memory: EpisodeMemory) -> int:
        return memory.select_action(self.predictor) + self.first_action


def create_memory(
    predictor: ObjectPredictor, observation: Observation, scheduler: SearchScheduler, rng: np.random.Generator
) -> EpisodeMemory:
    """Return the memory of an episode that starts with `observation`."""
    map_type = EgocentricMap if predictor.has_view else FullMap
    return EpisodeMemory(map_type(predictor.interface, observation), scheduler, rng)
