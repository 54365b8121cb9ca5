"""The source selection experiment's jobs. Each samples one family's tasks from a seed, and trains on all of them."""

import tempfile
from collections.abc import Sequence
from functools import partial

import numpy as np

from tasklib_agents import TRANSFER_METHODS, QLearning
from tasklib_benchmarks.comparison.jobs import run_lifelong
from tasklib_benchmarks.comparison.settings import RunBudget
from tasklib_benchmarks.comparison.sources import TransferPlan
from tasklib_benchmarks.experiments.choosing.direct_search import compute_control_matrix
from tasklib_benchmarks.experiments.choosing.families import CONTINUOUS_FAMILIES, TABULAR_FAMILIES
from tasklib_benchmarks.source_selection.forecast_selector import ForecastSelector
from tasklib_benchmarks.source_selection.library_builder import PROBES_PER_TRAINING
from tasklib_benchmarks.source_selection.mbtl import AUTHORS_FIXED_SLOPE, AuthorsTransfer
from tasklib_benchmarks.source_selection.probes import Probe
from tasklib_benchmarks.source_selection.sequential import (
    SELECTION_METHODS,
    SelectorFactory,
    choose_sources,
    select_sources,
)
from tasklib_benchmarks.specs.agents import resolve_agents
from tasklib_benchmarks.specs.plugins import resolve_plugin
from tasklib_benchmarks.specs.task_parameters import extract_task_parameters, scale_to_unit_range
from tasklib_benchmarks.training.libraries import compute_default_steps, derive_training_seed
from tasklib_benchmarks.transfer_matrices.jobs import evaluate_policy_tables
from tasklib_envs import Task, as_mdp, greedy_policy
from tasklib_envs.arrays import Array
from tasklib_envs.solvers.graph_search import find_reachable_states
from tasklib_similarity import TaskLibrary
from tasklib_similarity.coverage.probes import ProbedTasks
from tasklib_similarity.coverage.selection import compute_coverage, select_greedily
from tasklib_similarity.data.state_dicts import DEFAULT_GAMMA, StateDict
from tasklib_similarity.dynamics.tabular.policy_values import compute_mean_values

SOURCE_BUDGET = 5
EXPECTED_GAIN, TUNED_MBTL = "expected gain", "MBTL, tuned"
_PARAMETER_METHODS: dict[str, SelectorFactory] = {
    EXPECTED_GAIN: SELECTION_METHODS["expected-gain"],
    TUNED_MBTL: SELECTION_METHODS["mbtl"],
    "MBTL, authors', fitted slopes": AuthorsTransfer,
    "MBTL, authors', fixed slope": partial(AuthorsTransfer, slope=AUTHORS_FIXED_SLOPE),
    "evenly spread": SELECTION_METHODS["spread"],
}
BY_PROBES, BY_BOTH = "probes alone", "probes and parameters"
PRUNE_BY_VALUE, PRUNE_BY_RETURN = "prune, by value", "prune, by return"
CLUSTERS_BY_VALUE, CLUSTERS_BY_RETURN = "clusters, by value", "clusters, by return"
_RANDOM_SELECTION_COUNT = 2000


def compute_gap_fraction(table: Array, selected: Sequence[int]) -> float:
    """Normalize the coverage of `selected`: 0 is random selection, and 1 is greedy selection on the full `table`."""
    rng = np.random.default_rng(0)
    random_selections = [
        rng.choice(len(table), len(selected), replace=False).tolist() for _ in range(_RANDOM_SELECTION_COUNT)
    ]
    random_coverage = float(np.mean([compute_coverage(table, selection) for selection in random_selections]))
    return (compute_coverage(table, selected) - random_coverage) / (
        compute_coverage(table, select_greedily(table, len(selected))) - random_coverage
    )


def run_selection_trial(family: str, n_tasks: int, seed: int) -> dict[str, float]:
    """Return each selection method's `compute_gap_fraction`, by method name."""
    tasks = (TABULAR_FAMILIES | CONTINUOUS_FAMILIES)[family](n_tasks, seed)
    if family in CONTINUOUS_FAMILIES:
        return _score_selection_by_parameters(tasks, compute_control_matrix(tasks, seed), seed)
    steps = compute_default_steps(tasks[0])
    states = [QLearning(task.make(), derive_training_seed(seed, task)).learn(steps).state_dict() for task in tasks]
    policies = np.array([greedy_policy(state["q"]) for state in states])
    returns = np.asarray(evaluate_policy_tables(policies, tasks)["returns"])
    probes = [Probe.from_root_seed(task, steps // PROBES_PER_TRAINING, seed).run(task.make()) for task in tasks]
    forecast, contexts = ProbedTasks(probes).compute_returns(), _extract_contexts(tasks)

    def score_probe_selection(chooser_contexts: Array) -> float:
        chooser = ForecastSelector(
            forecast, SELECTION_METHODS["expected-gain"](chooser_contexts, np.random.default_rng(seed))
        )
        return compute_gap_fraction(
            returns, select_sources(lambda _: chooser, len(tasks), returns.__getitem__, SOURCE_BUDGET)
        )

    values = np.column_stack([_compute_true_values(task, policies) for task in tasks])
    pruned, clustered = _select_by_pruning_and_clustering(states)
    return _score_selection_by_parameters(tasks, returns, seed) | {
        BY_PROBES: score_probe_selection(np.zeros_like(contexts)),
        BY_BOTH: score_probe_selection(contexts),
        PRUNE_BY_VALUE: compute_gap_fraction(values, pruned),
        PRUNE_BY_RETURN: compute_gap_fraction(returns, pruned),
        CLUSTERS_BY_VALUE: compute_gap_fraction(values, clustered),
        CLUSTERS_BY_RETURN: compute_gap_fraction(returns, clustered),
    }


def run_lifelong_trial(tasks: Sequence[Task], probes: Sequence[Probe], steps: int, seed: int) -> dict[str, int]:
    """Run Q-learning through `tasks` as `compare` does, initializing each Q-table from the previous task's."""
    (agent,), plan = (
        resolve_agents("q-learning"),
        TransferPlan(resolve_plugin("transfer method", "direct", TRANSFER_METHODS)),
    )
    seeds = [derive_training_seed(seed, task) for task in tasks]
    rows = run_lifelong(tasks, agent, seeds, RunBudget(steps), plan, probes)["rows"]
    assert isinstance(rows, list)
    return {"steps": sum(row["time_to_threshold"] for row in rows), "censored": sum(row["censored"] for row in rows)}


def _extract_contexts(tasks: Sequence[Task]) -> Array:
    parameters = extract_task_parameters(tasks)
    assert parameters is not None
    return scale_to_unit_range(parameters.values)


def _score_selection_by_parameters(tasks: Sequence[Task], returns: Array, seed: int) -> dict[str, float]:
    contexts = _extract_contexts(tasks)
    return {
        name: compute_gap_fraction(
            returns, choose_sources(contexts, returns.__getitem__, SOURCE_BUDGET, seed, method=method)
        )
        for name, method in _PARAMETER_METHODS.items()
    }


def _compute_true_values(task: Task, policies: Array) -> Array:
    """Compute each policy's discounted value, averaged over the reachable non-terminal states."""
    mdp = as_mdp(task.make())
    is_reachable, _ = find_reachable_states(mdp, np.ones((mdp.n_states, mdp.n_actions), bool))
    return compute_mean_values(mdp, policies, DEFAULT_GAMMA, np.flatnonzero(is_reachable))


def _select_by_pruning_and_clustering(states: Sequence[StateDict]) -> tuple[list[int], list[int]]:
    with tempfile.TemporaryDirectory() as directory:
        library = TaskLibrary(directory)
        for index, state in enumerate(states):
            library.add(str(index), state)
        clustered = library.cluster("q", method="average").representatives(SOURCE_BUDGET)
        return [int(name) for name in library.prune(SOURCE_BUDGET)], [int(name) for name in clustered]
