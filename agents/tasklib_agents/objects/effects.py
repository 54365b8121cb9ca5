"""Effects: descriptions of a step that generalize to cells with other values.

An effect assigns a feature function to each channel of each changed cell: the paper's keep, +1 and −1, a constant, or a
copy of that channel from another cell. One step rarely identifies the function, so each effect retains all the
functions that are consistent with its steps, and applies the most plausible one.
"""

from collections.abc import Iterable
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from tasklib_agents.objects.geometry import (
    AGENT_SLOT,
    CARRIED,
    FRONT_SLOT,
    SLOT_BY_OFFSET,
    ZERO_OFFSET,
    Cell,
    LocalView,
    Point,
)
from tasklib_agents.tpm.effects import PAPER_FUNCTIONS


class Change(NamedTuple):
    """The result of one step, in the agent's frame before it. `edits` has the new cell of each changed slot."""

    move: Point = ZERO_OFFSET
    turn: int = 0
    edits: tuple[tuple[int, Cell], ...] = ()


NO_CHANGE = Change()


class FeatureFunction(NamedTuple):
    """A feature function. `argument` is the slot to copy from, or the constant."""

    name: Literal["keep", "copy", "constant", "+1", "-1"]
    argument: int = 0

    def evaluate(self, local_view: LocalView, slot: int, channel: int) -> int:
        if self.name == "constant":
            return self.argument
        if self.name == "copy":
            return local_view[self.argument][channel]
        return _apply_paper_function(self.name, local_view[slot][channel])


class Effect(NamedTuple):
    """A move, a turn, and in `edits` a feature function for each channel of each changed slot."""

    move: Point = ZERO_OFFSET
    turn: int = 0
    edits: tuple[tuple[int, tuple[FeatureFunction, ...]], ...] = ()

    def apply(self, local_view: LocalView) -> Change:
        edits = []
        for slot, functions in self.edits:
            cell = tuple(function.evaluate(local_view, slot, channel) for channel, function in enumerate(functions))
            if cell != local_view[slot]:
                edits.append((slot, cell))
        return Change(self.move, self.turn, tuple(edits))

    def transforms_cells(self) -> bool:
        """Return whether the effect creates new values, instead of only copying existing ones."""
        return any(function.name not in ("keep", "copy") for _, functions in self.edits for function in functions)

    def get_slots(self) -> set[int]:
        """Return the slots that the effect enters, changes or copies from."""
        slots = {SLOT_BY_OFFSET[self.move]} if self.move != ZERO_OFFSET and self.move in SLOT_BY_OFFSET else set()
        for slot, functions in self.edits:
            slots |= {slot, *(function.argument for function in functions if function.name == "copy")}
        return slots


NO_EFFECT = Effect()

# By changed slot and channel, the consistent functions, likeliest first.
type _CandidateFunctions = list[list[list[FeatureFunction]]]


def infer_effects(steps: Iterable[tuple[LocalView, Change]]) -> list[Effect]:
    """Return an effect for each step. Steps share an effect if one set of functions is consistent with all of them."""
    clusters: dict[tuple[Point, int, tuple[int, ...]], list[_CandidateFunctions]] = {}
    memberships = []
    for local_view, change in steps:
        signature = change.move, change.turn, tuple(slot for slot, _ in change.edits)
        matching_clusters = clusters.setdefault(signature, [])
        memberships.append((signature, _assign_to_cluster(matching_clusters, local_view, change)))
    effects = {
        (signature, index): _select_likeliest_effect(*signature, candidates)
        for signature, matching_clusters in clusters.items()
        for index, candidates in enumerate(matching_clusters)
    }
    return [effects[membership] for membership in memberships]


def _assign_to_cluster(clusters: list[_CandidateFunctions], local_view: LocalView, change: Change) -> int:
    """Return the index of the first cluster consistent with the step, after filtering it, or of a new cluster."""
    for index, candidates in enumerate(clusters):
        if (filtered := _filter_candidates(candidates, local_view, change)) is not None:
            clusters[index] = filtered
            return index
    proposed = [[_list_candidate_functions(slot, change, value) for value in cell] for slot, cell in change.edits]
    consistent = _filter_candidates(proposed, local_view, change)
    assert consistent is not None  # constants always fit
    clusters.append(consistent)
    return len(clusters) - 1


def _list_candidate_functions(slot: int, change: Change, value: int) -> list[FeatureFunction]:
    """Return functions in decreasing plausibility: copies of changed cells precede constants, and others follow."""
    changed = [other_slot for other_slot, _ in change.edits]
    contact_slots = dict.fromkeys([CARRIED, AGENT_SLOT, FRONT_SLOT, SLOT_BY_OFFSET.get(change.move, AGENT_SLOT)])
    return [
        FeatureFunction("keep"),
        *(FeatureFunction("copy", other_slot) for other_slot in changed if other_slot != slot),
        FeatureFunction("constant", value),
        FeatureFunction("+1"),
        FeatureFunction("-1"),
        *(FeatureFunction("copy", other_slot) for other_slot in contact_slots if other_slot not in changed),
    ]


def _filter_candidates(
    candidates: _CandidateFunctions, local_view: LocalView, change: Change
) -> _CandidateFunctions | None:
    filtered = []
    for (slot, cell), channels in zip(change.edits, candidates, strict=True):
        consistent = [
            [function for function in functions if function.evaluate(local_view, slot, channel) == cell[channel]]
            for channel, functions in enumerate(channels)
        ]
        if not all(consistent):
            return None
        filtered.append(consistent)
    return filtered


def _select_likeliest_effect(
    move: Point, turn: int, changed: tuple[int, ...], candidates: _CandidateFunctions
) -> Effect:
    edits = []
    for slot, channels in zip(changed, candidates, strict=True):
        selected = tuple(functions[0] for functions in channels)
        for other_slot in changed:
            if all(
                FeatureFunction("copy", other_slot) in functions for functions in channels
            ):  # objects usually move whole
                selected = (FeatureFunction("copy", other_slot),) * len(channels)
        edits.append((slot, selected))
    return Effect(move, turn, tuple(edits))


@cache
def _apply_paper_function(name: str, value: int) -> int:
    return int(PAPER_FUNCTIONS[name](np.asarray(value)))
