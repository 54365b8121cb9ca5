"""A task's transitions as an undirected graph in CSR form, for graph matching."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from tasklib_envs.arrays import Array
from tasklib_similarity.analogy.scoring import MIN_OUTCOME_PROBABILITY
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.dynamics.tabular.arrivals import count_arrivals

OUTGOING, INCOMING = range(2)
SELF_LOOP, TERMINATION, REWARD = range(3)
NULL_EDGE = 0
_CONFIDENCE_PSEUDO_COUNT = 0.5


class AdjacencyGraph(NamedTuple):
    """The edges of `state` are `offsets[state]:offsets[state + 1]`. `NULL_EDGE` has probability 0 for every action.

    Attributes:
        neighbors: `[n_edges]`, the state at the other end of each edge.
        probabilities: `[n_edges, 2, n_actions]`, that an action traverses the edge, `OUTGOING` or `INCOMING`.
        statistics: `[n_states, n_actions, 3]`: the `SELF_LOOP` and `TERMINATION` probabilities, and the `REWARD`
            squashed to the range −1 to 1.
        confidence: `[n_states, n_actions]`, 0 for an unvisited pair, and approaching 1 with the visit count.
        terminal_rewards: `[n_states]`, the squashed reward for terminating there, which separates goals from holes.
    """

    offsets: Array
    neighbors: Array
    probabilities: Array
    statistics: Array
    confidence: Array
    terminal_rewards: Array

    def to_adjacency_matrix(self) -> csr_array:
        n_states, neighbors = len(self.confidence), self.neighbors[1:]
        return csr_array((np.ones(len(neighbors)), neighbors, self.offsets - 1), (n_states, n_states))


def compute_reward_scale(task: TabularData) -> tuple[float, float]:
    """Return the median of the rewards, and their standard deviation, or 1 if that is 0."""
    rewards = task.transitions.rewards
    return float(np.median(rewards)), float(rewards.std()) or 1.0


def build_transition_graph(task: TabularData, reward_median: float, reward_std: float) -> AdjacencyGraph:
    transitions, (n_states, n_actions) = task.transitions, task.shape
    pairs, probabilities = (
        transitions.compute_pair_indices(n_actions),
        transitions.counts / transitions.count_pair_visits(n_actions),
    )

    def compute_pair_means(values: Array) -> Array:
        return np.bincount(pairs, probabilities * values, n_states * n_actions).reshape(task.shape)

    def squash_rewards(centered_rewards: Array) -> Array:
        return np.asarray(centered_rewards / (np.abs(centered_rewards) + reward_std), np.float32)

    is_self_loop = transitions.state == transitions.next_state
    statistics = (
        compute_pair_means(is_self_loop),
        compute_pair_means(transitions.terminated),
        squash_rewards(compute_pair_means(transitions.rewards - reward_median)),
    )
    arrivals = count_arrivals(task, np.arange(n_states))
    visit_counts = np.bincount(pairs, transitions.counts, n_states * n_actions).reshape(task.shape)

    is_edge = ~is_self_loop & (probabilities >= MIN_OUTCOME_PROBABILITY)
    edges = transitions.select(is_edge)
    tails, heads = edges.state.astype(np.int64), edges.next_state.astype(np.int64)
    keys, edge_indices = np.unique([tails * n_states + heads, heads * n_states + tails], return_inverse=True)
    edge_probabilities = np.zeros((len(keys) + 1, 2, n_actions), np.float32)
    for direction in (OUTGOING, INCOMING):
        edge_probabilities[edge_indices[direction] + 1, direction, edges.action] = probabilities[is_edge]
    return AdjacencyGraph(
        offsets=np.searchsorted(keys, np.arange(n_states + 1) * n_states) + 1,
        neighbors=np.append(0, keys % n_states),
        probabilities=edge_probabilities,
        statistics=np.stack(statistics, axis=-1).astype(np.float32),
        confidence=(visit_counts / (visit_counts + _CONFIDENCE_PSEUDO_COUNT)).astype(np.float32),
        terminal_rewards=squash_rewards((arrivals.terminal_rewards - reward_median) * (arrivals.terminal_counts > 0)),
    )
