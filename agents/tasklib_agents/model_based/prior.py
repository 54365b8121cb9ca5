"""The protocol of the entries of `ModelBasedAgent.priors`."""

from collections.abc import Sequence
from typing import Any, Protocol

from tasklib_envs.arrays import Array
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.prediction import TransitionPrediction
from tasklib_similarity.dynamics.tabular.prediction_fit import PredictionFit


class TransitionPrior(Protocol):
    """Predicts transitions and rewards in the agent's state indices. The agent tests that on its observed steps.

    Attributes:
        method: its name in the agent's `choices`.
        subject: the noun phrase for it in `explain`.
        generalizes: whether it also learns from the target task. If so, an action without a prediction keeps its
            optimistic value, and `extend` is called when the agent enters a state that has no prediction.
    """

    method: str
    subject: str
    generalizes: bool

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each source in the latest prediction, by name. By default it is empty."""
        return {}

    @property
    def records(self) -> Sequence[TabularData]:
        """The sources whose start states and action masks are used as estimates of the target's."""
        return []

    def predict(self, best_fit: PredictionFit | None, /) -> TransitionPrediction | None:
        """Predict the whole task.

        Args:
            best_fit: the fit of the best accepted prior that precedes this one in `priors`, or None.

        Returns:
            The prediction, or None if the prior has no data or cannot improve on `best_fit`.
        """

    def extend(self, observed: Transitions, start_counts: Array, /) -> TransitionPrediction | None:
        """Predict the states whose prediction is missing or outdated.

        Args:
            observed: the agent's transitions.
            start_counts: the number of episodes that began in each state.

        Returns:
            The prediction for those states, or None.
        """

    def state_dict(self) -> dict[str, Any]:
        """Return the keys that this prior adds to the agent's state dict."""

    def restore(self, state: StateDict, is_exact: bool, /) -> None:
        """Load the keys that `state_dict` added.

        Args:
            state: the agent's state dict.
            is_exact: whether the agent resumes exactly. If not, `state` may be from an earlier release.
        """
