"""Gymnasium's classic control envs, with their physical constants as parameters. The defaults are Gymnasium's.

A negative force or torque reverses the controls.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv, MountainCarEnv, PendulumEnv

from tasklib_envs.arrays import Array
from tasklib_envs.core.physics_env import PhysicsEnv
from tasklib_envs.rendering.classic_control import draw_acrobot, draw_cartpole, draw_mountain_car, draw_pendulum

# Names that one of these envs uses and that are plausible for another, where assigning them would have no effect.
_COMMON_NAMES = frozenset(
    {"g", "gravity", "m", "mass", "l", "length", "force", "force_mag", "torque", "max_torque", "max_speed", "dt", "tau"}
)


class CartPole(PhysicsEnv, CartPoleEnv):
    """Gymnasium's CartPole with mutable physical parameters.

    Args:
        gravity: the gravitational acceleration.
        cart_mass: the cart's mass.
        pole_mass: the pole's mass.
        length: half of the pole's length, as in Gymnasium.
        force: the magnitude of the force that an action applies.
        render_mode: None, "rgb_array" or "human".

    Raises:
        TypeError: a parameter is not a number.
        ValueError: a parameter is not finite, or a mass or `length` is not positive.
    """

    parameter_by_attribute: ClassVar = {"masscart": "cart_mass", "masspole": "pole_mass", "force_mag": "force"}
    reserved_names = _COMMON_NAMES | {"kinematics_integrator", "theta_threshold_radians", "x_threshold"}

    def __init__(
        self,
        gravity: float = 9.8,
        cart_mass: float = 1.0,
        pole_mass: float = 0.1,
        length: float = 0.5,
        force: float = 10.0,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(render_mode=render_mode)
        self.initialize_parameters(
            gravity=gravity, cart_mass=cart_mass, pole_mass=pole_mass, length=length, force=force
        )

    def compute_attributes(self, parameters: Mapping[str, float]) -> dict[str, Any]:
        _check_positive(parameters, "cart_mass", "pole_mass", "length")
        return {
            "masscart": parameters["cart_mass"],
            "masspole": parameters["pole_mass"],
            "force_mag": parameters["force"],
            "total_mass": parameters["pole_mass"] + parameters["cart_mass"],
            "polemass_length": parameters["pole_mass"] * parameters["length"],
        }

    def draw_frame(self) -> Array:
        return draw_cartpole(self)


class Pendulum(PhysicsEnv, PendulumEnv):
    """Gymnasium's Pendulum with mutable physical parameters.

    Args:
        gravity: the gravitational acceleration.
        mass: the pendulum's mass.
        length: the pendulum's length.
        torque: a multiplier of the action, so that all pendulums share one action space.
        render_mode: None, "rgb_array" or "human".

    Raises:
        TypeError: a parameter is not a number.
        ValueError: a parameter is not finite, `mass` or `length` is not positive, or `torque` is 0.
    """

    parameter_by_attribute: ClassVar = {"g": "gravity", "m": "mass", "l": "length"}
    reserved_names = _COMMON_NAMES
    reset_options = ("x_init", "y_init")

    def __init__(
        self,
        gravity: float = 10.0,
        mass: float = 1.0,
        length: float = 1.0,
        torque: float = 1.0,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(render_mode)
        self.initialize_parameters(gravity=gravity, mass=mass, length=length, torque=torque)

    def compute_attributes(self, parameters: Mapping[str, float]) -> dict[str, Any]:
        _check_positive(parameters, "mass", "length")
        if parameters["torque"] == 0:
            raise ValueError("torque must not be 0")
        return {
            "g": parameters["gravity"],
            "m": parameters["mass"] / parameters["torque"],  # Gymnasium uses the mass only to divide the action by
            "l": parameters["length"],
        }

    def draw_frame(self) -> Array:
        return draw_pendulum(self)


class MountainCar(PhysicsEnv, MountainCarEnv):
    """Gymnasium's MountainCar with mutable physical parameters.

    Args:
        gravity: the scale of the slope's acceleration.
        force: the acceleration that an action applies.
        render_mode: None, "rgb_array" or "human".

    Raises:
        TypeError: a parameter is not a number.
        ValueError: a parameter is not finite.
    """

    reserved_names = _COMMON_NAMES | {"min_position", "max_position", "goal_position", "goal_velocity", "low", "high"}

    def __init__(self, gravity: float = 0.0025, force: float = 0.001, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self.initialize_parameters(gravity=gravity, force=force)

    def compute_attributes(self, parameters: Mapping[str, float]) -> dict[str, Any]:
        return {}  # the parameters have Gymnasium's names

    def draw_frame(self) -> Array:
        return draw_mountain_car(self)


class Acrobot(PhysicsEnv, AcrobotEnv):
    """Gymnasium's Acrobot with mutable physical parameters.

    Each link's centre of mass is at its midpoint. Termination depends only on the angles, as in Gymnasium.

    Args:
        upper_mass: the mass of the upper link.
        lower_mass: the mass of the lower link.
        upper_length: the length of the upper link.
        lower_length: the length of the lower link.
        torque: a multiplier of the action's torque.
        render_mode: None, "rgb_array" or "human".

    Raises:
        TypeError: a parameter is not a number.
        ValueError: a parameter is not finite, or a mass or length is not positive.
    """

    parameter_by_attribute: ClassVar = {
        "LINK_MASS_1": "upper_mass",
        "LINK_MASS_2": "lower_mass",
        "LINK_LENGTH_1": "upper_length",
        "LINK_LENGTH_2": "lower_length",
    }
    reserved_names = _COMMON_NAMES | {"LINK_MOI", "MAX_VEL_1", "MAX_VEL_2", "torque_noise_max", "book_or_nips"}

    def __init__(
        self,
        upper_mass: float = 1.0,
        lower_mass: float = 1.0,
        upper_length: float = 1.0,
        lower_length: float = 1.0,
        torque: float = 1.0,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(render_mode)
        self.initialize_parameters(
            upper_mass=upper_mass,
            lower_mass=lower_mass,
            upper_length=upper_length,
            lower_length=lower_length,
            torque=torque,
        )

    def compute_attributes(self, parameters: Mapping[str, float]) -> dict[str, Any]:
        _check_positive(parameters, *self.parameter_by_attribute.values())
        return {attribute: parameters[name] for attribute, name in self.parameter_by_attribute.items()} | {
            "LINK_COM_POS_1": parameters["upper_length"] / 2,
            "LINK_COM_POS_2": parameters["lower_length"] / 2,
            # A tuple, since assigning to an item would bypass `set_parameters`.
            "AVAIL_TORQUE": tuple(parameters["torque"] * torque for torque in AcrobotEnv.AVAIL_TORQUE),
        }

    def draw_frame(self) -> Array:
        return draw_acrobot(self)


def _check_positive(parameters: Mapping[str, float], *names: str) -> None:
    for name in names:
        if parameters[name] <= 0:
            raise ValueError(f"{name} must be above 0, not {parameters[name]}")
