from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import LibraryAgent, PrioritizedSweeping, QLearning
from tasklib_benchmarks.evaluation.evaluators import ModelEvaluator
from tasklib_benchmarks.evaluation.metrics import measure_steps_to_converge
from tasklib_benchmarks.experiments.external.operations import ScaleFactors, build_inventory
from tasklib_envs import Recorder, evaluate, greedy_policy, make_env, solve
from tasklib_similarity import TaskLibrary


def measure_median_steps(make_target, make_agent, seed_count=9):
    """Return the median steps after which the greedy policy stays within 10% of the optimal episode length."""
    evaluator, costs = ModelEvaluator(make_target()), []
    for seed in range(seed_count):
        env = Recorder(make_target())
        costs += measure_steps_to_converge(make_agent(env, seed=seed), env, evaluator, [1.1], 3000, 300_000)
    assert not any(cost.censored for cost in costs)
    return np.median([cost.value for cost in costs])


@pytest.mark.parametrize("obstacles", [[(5, 5, 2, 2)], [(2, 5, 8, 1)]], ids=["same walls", "moved walls"])
def test_library_reduces_the_steps_to_converge_fivefold(make_grid, sources, obstacles):
    make_target = partial(make_grid, (8, 3), obstacles)
    library_steps = measure_median_steps(make_target, partial(LibraryAgent, library=sources), seed_count=3)
    assert library_steps < measure_median_steps(make_target, PrioritizedSweeping) / 5


def test_wall_that_only_the_sources_have_causes_no_negative_transfer(make_grid):
    library = [QLearning(make_grid((1, 10), [(0, 5, 11, 1)]), 0, gamma=0.9).learn(1_000_000).state_dict()]
    make_target = partial(make_grid, (1, 1), [])
    library_steps = measure_median_steps(make_target, partial(LibraryAgent, library=library))
    # The ratio is about 0.7. Over nine seeds it exceeds 1.25 with probability 0.05, and 1.5 with probability 0.001.
    assert library_steps <= 1.5 * measure_median_steps(make_target, PrioritizedSweeping)


def test_changed_cost_is_applied_to_unvisited_states():
    source, target = (make_env(build_inventory(ScaleFactors(cost=cost)), max_episode_steps=50) for cost in (0.3, 2.5))
    library = [QLearning(source, 0, epsilon=1).learn(100_000).state_dict()]
    optimal_value = solve(target).start_value
    assert evaluate(target, solve(source).policy).start_value < 0.7 * optimal_value
    agent = LibraryAgent(target, library, seed=0).learn(60)
    assert evaluate(target, greedy_policy(agent.q)).start_value > 0.95 * optimal_value


def build_incompatible_library():
    return {"lake": QLearning(gym.make("FrozenLake-v1")).learn(10).state_dict()}


def test_agent_without_a_useful_source_equals_prioritized_sweeping(make_grid, sources):
    expected_q = PrioritizedSweeping(make_grid((8, 3)), 0).learn(5000).q
    for library in ({}, {"table": {"q": sources["south-west"]["q"]}}, build_incompatible_library()):
        agent = LibraryAgent(make_grid((8, 3)), library, seed=0).learn(5000)
        np.testing.assert_array_equal(agent.q, expected_q)
        assert "learns alone" in agent.explain().splitlines()[-1]


def test_explain_names_a_skipped_source(make_grid):
    agent = LibraryAgent(make_grid((8, 3)), build_incompatible_library(), seed=0).learn(50)
    assert agent.explain().startswith("It left out lake: ")


def test_value_only_source_with_the_target_goal_is_copied(make_grid, sources):
    library = {name: {"q": state["q"], "gamma": 0.9} for name, state in sources.items()}
    choice = LibraryAgent(make_grid((10, 1)), library, seed=0).learn(4000).choices[-1]
    assert (choice["method"], list(choice["sources"])) == ("direct", ["north-east"])


class BlackBoxEnv(gym.Env):
    """Exposes only the spaces, `reset` and `step` of `env`."""

    def __init__(self, env):
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.reset, self.step = env.reset, env.step


@pytest.fixture(scope="module")
def black_box_agent(make_grid, sources, tmp_path_factory):
    library = TaskLibrary(tmp_path_factory.mktemp("black_box") / "library")
    for name, state in sources.items():
        library.add(name, {**state, "space": {"shape": [1152], "actions": 4}})
    return LibraryAgent(BlackBoxEnv(make_grid((8, 3))), library, seed=0).learn(2500)


def test_agent_needs_no_access_to_the_target_model(black_box_agent, make_grid):
    assert ModelEvaluator(make_grid((8, 3))).compute_slowdown(black_box_agent) < 1.1
    assert "plans with the models of" in black_box_agent.explain()


def test_load_reopens_the_library_directory(black_box_agent, make_grid, tmp_path):
    black_box_agent.save(tmp_path / "agent")
    loaded = LibraryAgent.load(tmp_path / "agent", BlackBoxEnv(make_grid((8, 3))))
    assert loaded.explain() == black_box_agent.explain()
