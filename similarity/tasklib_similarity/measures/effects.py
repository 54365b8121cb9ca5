"""Mahmud and Ray's functional distance, applied to tasks.

It is the L1 distance between two tasks' effect distributions, averaged over the contexts that both have visited. A
context is a state or a local observation, with an action. Its weight is the smaller of its two visit counts.
"""

import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Hashable

import numpy as np

from tasklib_similarity.data.objects import ObjectData
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.views import read_task_data
from tasklib_similarity.exceptions import NoEvidenceWarning

type EffectCounts = defaultdict[Hashable, Counter[Hashable]]  # by context
type Scopes = defaultdict[tuple[int, ...], set[int]]  # by trigger, the slots that distinguish contexts


def compute_effects_distance(target_state: StateDict, source_state: StateDict) -> float:
    """Return a distance from 0 to 2, or NaN with a `NoEvidenceWarning` if the tasks have no context in common."""
    target, source = read_task_data(target_state), read_task_data(source_state)
    if isinstance(target, ObjectData) and isinstance(source, ObjectData):
        scopes = _merge_scopes(target, source)
        target_counts, source_counts = _count_object_effects(target, scopes), _count_object_effects(source, scopes)
    elif isinstance(target, ObjectData) or isinstance(source, ObjectData):
        raise ValueError(
            '"effects" compares two object agents or two tabular agents, not one of each: '
            f"the target's kind is {target.kind.value!r}, and the source's is {source.kind.value!r}"
        )
    else:
        target_counts, source_counts = _count_tabular_effects(target_state), _count_tabular_effects(source_state)
    count_pairs = [
        (counts, source_counts[context]) for context, counts in target_counts.items() if context in source_counts
    ]
    if not count_pairs:
        warnings.warn("the target and the source have no visited context in common", NoEvidenceWarning, stacklevel=2)
        return math.nan
    weights = [min(first.total(), second.total()) for first, second in count_pairs]
    return float(np.average([_compute_l1_distance(*pair) for pair in count_pairs], weights=weights))


def _compute_l1_distance(first: Counter[Hashable], second: Counter[Hashable]) -> float:
    return math.fsum(abs(first[effect] / first.total() - second[effect] / second.total()) for effect in first | second)


def _merge_scopes(*tasks: ObjectData) -> Scopes:
    """Return the union of the scopes: equal contexts agree in every cell that either task's rule depends on."""
    scopes: Scopes = defaultdict(set)
    for task in tasks:
        for trigger, slots in task.scopes.items():
            scopes[trigger].update(slots)
    return scopes


def _count_object_effects(task: ObjectData, scopes: Scopes) -> EffectCounts:
    counts: EffectCounts = defaultdict(Counter)
    for trigger_row, motion, cells, next_cells, count in zip(*task.steps, strict=True):
        if (trigger := tuple(trigger_row.tolist())) in scopes:
            changed_slots = np.flatnonzero((cells != next_cells).any(axis=1))
            context = trigger, cells[sorted(scopes[trigger])].tobytes()
            effect = motion.tobytes(), changed_slots.tobytes(), next_cells[changed_slots].tobytes()
            counts[context][effect] += int(count)
    return counts


def _count_tabular_effects(state: StateDict) -> EffectCounts:
    """Count next states by state and action. The caller must have aligned the two tasks' rows."""
    counts: EffectCounts = defaultdict(Counter)
    transitions = TabularData(state).transitions
    columns = (transitions.state, transitions.action, transitions.next_state, transitions.counts)
    for row, action, next_row, count in zip(*(column.tolist() for column in columns), strict=True):
        counts[row, action][next_row] += count
    return counts
