"""The TPM without prior knowledge of the task: Gymnasium's Taxi, observed as its four decoded features."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tasklib_agents import AGENTS, Agent
from tasklib_benchmarks.evaluation.evaluators import ModelEvaluator
from tasklib_benchmarks.evaluation.metrics import measure_steps_to_stay_within
from tasklib_benchmarks.experiments.base import Experiment, JobBatch, JobOutputs, build_job_grid, stack_outputs
from tasklib_benchmarks.experiments.context import ExperimentContext
from tasklib_benchmarks.reporting.document import Section, Table
from tasklib_benchmarks.reporting.statistics import estimate_median, estimate_ratio_of_medians
from tasklib_envs import Recorder
from tasklib_envs.aliases import Env

_TAXI_ID = next(name for name in gym.registry if name.startswith("Taxi-"))
_FEATURE_SIZES = [5, 5, 5, 4]  # row, column, passenger and destination
_RETURN_TOLERANCE, _MIN_STEPS, _MAX_STEPS = 0.1, 1500, 30_000
_AGENT_LABELS = {"prioritized-sweeping": "Sweeping", "tpm": "TPMAgent"}


class TaxiVariant(NamedTuple):
    has_masks: bool
    is_rainy: bool = False


VARIANTS = {
    "With its action masks": TaxiVariant(has_masks=True),
    "Without masks": TaxiVariant(has_masks=False),
    "With masks, in the rain": TaxiVariant(has_masks=True, is_rainy=True),
}

type TaxiResults = dict[str, dict[str, dict[str, list[float]]]]  # by variant, agent, "steps" or "censored", and seed


class DecodedTaxi(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, variant: TaxiVariant) -> None:
        super().__init__(gym.make(_TAXI_ID, is_rainy=variant.is_rainy))
        self.observation_space, self.has_masks = gym.spaces.MultiDiscrete(_FEATURE_SIZES), variant.has_masks
        self.features = (
            np.indices(_FEATURE_SIZES).reshape(len(_FEATURE_SIZES), -1).T
        )  # in the order of Taxi's state indices

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        state, info = self.env.reset(seed=seed, options=options)
        return self.features[state], info if self.has_masks else {}

    def step(self, action: Any) -> Any:
        state, reward, terminated, truncated, info = self.env.step(action)
        return self.features[state], reward, terminated, truncated, info if self.has_masks else {}


class DecodedTaxiExperiment(Experiment[TaxiResults]):
    def build_jobs(self, context: ExperimentContext, outputs: JobOutputs) -> Iterator[JobBatch]:
        variants = context.truncate_if_quick(list(VARIANTS), 1)
        seeds = context.spawn_seeds("decoded taxi", context.scale.seed_count)
        yield build_job_grid(
            "taxi: decoded features",
            measure_learning_steps,
            {"variant": variants, "agent": list(_AGENT_LABELS), "seed": seeds},
        )

    def summarize_results(self, context: ExperimentContext, outputs: JobOutputs) -> TaxiResults:
        return {
            variant: {agent: stack_outputs(runs, ("steps", "censored")) for agent, runs in runs_by_agent.items()}
            for variant, runs_by_agent in outputs.items()
        }

    def build_report(self, results: TaxiResults) -> Section:
        return _build_section(results)


def measure_learning_steps(variant: str, agent: str, seed: int) -> dict[str, float]:
    taxi = DecodedTaxi(VARIANTS[variant])
    index_env: Env = gym.make(_TAXI_ID, is_rainy=VARIANTS[variant].is_rainy)
    env, model = Recorder(taxi), ModelEvaluator(index_env).model

    def compute_relative_regret(learner: Agent) -> float:
        policy, _ = learner.predict(taxi.features, deterministic=True)
        return 1 - model.compute_statistics(policy).total_reward / model.optimum.total_reward

    (cost,) = measure_steps_to_stay_within(
        AGENTS[agent](env, seed), env, compute_relative_regret, [_RETURN_TOLERANCE], _MIN_STEPS, _MAX_STEPS
    )
    return {"steps": cost.value, "censored": cost.censored}


def _build_section(results: TaxiResults) -> Section:
    rows = []
    for variant, runs in results.items():
        steps = [runs[agent]["steps"] for agent in _AGENT_LABELS]
        censored = " and ".join(f"{sum(runs[agent]['censored']):.0f}" for agent in _AGENT_LABELS)
        medians = [estimate_median(agent_steps).format(",.0f") for agent_steps in steps]
        rows.append([variant, *medians, estimate_ratio_of_medians(steps[0], steps[1]).format(".1f"), censored])
    header = ["Taxi", *_AGENT_LABELS.values(), "× fewer", "Censored"]
    note = f"Medians with 95% intervals. A censored run counts as {_MAX_STEPS:,} steps."
    text = (
        f"Steps until the greedy policy's mean return, over all starts, stays within {_RETURN_TOLERANCE:.0%} of the "
        "optimum. Both agents start from scratch, with default settings. "
        "Neither is told the goal or what the features mean."
    )
    return Section("Taxi from its four features", text, [Table("Taxi from its four features", header, rows, note)])
