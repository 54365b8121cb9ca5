"""Sticky Room's adhesives, and the chemicals that neutralize them."""

import numpy as np
from numpy.typing import ArrayLike

from tasklib_envs import validators
from tasklib_envs.arrays import Array

N_GROUPS, N_CHEMICALS = 5, 8
N_VALUES, BLOCK_SIZE = 100, 20  # the range of each adhesive coordinate, and the side of a block


class Chemistry:
    """The 100×100 adhesives, tiled by 25 blocks: five for each group. One chemical neutralizes each group."""

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng(validators.check_integer("chemistry_seed", seed, 0))
        blocks_per_side = N_VALUES // BLOCK_SIZE
        self.blocks = rng.permutation(np.arange(blocks_per_side * blocks_per_side) % N_GROUPS).reshape(
            blocks_per_side, blocks_per_side
        )
        self.neutralizers = rng.permutation(N_CHEMICALS)[:N_GROUPS]

    def get_group(self, c1: ArrayLike, c2: ArrayLike) -> Array:
        """Return the group, 0 to 4, of each adhesive `(c1, c2)`."""
        groups: Array = self.blocks[np.asarray(c1) // BLOCK_SIZE, np.asarray(c2) // BLOCK_SIZE]
        return groups

    def get_chemical(self, c1: ArrayLike, c2: ArrayLike) -> Array:
        """Return the chemical, 0 to 7, that neutralizes each adhesive. Action `4 + chemical` deploys it."""
        chemicals: Array = self.neutralizers[self.get_group(c1, c2)]
        return chemicals

    def sample_adhesives(self, rng: np.random.Generator, groups: ArrayLike, count: int) -> Array:
        """Return `[count, 2]` adhesives `(c1, c2)`, sampled uniformly from those of `groups`."""
        adhesives = np.indices((N_VALUES, N_VALUES)).reshape(2, -1).T[1:]  # (0, 0) encodes no adhesive
        return rng.choice(adhesives[np.isin(self.get_group(*adhesives.T), groups)], count)
