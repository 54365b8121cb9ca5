"""The decision tree that classifies local views by their distribution of effects.

It tests the slots that the effects access first. Among the many other slots, one would fit any small sample spuriously,
so a test of those requires a large gain.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tasklib_agents.objects.conditions import (
    Condition,
    EffectExample,
    list_conditions,
    select_best_condition,
    sum_effect_counts,
)
from tasklib_agents.objects.effects import NO_EFFECT, Effect
from tasklib_agents.objects.geometry import N_SLOTS, TYPE, LocalView, make_slot_getter
from tasklib_agents.tpm.similarity import similar_groups

MIN_NOISY_VISITS = 3  # with stochastic moves, a single visit may have been a slip
_MAX_DEPTH = 12
_MAX_EXAMPLE_WEIGHT = 3  # in steps, so that the most frequent local views do not dominate the splits
_MIN_DISTANT_GAIN = 7.0  # in nats. The best of a hundred irrelevant conditions gains up to this much.
_SUCCESS_PSEUDO_COUNT = 2  # added to the count of a leaf's planning effect
_MIN_RETRY_SUCCESS_RATE = 0.2  # the minimum frequency of an effect that plans obtain by retrying


@dataclass(frozen=True)
class TreeLeaf:
    """A leaf of the tree.

    Attributes:
        counts: the count of each effect, in decreasing order.
        effect: the effect that plans assume.
        types: for each slot that the prediction depends on, the cell types that were observed there.
    """

    counts: dict[Effect, int]
    effect: Effect
    types: dict[int, set[int]]

    @property
    def visit_count(self) -> int:
        return sum(self.counts.values())

    @property
    def probability(self) -> float:
        """An optimistic estimate of the probability of `effect`, so that a few failures do not exclude an action."""
        return (self.counts[self.effect] + _SUCCESS_PSEUDO_COUNT) / (self.visit_count + _SUCCESS_PSEUDO_COUNT)

    def covers(self, local_view: LocalView) -> bool:
        """Return whether the leaf was fitted to the cell types of `local_view`. Otherwise it extrapolates."""
        return all(local_view[slot][TYPE] in observed for slot, observed in self.types.items())


class SplitNode(NamedTuple):
    condition: Condition
    if_true: Tree
    if_false: Tree


type Tree = TreeLeaf | SplitNode
type DecisionPath = tuple[tuple[Condition, bool], ...]


def find_tree_leaf(tree: Tree, local_view: LocalView) -> TreeLeaf:
    while isinstance(tree, SplitNode):
        tree = tree.if_true if tree.condition.is_satisfied(local_view) else tree.if_false
    return tree


def iterate_leaves(tree: Tree, path: DecisionPath = ()) -> Iterator[tuple[DecisionPath, TreeLeaf]]:
    """Yield each leaf, with the conditions and their results on the path to it."""
    if isinstance(tree, TreeLeaf):
        yield path, tree
    else:
        yield from iterate_leaves(tree.if_true, (*path, (tree.condition, True)))
        yield from iterate_leaves(tree.if_false, (*path, (tree.condition, False)))


class _Pool(NamedTuple):
    """Examples whose cells are equal at the tested slots, and their summed counts."""

    summed: EffectExample
    members: list[EffectExample]


def _pool_examples(examples: Sequence[EffectExample], slots: set[int]) -> list[_Pool]:
    get_cells = make_slot_getter(slots)
    examples_by_cells: dict[LocalView, list[EffectExample]] = {}
    for example in examples:
        examples_by_cells.setdefault(get_cells(example.local_view), []).append(example)
    return [
        _Pool(EffectExample(pool[0].local_view, sum_effect_counts(pool)), pool) for pool in examples_by_cells.values()
    ]


class TreeBuilder:
    """Builds a tree that tests `slots` first. The keys of the examples' counts are indices into `effects`."""

    def __init__(
        self, examples: Sequence[EffectExample], effects: Sequence[Effect], slots: set[int], xi: float
    ) -> None:
        self.effects, self.slots, self.xi = effects, slots, xi
        self.pools = _pool_examples(examples, slots)
        self.conditions = list_conditions([pool.summed for pool in self.pools], slots)
        self.is_noisy = any(len({effects[index].move for index in pool.summed.counts}) > 1 for pool in self.pools)

    def build_tree(self, path_conditions: tuple[Condition, ...] = ()) -> Tree:
        return self._split_node(self.pools, path_conditions)

    def _split_node(self, pools: list[_Pool], path_conditions: tuple[Condition, ...]) -> Tree:
        examples = [pool.summed for pool in pools]
        if len(sum_effect_counts(examples)) > 1 and len(path_conditions) < _MAX_DEPTH:
            node = self._split_on_accessed_slots(pools, path_conditions) or self._split_on_other_slots(
                pools, path_conditions
            )
            if node is not None:
                return node
        return self._build_leaf(examples, path_conditions)

    def _split_on_accessed_slots(self, pools: list[_Pool], path_conditions: tuple[Condition, ...]) -> SplitNode | None:
        examples = [pool.summed for pool in pools]
        condition, _ = select_best_condition(examples, self.conditions, _MAX_EXAMPLE_WEIGHT)
        if condition is None:
            return None
        if_true, if_false = (
            self._split_node(
                [pool for pool in pools if condition.is_satisfied(pool.summed.local_view) == result],
                (*path_conditions, condition),
            )
            for result in (True, False)
        )
        return self._prune_similar_leaves(SplitNode(condition, if_true, if_false))

    def _split_on_other_slots(self, pools: list[_Pool], path_conditions: tuple[Condition, ...]) -> SplitNode | None:
        examples = [example for pool in pools for example in pool.members]
        best_condition, best_gain = None, _MIN_DISTANT_GAIN
        for slot in sorted(set(range(N_SLOTS)) - self.slots):
            summed = [pool.summed for pool in _pool_examples(examples, {slot})]
            condition, gain = select_best_condition(summed, list_conditions(summed, [slot]))
            if gain > best_gain:
                best_condition, best_gain = condition, gain
        if best_condition is None:
            return None
        partitions = (
            [example for example in examples if best_condition.is_satisfied(example.local_view) == result]
            for result in (True, False)
        )
        if_true, if_false = (
            TreeBuilder(partition, self.effects, self.slots | best_condition.get_slots(), self.xi).build_tree(
                (*path_conditions, best_condition)
            )
            for partition in partitions
        )
        return self._prune_similar_leaves(SplitNode(best_condition, if_true, if_false))

    def _prune_similar_leaves(self, node: SplitNode) -> SplitNode | None:
        _, if_true, if_false = node
        return (
            None
            if isinstance(if_true, TreeLeaf) and isinstance(if_false, TreeLeaf) and self._are_similar(if_true, if_false)
            else node
        )

    def _are_similar(self, first: TreeLeaf, second: TreeLeaf) -> bool:
        """Return whether two leaves should merge. With deterministic moves, leaves with disjoint effects never do."""
        if not self.is_noisy and first.counts.keys().isdisjoint(second.counts):
            return False
        effects = first.counts | second.counts
        counts = [[leaf.counts.get(effect, 0) for effect in effects] for leaf in (first, second)]
        return not similar_groups(counts, self.xi).any()

    def _build_leaf(self, examples: Sequence[EffectExample], path_conditions: tuple[Condition, ...]) -> TreeLeaf:
        counts = Counter({self.effects[index]: count for index, count in sum_effect_counts(examples).items()})
        ordered = dict(counts.most_common())
        effect = _select_planning_effect(ordered)
        slots = effect.get_slots().union(*(condition.get_slots() for condition in path_conditions))
        return TreeLeaf(ordered, effect, {slot: self._list_covered_types(examples, slot, effect) for slot in slots})

    def _list_covered_types(self, examples: Sequence[EffectExample], slot: int, effect: Effect) -> set[int]:
        """Return the types at `slot` that occurred with `effect`, or that have at least `MIN_NOISY_VISITS` visits."""
        visit_counts: Counter[int] = Counter()
        covered = set()
        for local_view, counts in examples:
            cell_type = local_view[slot][TYPE]
            visit_counts[cell_type] += sum(counts.values())
            if visit_counts[cell_type] >= MIN_NOISY_VISITS or any(self.effects[index] == effect for index in counts):
                covered.add(cell_type)
        return covered


def _select_planning_effect(counts: dict[Effect, int]) -> Effect:
    """Return the most frequent effect. If that is `NO_EFFECT`, prefer a second one that retries can obtain."""
    modal_effect, *other_effects = counts
    if modal_effect == NO_EFFECT and other_effects:
        second_count, *other_counts = (counts[effect] for effect in other_effects)
        exceeds_noise = second_count > sum(other_counts) + 1
        if exceeds_noise and second_count >= _MIN_RETRY_SUCCESS_RATE * sum(counts.values()):
            return other_effects[0]
    return modal_effect
