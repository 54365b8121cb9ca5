"""The external benchmark's envs. Each function samples a base env, and returns samplers of its task variants."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import MountainCarEnv
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from numpy.random import Generator

from tasklib_benchmarks.experiments.external.mdp_transforms import add_entry_costs, block_edges, replace_goal
from tasklib_envs import FeatureSpace, TabularMDP, as_mdp
from tasklib_envs.arrays import Array
from tasklib_envs.core.seeding import SEED_LIMIT

_LAKE_SIDE, _FROZEN_FRACTION = 10, 0.85
_HOLE_COST, _MAX_STEP_COST, _EXTRA_COST, _COSTLY_CELL_COUNT = 100, 3, 5, 4
_SNOW_SUCCESS_RATE, _ICE_SUCCESS_RATE, _ICY_CELL_COUNT = 0.9, 1 / 3, 5
_MISLEADING_BLOCKED_EDGE_COUNT, _MISLEADING_COSTLY_CELL_COUNT = 5, 8
_GARNET_STATE_COUNT, _GARNET_ACTION_COUNT, _BRANCHING_FACTOR, _RESAMPLED_PAIR_COUNT = 100, 4, 3, 20
_CAR_BIN_COUNT, _POINTS_PER_BIN_AXIS, _ACTION_REPEAT = 24, 3, 4
_START_SAMPLE_COUNT = 100
_LEFT_GOAL_BINS, _RIGHT_GOAL_BINS = range(4), range(15, 24)


class VariantSampler(NamedTuple):
    """`sample_related` samples a target or a related source, and `sample_misleading` a source with other dynamics."""

    sample_related: Callable[[], TabularMDP]
    sample_misleading: Callable[[], TabularMDP]


def sample_lake_with_moving_holes(rng: Generator, is_slippery: bool) -> VariantSampler:
    """Sample a FrozenLake map whose variants toggle a few holes. Misleading variants have another map."""

    def sample_variant(tiles: Array) -> TabularMDP:
        tiles = tiles.copy()
        # A slippery tile is entered by three times as many actions, so one tile changes a tenth of the pairs.
        flipped = rng.choice(_list_inner_cells(), 1 if is_slippery else 2, replace=False)
        tiles[flipped] = np.where(tiles[flipped] == "H", "F", "H")
        return _build_lake(tiles, is_slippery=is_slippery)

    return VariantSampler(partial(sample_variant, _sample_tiles(rng)), partial(sample_variant, _sample_tiles(rng)))


def sample_lake_with_moving_goal(rng: Generator, is_slippery: bool) -> VariantSampler:
    """Sample a FrozenLake map whose variants move the goal in its far half. Misleading variants have another map."""

    def sample_variant(tiles: Array) -> TabularMDP:
        tiles = np.where(tiles == "G", "F", tiles)
        steps_from_start = np.add(*np.divmod(np.arange(len(tiles)), _LAKE_SIDE))
        tiles[rng.choice(np.flatnonzero((tiles == "F") & (steps_from_start >= _LAKE_SIDE - 1)))] = "G"
        return _build_lake(tiles, is_slippery=is_slippery)

    return VariantSampler(partial(sample_variant, _sample_tiles(rng)), partial(sample_variant, _sample_tiles(rng)))


def sample_lake_with_costs(rng: Generator) -> VariantSampler:
    """Sample a FrozenLake with tile costs, a few of which each variant raises. Misleading variants invert the costs."""
    lake = _build_lake(_sample_tiles(rng), is_slippery=False, reward_schedule=(0, -_HOLE_COST, 0))
    costs = rng.integers(1, _MAX_STEP_COST + 1, lake.n_states)

    def sample_variant(costs: Array) -> TabularMDP:
        return add_entry_costs(lake, costs + _EXTRA_COST * _sample_mask(rng, lake.n_states, _COSTLY_CELL_COUNT))

    return VariantSampler(partial(sample_variant, costs), partial(sample_variant, _MAX_STEP_COST + 1 - costs))


def sample_lake_with_icy_patches(rng: Generator) -> VariantSampler:
    """Sample a FrozenLake whose variants have a few very slippery tiles. Misleading variants invert the slip rates."""
    tiles = _sample_tiles(rng)
    snow, ice = (
        _build_lake(tiles, success_rate=success_rate) for success_rate in (_SNOW_SUCCESS_RATE, _ICE_SUCCESS_RATE)
    )

    def sample_variant(default_mdp: Any, patch_mdp: Any) -> TabularMDP:
        patches = _sample_mask(rng, snow.n_states, _ICY_CELL_COUNT)[snow.outcome_pairs // snow.n_actions]
        return replace(snow, probability=np.where(patches, patch_mdp.probability, default_mdp.probability))

    return VariantSampler(partial(sample_variant, snow, ice), partial(sample_variant, ice, snow))


def sample_taxi(rng: Generator, is_rainy: bool) -> VariantSampler:
    """Sample Taxi variants that block two edges, or one if `is_rainy`.

    Misleading variants share further blocked edges, or entry costs if `is_rainy`.
    """
    mdp, state_cells, edges = _build_taxi(is_rainy)

    def sample_variant(mdp: TabularMDP) -> TabularMDP:
        return block_edges(mdp, state_cells, rng.choice(edges, 1 if is_rainy else 2, replace=False))

    if is_rainy:
        entry_costs = _EXTRA_COST * _sample_mask(rng, state_cells.max() + 1, _MISLEADING_COSTLY_CELL_COUNT)
        misleading_mdp = add_entry_costs(mdp, entry_costs[state_cells])
    else:
        misleading_mdp = block_edges(mdp, state_cells, rng.choice(edges, _MISLEADING_BLOCKED_EDGE_COUNT, replace=False))
    return VariantSampler(partial(sample_variant, mdp), partial(sample_variant, misleading_mdp))


def sample_cliff_walking(rng: Generator, is_slippery: bool) -> VariantSampler:
    """Sample CliffWalking variants with the goal in the far half. Misleading variants invert `is_slippery`."""

    def sample_variant(is_slippery: bool) -> TabularMDP:
        env = CliffWalkingEnv(is_slippery=is_slippery)
        mdp = as_mdp(env)
        columns = np.arange(mdp.n_states) % env.shape[1]
        is_reachable = np.isin(np.arange(mdp.n_states), mdp.next_state)
        goal = rng.choice(np.flatnonzero(is_reachable & (columns >= env.shape[1] // 2)))
        return replace_goal(mdp, np.arange(mdp.n_states) == goal)

    return VariantSampler(partial(sample_variant, is_slippery), partial(sample_variant, not is_slippery))


def sample_garnet(rng: Generator) -> VariantSampler:
    """Sample a Garnet MDP (Archibald et al., 1995) whose variants resample a few state-action pairs.

    Misleading variants have the reward `1 - reward`.
    """
    n_pairs = _GARNET_STATE_COUNT * _GARNET_ACTION_COUNT

    def sample_pairs(count: int) -> tuple[Array, Array]:
        probabilities = np.zeros((count, _GARNET_STATE_COUNT))
        probabilities[:, :_BRANCHING_FACTOR] = rng.dirichlet(np.ones(_BRANCHING_FACTOR), count)
        return rng.permuted(probabilities, axis=1), rng.random(count)

    def sample_variant(probabilities: Array, rewards: Array) -> TabularMDP:
        probabilities, rewards, is_resampled = (
            probabilities.copy(),
            rewards.copy(),
            _sample_mask(rng, n_pairs, _RESAMPLED_PAIR_COUNT),
        )
        probabilities[is_resampled], rewards[is_resampled] = sample_pairs(_RESAMPLED_PAIR_COUNT)
        shape = _GARNET_STATE_COUNT, _GARNET_ACTION_COUNT
        return TabularMDP.from_arrays(probabilities.reshape(*shape, -1), rewards.reshape(shape))

    probabilities, rewards = sample_pairs(n_pairs)
    return VariantSampler(
        partial(sample_variant, probabilities, rewards), partial(sample_variant, probabilities, 1 - rewards)
    )


def sample_mountain_car(rng: Generator) -> VariantSampler:
    """Sample MountainCar variants with the goal on either hill. Misleading variants reverse the force."""

    def sample_variant(is_force_reversed: bool) -> TabularMDP:
        mdp = _build_binned_car(is_force_reversed)
        position, goal_bin = mdp.features[:, 0], rng.choice([*_LEFT_GOAL_BINS, *_RIGHT_GOAL_BINS])
        return replace_goal(mdp, position <= goal_bin if goal_bin in _LEFT_GOAL_BINS else position >= goal_bin)

    return VariantSampler(partial(sample_variant, False), partial(sample_variant, True))


def _sample_mask(rng: Generator, size: int, count: int) -> Array:
    """Sample a boolean mask of length `size` with `count` true entries."""
    return rng.permutation(size) < count


def _list_inner_cells() -> Array:
    """List the indices of all cells except the start and the goal."""
    return np.arange(1, _LAKE_SIDE**2 - 1)


def _sample_tiles(rng: Generator) -> Array:
    rows = generate_random_map(_LAKE_SIDE, _FROZEN_FRACTION, int(rng.integers(SEED_LIMIT)))
    return np.array(list("".join(rows)))


def _build_lake(tiles: Array, **settings: Any) -> TabularMDP:
    return as_mdp(FrozenLakeEnv(desc=["".join(row) for row in tiles.reshape(_LAKE_SIDE, -1)], **settings))


@cache
def _build_taxi(is_rainy: bool) -> tuple[TabularMDP, Array, Array]:
    """Return Taxi's MDP, each state's cell index, and the pairs of cells that a move connects."""
    env = TaxiEnv(is_rainy=is_rainy)
    mdp = as_mdp(env)
    positions = [tuple(env.decode(state))[:2] for state in range(mdp.n_states)]
    state_cells = np.unique(positions, axis=0, return_inverse=True)[1]
    cells, next_cells = state_cells[mdp.outcome_pairs // mdp.n_actions], state_cells[mdp.next_state]
    return mdp, state_cells, np.unique(np.column_stack([cells, next_cells])[cells < next_cells], axis=0)


@cache
def _build_binned_car(is_force_reversed: bool) -> TabularMDP:
    """Build MountainCar without a goal, discretized into bins of position and velocity.

    A bin's outcomes are those of evenly spaced points in it. Each action is repeated `_ACTION_REPEAT` times, so that
    the state can leave its bin.
    """
    env: Any = MountainCarEnv()
    box: gym.spaces.Box = env.observation_space
    bin_width = (box.high - box.low) / _CAR_BIN_COUNT
    bins = np.array(list(product(range(_CAR_BIN_COUNT), repeat=2)))
    points = (np.array(list(product(range(_POINTS_PER_BIN_AXIS), repeat=2))) + 0.5) / _POINTS_PER_BIN_AXIS
    if is_force_reversed:
        env.force = -env.force

    def discretize_observation(observation: Array) -> int:
        position, velocity = np.clip((observation - box.low) // bin_width, 0, _CAR_BIN_COUNT - 1)
        return int(position * _CAR_BIN_COUNT + velocity)

    probabilities = np.zeros((len(bins), env.action_space.n, len(bins)))
    for state, action, point in product(range(len(bins)), range(env.action_space.n), points):
        env.state = box.low + (bins[state] + point) * bin_width
        for _ in range(_ACTION_REPEAT):
            observation = env.step(action)[0]
        probabilities[state, action, discretize_observation(observation)] += 1 / len(points)
    starts = np.bincount(
        [discretize_observation(env.reset(seed=seed)[0]) for seed in range(_START_SAMPLE_COUNT)], minlength=len(bins)
    )
    mdp = TabularMDP.from_arrays(probabilities, np.full(probabilities.shape[:2], -1.0), starts / starts.sum())
    return replace(mdp, features=bins, feature_space=FeatureSpace((_CAR_BIN_COUNT, _CAR_BIN_COUNT)))
