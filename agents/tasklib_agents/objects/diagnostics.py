"""Evidence that a task has dynamics or rewards that an object model cannot represent."""

from collections import deque
from collections.abc import Iterator

from tasklib_agents.objects.episode_map import ObservedStep
from tasklib_agents.objects.experience import TaskExperience
from tasklib_agents.objects.observations import Observation
from tasklib_agents.objects.predictions import ActionPrediction

_RECENT_STEPS = 200
_MAX_ERROR_FRACTION = 0.2  # of the recent predictions
_MAX_DISTANT_CHANGE_FRACTION = 0.02  # of the steps. Localization errors cause a few.
_MAX_MISSIONS = 100
_MAX_UNREWARDED_STEPS = 500  # most solvable tasks give a reward within this many


class TaskDiagnostics:
    """Collects statistics of the steps, and reports those that indicate an unsupported task."""

    def __init__(self) -> None:
        self._missions: set[str] = set()
        self._recent_errors: deque[bool] = deque(maxlen=_RECENT_STEPS)
        self._distant_change_steps = 0

    def record_start(self, observation: Observation) -> None:
        if "mission" in observation and len(self._missions) < _MAX_MISSIONS:
            self._missions.add(str(observation["mission"]))

    def record_step(self, prediction: ActionPrediction, step: ObservedStep) -> None:
        self._distant_change_steps += step.distant_change_count > 0
        if prediction.motion_prior.is_confident:
            self._recent_errors.append(step.change != prediction.change)

    def iterate_warnings(self, task: TaskExperience) -> Iterator[str]:
        if len(self._missions) > 1:
            yield "The mission's text differs between episodes. The agent cannot read it, and acts alike under all."
        if any(0 < statistics.positive_count < statistics.count for statistics in task.event_rewards.values()):
            yield "The same event was rewarded only some of the time. The reward depends on more than the nearby cells."
        if task.steps >= _MAX_UNREWARDED_STEPS and not any(
            statistics.positive_count for statistics in task.event_rewards.values()
        ):
            yield (
                f"It has found no reward in {task.steps:,} steps. The reward may depend on the mission's "
                "text or on the order of events, which it cannot represent."
            )
        if self._distant_change_steps > _MAX_DISTANT_CHANGE_FRACTION * task.steps:
            yield (
                f"Cells changed beyond the agent's reach in {self._distant_change_steps:,} steps. "
                "It cannot represent objects that move by themselves."
            )
        if sum(self._recent_errors) > _MAX_ERROR_FRACTION * len(self._recent_errors):
            yield (
                f"{sum(self._recent_errors)} of its last {len(self._recent_errors)} predictions failed. The env is "
                "highly stochastic, has objects that move by themselves, or depends on unobserved state."
            )
