"""Six-weight policies for Pendulum and MountainCar, trained by the cross-entropy method.

Evaluating a transfer matrix takes 20 million steps and training takes more, so both use compiled copies of Gymnasium's
equations.
"""

import math
from collections.abc import Sequence

import numpy as np

from tasklib_envs import Task
from tasklib_envs.arrays import Array
from tasklib_envs.compiled import inline, kernel

_WEIGHT_COUNT = 6
_EPISODE_STEPS = 200
_GENERATION_COUNT, _POPULATION_SIZE, _ELITE_COUNT, _TRAINING_EPISODE_COUNT = 15, 60, 6, 6
_INITIAL_STD, _INITIAL_NOISE_STD = 4.0, 1.0  # the noise widens the elite's distribution, and decays linearly to 0
_EVALUATION_EPISODE_COUNT = 20

_PENDULUM_DT, _PENDULUM_MAX_TORQUE, _PENDULUM_MAX_SPEED = 0.05, 2.0, 8.0
_CAR_MIN_POSITION, _CAR_MAX_POSITION, _CAR_GOAL_POSITION, _CAR_MAX_SPEED = -1.2, 0.6, 0.5, 0.07


def compute_control_matrix(tasks: Sequence[Task], seed: int) -> Array:
    """Train a policy for each task, and return the mean returns `[source, target]` from shared initial states."""
    rngs = np.random.default_rng(seed).spawn(len(tasks) + 1)
    policies = np.array([_search_policy(task, rng) for task, rng in zip(tasks, rngs, strict=False)])
    starts = _sample_starts(tasks[0], _EVALUATION_EPISODE_COUNT, rngs[-1])
    return np.column_stack([compute_mean_returns(task, policies, starts) for task in tasks])


def compute_mean_returns(task: Task, policies: Array, starts: Array) -> Array:
    """Compute each policy's mean return from `starts` `[n_episodes, 2]`: an angle or position, and a velocity."""
    return_sums, params = np.zeros(len(policies)), task.params
    if _is_pendulum(task):
        gravity_gain, torque_gain = (
            1.5 * params["gravity"] / params["length"],
            3 / (params["mass"] * params["length"] ** 2),
        )
        _simulate_pendulum(policies, starts, gravity_gain, torque_gain, return_sums)
    else:
        _simulate_mountain_car(policies, starts, params["gravity"], params["force"], return_sums)
    return return_sums / len(starts)


@inline
def compute_pendulum_torque(weights: Array, cosine: float, sine: float, speed: float) -> float:
    """Compute a torque that is linear in six odd features. The task is symmetric, so the optimal policy is odd."""
    half_speed = speed / 2
    base_terms = weights[0] * sine + weights[1] * half_speed + weights[2] * half_speed**3
    cosine_terms = weights[3] * sine + weights[4] * half_speed + weights[5] * half_speed * cosine
    return float(min(max(base_terms + cosine * cosine_terms, -_PENDULUM_MAX_TORQUE), _PENDULUM_MAX_TORQUE))


@inline
def should_push_right(weights: Array, position: float, speed: float) -> bool:
    """Return whether a quadratic in position and speed is positive. Otherwise the car pushes left."""
    x, v = 2 * position + 1, 50 * speed
    linear = weights[0] + weights[1] * x + weights[2] * v
    return bool(linear + weights[3] * x * x + weights[4] * x * v + weights[5] * v * v > 0)


def _search_policy(task: Task, rng: np.random.Generator) -> Array:
    mean, std = np.zeros(_WEIGHT_COUNT), np.full(_WEIGHT_COUNT, _INITIAL_STD)
    for noise_std in np.linspace(_INITIAL_NOISE_STD, 0, _GENERATION_COUNT):
        policies = rng.normal(mean, std, (_POPULATION_SIZE, _WEIGHT_COUNT))
        returns = compute_mean_returns(task, policies, _sample_starts(task, _TRAINING_EPISODE_COUNT, rng))
        elite = policies[np.argsort(-returns, kind="stable")[:_ELITE_COUNT]]
        mean, std = elite.mean(axis=0), np.hypot(elite.std(axis=0), noise_std)
    return mean


def _is_pendulum(task: Task) -> bool:
    return "Pendulum" in task.env_id


def _sample_starts(task: Task, count: int, rng: np.random.Generator) -> Array:
    """Sample Gymnasium's initial state distribution, stratified along the first coordinate."""
    fractions = (np.arange(count) + rng.random(count)) / count
    if _is_pendulum(task):
        return np.column_stack([np.pi * (2 * fractions - 1), rng.uniform(-1, 1, count)])
    return np.column_stack([-0.6 + 0.2 * fractions, np.zeros(count)])


@kernel
def _simulate_pendulum(
    policies: Array, starts: Array, gravity_gain: float, torque_gain: float, return_sums: Array
) -> None:
    for index in range(len(policies)):
        for start in starts:
            angle, speed = start[0], start[1]
            for _ in range(_EPISODE_STEPS):
                sine = math.sin(angle)
                torque = compute_pendulum_torque(policies[index], math.cos(angle), sine, speed)
                return_sums[index] -= angle**2 + 0.1 * speed**2 + 0.001 * torque**2
                speed += (gravity_gain * sine + torque_gain * torque) * _PENDULUM_DT
                speed = min(max(speed, -_PENDULUM_MAX_SPEED), _PENDULUM_MAX_SPEED)
                angle += speed * _PENDULUM_DT
                if abs(angle) > math.pi:
                    angle -= math.copysign(2 * math.pi, angle)


@kernel
def _simulate_mountain_car(policies: Array, starts: Array, gravity: float, force: float, return_sums: Array) -> None:
    for index in range(len(policies)):
        for start in starts:
            position, speed = start[0], start[1]
            for _ in range(_EPISODE_STEPS):
                is_rightward = should_push_right(policies[index], position, speed)
                speed += (force if is_rightward else -force) - gravity * math.cos(3 * position)
                speed = min(max(speed, -_CAR_MAX_SPEED), _CAR_MAX_SPEED)
                position = min(max(position + speed, _CAR_MIN_POSITION), _CAR_MAX_POSITION)
                if position == _CAR_MIN_POSITION:
                    speed = max(speed, 0.0)
                return_sums[index] -= 1
                if position >= _CAR_GOAL_POSITION and speed >= 0:
                    break
