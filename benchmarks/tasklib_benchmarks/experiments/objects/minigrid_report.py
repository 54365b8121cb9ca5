"""The tables and figures of `tasklib reproduce minigrid`."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from tasklib_benchmarks.experiments.formatting import format_censored_suffix
from tasklib_benchmarks.experiments.objects.animation import record_gif
from tasklib_benchmarks.experiments.objects.minigrid_tasks import (
    CHECKPOINTS,
    FULL_SCALE,
    HELD_OUT_TASKS,
    QUICK_SCALE,
    SOURCE_STEPS,
    SOURCE_TASK,
    MiniGridScale,
)
from tasklib_benchmarks.experiments.objects.minigrid_trials import (
    AFTER_OTHERS,
    AFTER_SOURCE,
    FROM_SCRATCH,
    LearningCurve,
    MiniGridResults,
    TaskOutcome,
    TransferRuns,
)
from tasklib_benchmarks.experiments.objects.rollouts import SUCCESS_THRESHOLD
from tasklib_benchmarks.reporting.document import PAGE_WIDTH, Animation, Listing, Plot, Section, Table
from tasklib_benchmarks.reporting.statistics import estimate_ratio_of_means

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_INITIALIZATION_LABELS = {
    FROM_SCRATCH: "From nothing",
    AFTER_SOURCE: "After DoorKey-8x8",
    AFTER_OTHERS: "After the other families",
}
_SUCCESS_HEADER = ["Mean success", "Worst seed", "Seeds at 90%"]
_CURVE_POINT_COUNT, _FIRST_CURVE_STEP = 60, 10
_WINDOW_START_FRACTION = 0.8  # a curve's point averages the episodes that ended after this fraction of its steps
_ASSUMPTIONS_TEXT = (
    "The agent is given MiniGrid's own observation, the geometry of the view, that type 0 means unseen, and that its "
    "own cell shows what it carries. It assumes that an action reaches at most two cells, and that a cell's first "
    "channel says most about it. It knows no other code and no action's meaning. PPO has none of these."
)


def build_minigrid_report(results: MiniGridResults) -> Section:
    scale, runs = QUICK_SCALE if results["is_quick"] else FULL_SCALE, results["transfers"]
    caption = "Return of training episodes: mean and range over seeds."
    parts: list[Table | Plot | Listing | Animation] = [
        Animation("One agent. It sees only the lighter cells.", partial(record_gif, is_brief=results["is_quick"])),
        _build_success_table(runs, scale),
        _build_step_table(runs, scale),
        _build_matrix_table(runs, scale),
        _build_extra_family_table(results["further"], scale),
        _build_board_table(results["boards"], scale),
        _build_ppo_table(results),
        Plot("minigrid", caption, (PAGE_WIDTH, 2.5), partial(_draw_curves, results)),
        Listing(f"The first seed's rules, after {SOURCE_TASK} and {list(scale.targets)[-1]}", runs[0]["rules"]),
        *(
            Listing(f"The first seed's rules for {name}", task_outcomes[0]["explanation"])
            for name, task_outcomes in results["boards"].items()
        ),
        *(
            Listing(f"The first seed's account of {name}", task_outcomes[0]["explanation"])
            for name, task_outcomes in results["further"].items()
        ),
    ]
    return Section("Objects in MiniGrid", _ASSUMPTIONS_TEXT, parts)


def _format_success_cells(rates: Sequence[float]) -> list[str]:
    pass_count = sum(rate >= SUCCESS_THRESHOLD for rate in rates)
    return [f"{np.mean(rates):.1%}", f"{min(rates):.0%}", f"{pass_count} of {len(rates)}"]


def _build_success_table(runs: list[TransferRuns], scale: MiniGridScale) -> Table:
    training_steps = {SOURCE_TASK: SOURCE_STEPS} | {name: target.steps for name, target in scale.targets.items()}
    rows = [
        [name, f"{steps:,}", *_format_success_cells([run["success"][name] for run in runs])]
        for name, steps in training_steps.items()
    ]
    note = (
        f"The first task is learned from nothing, and each other one after it. Tests have {scale.layout_count} layouts."
    )
    return Table("Success on new layouts", ["Task", "Steps in it", *_SUCCESS_HEADER], rows, note)


def _build_step_table(runs: list[TransferRuns], scale: MiniGridScale) -> Table:
    def list_steps(name: str, initialization: str) -> list[int]:
        return [CHECKPOINTS[-1] if (steps := run["steps"][name][initialization]) is None else steps for run in runs]

    def format_steps(name: str, initialization: str) -> str:
        text = f"{np.mean(list_steps(name, initialization)):,.0f} ({max(list_steps(name, initialization)):,})"
        return text + format_censored_suffix(run["steps"][name][initialization] is None for run in runs)

    rows = [[SOURCE_TASK, format_steps(SOURCE_TASK, FROM_SCRATCH), "", "", ""]]
    for name in scale.targets:
        rows.append(
            [
                name,
                *(format_steps(name, initialization) for initialization in _INITIALIZATION_LABELS),
                f"{runs[0]['source_steps'][name]:,}",
            ]
        )
    sums = {
        initialization: np.sum([list_steps(name, initialization) for name in scale.targets], axis=0)
        for initialization in _INITIALIZATION_LABELS
    }
    rows.append(["Sum, without the first", *(f"{total.mean():,.0f}" for total in sums.values()), ""])
    ratios = [
        estimate_ratio_of_means(sums[FROM_SCRATCH], sums[initialization]).format(".1f")
        if sums[initialization].any()
        else "no steps needed"
        for initialization in (AFTER_SOURCE, AFTER_OTHERS)
    ]
    rows.append(["× fewer than from nothing", "", *ratios, ""])
    note = (
        "The first checkpoint with 90% success: the mean over seeds, and the worst. The sources' steps are not in "
        f"these counts. A censored run counts as {CHECKPOINTS[-1]:,}."
    )
    return Table("Steps to 90%", ["Task", *_INITIALIZATION_LABELS.values(), "Those families' steps"], rows, note)


def _build_matrix_table(runs: list[TransferRuns], scale: MiniGridScale) -> Table:
    matrices = [run["matrix"] for run in runs if run["matrix"]]
    rows = [
        [source, *(f"{np.mean([matrix[source][target] for matrix in matrices]):.0%}" for target in scale.targets)]
        for source in scale.targets
    ]
    note = (
        f"Success after {scale.family_steps:,} steps in the row's task and none in the column's, over "
        f"{len(matrices)} seeds of {scale.matrix_layout_count} layouts."
    )
    return Table("Transfer with no further learning", ["Learned in", *scale.targets], rows, note)


def _build_extra_family_table(outcomes: dict[str, list[TaskOutcome]], scale: MiniGridScale) -> Table:
    rows = [
        [
            name,
            "yes" if name in HELD_OUT_TASKS else "no",
            *_format_success_cells([outcome["success"] for outcome in task_outcomes]),
        ]
        for name, task_outcomes in outcomes.items()
    ]
    training_text = f"{SOURCE_STEPS} steps in {SOURCE_TASK} and {scale.family_steps:,} in the task"
    note = f"Success on {scale.extra_layout_count} layouts, after {training_text}."
    return Table("Further families", ["Task", "Kept out of development", *_SUCCESS_HEADER], rows, note)


def _build_board_table(outcomes: dict[str, list[TaskOutcome]], scale: MiniGridScale) -> Table:
    rows = [
        [name, *_format_success_cells([outcome["success"] for outcome in task_outcomes])]
        for name, task_outcomes in outcomes.items()
    ]
    training_side, evaluation_side = scale.board_sides
    training_text = f"{scale.board_steps:,} steps on boards of side {training_side}"
    note = f"Success on boards of side {evaluation_side}, after {training_text}."
    return Table("Whole maps with other rules", ["World", *_SUCCESS_HEADER], rows, note)


def _build_ppo_table(results: MiniGridResults) -> Table:
    rows = [
        [
            name,
            agent,
            f"{curves[name][0]['steps']:,}",
            *_format_success_cells([curve["success"] for curve in curves[name]]),
        ]
        for name in results["curves"]
        for agent, curves in (("ObjectAgent", results["curves"]), ("PPO", results["ppo_curves"]))
    ]
    note = "PPO has rl-baselines3-zoo's settings, whose budget on DoorKey-5x5 is 100,000 steps. Tests sample it."
    return Table("Beside PPO", ["Task", "Agent", "Steps", *_SUCCESS_HEADER], rows, note)


def _draw_curves(results: MiniGridResults, figure: Figure) -> None:
    for ax, name in zip(figure.subplots(1, len(results["curves"]), squeeze=False)[0], results["curves"], strict=True):
        for label, curves in (("ObjectAgent", results["curves"][name]), ("PPO", results["ppo_curves"][name])):
            steps = np.geomspace(_FIRST_CURVE_STEP, curves[0]["steps"], _CURVE_POINT_COUNT)
            returns = np.array([[_compute_recent_return(curve, step) for step in steps] for curve in curves])
            ax.plot(steps, returns.mean(axis=0), label=label)
            ax.fill_between(steps, returns.min(axis=0), returns.max(axis=0), alpha=0.2)
        ax.set(title=name, xlabel="env steps", ylabel="return", xscale="log", ylim=(-0.02, 1))
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)


def _compute_recent_return(curve: LearningCurve, step: float) -> float:
    """Average the returns in the window that ends at `step`. Fall back to the latest return, or 0 if there is none."""
    past_episodes = [(end_step, value) for end_step, value in curve["episodes"] if end_step <= step]
    if not past_episodes:
        return 0.0
    _, latest_return = past_episodes[-1]
    recent_returns = [value for end_step, value in past_episodes if end_step >= _WINDOW_START_FRACTION * step]
    return float(np.mean(recent_returns)) if recent_returns else latest_return
