"""The external benchmark's task families. `sample_case` samples a target, related sources and misleading sources.

Seeds below 100 are reserved for tuning. Reports use seeds from 1000.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tasklib_agents import QLearning
from tasklib_benchmarks.execution.jobs import spawn_seed
from tasklib_benchmarks.experiments.external import envs, operations
from tasklib_benchmarks.experiments.external.mdp_transforms import compute_changed_fraction, reverse_actions
from tasklib_envs import TabularMDP, as_mdp, episode_statistics, make_env, solve, suite, validators
from tasklib_envs.core.seeding import SEED_LIMIT
from tasklib_similarity.data.state_dicts import StateDict

type EnvFactory = Callable[[], gym.Env[Any, Any]]

_FIRST_HELD_OUT_SEED = 1000
SOURCE_COUNT, SOURCE_STEPS = 5, 500_000
MAX_CHANGED_FRACTION = 0.1  # of the state-action pairs, between related tasks that share a goal
_TIME_LIMIT = 200
_MIN_SUCCESS_RATE = 0.5  # of the optimal policy's episodes, in a task that has a goal
_MAX_VARIANT_SAMPLES = 100
_MAX_SCALE_FACTORS = operations.ScaleFactors(price=1.4, cost=2.5, demand=1.8)  # the minimum is the inverse of each


@dataclass(frozen=True)
class TransferCase:
    """A target and its sources, each as an env factory."""

    target: EnvFactory
    related: Sequence[EnvFactory]
    misleading: Sequence[EnvFactory]

    @property
    def target_mdp(self) -> TabularMDP:
        """The target's true MDP, which only scoring may read."""
        return as_mdp(self.target())


class ExternalFamily(NamedTuple):
    """A distribution over `TransferCase`s.

    Attributes:
        sample_case: a function of a random generator and the number of sources.
        misleading_aspect: the aspect in which the misleading sources differ from the target, for the report.
        has_moving_goal: whether related tasks have different goals.
    """

    sample_case: Callable[[np.random.Generator, int], TransferCase]
    misleading_aspect: str
    has_moving_goal: bool


def sample_case(family: str, seed: int, n_sources: int = SOURCE_COUNT) -> TransferCase:
    return validators.resolve_choice("family", family, FAMILIES).sample_case(np.random.default_rng(seed), n_sources)


def list_held_out_seeds(root_seed: int, count: int) -> list[int]:
    """List `count` seeds that were not used for tuning. The lists of different root seeds are disjoint."""
    return list(range(_FIRST_HELD_OUT_SEED + root_seed * count, _FIRST_HELD_OUT_SEED + (root_seed + 1) * count))


def train_source_states(tasks: Sequence[EnvFactory], seed: int, steps: int = SOURCE_STEPS) -> dict[str, StateDict]:
    """Train Q-learning on each task for `steps` steps, and return the state dicts by source name."""
    return {
        f"source-{index}": QLearning(make_task_env(), spawn_seed(seed, index)).learn(steps).state_dict()
        for index, make_task_env in enumerate(tasks)
    }


def _define_family(
    make_sampler: Callable[..., envs.VariantSampler], misleading_aspect: str, has_moving_goal: bool, **settings: bool
) -> ExternalFamily:
    return ExternalFamily(
        partial(_sample_variant_case, partial(make_sampler, **settings), has_moving_goal),
        misleading_aspect,
        has_moving_goal,
    )


def _sample_variant_case(
    make_sampler: Callable[[np.random.Generator], envs.VariantSampler],
    has_moving_goal: bool,
    rng: np.random.Generator,
    n_sources: int,
) -> TransferCase:
    """Sample a case, and resample the base env until it yields `n_sources` related, solvable variants."""
    while True:
        sampler = make_sampler(rng)
        if not _is_solvable(target := sampler.sample_related()):
            continue
        related: dict[int, TabularMDP] = {}
        for _ in range(_MAX_VARIANT_SAMPLES):
            task = sampler.sample_related()
            is_related = has_moving_goal or compute_changed_fraction(target, task) <= MAX_CHANGED_FRACTION
            if is_related and task.checksum != target.checksum and _is_solvable(task):
                related[task.checksum] = task
            if len(related) == n_sources:
                misleading = [_make_env_factory(sampler.sample_misleading()) for _ in range(n_sources)]
                return TransferCase(
                    _make_env_factory(target), [_make_env_factory(task) for task in related.values()], misleading
                )


def _is_solvable(task: TabularMDP) -> bool:
    if not task.terminated.any():
        return True
    return episode_statistics(task, solve(task, tolerance=1e-4).policy, _TIME_LIMIT).success_rate >= _MIN_SUCCESS_RATE


def _make_env_factory(task: TabularMDP) -> EnvFactory:
    return partial(make_env, task, max_episode_steps=_TIME_LIMIT)


def _sample_sticky_room_case(rng: np.random.Generator, n_sources: int) -> TransferCase:
    """Sample related rooms with the target's chemistry, and misleading rooms that share another chemistry."""
    target, *related = _sample_sticky_rooms(rng, 1 + n_sources, chemistry_seed=int(rng.integers(SEED_LIMIT)))
    return TransferCase(
        target, related, _sample_sticky_rooms(rng, n_sources, chemistry_seed=int(rng.integers(SEED_LIMIT)))
    )


def _sample_sticky_rooms(rng: np.random.Generator, count: int, chemistry_seed: int) -> list[EnvFactory]:
    rooms = [suite("sticky-room", seed=seed)[0] for seed in rng.integers(SEED_LIMIT, size=count).tolist()]
    return [partial(room.make, chemistry_seed=chemistry_seed) for room in rooms]


def _sample_operations_case(
    build_task: Callable[[operations.ScaleFactors], TabularMDP], rng: np.random.Generator, n_sources: int
) -> TransferCase:
    """Sample a target with its own price, cost and demand. Misleading sources have their actions reversed.

    The sources differ in demand. With probability 0.5 they share one price, and independently with probability 0.5 one
    cost, so that they carry no information about that parameter's effect.
    """
    factors = np.power(_MAX_SCALE_FACTORS, rng.uniform(-1, 1, (1 + 2 * n_sources, len(_MAX_SCALE_FACTORS))))
    is_shared = np.append(rng.random(2) < 0.5, False)
    factors[1:, is_shared] = factors[1, is_shared]
    target, *sources = (build_task(operations.ScaleFactors(*row)) for row in factors)
    misleading = [_make_env_factory(reverse_actions(task)) for task in sources[n_sources:]]
    return TransferCase(
        _make_env_factory(target), [_make_env_factory(task) for task in sources[:n_sources]], misleading
    )


OPERATIONS_FAMILIES = {
    name: ExternalFamily(partial(_sample_operations_case, build_task), "the actions", has_moving_goal=False)
    for name, build_task in {
        "inventory": operations.build_inventory,
        "machine-replacement": operations.build_machine_replacement,
        "queue": operations.build_queue,
    }.items()
}
FAMILIES = {
    "dry-lake": _define_family(envs.sample_lake_with_moving_holes, "layout", has_moving_goal=False, is_slippery=False),
    "slippery-lake": _define_family(
        envs.sample_lake_with_moving_holes, "layout", has_moving_goal=False, is_slippery=True
    ),
    "dry-lake-goals": _define_family(
        envs.sample_lake_with_moving_goal, "layout", has_moving_goal=True, is_slippery=False
    ),
    "slippery-lake-goals": _define_family(
        envs.sample_lake_with_moving_goal, "layout", has_moving_goal=True, is_slippery=True
    ),
    "taxi": _define_family(envs.sample_taxi, "layout", has_moving_goal=False, is_rainy=False),
    "rainy-taxi": _define_family(envs.sample_taxi, "costs", has_moving_goal=False, is_rainy=True),
    "cliff": _define_family(envs.sample_cliff_walking, "slip", has_moving_goal=True, is_slippery=False),
    "slippery-cliff": _define_family(envs.sample_cliff_walking, "slip", has_moving_goal=True, is_slippery=True),
    "changed-costs": _define_family(envs.sample_lake_with_costs, "costs", has_moving_goal=False),
    "changed-slip": _define_family(envs.sample_lake_with_icy_patches, "slip", has_moving_goal=False),
    "random-mdp": _define_family(envs.sample_garnet, "costs", has_moving_goal=False),
    "mountain-car": _define_family(envs.sample_mountain_car, "the engine", has_moving_goal=True),
    "sticky-room": ExternalFamily(_sample_sticky_room_case, "chemistry", has_moving_goal=True),
    **OPERATIONS_FAMILIES,
}
QUICK_FAMILIES = ("cliff", "changed-costs")
