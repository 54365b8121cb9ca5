"""Suites of one control task with varied physical parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from tasklib_envs import validators
from tasklib_envs.arrays import Array
from tasklib_envs.suites.task import Suite, Task

_EXTRAPOLATION_RANGE = (0.05, 0.25)  # an outside target's distance from the library's range, as a fraction of it


@dataclass(frozen=True)
class PhysicsFamily:
    """A control env and the parameter ranges of its suite.

    Attributes:
        env_name: the env's class name.
        episode_limit: its time limit.
        control_parameter: the name of the parameter that scales the actions.
        ranges: the library's minimum and maximum of each parameter.
    """

    env_name: str
    episode_limit: int
    control_parameter: str
    ranges: Mapping[str, tuple[float, float]]

    def make_task(self, name: str, normalized_parameters: Array) -> Task:
        """Create a task from `[n_parameters]` log-scaled values, where 0 is a range's minimum and 1 its maximum."""
        low, high = np.transpose(list(self.ranges.values()))
        values = [float(f"{value:.4g}") for value in low * (high / low) ** normalized_parameters]
        return Task(name, f"tasklib_envs:tasklib/{self.env_name}-v0", dict(zip(self.ranges, values, strict=True)))

    def normalize_parameters(self, task: Task) -> Array:
        """Return the parameters of `task` on the scale of `make_task`."""
        low, high = np.transpose(list(self.ranges.values()))
        return np.asarray(np.log([task.params[name] for name in self.ranges] / low) / np.log(high / low))


FAMILIES = {
    "cartpole": PhysicsFamily(
        "CartPole", 500, "force", {"gravity": (5, 30), "cart_mass": (0.5, 3), "length": (0.15, 2), "force": (4, 25)}
    ),
    "pendulum": PhysicsFamily(
        "Pendulum", 200, "torque", {"gravity": (4, 15), "mass": (0.5, 1.5), "length": (0.6, 1.4)}
    ),
    "mountain-car": PhysicsFamily("MountainCar", 200, "force", {"gravity": (0.0015, 0.004), "force": (0.0008, 0.002)}),
    "acrobot": PhysicsFamily(
        "Acrobot",
        500,
        "torque",
        {
            "upper_mass": (0.5, 2),
            "lower_mass": (0.5, 2),
            "upper_length": (0.6, 1.6),
            "lower_length": (0.6, 1.6),
            "torque": (0.7, 2),
        },
    ),
}


def build_physics_suite(name: str, seed: int = 0, n_library: int = 16, n_inside: int = 12, n_outside: int = 8) -> Suite:
    """Build a Latin hypercube of `n_library` sources, `n_inside` targets within its ranges and `n_outside` beyond.

    An outside target has one parameter outside the library's range.
    """
    family, rng = FAMILIES[name], np.random.default_rng(validators.check_integer("seed", seed, 0))
    n_parameters = len(family.ranges)
    levels = np.linspace(0, 1, validators.check_integer("n_library", n_library, 1))
    library = np.column_stack([rng.permutation(levels) for _ in range(n_parameters)])
    inside = rng.random((validators.check_integer("n_inside", n_inside, 0), n_parameters))
    outside = rng.random((validators.check_integer("n_outside", n_outside, 0), n_parameters))
    for normalized_parameters in outside:
        excess = rng.uniform(*_EXTRAPOLATION_RANGE)
        normalized_parameters[rng.integers(n_parameters)] = rng.choice([-excess, 1 + excess])

    def make_tasks(prefix: str, parameter_rows: Array) -> tuple[Task, ...]:
        return tuple(
            family.make_task(f"{prefix}-{index}", normalized_parameters)
            for index, normalized_parameters in enumerate(parameter_rows)
        )

    return Suite(make_tasks(name, library), make_tasks("inside", inside) + make_tasks("outside", outside))


SUITES: dict[str, Callable[..., Suite]] = {name: partial(build_physics_suite, name) for name in FAMILIES}
