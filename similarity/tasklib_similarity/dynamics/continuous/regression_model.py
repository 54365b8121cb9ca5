"""One point estimate of a task's dynamics: weights on the shared kernel features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous import BatchPolicy
from tasklib_similarity.dynamics.continuous.features import InputEncoder, KernelFeatures
from tasklib_similarity.dynamics.continuous.geometry import StateGeometry
from tasklib_similarity.dynamics.continuous.rollouts import Outcome, Rollouts, join_policies, roll_out, split_rows
from tasklib_similarity.dynamics.continuous.terminations import TerminationModel

_BATCH_SIZE = 256  # so that the kernel matrix stays in the CPU cache


@dataclass(frozen=True, eq=False)
class RegressionModel:
    """Predicts the change of state and the reward.

    Attributes:
        weights: `[n_features, n_outputs]`.
        noise: `[n, n_outputs - 1]`, equally probable residuals of the dynamics.
    """

    geometry: StateGeometry
    features: KernelFeatures
    weights: Array
    noise: Array
    terminations: TerminationModel

    @property
    def encoder(self) -> InputEncoder:
        return self.features.encoder

    @cached_property
    def _split_weights(self) -> tuple[Array, Array]:
        return self.features.split_weights(self.weights)

    def apply_weights(self, linear: Array, kernel: Array) -> Array:
        """Return the expected outputs for the linear and the kernel part of `features`."""
        linear_weights, kernel_weights = self._split_weights
        return np.asarray(linear @ linear_weights + kernel @ kernel_weights)

    def predict_outputs(self, states: Array, actions: Array) -> Array:
        """Return the expected outputs of `geometry`, as `[n, n_outputs]`."""
        outputs = np.empty((len(states), self.weights.shape[1]))
        for start in range(0, len(states), _BATCH_SIZE):
            rows = slice(start, start + _BATCH_SIZE)
            outputs[rows] = self.apply_weights(*self.features.compute_parts(states[rows], actions[rows]))
        return outputs

    def add_noise(self, outputs: Array, rng: np.random.Generator) -> Array:
        """Add a random residual to each row of `outputs`, in place, and return them."""
        outputs[:, :-1] += self.noise[rng.integers(len(self.noise), size=len(outputs))]
        return outputs

    def apply_outputs(self, states: Array, outputs: Array) -> Outcome:
        next_states = self.geometry.apply_outputs(states, outputs)
        probabilities, terminal_rewards = self.terminations(next_states)
        rewards = probabilities * terminal_rewards + (1 - probabilities) * outputs[:, -1]
        return Outcome(next_states, rewards, 1 - probabilities)

    def step(self, states: Array, actions: Array, rng: np.random.Generator | None = None) -> Outcome:
        """Return the most probable outcome of each action, or a random one if `rng` is given."""
        outputs = self.predict_outputs(states, actions)
        return self.apply_outputs(states, outputs if rng is None else self.add_noise(outputs, rng))


def roll_out_pairs(
    models: Sequence[RegressionModel],
    policies: Sequence[BatchPolicy],
    starts: Array,
    horizon: int,
    rng: np.random.Generator,
) -> Rollouts:
    """Roll out each policy in the model of the same index. The models may differ only in their weights and noise.

    `starts` is `[n_policies, n_starts, observation_size]`.
    """
    joint_policy, first_model = join_policies(policies, starts.shape[1]), models[0]

    def step(states: Array, episodes: Array) -> Outcome:
        linear, kernel = first_model.features.compute_parts(states, joint_policy(states, episodes))
        outputs = [
            model.add_noise(model.apply_weights(linear[rows], kernel[rows]), rng)
            for model, rows in split_rows(models, episodes, starts.shape[1])
        ]
        return first_model.apply_outputs(states, np.vstack(outputs))

    return roll_out(step, starts, horizon)
