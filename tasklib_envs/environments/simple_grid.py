"""The standard four-action grid world."""

from tasklib_envs.arrays import Array
from tasklib_envs.environments.grid import GridEnv
from tasklib_envs.maps.movement import FOUR_DIRECTIONS


class SimpleGrid(GridEnv):
    """A grid in which the agent has no heading. `GridEnv` documents the parameters.

    - Actions: 0 north, 1 east, 2 south, 3 west.
    - Features: x, y.
    - State index: `y * width + x`.
    """

    directions = FOUR_DIRECTIONS

    def compute_next_states(self, destinations: Array) -> Array:
        return destinations[:, None, :]
