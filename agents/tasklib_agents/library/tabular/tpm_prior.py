"""A transition prediction model of the shortlisted sources, as a prior for states that they have not visited."""

from typing import Any

from tasklib_agents.library.tabular.prior import LibraryPrior
from tasklib_agents.tpm.model import TransitionPredictionModel
from tasklib_agents.tpm.prior import TPMPrior
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.dynamics.tabular.prediction import TransitionPrediction
from tasklib_similarity.dynamics.tabular.prediction_fit import PredictionFit


class LibraryTPMPrior(TPMPrior):
    """Fitting is slow, so it predicts only if no earlier prior is accepted, or if the task has revealed features."""

    def __init__(self, library_prior: LibraryPrior) -> None:
        super().__init__(library_prior.agent, TransitionPredictionModel())
        self.library_prior = library_prior
        self._source_names: list[str] = []

    @property
    def weights(self) -> dict[str, float]:
        return {name: 1 / len(self._source_names) for name in self._source_names}

    def predict(self, best_fit: PredictionFit | None) -> TransitionPrediction | None:
        if best_fit is not None and not self.agent.encoder.feature_space.revealed:
            return None
        if not self._source_names:
            self._learn_from_sources()
        return super().predict(best_fit) if self._source_names else None

    def _learn_from_sources(self) -> None:
        """Train the model on the sources in their own state indices, because revealed features differ between tasks."""
        feature_space = self.agent.encoder.feature_space
        if len(feature_space.sizes) == 1:  # a single feature has no effects to generalize
            return
        self.model.register_spaces(feature_space, self.agent.n_actions)
        for name in self.library_prior.shortlist:
            state = self.library_prior.library.get(name, {})
            source = TabularData(state)
            if (
                source.feature_space
                and "q" in state
                and self.model.supports_spaces(source.feature_space, source.shape[1])
            ):
                self.model.update(state)
                self._source_names.append(name)

    def state_dict(self) -> dict[str, Any]:
        return (
            super().state_dict() | {"model_sources": list(self._source_names)}
            if self._source_names
            else {"goal": self.goal}
        )

    def restore(self, state: StateDict, is_exact: bool) -> None:
        self.goal = state.get("goal")
        if is_exact and "model_sources" in state:
            self.model, self._source_names = (
                TransitionPredictionModel.from_state_dict(state),
                list(state["model_sources"]),
            )
            super().restore(state, is_exact)
