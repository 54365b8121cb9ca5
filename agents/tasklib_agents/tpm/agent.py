"""The agent that plans with a transition prediction model."""

from dataclasses import dataclass
from typing import Any, Self, Unpack

import gymnasium as gym
import numpy as np

from tasklib_agents.base.callbacks import CallbackOptions
from tasklib_agents.base.settings import declare_setting
from tasklib_agents.learners.sweeping import SweepingSettings
from tasklib_agents.model_based.agent import ModelBasedAgent, PriorTestSchedule
from tasklib_agents.tpm.model import TransitionPredictionModel
from tasklib_agents.tpm.prior import TPMPrior
from tasklib_envs import validators
from tasklib_envs.arrays import Array
from tasklib_similarity.data.state_dicts import StateDict

_SCHEDULE = PriorTestSchedule(first_step=40, growth_factor=1.5, delays_exploration=True)
_CHEAP_REFIT_GROWTH = 1.04  # replaces `_SCHEDULE.growth_factor` while refitting the model is cheap


@dataclass(frozen=True, kw_only=True)
class TPMSettings(SweepingSettings):
    threshold: float = declare_setting(
        1e-4, validators.check_probability
    )  # finer planning is below the predictions' accuracy

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.known_after != 1:
            raise ValueError(
                f"known_after must be 1 for TPMAgent, whose predictions replace optimism, not {self.known_after}"
            )


class TPMAgent(ModelBasedAgent):
    """Prioritized sweeping that uses a TPM's predictions for unvisited state-action pairs.

    The agent can therefore plan a complete path to the goal before it has followed one. Observed counts override the
    predictions. The goal is `info["goal"]` from `reset`: one value for each feature, with −1 for any value. Without a
    goal, the agent explores unvisited locations.

    Args:
        env: an env with a finite observation space and discrete actions.
        seed: the seed of the agent and of the env.
        model: the model to plan with. It is updated with this task's experience, and can be passed to the agent of
            the next task. The default is a new model.
        **settings: those of `PrioritizedSweeping`. `threshold` defaults to 1e-4, and `known_after` must be 1.

    Attributes:
        prior: the adapter between `model` and the planner.

    Raises:
        TypeError: if `model` is not a `TransitionPredictionModel`.
        ValueError: if a setting is invalid, or the spaces of `env` are incompatible with `model`.
    """

    settings_type = TPMSettings

    def __init__(
        self,
        env: gym.Env[Any, Any],
        seed: int | None = None,
        *,
        model: TransitionPredictionModel | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(model, TransitionPredictionModel | None):
            raise TypeError(f"model must be a TransitionPredictionModel, not {model!r}: use its load() for a path")
        super().__init__(env, seed, _SCHEDULE, **settings)
        self.prior = TPMPrior(self, TransitionPredictionModel() if model is None else model)
        self.priors.append(self.prior)
        self.model.register_spaces(self.encoder.feature_space, self.n_actions)

    @property
    def model(self) -> TransitionPredictionModel:
        """The transition prediction model."""
        return self.prior.model

    @property
    def goal(self) -> list[int] | None:
        """The goal's value of each feature, with −1 for any value, or None if the env has given no goal."""
        return self.prior.goal

    def learn(self, total_timesteps: float, **callback_options: Unpack[CallbackOptions]) -> Self:
        """Train the agent, and then update `model` with all of its experience in this task.

        Args:
            total_timesteps: the number of env steps to take.
            **callback_options: the callback and progress bar options of `TabularAgent.learn`.

        Returns:
            The agent.

        Raises:
            ValueError: if `info["goal"]` does not have one value for each feature.
        """
        super().learn(total_timesteps, **callback_options)
        self.prior.update_model(self.build_task_state())
        return self

    def on_env_reset(self) -> None:
        if self.steps == 0 and self.prior.predictor is None:
            self.prior.read_goal(self.env_handle.reset_info, strict=True)
            self.select_prior()

    def revise(self) -> None:
        super().revise()
        if self.prior.is_refit_cheap:
            self.next_revision = min(self.next_revision, int(self.steps * _CHEAP_REFIT_GROWTH) + 1)

    def get_action_values(self, rows: Array) -> Array:
        """Look up action values, with a one-step lookahead in the TPM for states whose values are all 0.

        Args:
            rows: `[n]` state indices.

        Returns:
            `[n, n_actions]` action values.
        """
        values, predictor = super().get_action_values(rows), self.prior.predictor
        if predictor is None or not self.has_prior or not (is_novel := (rows >= 0) & ~values.any(axis=1)).any():
            return values
        features = self.encoder.decode_features(rows[is_novel])
        next_features = predictor.functions.apply(predictor.effects, features)
        successors = self.encoder.encode_features(next_features.reshape(-1, features.shape[1])).reshape(
            next_features.shape[:2]
        )
        next_values = self._get_state_values(successors)
        for action, groups in enumerate(predictor.predict_group_probabilities(features, range(self.n_actions))):
            probabilities = groups @ predictor.groups[action]
            expected_values = (probabilities * (predictor.rewards[action] + self.gamma * next_values)).sum(axis=1)
            values[is_novel, action] = np.where(probabilities.any(axis=1), expected_values, next_values.min())
        return values

    def _get_state_values(self, states: Array) -> Array:
        """Return 0 for terminal states, and less than any known value for unknown ones, including the index −1."""
        location_model, sweeper, is_indexed = self.rule.posterior.location_model, self.sweeper, states >= 0
        is_terminal = location_model.predictions["termination_probability"] > 0
        is_terminal |= location_model.statistics["termination_count"][location_model.locations] > 0
        values = np.where(sweeper.is_initialized[states] & is_indexed, sweeper.v[states], sweeper.v.min() - 1)
        return np.where(is_terminal[states] & is_indexed, 0, values)

    @classmethod
    def from_state_dict(cls, state: StateDict, env: gym.Env[Any, Any], **arguments: Any) -> Self:
        """Create an agent from a state dict.

        Args:
            state: the result of `state_dict`.
            env: the env to continue in.
            **arguments: constructor arguments that override the saved ones, and the `classifier`, `functions` and
                `groups` of the saved model if they were not the defaults. A `model` replaces the saved one.

        Returns:
            The agent.

        Raises:
            ValueError: if `state` does not fit `env`, or `arguments` lacks code that the saved model had.
        """
        code = {name: arguments.pop(name) for name in ("classifier", "functions", "groups") if name in arguments}
        if "model" in arguments:  # that model lacks this task's experience, so it is refitted at the next step
            state = {**state, "model_task": None, "model_fitted": False, "next_revision": 0}
        elif state.get("agent") == cls.__name__:
            arguments["model"] = TransitionPredictionModel.from_state_dict(state, **code)
        return super().from_state_dict(state, env, **arguments)
