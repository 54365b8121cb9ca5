"""The adapter that makes a transition prediction model a prior of a `ModelBasedAgent`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tasklib_agents.model_based.agent import ModelBasedAgent
from tasklib_agents.model_based.prior import TransitionPrior
from tasklib_agents.tpm.experience import MAX_EFFECTS, EffectDataset
from tasklib_agents.tpm.model import TransitionPredictionModel
from tasklib_agents.tpm.reachability import ReachabilitySearch
from tasklib_agents.tpm.terminations import (
    TERMINATION_PREDICTORS,
    TerminationPredictor,
    has_non_location_features,
    predict_terminations,
)
from tasklib_envs.arrays import Array
from tasklib_similarity.data.columns import ACTION, NEXT_STATE, STATE
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.transitions import Transitions
from tasklib_similarity.dynamics.tabular.prediction import (
    LOCATION_PREDICTION,
    MAX_HYPOTHESES,
    TransitionPrediction,
    index_locations,
)
from tasklib_similarity.dynamics.tabular.prediction_fit import PredictionFit

if TYPE_CHECKING:
    from tasklib_agents.tpm.fitting import EffectPredictor

# The model is refitted when its transitions have grown by this fraction, which is larger if few pairs are mispredicted.
_REFIT_GROWTH, _ACCURATE_REFIT_GROWTH, _MAX_ACCURATE_CHANGED_FRACTION = 0.12, 1.0, 0.03
_GROUP_SAMPLE_SIZE = 30.0  # the effective number of visits behind a group's distribution
_GROUP_SMOOTHING = 0.02  # probability mass that is added to the classifier's, divided among all groups
_MIN_EFFECT_PROBABILITY = 2e-3  # within a group, up to which an effect is omitted
_MAX_CHEAP_REFIT_STATES = 2000  # up to which exact rules are refitted every few steps, and predict all states


class _StateClassification(NamedTuple):
    """The model's outputs for the agent's states, cached until the next refit."""

    is_predicted: Array  # [n_states], whether the other fields are filled in
    successors: Array  # [n_states, MAX_EFFECTS], the next state under each effect, or −1
    groups: Array  # [n_states, n_actions, MAX_HYPOTHESES], the most probable groups
    probabilities: Array  # of `groups`, or 0 where the training data do not support a prediction


# The state dict's key for each field of `_StateClassification`
_CLASSIFICATION_KEYS = "classified.predicted", "classified.successor", "classified.groups", "classified.chances"


class TPMPrior(TransitionPrior):
    """Predicts every state that the model's effects can reach, with one hypothesis for each of its top groups.

    Args:
        termination_predictors: the rules that may predict terminal states if the env gives no goal.

    Attributes:
        goal: the goal's value of each feature, with −1 for any value. None if the env gives no goal.
        task_index: the index of the agent's task in `model.tasks`, or None before the first update.
    """

    method, subject, generalizes = "tpm", "the TPM", True

    def __init__(
        self,
        agent: ModelBasedAgent,
        model: TransitionPredictionModel,
        termination_predictors: Sequence[TerminationPredictor] = TERMINATION_PREDICTORS,
    ) -> None:
        self.agent, self.model, self.termination_predictors = agent, model, termination_predictors
        self.goal: list[int] | None = None
        self.task_index: int | None = None
        self.classification = _create_empty_classification(0, agent.n_actions)
        self._fitted: tuple[EffectPredictor, EffectDataset] | None = None  # with this task's experience at the fit

    @property
    def predictor(self) -> EffectPredictor | None:
        return None if self._fitted is None else self._fitted[0]

    @property
    def is_refit_cheap(self) -> bool:
        is_small = not self.agent.encoder.sparse and self.agent.encoder.n_rows <= _MAX_CHEAP_REFIT_STATES
        return is_small and self.predictor is not None and self.predictor.is_exact

    def read_goal(self, info: Mapping[str, Any], strict: bool) -> None:
        """Set `goal` from `info["goal"]`. A goal of the wrong shape is ignored, or with `strict` raises ValueError."""
        goal, n_features = info.get("goal"), len(self.agent.encoder.feature_space.sizes)
        if goal is not None and np.shape(goal) == (n_features,):
            self.goal = [int(value) for value in goal]
        elif goal is not None and strict:
            raise ValueError(f'info["goal"] must have {n_features} feature values, with −1 for any value, not {goal}')

    def update_model(self, state: StateDict) -> None:
        """Replace this task's experience in the model with that in the state dict `state`."""
        self.task_index = self.model.update(state, self.task_index)

    def predict(self, best_fit: PredictionFit | None) -> TransitionPrediction | None:
        record = self.agent.task_data
        if self._should_refit(record.transitions):
            self.update_model(record.state)
            assert self.task_index is not None
            self._fitted = self.model.predictor, self.model.tasks[self.task_index]
            self.model.hyperparameters = self._fitted[0].hyperparameters
            self.classification = _create_empty_classification(0, self.agent.n_actions)
        if self.predictor is None or not len(self.predictor.effects):
            return None
        self._classify_reachable_states(self.predictor, record.transitions, record.starts)
        return self._build_prediction(self.predictor, np.flatnonzero(self.classification.is_predicted))

    def extend(self, observed: Transitions, starts: Array) -> TransitionPrediction | None:
        if self.predictor is None:
            return None
        return self._build_prediction(self.predictor, self._classify_reachable_states(self.predictor, observed, starts))

    def _should_refit(self, observed: Transitions) -> bool:
        stored_counts = [task.n_observed_transitions for task in self.model.tasks]
        if self._fitted is None:
            return sum(stored_counts) + len(observed.rows) > 0
        fitted_count = self._fitted[1].n_observed_transitions
        if self.is_refit_cheap:
            return len(observed.rows) > fitted_count
        other_task_count = sum(stored_counts) - (0 if self.task_index is None else stored_counts[self.task_index])
        rule = self.agent.rule
        is_tested = self.agent.has_prior and self.agent.steps > rule.explorer.status[0]["predicted_pair_count"]
        is_accurate = (
            is_tested and rule.posterior.hyperparameters[0]["changed_fraction"] <= _MAX_ACCURATE_CHANGED_FRACTION
        )
        growth = _ACCURATE_REFIT_GROWTH if is_accurate else _REFIT_GROWTH
        return len(observed.rows) - fitted_count > growth * (other_task_count + fitted_count)

    def _classify_reachable_states(self, predictor: EffectPredictor, observed: Transitions, starts: Array) -> Array:
        """Classify every state that the effects can reach, and return the states whose prediction has changed."""
        encoder, n_effects = self.agent.encoder, len(predictor.effects)
        cache = self._resize_classification()
        n_states = len(cache.is_predicted)
        starts = np.pad(starts[:n_states], (0, max(n_states - len(starts), 0)))
        space = replace(predictor.functions.space, sizes=encoder.feature_space.sizes)
        functions = replace(predictor.functions, space=space)
        search = ReachabilitySearch(encoder, functions, observed, starts, cache.is_predicted)
        states, successors = search.expand_states(
            predictor.effects, cache.successors[:, :n_effects], include_unreachable=self.is_refit_cheap
        )
        if encoder.sparse:
            self.agent.reserve_capacity()
            cache = self._resize_classification()
        is_new = ~cache.is_predicted[states]
        changed_states: Array = states[is_new | (cache.successors[states, :n_effects] != successors).any(axis=1)]
        cache.successors[states, :n_effects], cache.is_predicted[states] = successors, True
        if is_new.any():
            self._classify_states(predictor, states[is_new])
        return changed_states

    def _resize_classification(self) -> _StateClassification:
        """Grow `classification` to the agent's current number of states, and return it."""
        if n_missing := self.agent.encoder.n_rows - len(self.classification.is_predicted):
            padding = _create_empty_classification(n_missing, self.agent.n_actions)
            columns = zip(self.classification, padding, strict=True)
            self.classification = _StateClassification(*map(np.concatenate, columns))
        return self.classification

    def _classify_states(self, predictor: EffectPredictor, states: Array) -> None:
        features = self.agent.encoder.decode_features(states)
        group_probabilities = predictor.predict_group_probabilities(features, range(self.agent.n_actions))
        probabilities = np.zeros((len(states), *predictor.group_table.shape[:2]))
        for action, unsmoothed in enumerate(group_probabilities):
            n_groups = unsmoothed.shape[1]
            probabilities[:, action, :n_groups] = unsmoothed + _GROUP_SMOOTHING / max(n_groups, 1)
        top_groups = np.argsort(-probabilities, axis=2, kind="stable")[..., :MAX_HYPOTHESES]
        self.classification.groups[states] = top_groups
        self.classification.probabilities[states] = (
            np.take_along_axis(probabilities, top_groups, 2) * predictor.compute_support_mask(features)[..., None]
        )

    def _build_prediction(self, predictor: EffectPredictor, states: Array) -> TransitionPrediction:
        cache, actions = self.classification, np.arange(self.agent.n_actions)
        distributions = predictor.group_table * (predictor.group_table > _MIN_EFFECT_PROBABILITY)
        weights = cache.probabilities[states, ..., None] * distributions[actions[:, None], cache.groups[states]]
        weights *= cache.successors[states, None, None, : len(predictor.effects)] >= 0
        state, action, hypothesis, effect = np.nonzero(weights)
        rows = np.zeros((len(state), 4), np.int32)
        rows[:, STATE], rows[:, ACTION] = states[state], action * MAX_HYPOTHESES + hypothesis
        rows[:, NEXT_STATE] = cache.successors[states[state], effect]
        outcomes = Transitions(rows, weights[state, action, hypothesis, effect], predictor.rewards[action, effect])
        sample_sizes = np.full(len(rows), _GROUP_SAMPLE_SIZE)
        locations, location_predictions = self._predict_locations(predictor)
        return TransitionPrediction(
            states, outcomes, sample_sizes, locations, location_predictions, terminates_by_location=True
        )

    def _predict_locations(self, predictor: EffectPredictor) -> tuple[Array, Array]:
        """Return `locations` and `location_predictions` for a `TransitionPrediction`."""
        assert self._fitted is not None
        encoder, is_predicted, space = self.agent.encoder, self.classification.is_predicted, predictor.functions.space
        features = np.full((encoder.n_rows, len(space.sizes)), -1)
        features[is_predicted] = encoder.decode_features(np.flatnonzero(is_predicted))
        predictions = np.zeros(encoder.n_rows, LOCATION_PREDICTION)
        predictions[is_predicted] = predict_terminations(
            features[is_predicted], self.goal, self._fitted[1], space, self.termination_predictors
        )
        location_features = () if has_non_location_features(self.goal, space) else space.place
        return index_locations(features, location_features), predictions

    def state_dict(self) -> dict[str, Any]:
        """Return the prior's state, including the model with this task's experience as of the last fit."""
        state = self.model.state_dict() | {"goal": self.goal, "model_task": self.task_index}
        if self._fitted is not None:
            arrays = self._fitted[1]._asdict()
            state |= {f"model.{self.task_index}.{name}": array.copy() for name, array in arrays.items()}
        state |= {key: array.copy() for key, array in zip(_CLASSIFICATION_KEYS, self.classification, strict=True)}
        return state | {"model_fitted": self._fitted is not None}

    def restore(self, state: StateDict, exactly: bool) -> None:
        """Restore the prior's state. `self.model` must already be the model that was saved in `state`."""
        self.goal, self.task_index = state["goal"], state["model_task"]
        if exactly and state["model_fitted"]:
            self._fitted = self.model.predictor, self.model.tasks[state["model_task"]]
            self.classification = _StateClassification(*(np.array(state[key]) for key in _CLASSIFICATION_KEYS))
            if (self.classification.successors >= (n_states := self.agent.encoder.n_rows)).any():
                raise ValueError(f'the state dict is damaged: "classified.successor" has an index beyond {n_states=}')


def _create_empty_classification(n_states: int, n_actions: int) -> _StateClassification:
    shape = n_states, n_actions, MAX_HYPOTHESES
    return _StateClassification(
        is_predicted=np.zeros(n_states, bool),
        successors=np.zeros((n_states, MAX_EFFECTS), np.int32),
        groups=np.zeros(shape, np.int8),
        probabilities=np.zeros(shape, np.float32),
    )
