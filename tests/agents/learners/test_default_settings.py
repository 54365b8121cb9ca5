"""The agents solve standard tasks with their default settings."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import (
    SARSA,
    DynaQ,
    LibraryAgent,
    PrioritizedSweeping,
    QLearning,
    TPMAgent,
    TransitionPredictionModel,
)
from tasklib_envs import as_mdp, evaluate, greedy_policy, layout_task, make_env, read_map, solve, suite

OFFICE_LAYOUT = read_map(Path(__file__).parents[3] / "examples" / "office.txt")
CLIFF_ID, TAXI_ID = (
    next(env_id for env_id in gym.registry if env_id.startswith(prefix)) for prefix in ("CliffWalking-", "Taxi-")
)
ENV_FACTORIES = {
    "office": layout_task("office", OFFICE_LAYOUT).make,
    "four-rooms": suite("four-rooms").targets[0].make,
    "maze": suite("mazes").targets[0].make,
    "lake": lambda: make_env(gym.make("FrozenLake8x8-v1")),
    "slippery cliff": lambda: make_env(gym.make(CLIFF_ID, is_slippery=True)),
    "rainy taxi": lambda: make_env(gym.make(TAXI_ID, is_rainy=True)),
}
STEP_COUNTS = {QLearning: 3_000_000, SARSA: 3_000_000, DynaQ: 1_000_000, PrioritizedSweeping: 100_000}


@cache
def solve_task(task_name):
    """Return an env of the task, the solver's tolerance and the optimal start value."""
    env = ENV_FACTORIES[task_name]()
    tolerance = 1e-7 * np.abs(as_mdp(env).reward).max()
    return env, tolerance, solve(env, tolerance=tolerance).start_value


def compute_relative_regret(task_name, agent):
    env, tolerance, optimal_value = solve_task(task_name)
    return (optimal_value - evaluate(env, greedy_policy(agent.q), tolerance=tolerance).start_value) / abs(optimal_value)


@pytest.mark.parametrize("task_name", ENV_FACTORIES)
@pytest.mark.parametrize("agent_type", STEP_COUNTS)
def test_learner_reaches_90_percent_of_the_optimum(agent_type, task_name):
    agent = agent_type(ENV_FACTORIES[task_name](), 0).learn(STEP_COUNTS[agent_type])
    assert compute_relative_regret(task_name, agent) < 0.1


@pytest.mark.parametrize("task_name", ["office", "lake", "slippery cliff"])
def test_model_based_agent_reaches_90_percent_despite_wrong_source_rewards(task_name):
    make_target = ENV_FACTORIES[task_name]
    mdp = as_mdp(make_target())
    source_env = make_env(replace(mdp, reward=np.random.default_rng(0).permutation(mdp.reward)))
    source, model = PrioritizedSweeping(source_env, 0).learn(5000).state_dict(), TransitionPredictionModel()
    model.update(source)
    for agent in (LibraryAgent(make_target(), [source], 0), TPMAgent(make_target(), 0, model=model)):
        assert compute_relative_regret(task_name, agent.learn(100_000)) < 0.1
        assert len(agent.choices) > 1 or agent.unwrapped.has_prior
