"""The typed view of an object agent's state dict."""

from functools import cached_property
from typing import Self

import numpy as np

from tasklib_similarity.data.object_steps import ObjectSteps
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.task_data import HELD_OUT_PERIOD, TaskData
from tasklib_similarity.data.task_kind import OBJECTS_KEY, TaskKind, detect_state_kind


class ObjectData(TaskData):
    """The local transitions of a grid task.

    Args:
        state: a state dict.

    Raises:
        ValueError: `state` is not the state dict of an object agent.
    """

    kind = TaskKind.OBJECTS

    def __post_init__(self) -> None:
        super().__post_init__()
        if (kind := detect_state_kind(self.state)) is not TaskKind.OBJECTS:
            raise ValueError(f"expected the state dict of an ObjectAgent, not that of a {kind.value} task")

    @property
    def key_prefix(self) -> str:
        """The prefix of the keys that hold this task, among all the tasks of the agent's model."""
        return str(self.state[OBJECTS_KEY]["task"])

    @cached_property
    def steps(self) -> ObjectSteps:
        """The distinct transitions, with their counts."""
        return ObjectSteps.from_state_dict(self.full_state, self.key_prefix)

    @property
    def scopes(self) -> dict[tuple[int, ...], list[int]]:
        """For each trigger, the slots that its rule depends on."""
        return {tuple(trigger): slots for *trigger, slots in self.state[OBJECTS_KEY]["scopes"]}

    @property
    def step_count(self) -> int:
        """The number of stored steps."""
        return int(self.steps.counts.sum())

    def build_policy(self, target: Self, rng: np.random.Generator) -> StateDict:
        """Return the stored policy, which plans online in the model that `ObjectAgent.from_state_dict` reads.

        Args:
            target: unused.
            rng: unused.

        Returns:
            The full state dict.
        """
        return self.full_state

    def split_transitions(self) -> tuple[Self, Self]:
        """Hold out every fourth distinct transition.

        Returns:
            The training set and the held-out set.
        """
        is_held_out = np.arange(len(self.steps.counts)) % HELD_OUT_PERIOD == 0
        training, held_out = (
            type(self)({**self.full_state, **self.steps.select_rows(mask).state_dict(self.key_prefix)})
            for mask in (~is_held_out, is_held_out)
        )
        return training, held_out
