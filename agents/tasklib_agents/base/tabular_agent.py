"""The base class of tabular agents: their settings, action values and state dicts."""

from collections.abc import Iterable
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from tasklib_agents.base import rule as rules
from tasklib_agents.base.checkpoint import Checkpoint, copy_arrays
from tasklib_agents.base.experience import (
    build_space_for_sources,
    build_state_space,
    describe_experience,
    describe_space,
    restore_time_limit,
)
from tasklib_agents.base.rule_trainer import RuleTrainer
from tasklib_agents.base.settings import DEFAULT_EPSILON, LearnerSettings, Settings, list_constructor_parameters
from tasklib_agents.base.source_guidance import SourceGuidance
from tasklib_agents.base.undiscounted import CycleFreeTableCache
from tasklib_envs import greedy_policy, validators
from tasklib_envs.arrays import Array
from tasklib_envs.core.policies import find_best_actions
from tasklib_envs.wrappers.recorder import UNREACHABLE_STEP
from tasklib_similarity.data.graph import add_transitions
from tasklib_similarity.data.spaces import StateSpace
from tasklib_similarity.data.state_dicts import StateDict, require_key
from tasklib_similarity.data.tabular import TabularData
from tasklib_similarity.data.task_map import DEFAULT_TASK_MAP, TaskMap
from tasklib_similarity.data.transitions import Transitions

_FROZEN_KEY = "extras.frozen"


class TabularAgent[R: rules.Rule](RuleTrainer[R]):
    """A learner for any Gymnasium env with finite observations and Discrete actions.

    A subclass allocates its rule in `new_rule`. It declares its settings in a `settings_type`, or else names them in
    its constructor and passes them to this one.

    Args:
        env: the training env.
        seed: seeds the env and the agent.
        *common: `gamma`, `epsilon` and `initial_q`, if a subclass passes them by position.
        **settings: the discount factor `gamma` (0.99), the probability `epsilon` of a random action (0.3), the
            initial action value `initial_q` (0), and those of the subclass.

    Attributes:
        steps: the number of env steps taken.
        settings: the validated settings, as a frozen dataclass that is also a mapping.

    Raises:
        TypeError: the spaces of `env` are unsupported, or a setting is unknown.
        ValueError: `seed` is negative, or a setting is out of range.
    """

    settings_type: ClassVar[type[Settings]] = LearnerSettings
    settings: Settings

    def __init__(self, env: gym.Env[Any, Any], seed: int | None = None, *common: float | None, **settings: Any) -> None:
        settings |= zip(LearnerSettings.list_declared_names()[: len(common)], common, strict=True)
        self.settings = self.settings_type.from_keywords(
            settings, self.get_agent_name(), list_constructor_parameters(type(self))
        )
        self.gamma = self.settings.gamma
        self.epsilon = DEFAULT_EPSILON if self.settings.epsilon is None else self.settings.epsilon

        seed_sequence = np.random.SeedSequence(None if seed is None else validators.check_integer("seed", seed, 0))
        env_seed, random_counter, predict_seed = (seed_sequence.generate_state(3, np.uint64) >> np.uint64(1)).tolist()
        self.seed = seed_sequence.entropy
        self._predict_generator = np.random.default_rng(predict_seed)
        self._cycle_free_cache = CycleFreeTableCache()
        super().__init__(env, env_seed, random_counter)

    @classmethod
    def get_agent_name(cls) -> str:
        """Name this class in state dicts and error messages.

        Returns:
            The class name, unless a subclass overrides this method.
        """
        return cls.__name__

    def new_table(self, n_states: int) -> Array:
        """Allocate a Q-table, for `new_rule`.

        Args:
            n_states: the number of rows.

        Returns:
            `[n_states, n_actions]`, filled with `initial_q`.
        """
        return np.full((n_states, self.n_actions), self.settings.get("initial_q") or 0.0)

    @property
    def q(self) -> Array:
        """A view of the `[n_states, n_actions]` action values. At γ = 1, a read-only copy without greedy cycles."""
        if self.gamma < 1:
            return self.rule.q[: self.encoder.n_rows]
        self._flush_count_buffer()
        n_states, rule_models = self.encoder.n_rows, rules.list_graphs(self.rule)
        model = rule_models[0] if rule_models else self.experience
        action_mask = self.constraints.action_mask[:n_states] if self._tables.has_masks else None
        return self._cycle_free_cache.get_table(
            self.rule.q[:n_states], model, self.start_counts[:n_states], action_mask
        )

    @property
    def space(self) -> dict[str, Any]:
        """The state dict's "space": the shape of the state space, and the number of actions."""
        return describe_space(self.encoder, self.n_actions)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, None]:
        """Select an action, as in stable-baselines3. This has no effect on later training.

        Args:
            observation: one observation of the env, or a batch.
            state: ignored, because the policy is not recurrent.
            episode_start: ignored.
            deterministic: whether to select the first greedy action, or an ε-greedy one with random tie-breaking.

        Returns:
            The action or `[batch_size]` actions, and None.

        Raises:
            ValueError: `observation` is not in the env's observation space.
        """
        states = self.encoder.encode_batch(observation)
        values = self.get_action_values(states)
        if deterministic:
            actions = greedy_policy(values)
        else:
            is_random = self._predict_generator.random((len(values), 1)) < self.epsilon
            candidates = find_best_actions(values) | (is_random & self._tables.get_legal_actions(states))
            actions = (self._predict_generator.random(values.shape) + candidates).argmax(axis=1)
        actions = actions + self.env_handle.first_action
        return (actions if self.encoder.is_batch(observation) else actions[0]), None

    def get_action_values(self, states: Array) -> Array:
        """Return the action values that `predict` maximizes.

        Args:
            states: `[batch_size]` state indices, with −1 for a state that a sparse encoder has not indexed.

        Returns:
            `[batch_size, n_actions]`, with zeros for the index −1.
        """
        values = np.zeros((len(states), self.n_actions))
        values[states >= 0] = self.q[states[states >= 0]]
        return values

    def set_q(self, q: Array) -> None:
        """Start from a copy of the action values `q`.

        Args:
            q: `[n_states, n_actions]`.
        """
        self.rule.q[: self.encoder.n_rows] = q
        self.enforce_constraints()

    def freeze_states(self, state_mask: Array, q: Array) -> None:
        """Fix the action values of some states permanently.

        Args:
            state_mask: `[n_states]`, True for the states to fix.
            q: `[n_states, n_actions]`, their values.
        """
        states = np.flatnonzero(state_mask)
        self._tables.freeze_states(states, q[states], self.new_rule)
        self.enforce_constraints()

    def add_prior_transitions(self, transitions: Transitions, weights: Array) -> None:
        """Add a source's transitions to the agent's model.

        Args:
            transitions: the transitions, with their mean rewards.
            weights: `[n_transitions]` pseudo-counts.

        Raises:
            ValueError: the agent is model-free.
        """
        raise ValueError(f"{type(self).__name__} has no model to transfer to: use PrioritizedSweeping or DynaQ")

    def allocate_source_states(self, sources: Iterable[TabularData], mapping: TaskMap = DEFAULT_TASK_MAP) -> StateSpace:
        """Index and allocate the states of `sources`, if the encoder is sparse.

        Args:
            sources: the sources' task data.
            mapping: from the agent's states and actions to the sources'.

        Returns:
            The agent's state space, into which the sources can be mapped.
        """
        space = build_space_for_sources(self.encoder, self.n_actions, sources, mapping)
        if space.is_sparse:
            self.reserve_capacity()
        return space

    def build_task_state(self) -> dict[str, Any]:
        """Copy the action values and the experience.

        Returns:
            A state dict without the settings and the checkpoint, which only resuming needs.
        """
        observed = self.get_transitions()
        q, action_mask, time_limits = self.q.copy(), self.constraints.action_mask, self.env_handle.time_limits
        experience = describe_experience(
            self.env, self.encoder, self.n_actions, observed, self.start_counts, action_mask, time_limits
        )
        return {"q": q, **experience, "gamma": self.gamma}

    def state_dict(self) -> dict[str, Any]:
        task_state = self.build_task_state()
        arrays = copy_arrays(self.rule, with_q=self.gamma == 1)
        state = {
            **task_state,
            "usual_next": TabularData(task_state).modal_next_states,
            "agent": self.get_agent_name(),
            "settings": dict(self.settings),
            "seed": self.seed,
            **Checkpoint(self.env_handle.state_dict(), self.next_revision, self.spare_edges, arrays).state_dict(),
        }
        if self.guidance is not None:
            state |= self.guidance.state_dict()
        if self._tables.has_frozen_states:
            state[_FROZEN_KEY] = self.constraints.is_frozen.copy()
        return state

    @classmethod
    def read_arguments(cls, state: StateDict, overrides: dict[str, Any]) -> dict[str, Any]:
        if "agent" not in state and "model" in state:
            raise ValueError("this is a saved model, not an agent: open it with its own class's load()")
        if require_key(state, "agent") != (name := cls.get_agent_name()):
            raise ValueError(f"this is the state of a {state['agent']}: load it as one, or transfer() it to a {name}")
        return {"seed": require_key(state, "seed"), **require_key(state, "settings"), **overrides}

    def load_state_dict(self, state: StateDict) -> None:
        initial_random = self.random.copy()
        saved, space = TabularData(state), build_state_space(self.encoder, self.n_actions)
        if not space.equals(saved.space):
            raise ValueError(
                f"the state spaces differ: the env has {space}, and the saved agent {saved.space}. "
                "To start a new agent from it, use transfer()"
            )
        self.restore_state(DEFAULT_TASK_MAP.map_source(self.allocate_source_states([saved]), saved).state)
        if self.seed != state["seed"]:
            self.random[:] = initial_random
        elif self.can_resume_exactly(state):
            self.env_handle.load_state_dict(state["episode"])

    def can_resume_exactly(self, state: StateDict) -> bool:
        """Check the checkpoint of a state dict.

        Args:
            state: the result of `state_dict`, possibly from another release.

        Returns:
            Whether the checkpoint has the current version, and every array that this agent's rule requires.
        """
        return Checkpoint.is_compatible(state, self.rule)

    def restore_state(self, state: StateDict) -> None:
        """Load the values, transitions, start counts and masks, and the checkpoint if it is compatible.

        Args:
            state: a saved state dict that has been mapped to this agent's state indices.

        Raises:
            ValueError: an array of the checkpoint has the wrong shape, or an index that is out of bounds.
        """
        saved, n_states = TabularData(state), self.encoder.n_rows
        observed = saved.transitions
        checkpoint = Checkpoint.from_state_dict(state) if self.can_resume_exactly(state) else None
        self.reserve_capacity(edge_count=max(len(observed.counts), checkpoint.n_edges if checkpoint else 0))
        if saved.action_mask is not None:
            self._tables.enable_masks(self.new_rule)
            self.constraints.action_mask[:n_states] = saved.action_mask
        add_transitions(self.experience, observed)
        self.start_counts[:n_states], self.steps = require_key(state, "starts"), int(observed.counts.sum())
        if checkpoint is not None:
            checkpoint.restore_rule(self.rule)
            self.next_revision, self.spare_edges = checkpoint.next_revision, checkpoint.spare_edges
        else:
            self.rebuild_rule(saved.q, observed)
        restore_time_limit(self.env_handle.time_limits, state)
        self.guidance = SourceGuidance.from_state_dict(state)
        if _FROZEN_KEY in state:
            self.freeze_states(np.asarray(state[_FROZEN_KEY])[:n_states], self.rule.q.copy())

    def rebuild_rule(self, q: Array, observed: Transitions, /) -> None:
        """Initialize an untrained rule from a state dict that has no compatible checkpoint.

        Args:
            q: `[n_states, n_actions]`, the saved action values.
            observed: the saved transitions, from which a subclass rebuilds its counts or its model.
        """
        self.rule.q[: len(q)] = q
        if self.next_revision != UNREACHABLE_STEP:
            self.next_revision = self.steps
