"""The MiniGrid experiment's jobs. Evaluation episodes do not update an agent, and their steps are not counted."""

from typing import TypedDict

import numpy as np

from tasklib_agents import ObjectAgent, ObjectModel
from tasklib_benchmarks.execution.jobs import spawn_seed
from tasklib_benchmarks.experiments.objects.boards import PushingEnv, SlidingEnv
from tasklib_benchmarks.experiments.objects.minigrid_tasks import CHECKPOINTS, SOURCE_STEPS, SOURCE_TASK, MiniGridScale
from tasklib_benchmarks.experiments.objects.rollouts import (
    get_minigrid_names,
    make_minigrid,
    measure_success_rate,
    reaches_success_threshold,
)
from tasklib_envs import Recorder
from tasklib_envs.core.seeding import SEED_LIMIT

BOARDS = {"Pushing": PushingEnv, "Sliding": SlidingEnv}
FROM_SCRATCH, AFTER_SOURCE, AFTER_OTHERS = "alone", "after_source", "after_others"


class TransferRuns(TypedDict):
    """One seed's results, by task.

    Attributes:
        steps: by initialization, the first checkpoint that reached the success threshold, or None.
        success: the success rate after the target's training steps.
        source_steps: the total training steps of the model that is pooled from the other families.
        matrix: the zero-shot success rate by source and target. Empty beyond `matrix_seed_count` seeds.
        rules: the rules learned in the source task and then in the last target.
    """

    steps: dict[str, dict[str, int | None]]
    success: dict[str, float]
    source_steps: dict[str, int]
    matrix: dict[str, dict[str, float]]
    rules: str


class TaskOutcome(TypedDict):
    success: float
    explanation: str


class LearningCurve(TypedDict):
    """Each training episode's final step and return, and the success rate after `steps` steps."""

    episodes: list[tuple[int, float]]
    steps: int
    success: float


class MiniGridResults(TypedDict):
    """The experiment's stored results. Each list has one entry per seed."""

    is_quick: bool
    transfers: list[TransferRuns]
    further: dict[str, list[TaskOutcome]]
    boards: dict[str, list[TaskOutcome]]
    curves: dict[str, list[LearningCurve]]
    ppo_curves: dict[str, list[LearningCurve]]


def _create_agent(name: str, seed: int, model: ObjectModel | None = None) -> ObjectAgent:
    return ObjectAgent(make_minigrid(name), spawn_seed(seed, *name.encode()), model=model)


def _measure_steps_to_threshold(agent: ObjectAgent, name: str, seed: int, scale: MiniGridScale) -> int | None:
    evaluation_env = make_minigrid(name)
    for steps in CHECKPOINTS:
        if reaches_success_threshold(agent.learn(steps - agent.steps), evaluation_env, scale.layout_count, seed):
            return steps
    return None


def run_transfers(seed: int, scale: MiniGridScale, has_matrix: bool) -> TransferRuns:
    source = _create_agent(SOURCE_TASK, seed).learn(SOURCE_STEPS)
    success = {SOURCE_TASK: measure_success_rate(source, make_minigrid(SOURCE_TASK), scale.layout_count, seed)}
    models = {name: _create_agent(name, seed).learn(scale.family_steps).model for name in scale.targets}
    steps = {
        SOURCE_TASK: {
            FROM_SCRATCH: _measure_steps_to_threshold(_create_agent(SOURCE_TASK, seed), SOURCE_TASK, seed, scale)
        }
    }
    source_steps = {}
    for name, target in scale.targets.items():
        pooled_model = ObjectModel()
        for source_name, model in models.items():
            if scale.targets[source_name].family != target.family:
                pooled_model.update(model.state_dict())
        source_steps[name] = pooled_model.steps
        initial_models = {FROM_SCRATCH: ObjectModel(), AFTER_SOURCE: source.model.copy(), AFTER_OTHERS: pooled_model}
        steps[name] = {
            initialization: _measure_steps_to_threshold(_create_agent(name, seed, model), name, seed, scale)
            for initialization, model in initial_models.items()
        }
        agent = _create_agent(name, seed, source.model.copy()).learn(target.steps)
        success[name] = measure_success_rate(agent, make_minigrid(name), scale.layout_count, seed)
    matrix = _compute_transfer_matrix(models, seed, scale.matrix_layout_count) if has_matrix else {}
    rules = agent.model.describe(get_minigrid_names())
    return {"steps": steps, "success": success, "source_steps": source_steps, "matrix": matrix, "rules": rules}


def _compute_transfer_matrix(
    models: dict[str, ObjectModel], seed: int, layout_count: int
) -> dict[str, dict[str, float]]:
    return {
        source: {
            name: measure_success_rate(_create_agent(name, seed, model), make_minigrid(name), layout_count, seed)
            for name in models
        }
        for source, model in models.items()
    }


def run_extra_task(name: str, seed: int, scale: MiniGridScale) -> TaskOutcome:
    model = _create_agent(SOURCE_TASK, seed).learn(SOURCE_STEPS).model
    agent = _create_agent(name, seed, model).learn(scale.family_steps)
    success = measure_success_rate(agent, make_minigrid(name), scale.extra_layout_count, seed)
    return {"success": success, "explanation": agent.explain(get_minigrid_names())}


def run_board_task(name: str, seed: int, scale: MiniGridScale) -> TaskOutcome:
    training_env, evaluation_env = (BOARDS[name](side) for side in scale.board_sides)
    model = ObjectAgent(training_env, seed).learn(scale.board_steps).model
    success = measure_success_rate(ObjectAgent(evaluation_env, model=model), evaluation_env, scale.layout_count, seed)
    return {"success": success, "explanation": str(model)}


def record_learning_curve(name: str, seed: int, scale: MiniGridScale) -> LearningCurve:
    env = Recorder(make_minigrid(name))
    agent = ObjectAgent(env, seed).learn(scale.curve_steps)
    end_steps, returns = env.episodes["step"].tolist(), np.diff(env.episodes["reward"], prepend=0).tolist()
    success = measure_success_rate(agent, make_minigrid(name), scale.layout_count, seed)
    return {"episodes": list(zip(end_steps, returns, strict=True)), "steps": env.steps, "success": success}


def record_ppo_curve(name: str, seed: int, scale: MiniGridScale) -> LearningCurve:
    from tasklib_benchmarks.experiments.objects.zoo_ppo import ZooPPO

    agent = ZooPPO(name, seed % SEED_LIMIT).learn(scale.ppo_steps)
    success = measure_success_rate(agent, make_minigrid(name), scale.layout_count, seed)
    return {"episodes": agent.list_episodes(), "steps": scale.ppo_steps, "success": success}
