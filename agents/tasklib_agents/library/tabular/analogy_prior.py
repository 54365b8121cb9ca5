"""The learned models of a library's sources, each mapped by its best analogy, as a prior."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from tasklib_agents.library.tabular.pooled_prior import PooledPrior
from tasklib_agents.library.tabular.prior import SEARCH_GROWTH_FACTOR, LibraryPrior, could_be_analogous
from tasklib_similarity.analogy.extrapolation import extrapolate_source
from tasklib_similarity.analogy.search import POOR_FIT, Analogy, AnalogySearch
from tasklib_similarity.data.state_dicts import MODEL_KEYS, StateDict
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.dynamics.tabular.prediction import TransitionPrediction
from tasklib_similarity.dynamics.tabular.prediction_fit import PredictionFit
from tasklib_similarity.dynamics.tabular.shortlist import SHORTLIST_LENGTH
from tasklib_similarity.sources import open_readable_tables

_SUFFICIENT_AGREEMENT = 0.95  # of the unmapped sources, from which no analogy is searched for
_MAX_FAST_SEARCH_STATES = 5000  # in a larger task, sources with an accepted fit are searched only periodically
_MAX_GRAPH_SEARCHES = 3  # for each prediction. They are slow, and do not map unvisited states.


class _AnalogousSource(NamedTuple):
    analogy: Analogy
    source: TabularData

    def differs_from_identity(self, target: TabularData) -> bool:
        """Return whether the mapped source differs from what `LibraryPrior` already uses for `target`."""
        return self.analogy.differs_from_identity or not self.source.space.equals(target.space)


class AnalogyPrior(PooledPrior):
    """Predicts only if `library_prior` fits poorly, or has sources with other state spaces.

    Attributes:
        mapping_descriptions: by name, the mapping of each source in the latest prediction, as text.
    """

    method, subject = "analogy", "that reading"

    def __init__(self, library_prior: LibraryPrior) -> None:
        super().__init__()
        self.agent, self.library_prior = library_prior.agent, library_prior
        self.mapping_descriptions: dict[str, str] = {}
        self._shortlist: list[str] = []
        self._next_search_step = 0

    def predict(self, best_fit: PredictionFit | None) -> TransitionPrediction | None:
        target = self.agent.task_data
        if not (target.has_transitions and (names := self._select_candidates(best_fit))):
            return None
        matches = self._find_best_analogies(target, names)
        self._shortlist = list(matches)
        if not any(match.differs_from_identity(target) for match in matches.values()):
            return None
        self.mapping_descriptions = {name: match.analogy.description for name, match in matches.items()}
        mapped_sources = {
            name: extrapolate_source(match.analogy, target.space, match.source) for name, match in matches.items()
        }
        return self.pool_sources(target, mapped_sources)

    def _select_candidates(self, best_fit: PredictionFit | None) -> list[str]:
        is_due = self.agent.steps >= self._next_search_step
        if best_fit is None or self.library_prior.has_other_spaces:
            if not is_due:
                return self._shortlist
            self._next_search_step = self.agent.steps * SEARCH_GROWTH_FACTOR
            return list(self.library_prior.library)
        if best_fit.agreement >= _SUFFICIENT_AGREEMENT:
            return []
        if self.agent.encoder.n_rows > _MAX_FAST_SEARCH_STATES and self.agent.choices[-1]["method"] != self.method:
            if not is_due:
                return []
            self._next_search_step = self.agent.steps * SEARCH_GROWTH_FACTOR
        return self.library_prior.shortlist

    def _find_best_analogies(self, target: TabularData, names: Iterable[str]) -> dict[str, _AnalogousSource]:
        search, n_graph_searches = AnalogySearch(target), 0
        best_matches: list[tuple[str, _AnalogousSource]] = []
        for name, source in open_readable_tables(self.library_prior.library, names, MODEL_KEYS):
            if not (source.has_transitions and could_be_analogous(target.space, source.space)):
                continue
            # Revealed features differ between tasks, and so do the transition graphs.
            has_comparable_graph = source.shape == target.shape and not target.space.feature_space.revealed
            searches_graph = has_comparable_graph and n_graph_searches < _MAX_GRAPH_SEARCHES
            n_graph_searches += searches_graph
            analogy = search.find_best_analogy(source, POOR_FIT, searches_graph)
            if analogy is not None and (analogy.match.geometry is not None or analogy.confident):
                best_matches.append((name, _AnalogousSource(analogy, source)))
                best_matches = sorted(best_matches, key=lambda entry: -entry[1].analogy.match.score)[:SHORTLIST_LENGTH]
        return dict(best_matches)

    def state_dict(self) -> dict[str, Any]:
        metadata = {
            "shortlist": list(self._shortlist),
            "readings": dict(self.mapping_descriptions),
            "next_search": self._next_search_step,
        }
        return {"analogies": metadata}

    def restore(self, state: StateDict, is_exact: bool) -> None:
        if metadata := state.get("analogies"):
            self._shortlist, self.mapping_descriptions = list(metadata["shortlist"]), dict(metadata["readings"])
            self._next_search_step = metadata["next_search"] if is_exact else 0
