"""The base class that allocates a learning rule's arrays, and runs the rule in an env."""

from abc import abstractmethod

import numpy as np

from tasklib_agents.base import rule as rules
from tasklib_agents.base.base_agent import BaseAgent
from tasklib_agents.base.constraints import ConstrainedRule, Constraints
from tasklib_agents.base.count_buffer import CountBuffer
from tasklib_agents.base.env_handle import CompilableEnv, EnvHandle
from tasklib_agents.base.loops import LearnerState, run_compiled_loop, run_python_loop
from tasklib_agents.base.source_guidance import SourceGuidance
from tasklib_agents.base.tables import GrowingTables
from tasklib_envs import TabularMDP
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.compiled import explain_allocation_errors
from tasklib_envs.wrappers.recorder import UNREACHABLE_STEP
from tasklib_similarity.data.graph import TransitionGraph, to_transitions
from tasklib_similarity.data.transitions import Transitions

# Steps between checks of the capacity and of Ctrl-C: if no array can fill up, if edges can, and if states can.
_FIXED_SIZE_CHUNK_STEPS, _DENSE_CHUNK_STEPS, _SPARSE_CHUNK_STEPS = 2**18, 2**16, 2**10
_MAX_NEW_STATES_PER_STEP = 2  # the next state, and the start state of a new episode


class RuleTrainer[R: rules.Rule](BaseAgent):
    """Runs a rule in chunks of steps, in the compiled or the Python loop, and enlarges its arrays between chunks.

    Args:
        env: an env with finite observations and Discrete actions.
        env_seed: the seed of the first `reset`.
        random_counter: the initial counter of the rule's random stream.

    Attributes:
        next_revision: the step count at which `revise` is next called.
        spare_edges: additional edge capacity, for a rule that can add several transitions in one step.
        guidance: the source of memory-guided transfer, or None.
    """

    epsilon: float

    def __init__(self, env: Env, env_seed: int, random_counter: int) -> None:
        self.random = np.array([random_counter], np.uint64)
        self.env, self.env_handle = env, EnvHandle(env, env_seed)
        self.encoder, self.n_actions = self.env_handle.encoder, self.env_handle.n_actions
        self.steps, self.next_revision, self.spare_edges = 0, UNREACHABLE_STEP, 0
        self.guidance: SourceGuidance | None = None
        self._count_buffer: CountBuffer | None = None
        self._tables: GrowingTables[R] = GrowingTables(self.encoder.n_rows, self.n_actions, self.random)
        self._tables.allocate(self.new_rule)

    @abstractmethod
    def new_rule(self, n_states: int, n_edges: int) -> R:
        """Allocate an untrained rule. This is called again whenever the arrays must grow.

        Args:
            n_states: the number of states to allocate.
            n_edges: the number of distinct transitions to allocate.

        Returns:
            A `@record` NamedTuple with a `[n_states, n_actions]` field `q`, and the methods `act` and `update`.
        """

    def on_env_reset(self) -> None:
        """Handle a reset at the start of `take_steps`, whose `info` is `env_handle.reset_info`."""

    def revise(self) -> None:
        """Run Python code between steps, when the rule's `update` returns True or `steps` reaches `next_revision`."""

    @property
    def rule(self) -> R:
        """The learning rule. `reserve_capacity` may replace it."""
        return self._tables.rule

    @rule.setter
    def rule(self, rule: R) -> None:
        self._tables.rule = rule

    @property
    def experience(self) -> TransitionGraph:
        """The observed transitions, without the buffered counts. `reserve_capacity` may replace it."""
        return self._tables.experience

    @property
    def start_counts(self) -> Array:
        """The number of episodes that began in each state. `reserve_capacity` may replace it."""
        return self._tables.start_counts

    @property
    def constraints(self) -> Constraints:
        """The action masks and frozen values. `reserve_capacity` may replace them."""
        return self._tables.constraints

    @explain_allocation_errors()
    def take_steps(self, step_count: int) -> None:
        final_step = self.steps + step_count
        compilable_env, is_finished = self.env_handle.find_compilable_env(), False
        if compilable_env is None:
            self._flush_count_buffer()  # or else reading `q` inside `env.step` could reallocate the arrays
        try:
            if self.env_handle.resume_episode():
                self.reserve_capacity()
                self._record_action_mask()
                self.start_counts[self.env_handle.state_index] += 1
                self.on_env_reset()
            while self.steps < final_step:
                is_paused = self._run_chunk(max(min(final_step, self.next_revision) - self.steps, 1), compilable_env)
                self._record_action_mask()
                if is_paused or self.steps >= self.next_revision:
                    self.revise()
            self.enforce_constraints()
            is_finished = True
        finally:
            self.env_handle.save_position(is_finished)
            if not is_finished:
                self.steps = int(self.get_transitions().counts.sum())

    def reserve_capacity(self, state_count: int = 0, edge_count: int = 0) -> None:
        """Enlarge the arrays if necessary.

        Args:
            state_count: the number of additional states, which only a sparse encoder can add.
            edge_count: the number of additional distinct transitions.
        """
        n_states = self.encoder.n_rows + state_count if self.encoder.sparse else self.encoder.n_rows
        self._tables.reserve_capacity(n_states, edge_count + self.spare_edges, self.new_rule)

    def enforce_constraints(self) -> None:
        """Restore the frozen values and lower the masked values. Call this after writing to `rule.q`."""
        self._tables.enforce_constraints()

    def get_transitions(self) -> Transitions:
        """Return the observed transitions.

        Returns:
            Every distinct transition, with its count and its mean reward.
        """
        self._flush_count_buffer()
        return to_transitions(self.experience)

    def _run_chunk(self, max_steps: int, compilable_env: CompilableEnv | None) -> bool:
        """Take up to `max_steps` steps, and return whether the rule requested a call of `revise`."""
        adds_edges = compilable_env is None or bool(rules.list_graphs(self.rule))
        chunk_steps = min(max_steps, _DENSE_CHUNK_STEPS if adds_edges else _FIXED_SIZE_CHUNK_STEPS)
        if self.encoder.sparse:
            chunk_steps = min(chunk_steps, _SPARSE_CHUNK_STEPS)
        if compilable_env is not None and compilable_env.recorder:
            chunk_steps = min(chunk_steps, compilable_env.recorder.poll_checkpoint())
        self.reserve_capacity(_MAX_NEW_STATES_PER_STEP * chunk_steps, chunk_steps if adds_edges else 0)
        if compilable_env is None:
            step_count, is_paused = run_python_loop(self._build_learner(), self.env_handle, chunk_steps)
        else:
            counts = self._get_count_buffer(compilable_env.env.mdp).reserve_counts(chunk_steps)
            learner = self._build_learner()
            step_count, is_paused = run_compiled_loop(learner, self.env_handle, compilable_env, counts, chunk_steps)
        self.steps += step_count
        return is_paused

    def _build_learner(self) -> LearnerState:
        rule: rules.Rule = self.rule
        if self.guidance is not None:
            rule = self.guidance.wrap_rule(rule, self.random, self.epsilon)
        if self._tables.is_constrained:
            rule = ConstrainedRule(rule, rule.q, self.constraints)
        return LearnerState(rule, self.experience, self.start_counts, self.constraints.action_mask)

    def _record_action_mask(self) -> None:
        handle = self.env_handle
        if handle.pending_mask is not None:
            self._tables.enable_masks(self.new_rule)
            handle.record_action_mask(self.constraints.action_mask, handle.state_index, handle.pending_mask)

    def _get_count_buffer(self, mdp: TabularMDP) -> CountBuffer:
        if self._count_buffer is None or not self._count_buffer.has_capacity_for(mdp):
            self._flush_count_buffer()
            self._count_buffer = CountBuffer(mdp)
        return self._count_buffer

    def _flush_count_buffer(self) -> None:
        if self._count_buffer is not None and not self._count_buffer.is_empty:
            self.reserve_capacity(edge_count=self._count_buffer.n_edges)
            self._count_buffer.flush_into(self.experience)
