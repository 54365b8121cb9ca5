"""Extrapolation of a source to a larger target.

States that the mapping sends outside the source use a shifted copy of it, aligned with the target's opposite boundary.
That copy predicts the dynamics and the outer walls correctly, but its obstacles are only an estimate.
"""

from itertools import product

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.analogy.match import CoordinateMapping
from tasklib_similarity.analogy.search import Analogy
from tasklib_similarity.analogy.transforms import Transform, apply_to_features, list_aligned_shifts, map_to_source_rows
from tasklib_similarity.data.columns import TERMINATED
from tasklib_similarity.data.empirical_mdp import estimate_step_reward
from tasklib_similarity.data.spaces import StateSpace
from tasklib_similarity.data.state_dicts import load_full_state
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.task_map import TaskMap
from tasklib_similarity.data.transitions import Transitions, replace_transitions
from tasklib_similarity.dynamics.tabular.arrivals import count_arrivals


def extrapolate_source(analogy: Analogy, target: StateSpace, source: TabularData) -> TabularData:
    """Map `source` into `target` through `analogy`, adding transitions for the states that have no image."""
    geometry, mapped_source = analogy.match.geometry, analogy.map_source(target, source)
    if geometry is None or len(transforms := _list_alignments(geometry)) == 1:
        return mapped_source
    is_filled, parts = np.zeros(len(geometry.target.features), bool), []
    for transform in transforms:
        is_new = _find_valid_states(transform, geometry) & ~is_filled
        rows = map_to_source_rows([transform], geometry.target.features, geometry.source)[0]
        transitions = TaskMap(rows, analogy.actions).map_source(target, source).transitions
        parts.append(transitions.select(is_new[transitions.state]))
        is_filled |= is_new
    parts[1:] = [_copy_terminations(mapped_source, part) for part in parts[1:]]
    merged = Transitions.concatenate(parts)
    merged = merged.select(np.argsort(merged.state, kind="stable"))
    return TabularData(
        replace_transitions(load_full_state(mapped_source.state), merged) | {"features": target.features}
    )


def _copy_terminations(mapped_source: TabularData, shifted: Transitions) -> Transitions:
    """Replace the displaced terminal states of `shifted` by those of `mapped_source`."""
    arrivals = count_arrivals(mapped_source, np.arange(mapped_source.shape[0]))
    terminated = (arrivals.terminal_counts > arrivals.nonterminal_counts)[shifted.next_state]
    rewards = np.where(shifted.terminated, estimate_step_reward(mapped_source.transitions), shifted.rewards)
    rows = shifted.rows.copy()
    rows[:, TERMINATED] = terminated
    return Transitions(
        rows, shifted.counts, np.where(terminated, arrivals.terminal_rewards[shifted.next_state], rewards)
    )


def _list_alignments(geometry: CoordinateMapping) -> list[Transform]:
    """List `geometry.transform`, followed by the transforms that align the source with the other boundaries."""
    candidates = []
    for feature_map, source_size in zip(geometry.transform, geometry.source.sizes, strict=True):
        target_size = geometry.target.sizes[feature_map.input_feature]
        shifts = list_aligned_shifts(feature_map.sign, target_size, source_size) if target_size > source_size else []
        candidates.append([feature_map._replace(shift=shift) for shift in dict.fromkeys([feature_map.shift, *shifts])])
    return list(product(*candidates))


def _find_valid_states(transform: Transform, geometry: CoordinateMapping) -> Array:
    """Return a mask of the target's states that map into the source, but not onto a boundary that the target lacks."""
    values = apply_to_features(transform, geometry.target.features)
    max_values = np.array(geometry.source.sizes) - 1
    lower_bounds = np.where(values.min(axis=0) < 0, 1, 0)
    upper_bounds = np.where(values.max(axis=0) > max_values, max_values - 1, max_values)
    is_valid: Array = ((values >= lower_bounds) & (values <= upper_bounds)).all(axis=1)
    return is_valid
