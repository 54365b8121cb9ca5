"""The learned models of a library's sources, as a prior."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tasklib_agents.base.experience import build_state_space
from tasklib_agents.library.reference import LibraryReference, find_changed_entries
from tasklib_agents.library.tabular.pooled_prior import PooledPrior
from tasklib_agents.model_based.agent import ModelBasedAgent
from tasklib_agents.model_based.transferred_prior import build_count_prediction
from tasklib_agents.warm_start.sources import read_sources
from tasklib_similarity.data.spaces import StateSpace
from tasklib_similarity.data.state_dicts import SUMMARY_KEYS, StateDict
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.task_map import DEFAULT_TASK_MAP, TaskMap
from tasklib_similarity.dynamics.base import DynamicsPrior
from tasklib_similarity.dynamics.tabular.model import TabularDynamicsModel
from tasklib_similarity.dynamics.tabular.prediction import TransitionPrediction
from tasklib_similarity.dynamics.tabular.prediction_fit import PredictionFit
from tasklib_similarity.dynamics.tabular.shortlist import has_model, score_sources, select_shortlist
from tasklib_similarity.exceptions import ModelValidationError, warn_skipped_entry
from tasklib_similarity.sources import NamedSource, open_readable_tables

_NO_ANALOGY_REASON = "its state space is another, and no analogy with it is in use now"
SEARCH_GROWTH_FACTOR = 5  # the whole library is read again when the steps have grown by this factor


def could_be_analogous(target: StateSpace, source: StateSpace) -> bool:
    """Return whether the spaces have equally many actions, and equally many features or states."""
    if source.is_shape_only or target.n_actions != source.n_actions:
        return False
    return (
        len(target.feature_space.sizes) == len(source.feature_space.sizes) or target.table_shape == source.table_shape
    )


def list_analogous_sources(library: Mapping[str, StateDict], agent: ModelBasedAgent) -> set[str]:
    """Return the names of the sources whose state space differs from the agent's, but might be analogous to it."""
    target_space = build_state_space(agent.encoder, agent.n_actions)
    spaces = {name: source.space for name, source in open_readable_tables(library, library, ())}
    return {
        name
        for name, space in spaces.items()
        if not target_space.equals(space) and could_be_analogous(target_space, space)
    }


class LibraryPrior(PooledPrior):
    """Pools the shortlist of sources that best predict the agent's steps. Only those are kept in memory.

    Attributes:
        skip_reasons: by name, why a source could not be mapped to the agent's task.
        has_other_spaces: whether a source with a different state space might be analogous.
        value_only_sources: the names of the sources that have no transitions.
        validation_error: why the model of a user's `dynamics_prior` failed its last validation, or None.
    """

    method, subject = "model", "the library"

    def __init__(
        self,
        agent: ModelBasedAgent,
        library: Mapping[str, StateDict],
        mapping: TaskMap,
        dynamics_prior: DynamicsPrior[TabularData] | None = None,
    ) -> None:
        super().__init__()
        self._dynamics_prior = dynamics_prior
        self.validation_error: str | None = None
        self.agent, self.library, self.mapping = agent, library, mapping
        self.reference = LibraryReference(library)
        self.skip_reasons: dict[str, str] = {}
        self.has_other_spaces = False
        self.value_only_sources: list[str] = []
        self.shortlist: list[str] = []
        self._next_search_step = 0
        self._loaded_sources: dict[str, TabularData] = {}

    def predict(self, best_fit: PredictionFit | None) -> TransitionPrediction | None:
        agent = self.agent
        if agent.steps >= self._next_search_step or agent.rule.status[0]["goal_changed"]:
            self._next_search_step = agent.steps * SEARCH_GROWTH_FACTOR
            self._update_shortlist()
        elif agent.encoder.sparse or not self._loaded_sources:  # states have been added, or the agent has been loaded
            self._loaded_sources = dict(self.load_sources(self.shortlist))
        if self._dynamics_prior is None:
            return self.pool_sources(agent.task_data, self._loaded_sources)
        self._scored_sources, self.validation_error = score_sources(agent.task_data, self._loaded_sources), None
        try:
            model = self._dynamics_prior.fit_and_validate(agent.task_data, self._loaded_sources.items())
        except ModelValidationError as error:
            self.validation_error = str(error)
            return None
        if not isinstance(model, TabularDynamicsModel):
            raise TypeError(f"prior.fit must return a TabularDynamicsModel, not a {type(model).__name__}")
        return build_count_prediction(model.transitions, *agent.task_data.shape)

    @property
    def sources(self) -> dict[str, TabularData]:
        """The shortlisted sources of the latest prediction, by name."""
        return {source.name: source.record for source in self._scored_sources}

    def load_sources(self, names: Iterable[str]) -> Iterator[tuple[str, TabularData]]:
        """Return those of `names` that are still in the library, mapped to the agent's state indices."""
        entries = {name: self.library[name] for name in names if name in self.library}
        sources = read_sources(entries, self.agent, None, self.mapping)
        return ((name, source) for name, source in sources if isinstance(source, TabularData))

    def _update_shortlist(self) -> None:
        self.skip_reasons, self.value_only_sources = {}, []
        analogous_names = list_analogous_sources(self.library, self.agent)
        self.has_other_spaces = bool(analogous_names)

        def report_skipped_source(name: str, error: Exception) -> str:
            return (
                _NO_ANALOGY_REASON
                if name in analogous_names and self.mapping is DEFAULT_TASK_MAP
                else warn_skipped_entry(name, error)
            )

        # This may add states to the agent, so it must precede the use of `task_data`.
        sources = read_sources(self.library, self.agent, SUMMARY_KEYS, self.mapping, report_skipped_source)
        self._loaded_sources = select_shortlist(self.agent.task_data, self._filter_sources_with_models(sources))
        self.shortlist = list(self._loaded_sources)
        self.reference.record_entries(self.shortlist + self.value_only_sources)

    def _filter_sources_with_models(self, sources: Iterable[NamedSource]) -> Iterator[tuple[str, TabularData]]:
        for name, source in sources:
            if isinstance(source, str):
                self.skip_reasons[name] = source
            elif has_model(source):
                yield name, source
            else:
                self.value_only_sources.append(name)

    def state_dict(self) -> dict[str, Any]:
        metadata = {
            "has_mapping": self.mapping is not DEFAULT_TASK_MAP,
            "shortlist": list(self.shortlist),
            "tables": list(self.value_only_sources),
            "left_out": dict(self.skip_reasons),
            "has_other_spaces": self.has_other_spaces,
            "next_search": self._next_search_step,
        }
        return {"library": metadata | ({} if self._dynamics_prior is None else {"has_prior": True})}

    def restore(self, state: StateDict, is_exact: bool) -> None:
        """Load the shortlist. If one of its entries is missing or changed, the next prediction searches the library."""
        if not is_exact:
            return
        metadata = state["library"]
        names = [*metadata["shortlist"], *metadata["tables"]]
        if not find_changed_entries(self.library, metadata, names):
            self.reference.record_entries(names)
            self.shortlist, self.value_only_sources = list(metadata["shortlist"]), list(metadata["tables"])
            self.has_other_spaces = metadata["has_other_spaces"]
            self.skip_reasons, self._next_search_step = dict(metadata["left_out"]), metadata["next_search"]
