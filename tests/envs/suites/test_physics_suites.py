"""The suites of classic control tasks with changed physics."""

import gymnasium as gym
import numpy as np
import pytest

from tasklib_envs import suite
from tasklib_envs.suites.physics import FAMILIES

GYMNASIUM_VERSIONS = {"CartPole": "v1", "Pendulum": "v1", "MountainCar": "v0", "Acrobot": "v1"}


@pytest.mark.parametrize("name", GYMNASIUM_VERSIONS)
def test_default_physics_matches_gymnasium(name):
    env, reference_env = gym.make(f"tasklib/{name}-v0"), gym.make(f"{name}-{GYMNASIUM_VERSIONS[name]}")
    assert env.spec.max_episode_steps == reference_env.spec.max_episode_steps
    assert np.array_equal(env.reset(seed=0)[0], reference_env.reset(seed=0)[0])
    for action in [env.action_space.sample() for _ in range(5)]:
        assert np.array_equal(env.step(action)[0], reference_env.step(action)[0])


def test_cartpole_derived_constants_follow_parameters():
    env = gym.make("tasklib/CartPole-v0", cart_mass=2, length=1.5).unwrapped
    assert (env.total_mass, env.polemass_length) == pytest.approx((2.1, 0.15))


@pytest.mark.parametrize("family", FAMILIES)
def test_suite_has_default_task_counts(family):
    tasks = suite(family)
    assert (len(tasks.library), len(tasks.targets)) == (16, 20)


@pytest.mark.parametrize("family", FAMILIES)
def test_target_name_indicates_parameters_outside_source_range(family):
    for task in suite(family).targets:
        is_outside = np.abs(FAMILIES[family].normalize_parameters(task) - 0.5).max() > 0.501
        assert is_outside == task.name.startswith("outside")
