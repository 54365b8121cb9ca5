"""Open-loop validation: a model replays the recorded actions of real segments from their first states."""

from typing import NamedTuple, Protocol

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous import SEGMENT_LENGTH
from tasklib_similarity.data.steps import Steps, select_evenly_spaced
from tasklib_similarity.dynamics.continuous.features import InputEncoder
from tasklib_similarity.dynamics.continuous.geometry import StateGeometry
from tasklib_similarity.dynamics.continuous.noise import find_independent_noise

_MAX_SEGMENT_COUNT = 200
_NOISE_SAMPLE_COUNT = 4
_NOISE_TOLERANCE_FACTOR = 2.0  # real and simulated noise are samples, and may differ by this factor in variance
_NEGLIGIBLE_ERROR = 0.05  # in standard deviations of the state


class OutputPredictor(Protocol):
    """A model that predicts in the output coordinates of its `geometry`."""

    @property
    def geometry(self) -> StateGeometry: ...

    @property
    def encoder(self) -> InputEncoder: ...

    def predict_outputs(self, states: Array, actions: Array) -> Array: ...


class SegmentErrors(NamedTuple):
    """A model's errors, beyond what independent noise explains.

    Attributes:
        relative_error: at the ends of the segments, as a fraction of the change along them, in the worst component.
        length: of the segments, in steps.
        one_step_errors: `[n_outputs]`, root mean squares.
    """

    relative_error: float
    length: int
    one_step_errors: Array

    def __str__(self) -> str:
        return f"its error after {self.length} steps is {self.relative_error:.0%} of the change in state"


def measure_segment_errors(model: OutputPredictor, steps: Steps) -> SegmentErrors:
    """Test `model` on chronological `steps`. If they have no segments of `SEGMENT_LENGTH`, shorter ones are used."""
    steps = steps.select(model.geometry.is_smooth(steps))
    if not steps.step_count:
        return SegmentErrors(0.0, 0, np.zeros(model.geometry.n_dimensions + 1))
    has_successor = np.append((steps.next_observations[:-1] == steps.observations[1:]).all(axis=1), False)
    residuals = model.geometry.compute_outputs(steps) - model.predict_outputs(steps.observations, steps.actions)
    is_noise = find_independent_noise(residuals, has_successor)
    last_rows = np.flatnonzero(~has_successor)
    remaining_steps = last_rows[last_rows.searchsorted(np.arange(steps.step_count))] - np.arange(steps.step_count) + 1
    length = int(min(SEGMENT_LENGTH, np.quantile(remaining_steps, 3 / 4)))
    rows = np.flatnonzero(remaining_steps >= length)
    rows = rows[select_evenly_spaced(len(rows), _MAX_SEGMENT_COUNT)]
    # The first copy of each segment is noiseless. The other copies measure the deviation due to noise alone.
    states, rng = np.tile(steps.observations[rows], (1 + _NOISE_SAMPLE_COUNT, 1)), np.random.default_rng(0)
    for step_index in range(length):
        outputs = model.predict_outputs(states, steps.actions[np.tile(rows + step_index, 1 + _NOISE_SAMPLE_COUNT)])
        outputs[len(rows) :] += is_noise * rng.choice(residuals, len(states) - len(rows))
        states = model.geometry.apply_outputs(states, outputs)
    predicted, *noisy_predictions = states.reshape(1 + _NOISE_SAMPLE_COUNT, len(rows), -1)
    final_states = steps.next_observations[rows + length - 1]
    noise_variances = np.square(noisy_predictions - predicted).mean((0, 1))
    errors = np.square(predicted - final_states).mean(axis=0) - _NOISE_TOLERANCE_FACTOR * noise_variances
    changes = np.square(final_states - steps.observations[rows]).mean(axis=0)
    changes += np.square(_NEGLIGIBLE_ERROR * model.encoder.std)
    one_step_errors = np.sqrt(np.square(residuals).mean(axis=0)) * ~is_noise
    return SegmentErrors(float(np.sqrt((errors.clip(0) / changes).max())), length, one_step_errors)
