"""The analogy experiment's jobs: `LibraryAgent` on transformed tasks, and identifying a relabelled task's source."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypedDict

import numpy as np

from tasklib_agents import LibraryAgent, PrioritizedSweeping, QLearning
from tasklib_benchmarks.experiments.external.convergence import measure_steps_to_optimum
from tasklib_benchmarks.experiments.external.families import SOURCE_STEPS, EnvFactory, sample_case, train_source_states
from tasklib_envs import Task, as_mdp, evaluate, greedy_policy, make_env, maze, relabel, solve
from tasklib_envs.adapters.wrapper_inspection import get_episode_limit
from tasklib_envs.suites import transformed_suites
from tasklib_envs.suites.task import layout_task
from tasklib_similarity import distances, find_analogy
from tasklib_similarity.data.state_dicts import StateDict

TAXI = "taxi"  # has no map to resize or rotate, so it is only relabelled
_TRANSFORMS = {
    "undisguised": transformed_suites.build_untransformed_suite,
    "mirrored": transformed_suites.build_mirrored_suite,
    "rotated": transformed_suites.build_rotated_suite,
}
FROM_SCRATCH, RESIZED, RESIZED_FROM_SCRATCH = "alone", "resized", "resized, alone"
_SOURCE_STEPS_BY_FAMILY = {"complex-grid": 3_000_000}  # ComplexGrid has eight states per cell
_MIN_STEPS, PROBE_STEPS = 300, 1500

type Columns = dict[str, list[Any]]  # a value for each seed, by name


class MappingExample(TypedDict):
    """The data of the report's figure.

    Attributes:
        source_rows: the source's cell index for each target cell, or -1.
        is_met: whether the probe visited each target cell.
        account: the analogy's description.
    """

    source_walls: list[list[bool]]
    target_walls: list[list[bool]]
    source_rows: list[int]
    is_met: list[bool]
    account: str


class AnalogyResults(TypedDict):
    seeds: list[int]
    steps: dict[str, Columns]  # by family
    censored: dict[str, Columns]
    renumbered: dict[str, Columns]
    example: MappingExample


def _make_compiled_env_factory(task: Task) -> EnvFactory:
    """Return a factory of tasklib envs with the task's MDP, which step far faster than Gymnasium's FrozenLake."""
    return partial(make_env, task.make())


def _train_sources(tasks: Sequence[EnvFactory], family: str, seed: int) -> dict[str, StateDict]:
    return train_source_states(tasks, seed, _SOURCE_STEPS_BY_FAMILY.get(family, SOURCE_STEPS))


def measure_transformed_targets(family: str, seed: int) -> dict[str, Any]:
    runs = {}
    untransformed_suite, resized_suite = (
        transformed_suites.build_untransformed_suite(family, seed=seed),
        transformed_suites.build_resized_suite(family, seed=seed),
    )
    for tasks, baseline_label, targets in (
        (
            untransformed_suite,
            FROM_SCRATCH,
            {name: build_suite(family, seed=seed).targets[0] for name, build_suite in _TRANSFORMS.items()},
        ),
        (resized_suite, RESIZED_FROM_SCRATCH, {RESIZED: resized_suite.targets[0]}),
    ):
        library = _train_sources([_make_compiled_env_factory(task) for task in tasks.library], family, seed)
        runs[baseline_label] = measure_steps_to_optimum(
            partial(PrioritizedSweeping, seed=seed), _make_compiled_env_factory(tasks.targets[0])
        )
        for name, target in targets.items():
            make_agent = partial(LibraryAgent, library=library, seed=seed)
            runs[name] = measure_steps_to_optimum(make_agent, _make_compiled_env_factory(target), min_steps=_MIN_STEPS)
    return {name: run._asdict() for name, run in runs.items()}


def identify_original_task(family: str, seed: int) -> dict[str, Any]:
    """Relabel one source task's states and actions, train on it with another seed, and search for its analogy."""
    if family == TAXI:
        tasks = sample_case(TAXI, seed).related
    else:
        tasks = [
            _make_compiled_env_factory(task)
            for task in transformed_suites.build_untransformed_suite(family, seed=seed).library
        ]
    sources, rng = list(_train_sources(tasks, family, seed).values()), np.random.default_rng(seed)
    original_index = int(rng.integers(len(tasks)))
    mdp = as_mdp(env := tasks[original_index]())
    mdp = relabel(mdp, rng.permutation(mdp.n_states), rng.permutation(mdp.n_actions))
    (target,) = _train_sources(
        [partial(make_env, mdp, max_episode_steps=get_episode_limit(env))], family, seed + 1
    ).values()
    analogy, optimal_value = find_analogy(target, sources[original_index]), solve(mdp).start_value
    transferred_value = evaluate(mdp, greedy_policy(analogy.apply(target, sources[original_index])["q"])).start_value
    unrelated = [sample_case("random-mdp", seed).target, layout_task("maze", maze(seed=seed)).make]
    unrelated_analogies = [find_analogy(target, source) for source in train_source_states(unrelated, seed).values()]
    return {
        "is_nearest": bool(distances(target, sources, "analogy").argmin() == original_index),
        "shortfall": (optimal_value - transferred_value) / abs(optimal_value),
        "fit": analogy.fit,
        "unrelated_fit": max(unrelated_analogy.fit for unrelated_analogy in unrelated_analogies),
        "is_fooled": any(unrelated_analogy.confident for unrelated_analogy in unrelated_analogies),
    }


def build_mapping_example(seed: int) -> MappingExample:
    family = "simple-grid"
    tasks = transformed_suites.build_rotated_suite(family, seed=seed)
    (source,) = _train_sources([tasks.library[0].make], family, seed).values()
    probe = QLearning(tasks.targets[0].make(), seed).learn(PROBE_STEPS).state_dict()
    analogy = find_analogy(probe, source)
    walls = tasks.library[0].make().get_wrapper_attr("layout").walls
    return MappingExample(
        source_walls=walls.tolist(),
        target_walls=np.rot90(walls).tolist(),
        source_rows=analogy.match.states.tolist(),
        is_met=probe["visits"].any(axis=1).tolist(),
        account=str(analogy),
    )
