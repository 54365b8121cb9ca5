"""The forecast of the most probable task, in place of the mean over all tasks that the target might be.

If one source in six has a hole at some location, then in the mean task one visit in six terminates there, and every
policy that crosses it has a low return. But a hole that few sources have is most probably absent from the target.
"""

from collections.abc import Iterable

import numpy as np

from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.dynamics.tabular.final_states import align_final_states
from tasklib_similarity.dynamics.tabular.forecast import TabularForecast
from tasklib_similarity.dynamics.tabular.library_prediction import LibraryPrediction
from tasklib_similarity.dynamics.tabular.outcomes import sum_by_group
from tasklib_similarity.dynamics.tabular.prediction import MAX_HYPOTHESES
from tasklib_similarity.dynamics.tabular.prediction_fit import MAX_PSEUDO_COUNT
from tasklib_similarity.dynamics.tabular.shortlist import (
    SHORTLIST_LENGTH,
    ScoredSource,
    score_sources,
    select_shortlist,
)
from tasklib_similarity.dynamics.tabular.source_rewards import use_median_rewards

_VOTE_EXPONENT = 4  # one source against five keeps odds of 1 in 600, which real steps can still overturn
# From this pseudo-count, the sources' probabilities are taken to be the target's, so all their visits count.
_EXACT_PSEUDO_COUNT = MAX_PSEUDO_COUNT * 5 / 6
_MAX_SOURCES, _MAX_TOTAL_PAIRS = 16, 100_000  # beyond the shortlist, sources are kept while both limits hold


class Consensus:
    """A library's majority prediction of a target. `sources` are in the target's rows, and are iterated once.

    Attributes:
        sources: the shortlist, and in a small task further sources that show how tasks vary.
        prediction: `library.pooled`, with the sources' median rewards and most weight on the majority's hypotheses.
        forecast: the most probable task.
    """

    def __init__(self, target: TabularData, sources: Iterable[tuple[str, TabularData]]) -> None:
        length = int(np.clip(_MAX_TOTAL_PAIRS // np.prod(target.shape), SHORTLIST_LENGTH, _MAX_SOURCES))
        shortlist = {
            name: source for name, source in select_shortlist(target, sources, length).items() if source.has_transitions
        }
        target, records = align_final_states(target, list(shortlist.values()))
        named_sources = list(zip(shortlist, records, strict=True))
        scored = score_sources(target, dict(named_sources[:SHORTLIST_LENGTH]))
        reserves = [ScoredSource(name, record, 0.0) for name, record in named_sources[SHORTLIST_LENGTH:]]
        self.sources = scored + reserves
        self.library = LibraryPrediction(target, scored, reserves)
        prediction = use_median_rewards(target, self.library.pooled, scored)
        outcomes = prediction.outcomes
        votes = sum_by_group(outcomes.compute_pair_indices(target.shape[1] * MAX_HYPOTHESES), outcomes.counts)
        self.prediction = prediction.replace_outcomes(counts=outcomes.counts * votes ** (_VOTE_EXPONENT - 1))
        locations = prediction.location_predictions.copy()
        locations["termination_probability"] = locations["termination_probability"] > 0.5
        most_probable = self.library.adapt_prediction(self.prediction._replace(location_predictions=locations))
        self.forecast = TabularForecast(target, most_probable, [source.record for source in scored])
        self.forecast.posterior.hyperparameters[0]["pseudo_count"] = round_up_pseudo_count(
            self.forecast.fit.pseudo_count
        )


def round_up_pseudo_count(pseudo_count: float) -> float:
    """Return infinity if `pseudo_count` is near the maximum candidate, and otherwise `pseudo_count`."""
    return np.inf if pseudo_count >= _EXACT_PSEUDO_COUNT else pseudo_count
