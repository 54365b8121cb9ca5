"""The search over reflections, rotations, shifts and permutations of features."""

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.analogy.coordinates import Coordinates
from tasklib_similarity.analogy.match import CoordinateMapping, Match, select_simplest_candidate
from tasklib_similarity.analogy.scoring import TransitionSample, score_mappings
from tasklib_similarity.analogy.transforms import (
    Transform,
    add_shifts,
    apply_to_features,
    compute_complexity,
    list_aligned_transforms,
    map_to_source_rows,
)
from tasklib_similarity.data.tabular import TabularData

_CANDIDATE_COUNT = 48  # transforms that are scored on the large sample
_MAX_SHIFTED_CANDIDATES = 16  # a square map has 8 symmetries, and a heading feature doubles that
_MAX_SHIFT, _MAX_TERMINAL_STATES = 32, 64
_TIE_DECIMALS = 6  # scores are rounded to this precision before sorting


class FeatureSearch:
    """Scores every transform on `small_sample`, and the best `candidates` on `large_sample`."""

    def __init__(
        self,
        small_sample: TransitionSample,
        large_sample: TransitionSample,
        target: Coordinates,
        source: Coordinates,
        source_data: TabularData,
    ) -> None:
        self.small_sample, self.large_sample = small_sample, large_sample
        self.target, self.source, self.source_data = target, source, source_data
        self.candidates = self._select_best_transforms(list_aligned_transforms(target, source), _CANDIDATE_COUNT)

    def add_shifted_candidates(self) -> None:
        """Handle cropped or padded maps: align terminal states, then run coordinate ascent on the shifts."""
        shifted_candidates = []
        for transform in self.candidates[:_MAX_SHIFTED_CANDIDATES]:
            alternatives = [transform, *add_shifts(transform, self._list_terminal_shifts(transform))]
            (transform,) = self._select_best_transforms(alternatives, 1)
            for feature in range(len(transform)):
                alternatives = add_shifts(transform, self._list_feature_shifts(feature))
                (transform,) = self._select_best_transforms(alternatives, 1)
            shifted_candidates.append(transform)
        self.candidates = list(dict.fromkeys(self.candidates + shifted_candidates))

    def find_best_match(self) -> Match:
        images, scores, actions = self._score_transforms(self.candidates, self.large_sample)
        complexities = [compute_complexity(transform, self.target, self.source) for transform in self.candidates]
        index, equal_fits = select_simplest_candidate(self.large_sample, images, actions, scores, complexities)
        geometry = CoordinateMapping(self.candidates[index], self.target, self.source)
        states = map_to_source_rows([geometry.transform], self.target.features, self.source)[0]
        return Match(states.astype(np.int64), actions[index], float(scores[index]), equal_fits, geometry)

    def _score_transforms(self, transforms: list[Transform], sample: TransitionSample) -> tuple[Array, Array, Array]:
        """Return each transform's images of `sample.states`, its score and its best action mapping."""
        images = map_to_source_rows(transforms, self.target.features[sample.states], self.source)
        return images, *score_mappings(sample, images, self.source_data, self._find_partial_transforms(transforms))

    def _select_best_transforms(self, transforms: list[Transform], count: int) -> list[Transform]:
        """Return the top `count` of `transforms`, in a stable order of descending score."""
        if not transforms:
            return []
        _, scores, _ = self._score_transforms(transforms, self.small_sample)
        return [transforms[index] for index in np.argsort(-scores.round(_TIE_DECIMALS), kind="stable")[:count]]

    def _find_partial_transforms(self, transforms: list[Transform]) -> Array:
        """Return a mask of the transforms that have the maximum overlap and still leave target states unmapped."""
        input_features, signs, shifts, moduli = np.transpose(transforms, (2, 0, 1))
        target_sizes, source_sizes = np.take(self.target.sizes, input_features), np.array(self.source.sizes)
        min_values = np.where(signs > 0, shifts, shifts - (target_sizes - 1))
        overlaps = np.minimum(min_values + target_sizes, source_sizes) - np.maximum(min_values, 0)
        has_max_overlap = (moduli > 0) | (overlaps == np.minimum(target_sizes, source_sizes))
        is_partial: Array = has_max_overlap.all(axis=1) & (target_sizes > source_sizes).any(axis=1)
        return is_partial

    def _list_feature_shifts(self, feature: int) -> Array:
        """Return `[n_shifts, n_features]`: the shifts of `feature` alone, in order of magnitude."""
        max_shift = min(self.source.sizes[feature] - 1, _MAX_SHIFT)
        if feature in self.source.categorical_features:
            max_shift = 0
        shifts = np.zeros((2 * max_shift + 1, len(self.source.sizes)), int)
        shifts[:, feature] = sorted(range(-max_shift, max_shift + 1), key=abs)
        return shifts

    def _list_terminal_shifts(self, transform: Transform) -> Array:
        """Return the shifts that map the target's maximum-reward terminal state onto each of the source's."""
        target, source = (
            transitions.select(transitions.terminated)
            for transitions in (self.large_sample.transitions, self.source_data.transitions)
        )
        if not (len(target.rows) and len(source.rows)):
            return np.empty((0, len(transform)), int)
        target_goal = self.large_sample.states[target.next_state[target.rewards.argmax()]]
        source_goals = np.unique(source.next_state[source.rewards == source.rewards.max()])[:_MAX_TERMINAL_STATES]
        shifts = self.source.features[source_goals] - apply_to_features(transform, self.target.features[target_goal])
        shifts[:, list(self.source.categorical_features | self.source.cyclic_features)] = 0
        return np.unique(shifts, axis=0)
