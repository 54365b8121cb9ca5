"""A library's prediction of a target, adapted to the changes of dynamics that all of the target's states share."""

from collections.abc import Sequence

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.dynamics.tabular.arrivals import count_arrivals
from tasklib_similarity.dynamics.tabular.location_rules import LOCATION_RULES, LocationRule
from tasklib_similarity.dynamics.tabular.outcomes import clear_terminations
from tasklib_similarity.dynamics.tabular.pooling import pool_sources
from tasklib_similarity.dynamics.tabular.prediction import TransitionPrediction
from tasklib_similarity.dynamics.tabular.shortlist import ScoredSource
from tasklib_similarity.dynamics.tabular.source_factors import factor_sources
from tasklib_similarity.dynamics.tabular.source_rewards import add_reward_basis
from tasklib_similarity.dynamics.tabular.transition_noise import TransitionNoise
from tasklib_similarity.dynamics.tabular.transition_shift import TransitionShift


class LibraryPrediction:
    """The pooled sources, and the posterior of a shift and of noise in their transition probabilities.

    Args:
        shortlist: the sources to pool, by decreasing weight, in the target's state and action indices.
        extra_sources: sources that are not pooled, and are used only to estimate the variation between tasks.
        rules: the assumptions about locations that pooling may use.

    Attributes:
        pooled: the prediction of the sources, before adaptation.
        factored_pairs: the state-action pairs in which the sources' differences follow shared factors.
        observed: the target's transitions, with terminations encoded as in `pooled`.
    """

    def __init__(
        self,
        target: TabularData,
        shortlist: Sequence[ScoredSource],
        extra_sources: Sequence[ScoredSource] = (),
        rules: Sequence[LocationRule] = LOCATION_RULES,
    ) -> None:
        sources = [*shortlist, *extra_sources]
        pooled = pool_sources(target, shortlist, rules)
        factored = factor_sources(target, pooled, [source.record for source in sources])
        self.pooled = add_reward_basis(target, factored.prediction, sources)
        self.factored_pairs = factored.factored_pairs
        # A termination in a location that also has non-terminal arrivals remains a property of its transition.
        observed, locations = target.transitions, self.pooled.locations
        is_nonterminal = count_arrivals(target, locations).nonterminal_counts[locations[observed.next_state]] > 0
        self.observed = clear_terminations(observed, self.pooled.terminates_by_location & ~is_nonterminal)
        self._shift = TransitionShift(target, self.observed, self.pooled, factored.logit_basis)
        self._noise = TransitionNoise(self.observed, self._shift_transitions(self.pooled), target.shape)

    @property
    def has_shared_change(self) -> bool:
        """Whether the target's transition probabilities differ from the pooled ones in all states."""
        return self._shift.is_detected or self._noise.is_detected

    def predict(self) -> TransitionPrediction:
        """Return the maximum a posteriori prediction."""
        return self.adapt_prediction(self.pooled)

    def _shift_transitions(
        self, prediction: TransitionPrediction, rng: np.random.Generator | None = None
    ) -> TransitionPrediction:
        ratios: Array = self._shift.compute_weights(rng) / self.pooled.outcomes.counts
        return prediction.replace_outcomes(counts=prediction.outcomes.counts * ratios)

    def adapt_prediction(
        self, prediction: TransitionPrediction, rng: np.random.Generator | None = None
    ) -> TransitionPrediction:
        """Apply the MAP shift and noise, or with `rng` sampled ones, to a prediction with the rows of `pooled`."""
        return self._noise.add_noise(self._shift_transitions(prediction, rng), rng)
