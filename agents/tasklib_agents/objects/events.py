"""Events: descriptions of a step that ignore its action and direction. Rewards are learned for events."""

from dataclasses import dataclass
from typing import NamedTuple

from tasklib_agents.objects.effects import Change
from tasklib_agents.objects.geometry import CARRIED, TYPE, ZERO_OFFSET, Cell, LocalView

ANY_ACTION = -1


class Event(NamedTuple):
    """A step, described by the cells that it targeted and changed.

    Attributes:
        action: `ANY_ACTION`, unless the step neither moved the agent nor changed a cell.
        target_cells: the cell that was entered or that `action` was applied to, or no cell.
        edits: the values before and after of each changed cell, including the inventory.
        carried: the inventory before the step.
    """

    action: int
    target_cells: tuple[Cell, ...]
    edits: tuple[tuple[Cell, Cell], ...]
    carried: Cell

    def project_to_types(self) -> Event:
        """Return the event with each cell reduced to its type channel."""
        edits = tuple((before[:1], after[:1]) for before, after in self.edits)
        return Event(self.action, tuple(cell[:1] for cell in self.target_cells), edits, self.carried[:1])

    def project_to_cell_types(self) -> Event:
        """Return `project_to_types()` without the inventory."""
        return self.project_to_types()._replace(carried=())

    def is_permutation(self) -> bool:
        """Return whether the edits only permute each channel's values among the cells."""
        before = zip(*(cell for cell, _ in self.edits), strict=True)
        after = zip(*(cell for _, cell in self.edits), strict=True)
        return list(map(sorted, before)) == list(map(sorted, after))

    def get_required_types(self) -> set[int]:
        """Return the cell types that must be present for the event to occur."""
        return {cell[TYPE] for cell in self.target_cells} | {before[TYPE] for before, _ in self.edits}


def create_event(action: int, local_view: LocalView, change: Change, entered_cell: Cell, target_slot: int) -> Event:
    """Return the event of a step. `entered_cell` is the cell at its final position, with its value before it."""
    carried = local_view[CARRIED]
    edits = tuple(sorted((local_view[slot], cell) for slot, cell in change.edits))
    if change.move != ZERO_OFFSET:
        return Event(ANY_ACTION, (entered_cell,), edits, carried)
    if edits:
        return Event(ANY_ACTION, (), edits, carried)
    return Event(action, () if change.turn else (local_view[target_slot],), (), carried)


@dataclass(frozen=True)
class RewardStatistics:
    """Totals over the occurrences of an event. `positive_count` counts those with a positive reward.

    A state dict stores the fields by position.
    """

    count: int = 0
    termination_count: int = 0
    positive_count: int = 0
    total_reward: float = 0.0

    def __add__(self, other: RewardStatistics) -> RewardStatistics:
        return RewardStatistics(
            self.count + other.count,
            self.termination_count + other.termination_count,
            self.positive_count + other.positive_count,
            self.total_reward + other.total_reward,
        )

    @property
    def mean_reward(self) -> float:
        return self.total_reward / self.count
