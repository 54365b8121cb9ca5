"""An object agent and model after 200 steps in `LEARNED`. Never regenerate the files: they must open as they are."""

from pathlib import Path

import gymnasium as gym
import pytest

from tasklib_agents import ObjectAgent, ObjectModel

STORED = Path(__file__).with_name("objects-1")
LEARNED = ["S..#.", ".#...", "...#G"]
UNSEEN = ["G#..", ".#.#", "...S"]


def make_grid_env(layout):
    return gym.make("tasklib/SimpleGrid-v1", layout=layout, slip=0, observation="grid", max_episode_steps=50)


def count_steps_to_goal(agent, env):
    observation, _ = env.reset(seed=0)
    memory, steps, terminated, truncated = None, 0, False, False
    while not (terminated or truncated):
        action, memory = agent.predict(observation, state=memory, deterministic=True)
        observation, _, terminated, truncated, _ = env.step(action)
        steps += 1
    return steps


@pytest.mark.parametrize("file", ["model.npz", "agent.npz"])
def test_model_loads_and_solves_a_new_map(file):
    model = ObjectModel.load(STORED / file)
    assert count_steps_to_goal(ObjectAgent(make_grid_env(UNSEEN), model=model), make_grid_env(UNSEEN)) == 5
    ObjectAgent(make_grid_env(UNSEEN), model=model, seed=0).learn(20)
    assert model.steps == 220


def test_agent_loads_and_continues_learning():
    agent = ObjectAgent.load(STORED / "agent.npz", make_grid_env(LEARNED))
    assert count_steps_to_goal(agent, make_grid_env(LEARNED)) == 6
    assert agent.learn(20).steps == 220
