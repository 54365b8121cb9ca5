"""A third-party policy, validated to be a deterministic function of the observation."""

import copy
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
import numpy as np

from tasklib_agents.datasets.network_policy import NetworkPolicy, compute_agreement
from tasklib_agents.datasets.step_log import from_env_actions
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.evaluation.policy_runner import PolicyRunner
from tasklib_similarity.data.network import Network

if TYPE_CHECKING:
    from tasklib_agents.datasets.sb3.policy import SB3Policy

_REPEATED_DECISION_COUNT = 500
_MIN_REPEATABILITY = 0.99  # rounding may change the greedy action in a near tie


class Decision(NamedTuple):
    """The inputs and the action of one call of a policy."""

    observation: Any
    action_mask: Array | None
    action: Any


class UserPolicy:
    """Selects validated actions from raw observations.

    Attributes:
        sb3_policy: the stable-baselines3 policy behind it, or None.
        env: the env whose observations it takes. A `NormalizeObservation` around it is part of the policy.
        accepts_action_masks: whether its actions may depend on the masks.
    """

    def __init__(self, policy: Any, env: Env) -> None:
        self.sb3_policy: SB3Policy | None = None
        if "stable_baselines3" in sys.modules:  # otherwise the policy cannot be one of its models
            from tasklib_agents.datasets.sb3.policy import find_sb3_policy

            self.sb3_policy = find_sb3_policy(policy, env)
        self._policy = policy if self.sb3_policy is None else self.sb3_policy.predictor
        if not callable(getattr(self._policy, "predict", None)):
            raise TypeError(
                f"policy must have a method predict(observation), or be None, but is a {type(policy).__name__}"
            )
        if self.sb3_policy is not None:
            self.sb3_policy.check_task(env)
            self.sb3_policy, env = self.sb3_policy.absorb_normalization(env)
        self.env = env
        self._runner, self._action_space = PolicyRunner(self._policy), env.action_space
        self.accepts_action_masks = self._runner.accepts_action_masks

    def make_decision(self, observation: Any, action_mask: Array | None, is_episode_start: bool = True) -> Decision:
        """Select an action. Unless `is_episode_start`, a recurrent policy continues from its previous call."""
        if is_episode_start:
            self._runner.reset()
        observation = copy.copy(observation)
        inputs = observation if self.sb3_policy is None else self.sb3_policy.normalize_observation(observation)
        action = self._runner.select_action(inputs, action_mask)
        return Decision(observation, action_mask, _validate_action(action, self._action_space))

    def check_memoryless(self, decisions: list[Decision], rng: np.random.Generator) -> None:
        """Raise a `ValueError` unless the policy repeats a sample of `decisions` out of order and without its state."""
        is_recurrent = self._runner.state is not None
        sample = [decisions[index] for index in rng.permutation(len(decisions))[:_REPEATED_DECISION_COUNT]]
        repeated = [self.make_decision(decision.observation, decision.action_mask) for decision in sample]
        space = self._action_space
        first, second = (from_env_actions(space, [decision.action for decision in run]) for run in (sample, repeated))
        widths = (space.high - space.low).ravel() if isinstance(space, gym.spaces.Box) else None
        repeatability = compute_agreement(first, second, widths, exact=is_recurrent)
        if repeatability < (1 if is_recurrent else _MIN_REPEATABILITY):
            cause = "is recurrent" if is_recurrent else "has memory, or is random under deterministic=True"
            raise ValueError(
                f"the policy {cause}: given the same observation alone, it changes {1 - repeatability:.1%} of its "
                "actions, and a state dict holds only a function of the observation. Put what it remembers into the "
                "observation, as FrameStackObservation does, or store the task without it: collect(env, None)"
            )

    def read_network(self) -> tuple[Network | None, dict[str, Array]]:
        """Return a candidate for the policy's own network, or None, and all parameters of its model."""
        if isinstance(self._policy, NetworkPolicy):
            return self._policy.network, {}
        if self.sb3_policy is None:
            return None, {}
        from tasklib_agents.datasets.sb3.network import convert_to_network, copy_weights

        return convert_to_network(self.sb3_policy.module, self.sb3_policy.scaling), copy_weights(self.sb3_policy.module)


def _validate_action(action: Any, space: gym.Space[Any]) -> Any:
    values = np.asarray(action)
    if values.dtype.kind in "biuf" and values.size == np.prod(space.shape or ()) and np.isfinite(values).all():
        if isinstance(space, gym.spaces.Box):
            return values.reshape(space.shape).clip(space.low, space.high).astype(space.dtype)
        if values.item() % 1 == 0 and space.contains(int(values.item())):
            return int(values.item())
    raise ValueError(f"the policy's predict gave {action!r}, which is no action in {space}")
