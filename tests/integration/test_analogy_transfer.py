"""Transfer through state and action mappings, in `LibraryAgent` and `compare`."""

from functools import cache

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import LibraryAgent, PrioritizedSweeping, QLearning
from tasklib_benchmarks import compare
from tasklib_benchmarks.evaluation.evaluators import ModelEvaluator
from tasklib_envs import as_mdp, evaluate, greedy_policy, layout_task, make_env, parse_map, relabel, solve, suite
from tasklib_envs.suites import transformed_suites
from tasklib_similarity import TaskLibrary, TaskMap

ROOM_LAYOUT = [".......", ".##...G", ".......", "....#..", "......."]


def learn_task(task, steps):
    return QLearning(make_env(task, max_episode_steps=100), 0).learn(steps).state_dict()


def permute_labels(task):
    mdp, rng = as_mdp(task), np.random.default_rng(0)
    states, actions = rng.permutation(mdp.n_states), rng.permutation(mdp.n_actions)
    return relabel(mdp, states, actions), states, actions


@cache
def learn_suite(suite_name, env_family):
    """Return the suite's first target and its learned library."""
    tasks = suite(suite_name, world=env_family, size=10)
    return tasks.targets[0], {task.name: learn_task(task.make(), 500_000) for task in tasks.library}


@pytest.fixture(scope="module")
def room_state():
    return learn_task(gym.make("tasklib/SimpleGrid-v1", layout=ROOM_LAYOUT), 200_000)


@pytest.mark.filterwarnings("error::tasklib_similarity.SkippedEntryWarning")
@pytest.mark.parametrize("env_family", ["simple-grid", "dry-lake"])
@pytest.mark.parametrize("suite_name", ["resized", "mirrored", "rotated"])
def test_library_agent_finds_and_reports_mapping(suite_name, env_family):
    target, library = learn_suite(suite_name, env_family)
    agent = LibraryAgent(target.make(), library, seed=0).learn(1000)
    assert agent.choices[-1]["method"] == "analogy"
    assert agent.explain().startswith("It reads source-")
    assert "left out" not in agent.explain()
    assert ModelEvaluator(target.make()).compute_slowdown(agent) < 1.2


def test_library_agent_uses_explicit_mapping(room_state):
    target, states, actions = permute_labels(gym.make("tasklib/SimpleGrid-v1", layout=ROOM_LAYOUT))
    agent = LibraryAgent(make_env(target), [room_state], seed=0, mapping=TaskMap(states, actions)).learn(60)
    assert agent.choices[-1]["method"] == "model"
    assert evaluate(target, greedy_policy(agent.q)).start_value > 0.97 * solve(target).start_value


def test_library_agent_with_analogy_resumes_exactly():
    target, library = learn_suite("rotated", "simple-grid")
    uninterrupted = LibraryAgent(target.make(), library, seed=0).learn(600)
    checkpoint = LibraryAgent(target.make(), library, seed=0).learn(100).state_dict()
    resumed = LibraryAgent.from_state_dict(checkpoint, target.make(), library=library).learn(500)
    np.testing.assert_array_equal(resumed.q, uninterrupted.q)
    assert resumed.explain() == uninterrupted.explain()


def test_library_agent_converges_despite_wrong_mapping():
    _, library = learn_suite("rotated", "dry-lake")
    target = transformed_suites.build_rotated_suite("dry-lake", seed=1).targets[0]
    agent, baseline = LibraryAgent(target.make(), library, seed=0), PrioritizedSweeping(target.make(), seed=0)
    score = ModelEvaluator(target.make())
    assert score.compute_slowdown(agent.learn(6000)) == score.compute_slowdown(baseline.learn(6000)) == pytest.approx(1)


def test_compare_transfers_through_analogy_mapping(room_state, tmp_path):
    TaskLibrary(tmp_path).add("room", room_state)
    target = layout_task("mirrored", parse_map("\n".join(row[::-1] for row in ROOM_LAYOUT)))
    settings = {"library": tmp_path, "measure": "analogy", "workers": 1, "progress": False}
    runs = compare(target, "q-learning", seeds=2, steps=2000, **settings).runs
    assert (runs[runs.protocol == "library"].initial_return > 0.99).all()
