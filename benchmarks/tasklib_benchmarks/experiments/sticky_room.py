"""Mahmud and Ray's experiment: six Sticky Rooms in sequence, with and without the transition prediction model."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from tasklib_agents import AGENTS, Agent, TransitionPredictionModel
from tasklib_benchmarks.evaluation.evaluators import ModelEvaluator
from tasklib_benchmarks.evaluation.metrics import measure_steps_to_converge
from tasklib_benchmarks.execution.jobs import spawn_seed
from tasklib_benchmarks.experiments.base import Experiment, JobBatch, JobOutputs, build_job_grid, stack_outputs
from tasklib_benchmarks.experiments.baselines import STICKY_ROOM_BASELINES, AgentSettings
from tasklib_benchmarks.experiments.context import ExperimentContext
from tasklib_benchmarks.reporting.document import PAGE_WIDTH, Plot, Section, Table
from tasklib_benchmarks.reporting.statistics import estimate_interquartile_mean, estimate_mean, estimate_ratio_of_means
from tasklib_envs import Recorder, suite
from tasklib_envs.arrays import Array
from tasklib_envs.environments.chemistry import N_CHEMICALS, N_VALUES, Chemistry
from tasklib_envs.environments.sticky_room import N_MOVES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TPM, _ORACLE_GROUPS, _CHANGING_CHEMISTRY = "Sweeping + TPM", "Oracle groups", "TPM, chemistry changing"
_BASELINE_LABELS = {"converged": "Sweeping, tuned to converge", "regret": "Sweeping, tuned for regret"}
REGRET_EPISODE_COUNT, _MAX_SLOWDOWN, _MAX_STEPS = 100, 1.05, 300_000
_TRAINING_CHUNK_STEPS = 1000
_NEUTRALIZING_EFFECT = ("keep", "keep", "zero", "zero")  # the correct chemical's effect on x, y, c1 and c2
_PLOT_OFFSET = 0.04  # along x between agents, so that their error bars do not overlap
_METRIC_LABELS = {
    "converged": "steps until within 5% of optimal",
    "regret": f"regret over {REGRET_EPISODE_COUNT} episodes",
}

type StickyRoomRuns = dict[str, dict[str, list[list[float]]]]  # by agent, metric, sequence and task


class StickyRoomResults(TypedDict):
    size: int
    seeds: list[int]
    runs: StickyRoomRuns
    accuracy: list[float]  # by sequence
    chemicals: list[list[int]]  # the first sequence's predicted chemical for each adhesive


class StickyRoomExperiment(Experiment[StickyRoomResults]):
    def build_jobs(self, context: ExperimentContext, outputs: JobOutputs) -> Iterator[JobBatch]:
        agents: dict[str, dict[str, object]] = {
            _BASELINE_LABELS[metric]: {"agent": settings} for metric, settings in STICKY_ROOM_BASELINES.items()
        }
        agents |= {label: {"agent": label} for label in (_TPM, _ORACLE_GROUPS, _CHANGING_CHEMISTRY)}
        yield build_job_grid(
            "sticky-room: sequences of six tasks",
            run_sequence,
            {"agent": agents, "seed": list_sequence_seeds(context)},
            **get_sequence_options(context),
        )

    def summarize_results(self, context: ExperimentContext, outputs: JobOutputs) -> StickyRoomResults:
        tpm_columns = stack_outputs(outputs[_TPM])
        return {
            "size": get_sequence_options(context)["size"],
            "seeds": list_sequence_seeds(context),
            "runs": {agent: stack_outputs(runs, (*_METRIC_LABELS, "censored")) for agent, runs in outputs.items()},
            "accuracy": tpm_columns["accuracy"],
            "chemicals": tpm_columns["chemicals"][0],
        }

    def build_report(self, results: StickyRoomResults) -> Section:
        return _build_section(results)


class SequenceOptions(TypedDict):
    """The rooms' width and height, and the minimum training steps in each room."""

    size: int
    min_steps: int


def get_sequence_options(context: ExperimentContext) -> SequenceOptions:
    return {"size": 8, "min_steps": 3000} if context.quick else {"size": 16, "min_steps": 20_000}


def list_sequence_seeds(context: ExperimentContext) -> list[int]:
    return context.spawn_seeds("sequences", 1 if context.quick else context.scale.seed_count)


def measure_regret(learner: Agent, env: Recorder, score: ModelEvaluator) -> float:
    """Return the steps beyond the optimal expectation in the first `REGRET_EPISODE_COUNT` episodes.

    `learner` continues training until `env` has recorded that many.
    """
    while len(env.episodes) < REGRET_EPISODE_COUNT:
        learner.learn(_TRAINING_CHUNK_STEPS)
    return float(env.episodes["step"][REGRET_EPISODE_COUNT - 1] - REGRET_EPISODE_COUNT * score.model.optimum.length)


def run_sequence(agent: str | AgentSettings, seed: int, size: int, min_steps: int) -> Mapping[str, object]:
    """Train on six rooms in order. `agent` is the label of a TPM variant, or a baseline's settings."""
    chemistry = Chemistry(seed)

    def get_true_groups(features: Array) -> Array:
        _x, _y, c1, c2 = features.T
        is_stuck = (c1 != 0) | (c2 != 0)
        return np.where(is_stuck, chemistry.get_group(c1, c2), -1)

    model = TransitionPredictionModel(groups=get_true_groups if agent == _ORACLE_GROUPS else None, seed=seed)
    settings: AgentSettings = dict(agent) if isinstance(agent, dict) else {"agent": "tpm", "model": model}
    factory = partial(AGENTS[settings.pop("agent")], **settings)
    result: dict[str, list[float]] = {"converged": [], "censored": [], "regret": []}
    for task_index, task in enumerate(
        suite("sticky-room", seed=seed, size=size, same_chemistry=agent != _CHANGING_CHEMISTRY)
    ):
        env, score = Recorder(task.make()), ModelEvaluator(task.make(), gamma=1.0)
        learner = factory(env, spawn_seed(seed, task_index))
        (cost,) = measure_steps_to_converge(learner, env, score, [_MAX_SLOWDOWN], min_steps, _MAX_STEPS)
        result["converged"].append(cost.value)
        result["censored"].append(cost.censored)
        result["regret"].append(measure_regret(learner, env, score))
    if agent == _TPM:
        return {**result, **_score_learned_chemistry(model, chemistry, size, seed)}
    return result


def _score_learned_chemistry(
    model: TransitionPredictionModel, chemistry: Chemistry, size: int, seed: int
) -> dict[str, object]:
    """Predict each adhesive's chemical in a random cell, and compute the accuracy on the unobserved adhesives."""
    adhesives = np.indices((N_VALUES, N_VALUES)).reshape(2, -1).T
    states = np.column_stack([np.random.default_rng(seed).integers(size, size=adhesives.shape), adhesives])
    effect = model.effects.index(_NEUTRALIZING_EFFECT)
    probabilities = [
        model.effect_probabilities(states, N_MOVES + chemical)[:, effect] for chemical in range(N_CHEMICALS)
    ]
    predicted_chemicals = np.argmax(probabilities, axis=0)
    is_unobserved = np.ones((N_VALUES, N_VALUES), bool)
    for task in model.tasks:
        _x, _y, c1, c2 = task.features.T
        is_unobserved[c1, c2] = False
    is_correct = predicted_chemicals == chemistry.get_chemical(*adhesives.T)
    return {
        "accuracy": float(is_correct[is_unobserved.ravel()].mean()),
        "chemicals": predicted_chemicals.reshape(N_VALUES, N_VALUES).tolist(),
    }


def _build_section(results: StickyRoomResults) -> Section:
    runs, rows = results["runs"], []
    for (label, tasks), agent in product({"1": slice(1), "2 to 6": slice(1, None)}.items(), runs):
        cells = []
        for metric in _METRIC_LABELS:
            agent_costs, baseline_costs = (
                np.array(runs[name][metric])[:, tasks].mean(axis=1) for name in (agent, _BASELINE_LABELS[metric])
            )
            ratio = estimate_ratio_of_means(baseline_costs, agent_costs)
            cells += [
                estimate_mean(agent_costs).format(",.0f"),
                "" if agent == _BASELINE_LABELS[metric] else ratio.format(".1f"),
            ]
        censored = np.array(runs[agent]["censored"])[:, tasks]
        rows.append([label, agent, *cells, f"{censored.sum()}/{censored.size}"])
    accuracy = estimate_mean(results["accuracy"]).format(".1%")
    note = (
        f"Means for a task, with 95% intervals over {len(results['seeds'])} sequences. "
        "Each ratio is against the sweeping that is tuned for that measure. "
        "After six tasks the TPM names the right chemical for "
        f"{accuracy} of the adhesives that it never saw (worst sequence: {min(results['accuracy']):.1%})."
    )
    header = ["Tasks", "Agent", "Steps to converge", "× fewer", "Regret", "× less", "Censored"]
    text = (
        "Each sequence has its own chemistry and layouts, none of them tuned on. "
        "Convergence is of the greedy policy's exact cost, and must "
        f"last; a run censored at {_MAX_STEPS:,} steps counts as that. Regret "
        "is steps beyond the optimal policy's expectation."
    )
    costs_caption = "Figure 1(b), and regret: interquartile means with 95% intervals."
    room_caption = "Figure 1(a): the first sequence's first room, and the groups learned from six."
    plots = [
        Plot("sticky-room-1", costs_caption, (PAGE_WIDTH, 2.9), partial(_draw_costs, runs)),
        Plot("sticky-room-2", room_caption, (PAGE_WIDTH, 2.3), partial(_draw_room, results)),
    ]
    return Section("Sticky Room", text, [Table("Sticky Room", header, rows, note), *plots])


def _draw_costs(runs: StickyRoomRuns, figure: Figure) -> None:
    for ax, (metric, label) in zip(figure.subplots(1, 2), _METRIC_LABELS.items(), strict=True):
        for agent_index, agent in enumerate(runs):
            center, low, high = estimate_interquartile_mean(np.transpose(runs[agent][metric]).clip(1))
            errors = [(center - low).clip(0), (high - center).clip(0)]
            tasks = np.arange(1, len(center) + 1) + _PLOT_OFFSET * agent_index
            ax.errorbar(
                tasks, center, np.array(errors), marker="o", markersize=3, label=agent if metric == "regret" else None
            )
        ax.set(xlabel="task", ylabel=label, yscale="log")
    figure.legend(loc="outside upper center", ncols=3)


def _draw_room(results: StickyRoomResults, figure: Figure) -> None:
    from matplotlib.colors import to_rgb

    from tasklib_envs.plots import plot_map
    from tasklib_envs.rendering.grid_renderer import GROUP_COLOURS, WALL

    room_axes, *group_axes = figure.subplots(1, 3)
    chemistry = Chemistry(results["seeds"][0])
    first_task = suite("sticky-room", seed=results["seeds"][0], size=results["size"])[0]
    plot_map(first_task.make(), room_axes).set_title("the room, by adhesive group")
    colours = np.tile(to_rgb(WALL), (N_CHEMICALS, 1))
    colours[chemistry.neutralizers] = [to_rgb(colour) for colour in GROUP_COLOURS]
    maps = {
        "true groups": chemistry.get_chemical(*np.indices((N_VALUES, N_VALUES))),
        "learned groups": np.array(results["chemicals"]),
    }
    for ax, (title, chemicals) in zip(group_axes, maps.items(), strict=True):
        ax.imshow(colours[chemicals.T], origin="lower")
        ax.set(title=title, xlabel="c1", ylabel="c2")
