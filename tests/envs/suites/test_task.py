import pytest

from tasklib_envs import episode_statistics, layout_task, maze, rooms, scattered, solve


@pytest.mark.parametrize("layout", [rooms(70, 70, seed=1), maze(61, 61, seed=2), scattered(90, 90, seed=3)])
@pytest.mark.parametrize("env_name", ["tasklib/SimpleGrid-v0", "tasklib/ComplexGrid-v0"])
def test_layout_task_optimal_policy_succeeds_with_default_parameters(layout, env_name):
    env = layout_task("map", layout, env_name).make()
    assert episode_statistics(env, solve(env).policy).success_rate > 0.999
