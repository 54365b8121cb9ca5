"""The reward model of events. Source tasks are used only for events that the target task has not observed."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from tasklib_agents.objects.events import Event, RewardStatistics
from tasklib_agents.objects.experience import TaskExperience

FAILURE_COST = 50.0  # in steps: the length of the longest detour that a plan takes to avoid a failure
_MIN_POSITIVE_FRACTION = 0.25  # of similar events with a positive reward, for an unobserved event to be a goal
_MIN_FAILURE_FRACTION = 0.5


class RewardEstimate(NamedTuple):
    """The estimated value of an event.

    Attributes:
        is_goal: whether the event can give a reward.
        is_failure: whether it usually terminates the episode without a reward.
        cost: its cost in steps, in addition to that of an ordinary step.
        is_from_target: whether the estimate comes from the target task.
        is_exact: whether the estimate comes from this event, instead of an abstraction of it.
    """

    is_goal: bool = False
    is_failure: bool = False
    cost: float = 0.0
    is_from_target: bool = False
    is_exact: bool = False


@lru_cache(maxsize=10_000)
def _list_abstractions(event: Event) -> tuple[tuple[int, Event], ...]:
    """Return `(level, abstraction)` from fine to coarse. With one channel, only the level distinguishes two."""
    return tuple(enumerate((event, event.project_to_types(), event.project_to_cell_types())))


class TaskRewardModel:
    """One task's reward statistics, summed under each abstraction of their events."""

    def __init__(self, task: TaskExperience, is_from_target: bool) -> None:
        self.task, self.is_from_target = task, is_from_target
        self._totals: dict[tuple[int, Event], RewardStatistics] = {}
        for event, statistics in task.event_rewards.items():
            self._add_to_totals(event, statistics)
        self.update_scale()

    def add_statistics(self, event: Event, statistics: RewardStatistics) -> None:
        self.task.event_rewards[event] = self.task.event_rewards.get(event, RewardStatistics()) + statistics
        self._add_to_totals(event, statistics)

    def update_scale(self) -> None:
        """Recompute the reward of an ordinary step, and the amount of reward that equals a cost of one step."""
        all_statistics = self.task.event_rewards.values()
        ordinary_steps = [
            statistics
            for statistics in all_statistics
            if not statistics.termination_count and not statistics.positive_count
        ]
        self._step_reward = max((statistics.mean_reward for statistics in ordinary_steps), default=0.0)
        max_reward = max(
            (statistics.mean_reward for statistics in all_statistics if statistics.positive_count), default=0.0
        )
        if self._step_reward != 0:
            self._reward_per_step_cost = -self._step_reward
        else:  # steps have no reward, so a failure costs as much as the largest reward
            self._reward_per_step_cost = (max_reward if max_reward > 0 else 1.0) / FAILURE_COST
        self._has_positive_reward = any(statistics.positive_count for statistics in all_statistics)

    def estimate_reward(self, event: Event) -> RewardEstimate | None:
        for level, abstraction in _list_abstractions(event):
            if (statistics := self._totals.get((level, abstraction))) is not None:
                return self._build_estimate(statistics, is_exact=level == 0)
        return None

    def _build_estimate(self, statistics: RewardStatistics, is_exact: bool) -> RewardEstimate:
        termination_fraction = statistics.termination_count / statistics.count
        is_goal = (
            statistics.positive_count > 0
            if is_exact
            else statistics.positive_count >= _MIN_POSITIVE_FRACTION * statistics.count
        )
        # with step penalties, a termination with no larger penalty is a goal
        if not self._has_positive_reward and self._step_reward < 0:
            is_goal = statistics.termination_count > 0 and statistics.mean_reward >= self._step_reward
        cost = 0.0
        if not is_goal:
            cost = (
                max(self._step_reward - statistics.mean_reward, 0) / self._reward_per_step_cost
                + termination_fraction * FAILURE_COST
            )
        is_failure = not is_goal and termination_fraction >= _MIN_FAILURE_FRACTION
        return RewardEstimate(is_goal, is_failure, cost, self.is_from_target, is_exact)

    def _add_to_totals(self, event: Event, statistics: RewardStatistics) -> None:
        for key in _list_abstractions(event):
            self._totals[key] = self._totals.get(key, RewardStatistics()) + statistics


class RewardModel:
    """The reward models of the target task and of its sources."""

    def __init__(self, target: TaskExperience, sources: Sequence[TaskExperience]) -> None:
        self.target = TaskRewardModel(target, is_from_target=True)
        self.sources = [TaskRewardModel(task, is_from_target=False) for task in sources]

    def estimate_reward(self, event: Event) -> RewardEstimate:
        """Return the target's estimate for `event`, or else the most optimistic estimate of a source."""
        if (estimate := self.target.estimate_reward(event)) is not None:
            return estimate
        source_estimates = [estimate for task in self.sources if (estimate := task.estimate_reward(event)) is not None]
        return max(source_estimates, key=lambda estimate: (estimate.is_goal, -estimate.cost), default=RewardEstimate())

    def list_goal_events(self) -> list[Event]:
        """Return the events of all tasks that are estimated to be goals in the target."""
        tasks = (rewards.task for rewards in (self.target, *self.sources))
        events = {
            event: None
            for task in tasks
            for event, statistics in task.event_rewards.items()
            if statistics.positive_count or statistics.termination_count
        }
        return [event for event in events if self.estimate_reward(event).is_goal]
