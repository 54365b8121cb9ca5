"""The split conditions of a decision tree over local views, and the selection of the best one."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from tasklib_agents.objects.geometry import TYPE, LocalView

# Scales the gain of conditions other than type tests, since colours often fit a few examples spuriously.
_NON_TYPE_GAIN_FACTOR = 0.7
_TIE_DIGITS = 9


class EffectExample(NamedTuple):
    """A local view, and the count of each effect that followed it, by effect index."""

    local_view: LocalView
    counts: dict[int, int]


class Condition(NamedTuple):
    """A test of whether `channel` at `slot` equals `value`, or equals that channel at `other_slot` if it is set."""

    slot: int
    channel: int
    value: int = 0
    other_slot: int | None = None

    def is_satisfied(self, local_view: LocalView) -> bool:
        expected = self.value if self.other_slot is None else local_view[self.other_slot][self.channel]
        return local_view[self.slot][self.channel] == expected

    def get_slots(self) -> set[int]:
        return {self.slot} if self.other_slot is None else {self.slot, self.other_slot}

    @property
    def is_type_test(self) -> bool:
        return self.channel == TYPE and self.other_slot is None


def sum_effect_counts(examples: Iterable[EffectExample]) -> Counter[int]:
    totals: Counter[int] = Counter()
    for example in examples:
        for effect, count in example.counts.items():
            totals[effect] += count
    return totals


def list_conditions(examples: Sequence[EffectExample], slots: Collection[int]) -> list[Condition]:
    """Return the conditions in tie-breaking order: types, equalities, then channels by their number of values."""
    channels = range(len(examples[0].local_view[0]))
    values = {
        (slot, channel): sorted({example.local_view[slot][channel] for example in examples})
        for slot in sorted(slots)
        for channel in channels
    }
    constants = [Condition(slot, channel, value) for (slot, channel), observed in values.items() for value in observed]
    types = [condition for condition in constants if condition.is_type_test]
    equalities = [
        Condition(slot, channel, other_slot=other_slot)
        for slot, other_slot in combinations(sorted(slots), 2)
        for channel in channels
        if len(values[slot, channel]) > 1 and len(values[other_slot, channel]) > 1  # else a constant test is equivalent
    ]
    attribute_tests = [condition for condition in constants if not condition.is_type_test]
    attribute_tests.sort(key=lambda condition: len(values[condition.slot, condition.channel]))
    return types + equalities + attribute_tests


def select_best_condition(
    examples: Sequence[EffectExample], conditions: Iterable[Condition], max_weight: float = math.inf
) -> tuple[Condition | None, float]:
    """Return the condition with the largest gain in the log-likelihood of the effects, and that gain.

    Each example has a weight of at most `max_weight` steps. The condition is None if none splits `examples`.
    """
    weights = [min(max_weight / sum(example.counts.values()), 1) for example in examples]
    parent_log_likelihood = _compute_log_likelihood(examples, weights, range(len(examples)))
    best_condition, best_gain = None, -math.inf
    for condition in conditions:
        partitions: tuple[list[int], list[int]] = [], []
        for row, example in enumerate(examples):
            partitions[condition.is_satisfied(example.local_view)].append(row)
        if all(partitions):
            gain = sum(_compute_log_likelihood(examples, weights, rows) for rows in partitions) - parent_log_likelihood
            gain = round(gain * (1 if condition.is_type_test else _NON_TYPE_GAIN_FACTOR), _TIE_DIGITS)
            if gain > best_gain:
                best_condition, best_gain = condition, gain
    return best_condition, best_gain


def _compute_log_likelihood(examples: Sequence[EffectExample], weights: Sequence[float], rows: Iterable[int]) -> float:
    """Return the weighted log-likelihood of the effects in `rows`, under their empirical distribution."""
    totals: defaultdict[int, float] = defaultdict(float)
    for row in rows:
        for effect, count in examples[row].counts.items():
            totals[effect] += count * weights[row]
    total_weight = sum(totals.values())
    return sum(total * math.log(total / total_weight) for total in totals.values())
