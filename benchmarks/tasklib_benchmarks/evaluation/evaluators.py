"""Evaluating an agent's greedy policy, without stepping the training env or affecting learning."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import cache, cached_property, partial
from statistics import fmean
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from tasklib_agents import Agent
from tasklib_benchmarks.evaluation.action_masks import copy_mask_wrapper, find_mask_wrapper, tabulate_action_masks
from tasklib_benchmarks.evaluation.policy_tables import tabulate_policy
from tasklib_benchmarks.evaluation.task_model import TaskModel
from tasklib_benchmarks.evaluation.thresholds import DefaultThreshold, EpisodeReturns, PolicyReturns, TableReturns
from tasklib_benchmarks.evaluation.time_limits import EpisodeHorizon, find_model_time_limit
from tasklib_benchmarks.evaluation.trivial_policies import make_trivial_policies
from tasklib_benchmarks.specs.agent_adapters import MaskedTabularPolicy, find_greedy_learner, read_policy_table
from tasklib_envs import TabularEnv, TabularMDP, Task, as_mdp
from tasklib_envs.adapters.model_extraction import try_get_model
from tasklib_envs.adapters.wrapper_inspection import get_episode_limit, overrides_method
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.core.seeding import SEED_LIMIT, reset_with_seed, seed_global_generators
from tasklib_envs.evaluation.episodes import Episode
from tasklib_envs.evaluation.policy_runner import Policy, PolicyRunner
from tasklib_envs.solvers.monte_carlo import estimate_return
from tasklib_similarity.data.state_dicts import DEFAULT_GAMMA
from tasklib_similarity.data.task_kind import has_full_map

_EPISODE_COUNT = 10
_model_cache: dict[object, tuple[TaskModel, DefaultThreshold] | None] = {}

type Evaluator = RolloutEvaluator | ModelEvaluator


class Evaluation(NamedTuple):
    """A mean return, and whether it reaches the threshold. `reaches_threshold` is false if there is no threshold."""

    mean_return: float
    reaches_threshold: bool


class RolloutEvaluator:
    """Monte Carlo evaluation over ten seeded episodes in `env`, which is used for nothing else.

    Args:
        env: the evaluation env.
        threshold: the return to reach. By default it is the env's `reward_threshold`.
        seed: selects the episodes. Runs differ in it, so that their sampling error shows in intervals over seeds.
        time_limit: the env's time limit, if it is already known.
    """

    warning = None

    def __init__(self, env: Env, threshold: float | None = None, seed: int = 0, time_limit: int | None = None) -> None:
        self.env, self._explicit_threshold, self._seed = env, threshold, seed
        self._horizon = EpisodeHorizon(env, time_limit)

    @cached_property
    def threshold(self) -> float | None:
        """The explicit threshold, or else the env's `reward_threshold` unless a trivial policy reaches that."""
        if self._explicit_threshold is not None:
            return self._explicit_threshold
        threshold: float | None = getattr(self.env.spec, "reward_threshold", None)
        if threshold is None:
            return None
        for policy in make_trivial_policies(self.env.action_space):
            with suppress(Exception):  # An env may refuse actions that no agent takes.
                if _compute_mean_return(self._run_episodes(self.env, policy, seed=0)) >= threshold:
                    return None
        return threshold

    def evaluate_agent(self, agent: Agent) -> Evaluation:
        mean_return = self.compute_return(agent)
        return Evaluation(mean_return, self.threshold is not None and mean_return >= self.threshold)

    def compute_return(self, agent: Agent) -> float:
        return _compute_mean_return(self.run_episodes(agent))

    def compute_library_returns(self, agent: Agent) -> dict[str, float]:
        """Return the keys of a library entry that describe the policy's quality."""
        return {"return": self.compute_return(agent)}

    def compute_regret(self, agent: Agent) -> float:
        return np.nan

    def run_episodes(self, agent: Agent) -> list[Episode]:
        learner = find_greedy_learner(agent)
        policy = MaskedTabularPolicy(learner) if learner is not None and self._has_info_masks else agent
        return self._run_episodes(self.make_masked_env(agent), policy, self._seed)

    def make_masked_env(self, agent: Agent) -> Env:
        """Return the evaluation env, inside a copy of the agent's own mask wrapper if it has one."""
        wrapper = find_mask_wrapper(agent) if PolicyRunner(agent).accepts_action_masks else None
        return self.env if wrapper is None else copy_mask_wrapper(wrapper, self.env)

    @cached_property
    def _has_info_masks(self) -> bool:
        with seed_global_generators(self._seed):
            return "action_mask" in reset_with_seed(self.env, self._seed)[1]

    def _run_episodes(self, env: Env, policy: Policy, seed: int) -> list[Episode]:
        episode_seeds = np.random.default_rng(seed).integers(SEED_LIMIT, size=_EPISODE_COUNT).tolist()
        return [self._horizon.run_episode(env, policy, episode_seed) for episode_seed in episode_seeds]


class ModelEvaluator:
    """Evaluation in the task's model. An agent whose action is not a function of the state is rolled out instead.

    Args:
        env: an env with a model. It is not stepped.
        gamma: the discount of the optimal policy and of the regret.
        threshold: the return to reach. By default, `DefaultThreshold` decides.
        seed: selects the episodes of any rollouts.
        make_env: returns an equal env that may be stepped. By default it copies `env`.

    Raises:
        TruncationError: if the env's truncations are not all at one episode length.
    """

    def __init__(
        self,
        env: Env,
        gamma: float = DEFAULT_GAMMA,
        threshold: float | None = None,
        seed: int = 0,
        make_env: Callable[[], Env] | None = None,
    ) -> None:
        self.env, self._explicit_threshold, self._seed = env, threshold, seed
        self._get_rollout_env = cache(make_env or partial(deepcopy, env))
        self.model, self._default_threshold = _load_model(env, as_mdp(env), gamma, self._get_rollout_env)
        self._cached_masks: tuple[Agent, Array | None] | None = None

    @property
    def threshold(self) -> float:
        return self._default_threshold.min_return if self._explicit_threshold is None else self._explicit_threshold

    @property
    def warning(self) -> str | None:
        return self.model.warning

    def evaluate_agent(self, agent: Agent) -> Evaluation:
        returns = self._make_returns(agent)
        mean_return = returns.estimate_return(self.model.time_limit, self.threshold)
        if self._explicit_threshold is not None:
            return Evaluation(mean_return, mean_return >= self._explicit_threshold)
        return Evaluation(mean_return, self._default_threshold.is_reached(mean_return, returns))

    def compute_return(self, agent: Agent) -> float:
        return self._make_returns(agent).estimate_return(self.model.time_limit, self.threshold)

    def compute_library_returns(self, agent: Agent) -> dict[str, float]:
        """Return the keys of a library entry that describe the policy's quality."""
        compute_return = partial(estimate_return, self.model.mdp, limit=self.model.time_limit)
        policy = self.find_policy_table(agent)
        agent_return = self.compute_return(agent) if policy is None else compute_return(policy)
        return {"return": agent_return, "best_return": compute_return(self.model.solution.policy)}

    def compute_regret(self, agent: Agent) -> float:
        """Return the discounted start value that the policy loses, or NaN if the policy is not a table."""
        policy = self.find_policy_table(agent)
        return np.nan if policy is None else self.model.compute_regret(policy)

    def compute_slowdown(self, agent: Agent, limits: Sequence[float] = ()) -> float:
        """Return `TaskModel.compute_slowdown` of the agent's policy table."""
        return self.model.compute_slowdown(self.compute_policy_table(agent), limits)

    def compute_policy_table(self, agent: Agent) -> Array:
        """Return the result of `find_policy_table`, and raise a TypeError if that is None."""
        if (policy := self.find_policy_table(agent)) is None:
            raise TypeError(f"the action of {type(agent).__name__} is not a function of the state alone")
        return policy

    def find_policy_table(self, agent: Agent) -> Array | None:
        """Return the agent's action index in each state, or None if the state alone does not determine it."""
        mdp = self.model.mdp
        if has_full_map(self.env.observation_space):  # Such an agent plans on the map, within an episode.
            return None
        if (learner := find_greedy_learner(agent)) is not None:
            if (policy := read_policy_table(learner, mdp.action_mask)) is not None:
                return policy
            if mdp.action_mask is not None:
                return tabulate_policy(MaskedTabularPolicy(learner), self.env, mdp, mdp.action_mask)
        elif PolicyRunner(agent).accepts_action_masks:
            if self._cached_masks is None or self._cached_masks[0] is not agent:
                self._cached_masks = agent, self._tabulate_masks(agent)
            masks = self._cached_masks[1]
            return None if masks is None else tabulate_policy(agent, self.env, mdp, masks)
        return tabulate_policy(agent, self.env, mdp, masks=None)

    @cached_property
    def _rollout_evaluator(self) -> RolloutEvaluator:
        return RolloutEvaluator(self._get_rollout_env(), seed=self._seed, time_limit=self.model.time_limit)

    def _tabulate_masks(self, agent: Agent) -> Array | None:
        wrapper = find_mask_wrapper(agent)
        if wrapper is not None and overrides_method(wrapper, "step"):
            return None  # The model does not describe that wrapper's steps.
        return tabulate_action_masks(self._rollout_evaluator.make_masked_env(agent), self.model.mdp)

    def _make_returns(self, agent: Agent) -> PolicyReturns:
        if (policy := self.find_policy_table(agent)) is None:
            return EpisodeReturns(self._rollout_evaluator.run_episodes(agent))
        return TableReturns(self.model, policy)


class TruncationError(ValueError):
    """An env truncates episodes by another rule than a time limit, so its `P` does not give their returns."""


def make_env_and_evaluator(
    task: Task, seed: int, gamma: float = DEFAULT_GAMMA, threshold: float | None = None
) -> tuple[Env, Evaluator]:
    """Return a seeded training env and an evaluator of the same task, even if the env's constructor is random."""

    def make_env() -> Env:
        with seed_global_generators(seed):
            return task.make()

    with seed_global_generators(seed):
        env = task.make()
        reset_with_seed(env, seed)  # An agent may never seed it.
    env.action_space.seed(seed)
    is_indexed = isinstance(env.unwrapped, TabularEnv) or isinstance(env.observation_space, gym.spaces.Discrete)
    if is_indexed and try_get_model(env) is not None:
        with suppress(TruncationError):
            return env, ModelEvaluator(env, gamma, threshold, seed, make_env)
    return env, RolloutEvaluator(make_env(), threshold, seed)


def _load_model(
    env: Env, mdp: TabularMDP, gamma: float, make_env: Callable[[], Env]
) -> tuple[TaskModel, DefaultThreshold]:
    """Reuse the last model if it is of the same task, so that the seeds of a task share one solution."""
    key = mdp.checksum, gamma, get_episode_limit(env), type(env.unwrapped), repr(env.spec)
    if env.spec is None or key not in _model_cache:
        _model_cache.clear()
        time_limit = find_model_time_limit(env, mdp, make_env)
        model = None if time_limit is None else TaskModel(mdp, time_limit, gamma)
        _model_cache[key] = None if model is None else (model, DefaultThreshold(model))
    if (cached := _model_cache[key]) is None:
        raise TruncationError(f"{env} truncates episodes at different lengths, which its P does not describe")
    return cached


def _compute_mean_return(episodes: Sequence[Episode]) -> float:
    return fmean(episode.compute_return() for episode in episodes)
