import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

from tasklib_envs import SUITES, solve, suite
from tasklib_envs.suites import physics


@pytest.fixture(scope="module", params=[name for name in SUITES if name not in physics.SUITES])
def suite_name(request):
    return request.param


@pytest.fixture(scope="module")
def tasks(suite_name):
    return suite(suite_name)


def test_suite_has_library_and_targets(tasks):
    assert tasks.library
    assert tasks.targets


def test_suite_tasks_have_distinct_names_and_json_params(tasks):
    assert len({json.dumps(task.params) for task in tasks}) == len({task.name for task in tasks}) == len(tasks)


def test_suite_tasks_share_observation_space_unless_resized(suite_name, tasks):
    spaces = [task.make().observation_space for task in tasks]
    assert all(space == spaces[0] for space in spaces) == (suite_name != "resized")


def test_suite_target_round_trips_through_json_spec(tasks):
    env = tasks[-1].make()
    restored_env = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert restored_env.unwrapped.mdp.checksum == env.unwrapped.mdp.checksum


def test_suite_target_has_finite_optimal_value(tasks):
    assert np.isfinite(solve(tasks[-1].make()).start_value)


@pytest.mark.parametrize(
    "name", ["expanding-obstacle", "goal-and-obstacles", "sticky-room", "mazes", "resized", "rotated"]
)
def test_suite_rejects_size_above_map_limit(name):
    with pytest.raises(ValueError, match="must be between"):
        suite(name, size=10**9)
