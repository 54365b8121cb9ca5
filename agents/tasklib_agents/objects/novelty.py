"""Visit counts of actions in abstractions of the local view, for count-based exploration."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from tasklib_agents.objects.experience import TaskExperience, Trigger
from tasklib_agents.objects.geometry import CARRIED, TYPE, LocalView, make_slot_getter
from tasklib_agents.objects.tree import MIN_NOISY_VISITS


class AbstractionLevel(IntEnum):
    """The channels that an abstraction of a local view retains, from coarse to fine."""

    TYPES = 0
    TESTED_CHANNELS = 1
    ALL_CHANNELS = 2


class RelevantFeatures(NamedTuple):
    """The parts of a local view that the current rules depend on.

    Attributes:
        scopes: by action, the slots that its rule depends on.
        candidate_slots: the slots that any action may depend on.
        channels: the type channel, and the channels that a rule tests.
        is_noisy: whether moves are stochastic.
    """

    scopes: Mapping[int, frozenset[int]]
    candidate_slots: frozenset[int]
    channels: tuple[int, ...]
    is_noisy: bool


class NoveltyCounter:
    """Counts the visits of each action under every abstraction of the local view."""

    def __init__(self, relevant_features: RelevantFeatures, tasks: Sequence[TaskExperience]) -> None:
        self.relevant_features = relevant_features
        self._min_visit_count = MIN_NOISY_VISITS if relevant_features.is_noisy else 1
        self._visit_counts: Counter[Hashable] = Counter()
        for action, scope in relevant_features.scopes.items():
            get_cells = make_slot_getter({CARRIED, *scope, *relevant_features.candidate_slots})
            counts: Counter[LocalView] = Counter()
            examples: dict[LocalView, LocalView] = {}
            for task in tasks:
                for (local_view, _), count in task.outcomes.get(Trigger(action), Counter()).items():
                    cells = get_cells(local_view)
                    counts[cells] += count
                    examples[cells] = local_view
            for cells, count in counts.items():
                self.add_visits(action, examples[cells], count)

    def add_visits(self, action: int, local_view: LocalView, count: int = 1) -> bool:
        """Add `count` visits, and return whether any abstraction of `local_view` was novel for `action`."""
        was_novel = False
        for abstraction in set(self._iterate_abstractions(action, local_view)):
            was_novel |= self._visit_counts[abstraction] < self._min_visit_count
            self._visit_counts[abstraction] += count
        return was_novel

    def find_novelty_level(self, action: int, local_view: LocalView) -> AbstractionLevel | None:
        """Return the coarsest level at which `action` has too few visits in `local_view`, or None."""
        for level, abstraction in self._iterate_abstractions(action, local_view):
            if self._visit_counts[level, abstraction] < self._min_visit_count:
                return level
        return None

    def _iterate_abstractions(self, action: int, local_view: LocalView) -> Iterator[tuple[AbstractionLevel, Hashable]]:
        scope = self.relevant_features.scopes[action]
        single_slots = [frozenset([slot]) for slot in self.relevant_features.candidate_slots]
        main_slots = [scope] if scope else single_slots
        all_channels = range(len(local_view[CARRIED]))
        for level, channels, slot_sets in (
            (AbstractionLevel.TYPES, (TYPE,), main_slots),
            (AbstractionLevel.TESTED_CHANNELS, self.relevant_features.channels, main_slots),
            (AbstractionLevel.ALL_CHANNELS, all_channels, main_slots + single_slots),
        ):
            for slots in slot_sets:
                read_slots = tuple(sorted({CARRIED, *slots}))
                yield (
                    level,
                    (
                        action,
                        read_slots,
                        tuple(local_view[slot][channel] for slot in read_slots for channel in channels),
                    ),
                )
