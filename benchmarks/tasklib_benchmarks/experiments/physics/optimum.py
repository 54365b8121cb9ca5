"""The optimal return of tasks with two-dimensional states, by value iteration. Only the report uses it."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tasklib_benchmarks.experiments.physics.equations import EQUATIONS, measure_true_return
from tasklib_envs import Task
from tasklib_envs.adapters.wrapper_inspection import get_episode_limit
from tasklib_envs.arrays import Array

_POINTS_PER_AXIS = 301
_POINTS_PER_TORQUE = 30  # so that a finer grid has finer actions too


@dataclass(frozen=True, eq=False)
class StateGrid:
    """A regular grid over a two-dimensional state space. States are `[2, n]`, as in `equations`.

    Attributes:
        points: the number of grid points along each axis.
        has_angle: whether the first coordinate is an angle, which is observed as a cosine and a sine.
    """

    low: Array
    high: Array
    points: int
    has_angle: bool

    def list_states(self) -> Array:
        axes = np.linspace(self.low, self.high, self.points).T
        return np.reshape(np.meshgrid(*axes, indexing="ij"), (2, -1))

    def decode_observations(self, observations: Array) -> Array:
        if not self.has_angle:
            return observations.T
        cosines, sines, angular_velocities = observations.T
        return np.array([np.arctan2(sines, cosines), angular_velocities])

    def build_interpolation_matrix(self, states: Array) -> csr_array:
        """Build the bilinear interpolation weights `[n, points ** 2]` of `states` `[2, n]`."""
        coordinates = (states.T - self.low) / (self.high - self.low) * (self.points - 1)
        if self.has_angle:
            coordinates[:, 0] %= self.points - 1
        cells = coordinates.astype(int).clip(0, self.points - 2)
        columns, weights = [], []
        for corner in product((0, 1), repeat=2):
            columns.append((cells + corner) @ (self.points, 1))
            weights.append((1 - np.abs(coordinates - cells - corner)).prod(axis=1))
        rows = np.tile(np.arange(len(coordinates)), len(columns))
        return csr_array((np.concatenate(weights), (rows, np.concatenate(columns))), (len(coordinates), self.points**2))


def compute_optimal_return(task: Task, episodes: int, seed: int, points: int = _POINTS_PER_AXIS) -> float | None:
    """Compute the optimal return in the episodes of `measure_true_return`, up to the discretization error.

    Return None for Acrobot, whose four-dimensional grid would be too large.
    """
    env: Any = task.make().unwrapped
    match type(env).__name__:
        case "CartPole":
            return float(get_episode_limit(task.make()))
        case "Pendulum":
            high_corner = np.array([np.pi, env.max_speed])
            grid = StateGrid(-high_corner, high_corner, points, has_angle=True)
            actions = np.linspace([-env.max_torque], [env.max_torque], points // _POINTS_PER_TORQUE + 1)
        case "MountainCar":
            low, high = np.array([env.min_position, -env.max_speed]), np.array([env.max_position, env.max_speed])
            grid, actions = StateGrid(low, high, points, has_angle=False), np.arange(env.action_space.n)
        case _:
            return None
    return measure_true_return(
        task, _compute_optimal_policy(env, grid, actions, get_episode_limit(task.make())), episodes, seed
    )


def _compute_optimal_policy(env: Any, grid: StateGrid, actions: Array, horizon: int) -> Callable[[Array], Array]:
    """Run undiscounted finite-horizon value iteration. The policy is stateful, and serves one batch of episodes."""
    compute_action_values = _make_bellman_backup(env, grid, actions, grid.list_states())
    values_by_remaining_steps = [np.zeros(grid.points**2)]
    for _ in range(horizon - 1):
        values_by_remaining_steps.append(compute_action_values(values_by_remaining_steps[-1]).max(axis=0))

    def select_actions(observations: Array) -> Array:
        compute_action_values = _make_bellman_backup(env, grid, actions, grid.decode_observations(observations))
        return np.asarray(actions[compute_action_values(values_by_remaining_steps.pop()).argmax(axis=0)])

    return select_actions


def _make_bellman_backup(env: Any, grid: StateGrid, actions: Array, states: Array) -> Callable[[Array], Array]:
    """Return a function from the grid's state values to the action values `[n_actions, n]` of `states`."""
    step = EQUATIONS[type(env).__name__].step
    next_states, rewards, terminated = step(env, np.tile(states, len(actions)), actions.repeat(states.shape[1], axis=0))
    transition_matrix = grid.build_interpolation_matrix(next_states)
    return lambda values: (rewards + ~terminated * (transition_matrix @ values)).reshape(len(actions), -1)
