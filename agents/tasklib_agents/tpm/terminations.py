"""Prediction of termination in unvisited states, from a given goal or from a rule that fits the task's experience."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from tasklib_agents.tpm.experience import EffectDataset, supports_structure_learning
from tasklib_envs import FeatureSpace
from tasklib_envs.arrays import Array
from tasklib_similarity.dynamics.tabular.prediction import LOCATION_PREDICTION

ANY_VALUE = -1  # in a goal

# Maps `[n, n_features]` states, the task's experience and its space to `[n]` termination flags, or to None if the rule
# does not fit the experience.
type TerminationPredictor = Callable[[Array, EffectDataset, FeatureSpace], Array | None]


def predict_feature_equality(features: Array, experience: EffectDataset, space: FeatureSpace) -> Array | None:
    """Predict termination where two features are equal, if they were equal in exactly the terminal next states.

    This fits a task whose observation includes its goal, such as a destination or a set point. Two location features
    are not compared, since their equality would only be a goal that happens to lie on a diagonal.
    """
    observed = experience.transitions.select(experience.counts > 0)
    if not (supports_structure_learning(space.sizes) and observed.terminated.any()):
        return None
    next_features = experience.features[observed.next_state]
    candidates = [feature for feature in range(len(space.sizes)) if feature not in space.revealed]
    for first, second in combinations(candidates, 2):
        is_diagonal = first in space.place and second in space.place
        if not is_diagonal and np.array_equal(next_features[:, first] == next_features[:, second], observed.terminated):
            is_terminal: Array = features[:, first] == features[:, second]
            return is_terminal
    return None


TERMINATION_PREDICTORS: Sequence[TerminationPredictor] = (predict_feature_equality,)  # the first that fits is used


def predict_terminations(
    features: Array,
    goal: Sequence[int] | None,
    experience: EffectDataset,
    space: FeatureSpace,
    predictors: Sequence[TerminationPredictor],
) -> Array:
    """Return a `LOCATION_PREDICTION` for each row of `features`, from `goal` if it is given, or else `predictors`."""
    predictions = np.zeros(len(features), LOCATION_PREDICTION)
    if goal is not None:
        predictions["termination_probability"] = (features == goal)[:, np.not_equal(goal, ANY_VALUE)].all(axis=1)
        predictions["terminal_reward"] = np.nan
        return predictions
    for predictor in predictors:
        if (is_terminal := predictor(features, experience, space)) is not None:
            predictions["termination_probability"] = is_terminal
            predictions["terminal_reward"] = experience.rewards[experience.transitions.terminated].mean()
            break
    return predictions


def has_non_location_features(goal: Sequence[int] | None, space: FeatureSpace) -> bool:
    """Return whether `goal` constrains a feature that the location does not determine."""
    constrained_features = {feature for feature, value in enumerate(goal or ()) if value != ANY_VALUE}
    return not constrained_features <= {*space.place, *space.revealed}
