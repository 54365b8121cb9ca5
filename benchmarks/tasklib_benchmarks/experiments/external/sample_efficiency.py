"""The external sample-efficiency benchmark: the gain from a related library, and the loss from a misleading one."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from tasklib_agents import LibraryAgent, PrioritizedSweeping, TPMAgent, TransitionPredictionModel
from tasklib_agents.baselines.pooled_explorer import PooledExplorer
from tasklib_benchmarks.experiments.external.convergence import (
    CONVERGENCE_TOLERANCE,
    MAX_STEPS,
    OPTIMALITY_TOLERANCE,
    measure_steps_to_optimum,
)
from tasklib_benchmarks.experiments.external.families import (
    FAMILIES,
    SOURCE_COUNT,
    SOURCE_STEPS,
    sample_case,
    train_source_states,
)
from tasklib_benchmarks.experiments.formatting import format_censored_suffix, format_median_steps
from tasklib_benchmarks.reporting.document import Section, Table
from tasklib_benchmarks.reporting.statistics import estimate_ratio_of_medians
from tasklib_similarity.data.state_dicts import StateDict

type RunsByAgent = dict[str, dict[str, list[float]]]  # by agent, field of `ConvergenceResult` and seed

FROM_SCRATCH, RELATED = "Sweeping alone", "LibraryAgent, related"
_POOLED_EXPLORERS = {"Pooled explorer": False, "Pooled, learns from bumps": True}  # the setting `learns_walls`
_AGENTS_WITHOUT_RELATED_SOURCES = (
    "LibraryAgent, misleading",
    "LibraryAgent, empty",
    "TPMAgent, misleading",
    "TPMAgent, empty",
)
_POOLED_EXPLORER_MAX_STEPS = 10_000  # its policy is fixed after exploration, so more steps change nothing
_MIN_GAIN, _MAX_LOSS = 5, 3  # thresholds on the ratio to the steps from scratch


def measure_agents(family: str, seed: int) -> dict[str, Any]:
    case = sample_case(family, seed)
    related, misleading = train_source_states(case.related, seed), train_source_states(case.misleading, seed)
    libraries = {"related": related, "misleading": misleading, "empty": {}}
    agent_factories: dict[str, Callable[[gym.Env[Any, Any]], Any]] = {
        FROM_SCRATCH: partial(PrioritizedSweeping, seed=seed)
    }
    for kind, library in libraries.items():
        agent_factories[f"LibraryAgent, {kind}"] = partial(LibraryAgent, library=library, seed=seed)
        if kind != "related":
            agent_factories[f"TPMAgent, {kind}"] = partial(TPMAgent, seed=seed, model=_fit_tpm(library, seed))
    runs = {name: measure_steps_to_optimum(make_agent, case.target) for name, make_agent in agent_factories.items()}
    for name, learns_walls in _POOLED_EXPLORERS.items():
        make_explorer = partial(
            PooledExplorer, library=related, seed=seed, n_sources=SOURCE_COUNT, learns_walls=learns_walls
        )
        explorer_run = measure_steps_to_optimum(make_explorer, case.target, _POOLED_EXPLORER_MAX_STEPS)
        runs[name] = explorer_run._replace(steps=MAX_STEPS) if explorer_run.censored else explorer_run
    return {name: run._asdict() for name, run in runs.items()}


def _fit_tpm(library: dict[str, StateDict], seed: int) -> TransitionPredictionModel:
    model = TransitionPredictionModel(seed=seed)
    for source in library.values():
        model.update(source)
    return model


def build_sample_efficiency_report(results: dict[str, Any]) -> Section:
    text = (
        f"Every target step counts, until the greedy policy is within {CONVERGENCE_TOLERANCE:.0%} of the optimal start "
        f"value and stays there. Medians with 95% intervals over {len(results['seeds'])} seeds, each with its own "
        f"target and libraries of {SOURCE_COUNT} tasks × {SOURCE_STEPS:,} steps. "
        f"A censored run counts as {MAX_STEPS:,} steps."
    )
    runs_by_family = results["races"]
    return Section(
        "The field race",
        text,
        [
            _build_gain_table(runs_by_family),
            _build_loss_table(runs_by_family),
            _build_final_policy_table(runs_by_family),
        ],
    )


def _build_gain_table(runs_by_family: dict[str, RunsByAgent]) -> Table:
    rows, alerts = [], []
    header = ["Family", FROM_SCRATCH, *_POOLED_EXPLORERS, RELATED, "Times fewer than alone"]
    for row, (family, runs_by_agent) in enumerate(runs_by_family.items()):
        gain = estimate_ratio_of_medians(runs_by_agent[FROM_SCRATCH]["steps"], runs_by_agent[RELATED]["steps"])
        rows.append(
            [
                family,
                *(_format_steps(runs_by_agent[name]) for name in (FROM_SCRATCH, *_POOLED_EXPLORERS, RELATED)),
                gain.format(".1f"),
            ]
        )
        if gain.value < _MIN_GAIN:
            alerts.append((row, len(header) - 1))
    return Table("Steps with a related library", header, rows, f"The threshold is {_MIN_GAIN} times fewer.", alerts)


def _build_loss_table(runs_by_family: dict[str, RunsByAgent]) -> Table:
    rows, alerts = [], []
    for row, (family, runs_by_agent) in enumerate(runs_by_family.items()):
        cells = [family, FAMILIES[family].misleading_aspect, _format_steps(runs_by_agent[FROM_SCRATCH])]
        for name in _AGENTS_WITHOUT_RELATED_SOURCES:
            loss = estimate_ratio_of_medians(runs_by_agent[name]["steps"], runs_by_agent[FROM_SCRATCH]["steps"])
            if loss.value > _MAX_LOSS:
                alerts.append((row, len(cells)))
            cells.append(loss.format(".2f") + format_censored_suffix(runs_by_agent[name]["censored"]))
        rows.append(cells)
    header = ["Family", "Misleads about", FROM_SCRATCH, *_AGENTS_WITHOUT_RELATED_SOURCES]
    title = "Steps with a misleading or empty library, as a multiple of those alone"
    return Table(title, header, rows, f"The threshold is at most {_MAX_LOSS}.", alerts)


def _build_final_policy_table(runs_by_family: dict[str, RunsByAgent]) -> Table:
    names = [FROM_SCRATCH, *_POOLED_EXPLORERS, RELATED, *_AGENTS_WITHOUT_RELATED_SOURCES]
    rows = [
        [family, *(_format_optimal_fractions(runs_by_agent[name]) for name in names)]
        for family, runs_by_agent in runs_by_family.items()
    ]
    title = f"Runs whose final policy is optimal, and in brackets within {CONVERGENCE_TOLERANCE:.0%}"
    note = (
        f"Optimal means within {OPTIMALITY_TOLERANCE:.1%}. A run ends after three times the steps that it needed "
        f"to come within {CONVERGENCE_TOLERANCE:.0%}, so the final policy of a quick learner has had fewer steps."
    )
    return Table(title, ["Family", *names], rows, note)


def _format_steps(runs: dict[str, list[float]]) -> str:
    return format_median_steps(runs["steps"], runs["censored"])


def _format_optimal_fractions(runs: dict[str, list[float]]) -> str:
    relative_regrets = np.array(runs["shortfall"])
    optimal_fraction = np.mean(relative_regrets <= OPTIMALITY_TOLERANCE)
    return f"{optimal_fraction:.0%} ({np.mean(relative_regrets <= CONVERGENCE_TOLERANCE):.0%})"
