"""The rules fitted to the experience of all tasks: one for each action, and one for each stage of a slide."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tasklib_agents.objects.conditions import EffectExample
from tasklib_agents.objects.effects import NO_EFFECT, Effect, infer_effects
from tasklib_agents.objects.experience import Outcomes, TaskExperience, Trigger
from tasklib_agents.objects.geometry import AGENT_SLOT, CARRIED, ZERO_OFFSET, LocalView, make_slot_getter
from tasklib_agents.objects.tree import Tree, TreeBuilder, TreeLeaf, find_tree_leaf, iterate_leaves
from tasklib_agents.tpm.experience import MAX_EFFECTS


@dataclass(frozen=True)
class EffectRule:
    """The decision tree that predicts one trigger's effect, with summaries for the planner.

    Attributes:
        scope: the slots that the tree tests, or that a leaf's planning effect accesses.
        slots: `scope`, and the slots that the less frequent effects access.
        channels: the channels that the tree compares with constants.
        is_noisy: whether any leaf has effects with different moves.
        modal_effect: the most frequent planning effect other than `NO_EFFECT`, or None.
        may_be_irreversible: whether a planning effect transforms cells.
    """

    tree: Tree
    scope: frozenset[int]
    slots: frozenset[int]
    channels: frozenset[int]
    is_noisy: bool
    modal_effect: Effect | None
    may_be_irreversible: bool

    @classmethod
    def from_tree(cls, tree: Tree) -> EffectRule:
        paths, leaves = zip(*iterate_leaves(tree), strict=True)
        scope = frozenset(slot for leaf in leaves for slot in leaf.types)
        slots = scope.union(*(effect.get_slots() for leaf in leaves for effect in leaf.counts))
        channels = frozenset(
            condition.channel for path in paths for condition, _ in path if condition.other_slot is None
        )
        is_noisy = any(len({effect.move for effect in leaf.counts}) > 1 for leaf in leaves)
        active_leaves = [leaf for leaf in leaves if leaf.effect != NO_EFFECT]
        modal_effect = max(active_leaves, key=lambda leaf: leaf.visit_count).effect if active_leaves else None
        may_be_irreversible = any(leaf.effect.transforms_cells() for leaf in active_leaves)
        return cls(tree, scope, slots, channels, is_noisy, modal_effect, may_be_irreversible)


class RuleSet:
    """A rule for each trigger. Transitions of `sources` that `target` contradicts are excluded."""

    def __init__(self, target: TaskExperience, sources: Sequence[TaskExperience], xi: float) -> None:
        self.target, self.sources, self.xi = target, sources, xi
        self.rules: dict[Trigger, EffectRule] = {}
        for trigger in sorted({trigger for task in (target, *sources) for trigger in task.outcomes}):
            self.refit_rule(trigger)

    def find_leaf(self, trigger: Trigger, local_view: LocalView) -> TreeLeaf | None:
        rule = self.rules.get(trigger)
        return None if rule is None else find_tree_leaf(rule.tree, local_view)

    def get_modal_effect(self, action: int) -> Effect | None:
        rule = self.rules.get(Trigger(action))
        return None if rule is None else rule.modal_effect

    def may_be_irreversible(self, action: int) -> bool:
        rule = self.rules.get(Trigger(action))
        return rule is not None and rule.may_be_irreversible

    def refit_rule(self, trigger: Trigger) -> None:
        target = self.target.outcomes.get(trigger, Counter())
        tasks = [target, *(task.outcomes[trigger] for task in self.sources if trigger in task.outcomes)]
        if trigger.slide_length and all(change.move == ZERO_OFFSET for outcomes in tasks for _, change in outcomes):
            return  # a slide with no rule stops
        effects, examples = _label_examples(tasks)
        slots = {CARRIED, AGENT_SLOT} if trigger.slide_length else {CARRIED}
        slots = slots.union(*(effect.get_slots() for effect in _select_main_effects(effects[:MAX_EFFECTS])))
        consistent_examples = _drop_contradicted_examples(examples[: len(target)], examples[len(target) :], slots)
        retained_examples = [example for example in consistent_examples if max(example.counts) < MAX_EFFECTS]
        if retained_examples:
            self.rules[trigger] = EffectRule.from_tree(
                TreeBuilder(retained_examples, effects, slots, self.xi).build_tree()
            )


def _label_examples(tasks: Sequence[Outcomes]) -> tuple[list[Effect], list[EffectExample]]:
    """Return the effects in decreasing order of frequency, and an example for each outcome."""
    steps = [step for outcomes in tasks for step in outcomes]
    counts = [count for outcomes in tasks for count in outcomes.values()]
    step_effects = infer_effects(steps)
    totals: Counter[Effect] = Counter()
    for effect, count in zip(step_effects, counts, strict=True):
        totals[effect] += count
    effect_indices = {effect: index for index, (effect, _) in enumerate(totals.most_common())}
    examples = [
        EffectExample(local_view, {effect_indices[effect]: count})
        for (local_view, _), effect, count in zip(steps, step_effects, counts, strict=True)
    ]
    return list(effect_indices), examples


def _select_main_effects(effects: list[Effect]) -> list[Effect]:
    """Drop the effects with no edits whose move differs from the most frequent one, since they are probably slips."""
    modal_move = next((effect.move for effect in effects if effect.move != ZERO_OFFSET), ZERO_OFFSET)
    return [effect for effect in effects if effect.edits or effect.move == modal_move]


def _drop_contradicted_examples(
    target: list[EffectExample], sources: list[EffectExample], slots: set[int]
) -> list[EffectExample]:
    """Drop each source example whose cells at `slots` occur in `target`, but never with its effect."""
    get_cells = make_slot_getter(slots)
    observed: dict[LocalView, set[int]] = {}
    for example in target:
        observed.setdefault(get_cells(example.local_view), set()).update(example.counts)
    consistent_examples = []
    for example in sources:
        target_effects = observed.get(get_cells(example.local_view))
        if target_effects is None or target_effects.issuperset(example.counts):
            consistent_examples.append(example)
    return target + consistent_examples
