"""The forecast of a finite target: the posterior mean of its MDP, given a prediction and its own transitions."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from tasklib_envs import Solution, TabularMDP, solve
from tasklib_envs.arrays import Array
from tasklib_envs.compiled import kernel
from tasklib_similarity.data.columns import ACTION, NEXT_STATE, STATE, TERMINATED
from tasklib_similarity.data.empirical_mdp import (
    MAX_SAFE_GAMMA,
    IndexedTransitions,
    build_completed_mdp,
    estimate_step_reward,
    find_successes,
    list_terminal_rewards,
)
from tasklib_similarity.data.graph import add_transitions, get_next_state, is_terminal_edge
from tasklib_similarity.data.horizons import TimeLimitEvidence, list_possible_horizons
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.task_map import DEFAULT_TASK_MAP
from tasklib_similarity.dynamics.tabular.library_prediction import LibraryPrediction
from tasklib_similarity.dynamics.tabular.location_model import find_invalid_starts
from tasklib_similarity.dynamics.tabular.location_rules import LOCATION_RULES, LocationRule
from tasklib_similarity.dynamics.tabular.posterior import TransitionPosterior, create_posterior, set_prediction
from tasklib_similarity.dynamics.tabular.prediction import TransitionPrediction
from tasklib_similarity.dynamics.tabular.prediction_fit import measure_fit
from tasklib_similarity.dynamics.tabular.reward_fit import RewardFit
from tasklib_similarity.dynamics.tabular.shortlist import score_sources, select_shortlist
from tasklib_similarity.dynamics.tabular.start_distribution import compute_start_weights

MAX_OUTCOMES_PER_PREDICTION = 3  # `LocationModel` may split an outcome into a self-loop, a termination and a move
_SOLVER_TOLERANCE = 1e-6


class TabularForecast:
    """A model of the whole target, and its solution. `posterior.py` has the equations.

    Args:
        sources: the tasks that `prediction` came from, in the target's state and action indices. They contribute
            initial states, action masks and time limits.
        rules: the assumptions about locations that may generalize the target's transitions.

    Attributes:
        posterior: the transition posterior, with its hyperparameters fitted to the target's transitions.
        fit: the accuracy of the predicted next states.
        reward_fit: the accuracy of the predicted rewards, and their correction.
    """

    def __init__(
        self,
        target: TabularData,
        prediction: TransitionPrediction,
        sources: Sequence[TabularData] = (),
        rules: Sequence[LocationRule] = LOCATION_RULES,
    ) -> None:
        self.target, self.sources = target, sources
        self.n_states, self.n_actions = target.shape
        self.reward_fit = RewardFit(target, prediction)
        self.posterior, affected_states = self._build_posterior(self.reward_fit.correct_rewards(prediction))
        for rule in rules:
            rule.configure_model(self.posterior.location_model, prediction, target.transitions, affected_states)
        self.fit = measure_fit(self.posterior, target.transitions, self.reward_fit.agreement)
        self.posterior.hyperparameters[0] = (
            self.fit.pseudo_count,
            self.fit.changed_fraction,
            self.reward_fit.is_reliable,
        )

    @classmethod
    def from_state_dicts(cls, target: StateDict, sources: Iterable[StateDict]) -> TabularForecast:
        """Forecast `target` from the transition counts of `sources`, matching states by their feature values."""
        record, aligned = DEFAULT_TASK_MAP.align_tasks(TabularData(target), map(TabularData, sources))
        return cls.from_library(record, ((str(index), source) for index, source in enumerate(aligned)))

    @classmethod
    def from_library(cls, target: TabularData, sources: Iterable[tuple[str, TabularData]]) -> TabularForecast:
        """Forecast `target` from named sources that are already in its state and action indices."""
        scored = score_sources(target, select_shortlist(target, sources))
        return cls(target, LibraryPrediction(target, scored).predict(), [source.record for source in scored])

    @property
    def missing_evidence(self) -> str | None:
        """The reason why a forecast from a library is not informative yet, or None."""
        observed = self.target.transitions
        if not self.sources:
            return "no source has transition counts"
        if not len(observed.rows):
            return "the target has taken no step"
        step_reward, models = estimate_step_reward(observed), [source.indexed_transitions for source in self.sources]
        # A failure looks like a goal until a higher terminal reward is known, as from a source with equal step rewards.
        comparable = [list_terminal_rewards(model) for model in models if estimate_step_reward(model) == step_reward]
        has_succeeded = find_successes(observed, np.concatenate([[], *comparable])).any()
        if has_succeeded or (observed.rewards > max(step_reward, 0)).any():
            return None
        if not any(find_successes(model).any() for model in models):
            return None  # these tasks have no goal
        return "the target has not reached a goal yet"

    @cached_property
    def possible_horizons(self) -> list[int]:
        """The target's time limit, or several candidates if it is unknown."""
        evidence = [TimeLimitEvidence.from_state_dict(task.state) for task in (self.target, *self.sources)]
        return list_possible_horizons(evidence[0], evidence[1:])

    @property
    def horizon(self) -> int:
        """The number of steps in an episode that does not terminate."""
        return self.possible_horizons[-1]

    @cached_property
    def model(self) -> IndexedTransitions:
        """The posterior mean. Its counts are the target's visit counts plus the prediction's pseudo-counts."""
        return _build_mean_model(self.posterior)

    def compute_posterior_model(
        self, prediction: TransitionPrediction, pseudo_count: float, changed_fraction: float
    ) -> tuple[IndexedTransitions, Array]:
        """Return `model` and `posterior.uncertainty` for another prediction and hyperparameters, without a refit."""
        posterior, _ = self._build_posterior(prediction)
        posterior.location_model.parameters[0] = self.posterior.location_model.parameters[0]
        posterior.hyperparameters[0] = pseudo_count, changed_fraction, self.reward_fit.is_reliable
        return _build_mean_model(posterior), posterior.uncertainty

    @property
    def n_predicted_pairs(self) -> int:
        """The number of state-action pairs that have a prediction."""
        return int(self.posterior.sample_sizes.reshape(self.n_states * self.n_actions, -1).any(axis=1).sum())

    @cached_property
    def mdp(self) -> TabularMDP:
        step_reward = estimate_step_reward(self.target.transitions if self.target.has_transitions else self.model)
        return build_completed_mdp(
            self.model, self.n_actions, self.compute_start_weights(), step_reward, self._merge_action_masks()
        )

    @cached_property
    def solution(self) -> Solution:
        return solve(self.mdp, min(self.target.gamma, MAX_SAFE_GAMMA), tolerance=_SOLVER_TOLERANCE)

    def _merge_action_masks(self) -> Array | None:
        """Return the target's mask in the states that it has visited, and elsewhere the union of the sources' masks."""
        target_mask = self.target.action_mask
        if target_mask is None:
            return None
        source_masks = [source.action_mask for source in self.sources if source.action_mask is not None]
        union = np.any([target_mask, *source_masks], axis=0)
        return np.where(target_mask.any(axis=1, keepdims=True), target_mask, union)

    def compute_start_weights(self, rng: np.random.Generator | None = None) -> Array:
        """Return Dirichlet weights `[n_states]`, omitting the sources' initial states that the target has ruled out."""
        source_counts = sum((source.starts for source in self.sources), np.zeros(self.n_states))
        is_invalid = find_invalid_starts(self.posterior.location_model)
        return compute_start_weights(self.target.starts, source_counts * ~is_invalid, rng)

    def _build_posterior(self, prediction: TransitionPrediction) -> tuple[TransitionPosterior, Array]:
        """Return a posterior without hyperparameters, and the result of `set_prediction`."""
        observed = self.target.transitions
        posterior = create_posterior(*self.target.shape, len(observed.counts), len(prediction.sample_sizes))
        add_transitions(posterior.observed, observed)
        posterior.reward_prior_count[0] = self.reward_fit.prior_count
        return posterior, set_prediction(posterior, prediction, observed, self.target.starts)


def _build_mean_model(posterior: TransitionPosterior) -> IndexedTransitions:
    capacity = int(posterior.observed.edge_count[0]) + MAX_OUTCOMES_PER_PREDICTION * int(
        posterior.predicted.edge_count[0]
    )
    offsets = np.zeros(posterior.uncertainty.size + 1, np.int64)
    model = IndexedTransitions(np.empty((capacity, 4), np.int32), np.empty(capacity), np.empty(capacity), offsets)
    _fill_mean_model(posterior, model)
    n_rows = offsets[-1]
    return IndexedTransitions(model.rows[:n_rows], model.counts[:n_rows], model.rewards[:n_rows], offsets)


@kernel
def _fill_mean_model(posterior: TransitionPosterior, model: IndexedTransitions) -> None:
    n_rows, (n_states, n_actions) = 0, posterior.uncertainty.shape
    for state in range(n_states):
        for action in range(n_actions):
            for i in range(posterior.compute_outcome_weights(state, action)):
                entry = posterior.outcomes[i]
                if entry["weight"] > 0:
                    row = model.rows[n_rows]
                    row[STATE], row[ACTION] = state, action
                    row[NEXT_STATE], row[TERMINATED] = get_next_state(entry), is_terminal_edge(entry)
                    model.counts[n_rows], model.rewards[n_rows] = entry["weight"], entry["reward"]
                    n_rows += 1
            model.offsets[state * n_actions + action + 1] = n_rows
