"""Rules and rewards as text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tasklib_agents.objects.conditions import Condition
from tasklib_agents.objects.dynamics import RuleSet
from tasklib_agents.objects.effects import NO_EFFECT, Effect, FeatureFunction
from tasklib_agents.objects.events import ANY_ACTION, Event, RewardStatistics
from tasklib_agents.objects.experience import TaskExperience, Trigger
from tasklib_agents.objects.geometry import ABSENT, CARRIED, EIGHTHS, OFFSET_BY_SLOT, TYPE, ZERO_OFFSET, Cell, Point
from tasklib_agents.objects.tree import Tree, TreeLeaf

_MAX_LISTED_EFFECTS = 4


@dataclass(frozen=True)
class Names:
    """Display names for an env's actions and cell values. Those without a name are printed as numbers.

    Args:
        actions: a name for each action, in order.
        channels: for each channel in order, its name and a mapping from its values to their names.
    """

    actions: Sequence[str] = ()
    channels: Mapping[str, Mapping[int, str]] = field(default_factory=dict)


class RuleFormatter:
    """Formats rules and reward statistics with the display names in `names`."""

    def __init__(self, names: Names, has_heading: bool) -> None:
        self.names = names
        self._direction_names = (
            ("ahead", "behind", "left", "right") if has_heading else ("north", "south", "west", "east")
        )

    def format_rules(self, dynamics: RuleSet) -> Iterator[str]:
        for trigger, rule in sorted(dynamics.rules.items()):
            yield f"{self._format_trigger(trigger)}:"
            yield from self._format_tree(rule.tree, "  ")

    def format_rewards(self, task: TaskExperience) -> Iterator[str]:
        """Yield a line for each kind of event that terminated an episode or had a positive reward."""
        totals: dict[str, RewardStatistics] = {}
        for event, statistics in task.event_rewards.items():
            text = self._format_event(event)
            totals[text] = totals.get(text, RewardStatistics()) + statistics
        for text, statistics in totals.items():
            if statistics.termination_count or statistics.positive_count:
                termination = f"terminated {statistics.termination_count} of {statistics.count} times"
                yield f"  {text}: mean reward {statistics.mean_reward:.2g}, {termination}"

    def _get_action_name(self, action: int) -> str:
        return self.names.actions[action] if action < len(self.names.actions) else f"action {action}"

    def _get_channel_name(self, channel: int) -> str:
        return list(self.names.channels)[channel] if channel < len(self.names.channels) else str(channel)

    def _get_value_name(self, channel: int, value: int) -> str:
        if value == ABSENT:
            return "nothing"
        return self.names.channels.get(self._get_channel_name(channel), {}).get(value, str(value))

    def _format_trigger(self, trigger: Trigger) -> str:
        action = self._get_action_name(trigger.action)
        if not trigger.slide_length:
            return action
        steps = "one step" if trigger.slide_length == 1 else "more steps"
        return f"{action}, after {steps} {self._format_offset(trigger.direction)}"

    def _format_tree(self, tree: Tree, indent: str, prefix: str = "") -> Iterator[str]:
        if isinstance(tree, TreeLeaf):
            label = f"{prefix}: " if prefix else ""
            yield f"{indent}{label}{self._format_leaf(tree)}"
            return
        clause = f"{prefix} if {self._format_condition(tree.condition)}".strip()
        if isinstance(tree.if_true, TreeLeaf):
            yield from self._format_tree(tree.if_true, indent, clause)
        else:
            yield f"{indent}{clause}:"
            yield from self._format_tree(tree.if_true, indent + "  ")
        yield from self._format_tree(tree.if_false, indent, "else")

    def _format_leaf(self, leaf: TreeLeaf) -> str:
        labels = [f"{self._format_effect(effect)} ({count}×)" for effect, count in leaf.counts.items()]
        if len(labels) > _MAX_LISTED_EFFECTS:
            labels[_MAX_LISTED_EFFECTS:] = ["others"]
        return " or ".join(labels)

    def _format_condition(self, condition: Condition) -> str:
        slot, channel, value, other_slot = condition
        operand = (
            self._get_value_name(channel, value) if other_slot is None else self._format_channel(other_slot, channel)
        )
        return f"{self._format_channel(slot, channel)} is {operand}"

    def _format_effect(self, effect: Effect) -> str:
        if effect == NO_EFFECT:
            return "nothing happens"
        parts = [] if effect.move == ZERO_OFFSET else [f"move {self._format_offset(effect.move)}"]
        if effect.turn:
            side, eighths = ("right", effect.turn) if effect.turn <= EIGHTHS / 2 else ("left", EIGHTHS - effect.turn)
            parts.append(f"turn {side} {eighths * 360 // EIGHTHS}°")
        for slot, functions in effect.edits:
            if len(set(functions)) == 1 and functions[0].name == "copy":
                parts.append(f"{self._format_slot(slot)} ← {self._format_slot(functions[0].argument)}")
            else:
                changed = [(channel, function) for channel, function in enumerate(functions) if function.name != "keep"]
                parts += [self._format_assignment(slot, channel, function) for channel, function in changed]
        return ", ".join(parts)

    def _format_assignment(self, slot: int, channel: int, function: FeatureFunction) -> str:
        feature = self._format_channel(slot, channel)
        if function.name == "constant":
            return f"{feature} ← {self._get_value_name(channel, function.argument)}"
        if function.name == "copy":
            return f"{feature} ← {self._format_channel(function.argument, channel)}"
        return f"{feature} {function.name}"

    def _format_event(self, event: Event) -> str:
        verb = "entering" if event.action == ANY_ACTION else f"{self._get_action_name(event.action)} at"
        parts = [f"{verb} {self._format_type(cell)}" for cell in event.target_cells]
        for before, after in event.edits:
            if before[TYPE] == after[TYPE]:
                parts.append(f"{self._format_type(before)} getting {self._format_changed_channels(before, after)}")
            else:
                parts.append(f"{self._format_type(before)} becoming {self._format_type(after)}")
        return " and ".join(parts) or self._get_action_name(event.action)

    def _format_changed_channels(self, before: Cell, after: Cell) -> str:
        changed = [channel for channel, value in enumerate(after) if value != before[channel]]
        return ", ".join(
            f"[{self._get_channel_name(channel)}] = {self._get_value_name(channel, after[channel])}"
            for channel in changed
        )

    def _format_type(self, cell: Cell) -> str:
        name = self._get_value_name(TYPE, cell[TYPE])
        return f"type {name}" if name == str(cell[TYPE]) else name

    def _format_channel(self, slot: int, channel: int) -> str:
        return f"{self._format_slot(slot)}[{self._get_channel_name(channel)}]"

    def _format_slot(self, slot: int) -> str:
        return "carried" if slot == CARRIED else self._format_offset(OFFSET_BY_SLOT[slot])

    def _format_offset(self, offset: Point) -> str:
        x, y = offset
        distances = zip(self._direction_names, (-y, y, -x, x), strict=True)
        return (
            " ".join(name if distance == 1 else f"{distance} {name}" for name, distance in distances if distance > 0)
            or "here"
        )
