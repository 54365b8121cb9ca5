"""An ablation of the TPM's inputs in Sticky Room (`tasklib reproduce sticky-hints`)."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypedDict

import gymnasium as gym
import numpy as np

from tasklib_agents import AGENTS, TransitionPredictionModel
from tasklib_benchmarks.evaluation.evaluators import ModelEvaluator
from tasklib_benchmarks.execution.jobs import spawn_seed
from tasklib_benchmarks.experiments.base import Experiment, JobBatch, JobOutputs, build_job_grid, stack_outputs
from tasklib_benchmarks.experiments.baselines import STICKY_ROOM_BASELINES
from tasklib_benchmarks.experiments.context import ExperimentContext
from tasklib_benchmarks.experiments.sticky_room import (
    REGRET_EPISODE_COUNT,
    get_sequence_options,
    list_sequence_seeds,
    measure_regret,
)
from tasklib_benchmarks.reporting.document import Section, Table
from tasklib_benchmarks.reporting.statistics import estimate_mean, estimate_ratio_of_means
from tasklib_envs import Recorder, suite
from tasklib_envs.aliases import Env


class TPMInputs(NamedTuple):
    """The TPM's prior knowledge. The env's `FeatureSpace` declares the position features, and those revealed there."""

    has_earlier_rooms: bool = True
    has_goal: bool = True
    has_feature_space: bool = True


_SWEEPING, _FULL_TPM = "Sweeping, tuned for regret", "TPM, given everything"
_AGENT_INPUTS = {
    _SWEEPING: None,
    _FULL_TPM: TPMInputs(),
    "TPM, without the earlier rooms": TPMInputs(has_earlier_rooms=False),
    "TPM, without the goal": TPMInputs(has_goal=False),
    "TPM, without the goal or the meanings": TPMInputs(has_goal=False, has_feature_space=False),
}


class _OpaqueEnv(gym.Env[Any, Any]):
    """Exposes only a room's spaces, `reset` and `step`, and so hides its `FeatureSpace`."""

    def __init__(self, room: Env) -> None:
        self._room, self.observation_space, self.action_space = room, room.observation_space, room.action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self._room.reset(seed=seed)

    def step(self, action: object) -> Any:
        return self._room.step(action)


class AblationResults(TypedDict):
    regret: dict[str, list[list[float]]]  # by agent, sequence and task


class StickyRoomAblationExperiment(Experiment[AblationResults]):
    def build_jobs(self, context: ExperimentContext, outputs: JobOutputs) -> Iterator[JobBatch]:
        yield build_job_grid(
            "sticky-hints: sequences of six tasks",
            measure_regrets,
            {"agent": list(_AGENT_INPUTS), "seed": list_sequence_seeds(context)},
            **get_sequence_options(context),
        )

    def summarize_results(self, context: ExperimentContext, outputs: JobOutputs) -> AblationResults:
        return {"regret": {agent: stack_outputs(runs)["regret"] for agent, runs in outputs.items()}}

    def build_report(self, results: AblationResults) -> Section:
        return _build_section(results)


def measure_regrets(agent: str, seed: int, size: int, min_steps: int) -> dict[str, list[float]]:
    inputs, model, regrets = _AGENT_INPUTS[agent], TransitionPredictionModel(seed=seed), []
    for task_index, task in enumerate(suite("sticky-room", seed=seed, size=size)):
        room: Any = task.make()
        settings = dict(STICKY_ROOM_BASELINES["regret"])
        if inputs is not None:
            settings = {
                "agent": "tpm",
                "model": model if inputs.has_earlier_rooms else TransitionPredictionModel(seed=seed),
            }
            if not inputs.has_goal:
                room.unwrapped.reset_info = {}
            if not inputs.has_feature_space:
                room = _OpaqueEnv(room)
        env = Recorder(room)
        learner = AGENTS[str(settings.pop("agent"))](env, spawn_seed(seed, task_index), **settings).learn(min_steps)
        regrets.append(measure_regret(learner, env, ModelEvaluator(task.make(), gamma=1.0)))
    return {"regret": regrets}


def _build_section(results: AblationResults) -> Section:
    mean_regrets = {name: np.array(runs)[:, 1:].mean(axis=1) for name, runs in results["regret"].items()}
    rows = []
    for name, regret in mean_regrets.items():
        sweeping_regret, full_tpm_regret = mean_regrets[_SWEEPING], mean_regrets[_FULL_TPM]
        gain = "" if name == _SWEEPING else estimate_ratio_of_means(sweeping_regret, regret).format(".1f")
        loss = "" if name in (_SWEEPING, _FULL_TPM) else estimate_ratio_of_means(regret, full_tpm_regret).format(".1f")
        rows.append([name, str(len(regret)), estimate_mean(regret).format(",.0f"), gain, loss])
    header = ["Agent", "Sequences", "Regret", "× less than sweeping", "× more than with everything"]
    note = (
        f"Regret over {REGRET_EPISODE_COUNT} episodes, as the mean of tasks 2 to 6. Ratios compare the same sequences."
    )
    text = "The TPM is given the earlier rooms' experience, the goal's position, and what the features mean."
    return Section("Sticky Room without hints", text, [Table("Sticky Room without hints", header, rows, note)])
