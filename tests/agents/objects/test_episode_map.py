import gymnasium as gym
import pytest

from tasklib_agents import ObjectAgent
from tasklib_benchmarks.experiments.objects.boards import PushingEnv, SlidingEnv
from tasklib_benchmarks.experiments.objects.rollouts import reaches_success_threshold

SMALL_LAYOUT = ["S...#", ".#...", "....G"]
LARGE_LAYOUT = ["G....#....", ".....#....", "..#.......", "..#..###..", "..#......S"]


def make_grid_env(env_type, layout, **params):
    return gym.make(f"tasklib/{env_type}", layout=layout, observation="grid", max_episode_steps=100, **params)


@pytest.mark.parametrize("env_type", [PushingEnv, SlidingEnv])
def test_rules_from_small_map_solve_larger_map(env_type):
    model = ObjectAgent(env_type(7), seed=0).learn(1000).model
    assert reaches_success_threshold(ObjectAgent(env_type(12), model=model), env_type(12), 20, seed=1)


@pytest.mark.parametrize("env_type", ["SimpleGrid-v1", "ComplexGrid-v0"])
def test_stochastic_rules_transfer_to_another_map(env_type):
    agent = ObjectAgent(make_grid_env(env_type, SMALL_LAYOUT), seed=0).learn(800)
    assert " or " in str(agent.model)
    assert reaches_success_threshold(
        ObjectAgent(make_grid_env(env_type, LARGE_LAYOUT), model=agent.model),
        make_grid_env(env_type, LARGE_LAYOUT),
        10,
        seed=1,
    )
