"""The report of `tasklib reproduce choosing`."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tasklib_benchmarks.experiments.choosing import trials
from tasklib_benchmarks.reporting.document import COLUMN_WIDTH, Plot, Section, Table
from tasklib_benchmarks.reporting.statistics import estimate_mean

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CURRICULUM_TASK_COUNT = 12
AUTOMATIC_ORDERS = ("by parameters", "by probes")
_METHOD, _BASELINE = trials.EXPECTED_GAIN, trials.TUNED_MBTL


def build_selection_report(results: dict[str, Any]) -> Section:
    fractions = pd.DataFrame(results["shares"])
    tabular = fractions.dropna(subset=trials.BY_PROBES)
    pruning = [trials.PRUNE_BY_VALUE, trials.CLUSTERS_BY_VALUE, trials.PRUNE_BY_RETURN, trials.CLUSTERS_BY_RETURN]
    other_columns = {"family", "seed", trials.BY_PROBES, trials.BY_BOTH, *pruning}
    methods = [column for column in fractions if column not in other_columns]
    fractions["our lead"] = fractions[_METHOD] - fractions[_BASELINE]
    text = (
        f"Each family has {results['tasks']} tasks, drawn anew for each of {fractions.seed.nunique()} seeds, and all "
        f"are trained. A method selects {trials.SOURCE_BUDGET}. Its score is the fraction that it closes of the gap in "
        "coverage from random selection to greedy selection in hindsight. "
        "Figures are means over seeds, with 95% intervals."
    )
    pruning_note = (
        "By value, a source covers a task by its true discounted value there, averaged over states. By return, it does "
        "so by an episode's return from the task's own starts. Clusters keeps the medoid of each of five by d_Q."
    )
    parts: list[Table | Plot] = [
        _build_table("Choosing from parameters", fractions, [*methods, "our lead"], "The lead is over tuned MBTL."),
        Plot("choosing", "Choosing from parameters.", (COLUMN_WIDTH, 2.6), partial(_draw_figure, fractions, methods)),
        _build_table("Choosing from probes", tabular, [trials.BY_PROBES, trials.BY_BOTH, _METHOD, _BASELINE], ""),
        _build_table("Pruning", tabular, pruning, pruning_note),
        _build_order_table(results["orders"]),
    ]
    return Section("Which tasks to train", text, [part for part in parts if isinstance(part, Plot) or part.rows])


def _build_table(title: str, fractions: pd.DataFrame, methods: list[str], note: str) -> Table:
    groups = [*fractions.groupby("family", sort=False), ("mean", fractions.groupby("seed")[methods].mean())]
    rows = [
        [str(family), *(estimate_mean(group[method]).format(".2f") for method in methods)] for family, group in groups
    ]
    return Table(title, ["Family", *methods], rows, note)


def _build_order_table(orders: list[dict[str, Any]]) -> Table:
    rows = []
    for family, group in pd.DataFrame(orders).groupby("family", sort=False):
        random_steps, row = np.array(group.random.tolist()), [str(family)]
        for name in AUTOMATIC_ORDERS:
            win_rate = np.mean(group[name].to_numpy()[:, None] < random_steps)
            row += [f"{group[name].mean():,.0f}", f"{win_rate:.0%}"]
        censored = np.array(group.censored.tolist())
        automatic_count = censored[:, : len(AUTOMATIC_ORDERS)].sum()
        counts = f"{automatic_count} automatic, {censored.sum() - automatic_count} random"
        rows.append([*row, f"{random_steps.mean():,.0f}", counts])
    header = ["Family", "By parameters", "Orders beaten", "By probes", "Orders beaten", "Random", "Censored tasks"]
    note = (
        f"Q-learning goes through {CURRICULUM_TASK_COUNT} tasks, starting each from its last table. The figures are "
        "its mean total steps to the threshold, with probes counted, and the fraction of random orders that took more."
    )
    return Table("The automatic order", header, rows, note)


def _draw_figure(fractions: pd.DataFrame, methods: list[str], figure: Figure) -> None:
    ax, families = figure.subplots(), fractions.family.unique().tolist()
    for offset, method in zip(np.linspace(-0.27, 0.27, len(methods)), methods, strict=True):
        value, low, high = np.transpose(
            [estimate_mean(fractions[method][fractions.family == family]) for family in families]
        )
        y_positions = np.arange(len(families)) + offset
        ax.errorbar(value, y_positions, xerr=[value - low, high - value], fmt="o", markersize=2.5, label=method)
    for reference in (0, 1):
        ax.axvline(reference, color="#333333", linewidth=0.7, linestyle=":")
    ax.set_yticks(range(len(families)), families)
    ax.set(xlabel="fraction of the gap closed", ylim=(len(families) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=2, fontsize=7)
