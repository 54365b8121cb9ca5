"""Ordering the tasks of a lifelong run."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasklib_benchmarks import compare
from tasklib_benchmarks.source_selection.curriculum import find_cheapest_path
from tasklib_envs import Task
from tasklib_envs.suites.task import SIMPLE_GRID

pytestmark = pytest.mark.usefixtures("reuse_workers")
SEEDS = st.integers(0, 10**6)


@given(SEEDS)
def test_path_follows_zero_cost_chain(seed):
    rng = np.random.default_rng(seed)
    chain, costs = rng.permutation(12), 1 + rng.random((12, 12))
    costs[chain[:-1], chain[1:]] = 0
    assert find_cheapest_path(costs) == chain.tolist()


@given(SEEDS)
def test_path_is_optimal_for_three_tasks(seed):
    costs = np.random.default_rng(seed).random((3, 3))
    assert tuple(find_cheapest_path(costs)) == min(
        permutations(range(3)), key=lambda path: costs[path[:-1], path[1:]].sum()
    )


@pytest.mark.parametrize("probe", [0, 200])
def test_automatic_order_follows_corridor(home, probe):
    tasks = [Task(f"{x * 5 % 9}", SIMPLE_GRID, {"width": 9, "height": 1, "goals": [[x, 0]]}) for x in (4, 0, 8, 2, 6)]
    results = compare(tasks, seeds=1, steps=1000, lifelong=True, order="auto", probe=probe, workers=1, progress=False)
    goals = {task.name: task.params["goals"][0][0] for task in tasks}
    order = [goals[name] for name in results.data["order"]]
    lifelong = results.runs[results.runs.protocol == "lifelong"]
    assert (lifelong.task.tolist(), set(lifelong.steps)) == (results.data["order"], {1000})
    assert lifelong.probe_steps.sum() == 5 * probe
    if not probe:
        assert order in ([0, 2, 4, 6, 8], [8, 6, 4, 2, 0])
