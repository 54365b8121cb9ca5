"""Anchors for graph matching: states with distinctive signatures, which are invariant to action permutations."""

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.analogy.transition_graph import AdjacencyGraph

_MIN_START_FRACTION = 0.2  # of the episodes, above which a state's signature marks it as a start state
_CONFIDENCE_EXPONENT = 4  # low visit counts give outlying signatures by noise, so confidence outweighs distance


def compute_signatures(graph: AdjacencyGraph, start_counts: Array) -> Array:
    """Return `[n_states, n_features]`: each statistic's max, min and mean over actions, and their neighbor means."""
    is_visited = graph.confidence[..., None] > 0
    statistics = np.ma.masked_array(graph.statistics, np.broadcast_to(~is_visited, graph.statistics.shape))
    summaries = np.hstack([reduce(statistics, axis=1).filled(0) for reduce in (np.ma.max, np.ma.min, np.ma.mean)])
    neighbor_means = graph.to_adjacency_matrix() @ summaries / np.diff(graph.offsets).clip(1)[:, None]
    return np.column_stack([summaries, neighbor_means, start_counts > _MIN_START_FRACTION * start_counts.sum()])


def select_anchors(graph: AdjacencyGraph, signatures: Array, candidates: Array, count: int) -> list[int]:
    """Select up to `count` of `candidates` by weighted farthest-point sampling, starting from the median signature."""
    signatures, weights = signatures[candidates], graph.confidence[candidates].mean(axis=1) ** _CONFIDENCE_EXPONENT
    distances = np.linalg.norm(signatures - np.median(signatures, axis=0), axis=1)
    selected: list[int] = []
    for _ in range(count):
        selected.append(int(np.lexsort((weights, weights * distances))[-1]))  # `weights` breaks ties
        distances = np.minimum(distances, np.linalg.norm(signatures - signatures[selected[-1]], axis=1))
    return [int(candidates[index]) for index in dict.fromkeys(selected)]


def find_nearest_signatures(signature: Array, source_signatures: Array, candidates: Array, count: int) -> Array:
    distances = np.linalg.norm(source_signatures[candidates] - signature, axis=1)
    return candidates[np.argsort(distances, kind="stable")[:count]]
