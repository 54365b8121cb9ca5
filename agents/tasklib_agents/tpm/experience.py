"""The transitions that the TPM stores for each task, and the size limits of the model."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.transitions import Transitions

MAX_EFFECTS, MAX_GROUPS = 32, 16
MAX_ENUMERATED_VALUES = 16  # a feature with at most this many values can be learned value by value
MIN_EXPLAINED_FRACTION = 0.8  # of an action's state changes, below which its predictions are not used
_MAX_FEATURES, _MAX_STATES = 12, 2**62


def supports_structure_learning(sizes: Sequence[int]) -> bool:
    """Return whether to search features of these `sizes` for structure.

    A single feature has no structure, and the search takes too long with more than `_MAX_FEATURES`.
    """
    return 1 < len(sizes) <= _MAX_FEATURES and math.prod(sizes) <= _MAX_STATES


class EffectDataset(NamedTuple):
    """One task's visited states and transitions. The field names are keys of the TPM's state dict.

    Attributes:
        features: `[n_states, n_features]`.
        xi: `[n_states]`, the similarity threshold ξ of each state.
        rows: `[n_transitions, 4]`, each `(state, action, next_state, terminated)`.
        counts: `[n_transitions]`. A masked action is stored as a self-loop with a count of 0.
        rewards: `[n_transitions]`, the mean rewards.
    """

    features: Array
    xi: Array
    rows: Array
    counts: Array
    rewards: Array

    @property
    def transitions(self) -> Transitions:
        return Transitions(self.rows, self.counts, self.rewards)

    @property
    def n_observed_transitions(self) -> int:
        return int(np.count_nonzero(self.counts))


class FeatureTransitions(NamedTuple):
    """The distinct transitions of several tasks. `state` indexes the concatenation of the tasks' states."""

    task: Array
    state: Array
    features: Array
    action: Array
    next_features: Array
    terminated: Array
    counts: Array
    rewards: Array


def concatenate_transitions(tasks: Sequence[EffectDataset]) -> FeatureTransitions:
    parts, state_offset = [], 0
    for task_index, task in enumerate(tasks):
        state, action, next_state, terminated = task.rows.T
        parts.append(
            FeatureTransitions(
                task=np.full(len(state), task_index),
                state=state_offset + state,
                features=task.features[state].astype(np.int64),
                action=action,
                next_features=task.features[next_state].astype(np.int64),
                terminated=terminated != 0,
                counts=task.counts,
                rewards=task.rewards,
            )
        )
        state_offset += len(task.features)
    return FeatureTransitions(*map(np.concatenate, zip(*parts, strict=True)))
