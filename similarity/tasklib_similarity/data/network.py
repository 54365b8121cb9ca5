"""A policy network stored as arrays, which needs neither torch nor pickle."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy

from tasklib_envs import validators
from tasklib_envs.arrays import Array
from tasklib_similarity.data.state_dicts import StateDict, require_key

_NEGATIVE_SLOPE = 0.01  # the default of torch's LeakyReLU
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": np.tanh,
    "relu": lambda values: np.maximum(values, 0),
    "leakyrelu": lambda values: np.maximum(values, _NEGATIVE_SLOPE * values),
    "elu": lambda values: np.where(values > 0, values, np.expm1(np.minimum(values, 0))),
    "identity": lambda values: values,
    "relu6": lambda values: values.clip(0, 6),
    "sigmoid": lambda values: (1 + np.tanh(values / 2)) / 2,
    "silu": lambda values: values * ACTIVATIONS["sigmoid"](values),
    "softplus": lambda values: np.logaddexp(values, 0),
    "mish": lambda values: values * np.tanh(ACTIVATIONS["softplus"](values)),
    "gelu": lambda values: values * scipy.special.ndtr(values),
}
_OUTPUT_TRANSFORMS = ("argmax", "clip", "tanh", "clipped tanh")
DEFAULT_CLIP_MEAN = 2.0
_DTYPE = np.float32  # as in torch, and twice as fast as float64


@dataclass(frozen=True, eq=False)
class Network:
    """A multilayer perceptron from observations to actions.

    Attributes:
        layers: the `[n_inputs, n_outputs]` weights and `[n_outputs]` biases of each layer.
        activation: a key of `ACTIVATIONS`.
        output: "argmax" selects a Discrete action. For Box actions, "clip" clips to `bounds`, and "tanh" squashes.
        bounds: `[2, n_outputs]`, the lower and upper bounds of a Box action.
        scaling: `[3, n_inputs]`, the rows `mean`, `std` and `limit`. Inputs are standardized and clipped to ±`limit`.
        clip_mean: "clipped tanh" clips to ±`clip_mean` before it squashes, like SAC with state-dependent exploration.
    """

    layers: tuple[tuple[Array, Array], ...]
    activation: str
    output: str
    bounds: Array
    scaling: Array
    clip_mean: float = DEFAULT_CLIP_MEAN

    def compute_outputs(self, observations: Array) -> Array:
        """Return the `[n, n_outputs]` outputs of the last layer, before the `output` transform."""
        mean, std, limit = self.scaling
        values: Array = np.minimum(np.maximum((observations - mean) / std, -limit), limit, dtype=_DTYPE)
        for weights, biases in self.layers[:-1]:
            values = ACTIVATIONS[self.activation](values @ weights + biases)
        weights, biases = self.layers[-1]
        return np.asarray(values @ weights + biases)

    def __call__(self, observations: Array) -> Array:
        """Return the actions for `[n, n_inputs]` observations."""
        outputs, (low, high) = self.compute_outputs(observations), self.bounds
        if self.output == "argmax":
            return np.asarray(outputs.argmax(axis=1))
        if self.output == "clip":
            return np.asarray(outputs.clip(low, high))
        if self.output == "clipped tanh":
            outputs = outputs.clip(-self.clip_mean, self.clip_mean)
        return np.asarray(low + (np.tanh(outputs) + 1) / 2 * (high - low))

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {
            "policy": {"layers": len(self.layers), "activation": self.activation, "output": self.output},
            "policy.bounds": self.bounds.copy(),
            "policy.scaling": self.scaling.copy(),
        }
        if self.clip_mean != DEFAULT_CLIP_MEAN:
            state["policy"]["clip_mean"] = self.clip_mean
        for index, (weights, biases) in enumerate(self.layers):
            state |= {f"policy.weights.{index}": weights.copy(), f"policy.biases.{index}": biases.copy()}
        return state

    @classmethod
    def from_state_dict(cls, state: StateDict, n_inputs: int, n_outputs: int) -> Self:
        description = state["policy"]
        if not isinstance(description, dict) or description.get("output") not in _OUTPUT_TRANSFORMS:
            raise ValueError(f"a continuous task's 'policy' must describe a network, not {description!r}: use collect")
        validators.resolve_choice("activation", description.get("activation"), ACTIVATIONS)
        layers, width = [], n_inputs
        for index in range(description.get("layers", 0)):
            weights = np.asarray(require_key(state, f"policy.weights.{index}"), _DTYPE)
            biases = np.asarray(require_key(state, f"policy.biases.{index}"), _DTYPE)
            if weights.shape != (width, biases.size) or not np.isfinite(weights.sum() + biases.sum()):
                raise ValueError(f"layer {index} of the policy must be finite with {width} inputs: got {weights.shape}")
            layers.append((weights, biases))
            width = biases.size
        bounds, scaling = (np.asarray(require_key(state, f"policy.{name}"), float) for name in ("bounds", "scaling"))
        if not layers or width != n_outputs or scaling.shape != (3, n_inputs) or len(bounds) != 2:
            raise ValueError(f"the policy must map {n_inputs} inputs to {n_outputs} outputs")
        clip_mean = validators.check_number("clip_mean", description.get("clip_mean", DEFAULT_CLIP_MEAN), 0)
        return cls(tuple(layers), description["activation"], description["output"], bounds, scaling, clip_mean)


def build_input_scaling(size: int, mean: Array | float = 0, std: Array | float = 1, limit: float = np.inf) -> Array:
    """Return a `Network.scaling` for `size` inputs. The default is the identity."""
    return np.array([np.broadcast_to(np.ravel(row), size) for row in (mean, std, limit)], float)
