"""Tasks and suites as plain data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

import gymnasium as gym

from tasklib_envs.adapters.wrapper_inspection import DEFAULT_EPISODE_LIMIT
from tasklib_envs.aliases import Env
from tasklib_envs.maps import to_text
from tasklib_envs.maps.layout import Layout

COMPLEX_GRID = "tasklib_envs:tasklib/ComplexGrid-v0"
SIMPLE_GRID = "tasklib_envs:tasklib/SimpleGrid-v1"
STICKY_ROOM = "tasklib_envs:tasklib/StickyRoom-v0"
_STEPS_PER_FREE_CELL = 4


@dataclass(frozen=True)
class Task:
    """A named specification of one env.

    Args:
        name: the task's name.
        env_id: a Gymnasium env id.
        params: JSON-serializable keyword arguments of `gym.make`.
    """

    name: str
    env_id: str
    params: dict[str, Any] = field(default_factory=dict)

    def make(self, **overrides: object) -> Env:
        """Create the env.

        Args:
            **overrides: keyword arguments of `gym.make`, which take precedence over `params`.

        Returns:
            A new env.
        """
        return gym.make(self.env_id, **{**self.params, **overrides})


@dataclass(frozen=True)
class Suite(Sequence[Task]):
    """A sequence of related tasks: those of `library`, followed by those of `targets`.

    Args:
        library: the source tasks.
        targets: the held-out target tasks.
    """

    library: tuple[Task, ...]
    targets: tuple[Task, ...]

    @overload
    def __getitem__(self, index: int) -> Task: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Task]: ...
    def __getitem__(self, index: int | slice) -> Task | Sequence[Task]:
        return (self.library + self.targets)[index]

    def __iter__(self) -> Iterator[Task]:
        return iter(self.library + self.targets)

    def __len__(self) -> int:
        return len(self.library) + len(self.targets)


def compute_time_limit(layout: Layout) -> int:
    """Return a time limit that covers the longest path through `layout`, with turns and slips."""
    return max(DEFAULT_EPISODE_LIMIT, _STEPS_PER_FREE_CELL * int((~layout.walls).sum()))


def layout_task(name: str, layout: Layout, env_id: str = SIMPLE_GRID, **params: object) -> Task:
    """Create a task that stores its map as text, with a time limit proportional to the map's free cells.

    `collision_reward` defaults to None (no penalty), since on a large map collision penalties outweigh the goal reward.

    Args:
        name: the task's name.
        layout: the map.
        env_id: the id of a grid env.
        **params: further env parameters, which take precedence over the defaults.

    Returns:
        The task. Its default time limit is at least 1,000 steps.
    """
    rows = to_text(layout).splitlines()
    defaults = {"layout": rows, "max_episode_steps": compute_time_limit(layout), "collision_reward": None}
    return Task(name, env_id, defaults | params)
