"""The structure of a state space, inferred from data: its angles, and saturation at its bounds."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous_spaces import ContinuousSpaces
from tasklib_similarity.data.steps import Steps

_TOLERANCE = 1e-5  # the rounding error of float32 observations
_MAX_SLOW_ROTATION = 1.0  # radians per step
_MIN_SATURATED_STEPS = 3
_MAX_SATURATED_FRACTION = 0.25  # of all steps


class Saturation(NamedTuple):
    """Whenever the state's `component` reaches `bound`, its `fixed_components` take the `fixed_values`."""

    component: int
    bound: float
    fixed_components: Array
    fixed_values: Array


@dataclass(frozen=True, eq=False)
class StateGeometry:
    """Converts between steps and regression outputs, which are smooth functions of the state and the action.

    Two components that always lie on the unit circle are the cosine and sine of an angle, and their output is the
    rotation. Predicting them separately would let rollouts drift off the circle. A step that ends on a bound of the
    Box is saturated, as in a collision with a wall. It is excluded from the regression, and a `Saturation` records
    its effect on the other components.

    Attributes:
        linear_indices: the components that are not part of an angle.
        cosine_indices: `[n_angles]`.
        sine_indices: `[n_angles]`.
        rotation_weights: `[n_linear, n_angles]`, a linear estimate of each rotation from the linear components,
            such as angular velocities.
        low: `[observation_size]`, the lower bounds that the env enforces.
        high: `[observation_size]`, the upper bounds.
    """

    linear_indices: Array
    cosine_indices: Array
    sine_indices: Array
    rotation_weights: Array
    low: Array
    high: Array
    saturations: tuple[Saturation, ...] = ()

    @classmethod
    def fit(cls, spaces: ContinuousSpaces, steps: Steps) -> Self:
        states = np.vstack([steps.observations, steps.next_observations])
        cosine_indices, sine_indices = np.array(_find_angle_pairs(states), int).reshape(-1, 2).T
        linear_indices = np.setdiff1d(np.arange(states.shape[1]), [cosine_indices, sine_indices])
        zero_weights = np.zeros((len(linear_indices), len(cosine_indices)))
        initial = cls(
            linear_indices, cosine_indices, sine_indices, zero_weights, spaces.observation_low, spaces.observation_high
        )
        rotations = initial.compute_outputs(steps)[:, len(linear_indices) : -1]
        is_slow = (np.abs(rotations) < _MAX_SLOW_ROTATION).all(axis=1)
        rotation_weights = np.linalg.lstsq(steps.observations[is_slow][:, linear_indices], rotations[is_slow])[0]
        return replace(initial, rotation_weights=rotation_weights).fit_bounds(spaces, steps)

    def fit_bounds(self, spaces: ContinuousSpaces, steps: Steps) -> Self:
        """Return a copy with the bounds of `spaces`, and with the saturations that occur in `steps`."""
        low, high = spaces.observation_low, spaces.observation_high
        candidates = [
            _fit_saturation(steps, index, bound) for index in self.linear_indices for bound in (low[index], high[index])
        ]
        saturations = tuple(saturation for saturation in candidates if saturation is not None)
        # Some envs do not enforce the bounds of their observation space.
        next_states = steps.next_observations
        violates_low = (next_states.min(axis=0) < low - _TOLERANCE) & ~_is_at_bound(next_states, low).any(axis=0)
        violates_high = (next_states.max(axis=0) > high + _TOLERANCE) & ~_is_at_bound(next_states, high).any(axis=0)
        low, high = np.where(violates_low, -np.inf, low), np.where(violates_high, np.inf, high)
        return replace(self, low=low, high=high, saturations=saturations)

    @property
    def n_dimensions(self) -> int:
        """The number of degrees of freedom, in which an angle counts once."""
        return len(self.linear_indices) + len(self.cosine_indices)

    @cached_property
    def angle_indices(self) -> Array:
        return np.concatenate([self.cosine_indices, self.sine_indices])

    def is_smooth(self, steps: Steps) -> Array:
        """Return a mask of the steps to regress on. It excludes terminations, which may have a special reward."""
        return np.asarray(self.is_unsaturated(steps) & ~steps.terminated)

    def is_unsaturated(self, steps: Steps) -> Array:
        """Return a mask of the steps that do not end in a saturation."""
        mask = np.ones(steps.step_count, bool)
        for saturation in self.saturations:
            mask &= ~_is_at_bound(steps.next_observations[:, saturation.component], saturation.bound)
        return mask

    def compute_outputs(self, steps: Steps) -> Array:
        """Return `[n_steps, n_dimensions + 1]`: the changes of the linear components, the rotations and the reward."""
        states, next_states = steps.observations, steps.next_observations
        estimates = states[:, self.linear_indices] @ self.rotation_weights  # disambiguates rotations of more than π
        rotations = estimates + np.angle(
            self._to_complex_angles(next_states) * self._to_complex_angles(states).conj() * np.exp(-1j * estimates)
        )
        return np.column_stack([(next_states - states)[:, self.linear_indices], rotations, steps.rewards])

    def apply_outputs(self, states: Array, outputs: Array) -> Array:
        """Return the next states that result from applying `outputs` to `states`."""
        next_states = self._rotate_angles(states, outputs[:, len(self.linear_indices) : -1])
        next_states[:, self.linear_indices] += outputs[:, : len(self.linear_indices)]
        next_states = next_states.clip(self.low, self.high)
        for saturation in self.saturations:
            if len(saturation.fixed_components):
                saturated_rows = np.flatnonzero(next_states[:, saturation.component] == saturation.bound)
                next_states[np.ix_(saturated_rows, saturation.fixed_components)] = saturation.fixed_values
        return next_states

    def project_to_valid(self, states: Array) -> Array:
        """Project each angle of `states` onto the unit circle, and clip to the bounds."""
        projected, unit_vectors = states.copy(), np.exp(1j * np.angle(self._to_complex_angles(states)))
        projected[:, self.cosine_indices], projected[:, self.sine_indices] = unit_vectors.real, unit_vectors.imag
        return np.asarray(projected.clip(self.low, self.high))

    def advance_half_step(self, states: Array) -> Array:
        """Advance each angle by half its estimated rotation. The dynamics are a simpler function of this midpoint."""
        return (
            self._rotate_angles(states, states[:, self.linear_indices] @ self.rotation_weights / 2)
            if len(self.cosine_indices)
            else states
        )

    def _rotate_angles(self, states: Array, rotations: Array) -> Array:
        rotated_states = states.copy()
        if len(self.cosine_indices):
            rotated = self._to_complex_angles(states) * np.exp(1j * rotations)
            rotated_states[:, self.cosine_indices], rotated_states[:, self.sine_indices] = rotated.real, rotated.imag
        return rotated_states

    def _to_complex_angles(self, states: Array) -> Array:
        return np.asarray(states[:, self.cosine_indices] + 1j * states[:, self.sine_indices])


def _find_angle_pairs(states: Array) -> list[tuple[int, int]]:
    squares = np.square(states)
    candidates = np.flatnonzero((squares.max(axis=0) <= 1 + _TOLERANCE) & (np.ptp(squares, axis=0) > 0))
    pairs: list[tuple[int, int]] = []
    for first, second in combinations(candidates.tolist(), 2):
        is_unpaired = not any(first in pair or second in pair for pair in pairs)
        is_one_hot = np.isin(squares[:, first], (0, 1)).all()
        if is_unpaired and not is_one_hot and np.abs(squares[:, first] + squares[:, second] - 1).max() < _TOLERANCE:
            pairs.append((first, second))
    return pairs


def _is_at_bound(values: Array, bound: Array | float) -> Array:
    return np.isclose(values, bound, rtol=_TOLERANCE, atol=0)


def _fit_saturation(steps: Steps, index: int, bound: float) -> Saturation | None:
    """Return the saturation of component `index` at `bound`, or None if it is never or often there, like a flag."""
    saturated_states = steps.next_observations[_is_at_bound(steps.next_observations[:, index], bound)]
    if not 0 < len(saturated_states) < steps.step_count * _MAX_SATURATED_FRACTION:
        return None
    is_fixed = (np.ptp(saturated_states, axis=0) == 0) & (len(saturated_states) >= _MIN_SATURATED_STEPS)
    fixed_components = np.setdiff1d(np.flatnonzero(is_fixed), [index])
    return Saturation(index, bound, fixed_components, saturated_states[0, fixed_components])
