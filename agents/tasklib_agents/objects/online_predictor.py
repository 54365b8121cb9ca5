"""A predictor that is updated online, and refits a rule after enough prediction errors."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tasklib_agents.objects.effects import NO_CHANGE, Change
from tasklib_agents.objects.episode_map import EpisodeMap, ObservedStep
from tasklib_agents.objects.events import RewardStatistics
from tasklib_agents.objects.experience import TaskExperience, Trigger
from tasklib_agents.objects.geometry import (
    HEADING,
    ZERO_OFFSET,
    LocalView,
    compute_chebyshev_distance,
    decompose_move,
    scale_direction,
    to_map_point,
)
from tasklib_agents.objects.novelty import NoveltyCounter
from tasklib_agents.objects.observations import ObjectInterface
from tasklib_agents.objects.predictor import ObjectPredictor

_REFITS_PER_THRESHOLD_STEP = 25  # each multiple of this many refits of a rule raises its error threshold by 1
_MAX_FAST_SCOPE_SIZE = 4  # each further slot in a rule's scope raises its error threshold by 1, since it slows the fit
_REFIT_GROWTH = 0.25  # the relative growth of a leaf's exceptions that triggers a refit


class OnlineObjectPredictor(ObjectPredictor):
    """Records the transitions and rewards of the target task, and counts visits for exploration."""

    novelty_counter: NoveltyCounter

    def __init__(
        self,
        interface: ObjectInterface,
        target: TaskExperience,
        sources: Sequence[TaskExperience],
        xi: float,
        has_view: bool,
    ) -> None:
        super().__init__(interface, target, sources, xi, has_view)
        self.target, self._tasks = target, [target, *sources]
        self.novelty_counter = NoveltyCounter(self.relevant_features, self._tasks)
        self._refit_counts: Counter[Trigger] = Counter()
        self._error_counts: Counter[Trigger] = Counter()
        self._refresh_from_rules()

    def learn_dynamics(self, action: int, local_view: LocalView, step: ObservedStep, episode_map: EpisodeMap) -> None:
        if self.novelty_counter.add_visits(action, local_view):
            self._cache.clear()
        for trigger, view, change in self._split_step(action, local_view, step, episode_map):
            self.target.add_transition(trigger, view, change)
            if self._should_refit(trigger, view, change):
                self._refit_rule(trigger)

    def learn_reward(
        self, action: int, local_view: LocalView, step: ObservedStep, reward: float, terminated: bool
    ) -> None:
        event = self.build_event(action, local_view, step.change, step.entered_cell)
        self.rewards.target.add_statistics(
            event,
            RewardStatistics(
                count=1, termination_count=int(terminated), positive_count=int(reward > 0), total_reward=reward
            ),
        )
        has_doubled = self.target.event_rewards[event].count.bit_count() == 1  # the count is a power of two
        if terminated or reward > 0 or has_doubled:
            self._refresh_from_rewards()

    def _split_step(
        self, action: int, local_view: LocalView, step: ObservedStep, episode_map: EpisodeMap
    ) -> Iterator[tuple[Trigger, LocalView, Change]]:
        """Yield one transition for each cell of a straight move, so that the rules generalize to any slide length."""
        direction, length = decompose_move(step.change.move)
        yield Trigger(action), local_view, step.change._replace(move=direction)
        if compute_chebyshev_distance(direction) != 1 or (self.has_view and length == 1 and not self.has_slide_rules):
            return
        for slide_length in range(1, length + 1):
            x, y = to_map_point(step.pose, scale_direction(direction, slide_length))
            continuation = Change(direction if slide_length < length else ZERO_OFFSET)
            yield (
                Trigger.from_slide(action, direction, slide_length),
                episode_map.get_local_view((x, y, step.pose[HEADING])),
                continuation,
            )

    def _should_refit(self, trigger: Trigger, local_view: LocalView, change: Change) -> bool:
        """Count an error if the rule did not predict `change`, and return whether the errors exceed the threshold."""
        leaf = self.dynamics.find_leaf(trigger, local_view)
        if leaf is None:
            return not trigger.slide_length or change != NO_CHANGE
        is_covered = leaf.covers(local_view)
        if is_covered and leaf.effect.apply(local_view) == change:
            return False
        self._error_counts[trigger] += 1
        exception_count = leaf.visit_count - leaf.counts[leaf.effect] if is_covered else 0
        extra_slot_count = max(len(self.dynamics.rules[trigger].scope) - _MAX_FAST_SCOPE_SIZE, 0)
        error_threshold = (
            _REFIT_GROWTH * exception_count
            + self._refit_counts[trigger] // _REFITS_PER_THRESHOLD_STEP
            + extra_slot_count
        )
        return self._error_counts[trigger] > error_threshold

    def _refit_rule(self, trigger: Trigger) -> None:
        self.dynamics.refit_rule(trigger)
        self._refit_counts[trigger] += 1
        self._error_counts[trigger] = 0
        self._refresh_from_rules()
        if self.relevant_features != self.novelty_counter.relevant_features:
            self.novelty_counter = NoveltyCounter(self.relevant_features, self._tasks)
