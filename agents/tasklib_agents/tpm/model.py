"""The transition prediction model."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from tasklib_agents.tpm.effects import PAPER_FUNCTIONS, FeatureFunction, FeatureFunctions
from tasklib_agents.tpm.experience import MIN_EXPLAINED_FRACTION, EffectDataset, concatenate_transitions
from tasklib_agents.tpm.feature_roles import infer_feature_roles
from tasklib_agents.tpm.function_induction import induce_feature_functions
from tasklib_agents.tpm.similarity import xi_for_value_error
from tasklib_envs import FeatureSpace, validators
from tasklib_envs.arrays import Array
from tasklib_envs.files import PathLike
from tasklib_similarity import load_state, save_state
from tasklib_similarity.data.columns import NEXT_STATE, STATE
from tasklib_similarity.data.state_dicts import StateDict, read_table, require_key
from tasklib_similarity.data.transitions import Transitions, read_transitions

if TYPE_CHECKING:
    from tasklib_agents.tpm.fitting import EffectPredictor

_MIN_VALUE_SPAN = 1e-12  # of a state's next states, which is the denominator of ξ


class Prediction(NamedTuple):
    """The predicted outcome of one action in one state.

    Args:
        effects: the probability of each effect, which is a tuple of function names, in decreasing order.
        next_states: the probability of each next state, which is a tuple of features, in decreasing order.
        group: the index of the state's most probable group.
        confidence: the probability of `group`, times the fraction of the action's state changes that the feature
            functions explain.
    """

    effects: dict[tuple[str, ...], float]
    next_states: dict[tuple[int, ...], float]
    group: int
    confidence: float


class TransitionPredictionModel:
    """Predicts an action's effects in an unvisited state from functionally similar states (Mahmud and Ray).

    For each action, the model clusters the states of all its tasks into ξ-similar groups, and trains a classifier that
    predicts the group from the features. One model can be shared by a sequence of tasks.

    Args:
        classifier: a scikit-learn classifier, which is cloned for each action. The default is a tuned SVM, or an exact
            lookup table for a deterministic action that depends on few features.
        functions: the feature functions by name, in order of precedence. Each maps an array of feature values to the
            next values. The model adds constants, shifts and copies for changes that `functions` do not explain.
        xi: the L1 distance, from 0 to 2, up to which two effect distributions belong to one group.
        value_error: the acceptable error of a backed-up value. If given, it determines each state's ξ instead of `xi`.
        groups: a function from `[n, n_features]` features to `[n]` true group labels, which replaces the clustering
            and the classifiers.
        seed: the seed of the classifiers and of the subsampling of their examples.

    Attributes:
        tasks: the stored experience of each task.
        space: the feature space that contains all registered tasks, or None before the first.
        n_actions: the number of actions of those tasks.
        hyperparameters: those of the default SVMs, by action index as a string.

    Raises:
        TypeError: if `classifier` is not a scikit-learn classifier.
        ValueError: if `xi`, `value_error` or `seed` is out of range.
    """

    def __init__(
        self,
        classifier: Any = None,
        *,
        functions: Mapping[str, FeatureFunction] = PAPER_FUNCTIONS,
        xi: float = 0.3,
        value_error: float | None = None,
        groups: Callable[[Array], Array] | None = None,
        seed: int = 0,
    ) -> None:
        if classifier is not None and not (hasattr(classifier, "fit") and hasattr(classifier, "get_params")):
            raise TypeError(f"classifier must be a scikit-learn classifier, not {classifier!r}")
        self.classifier, self.functions, self.groups = classifier, dict(functions), groups
        self.xi, self.seed = validators.check_number("xi", xi, 0, 2), validators.check_integer("seed", seed, 0)
        self.value_error = None if value_error is None else validators.check_number("value_error", value_error, 0)
        self.tasks: list[EffectDataset] = []
        self.space: FeatureSpace | None = None
        self.n_actions = 0
        self.hyperparameters: dict[str, Any] = {}
        self._predictor: EffectPredictor | None = None

    def supports_spaces(self, space: FeatureSpace, n_actions: int) -> bool:
        """Check whether a task is compatible with the registered ones.

        Args:
            space: the task's feature space.
            n_actions: the task's number of actions.

        Returns:
            Whether the task has the same actions, and the same features with the same roles. Their sizes may differ.
        """
        if self.space is None:
            return True
        if len(space.sizes) != len(self.space.sizes):
            return False
        return replace(space, sizes=self.space.sizes) == self.space and n_actions == self.n_actions

    def register_spaces(self, space: FeatureSpace, n_actions: int) -> None:
        """Extend the model's feature space to contain that of a task.

        Args:
            space: the task's feature space.
            n_actions: the task's number of actions.

        Raises:
            ValueError: if `supports_spaces` is false for the task.
        """
        if not self.supports_spaces(space, n_actions):
            raise ValueError(
                f"the model has space={self.space} and n_actions={self.n_actions}, "
                f"but this task has space={space} and n_actions={n_actions}"
            )
        if self.space is not None:
            space = replace(space, sizes=tuple(map(max, space.sizes, self.space.sizes, strict=False)))
        self.space, self.n_actions = space, n_actions

    def update(self, state: StateDict, task: int | None = None) -> int:
        """Add or replace one task's experience. The model is refitted at the next prediction.

        Args:
            state: a tabular agent's state dict.
            task: the index of the task to replace, as returned by an earlier call. By default, a task is appended.

        Returns:
            The index of the task.

        Raises:
            ValueError: if `state` lacks features or transitions, its spaces are incompatible with the model's, or
                `task` is out of range.
        """
        observed, q = _add_masked_actions(read_transitions(state), state.get("action_mask")), read_table(state)
        self.register_spaces(FeatureSpace(**require_key(state, "feature_space")), q.shape[1])
        visited_states, local_indices = np.unique(observed.rows[:, [STATE, NEXT_STATE]], return_inverse=True)
        rows = observed.rows.copy()
        rows[:, [STATE, NEXT_STATE]] = local_indices.reshape(-1, 2)
        xi = np.full(len(visited_states), self.xi)
        if self.value_error is not None:
            next_values = np.where(observed.terminated, 0, q.max(axis=1)[observed.next_state])
            max_values, min_values = np.full(len(xi), -np.inf), np.full(len(xi), np.inf)
            np.maximum.at(max_values, rows[:, STATE], next_values)
            np.minimum.at(min_values, rows[:, STATE], next_values)
            value_spans = (max_values - min_values).clip(_MIN_VALUE_SPAN)
            xi = xi_for_value_error(self.value_error, state.get("gamma", 1.0), value_spans)
        task = len(self.tasks) if task is None else validators.check_integer("task", task, 0, len(self.tasks))
        self.tasks[task : task + 1] = [
            EffectDataset(state["features"][visited_states], xi, rows, observed.counts.copy(), observed.rewards.copy())
        ]
        self._predictor = None
        return task

    @property
    def predictor(self) -> EffectPredictor:
        """The groups and classifiers, which are fitted at the first access after an update."""
        from tasklib_agents.tpm.fitting import fit_predictor  # scikit-learn is slow to import

        if self.space is None or not any(len(task.rows) for task in self.tasks):
            raise ValueError("the model has 0 transitions: train a TPMAgent with it, or call update()")
        if self._predictor is None:
            observed = concatenate_transitions(self.tasks)
            functions = FeatureFunctions(infer_feature_roles(self.space, observed), self.functions)
            self._predictor = fit_predictor(
                self.tasks,
                observed,
                induce_feature_functions(functions, observed),
                self.n_actions,
                self.classifier,
                self.groups,
                self.hyperparameters,
                self.seed,
            )
        return self._predictor

    @property
    def effects(self) -> list[tuple[str, ...]]:
        """The observed effects, each with one function name for each feature."""
        return [self.predictor.functions.name(effect) for effect in self.predictor.effects]

    def group_probabilities(self, states: ArrayLike, action: int) -> Array:
        """Predict the groups of states under one action.

        Args:
            states: `[n, n_features]` integer features.
            action: the index of the action.

        Returns:
            `[n, n_groups]` probabilities.

        Raises:
            ValueError: if `states` or `action` is out of range, or the model has no explained effect of `action`.

        Warns:
            UserWarning: if the feature functions explain less than 80% of the action's state changes.
        """
        predictor = self.predictor
        action = validators.check_integer("action", action, 0, self.n_actions - 1)
        if not len(predictor.groups[action]):
            raise ValueError(f"the model has no transition of action={action} that its feature functions explain")
        if (fraction := predictor.explained_fractions[action]) < MIN_EXPLAINED_FRACTION:
            warnings.warn(
                f"the feature functions explain only {fraction:.0%} of the state changes of action={action}, and "
                "predictions omit the others: pass functions= that describe them",
                stacklevel=3,
            )
        return predictor.predict_group_probabilities(predictor.functions.validate_features(states), [action])[0]

    def effect_probabilities(self, states: ArrayLike, action: int) -> Array:
        """Predict the effects of one action in many states.

        Args:
            states: `[n, n_features]` integer features.
            action: the index of the action.

        Returns:
            `[n, n_effects]` probabilities, in the order of `effects`.

        Raises:
            ValueError: as in `group_probabilities`.
        """
        probabilities: Array = self.group_probabilities(states, action) @ self.predictor.groups[action]
        return probabilities

    def predict(self, state: ArrayLike, action: int) -> Prediction:
        """Predict the effects and next states of one action in one state.

        Args:
            state: `[n_features]` integer features.
            action: the index of the action.

        Returns:
            The prediction. In its next states, the revealed features of a new location are 0.

        Raises:
            ValueError: if `state` is not one-dimensional, and as in `group_probabilities`.
        """
        if np.ndim(state) != 1:
            raise ValueError(
                f"state must have the shape [n_features], not {np.shape(state)}: use effect_probabilities for a batch"
            )
        predictor, groups = self.predictor, self.group_probabilities(state, action)[0]
        probabilities, names = groups @ predictor.groups[action], self.effects
        successors = predictor.functions.apply(predictor.effects, state)[0]
        order = np.argsort(-probabilities, kind="stable")
        next_states: dict[tuple[int, ...], float] = {}
        for effect in order:
            successor = tuple(successors[effect].tolist())
            next_states[successor] = next_states.get(successor, 0.0) + float(probabilities[effect])
        effects = {names[effect]: float(probabilities[effect]) for effect in order}
        next_states = dict(sorted(next_states.items(), key=lambda item: -item[1]))
        confidence = float(groups.max() * predictor.explained_fractions[action])
        return Prediction(effects, next_states, int(groups.argmax()), confidence)

    def state_dict(self) -> dict[str, Any]:
        """Export the settings, the experience and the tuned hyperparameters.

        Returns:
            A dict of JSON data and arrays. It holds no classifiers, since they are refitted from its contents.
        """
        return {
            "model": {
                "settings": {"xi": self.xi, "value_error": self.value_error, "seed": self.seed},
                "code": self._describe_user_code(),
                "space": self.space and {name: list(values) for name, values in asdict(self.space).items()},
                "actions": self.n_actions,
                "tasks": len(self.tasks),
                "tunings": dict(self.hyperparameters),
            },
            **{
                f"model.{index}.{name}": array.copy()
                for index, task in enumerate(self.tasks)
                for name, array in task._asdict().items()
            },
        }

    @classmethod
    def from_state_dict(cls, state: StateDict, **code: Any) -> Self:
        """Create a model from a state dict.

        Args:
            state: the result of `state_dict`, or a `TPMAgent`'s state dict.
            **code: the `classifier`, `functions` and `groups` of the saved model, if they were not the defaults.

        Returns:
            The model.

        Raises:
            ValueError: if `state` holds no model, or `code` lacks an argument that the saved model had.
        """
        saved = require_key(state, "model")
        model = cls(**saved["settings"], **code)
        for name, expected in saved["code"].items():
            if name not in code and model._describe_user_code()[name] != expected:
                raise ValueError(f"the saved model had {name}={expected}, and code is not saved: pass {name}= again")
        if saved["space"] is not None:
            model.register_spaces(FeatureSpace(**saved["space"]), saved["actions"])
        model.hyperparameters = dict(saved["tunings"])
        for index in range(saved["tasks"]):
            arrays = (np.array(require_key(state, f"model.{index}.{name}")) for name in EffectDataset._fields)
            model.tasks.append(EffectDataset(*arrays))
        return model

    def save(self, path: PathLike) -> None:
        """Write `state_dict()` to a file.

        Args:
            path: the path of the file.
        """
        save_state(self.state_dict(), path)

    @classmethod
    def load(cls, path: PathLike, **code: Any) -> Self:
        """Read a model from a file.

        Args:
            path: a file that `save` or `TPMAgent.save` wrote.
            **code: the `classifier`, `functions` and `groups` of the saved model, if they were not the defaults.

        Returns:
            The model.

        Raises:
            FileNotFoundError: if `path` does not exist.
            ValueError: as in `from_state_dict`.
        """
        return cls.from_state_dict(load_state(path), **code)

    def _describe_user_code(self) -> dict[str, Any]:
        classifier = None if self.classifier is None else type(self.classifier).__name__
        return {"classifier": classifier, "functions": list(self.functions), "groups": self.groups and "a function"}


def _add_masked_actions(observed: Transitions, action_mask: Array | None) -> Transitions:
    """Append a self-loop with a count of 0 for each action that `action_mask` forbids in a visited state."""
    if action_mask is None:
        return observed
    state, action = np.nonzero(action_mask.any(axis=1, keepdims=True) & ~action_mask)
    rows = np.column_stack([state, action, state, np.zeros_like(state)]).astype(observed.rows.dtype)
    masked = Transitions(rows, np.zeros(len(rows), observed.counts.dtype), np.zeros(len(rows), observed.rewards.dtype))
    return Transitions.concatenate([observed, masked])
