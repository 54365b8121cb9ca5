"""The analogy search: over feature transforms first, and by graph matching if those fit poorly."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.analogy.coordinates import Coordinates, infer_coordinates, list_coordinate_candidates
from tasklib_similarity.analogy.feature_search import FeatureSearch
from tasklib_similarity.analogy.match import Match
from tasklib_similarity.analogy.scoring import compute_explained_fraction, sample_transitions
from tasklib_similarity.analogy.transforms import apply_to_features, describe_transform
from tasklib_similarity.data.spaces import NO_ROW
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.task_map import TaskMap

_EARLY_STOPPING_FIT, GOOD_FIT, POOR_FIT = 0.97, 0.9, 0.7
_SMALL_SAMPLE_SIZE, _LARGE_SAMPLE_SIZE = 200, 3000  # transitions
_MIN_CONFIDENT_SUPPORT = 10


class Analogy(TaskMap):
    """A `TaskMap` inferred from transitions. Its `str` describes the mapping and its fit.

    Args:
        match: the result of a feature search or a graph search.
        target: the task whose states and actions are mapped.
        source: the task that they are mapped to.

    Attributes:
        fit: from 0 to 1, the fraction of the outcomes of the target's visited state-action pairs that the mapped
            source explains. The outcomes of an unmapped state are unexplained.
        equal_fits: the number of other mappings found with a tied score. It is positive for a symmetric task.
    """

    def __init__(self, match: Match, target: TabularData, source: TabularData) -> None:
        geometry = match.geometry
        if geometry is not None and target.space.is_sparse and not geometry.source.is_inferred:
            # A sparse target gains rows during learning, so its mapping must be a function of features.
            super().__init__(partial(apply_to_features, geometry.transform), match.actions)
        else:
            super().__init__(match.states, match.actions)
        self.match, self.equal_fits = match, match.equal_fits
        self.fit = compute_explained_fraction(target, source, match.states, match.actions)
        transitions = target.transitions
        is_visited = np.bincount(np.append(transitions.state, transitions.next_state), minlength=len(match.states)) > 0
        self._n_visited_pairs = np.count_nonzero(target.indexed_transitions.n_outcomes)
        self._n_visited_states = np.count_nonzero(is_visited)
        self._n_mapped_states = np.count_nonzero(match.states[is_visited] != NO_ROW)

    @property
    def support(self) -> float:
        """The number of explained state-action pairs, minus one for each state that a graph search mapped."""
        return self.fit * self._n_visited_pairs - (self._n_mapped_states if self.match.geometry is None else 0)

    @property
    def confident(self) -> bool:
        """Whether `fit` is at least 0.9, with enough `support` to rule out a coincidence."""
        return self.fit >= GOOD_FIT and self.support >= _MIN_CONFIDENT_SUPPORT

    @property
    def differs_from_identity(self) -> bool:
        """Whether any mapped state or action has a different index in the source."""
        states, actions = self.match.states, self.match.actions
        is_moved = (states != NO_ROW) & (states != np.arange(len(states)))
        return bool(is_moved.any() or _is_permuted(actions))

    @property
    def description(self) -> str:
        """The state mapping and the action mapping, as text."""
        geometry, actions = self.match.geometry, self.match.actions
        state_text = "states are matched by their transitions"
        if geometry is not None:
            state_text = describe_transform(geometry.transform, geometry.target)
            is_source_smaller = len(geometry.target.features) > len(geometry.source.features)
            if is_source_smaller and not geometry.source.categorical_features:
                state_text += ", as far as the smaller source reaches"
        if not _is_permuted(actions):
            return f"{state_text}, and actions are the same"
        return f"{state_text}, and actions {list(range(len(actions)))} stand for {actions.tolist()}"

    def __str__(self) -> str:
        description = self.description
        sentences = [
            f"{description[0].upper()}{description[1:]}.",
            f"That explains {self.fit:.0%} of the outcomes of {self._n_visited_pairs:,} visited state-action pairs.",
        ]
        if self._n_mapped_states < self._n_visited_states:
            sentences.append(f"It maps {self._n_mapped_states:,} of the {self._n_visited_states:,} visited states.")
        if self.fit < GOOD_FIT:
            sentences.append(f"It is a {'poor' if self.fit < POOR_FIT else 'partial'} fit.")
        elif not self.confident:
            sentences.append("The target has too few transitions for a confident fit.")
        if self.equal_fits:
            subject = "One other mapping fits" if self.equal_fits == 1 else f"{self.equal_fits} other mappings fit"
            sentences.append(f"{subject} equally well.")
        return " ".join(sentences)

    def __repr__(self) -> str:
        return f"<Analogy: {self}>"


class AnalogySearch:
    """Searches for analogies from one target, whose samples and coordinates are reused for every source."""

    def __init__(self, target: TabularData) -> None:
        if not target.has_transitions:
            raise ValueError("an analogy needs transitions, but the target's state dict has none")
        self.target = target
        self.small_sample = sample_transitions(target, _SMALL_SAMPLE_SIZE)
        self.large_sample = sample_transitions(target, _LARGE_SAMPLE_SIZE)

    @cached_property
    def coordinates(self) -> Coordinates:
        return infer_coordinates(self.target)

    def find_best_analogy(
        self, source: TabularData, stopping_fit: float = _EARLY_STOPPING_FIT, use_graph_search: bool = True
    ) -> Analogy | None:
        """Run the searches from fastest to slowest, until the analogy with the most support reaches `stopping_fit`.

        The result is None only if `use_graph_search` is false and the two tasks' features are incompatible.
        """
        if not source.has_transitions:
            raise ValueError("an analogy needs transitions, but the source's state dict has none")
        best_analogy = None
        for match in self._iterate_matches(source, use_graph_search):
            analogy = Analogy(match, self.target, source)
            if best_analogy is None or analogy.support > best_analogy.support:
                best_analogy = analogy
            if best_analogy.fit >= stopping_fit:
                break
        return best_analogy

    def _iterate_matches(self, source: TabularData, use_graph_search: bool) -> Iterator[Match]:
        source_coordinates = infer_coordinates(source)
        searches = [
            FeatureSearch(self.small_sample, self.large_sample, coordinates, source_coordinates, source)
            for coordinates in list_coordinate_candidates(self.target, self.coordinates, source_coordinates)
        ]
        if searches := [search for search in searches if search.candidates]:
            yield max((search.find_best_match() for search in searches), key=lambda match: match.score)
        if len(source_coordinates.sizes) > 1:
            for search in searches:
                search.add_shifted_candidates()
                yield search.find_best_match()
        if use_graph_search:
            from tasklib_similarity.analogy.graph_search import GraphSearch  # slow to import, and rarely needed

            graph_search = GraphSearch(self.target, source, self.large_sample)
            for anchor in graph_search.anchors:
                graph_search.extend_anchor(anchor)
                yield graph_search.find_best_match()


def _is_permuted(actions: Array) -> bool:
    return not np.array_equal(actions, np.arange(len(actions)))
