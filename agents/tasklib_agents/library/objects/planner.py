"""The planner for object models."""

from dataclasses import dataclass

import numpy as np

from tasklib_agents.library.objects.dynamics import ObjectDynamicsModel
from tasklib_agents.objects.observations import detect_interface
from tasklib_agents.objects.planner import PlanningBudget
from tasklib_agents.objects.policy import ObjectPolicy
from tasklib_agents.objects.predictor import ObjectPredictor
from tasklib_agents.planners.base import Planner
from tasklib_envs.aliases import Env
from tasklib_similarity.data.task_kind import has_full_map


@dataclass(frozen=True)
class ObjectPlanner(Planner[ObjectDynamicsModel, ObjectPolicy]):
    """Builds a policy that searches the map of each episode. It reads only the spaces of `env`."""

    env: Env
    budget: PlanningBudget

    def compute_policy(self, model: ObjectDynamicsModel, rng: np.random.Generator) -> ObjectPolicy:
        target, has_view = model.target_model, not has_full_map(self.env.observation_space)
        predictor = ObjectPredictor(
            detect_interface(self.env), target.tasks[-1], model.source_tasks, target.xi, has_view
        )
        return ObjectPolicy(predictor, self.budget, rng, int(getattr(self.env.action_space, "start", 0)))
