"""Carroll and Seppi's grid world."""

import numpy as np

from tasklib_envs.arrays import Array
from tasklib_envs.environments.grid import GridEnv
from tasklib_envs.maps.movement import EIGHT_DIRECTIONS

N_HEADINGS = len(EIGHT_DIRECTIONS)


class ComplexGrid(GridEnv):
    """A grid in which the agent has one of eight headings. `GridEnv` documents the parameters.

    - Actions: 0 forward, 1 backward, 2 turn 45° left, 3 turn 45° right.
    - Features: x, y, heading (0 to 7, clockwise from north).
    - State index: `(y * width + x) * 8 + heading`.
    """

    directions = EIGHT_DIRECTIONS

    def compute_next_states(self, destinations: Array) -> Array:
        heading = np.arange(N_HEADINGS, dtype=np.int32)
        cells = np.arange(len(destinations), dtype=np.int32)[:, None]
        forward = destinations * N_HEADINGS + heading
        backward = np.roll(destinations, N_HEADINGS // 2, axis=1) * N_HEADINGS + heading
        left = cells * N_HEADINGS + (heading - 1) % N_HEADINGS
        right = cells * N_HEADINGS + (heading + 1) % N_HEADINGS
        return np.stack([forward, backward, left, right], axis=-1)

    def get_substate(self, features: Array) -> Array:
        return features[..., 2]

    def get_agent_pose(self, substate: int) -> tuple[int, bool]:
        return substate, False
