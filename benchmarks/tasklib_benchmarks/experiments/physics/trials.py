"""The physics experiment's jobs: training a source, ranking the sources on a target, and learning a target."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from tasklib_agents import Agent, LibraryAgent, collect
from tasklib_agents.datasets.network_policy import NetworkPolicy
from tasklib_benchmarks.execution.file_sets import FileSet
from tasklib_benchmarks.experiments.physics.equations import measure_true_return
from tasklib_benchmarks.experiments.physics.optimum import compute_optimal_return
from tasklib_benchmarks.experiments.physics.policy_search import GENERATION_COUNT, search_policy
from tasklib_envs import Task
from tasklib_envs.evaluation.episodes import run_episode
from tasklib_envs.suites.physics import FAMILIES
from tasklib_similarity import NoEvidenceWarning, TaskLibrary, distances, forecast_returns
from tasklib_similarity.data.continuous import BatchPolicy, ContinuousData
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.dynamics.continuous.kernel_model import KernelDynamicsModel
from tasklib_similarity.dynamics.continuous.model import EPISODE_COUNT

PROBE_STEPS = 200
RETURN_TOLERANCE = 0.05  # an agent has converged within this fraction of the best source's return
_QUICK_SB3_STEPS = 200


@dataclass(frozen=True)
class PhysicsScale:
    """The experiment's sizes.

    Attributes:
        checkpoints: the step counts at which an agent is evaluated. Its final return is measured at the last one.
        extra_checkpoints: further step counts, for an agent that has not converged by then.
    """

    source_steps: int = 6000
    ground_truth_episodes: int = 1000
    checkpoint_episodes: int = 100
    final_episodes: int = 400
    checkpoints: tuple[int, ...] = (12, 25, 50, 100, 200, 400, 700, 1000)
    extra_checkpoints: tuple[int, ...] = (1250, 1562, 1952, 2440, 3050)
    other_probe_lengths: tuple[int, ...] = (20, 2000)
    is_quick: bool = False


def train_source(family: str, task: Task, seed: int, scale: PhysicsScale) -> StateDict:
    if family == "mountain-car":
        policy: object = NetworkPolicy(
            search_policy(task, seed, 1 if scale.is_quick else GENERATION_COUNT), task.make()
        )
    else:
        from tasklib_benchmarks.experiments.physics.sb3_recipes import SOURCE_RECIPES

        policy = SOURCE_RECIPES[family].train(task, seed, _QUICK_SB3_STEPS if scale.is_quick else None)
    return collect(task.make(), policy, scale.source_steps, seed)


def measure_true_returns(target: Task, library: FileSet, episodes: int, seed: int) -> dict[str, list[float]]:
    """Measure the return of each source's policy in `target`, in the order of the sources' names."""
    return {"truth": [measure_true_return(target, policy, episodes, seed) for policy in _load_policies(library)]}


def run_ranking_trial(target: Task, library: FileSet, seed: int, scale: PhysicsScale) -> dict[str, Any]:
    """Score the sources by each method, from `PROBE_STEPS` target steps. Higher scores are better.

    The key "other_probes" has the rows of `forecast_returns` by probe length, for `scale.other_probe_lengths`.
    """
    probes = {
        length: collect(target.make(), None, length, seed) for length in (PROBE_STEPS, *scale.other_probe_lengths)
    }
    states, probe = _load_state_dicts(library), probes[PROBE_STEPS]
    with warnings.catch_warnings(action="ignore", category=NoEvidenceWarning):
        tables = {length: forecast_returns(length_probe, states, seed=seed) for length, length_probe in probes.items()}
        forecast_distances = distances(probe, states, "forecast", seed=seed)
    data, policies = ContinuousData(probe), _load_policies(library)
    library_model = KernelDynamicsModel(data, {name: ContinuousData(state) for name, state in states.items()})
    probe_model, rng = KernelDynamicsModel(data, {}), np.random.default_rng(seed)
    starts = library_model.sample_starts(EPISODE_COUNT, rng)  # the probe may contain only one initial state
    scores = {
        "rank": -forecast_distances,
        "forecast_returns": tables[PROBE_STEPS]["mean"].to_numpy(),
        "best-fitting model": -np.array([library_model.source_errors[name] for name in states]),
        "model of the probe alone": probe_model.roll_out_policies(
            policies, starts, probe_model.horizon, rng
        ).returns.mean(axis=1),
        "trying the policies": np.array(
            [_run_partial_episode(target, policy, PROBE_STEPS // len(policies), seed) for policy in policies]
        ),
    }
    return {
        "scores": {method: values.tolist() for method, values in scores.items()},
        "intervals": tables[PROBE_STEPS][["low", "high"]].to_numpy().tolist(),
        "other_probes": {str(length): tables[length].to_numpy().tolist() for length in scale.other_probe_lengths},
    }


def run_learning_trial(
    family: str, target: Task, library: FileSet, best_source_index: int, seed: int, scale: PhysicsScale
) -> dict[str, Any]:
    """Measure `LibraryAgent`'s steps to reach the best source's return. A censored run has None steps.

    The misleading case reverses the target's controls, which does not change the task's difficulty.
    """
    policy, control_parameter = _load_policies(library)[best_source_index], FAMILIES[family].control_parameter
    threshold = measure_true_return(target, policy, scale.checkpoint_episodes, seed)
    threshold -= RETURN_TOLERANCE * abs(threshold)
    reversed_target = replace(
        target, params=target.params | {control_parameter: -target.params.get(control_parameter, 1)}
    )

    def measure_steps_to_threshold(agent: Any, task: Task, checkpoints: tuple[int, ...]) -> int | None:
        for checkpoint in checkpoints:
            if (
                _measure_agent_return(task, agent.learn(checkpoint - agent.steps), scale.checkpoint_episodes, seed)
                >= threshold
            ):
                return checkpoint
        return None

    agent, all_checkpoints = (
        LibraryAgent(target.make(), _load_state_dicts(library), seed),
        scale.checkpoints + scale.extra_checkpoints,
    )
    library_steps = measure_steps_to_threshold(agent, target, scale.checkpoints)
    agent.learn(scale.checkpoints[-1] - agent.steps)
    final_results = {
        "return": _measure_agent_return(target, agent, scale.final_episodes, seed + 1),
        "best_source": measure_true_return(target, policy, scale.final_episodes, seed + 1),
        "method": agent.choices[-1]["method"],
    }
    steps = {
        "library": library_steps or measure_steps_to_threshold(agent, target, scale.extra_checkpoints),
        "empty": measure_steps_to_threshold(LibraryAgent(target.make(), {}, seed), target, all_checkpoints),
        "misleading": measure_steps_to_threshold(
            LibraryAgent(reversed_target.make(), _load_state_dicts(library), seed), reversed_target, all_checkpoints
        ),
    }
    return {"steps": steps, "budget": all_checkpoints[-1], **final_results}


def run_optimum_trial(target: Task, seed: int, scale: PhysicsScale) -> dict[str, float | None]:
    """Compute the optimal return in the final episodes of `run_learning_trial`, or None if it is unknown."""
    return {"optimum": compute_optimal_return(target, scale.final_episodes, seed + 1)}


def run_zoo_trial(family: str, target: Task, seed: int, scale: PhysicsScale) -> dict[str, float]:
    """Train an agent with the zoo's settings, and evaluate it in the final episodes of `run_learning_trial`."""
    from tasklib_benchmarks.experiments.physics.sb3_recipes import ZOO_RECIPES

    model = ZOO_RECIPES[family].train(target, seed, _QUICK_SB3_STEPS // 2 if scale.is_quick else None)
    return {"zoo": _measure_agent_return(target, model, scale.final_episodes, seed + 1)}


def _run_partial_episode(target: Task, policy: BatchPolicy, steps: int, seed: int) -> float:
    """Return the return of the first `steps` steps of the real episode with this `seed`."""
    predictor = SimpleNamespace(predict=lambda observation: policy(observation[None])[0])
    # `cumsum` adds in step order. A compensated sum would change the last digits of stored results.
    return float(run_episode(target.make(), predictor, seed, steps).rewards.cumsum()[-1])


def _measure_agent_return(task: Task, agent: Agent, episodes: int, seed: int) -> float:
    return measure_true_return(
        task, lambda observations: agent.predict(observations, deterministic=True)[0], episodes, seed
    )


@lru_cache(maxsize=1)
def _load_state_dicts(library: FileSet) -> Mapping[str, StateDict]:
    return dict(TaskLibrary(library.local_directory))


def _load_policies(library: FileSet) -> list[BatchPolicy]:
    sources = map(ContinuousData, _load_state_dicts(library).values())
    return [data.build_policy(data, np.random.default_rng(0)) for data in sources]
