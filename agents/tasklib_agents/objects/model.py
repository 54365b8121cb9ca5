"""The object model."""

from copy import deepcopy
from typing import Any, Self

from tasklib_agents.objects.dynamics import RuleSet
from tasklib_agents.objects.experience import TaskExperience
from tasklib_agents.objects.observations import ObjectInterface
from tasklib_agents.objects.rule_formatter import Names, RuleFormatter
from tasklib_envs import validators
from tasklib_envs.files import PathLike
from tasklib_similarity import load_state, save_state
from tasklib_similarity.data.state_dicts import StateDict, require_key

_KEY = "object_model"


class ObjectModel:
    """The effects of actions on the cells around an agent, and the rewards of each task. Tasks can share it.

    It is a transition prediction model over egocentric features. `print` shows its rules.

    Args:
        xi: the L1 distance within which two effect distributions are merged, from 0 to 2.

    Attributes:
        xi: as above.
        interface: the channel and heading counts of its tasks, or None before the first task.
        tasks: the experience of each task, oldest first.

    Raises:
        ValueError: `xi` is out of range.
    """

    def __init__(self, *, xi: float = 0.3) -> None:
        self.xi = validators.check_number("xi", xi, 0, 2)
        self.interface: ObjectInterface | None = None
        self.tasks: list[TaskExperience] = []

    def __str__(self) -> str:
        return self.describe()

    @property
    def steps(self) -> int:
        """The total number of env steps in all its tasks."""
        return sum(task.steps for task in self.tasks)

    def check_interface(self, interface: ObjectInterface) -> None:
        """Check that a task can share this model.

        Args:
            interface: the task's channel, heading and action counts.

        Raises:
            ValueError: the channel or heading count differs from the model's.
        """
        if self.interface not in (None, interface):
            raise ValueError(f"the model is of tasks with {self.interface}, but this one has {interface}")

    def add_task(self, task: TaskExperience, interface: ObjectInterface) -> None:
        """Append a task's experience, without copying it.

        Args:
            task: the experience.
            interface: the task's channel, heading and action counts.

        Raises:
            ValueError: the channel or heading count differs from the model's.
        """
        self.check_interface(interface)
        self.interface = interface
        self.tasks.append(task)

    def update(self, state: StateDict) -> None:
        """Add the tasks of a state dict, except those that the model already has.

        Args:
            state: the state dict of an `ObjectAgent` or of another `ObjectModel`.

        Raises:
            ValueError: `state` has no object model, or has other channel or heading counts.
        """
        other_model = self.from_state_dict(state)
        for task in other_model.tasks:
            if other_model.interface is not None and task not in self.tasks:
                self.add_task(task, other_model.interface)

    def copy(self) -> Self:
        """Copy the model.

        Returns:
            A deep copy, which can be trained without changing this model.
        """
        return deepcopy(self)

    def describe(self, names: Names | None = None) -> str:
        """Format each action's rule, and each task's rewarded events.

        Args:
            names: display names for the actions and cell values.

        Returns:
            Indented text.
        """
        if self.interface is None or not self.steps:
            return "The model has no experience yet."
        formatter = RuleFormatter(names or Names(), has_heading=self.interface.n_headings > 1)
        lines = list(formatter.format_rules(RuleSet(self.tasks[-1], self.tasks[:-1], self.xi)))
        for index, task in enumerate(self.tasks, start=1):
            lines.append(f"Task {index}, in {task.steps:,} steps:")
            lines += list(formatter.format_rewards(task)) or ["  no reward or termination"]
        return "\n".join(lines)

    def state_dict(self) -> dict[str, Any]:
        """Copy the experience. The rules are not stored, since they are refitted from it.

        Returns:
            Arrays and JSON data by key.
        """
        interface = self.interface
        interface_data = None if interface is None else interface.to_dict()
        state = {_KEY: {"xi": self.xi, "interface": interface_data, "tasks": len(self.tasks)}}
        if interface is not None:
            for index, task in enumerate(self.tasks):
                state |= task.state_dict(get_task_prefix(index), interface.n_channels)
        return state

    @classmethod
    def from_state_dict(cls, state: StateDict) -> Self:
        """Restore a model from a state dict.

        Args:
            state: the state dict of an `ObjectModel` or of an `ObjectAgent`.

        Returns:
            The model.

        Raises:
            ValueError: `state` has no object model, or its arrays have invalid shapes.
        """
        saved = require_key(state, _KEY)
        model = cls(xi=saved["xi"])
        for index in range(saved["tasks"]):
            interface = ObjectInterface.from_dict(saved["interface"])
            model.add_task(
                TaskExperience.from_state_dict(state, get_task_prefix(index), interface.n_channels), interface
            )
        return model

    def save(self, path: PathLike) -> None:
        """Write the state dict to a file, atomically.

        Args:
            path: the file, which is replaced if it exists.

        Raises:
            OSError: the file cannot be written.
        """
        save_state(self.state_dict(), path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Restore a model from a file.

        Args:
            path: a file that `ObjectModel.save` or `ObjectAgent.save` wrote.

        Returns:
            The model.

        Raises:
            StateFileError: the file is damaged.
            ValueError: the file has no object model.
        """
        return cls.from_state_dict(load_state(path))


def get_task_prefix(index: int) -> str:
    """Return the prefix of the state dict keys of the task at `index`."""
    return f"{_KEY}.{index}"
