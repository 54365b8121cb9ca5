"""The MiniGrid experiment's tasks and scales."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

SOURCE_TASK, SOURCE_STEPS = "DoorKey-8x8-v0", 500


class MiniGridTarget(NamedTuple):
    """A target's `family`, which is excluded from its sources, and its training `steps` after the source task."""

    family: str
    steps: int


TARGETS = {
    "DoorKey-16x16-v0": MiniGridTarget("DoorKey", 0),
    "LavaCrossingS11N5-v0": MiniGridTarget("Crossing", 500),
    "MultiRoom-N4-S5-v1": MiniGridTarget("MultiRoom", 500),
    "UnlockPickup-v0": MiniGridTarget("UnlockPickup", 3000),
    "BlockedUnlockPickup-v0": MiniGridTarget("UnlockPickup", 3000),
    "KeyCorridorS3R3-v0": MiniGridTarget("KeyCorridor", 3000),
    "ObstructedMaze-2Dlh-v0": MiniGridTarget("ObstructedMaze", 3000),
}
# The agent was developed on the tasks above, and its warnings on these two.
UNSUPPORTED_TASKS = ("Dynamic-Obstacles-8x8-v0", "Fetch-8x8-N3-v0")
HELD_OUT_TASKS = (
    "Unlock-v0",
    "FourRooms-v0",
    "LavaGapS7-v0",
    "DistShift2-v0",
    "MazeLavaS11-v0",
    "LockedRoom-v0",
    "RedBlueDoors-6x6-v0",
    "MemoryS11-v0",
    "GoToDoor-6x6-v0",
    "PutNear-6x6-N2-v1",
)
CHECKPOINTS = (0, 25, 50, 75, 100, 150, 200, 300, 400, 500, 750, 1000, 1500, 2000, 3000)


@dataclass(frozen=True)
class MiniGridScale:
    """The experiment's sizes. `family_steps` are the training steps in each source family and each extra task."""

    targets: Mapping[str, MiniGridTarget]
    extra_tasks: Sequence[str]
    curve_tasks: Sequence[str] = ("DoorKey-5x5-v0", SOURCE_TASK)
    seed_count: int = 10
    layout_count: int = 50
    family_steps: int = 1000
    extra_seed_count: int = 3
    extra_layout_count: int = 20
    matrix_seed_count: int = 2
    matrix_layout_count: int = 10
    board_steps: int = 2000
    board_sides: tuple[int, int] = (7, 14)
    curve_steps: int = 500
    ppo_seed_count: int = 3
    ppo_steps: int = 100_352  # the zoo's budget for DoorKey-5x5, in whole rollouts


FULL_SCALE = MiniGridScale(TARGETS, (*HELD_OUT_TASKS, *UNSUPPORTED_TASKS))
QUICK_SCALE = MiniGridScale(
    {name: TARGETS[name] for name in ("LavaCrossingS11N5-v0", "MultiRoom-N4-S5-v1")},
    extra_tasks=("LavaGapS7-v0",),
    curve_tasks=("DoorKey-5x5-v0",),
    seed_count=1,
    layout_count=4,
    family_steps=300,
    extra_seed_count=1,
    extra_layout_count=2,
    matrix_seed_count=1,
    matrix_layout_count=2,
    board_steps=500,
    board_sides=(7, 9),
    curve_steps=300,
    ppo_seed_count=1,
    ppo_steps=1024,
)
