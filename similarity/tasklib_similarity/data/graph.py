"""Sparse transition counts that compiled code updates after each step."""

from typing import Any, NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import as_int, inline, kernel, record
from tasklib_envs.core.sampling import Tables, get_outcome_span
from tasklib_similarity.data.columns import ACTION, NEXT_STATE, STATE, TERMINATED
from tasklib_similarity.data.transitions import Transitions

EDGE = np.dtype(
    [
        ("weight", np.float64),  # the visit count, plus any prior pseudo-count
        ("reward", np.float64),  # the weighted mean
        ("outcome", np.uint32),  # next state * 2 + terminated
        ("sibling", np.uint32),  # the index of the next edge of the same state-action pair
    ],
    align=True,
)


@inline
def get_next_state(edge: Any) -> int:
    return as_int(edge["outcome"]) >> 1


@inline
def is_terminal_edge(edge: Any) -> bool:
    return bool(edge["outcome"] & 1)


@inline
def read_row(rows: Array, i: int) -> tuple[int, int, int, bool]:
    """Return row `i` of `Transitions.rows` in the types of an env step, so that one compilation serves both."""
    return as_int(rows[i, STATE]), as_int(rows[i, ACTION]), as_int(rows[i, NEXT_STATE]), rows[i, TERMINATED] != 0


@record
class TransitionGraph(NamedTuple):
    """A linked list of edges for each state-action pair, sorted by outcome. Edge index 0 is the null pointer.

    Attributes:
        first_edge: `[n_states, n_actions]`, the head of each list.
        edges: `[capacity + 1]`, of dtype `EDGE`.
        edge_count: `[1]`, the number of edges in use, which is also the index of the last one.
    """

    first_edge: Array
    edges: Array
    edge_count: Array

    def add(
        self, state: int, action: int, next_state: int, terminated: bool, weight: float, reward: float
    ) -> np.uint32:
        """Add `weight` visits with mean `reward`, and return the edge index. `edges` must have spare capacity."""
        outcome = np.uint32(2 * next_state + terminated)
        previous_edge, edge = np.uint32(0), self.first_edge[state, action]
        while edge and self.edges[edge]["outcome"] < outcome:
            previous_edge, edge = edge, self.edges[edge]["sibling"]
        if not edge or self.edges[edge]["outcome"] != outcome:
            self.edge_count[0] += 1
            next_edge, edge = edge, self.edge_count[0]
            self.edges[edge]["outcome"], self.edges[edge]["sibling"] = outcome, next_edge
            if previous_edge:
                self.edges[previous_edge]["sibling"] = edge
            else:
                self.first_edge[state, action] = edge
        entry = self.edges[edge]
        entry["weight"] += weight
        entry["reward"] += (reward - entry["reward"]) * (weight / entry["weight"])  # exact for a constant reward
        return np.uint32(edge)

    def compute_total_weight(self, state: int, action: int) -> float:
        total, edge = 0.0, self.first_edge[state, action]
        while edge:
            total += self.edges[edge]["weight"]
            edge = self.edges[edge]["sibling"]
        return total

    def find_edge(self, state: int, action: int, next_state: int, terminated: bool) -> np.uint32:
        """Return the index of the edge, or 0 if there is none. Edge 0 has weight 0."""
        edge = self.first_edge[state, action]
        while edge and self.edges[edge]["outcome"] != 2 * next_state + terminated:
            edge = self.edges[edge]["sibling"]
        return np.uint32(edge)

    def clear_pair(self, state: int, action: int) -> None:
        """Zero the weights and rewards of the pair's edges, which stay allocated for reuse."""
        edge = self.first_edge[state, action]
        while edge:
            self.edges[edge]["weight"] = self.edges[edge]["reward"] = 0.0
            edge = self.edges[edge]["sibling"]

    def sample_edge(self, state: int, action: int, uniform_sample: float) -> np.uint32:
        """Return an edge index with probability proportional to its weight, for `uniform_sample` in [0, 1)."""
        remaining_weight = uniform_sample * self.compute_total_weight(state, action)
        edge = self.first_edge[state, action]
        while self.edges[edge]["sibling"] and remaining_weight >= self.edges[edge]["weight"]:
            remaining_weight -= self.edges[edge]["weight"]
            edge = self.edges[edge]["sibling"]
        return np.uint32(edge)

    def _is_valid(self) -> bool:
        edge_count, edges = self.edge_count[0], self.edges
        if not max(self.first_edge.max(initial=0), edges["sibling"].max()) <= edge_count < len(edges):
            return False
        is_sorted = (edges["sibling"] == 0) | (edges["outcome"][edges["sibling"]] > edges["outcome"])
        return bool(is_sorted.all() and edges["outcome"].max() <= max(2 * len(self.first_edge) - 1, 0))


def create_graph(n_states: int, n_actions: int, n_edges: int) -> TransitionGraph:
    return TransitionGraph(
        np.zeros((n_states, n_actions), np.uint32), np.zeros(n_edges + 1, EDGE), np.zeros(1, np.uint32)
    )


def to_transitions(graph: TransitionGraph, count_dtype: type = np.int64) -> Transitions:
    row_count = int(graph.edge_count[0])
    transitions = Transitions(np.empty((row_count, 4), np.int32), np.empty(row_count, count_dtype), np.empty(row_count))
    _export_transitions(graph, transitions)
    return transitions


@kernel
def _export_transitions(graph: TransitionGraph, transitions: Transitions) -> None:
    i = 0
    for state in range(graph.first_edge.shape[0]):
        for action in range(graph.first_edge.shape[1]):
            edge = graph.first_edge[state, action]
            while edge:
                entry = graph.edges[edge]
                transitions.rows[i, STATE], transitions.rows[i, ACTION] = state, action
                transitions.rows[i, NEXT_STATE] = get_next_state(entry)
                transitions.rows[i, TERMINATED] = is_terminal_edge(entry)
                transitions.counts[i], transitions.rewards[i] = entry["weight"], entry["reward"]
                edge = entry["sibling"]
                i += 1


@kernel
def add_transitions(graph: TransitionGraph, transitions: Transitions) -> None:
    for i in range(len(transitions.counts)):
        state, action, next_state, terminated = read_row(transitions.rows, i)
        graph.add(state, action, next_state, terminated, np.float64(transitions.counts[i]), transitions.rewards[i])


@kernel
def flush_count_buffer(graph: TransitionGraph, tables: Tables, count_buffer: Array) -> None:
    """Add the compiled loop's `[n_outcomes, n_actions]` `count_buffer` to `graph`, and zero the buffer."""
    for pair in range(graph.first_edge.size):
        start, stop = get_outcome_span(tables, pair)
        for outcome in range(start, stop):
            for action in range(tables.n_actions):
                count = count_buffer[outcome, action]
                if count:
                    next_state, terminated = as_int(tables.next_state[outcome]), tables.terminated[outcome]
                    graph.add(
                        pair // tables.n_actions, action, next_state, terminated, float(count), tables.reward[outcome]
                    )
                    count_buffer[outcome, action] = 0
