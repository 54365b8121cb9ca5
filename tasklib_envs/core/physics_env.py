"""The base class that exposes a Gymnasium env's physical constants as mutable parameters."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from tasklib_envs import validators
from tasklib_envs.aliases import Info
from tasklib_envs.arrays import Array
from tasklib_envs.rendering.window import Window


class PhysicsEnv(gym.Env[Any, Any], ABC):
    """Routes assignment, `set_wrapper_attr` and `reset(options=)` through `set_parameters`.

    A subclass lists this class before the Gymnasium env that it extends, and ends its constructor with
    `initialize_parameters`.

    Attributes:
        parameter_by_attribute: Gymnasium's attribute names that correspond to one parameter, and that parameter.
        reserved_names: other names of physical constants, which cannot be changed.
        reset_options: the keys of `options` that Gymnasium's own `reset` reads.
    """

    parameter_by_attribute: ClassVar[Mapping[str, str]] = {}
    reserved_names: ClassVar[frozenset[str]] = frozenset()
    reset_options: ClassVar[tuple[str, ...]] = ("low", "high")

    _parameters: Mapping[str, float] = {}
    _intercepted_names: frozenset[str] = frozenset()  # empty while Gymnasium's constructor runs
    _window: Window | None = None

    @abstractmethod
    def compute_attributes(self, parameters: Mapping[str, float]) -> dict[str, Any]:
        """Return each Gymnasium attribute that depends on `parameters`. Raise ValueError if one is out of range."""

    @abstractmethod
    def draw_frame(self) -> Array:
        """Return the current state as an RGB image."""

    @property
    def parameters(self) -> dict[str, float]:
        """A copy of the current parameters, by their names in the constructor."""
        return dict(self._parameters)

    def initialize_parameters(self, **parameters: float) -> None:
        """Declare the env's parameters, with their initial values."""
        self._parameters = parameters
        self.set_parameters(**parameters)
        self._intercepted_names = self.reserved_names.union(parameters, self.compute_attributes(self._parameters))

    def set_parameters(self, **values: Any) -> None:
        """Change parameters, the constants derived from them and `spec.kwargs`. After an error, nothing has changed.

        Args:
            values: new values, by the constructor's names or by Gymnasium's attribute names.

        Raises:
            TypeError: a parameter's value is not a number.
            ValueError: a value is out of range or conflicts with another, or a name is not a parameter.
        """
        changes = {}
        for name, value in values.items():
            if (parameter := self.parameter_by_attribute.get(name, name)) in self._parameters:
                changes[parameter] = validators.check_number(name, value)
        parameters = {**self._parameters, **changes}
        attributes = parameters | self.compute_attributes(parameters)
        for name, value in values.items():
            self._check_resulting_value(name, value, attributes.get(name, getattr(self, name, None)))
        for name, value in attributes.items():
            super().__setattr__(name, value)
        self._parameters = parameters
        if self.spec is not None:
            self.spec = replace(self.spec, kwargs=self.spec.kwargs | changes)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._intercepted_names:
            self.set_parameters(**{name: value})
        else:
            object.__setattr__(self, name, value)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """Intercept reserved names too. Gymnasium would set them on the outermost wrapper, with no effect."""
        return super().set_wrapper_attr(name, value, force=force or name in self._intercepted_names)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        """Start an episode.

        Args:
            seed: seeds the env's random generator.
            options: Gymnasium's own reset options, and parameter values, which also apply to later episodes.

        Returns:
            The observation and the info dict.

        Raises:
            TypeError: a parameter's value is not a number.
            ValueError: an option is unknown or out of range. No parameter has then changed.
        """
        values = {name: value for name, value in (options or {}).items() if name not in self.reset_options}
        if not values:
            return super().reset(seed=seed, options=options)
        if unknown_names := [name for name in values if name not in self._intercepted_names]:
            valid_names = ", ".join([*self.reset_options, *self._parameters])
            raise ValueError(
                f"{type(self).__name__} has no reset option {unknown_names[0]!r}: options may have {valid_names}"
            )
        previous_parameters, previous_spec = self._parameters, self.spec
        self.set_parameters(**values)
        try:
            return super().reset(seed=seed, options=options)
        except ValueError:  # Gymnasium rejected one of its own options
            self.set_parameters(**previous_parameters)
            self.spec = previous_spec
            raise

    def render(self) -> Any:
        if self.render_mode not in self.metadata["render_modes"] or getattr(self, "state", None) is None:
            return super().render()  # no state or no valid render mode
        if self.render_mode == "rgb_array":
            return self.draw_frame()
        self._window = self._window or Window(self.metadata["render_fps"])
        self._window.show(self.draw_frame())
        return None

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None
        super().close()

    def _check_resulting_value(self, name: str, requested: Any, resulting: Any) -> None:
        """Raise ValueError unless `requested` equals `resulting`, as it must for a derived or fixed constant."""
        if resulting is not None and _is_close(requested, resulting):
            return
        reason = "is not a parameter" if resulting is None else f"would be {resulting!r}"
        raise ValueError(
            f"cannot set {name}={requested!r} on {type(self).__name__}: {name} {reason}. "
            f"Only these parameters can be changed: {', '.join(self._parameters)}"
        )


def _is_close(first: Any, second: Any) -> bool:
    try:
        return np.shape(first) == np.shape(second) and np.allclose(first, second, rtol=1e-12, atol=0)
    except TypeError:  # not numeric, such as the name of an integrator
        return bool(np.array_equal(first, second))
