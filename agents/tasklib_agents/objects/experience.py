"""The transitions and rewards of one task, and their serialization."""

from collections import Counter
from dataclasses import astuple, dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from tasklib_agents.objects.effects import Change
from tasklib_agents.objects.events import Event, RewardStatistics
from tasklib_agents.objects.geometry import N_SLOTS, ZERO_OFFSET, LocalView, Point
from tasklib_envs.arrays import Array
from tasklib_similarity.data.object_steps import ObjectSteps
from tasklib_similarity.data.state_dicts import StateDict, require_key

_MAX_SLIDE_LENGTH = 2  # longer slides share one rule


class Trigger(NamedTuple):
    """The key of a rule: an action, or the continuation of its slide after `slide_length` steps in `direction`."""

    action: int
    direction: Point = ZERO_OFFSET
    slide_length: int = 0

    @classmethod
    def from_slide(cls, action: int, direction: Point, steps: int) -> Self:
        return cls(action, direction, min(steps, _MAX_SLIDE_LENGTH))

    def to_row(self) -> tuple[int, ...]:
        """Return the flat form that a state dict stores."""
        return self.action, *self.direction, self.slide_length


type Outcomes = Counter[tuple[LocalView, Change]]


@dataclass
class TaskExperience:
    """The transition counts of one task by trigger, and its reward statistics by event."""

    outcomes: dict[Trigger, Outcomes] = field(default_factory=dict)
    event_rewards: dict[Event, RewardStatistics] = field(default_factory=dict)
    steps: int = 0

    def add_transition(self, trigger: Trigger, local_view: LocalView, change: Change, count: int = 1) -> None:
        self.outcomes.setdefault(trigger, Counter())[local_view, change] += count

    def merge_transitions(self, other: TaskExperience) -> TaskExperience:
        """Return a copy that also has the transitions of `other`."""
        triggers = self.outcomes | other.outcomes
        outcomes = {key: self.outcomes.get(key, Counter()) + other.outcomes.get(key, Counter()) for key in triggers}
        return TaskExperience(outcomes, dict(self.event_rewards), self.steps)

    def to_arrays(self, n_channels: int) -> ObjectSteps:
        triggers, motions, views, next_views, counts = [], [], [], [], []
        for trigger, outcomes in self.outcomes.items():
            for (local_view, change), count in outcomes.items():
                edits = dict(change.edits)
                triggers.append(trigger.to_row())
                motions.append((*change.move, change.turn))
                views.append(local_view)
                next_views.append([edits.get(slot, cell) for slot, cell in enumerate(local_view)])
                counts.append(count)
        return ObjectSteps(
            _stack_rows(triggers, 4),
            _stack_rows(motions, 3),
            _stack_rows(views, N_SLOTS, n_channels),
            _stack_rows(next_views, N_SLOTS, n_channels),
            _stack_rows(counts),
        )

    def state_dict(self, prefix: str, n_channels: int) -> dict[str, Any]:
        reward_rows = [[*event, *astuple(statistics)] for event, statistics in self.event_rewards.items()]
        return {prefix: {"steps": self.steps, "payoffs": reward_rows}, **self.to_arrays(n_channels).state_dict(prefix)}

    @classmethod
    def from_state_dict(cls, state: StateDict, prefix: str, n_channels: int) -> Self:
        saved, steps = require_key(state, prefix), ObjectSteps.from_state_dict(state, prefix)
        if steps.before.shape[1:] != (N_SLOTS, n_channels):
            raise ValueError(
                f"{prefix} must have local views of shape {N_SLOTS, n_channels}, not {steps.before.shape[1:]}"
            )
        experience = cls(steps=saved["steps"])
        for (action, dx, dy, slide_length), (x, y, turn), before, after, count in zip(
            *(array.tolist() for array in steps), strict=True
        ):
            edits = tuple((slot, tuple(cell)) for slot, cell in enumerate(after) if cell != before[slot])
            experience.add_transition(
                Trigger(action, (dx, dy), slide_length), _as_tuples(before), Change((x, y), turn, edits), count
            )
        for action, target_cells, edits, carried, *totals in _as_tuples(saved["payoffs"]):
            experience.event_rewards[Event(action, target_cells, edits, carried)] = RewardStatistics(*totals)
        return experience


def _stack_rows(rows: list[Any], *row_shape: int) -> Array:
    return np.array(rows, np.int64).reshape(len(rows), *row_shape)


def _as_tuples(data: Any) -> Any:
    """Convert nested JSON lists to tuples, which are hashable."""
    return tuple(map(_as_tuples, data)) if isinstance(data, list | tuple) else data
