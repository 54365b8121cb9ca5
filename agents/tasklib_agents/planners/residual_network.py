"""The policy class of the policy search: a small network, added to an optional source policy."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous_spaces import ContinuousSpaces
from tasklib_similarity.data.network import Network
from tasklib_similarity.dynamics.continuous.model import ContinuousDynamicsModel

_HIDDEN_UNITS = 4
_HIDDEN_WEIGHT_STD = (
    2.0  # the standard deviation of the initial hidden weights, large enough for the units to be nonlinear
)
# The bias input for Discrete actions. At 1, most random networks would select one action at all start states.
_DISCRETE_BIAS_INPUT = 0.1
_SCALE_SAMPLE_SIZE = 1000


@dataclass(frozen=True, eq=False)
class ResidualNetwork:
    """Computes a score for each Discrete action, or a Box action from −1 to 1.

    The output is the sum of the output of `base`, a linear function of the state, and a layer of tanh units.

    Attributes:
        input_mean: `[observation_size]`, the mean start state, which is subtracted from the inputs.
        input_std: `[observation_size]`, the divisor of the inputs.
        base_scale: the divisor of the scores of `base`: their mean standard deviation over the actions.
    """

    spaces: ContinuousSpaces
    input_mean: Array
    input_std: Array
    base: Network | None
    base_scale: float

    @classmethod
    def from_base_policy(cls, base: Network | None, model: ContinuousDynamicsModel) -> Self:
        scale = 0.0
        if base is not None:
            scores = base.compute_outputs(model.reference_steps.subsample(_SCALE_SAMPLE_SIZE).observations)
            scale = float(scores.std(axis=1).mean())
        input_std = model.encoder.std
        return cls(model.target.spaces, model.starts.mean(axis=0), input_std, base, scale or 1.0)

    def initialize_parameters(self, rng: np.random.Generator) -> Array:
        """Return random hidden weights and zero output weights, so that the residual is zero."""
        n_inputs = len(self.input_mean) + 1
        hidden = _HIDDEN_WEIGHT_STD * rng.standard_normal(n_inputs * _HIDDEN_UNITS)
        return np.concatenate([hidden, np.zeros((n_inputs + _HIDDEN_UNITS) * self.spaces.n_outputs)])

    def select_actions(self, states: Array, parameters: Array) -> Array:
        """Return the actions for `states`. `parameters` is `[len(states), n_parameters]` or `[1, n_parameters]`."""
        bias_input = _DISCRETE_BIAS_INPUT if self.spaces.n_discrete_actions else 1.0
        inputs = np.column_stack([(states - self.input_mean) / self.input_std, np.full(len(states), bias_input)])
        n_hidden_weights = inputs.shape[1] * _HIDDEN_UNITS
        hidden = np.tanh(_apply_layer(inputs, parameters[:, :n_hidden_weights]))
        outputs = _apply_layer(np.hstack([inputs, hidden]), parameters[:, n_hidden_weights:])
        if self.base is not None:
            outputs += self._compute_base_outputs(self.base, states)
        if self.spaces.n_discrete_actions:
            return np.asarray(outputs.argmax(axis=1))
        return self.spaces.clip_actions(self.spaces.decode_box_actions(outputs))

    def _compute_base_outputs(self, base: Network, states: Array) -> Array:
        if self.spaces.n_discrete_actions:
            return base.compute_outputs(states) / self.base_scale
        return self.spaces.encode_actions(self.spaces.clip_actions(base(states)))


def _apply_layer(inputs: Array, weights: Array) -> Array:
    return np.asarray(np.vecmat(inputs, weights.reshape(len(weights), inputs.shape[1], -1)))
