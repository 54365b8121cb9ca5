"""The transitions of `"model"` transfer, as a prior of a model-based agent."""

from typing import Any

import numpy as np

from tasklib_agents.base.tabular_agent import TabularAgent
from tasklib_agents.model_based.prior import TransitionPrior
from tasklib_envs.arrays import Array
from tasklib_similarity.data.columns import ACTION
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.prediction import MAX_HYPOTHESES, TransitionPrediction, create_empty_prediction
from tasklib_similarity.dynamics.tabular.prediction_fit import PredictionFit

_KEYS = "transferred.rows", "transferred.counts", "transferred.rewards"  # the stored keys of the `Transitions`


class TransferredPrior(TransitionPrior):
    """Has one hypothesis for each state-action pair, whose sample size is the sum of its pseudo-counts."""

    method, subject, generalizes = "transferred", "the transferred model", False

    def __init__(self, agent: TabularAgent[Any]) -> None:
        self.agent = agent
        self._transitions = create_empty_prediction(0).outcomes

    def add_transitions(self, transitions: Transitions, weights: Array) -> None:
        self._transitions = Transitions.concatenate([self._transitions, transitions._replace(counts=weights)])

    def predict(self, best_fit: PredictionFit | None) -> TransitionPrediction | None:
        if not len(self._transitions.rows):
            return None
        return build_count_prediction(self._transitions, self.agent.encoder.n_rows, self.agent.n_actions)

    def extend(self, observed: Transitions, start_counts: Array) -> None:
        """Return None, because `predict` already covers every state."""

    def state_dict(self) -> dict[str, Any]:
        if not len(self._transitions.rows):
            return {}
        return {key: column.copy() for key, column in zip(_KEYS, self._transitions, strict=True)}

    def restore(self, state: StateDict, is_exact: bool) -> None:
        if _KEYS[0] in state:
            self._transitions = Transitions(*(np.array(state[key]) for key in _KEYS))


def build_count_prediction(transitions: Transitions, n_states: int, n_actions: int) -> TransitionPrediction:
    """Return one hypothesis for each state-action pair, whose evidence is the sum of its pseudo-counts."""
    visit_counts, rows = transitions.count_pair_visits(n_actions), transitions.rows.copy()
    rows[:, ACTION] *= MAX_HYPOTHESES
    outcomes = Transitions(rows, transitions.counts / visit_counts, transitions.rewards)
    return create_empty_prediction(n_states)._replace(
        states=np.arange(n_states), outcomes=outcomes, sample_sizes=visit_counts
    )
