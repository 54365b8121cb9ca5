"""The bisimulation distance between two small learned models (Song et al., 2016)."""

from itertools import product
from typing import NamedTuple

import numpy as np
from ot.lp import emd
from scipy.sparse import csr_array

from tasklib_envs import validators
from tasklib_envs.arrays import Array
from tasklib_similarity.data.tabular import TabularData

MAX_STATES = 128
_INNER_TOLERANCE = 1e-9  # of the iteration with fixed transport plans
_OUTER_TOLERANCE = 1e-6  # the change in distances below which the plans are not recomputed
_MAX_C = 0.99  # convergence takes about 1 / (1 - c) iterations


class _DenseModel(NamedTuple):
    """A model of the visited states, followed by one absorbing terminal state."""

    rewards: Array  # [n_states, n_actions]
    probabilities: Array  # [n_states, n_actions, n_states]


def compute_bisimulation_distance(
    target: TabularData, source: TabularData, c: float = 0.5, between: str = "kantorovich"
) -> float:
    """Aggregate the bisimulation metric between the target's states and the source's.

    The distance between two states is the maximum over actions of `1 - c` times the absolute reward difference,
    plus `c` times the Kantorovich distance between the next-state distributions.

    Args:
        c: the weight of the transition term.
        between: the distance between the two sets of states, "kantorovich" or "hausdorff".
    """
    aggregate_distances = validators.resolve_choice(
        "between", between, {"kantorovich": _compute_kantorovich_distance, "hausdorff": _compute_hausdorff_distance}
    )
    if target.shape[1] != source.shape[1]:
        raise ValueError(
            f"bisimulation needs equal action counts, but the target has {target.space} and the source {source.space}"
        )
    distances = _compute_state_distances(
        _build_dense_model(target), _build_dense_model(source), validators.check_number("c", c, 0, _MAX_C)
    )
    return aggregate_distances(distances[:-1, :-1])  # without the terminal state


def _compute_state_distances(target: _DenseModel, source: _DenseModel, c: float) -> Array:
    """Iterate to the fixed point. Transport plans are expensive and change little, so the inner loop reuses them."""
    reward_terms = (1 - c) * np.abs(target.rewards[:, None] - source.rewards[None])
    distances = reward_terms.max(axis=2)
    while True:
        plans, previous_distances = _solve_transport_plans(target, source, distances), distances
        residual = np.inf
        while residual > _INNER_TOLERANCE:
            updated = (reward_terms + c * (plans @ distances.ravel()).reshape(reward_terms.shape)).max(axis=2)
            residual, distances = np.abs(updated - distances).max(), updated
        if np.abs(distances - previous_distances).max() <= _OUTER_TOLERANCE:
            return np.asarray(distances)


def _solve_transport_plans(target: _DenseModel, source: _DenseModel, costs: Array) -> csr_array:
    """Return a row for each (target state, source state, action): the optimal coupling of the next states."""
    columns, flows = [], []
    for target_successors, source_successors in product(_list_successors(target), _list_successors(source)):
        for (target_states, target_mass), (source_states, source_mass) in zip(
            target_successors, source_successors, strict=True
        ):
            indices = np.add.outer(target_states * costs.shape[1], source_states)
            if min(indices.shape) == 1:  # the coupling is unique
                plan = np.outer(target_mass, source_mass)
            else:
                plan = emd(target_mass, source_mass, costs.take(indices), center_dual=False, check_marginals=False)
            columns.append(indices.ravel())
            flows.append(plan.ravel())
    offsets = np.cumsum([0, *map(len, flows)])
    return csr_array((np.concatenate(flows), np.concatenate(columns), offsets), (len(flows), costs.size))


def _list_successors(model: _DenseModel) -> list[list[tuple[Array, Array]]]:
    """Return the next states and their non-zero probabilities, by state and action."""
    return [[(np.flatnonzero(row), row[row > 0]) for row in state_rows] for state_rows in model.probabilities]


def _build_dense_model(task: TabularData) -> _DenseModel:
    """Build the maximum-likelihood model, in which an unvisited state-action pair is a self-loop."""
    transitions, n_actions = task.transitions, task.shape[1]
    visited_states = np.union1d(transitions.state, transitions.next_state[~transitions.terminated])
    if not 0 < len(visited_states) <= MAX_STATES:
        raise ValueError(f"bisimulation needs 1 to {MAX_STATES} visited states in each task, not {len(visited_states)}")
    terminal_state, n_states = len(visited_states), len(visited_states) + 1
    states = np.searchsorted(visited_states, transitions.state)
    next_states = np.where(
        transitions.terminated, terminal_state, np.searchsorted(visited_states, transitions.next_state)
    )
    reward_sums, counts = np.zeros((n_states, n_actions)), np.zeros((n_states, n_actions, n_states))
    np.add.at(reward_sums, (states, transitions.action), transitions.counts * transitions.rewards)
    np.add.at(counts, (states, transitions.action, next_states), transitions.counts)
    loop_states, loop_actions = np.nonzero(counts.sum(axis=2) == 0)
    counts[loop_states, loop_actions, loop_states] = 1
    visit_counts = counts.sum(axis=2)
    return _DenseModel(reward_sums / visit_counts, counts / visit_counts[..., None])


def _compute_kantorovich_distance(distances: Array) -> float:
    target_mass, source_mass = (np.full(size, 1 / size) for size in distances.shape)
    return float((emd(target_mass, source_mass, np.ascontiguousarray(distances)) * distances).sum())


def _compute_hausdorff_distance(distances: Array) -> float:
    return float(max(distances.min(axis=0).max(), distances.min(axis=1).max()))
