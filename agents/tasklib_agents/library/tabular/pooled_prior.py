"""The base class of the priors that pool a shortlist of sources."""

from tasklib_envs.arrays import Array
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.library_prediction import LibraryPrediction
from tasklib_similarity.dynamics.tabular.prediction import TransitionPrediction
from tasklib_similarity.dynamics.tabular.shortlist import ScoredSource, score_sources


class PooledPrior:
    """A subclass selects the sources, and maps them to the agent's state indices."""

    generalizes = False

    def __init__(self) -> None:
        self._scored_sources: list[ScoredSource] = []

    @property
    def weights(self) -> dict[str, float]:
        return {source.name: source.weight for source in self._scored_sources}

    @property
    def records(self) -> list[TabularData]:
        return [source.record for source in self._scored_sources]

    def pool_sources(self, target: TabularData, sources: dict[str, TabularData]) -> TransitionPrediction | None:
        self._scored_sources = score_sources(target, sources)
        return LibraryPrediction(target, self._scored_sources).predict() if self._scored_sources else None

    def extend(self, observed: Transitions, start_counts: Array) -> None:
        """Return None, because `predict` already covers every state."""
