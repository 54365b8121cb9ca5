"""The private names of stable-baselines3 that have no public equivalent. No other module uses any.

tests/agents/datasets/sb3/test_internals.py fails if a release removes them or changes their meaning.
"""

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from tasklib_agents.datasets.sb3.training_observations import TrainingObservations

# The attributes of a model, and so the keys in its saved file, in the order of `TrainingObservations`.
TRAINING_OBSERVATION_KEYS = ("_last_obs", "_last_original_obs")


def get_training_observations(model: BaseAlgorithm) -> TrainingObservations:
    """Return `_last_obs` and `_last_original_obs`, the only evidence that a loaded model used `VecNormalize`.

    The public `get_vec_normalize_env` describes only the current env. Without this evidence, a model that is loaded
    without its statistics would be stored as a policy on raw observations, with wrong actions and no error.
    """
    return TrainingObservations(model._last_obs, model._last_original_obs, isinstance(model, OffPolicyAlgorithm))


def clear_original_observation(model: BaseAlgorithm) -> None:
    """Clear `_last_original_obs`, after the previous env's normalization has been folded into the weights.

    The public `set_env` clears only `_last_obs`. The remaining value would be saved with the model, which would then
    be rejected for lacking statistics that it no longer needs.
    """
    model._last_original_obs = None
