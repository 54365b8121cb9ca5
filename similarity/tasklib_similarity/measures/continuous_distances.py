"""Carroll and Seppi's d_P, d_Q and d_R for continuous tasks, over a sample of both tasks' observations."""

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous import ContinuousData
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.dynamics.continuous.values import PolicyValues, get_policy_values

_OBSERVATIONS_PER_TASK = 200


def compute_policy_difference(target_state: StateDict, source_state: StateDict) -> float:
    """Return the fraction of differing Discrete actions, or the mean absolute difference over the Box's width."""
    target, source = ContinuousData(target_state), ContinuousData(source_state)
    if target.policy is None or source.policy is None:
        role = "target" if target.policy is None else "source"
        raise ValueError(f'"p" compares two policies, but the {role} has no policy, only random steps')
    observations = _sample_observations(target, source)
    target_actions, source_actions = target.policy(observations), source.policy(observations)
    if target.spaces.n_discrete_actions:
        return float(np.mean(target_actions != source_actions))
    differences = target.spaces.encode_actions(target_actions) - target.spaces.encode_actions(source_actions)
    return float(np.abs(differences).mean() / 2)


def compute_squared_difference(target_state: StateDict, source_state: StateDict, key: str) -> float:
    """Return the mean squared difference in "q" or "r", over typical actions within the support of both tasks' data."""
    target, source = ContinuousData(target_state), ContinuousData(source_state)
    observations, actions = _sample_observations(target, source), target.spaces.list_typical_actions()
    target_values, source_values = get_policy_values(target), get_policy_values(source)
    is_extrapolated = target_values.support.is_out_of_support(observations) | source_values.support.is_out_of_support(
        observations
    )
    if not is_extrapolated.all():
        observations = observations[~is_extrapolated]
    inputs = np.tile(observations, (len(actions), 1)), actions.repeat(len(observations), axis=0)
    predict = {"q": PolicyValues.predict_action_values, "r": PolicyValues.predict_rewards}[key]
    return float(np.square(predict(target_values, *inputs) - predict(source_values, *inputs)).mean())


def _sample_observations(*tasks: ContinuousData) -> Array:
    observations = np.vstack([task.steps.subsample(_OBSERVATIONS_PER_TASK).observations for task in tasks])
    if not len(observations):
        raise ValueError("the measure needs observations, but the target and the source both have 0 steps")
    return observations
