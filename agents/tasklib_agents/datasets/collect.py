"""Collecting a state dict by running a policy or random actions."""

import copy
import math
from typing import Any

import gymnasium as gym
import numpy as np

from tasklib_agents.base.callbacks import validate_step_count
from tasklib_agents.datasets.network_policy import describe_policy
from tasklib_agents.datasets.step_log import StepLog, from_env_actions, make_experience_log
from tasklib_agents.datasets.tabular import add_optimal_values, describe_tabular_policy
from tasklib_agents.datasets.user_policy import Decision, UserPolicy
from tasklib_envs import validators
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.core.seeding import SEED_LIMIT, seed_global_generators
from tasklib_envs.evaluation.episodes import Episode, run_episode
from tasklib_similarity.data.policy_episodes import describe_policy_episodes

_EVALUATION_FRACTION = 1 / 3  # of the steps, with no random action
_RANDOM_ACTION_FRACTIONS = (0.3, 0.6, 0.1, 1.0)  # in successive phases after the evaluation
_PHASE_LENGTH = 100  # steps
_MEAN_ACTION_REPEAT = 3  # of a random action, since the policy would soon undo a single one


def collect(env: Env, policy: object = None, steps: int = 6000, seed: int | None = 0) -> dict[str, Any]:
    """Take `steps` steps in `env`, and return a state dict of them and of the policy.

    In the first third of the steps no action is random, which measures the policy's return. In the rest, half of the
    actions are random, to cover more states than the policy visits.

    Args:
        env: an env with finite observations and Discrete actions, or with float Box observations.
        policy: an object with stable-baselines3's `predict`, or None for random actions. It receives the env's action
            masks if it has the parameter `action_masks`.
        steps: the number of env steps.
        seed: seeds the env and the random actions.

    Returns:
        A state dict. "policy_agreement" is the fraction of the policy's own actions that the stored policy reproduces.
        On a continuous task, "policy_origin" is "weights" for a network's own parameters, or "copy" for a fitted one.

    Raises:
        TypeError: the spaces of `env` have no state dict, or `policy` has no `predict`.
        ValueError: the policy has memory or is random, or is a model that was trained on other spaces or lacks its
            normalization statistics.
    """
    log = make_experience_log(env)
    user_policy = None if policy is None else UserPolicy(policy, env)
    if user_policy is not None and user_policy.env is not env:
        log = make_experience_log(env := user_policy.env)
    steps = validate_step_count("steps", steps, 1)
    rng = np.random.default_rng(None if seed is None else validators.check_integer("seed", seed, 0))
    with seed_global_generators(int(rng.integers(SEED_LIMIT))):
        decisions, episodes = _run_with_exploration(log, user_policy, steps, rng)
        state = log.state_dict()
        state["agent"] = "random" if policy is None else type(policy).__name__
        if user_policy is not None:
            user_policy.check_memoryless(decisions, rng)
            state |= describe_policy_episodes(episodes)
        if not isinstance(log, StepLog):
            return add_optimal_values(
                state if user_policy is None else state | describe_tabular_policy(log, user_policy, decisions)
            )
    if user_policy is None:
        return state
    if (model := user_policy.sb3_policy) is not None:
        model.check_transitions(env, state["observations"], state["next_observations"], state["start_observations"])
    observations = np.array([decision.observation for decision in decisions], float).reshape(steps, -1)
    actions = from_env_actions(env.action_space, [decision.action for decision in decisions])
    return state | describe_policy(*user_policy.read_network(), log.spaces, observations, actions)


class _ExploringPolicy:
    """Follows `policy` for `evaluation_steps`, and then replaces some of its actions by random ones.

    Attributes:
        decisions: the decision of `policy` at each step, even if a random action replaced it.
    """

    def __init__(self, env: Env, policy: UserPolicy | None, evaluation_steps: int, rng: np.random.Generator) -> None:
        self._policy, self._evaluation_steps, self._rng = policy, evaluation_steps, rng
        self._action_space: gym.Space[Any] = copy.deepcopy(env.action_space)
        self._action_space.seed(int(rng.integers(SEED_LIMIT)))
        self._random_action: Any = None
        self.decisions: list[Decision] = []

    def predict(
        self, observation: Any, episode_start: Any = True, action_masks: Array | None = None
    ) -> tuple[Any, None]:
        sampling_mask = None if action_masks is None else action_masks.astype(np.int8)
        if self._policy is None:
            return self._action_space.sample(sampling_mask), None
        exploration_step, is_episode_start = len(self.decisions) - self._evaluation_steps, bool(episode_start)
        self.decisions.append(self._policy.make_decision(observation, action_masks, is_episode_start))
        is_resampled = is_episode_start or action_masks is not None or self._rng.random() < 1 / _MEAN_ACTION_REPEAT
        if exploration_step >= 0 and is_resampled:
            fraction = _RANDOM_ACTION_FRACTIONS[exploration_step // _PHASE_LENGTH % len(_RANDOM_ACTION_FRACTIONS)]
            self._random_action = self._action_space.sample(sampling_mask) if self._rng.random() < fraction else None
        return self.decisions[-1].action if self._random_action is None else self._random_action, None


def _run_with_exploration(
    env: Env, policy: UserPolicy | None, steps: int, rng: np.random.Generator
) -> tuple[list[Decision], list[Episode]]:
    """Return the policy's decision at each step, and the complete episodes in which no action was random."""
    evaluation_steps = math.ceil(_EVALUATION_FRACTION * steps)
    exploring_policy = _ExploringPolicy(env, policy, evaluation_steps, rng)
    seed: int | None = int(rng.integers(SEED_LIMIT))
    episodes, step_count, is_complete = [], 0, True
    while is_complete:
        episode = run_episode(env, exploring_policy, seed, steps - step_count)
        seed, step_count, is_complete = None, step_count + episode.length, episode.is_complete
        if is_complete and step_count <= evaluation_steps:
            episodes.append(episode._replace(truncated=not episode.terminated))
    return exploring_policy.decisions, episodes
