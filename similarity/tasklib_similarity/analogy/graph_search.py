"""Matching of two transition graphs, for states that have no usable features.

One matched pair of states and an action mapping determine the other states. From an anchor state, a beam search tries
the source states with the nearest signatures, and assigns the actions that change the state most often, one at a time.
The candidates are then filtered on increasingly large regions. The other actions are assigned once states are matched.
"""

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, connected_components

from tasklib_envs.arrays import Array
from tasklib_similarity.analogy.anchors import compute_signatures, find_nearest_signatures, select_anchors
from tasklib_similarity.analogy.match import Match, select_simplest_candidate
from tasklib_similarity.analogy.scoring import TransitionSample, score_mappings
from tasklib_similarity.analogy.seed_extension import UNASSIGNED, MatchSeeds, apply_seed, create_matcher, score_seeds
from tasklib_similarity.analogy.transition_graph import OUTGOING, build_transition_graph, compute_reward_scale
from tasklib_similarity.data.spaces import NO_ROW
from tasklib_similarity.data.tabular import TabularData

_ANCHOR_COUNT = 4  # target states from which a match is extended
_IMAGES_PER_ANCHOR = 48  # candidate source states
_BEAM_DEPTH = 4  # actions that the beam search assigns
_BEAM_WIDTH = 400
_BEAM_REGION_SIZE = 24  # states around the anchor on which the beam is scored
_FILTER_ROUNDS = ((_BEAM_REGION_SIZE, 120), (150, 32), (1000, 12), (5000, 4))  # (region size, retained seeds)
_MIN_RELATIVE_SCORE = 0.85  # of the best seed's score, for a seed to be retained
_MAX_COMPONENTS, _MIN_COMPONENT_SIZE = 16, 8  # Taxi, for example, has one connected component per destination


class GraphSearch:
    """Call `extend_anchor` for one or more of `anchors`, and then `find_best_match`."""

    def __init__(self, target: TabularData, source: TabularData, sample: TransitionSample) -> None:
        self.source, self.sample = source, sample
        reward_scale = compute_reward_scale(source)
        target_graph, source_graph = (build_transition_graph(task, *reward_scale) for task in (target, source))
        self.matcher, self.adjacency = create_matcher(target_graph, source_graph), target_graph.to_adjacency_matrix()
        self.target_signatures = compute_signatures(target_graph, target.starts)
        self.source_signatures = compute_signatures(source_graph, source.starts)
        self.is_source_visited = source_graph.confidence.any(axis=1)
        is_visited = target_graph.confidence.any(axis=1)
        _, labels = connected_components(self.adjacency, directed=False)
        sizes = np.bincount(labels, is_visited)
        largest_labels = np.argsort(-sizes, kind="stable")[:_MAX_COMPONENTS]
        largest_labels = largest_labels[sizes[largest_labels] >= min(_MIN_COMPONENT_SIZE, sizes.max())]
        self.components = [np.flatnonzero((labels == label) & is_visited) for label in largest_labels]
        self.anchors = select_anchors(target_graph, self.target_signatures, self.components[0], _ANCHOR_COUNT)
        self._state_mappings: list[Array] = []

    def extend_anchor(self, anchor: int) -> None:
        """Add the candidate mappings that extend from `anchor`."""
        self._clear_mapping()
        seeds = self._filter_seeds(anchor, self._run_beam_search(anchor))
        for image, actions in zip(*seeds, strict=True):
            self._restart_mapping(anchor, image, actions)
            if (actions == UNASSIGNED).any():
                _, (actions,) = score_mappings(self.sample, self.matcher.images[None, self.sample.states], self.source)
                self._restart_mapping(anchor, image, actions)
            for component in self.components[1:]:
                self._match_component(component, actions)
            self._state_mappings.append(self.matcher.images.copy())

    def find_best_match(self) -> Match:
        images = np.array(self._state_mappings)[:, self.sample.states]
        scores, actions = score_mappings(self.sample, images, self.source)
        ranks = np.argsort(np.argsort(-scores)).tolist()  # all are equally complex, so the score breaks ties
        index, equal_fits = select_simplest_candidate(self.sample, images, actions, scores, complexities=ranks)
        return Match(self._state_mappings[index], actions[index], float(scores[index]), equal_fits, None)

    def _clear_mapping(self) -> None:
        self.matcher.images[:], self.matcher.is_source_matched[:] = NO_ROW, False

    def _restart_mapping(self, anchor: int, image: int, actions: Array) -> None:
        self._clear_mapping()
        self._rank_states(anchor)
        apply_seed(self.matcher, anchor, image, actions)

    def _rank_states(self, anchor: int) -> None:
        order = breadth_first_order(self.adjacency, anchor, return_predecessors=False)
        self.matcher.ranks[order] = np.arange(len(order))

    def _find_candidate_images(self, anchor: int) -> Array:
        candidates = np.flatnonzero(self.is_source_visited & ~self.matcher.is_source_matched)
        signature = self.target_signatures[anchor]
        return find_nearest_signatures(signature, self.source_signatures, candidates, _IMAGES_PER_ANCHOR)

    def _run_beam_search(self, anchor: int) -> MatchSeeds:
        self._rank_states(anchor)
        images, n_source_actions = self._find_candidate_images(anchor), self.source.shape[1]
        seeds = MatchSeeds(images, np.full((len(images), self.sample.n_actions), UNASSIGNED))
        edge_weights = self.matcher.target.probabilities[:, OUTGOING].sum(axis=0)
        for action in np.argsort(-edge_weights, kind="stable")[: min(_BEAM_DEPTH, n_source_actions)]:
            is_assigned = (seeds.actions[..., None] == np.arange(n_source_actions)).any(axis=1)
            parents, source_actions = np.nonzero(~is_assigned)
            seeds = seeds.select_rows(parents)
            seeds.actions[:, action] = source_actions
            scores = score_seeds(self.matcher, anchor, seeds, _BEAM_REGION_SIZE)
            seeds = seeds.select_rows(np.argsort(-scores, kind="stable")[:_BEAM_WIDTH])
        return seeds

    def _filter_seeds(self, anchor: int, seeds: MatchSeeds) -> MatchSeeds:
        """Return the seeds that pass all `_FILTER_ROUNDS`, in order of descending score."""
        for region_size, count in _FILTER_ROUNDS:
            scores = score_seeds(self.matcher, anchor, seeds, region_size)
            top_indices = np.argsort(-scores, kind="stable")[:count]
            min_score = scores.max() - (1 - _MIN_RELATIVE_SCORE) * abs(scores.max())
            seeds = seeds.select_rows(top_indices[scores[top_indices] >= min_score])
        return seeds

    def _match_component(self, component: Array, actions: Array) -> None:
        (anchor,) = select_anchors(self.matcher.target, self.target_signatures, component, 1)
        if len(images := self._find_candidate_images(anchor)):
            self._rank_states(anchor)
            seeds = self._filter_seeds(anchor, MatchSeeds(images, np.tile(actions, (len(images), 1))))
            apply_seed(self.matcher, anchor, seeds.images[0], actions)
