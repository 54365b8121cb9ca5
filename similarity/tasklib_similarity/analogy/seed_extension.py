"""Seed-and-extend matching of two transition graphs, from one pair of states and an action mapping.

If corresponding actions traverse corresponding edges with probabilities `p` and `q`, the edge scores
`2 min(p, q) − |p − q|`. A pair of states scores the sum over its edges to matched states, minus the differences
between the two states' statistics. The pair with the maximum score is matched next, which is robust to noisy edges.
"""

from typing import NamedTuple

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.compiled import as_int, kernel, record
from tasklib_similarity.analogy.transition_graph import (
    INCOMING,
    NULL_EDGE,
    OUTGOING,
    REWARD,
    SELF_LOOP,
    TERMINATION,
    AdjacencyGraph,
)
from tasklib_similarity.data.priority_queue import PriorityQueue, create_queue
from tasklib_similarity.data.spaces import NO_ROW

UNASSIGNED = -1  # in an action mapping
_MAX_DEGREE = 32  # edges read per state, which bounds the cost of a hub
_REWARD_WEIGHT = 0.5


@record
class GraphMatcher(NamedTuple):
    """A partial mapping from the target's graph to the source's.

    Attributes:
        actions: the source action for each target action, or `UNASSIGNED`.
        ranks: each target state's index in breadth-first order from the anchor.
        images: the source state for each target state, or `NO_ROW`.
        is_source_matched: a mask of the source states in `images`.
        candidate_images: for each state in `queue`, the source state with the maximum score so far.
        matched_states: the states that the last `extend_match` matched, in order.
    """

    target: AdjacencyGraph
    source: AdjacencyGraph
    actions: Array
    ranks: Array
    images: Array
    is_source_matched: Array
    candidate_images: Array
    matched_states: Array
    queue: PriorityQueue

    def extend_match(self, anchor: int, anchor_image: int, region_size: int) -> int:
        """Greedily match the states whose rank is below `region_size`, and return the number matched."""
        self.candidate_images[anchor] = anchor_image
        self.queue.put(anchor, 1.0)
        match_count = 0
        while self.queue.length[0]:
            state = as_int(self.queue.pop())
            image = self.candidate_images[state]
            if self.is_source_matched[image]:
                continue
            self.images[state], self.is_source_matched[image], self.matched_states[match_count] = image, True, state
            match_count += 1
            for edge in self.get_graph_edges(self.target, state):
                neighbor = self.target.neighbors[edge]
                if self.images[neighbor] == NO_ROW and self.ranks[neighbor] < region_size:
                    self.enqueue_neighbor(state, edge)
        return match_count

    def get_graph_edges(self, graph: AdjacencyGraph, state: int) -> range:
        return range(graph.offsets[state], min(graph.offsets[state + 1], graph.offsets[state] + _MAX_DEGREE))

    def enqueue_neighbor(self, state: int, edge: int) -> None:
        """Queue the neighbor across `edge` of the matched `state`, with its best candidate image."""
        neighbor, image, queue = self.target.neighbors[edge], self.images[state], self.queue
        for source_edge in self.get_graph_edges(self.source, image):
            candidate = self.source.neighbors[source_edge]
            if self.is_source_matched[candidate] or self.score_edge(state, edge, image, candidate, source_edge) <= 0:
                continue
            score = self.score_state_pair(neighbor, candidate)
            if score > (queue.priorities[queue.heap_indices[neighbor]] if queue.heap_indices[neighbor] else 0.0):
                self.candidate_images[neighbor] = candidate
                queue.put(neighbor, score)

    def score_state_pair(self, state: int, image: int) -> float:
        target, source = self.target, self.source
        score = -float(abs(target.terminal_rewards[state] - source.terminal_rewards[image]))
        for edge in self.get_graph_edges(target, state):
            neighbor_image = self.images[target.neighbors[edge]]
            if neighbor_image == NO_ROW:
                continue
            source_edge = NULL_EDGE
            for candidate in self.get_graph_edges(source, image):
                if source.neighbors[candidate] == neighbor_image:
                    source_edge = candidate
            score += self.score_edge(state, edge, image, neighbor_image, source_edge)
        for action in range(len(self.actions)):
            source_action = self.actions[action]
            if source_action == UNASSIGNED:
                continue
            confidence = target.confidence[state, action] * source.confidence[image, source_action]
            for index in (SELF_LOOP, TERMINATION, REWARD):
                error = abs(target.statistics[state, action, index] - source.statistics[image, source_action, index])
                score -= confidence * error * (_REWARD_WEIGHT if index == REWARD else 1.0)
        return score

    def score_edge(self, state: int, edge: int, image: int, neighbor_image: int, source_edge: int) -> float:
        target, source, score = self.target, self.source, 0.0
        for direction in (OUTGOING, INCOMING):
            target_tail = state if direction == OUTGOING else target.neighbors[edge]
            source_tail = image if direction == OUTGOING else neighbor_image
            for action in range(len(self.actions)):
                source_action = self.actions[action]
                if source_action == UNASSIGNED:
                    continue
                p = target.probabilities[edge, direction, action]
                q = source.probabilities[source_edge, direction, source_action]
                if p or q:
                    confidence = target.confidence[target_tail, action] * source.confidence[source_tail, source_action]
                    score += confidence * (2 * min(p, q) - abs(p - q))
        return score


def create_matcher(target: AdjacencyGraph, source: AdjacencyGraph) -> GraphMatcher:
    n_states, n_actions = target.confidence.shape
    return GraphMatcher(
        target=target,
        source=source,
        actions=np.zeros(n_actions, np.int64),
        ranks=np.zeros(n_states, np.int64),
        images=np.full(n_states, NO_ROW, np.int64),
        is_source_matched=np.zeros(len(source.confidence), bool),
        candidate_images=np.zeros(n_states, np.int64),
        matched_states=np.zeros(n_states, np.int64),
        queue=create_queue(n_states),
    )


class MatchSeeds(NamedTuple):
    """Candidate `images` `[n_seeds]` of one anchor, with their action mappings `[n_seeds, n_actions]`."""

    images: Array
    actions: Array

    def select_rows(self, indices: Array) -> MatchSeeds:
        return MatchSeeds(self.images[indices], self.actions[indices])


def score_seeds(matcher: GraphMatcher, anchor: int, seeds: MatchSeeds, region_size: int) -> Array:
    """Return the score of the match that extends from each seed, and leave `matcher.images` unchanged."""
    scores = np.zeros(len(seeds.images))
    _extend_seeds(matcher, anchor, seeds, region_size, False, scores)
    return scores


def apply_seed(matcher: GraphMatcher, anchor: int, image: int, actions: Array) -> None:
    """Extend one seed over the connected component of `anchor`, and add the result to `matcher.images`."""
    _extend_seeds(matcher, anchor, MatchSeeds(np.array([image]), actions[None]), len(matcher.images), True, np.zeros(1))


@kernel
def _extend_seeds(
    matcher: GraphMatcher, anchor: int, seeds: MatchSeeds, region_size: int, commit: bool, scores: Array
) -> None:
    for seed in range(len(scores)):
        for action in range(len(matcher.actions)):
            matcher.actions[action] = seeds.actions[seed, action]
        matched_states = matcher.matched_states[: matcher.extend_match(anchor, seeds.images[seed], region_size)]
        if commit:
            continue
        for state in matched_states:
            scores[seed] += matcher.score_state_pair(state, matcher.images[state])
        for state in matched_states:
            matcher.is_source_matched[matcher.images[state]] = False
            matcher.images[state] = NO_ROW
