import copy

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import TRANSFER_METHODS, DynaQ, PrioritizedSweeping, QLearning, transfer
from tasklib_envs import Recorder, evaluate, greedy_policy, solve

TARGET_GOAL = (9, 3)
N_STATES = 1152


def make_warm_agent(env, source, method):
    agent_type = PrioritizedSweeping if method == "model" else QLearning
    options = {"states": range(500)} if method.startswith("sub") else {}
    return transfer(agent_type(env, 0), source, method, **options)


@pytest.mark.parametrize("method", TRANSFER_METHODS)
def test_transfer_does_not_modify_source(method, make_grid, sources):
    source = copy.deepcopy(sources["north-east"])
    make_warm_agent(make_grid(TARGET_GOAL), source, method).learn(2000)
    np.testing.assert_equal(source, sources["north-east"])


@pytest.mark.parametrize("method", TRANSFER_METHODS)
def test_agent_resumes_exactly_after_transfer(method, make_grid, sources, tmp_path):
    uninterrupted, interrupted = (
        make_warm_agent(make_grid(TARGET_GOAL), sources["north-east"], method) for _ in range(2)
    )
    interrupted.learn(900).save(tmp_path / "agent")
    resumed = type(interrupted).load(tmp_path / "agent", make_grid(TARGET_GOAL))
    np.testing.assert_array_equal(resumed.learn(1100).q, uninterrupted.learn(2000).q)


@pytest.mark.parametrize(
    ("method", "options", "compute_expected"),
    [
        ("direct", {}, lambda q: q),
        ("soft", {"weight": 0.25}, lambda q: 0.25 * q + 0.75 * 2),
        ("memory-guided", {}, lambda q: 2.0),
        ("sub-dynamic", {"states": range(9)}, lambda q: np.where(np.arange(N_STATES)[:, None] < 9, q, 2)),
        (lambda agent, sources: agent.set_q(-sources[0]["q"]), {}, np.negative),
    ],
)
def test_single_source_method_sets_expected_values(method, options, compute_expected, make_grid, sources):
    agent, source = QLearning(make_grid(TARGET_GOAL), gamma=0.9, initial_q=2), sources["north-east"]
    np.testing.assert_allclose(transfer(agent, source, method, **options).q, compute_expected(source["q"]))


def test_cluster_mean_averages_source_list(make_grid, sources):
    first, second = sources["north-east"], sources["south-west"]
    agent = transfer(QLearning(make_grid(TARGET_GOAL), gamma=0.9, initial_q=2), [first, second], "cluster-mean")
    np.testing.assert_allclose(agent.q, (first["q"] + second["q"]) / 2)


def test_max_q_init_maximizes_over_library(make_grid, sources):
    library = {"a": sources["north-east"], "b": sources["south-west"]}
    agent = transfer(QLearning(make_grid(TARGET_GOAL), gamma=0.9, initial_q=2), library, "max-q-init")
    np.testing.assert_allclose(agent.q, np.maximum(library["a"]["q"], library["b"]["q"]))


def test_sub_fixed_freezes_only_selected_states(make_grid, sources):
    agent, source = QLearning(make_grid(TARGET_GOAL), 0, gamma=0.9), sources["south-west"]
    transfer(agent, source, "sub-fixed", states=np.arange(N_STATES) >= 600).learn(200_000)
    np.testing.assert_array_equal(agent.q[600:], source["q"][600:])
    assert agent.q[:600].max() > 0.5


def test_memory_guided_increases_early_goal_count(make_grid, sources):
    def count_goals(weight):
        env = Recorder(make_grid((10, 1)))
        transfer(QLearning(env, 0), sources["north-east"], "memory-guided", half_life=2000, weight=weight).learn(2000)
        return env.episodes["success"].sum()

    assert count_goals(0.5) > 10 * count_goals(0.0)


@pytest.mark.parametrize(("options", "expected"), [({}, 0.25), ({"weight": 0.0}, 0.0)])
def test_memory_guided_weight_halves_after_half_life(options, expected, make_grid, sources):
    agent = QLearning(make_grid((10, 1)), 0)
    transfer(agent, sources["north-east"], "memory-guided", half_life=2000, **options).learn(2000)
    assert agent.guidance.weight == pytest.approx(expected)


@pytest.mark.parametrize(("agent_type", "steps"), [(PrioritizedSweeping, 0), (DynaQ, 20_000)])
def test_model_transfer_enables_planning_without_adding_visits(agent_type, steps, make_grid, sources):
    env = make_grid((10, 1))
    agent = transfer(agent_type(env, 0, planning_steps=100, gamma=0.9), sources["north-east"], "model").learn(steps)
    assert evaluate(env, greedy_policy(agent.q), 0.9).start_value > 0.85 * solve(env, 0.9).start_value
    assert agent.state_dict()["visits"].sum() == steps


@pytest.mark.parametrize(
    ("method", "error_type", "message"),
    [
        ("model", ValueError, "has no model"),
        ("sub-fixed", ValueError, "needs states"),
        ("nonexistent", ValueError, "unknown transfer method"),
        (lambda agent, sources: sources[0]["q"], TypeError, "set_q"),
    ],
)
def test_transfer_rejects_invalid_method(method, error_type, message, make_grid, sources):
    agent = QLearning(make_grid(TARGET_GOAL))
    with pytest.raises(error_type, match=message):
        transfer(agent, sources["north-east"], method)
    assert not agent.q.any()


@pytest.mark.parametrize(
    ("make_source", "message"),
    [
        (lambda source: [source, source], "one source"),
        (lambda source: {"q": source["q"] * np.nan}, "NaN"),
        (lambda source: QLearning(gym.make("tasklib/SimpleGrid-v1", width=48, height=24)).state_dict(), "48×24"),
    ],
)
def test_transfer_rejects_invalid_source(make_source, message, make_grid, sources):
    agent, source = QLearning(make_grid(TARGET_GOAL)), make_source(sources["north-east"])
    with pytest.raises(ValueError, match=message):
        transfer(agent, source, "direct")
    assert not agent.q.any()
