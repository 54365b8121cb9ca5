"""Two fully observed envs whose rules differ from MiniGrid's. Each episode samples a new solvable board."""

from abc import ABC, abstractmethod
from collections import deque
from typing import Any

import gymnasium as gym
import numpy as np

from tasklib_envs import validators
from tasklib_envs.aliases import Info
from tasklib_envs.arrays import Array
from tasklib_envs.maps.movement import FOUR_DIRECTIONS

type Point = tuple[int, int]
type Positions = tuple[Point, ...]  # the agent's position, then each block's

FLOOR, WALL, TARGET, ICE = range(4)
_GROUND, _BLOCK = range(2)  # the channels
_MIN_SIDE = 6
_STEPS_PER_SIDE = 8


class BoardEnv(gym.Env[Any, Any], ABC):
    """A walled square. Channel 0 is the ground, and channel 1 marks a block. The last piece must reach the target.

    Actions: 0 north, 1 east, 2 south, 3 west.
    """

    piece_count: int
    positions: Positions
    ground_probabilities: tuple[float, float, float, float]  # of floor, wall, target and ice

    def __init__(self, side: int = 7) -> None:
        self.side = validators.check_integer("side", side, _MIN_SIDE)
        cells = gym.spaces.Box(0, ICE, (side, side, 2), np.uint8)
        self.observation_space = gym.spaces.Dict(cells=cells, position=gym.spaces.MultiDiscrete([side, side]))
        self.action_space = gym.spaces.Discrete(len(FOUR_DIRECTIONS))

    @abstractmethod
    def compute_next_positions(self, positions: Positions, direction: Point) -> Positions: ...

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self.remaining_steps = _STEPS_PER_SIDE * self.side
        self._sample_board()
        while not self._is_solvable():
            self._sample_board()
        return self._build_observation(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, Info]:
        self.positions = self.compute_next_positions(self.positions, FOUR_DIRECTIONS[action])
        self.remaining_steps -= 1
        is_solved = self.ground[self.positions[-1]] == TARGET
        return self._build_observation(), float(is_solved), is_solved, self.remaining_steps == 0, {}

    def _sample_board(self) -> None:
        inner_side = self.side - 2
        inner_ground = self.np_random.choice(
            len(self.ground_probabilities), (inner_side, inner_side), p=self.ground_probabilities
        )
        self._ground_array: Array = np.pad(inner_ground, 1, constant_values=WALL)
        cell_indices = self.np_random.choice(inner_side**2, self.piece_count + 1, replace=False).tolist()
        target, *positions = [(1 + index % inner_side, 1 + index // inner_side) for index in cell_indices]
        for x, y in positions:
            self._ground_array[y, x] = FLOOR
        self._ground_array[target[::-1]] = TARGET
        self.ground = {(x, y): int(kind) for (y, x), kind in np.ndenumerate(self._ground_array)}
        self.positions = tuple(positions)

    def _is_solvable(self) -> bool:
        visited, queue = {self.positions}, deque([(self.positions, self.remaining_steps)])
        while queue:
            positions, remaining_steps = queue.popleft()
            if self.ground[positions[-1]] == TARGET:
                return True
            successors = {self.compute_next_positions(positions, direction) for direction in FOUR_DIRECTIONS} - visited
            if remaining_steps:
                visited |= successors
                queue.extend((successor, remaining_steps - 1) for successor in successors)
        return False

    def _build_observation(self) -> dict[str, Array]:
        cells = np.zeros((self.side, self.side, 2), np.uint8)
        cells[..., _GROUND] = self._ground_array
        agent, *blocks = self.positions
        for x, y in blocks:
            cells[y, x, _BLOCK] = 1
        return {"cells": cells, "position": np.array(agent)}


class PushingEnv(BoardEnv):
    """Push the block onto the target. It cannot be pulled, so a wrong push can lose the episode."""

    piece_count = 2
    ground_probabilities = (0.9, 0.1, 0, 0)

    def compute_next_positions(self, positions: Positions, direction: Point) -> Positions:
        agent, block = _offset_point(positions[0], direction), positions[1]
        if agent == block:
            block = _offset_point(block, direction)
        return positions if WALL in (self.ground[agent], self.ground[block]) else (agent, block)


class SlidingEnv(BoardEnv):
    """Reach the target. On ice, the agent keeps moving until it leaves the ice or collides with a wall."""

    piece_count = 1
    ground_probabilities = (0.15, 0.15, 0, 0.7)

    def compute_next_positions(self, positions: Positions, direction: Point) -> Positions:
        (agent,) = positions
        while self.ground[_offset_point(agent, direction)] != WALL:
            agent = _offset_point(agent, direction)
            if self.ground[agent] != ICE:
                break
        return (agent,)


def _offset_point(point: Point, direction: Point) -> Point:
    return point[0] + direction[0], point[1] + direction[1]
