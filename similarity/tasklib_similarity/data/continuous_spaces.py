"""The observation and action spaces of a continuous task."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from tasklib_envs.arrays import Array
from tasklib_similarity.data.state_dicts import StateDict, require_key

MAX_OBSERVATION_SIZE = 64
MAX_BOX_ACTION_SIZE = 8
MAX_DISCRETE_ACTIONS = 32
_TYPICAL_OFFSETS = (-0.5, 0.5, -1, 1)  # from the centre of an action Box whose bounds are scaled to ±1
_BOUND_KEYS = ("observation_low", "observation_high", "action_low", "action_high")


@dataclass(frozen=True, eq=False)
class ContinuousSpaces:
    """The bounds of flattened observations and actions. Discrete actions are indices from 0.

    Attributes:
        n_discrete_actions: the size of a Discrete action space, or 0 for a Box.
    """

    observation_low: Array
    observation_high: Array
    action_low: Array
    action_high: Array
    n_discrete_actions: int = 0

    @classmethod
    def from_spaces(cls, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> Self:
        """Read the bounds of Gymnasium spaces. Raise a `TypeError` if a state dict cannot represent them."""
        if not isinstance(observation_space, spaces.Box) or observation_space.low.size > MAX_OBSERVATION_SIZE:
            raise TypeError(
                f"observation_space must be a float Box of at most {MAX_OBSERVATION_SIZE} components, "
                f"not {observation_space}. Images have no state dict"
            )
        bounds = _to_flat_floats(observation_space.low), _to_flat_floats(observation_space.high)
        if isinstance(action_space, spaces.Discrete) and action_space.n <= MAX_DISCRETE_ACTIONS:
            return cls(*bounds, np.zeros(1), np.full(1, action_space.n - 1.0), int(action_space.n))
        if isinstance(action_space, spaces.Box) and action_space.is_bounded():
            low, high = action_space.low, action_space.high
            if low.dtype.kind == "f" and low.size <= MAX_BOX_ACTION_SIZE:
                return cls(*bounds, _to_flat_floats(low), _to_flat_floats(high))
        raise TypeError(
            f"a continuous task's action_space must have at most {MAX_DISCRETE_ACTIONS} Discrete actions, "
            f"or be a bounded float Box of at most {MAX_BOX_ACTION_SIZE} components, not {action_space}"
        )

    @classmethod
    def from_state_dict(cls, state: StateDict) -> Self:
        description = require_key(state, "space")
        low, high, action_low, action_high = (_to_flat_floats(require_key(state, key)) for key in _BOUND_KEYS)
        result = cls(low, high, action_low, action_high, 0 if description["box_actions"] else description["actions"])
        if result.description != description or low.shape != high.shape or action_low.shape != action_high.shape:
            raise ValueError(f"the state dict's bounds do not match its 'space', {description}")
        return result

    def state_dict(self) -> dict[str, Any]:
        return {"space": self.description, **{key: getattr(self, key).copy() for key in _BOUND_KEYS}}

    @property
    def description(self) -> dict[str, Any]:
        """The "space" of a state dict. Tasks with equal descriptions are comparable, even if their bounds differ."""
        shape = [len(self.observation_low)]
        return {
            "shape": shape,
            "actions": self.n_outputs,
            "continuous": True,
            "box_actions": not self.n_discrete_actions,
        }

    @property
    def n_outputs(self) -> int:
        """The output size of a policy network."""
        return self.n_discrete_actions or len(self.action_low)

    @property
    def action_shape(self) -> tuple[int, ...]:
        return () if self.n_discrete_actions else self.action_low.shape

    def sample_actions(self, count: int, rng: np.random.Generator) -> Array:
        if self.n_discrete_actions:
            return rng.integers(self.n_discrete_actions, size=count)
        return rng.uniform(self.action_low, self.action_high, (count, len(self.action_low)))

    def clip_actions(self, actions: Array) -> Array:
        return actions if self.n_discrete_actions else actions.clip(self.action_low, self.action_high)

    def encode_actions(self, actions: Array) -> Array:
        """Encode actions as regression inputs: one-hot if Discrete, and scaled to [−1, 1] if in a Box."""
        if self.n_discrete_actions:
            return np.eye(self.n_discrete_actions)[actions]
        widths = np.where(self.action_high > self.action_low, self.action_high - self.action_low, 1)
        return np.asarray(2 * (actions - self.action_low) / widths - 1)

    def decode_box_actions(self, encoded_actions: Array) -> Array:
        """Invert `encode_actions` for a Box."""
        return np.asarray(self.action_low + (encoded_actions + 1) / 2 * (self.action_high - self.action_low))

    def list_typical_actions(self) -> Array:
        """Return all Discrete actions, or the centre of a Box and its `_TYPICAL_OFFSETS` along each axis."""
        if self.n_discrete_actions:
            return np.arange(self.n_discrete_actions)
        axes = np.eye(len(self.action_low))
        encoded_actions = np.vstack([np.zeros(len(axes)), *(offset * axes for offset in _TYPICAL_OFFSETS)])
        return self.decode_box_actions(encoded_actions)


def _to_flat_floats(values: Array) -> Array:
    return np.asarray(values, float).ravel()
