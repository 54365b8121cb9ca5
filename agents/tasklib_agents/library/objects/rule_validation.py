"""Testing one task's rules, action by action, on another task's transitions."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from tasklib_agents.objects.dynamics import RuleSet
from tasklib_agents.objects.effects import NO_CHANGE
from tasklib_agents.objects.experience import TaskExperience

_MIN_REFUTING_FRACTION = 0.5  # of an action's informative steps. Slips alone contradict fewer.


class RuleTestResult(NamedTuple):
    """Step counts by action. A step is informative if it changed something, or if the rules predicted a change.

    Attributes:
        informative_counts: the informative steps, among those whose cell types the rules were learned on.
        contradiction_counts: those whose change matches no effect of the rule's leaf.
    """

    informative_counts: Counter[int]
    contradiction_counts: Counter[int]

    @property
    def refuted_actions(self) -> set[int]:
        return {
            action
            for action, count in self.informative_counts.items()
            if self.contradiction_counts[action] >= _MIN_REFUTING_FRACTION * count
        }

    @property
    def confirmed_actions(self) -> set[int]:
        return self.informative_counts.keys() - self.refuted_actions

    @property
    def error_rate(self) -> float:
        return self.contradiction_counts.total() / max(self.informative_counts.total(), 1)


def score_rules(dynamics: RuleSet, tasks: Iterable[TaskExperience]) -> RuleTestResult:
    """Compare the predictions of `dynamics` with the transitions of `tasks`."""
    result = RuleTestResult(Counter(), Counter())
    for trigger, outcomes in (item for task in tasks for item in task.outcomes.items()):
        for (local_view, change), count in outcomes.items():
            leaf = dynamics.find_leaf(trigger, local_view)
            if leaf is None or not leaf.covers(local_view):
                continue
            if change != NO_CHANGE or leaf.effect.apply(local_view) != NO_CHANGE:
                result.informative_counts[trigger.action] += count
                if all(effect.apply(local_view) != change for effect in leaf.counts):
                    result.contradiction_counts[trigger.action] += count
    return result
