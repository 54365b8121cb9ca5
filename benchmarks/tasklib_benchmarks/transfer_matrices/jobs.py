"""The job functions of a transfer matrix: training a source, and evaluating it on targets."""

import math
import warnings
import zlib
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache

import gymnasium as gym
import numpy as np

from tasklib_agents import Agent, QLearning, TabularAgent, Transferable, transfer
from tasklib_agents.base.base_agent import unwrap_agent
from tasklib_agents.base.protocols import implements
from tasklib_benchmarks.evaluation.evaluators import Evaluator, ModelEvaluator, make_env_and_evaluator
from tasklib_benchmarks.evaluation.trivial_policies import RandomPolicy
from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.execution.jobs import spawn_seed
from tasklib_benchmarks.execution.state_packing import pack_state
from tasklib_benchmarks.execution.workers import JobOutcome
from tasklib_benchmarks.specs.agent_adapters import BudgetExhausted, as_storable, as_transferable, find_greedy_learner
from tasklib_benchmarks.specs.agents import create_agent, is_library_agent, is_tabular, requires_library
from tasklib_benchmarks.specs.plugins import Plugin
from tasklib_benchmarks.training.libraries import compute_default_steps, derive_training_seed
from tasklib_benchmarks.training.single_task import train_agent
from tasklib_benchmarks.validation.step_budget import require_steps
from tasklib_envs import Recorder, TabularEnv, Task
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.core.seeding import seed_global_generators
from tasklib_envs.evaluation.episodes import run_episodes
from tasklib_envs.evaluation.policy_runner import PolicyRunner
from tasklib_similarity import NoEvidenceWarning, TaskLibrary, distances
from tasklib_similarity.data.state_dicts import DEFAULT_GAMMA, StateDict
from tasklib_similarity.data.task_kind import TaskKind, detect_state_kind
from tasklib_similarity.dynamics.tabular.policy_values import compute_episode_returns

_TARGET_STREAM = 2
_INSPECTION_STEPS = 100


@dataclass(frozen=True)
class SourceTraining:
    """The training of one source. With `keeps_state`, its state dict is returned for the distance measures."""

    task: Task
    agent: Plugin
    steps: int
    root_seed: int
    keeps_state: bool = False

    def run(self) -> tuple[Agent, Env, Evaluator]:
        return train_agent(self.task, self.agent, self.steps, derive_training_seed(self.root_seed, self.task))

    def pack_state(self, learner: Agent) -> dict[str, object]:
        """Return the packed state dict of `learner`, or an empty dict if it is not requested or is unavailable."""
        if not self.keeps_state:
            return {}
        try:
            state = as_storable(learner, self.agent.label).state_dict()
        except TypeError, ValueError:  # The measures are optional.
            return {}
        return pack_state(state)


@dataclass(frozen=True)
class Adaptation:
    """The steps of further learning in each target, and the transfer method of a tabular agent."""

    steps: int
    method: Plugin


def inspect_task(task: Task) -> dict[str, object]:
    """Return the task's "default_steps", and a "table_format" that is equal for tasks that can share policy tables.

    It also takes a few steps, to detect an env that hangs or crashes before any source's job uses it.
    """
    env, evaluator = make_env_and_evaluator(task, 0)
    table_format = None
    if isinstance(evaluator, ModelEvaluator) and isinstance(env.observation_space, gym.spaces.Discrete):
        masks = evaluator.model.mdp.action_mask
        table_format = f"{_describe_interface(env)} {None if masks is None else zlib.crc32(masks.tobytes())}"
    with suppress(Exception):  # An env may refuse actions that the agent never takes.
        run_episodes(env, RandomPolicy(env.action_space), [0], _INSPECTION_STEPS)
    env.close()
    return {"table_format": table_format, "default_steps": compute_default_steps(task)}


def inspect_agent(task: Task, agent: Plugin) -> dict[str, object]:
    """Return whether the untrained agent's policy is a table that is valid in other tasks."""
    env, evaluator = make_env_and_evaluator(task, 0)
    with seed_global_generators(0):
        return {"is_table": _find_shared_table(create_agent(agent, Recorder(env), 0), evaluator) is not None}


def train_policy_table(training: SourceTraining) -> dict[str, object]:
    """Return the trained agent's "policy", which is None if it is not a table that is valid in other tasks."""
    learner, _, evaluator = training.run()
    return {"policy": _find_shared_table(learner, evaluator), **training.pack_state(learner)}


def evaluate_policy_tables(policies: Array, targets: Sequence[Task]) -> dict[str, object]:
    """Return the "returns", as `[n_policies, n_targets]`."""
    columns = []
    for target in targets:
        _, evaluator = make_env_and_evaluator(target, 0)
        assert isinstance(evaluator, ModelEvaluator)
        columns.append(compute_episode_returns(evaluator.model.mdp, policies, evaluator.model.time_limit))
    return {"returns": np.column_stack(columns)}


def train_and_evaluate(training: SourceTraining, targets: Sequence[Task], adaptation: Adaptation) -> dict[str, object]:
    """Train any agent, and return its "returns" on `targets`, with NaN for each of the "failures".

    All sources of one root seed are evaluated with the same seed in a target.
    """
    learner, source_env, _ = training.run()
    get_state = cache(lambda: as_storable(learner, training.agent.label).state_dict())

    def evaluate_on_target(target: Task) -> float:
        seed = derive_target_seed(training.root_seed, target)
        env, evaluator = make_env_and_evaluator(target, seed)
        with closing(env):
            has_same_interface = _describe_interface(env) == _describe_interface(source_env)
            if adaptation.steps == 0 and has_same_interface and not _has_env_specific_rows(learner):
                return _compute_return(learner, evaluator)
            return _compute_transfer_return(get_state(), training.agent, env, evaluator, adaptation, seed)

    returns, failures = np.full(len(targets), np.nan), []
    for index, target in enumerate(targets):
        try:
            returns[index] = evaluate_on_target(target)
        except (Exception, SystemExit) as error:
            outcome = JobOutcome.from_exception(error)
            failures.append({"target": target.name, "error": outcome.error, "traceback": outcome.traceback})
    row = {"returns": returns, "failures": failures, **training.pack_state(learner)}
    if adaptation.steps:
        seed = derive_target_seed(training.root_seed, training.task)
        scratch_learner, _, evaluator = train_agent(training.task, training.agent, adaptation.steps, seed)
        row["scratch"] = _compute_return(scratch_learner, evaluator)
    return row


def evaluate_entry(
    library: FileSet, agent: Plugin, targets: Sequence[Task], adaptation: Adaptation, root_seed: int
) -> dict[str, object]:
    """Return the "returns" on `targets` of the one entry of `library`."""
    (state,), returns = TaskLibrary(library.local_directory).values(), []
    for target in targets:
        seed = derive_target_seed(root_seed, target)
        env, evaluator = make_env_and_evaluator(target, seed)
        with closing(env):
            returns.append(_compute_transfer_return(state, agent, env, evaluator, adaptation, seed))
    return {"returns": np.array(returns)}


def measure_targets(library: FileSet, targets: Sequence[str], measure: Plugin) -> dict[str, object]:
    """Return `[n_targets, n_sources]` "distances". Each target is excluded from its own library, and is NaN there."""
    states = dict(TaskLibrary(library.local_directory))
    table = np.full((len(targets), len(states)), np.nan)
    for row, target in zip(table, targets, strict=True):
        other_states = {name: state for name, state in states.items() if name != target}
        with warnings.catch_warnings(action="ignore", category=NoEvidenceWarning):
            source_distances = distances(states[target], other_states, measure.load(), **measure.params)
        row[[name != target for name in states]] = source_distances
    return {"sources": list(states), "distances": table}


def derive_target_seed(root_seed: int, target: Task) -> int:
    return spawn_seed(root_seed, _TARGET_STREAM, *target.name.encode())


def _find_shared_table(learner: Agent, evaluator: Evaluator) -> Array | None:
    """Return the agent's policy table, or None if it has none or takes masks, which may differ between tasks."""
    if not isinstance(evaluator, ModelEvaluator):
        return None
    if find_greedy_learner(learner) is None and PolicyRunner(learner).accepts_action_masks:
        return None
    return evaluator.find_policy_table(learner)


def _compute_transfer_return(
    source: StateDict, agent: Plugin, env: Env, evaluator: Evaluator, adaptation: Adaptation, seed: int
) -> float:
    """Return the return of a new agent that starts from `source`, after the steps of `adaptation`."""
    recorder = Recorder(env)
    recorder.next_checkpoint, recorder.on_checkpoint = adaptation.steps, _stop_learning
    with seed_global_generators(seed):
        if adaptation.steps == 0 and _is_greedy_on_q(source, agent):
            greedy_agent = QLearning(env, seed, gamma=source.get("gamma", DEFAULT_GAMMA))
            return _compute_return(transfer(greedy_agent, source), evaluator)
        learner = create_agent(agent, recorder, seed, {"source": source})
        if not requires_library(agent):
            as_transferable(learner, agent.label, adaptation.method).transfer([source])
        if adaptation.steps:
            with suppress(BudgetExhausted), require_steps(recorder, adaptation.steps - recorder.steps):
                learner.learn(adaptation.steps)
    return _compute_return(learner, evaluator)


def _stop_learning() -> int:
    raise BudgetExhausted


def _is_greedy_on_q(source: StateDict, agent: Plugin) -> bool:
    """Return whether the policy of `source` is greedy on its action values, so that `QLearning` can follow it."""
    if "q" not in source or "policy" in source:
        return False
    if is_library_agent(agent):
        return detect_state_kind(source) is TaskKind.TABULAR
    return is_tabular(agent) or not implements(agent.load(), Transferable)


def _has_env_specific_rows(learner: Agent) -> bool:
    """Return whether `learner` is tabular with non-Discrete observations, whose row indices depend on its env."""
    learner = unwrap_agent(learner)
    return isinstance(learner, TabularAgent) and not isinstance(learner.env.observation_space, gym.spaces.Discrete)


def _compute_return(learner: Agent, evaluator: Evaluator) -> float:
    if isinstance(evaluator, ModelEvaluator) and (policy := evaluator.find_policy_table(learner)) is not None:
        return float(compute_episode_returns(evaluator.model.mdp, policy[None], evaluator.model.time_limit)[0])
    mean_return = evaluator.compute_return(learner)
    if not math.isfinite(mean_return):
        raise ValueError(f"the mean return is {mean_return}: the env returned a reward that is not finite")
    return mean_return


def _describe_interface(env: Env) -> str:
    """Describe the spaces and features of `env`. A 4 × 5 and a 5 × 4 map have equal spaces, but not features."""
    base_env = env.unwrapped
    features = base_env.mdp.feature_space if isinstance(base_env, TabularEnv) else None
    return repr((env.observation_space, env.action_space, features))
