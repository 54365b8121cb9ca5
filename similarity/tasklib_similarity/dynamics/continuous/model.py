"""The base class of continuous dynamics models."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from tasklib_envs.arrays import Array
from tasklib_similarity.data.continuous import BatchPolicy, ContinuousData
from tasklib_similarity.data.horizons import list_possible_horizons
from tasklib_similarity.data.steps import Steps
from tasklib_similarity.dynamics.base import INTERVAL_LEVEL, DynamicsModel
from tasklib_similarity.dynamics.continuous.features import InputEncoder
from tasklib_similarity.dynamics.continuous.geometry import StateGeometry
from tasklib_similarity.dynamics.continuous.rollouts import JointPolicy, Outcome, Rollouts, join_policies, roll_out
from tasklib_similarity.dynamics.continuous.segments import measure_segment_errors
from tasklib_similarity.dynamics.continuous.support import DataSupport

MAX_FITTED_STEPS = 3000  # of one task
REFERENCE_STEP_COUNT = 20_000  # of all sources together
EPISODE_COUNT = 48  # of each policy, for an expected return
_MAX_OUT_OF_SUPPORT_FRACTION = 0.25  # of a policy's episodes
_NOISE_TOLERANCE_FACTOR = 2.0  # times the sum of squares that a regression on pure noise is expected to explain
_START_MARGIN = 0.1  # as a fraction of the range of the sources' starts
_START_MARGIN_GAPS = 6  # or this many mean gaps between them, if that is more, since few starts understate their range
_MIN_START_MARGIN = 0.03  # in standard deviations, for a component that is constant in the sources' starts
_MIN_STARTS_INSIDE_FRACTION = 0.5  # of the target's starts, within those margins


class ContinuousDynamicsModel(DynamicsModel[ContinuousData, BatchPolicy]):
    """A model of a task with float Box observations. A subclass implements `step` and `sample_model`.

    This class derives from the data everything else that evaluation and planning need: the start distribution, the
    horizon, the data's support and the range of returns.

    Args:
        target: the target's steps.
        sources: by name.

    Attributes:
        target: the `target` argument.
        sources: the `sources` argument.
    """

    def __init__(self, target: ContinuousData, sources: Mapping[str, ContinuousData]) -> None:
        self.target, self.sources = target, sources

    @abstractmethod
    def step(self, states: Array, actions: Array, rng: np.random.Generator | None = None) -> Outcome:
        """Predict one step from each state.

        Args:
            states: `[n, observation_size]`.
            actions: `[n]` indices for a Discrete space, or `[n, action_size]` for a Box.
            rng: the generator of process noise, or None for the most probable outcome.

        Returns:
            The next states, the rewards and the continuation probabilities.
        """

    def sample_planning_model(self, rng: np.random.Generator) -> Self:
        """Sample the model for one generation of a policy search.

        Args:
            rng: the generator to sample with.

        Returns:
            By default, the result of `sample_model`.
        """
        return self.sample_model(rng)

    def score_transitions(self, data: ContinuousData) -> float:
        """Measure the error after 10-step segments, and the systematic error after one step.

        Under random actions, a wrong effect of the action resembles independent noise along a segment. The one-step
        error is therefore the part of the residuals that a linear function of the state and action explains.

        Args:
            data: real transitions, of which the last 3,000 are used.

        Returns:
            The largest of the two relative errors and the mean error of the termination probability, or infinity if a
            prediction is not finite.

        Raises:
            TypeError: `step` does not return an `Outcome`.
            ValueError: an array of that `Outcome` has the wrong shape.
        """
        steps = data.steps.select(slice(-MAX_FITTED_STEPS, None))
        outcome = self.step(steps.observations, steps.actions)
        _check_outcome(outcome, steps.observations.shape, f"{type(self).__name__}.step")
        termination_error = np.abs(1.0 - outcome.continuation_probabilities - steps.terminated).mean()
        outputs = self.geometry.compute_outputs(steps)
        residuals = outputs - self.predict_outputs(steps.observations, steps.actions)
        if not np.isfinite(residuals).all():
            return np.inf
        regressors = np.column_stack([np.ones(steps.step_count), self.encoder(steps.observations, steps.actions)])
        coefficients, _, rank, _ = np.linalg.lstsq(regressors, residuals)
        explained = regressors @ coefficients
        noise_variances = np.square(residuals - explained).sum(axis=0) / max(steps.step_count - rank, 1)
        noise_allowances = _NOISE_TOLERANCE_FACTOR * rank * noise_variances
        systematic_errors = (np.square(explained).sum(axis=0) - noise_allowances).clip(0)
        scales = np.square(outputs).sum(axis=0) + np.square(residuals - outputs).sum(axis=0)
        one_step_error = np.sqrt(2 * systematic_errors / np.where(scales > 0, scales, 1)).max()
        return float(max(measure_segment_errors(self, steps).relative_error, one_step_error, termination_error))

    def evaluate_policies(self, policies: Mapping[str, BatchPolicy], rng: np.random.Generator) -> Array:
        """Estimate each policy's expected undiscounted return by Monte Carlo rollouts.

        Args:
            policies: by source name, functions from `[n, observation_size]` observations to `n` actions.
            rng: the generator of the start states and the process noise.

        Returns:
            `[n_policies]`, with NaN for a policy whose rollouts leave the data's support.
        """
        starts = self.sample_starts(EPISODE_COUNT, rng)
        return np.asarray(self.simulate_returns(list(policies.values()), starts, rng).mean(axis=1))

    def _estimate_start_variances(self, policies: Mapping[str, BatchPolicy], rng: np.random.Generator) -> Array:
        returns = self.simulate_returns(list(policies.values()), self.sample_starts(EPISODE_COUNT, rng), rng)
        return self._compute_start_variances(returns)

    def _compute_start_variances(self, returns: Array) -> Array:
        """Return the variance of each row's mean that is due to having fewer observed start states than episodes.

        `returns` is `[n_policies, n_episodes]`, from `sample_starts`, which repeats the start states cyclically. The
        result is inflated to Student's t for their number.
        """
        start_count, episode_count = len(self.starts), returns.shape[1]
        if not 1 < start_count < episode_count:
            return np.zeros(len(returns))
        start_means = returns[:, : episode_count - episode_count % start_count].reshape(len(returns), -1, start_count)
        quantile, normal_quantile = scipy.special.stdtrit([start_count - 1, np.inf], (1 + INTERVAL_LEVEL) / 2)
        variances = start_means.mean(axis=1).var(axis=1, ddof=1) * (1 / start_count - 1 / episode_count)
        return np.asarray(variances * (quantile / normal_quantile) ** 2)

    def simulate_returns(self, policies: Sequence[BatchPolicy], starts: Array, rng: np.random.Generator) -> Array:
        """Simulate one episode of `horizon` steps for each policy and start state.

        Args:
            policies: functions from `[n, observation_size]` observations to `n` actions.
            starts: `[n_starts, observation_size]`.
            rng: the generator of process noise.

        Returns:
            `[n_policies, n_starts]` returns. A row is NaN if over a quarter of its episodes leave `support`.
        """
        returns, visited_states, episode_indices = self.roll_out_policies(policies, starts, self.horizon, rng)
        unsupported_episodes = np.unique(episode_indices[self.support.is_out_of_support(visited_states)])
        unsupported_counts = np.bincount(unsupported_episodes // len(starts), minlength=len(policies))
        returns[unsupported_counts > _MAX_OUT_OF_SUPPORT_FRACTION * len(starts)] = np.nan
        return returns

    def roll_out_policies(
        self,
        policies: Sequence[BatchPolicy],
        starts: Array,
        horizon: int,
        rng: np.random.Generator | None = None,
        gamma: float = 1,
    ) -> Rollouts:
        """Simulate one episode for each policy and start state, as one batch.

        Args:
            policies: functions from `[n, observation_size]` observations to `n` actions.
            starts: `[n_starts, observation_size]`.
            horizon: the maximum number of steps.
            rng: the generator of process noise, or None for the most probable outcomes.
            gamma: the discount factor.

        Returns:
            The returns, and a sample of the visited states.
        """
        joint_policy = join_policies(policies, len(starts))
        return self.roll_out_jointly(joint_policy, np.tile(starts, (len(policies), 1, 1)), horizon, rng, gamma)

    def roll_out_jointly(
        self, policy: JointPolicy, starts: Array, horizon: int, rng: np.random.Generator | None = None, gamma: float = 1
    ) -> Rollouts:
        """Simulate a batch of episodes under one function that acts for all policies.

        Args:
            policy: a function from observations and the flat indices of their episodes to actions.
            starts: `[n_policies, n_starts, observation_size]`.
            horizon: the maximum number of steps.
            rng: the generator of process noise, or None for the most probable outcomes.
            gamma: the discount factor.

        Returns:
            The returns, and a sample of the visited states.
        """
        return roll_out(
            lambda states, episodes: self.step(states, policy(states, episodes), rng), starts, horizon, gamma
        )

    def predict_outputs(self, states: Array, actions: Array) -> Array:
        """Predict one step in the output coordinates of `geometry`.

        Args:
            states: `[n, observation_size]`.
            actions: `[n]` indices for a Discrete space, or `[n, action_size]` for a Box.

        Returns:
            `[n, n_outputs]`: the change of state, and in the last column the reward.
        """
        next_states, rewards, _ = self.step(states, actions)
        return self.geometry.compute_outputs(Steps(states, actions, rewards, next_states, np.zeros(len(states), bool)))

    def sample_starts(self, count: int, rng: np.random.Generator) -> Array:
        """Sample start states from `starts`, with frequencies that differ by at most 1.

        Args:
            count: the number of states.
            rng: the generator to sample with.

        Returns:
            `[count, observation_size]`.
        """
        return self.starts[np.resize(rng.permutation(len(self.starts)), count)]

    @cached_property
    def reference_steps(self) -> Steps:
        """A sample of the sources' steps, or of the target's if there are no sources."""
        tasks = list(self.sources.values()) or [self.target]
        return Steps.concatenate(task.steps for task in tasks).subsample(REFERENCE_STEP_COUNT)

    @cached_property
    def geometry(self) -> StateGeometry:
        """The angles and bounds of the state space."""
        return StateGeometry.fit(self.target.spaces, Steps.concatenate([self.reference_steps, self.target.steps]))

    @cached_property
    def encoder(self) -> InputEncoder:
        """The standardization of states and the encoding of actions."""
        return InputEncoder.fit(self.target.spaces, self.geometry, self.reference_steps)

    @cached_property
    def source_errors(self) -> dict[str, float]:
        """By name, the model's prediction error on each source's transitions."""
        return {name: self.score_transitions(source) for name, source in self.sources.items()}

    @property
    def unreliable_sources(self) -> frozenset[str]:
        """The names of the sources whose simulated returns failed validation."""
        return frozenset()

    @property
    def has_new_terminations(self) -> bool:
        """Whether the target's steps contradict the sources' termination rule."""
        return False

    @cached_property
    def possible_horizons(self) -> list[int]:
        """The target's time limit, or several candidates in increasing order if it is unknown."""
        return list_possible_horizons(self.target.time_limit, (source.time_limit for source in self.sources.values()))

    @property
    def horizon(self) -> int:
        """The number of steps in an episode that does not terminate."""
        return self.possible_horizons[-1]

    @cached_property
    def starts(self) -> Array:
        """`[n, observation_size]`: the target's start states, and the sources' too if their ranges overlap."""
        target_starts = self.target.starts
        source_starts = np.vstack([target_starts[:0], *(source.starts for source in self.sources.values())])
        if len(source_starts) and len(target_starts):
            margin_fraction = max(_START_MARGIN, _START_MARGIN_GAPS / len(source_starts))
            margin = margin_fraction * np.ptp(source_starts, axis=0) + _MIN_START_MARGIN * self.encoder.std
            low, high = source_starts.min(axis=0) - margin, source_starts.max(axis=0) + margin
            if ((target_starts >= low) & (target_starts <= high)).all(axis=1).mean() < _MIN_STARTS_INSIDE_FRACTION:
                return target_starts
        starts = np.vstack([target_starts, source_starts])
        return starts if len(starts) else self.target.steps.observations[:1]

    @cached_property
    def support(self) -> DataSupport:
        """The support of the data, outside which predictions are extrapolations."""
        states = [self.target.steps.subsample(MAX_FITTED_STEPS).next_observations, self.starts]
        if self.source_errors:
            states.insert(0, self.reference_steps.next_observations)
        return DataSupport(np.vstack(states), self.encoder)

    @cached_property
    def return_range(self) -> tuple[float, float]:
        """The minimum and maximum return that the observed rewards allow."""
        steps = Steps.concatenate([self.reference_steps, self.target.steps])
        step_rewards, terminal_rewards = steps.rewards[~steps.terminated], steps.rewards[steps.terminated]
        extremes = np.array([step_rewards.min(), step_rewards.max()])
        terminated_at_horizon = np.add.outer((self.horizon - 1) * extremes, terminal_rewards).ravel()
        returns = np.concatenate([self.horizon * extremes, terminal_rewards, terminated_at_horizon])
        return float(returns.min()), float(returns.max())


def _check_outcome(outcome: object, state_shape: tuple[int, ...], method_name: str) -> None:
    if not isinstance(outcome, Outcome):
        raise TypeError(f"{method_name} must return an Outcome{Outcome._fields}, not a {type(outcome).__name__}")
    for name, array, expected in zip(
        Outcome._fields, outcome, (state_shape, state_shape[:1], state_shape[:1]), strict=True
    ):
        if np.shape(array) != expected:
            raise ValueError(f"{method_name} must return {name} of shape {expected}, not {np.shape(array)}")
