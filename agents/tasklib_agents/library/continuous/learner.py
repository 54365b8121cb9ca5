"""The learner that follows a source's policy or a planned one, on a task with float Box observations."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tasklib_agents.base.experience import restore_time_limit
from tasklib_agents.datasets.network_policy import clone_policy
from tasklib_agents.datasets.step_log import StepLog, to_env_actions
from tasklib_agents.library.continuous.candidate import (
    PolicyCandidate,
    describe_candidate_choice,
    select_initial_candidate,
)
from tasklib_agents.library.continuous.policy_selector import PolicySelector
from tasklib_agents.library.continuous.proposal import ContinuousPlanner, PlanningSetup, propose_candidate
from tasklib_agents.library.learner import AGENT_NAME, LibraryLearner, describe_skipped_sources
from tasklib_agents.library.reference import LibraryReference, reopen_library, require_repeated_arguments
from tasklib_agents.model_based.choices import Choice, record_choice
from tasklib_agents.planners.base import Planner
from tasklib_envs import validators
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.core.seeding import SEED_LIMIT, reset_with_seed
from tasklib_envs.evaluation.episodes import Episode
from tasklib_similarity import TaskMap
from tasklib_similarity.data.continuous import ContinuousData
from tasklib_similarity.data.horizons import TimeLimitEvidence, list_possible_horizons
from tasklib_similarity.data.spaces import read_state_space
from tasklib_similarity.data.state_dicts import DEFAULT_GAMMA, StateDict, describe_space
from tasklib_similarity.data.task_kind import TaskKind
from tasklib_similarity.data.task_map import as_task_map
from tasklib_similarity.dynamics.base import DynamicsPrior
from tasklib_similarity.dynamics.registry import resolve_prior
from tasklib_similarity.sources import open_unmapped_sources

_FIRST_REPLANNING_STEPS = (12, 25, 50, 100, 200, 400, 700, 1000)  # in steps
_REPLANNING_GROWTH = 1.25  # the ratio of consecutive replanning steps after those
_CLONING_SAMPLE_SIZE = 4000


@dataclass
class _RunningEpisode:
    """The episode in progress.

    Attributes:
        evaluated_candidate: the candidate that acts without exploration throughout the episode, or None.
        sources: the names of the sources that have acted, with None for the agent's own policy.
    """

    start: Array
    observation: Array
    evaluated_candidate: PolicyCandidate | None
    rewards: list[float] = field(default_factory=list)
    sources: set[str | None] = field(default_factory=set)
    has_explored: bool = False


class ContinuousLibraryLearner(LibraryLearner):
    """Follows the source with the highest return in a dynamics model, or a planned policy if that is higher.

    The default planner is value iteration on a task of few dimensions, and policy search on any other. The model is
    refitted at geometrically spaced steps. If no source fits, it is fitted to the agent's own steps, and the agent
    explores with a novelty bonus. If the model fails validation, or real episodes contradict it, the agent evaluates
    the policies in the env, and follows the one with the highest real return.

    Args:
        planner: replaces the default planner.
        gamma: the discount factor for planning, below 1.
        epsilon: the probability of a random action in `learn`, which gives the model data on all actions.
    """

    def __init__(
        self,
        env: Env,
        library: Mapping[str, StateDict],
        seed: int | None = None,
        *,
        mapping: TaskMap | None = None,
        prior: DynamicsPrior[Any] | None = None,
        planner: ContinuousPlanner | None = None,
        gamma: float = DEFAULT_GAMMA,
        epsilon: float = 0.05,
    ) -> None:
        self.env = env
        self._log = StepLog(env)
        self.library = library
        self.seed = None if seed is None else validators.check_integer("seed", seed, 0)
        self.gamma = validators.check_probability("gamma", gamma)
        self.epsilon = validators.check_probability("epsilon", epsilon)
        if self.gamma == 1:
            raise ValueError(f"gamma must be below 1 on a continuous task, not {gamma}")
        if not isinstance(planner, Planner | None):
            raise TypeError(f"planner must be an instance of a Planner subclass, not {planner!r}")
        self._setup = PlanningSetup(resolve_prior(prior, TaskKind.CONTINUOUS), planner, self.gamma)
        self._code_flags = {f"has_{name}": True for name, value in (("prior", prior), ("planner", planner)) if value}
        space = read_state_space(self._log.spaces.state_dict())
        opened_sources = dict(open_unmapped_sources(self.library, ContinuousData, space, as_task_map(mapping)))
        self.sources = {name: source for name, source in opened_sources.items() if not isinstance(source, str)}
        self._library_reference = LibraryReference(self.library)
        self._library_reference.record_entries(self.sources)
        self._skipped_sources = {name: reason for name, reason in opened_sources.items() if isinstance(reason, str)}
        self._rng, self._planning_rng = np.random.default_rng(self.seed).spawn(2)
        self._candidate: PolicyCandidate = select_initial_candidate(self._log.spaces, self.sources)
        self._selector = PolicySelector(self._log.spaces, self.sources, self._candidate, self.epsilon)
        self._episode: _RunningEpisode | None = None
        self.choices: list[Choice] = [self._candidate.to_choice(0)]
        self._env_seed: int | None = int(self._rng.integers(SEED_LIMIT))

    @property
    def steps(self) -> int:  # type: ignore[override]
        return self._log.n_steps

    @property
    def followed_source(self) -> str | None:
        return self._candidate.source

    def has_usable_source(self) -> bool:
        return bool(self.sources)

    def predict(
        self, observation: Any, state: object = None, episode_start: object = None, deterministic: bool = False
    ) -> tuple[Any, None]:
        """Return the greedy action for one observation or a batch. Only `learn` explores."""
        shape, states = self.env.observation_space.shape or (), np.asarray(observation, float)
        if shape not in (states.shape, states.shape[1:]) or not np.isfinite(states).all():
            raise ValueError(f"the observation {observation} is not in the env's space, {self.env.observation_space}")
        actions = self._candidate.policy(states.reshape(-1, len(self._log.spaces.observation_low)))
        actions = to_env_actions(self.env.action_space, actions)
        return actions[0] if states.shape == shape else actions, None

    def explain(self) -> str:
        """Describe the skipped sources, and each change of method with its step and its reason."""
        return "\n".join(
            [*describe_skipped_sources(self._skipped_sources), *map(describe_candidate_choice, self.choices)]
        )

    def state_dict(self) -> dict[str, Any]:
        """Return the steps and the policy. A planned policy is stored as a network fitted to its actions."""
        library_data = self._library_reference.describe(self.sources) | {"choices": copy.deepcopy(self.choices)}
        library_data |= {
            "real_returns": self._selector.rollout_statistics.state_dict(),
            "refutation": self._selector.refutation,
        }
        library_data |= self._code_flags
        settings = {"seed": self.seed, "gamma": self.gamma, "epsilon": self.epsilon}
        return self._log.state_dict() | self._describe_policy() | settings | {"library": library_data}

    @classmethod
    def read_arguments(cls, state: StateDict, overrides: dict[str, Any]) -> dict[str, Any]:
        if "library" not in state:
            raise ValueError(f"the state dict is not that of a {AGENT_NAME} on a continuous task")
        library_data = state["library"]
        arguments = {key: state[key] for key in ("seed", "gamma", "epsilon")} | overrides
        if arguments.get("library") is None:
            arguments["library"] = (
                {} if library_data["is_empty"] else reopen_library(library_data, library_data["choices"][-1]["sources"])
            )
        require_repeated_arguments(library_data, arguments)
        return arguments

    def load_state_dict(self, state: StateDict) -> None:
        """Plan again from the saved steps, and continue from a new episode."""
        library_data, data = state["library"], ContinuousData(state)
        if (space := self._log.spaces.description) != state["space"]:
            raise ValueError(
                f"the state spaces differ: {describe_space(space)} against {describe_space(state['space'])}"
            )
        self._log.restore(data.steps, data.starts, state["steps"])
        restore_time_limit(self._log.time_limits, state)
        self.choices = copy.deepcopy(library_data["choices"])
        self._env_seed = int(np.random.default_rng([self._env_seed or 0, self.steps]).integers(SEED_LIMIT))
        self._selector.rollout_statistics.restore_returns(library_data.get("real_returns", {}))
        self._selector.refutation = library_data.get("refutation")
        self._update_proposal()

    def take_steps(self, step_count: int) -> None:
        for _ in range(step_count):
            replanning_step = _compute_next_replanning_step(self.steps)
            self._take_step()
            if self.steps == replanning_step:
                self._update_proposal()

    def _take_step(self) -> None:
        episode, self._episode = self._episode or self._start_episode(), None  # if the step raises, it is abandoned
        candidate = episode.evaluated_candidate or self._selector.proposal
        if candidate.behavior_policy is None or (
            episode.evaluated_candidate is None and self._rng.random() < self.epsilon
        ):
            actions = self._log.spaces.sample_actions(1, self._rng)
        else:
            actions = candidate.behavior_policy(episode.observation[None])
        observation, reward, terminated, truncated, _ = self._log.step(
            to_env_actions(self.env.action_space, actions)[0]
        )
        episode.observation = np.array(observation, float).ravel()
        episode.rewards.append(float(reward))
        episode.sources.add(candidate.source)
        episode.has_explored |= candidate.behavior_policy is not candidate.policy
        if episode.evaluated_candidate is not None:  # a task with no time limit is evaluated over the default horizon
            limits = TimeLimitEvidence(self._log.time_limits.limit)
            truncated |= (
                len(episode.rewards)
                >= list_possible_horizons(limits, (source.time_limit for source in self.sources.values()))[-1]
            )
        if not (terminated or truncated):
            self._episode = episode
        elif len(episode.sources) == 1 and not episode.has_explored:
            completed_episode = Episode(np.array(episode.rewards), bool(terminated), not terminated)
            self._selector.add_episode(
                candidate, episode.start, completed_episode, episode.evaluated_candidate is not None
            )
            self._update_candidate()

    def _start_episode(self) -> _RunningEpisode:
        observation, _ = self._log.reset() if self._env_seed is None else reset_with_seed(self._log, self._env_seed)
        start, self._env_seed = np.array(observation, float).ravel(), None
        return _RunningEpisode(start, start, self._selector.select_candidate_to_evaluate(self.steps))

    def _update_proposal(self) -> None:
        target, selector = ContinuousData(self._log.state_dict()), self._selector
        proposal = propose_candidate(selector.proposal, target, self.sources, self._setup, self._planning_rng)
        selector.accept_proposal(proposal, self.steps)
        if (
            selector.failure
            and self._episode
            and not self._episode.evaluated_candidate
            and selector.select_candidate_to_evaluate(self.steps)
        ):
            self._episode = None  # the rest of this episode would evaluate no single policy
        self._update_candidate()

    def _update_candidate(self) -> None:
        self._candidate = self._selector.select_best_candidate()
        record_choice(self.choices, self._candidate.to_choice(self.steps))

    def _describe_policy(self) -> dict[str, Any]:
        candidate = self._candidate
        if candidate.source is not None and (network := self.sources[candidate.source].policy) is not None:
            return network.state_dict() | {"policy_origin": "weights"}
        if candidate.model is None:
            return {}
        states = candidate.sample_typical_states(_CLONING_SAMPLE_SIZE)
        return clone_policy(self._log.spaces, states, candidate.policy(states))


def _compute_next_replanning_step(steps: int) -> int:
    replanning_step = next((step for step in _FIRST_REPLANNING_STEPS if step > steps), _FIRST_REPLANNING_STEPS[-1])
    while replanning_step <= steps:
        replanning_step = round(_REPLANNING_GROWTH * replanning_step)
    return replanning_step
