"""The failed actions and reached objectives of one episode, which prevent cycles in replanning."""

from collections import Counter

from tasklib_agents.objects.events import Event
from tasklib_agents.objects.geometry import Pose
from tasklib_agents.objects.predictions import ActionPrediction, Objective

_SIGNIFICANCE_LEVEL = 0.01  # a less probable run of failures rejects the prediction at that pose
_EXPLORATION_OBJECTIVES = (
    Objective.NOVEL_ACTION,
    Objective.IRREVERSIBLE_NOVEL_ACTION,
    Objective.NOVEL_IN_TESTED_CHANNELS,
    Objective.NOVEL_IN_ANY_CHANNEL,
)


class EpisodeHistory:
    """The failed actions of an episode, and the objectives that were reached without a termination.

    Attributes:
        failures: by pose, the number of consecutive times that an action did not cause its predicted event.
    """

    def __init__(self) -> None:
        self.failures: dict[Pose, Counter[tuple[int, Event]]] = {}
        self._reached: set[tuple[Objective, Event, Pose | None]] = set()

    def record_step(self, pose: Pose, prediction: ActionPrediction, was_predicted: bool) -> None:
        if not was_predicted:
            self.failures.setdefault(pose, Counter())[prediction.action, prediction.event] += 1
        elif pose in self.failures:
            del self.failures[pose][prediction.action, prediction.event]
        if prediction.objective not in _EXPLORATION_OBJECTIVES and (
            was_predicted or prediction.objective in (Objective.STOCHASTIC_EDIT, Objective.EXTRAPOLATION)
        ):
            self._reached.add(_make_achievement_key(pose, prediction))

    def is_prediction_rejected(self, pose: Pose, prediction: ActionPrediction) -> bool:
        failures = self.failures[pose][prediction.action, prediction.event]
        return failures > 0 and (1 - prediction.probability) ** failures < _SIGNIFICANCE_LEVEL

    def has_reached(self, pose: Pose, prediction: ActionPrediction) -> bool:
        return _make_achievement_key(pose, prediction) in self._reached

    def is_goal_rejected(self, event: Event) -> bool:
        """Return whether `event`, whose reward was only estimated, has occurred without terminating the episode."""
        return (Objective.REWARD, event.project_to_types(), None) in self._reached


def _make_achievement_key(pose: Pose, prediction: ActionPrediction) -> tuple[Objective, Event, Pose | None]:
    if prediction.is_repeatable:
        return prediction.objective, prediction.event, pose
    uses_types_only = prediction.objective in (Objective.REWARD, Objective.NOVEL_EVENT, Objective.IRREVERSIBLE_EVENT)
    return prediction.objective, prediction.event.project_to_types() if uses_types_only else prediction.event, None
