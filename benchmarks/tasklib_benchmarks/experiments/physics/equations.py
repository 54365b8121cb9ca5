"""Gymnasium's classic control dynamics, vectorized over episodes, for ground-truth returns.

Scoring an interval needs a ground truth with a far smaller error than its width, and so about 1,000 episodes per
policy. A test compares these steps with Gymnasium's. No agent or forecast uses them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tasklib_envs import Task
from tasklib_envs.adapters.wrapper_inspection import get_episode_limit
from tasklib_envs.arrays import Array

type _StepResult = tuple[Array, Array | float, Array]  # next states `[n_dimensions, n_episodes]`, rewards, terminations


class Equations(NamedTuple):
    """An env's vectorized dynamics. Initial states are uniform between `low` and `high`."""

    step: Callable[[Any, Array, Array], _StepResult]
    observe: Callable[[Array], Array]
    low: tuple[float, ...]
    high: tuple[float, ...]


def _step_cartpole(env: Any, states: Array, actions: Array) -> _StepResult:
    _, velocity, angle, angular_velocity = states
    cos, sin = np.cos(angle), np.sin(angle)
    force_per_mass = (
        (2 * actions - 1) * env.force_mag + env.polemass_length * angular_velocity**2 * sin
    ) / env.total_mass
    angular_acceleration = (env.gravity * sin - cos * force_per_mass) / (
        env.length * (4 / 3 - env.masspole * cos**2 / env.total_mass)
    )
    next_states = states + env.tau * np.array(
        [
            velocity,
            force_per_mass - env.polemass_length * angular_acceleration * cos / env.total_mass,
            angular_velocity,
            angular_acceleration,
        ]
    )
    return (
        next_states,
        1.0,
        (np.abs(next_states[0]) > env.x_threshold) | (np.abs(next_states[2]) > env.theta_threshold_radians),
    )


def _step_pendulum(env: Any, states: Array, actions: Array) -> _StepResult:
    (angle, angular_velocity), torque = states, actions[:, 0].clip(-env.max_torque, env.max_torque)
    cost = ((angle + np.pi) % (2 * np.pi) - np.pi) ** 2 + 0.1 * angular_velocity**2 + 0.001 * torque**2
    angular_acceleration = 3 * env.g / (2 * env.l) * np.sin(angle) + 3 / (env.m * env.l**2) * torque
    angular_velocity = (angular_velocity + env.dt * angular_acceleration).clip(-env.max_speed, env.max_speed)
    return np.array([angle + env.dt * angular_velocity, angular_velocity]), -cost, np.full(len(angle), False)


def _step_mountain_car(env: Any, states: Array, actions: Array) -> _StepResult:
    position, velocity = states
    velocity = (velocity + (actions - 1) * env.force - np.cos(3 * position) * env.gravity).clip(
        -env.max_speed, env.max_speed
    )
    position = (position + velocity).clip(env.min_position, env.max_position)
    velocity = np.where(position == env.min_position, velocity.clip(0), velocity)
    return np.array([position, velocity]), -1.0, (position >= env.goal_position) & (velocity >= env.goal_velocity)


def _step_acrobot(env: Any, states: Array, actions: Array) -> _StepResult:
    torque = np.array(env.AVAIL_TORQUE)[actions]
    derivatives = [_compute_acrobot_derivatives(env, states, torque)]
    for fraction in (1 / 2, 1 / 2, 1):  # of the step, in the classic Runge-Kutta method
        derivatives.append(_compute_acrobot_derivatives(env, states + fraction * env.dt * derivatives[-1], torque))
    next_states = states + env.dt * np.average(derivatives, axis=0, weights=(1, 2, 2, 1))
    limits = np.array([[env.MAX_VEL_1], [env.MAX_VEL_2]])
    next_states[2:] = next_states[2:].clip(-limits, limits)
    terminated = -np.cos(next_states[0]) - np.cos(next_states[0] + next_states[1]) > 1
    return next_states, terminated - 1.0, terminated


def _compute_acrobot_derivatives(env: Any, states: Array, torque: Array) -> Array:
    angle_1, angle_2, velocity_1, velocity_2 = states
    mass_1, mass_2, length = env.LINK_MASS_1, env.LINK_MASS_2, env.LINK_LENGTH_1
    center_1, center_2, gravity = env.LINK_COM_POS_1, env.LINK_COM_POS_2, 9.8
    coupling, inertia_2 = mass_2 * length * center_2, mass_2 * center_2**2 + env.LINK_MOI
    cos, sin = coupling * np.cos(angle_2), coupling * np.sin(angle_2)
    total_inertia = mass_1 * center_1**2 + env.LINK_MOI + mass_2 * length**2 + inertia_2 + 2 * cos
    coupled_inertia = inertia_2 + cos
    bias_torque_2 = mass_2 * center_2 * gravity * np.sin(angle_1 + angle_2)
    bias_torque_1 = (mass_1 * center_1 + mass_2 * length) * gravity * np.sin(angle_1) + bias_torque_2
    bias_torque_1 -= sin * velocity_2 * (velocity_2 + 2 * velocity_1)
    acceleration_2 = torque + coupled_inertia / total_inertia * bias_torque_1 - sin * velocity_1**2 - bias_torque_2
    acceleration_2 /= inertia_2 - coupled_inertia**2 / total_inertia
    acceleration_1 = -(coupled_inertia * acceleration_2 + bias_torque_1) / total_inertia
    return np.array([velocity_1, velocity_2, acceleration_1, acceleration_2])


def _make_observation_function(angle_count: int) -> Callable[[Array], Array]:
    """Return an observation function that encodes the first `angle_count` coordinates as cosines and sines."""

    def compute_observations(states: Array) -> Array:
        angle_features = [function(angle) for angle in states[:angle_count] for function in (np.cos, np.sin)]
        return np.column_stack([*angle_features, *states[angle_count:]])

    return compute_observations


EQUATIONS = {
    "CartPole": Equations(_step_cartpole, _make_observation_function(0), (-0.05,) * 4, (0.05,) * 4),
    "Pendulum": Equations(_step_pendulum, _make_observation_function(1), (-np.pi, -1), (np.pi, 1)),
    "MountainCar": Equations(_step_mountain_car, _make_observation_function(0), (-0.6, 0), (-0.4, 0)),
    "Acrobot": Equations(_step_acrobot, _make_observation_function(2), (-0.1,) * 4, (0.1,) * 4),
}


def measure_true_return(task: Task, select_actions: Callable[[Array], Array], episodes: int, seed: int) -> float:
    """Return the mean return of the batched policy `select_actions`, from initial states that `seed` determines."""
    env = task.make()
    equations, return_sum = EQUATIONS[type(env.unwrapped).__name__], 0.0
    states = np.random.default_rng(seed).uniform(equations.low, equations.high, (episodes, len(equations.low))).T
    for _ in range(get_episode_limit(env)):
        states, rewards, terminated = equations.step(env.unwrapped, states, select_actions(equations.observe(states)))
        return_sum += float(np.broadcast_to(rewards, terminated.shape).sum())
        if terminated.all():
            break
        states = states[:, ~terminated]
    return return_sum / episodes
