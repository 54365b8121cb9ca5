"""The contract of every built-in agent on tabular tasks."""

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import AGENTS, PrioritizedSweeping, QLearning
from tasklib_envs import episode_statistics, solve


def test_resume_after_two_saves_equals_uninterrupted_training(
    agent_type, library_arguments, get_learned_state, make_grid, tmp_path
):
    agent = agent_type(make_grid((9, 3)), seed=1, **library_arguments)
    for step_count in (701, 802):
        agent.learn(step_count).predict(5)
        agent.save(tmp_path / "agent")
        agent = agent_type.load(tmp_path / "agent", make_grid((9, 3)), **library_arguments)
    uninterrupted = agent_type(make_grid((9, 3)), seed=1, **library_arguments).learn(2500)
    np.testing.assert_equal(get_learned_state(agent.learn(997)), get_learned_state(uninterrupted))


def test_load_with_a_new_seed_gives_a_new_run(make_grid, tmp_path):
    QLearning(make_grid((9, 3)), 0).learn(100).save(tmp_path / "agent")
    agents = [QLearning.load(tmp_path / "agent", make_grid((9, 3)), seed=seed) for seed in range(3)]
    assert len({agent.learn(500).q.tobytes() for agent in agents}) == 3


def test_load_rejects_another_state_space(make_grid):
    state = PrioritizedSweeping(make_grid((9, 3)), 0).state_dict()
    with pytest.raises(ValueError, match="state spaces differ"):
        PrioritizedSweeping.from_state_dict(state, gym.make("FrozenLake-v1"))


def test_load_rejects_another_agent_type(make_grid):
    state = PrioritizedSweeping(make_grid((9, 3)), 0).state_dict()
    with pytest.raises(ValueError, match="state of a PrioritizedSweeping"):
        QLearning.from_state_dict(state, make_grid((9, 3)))


def test_deterministic_predict_is_greedy_in_the_saved_q(agent_type, library_arguments, make_grid):
    agent = agent_type(make_grid((9, 3)), seed=1, **library_arguments).learn(2000)
    q, actions = agent.state_dict()["q"], agent.predict(np.arange(1152), deterministic=True)[0]
    np.testing.assert_allclose(q[np.arange(1152), actions], q.max(axis=1), rtol=1e-7)
    assert agent.predict(77, deterministic=True) == (actions[77], None)


def test_predict_rejects_an_observation_outside_the_space(agent_type, library_arguments, make_grid):
    with pytest.raises(ValueError, match="1151"):
        agent_type(make_grid((9, 3)), seed=1, **library_arguments).predict(-1)


def test_global_numpy_generator_is_neither_read_nor_advanced(agent_type, library_arguments, make_grid):
    results = []
    for global_seed in (1, 2):
        np.random.seed(global_seed)  # noqa: NPY002
        agent = agent_type(make_grid((9, 3)), seed=0, **library_arguments).learn(1000)
        results.append((agent.q.tobytes(), agent.predict(np.arange(99))[0].tolist()))
        assert np.random.random() == np.random.RandomState(global_seed).random()  # noqa: NPY002
    assert results[0] == results[1]


NON_DEFAULT_SETTINGS = {
    "q-learning": {"learning_rate": 0.9, "gamma": 0.5, "epsilon": 0.9, "initial_q": 2.0},
    "dyna-q": {"planning_steps": 1},
    "prioritized-sweeping": {
        "gamma": 0.5,
        "epsilon": 0.9,
        "initial_q": 2.0,
        "planning_steps": 1,
        "known_after": 3,
        "patience": 1,
        "threshold": 0.1,
    },
    "prql": {"psi": 0.1, "nu": 0.1, "warming": 50.0},
    "bayesian-reuse": {"sharpness": 0.0, "patience": 0},
    "policy-improvement": {"gamma": 0.5, "epsilon": 0.9, "bonus": 1.0, "own_policy": False, "growth": 3.0},
}


@pytest.mark.parametrize("agent_name", NON_DEFAULT_SETTINGS)
def test_every_setting_changes_the_learned_q(agent_name, build_library_arguments, make_grid, sources):
    def learn_q(**settings):
        env, arguments = make_grid((9, 9), max_episode_steps=100), build_library_arguments(AGENTS[agent_name], sources)
        return AGENTS[agent_name](env, seed=0, **arguments, **settings).learn(8000).q.tobytes()

    default_q, settings = learn_q(), NON_DEFAULT_SETTINGS[agent_name]
    assert [name for name, value in settings.items() if learn_q(**{name: value}) == default_q] == []


def test_stable_baselines3_evaluates_a_tabular_agent():
    from stable_baselines3.common.evaluation import evaluate_policy

    env = gym.make("tasklib/StickyRoom-v0", size=4, slip=0)
    agent = PrioritizedSweeping(env, 0).learn(5000)
    optimal_return = episode_statistics(env, solve(env).policy).total_reward
    assert evaluate_policy(agent, env, 2, warn=False)[0] == optimal_return
