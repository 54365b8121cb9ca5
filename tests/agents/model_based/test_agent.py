"""A wrong prior may increase the steps to converge, but does not change the final policy."""

import re
from functools import cache, partial

import gymnasium as gym
import numpy as np
import pytest

import tasklib_agents as ta
from tasklib_benchmarks.experiments.external.convergence import measure_steps_to_optimum
from tasklib_envs import TabularMDP, episode_statistics, greedy_policy, make_env

N_STATES, N_ACTIONS, N_TASKS = 12, 3, 8


def sample_task(rng, slip):
    """Each action has a main outcome and a slip outcome. The main outcomes of action 0 form a cycle of all states."""
    main_outcomes, slip_outcomes = rng.integers(N_STATES, size=(2, N_STATES, N_ACTIONS))
    main_outcomes[:, 0] = (np.arange(N_STATES) + 1) % N_STATES
    return {
        "main_outcomes": main_outcomes,
        "slip_outcomes": slip_outcomes,
        "slip": slip,
        "rewards": rng.random((N_STATES, N_ACTIONS)),
    }


def make_task_env(main_outcomes, slip_outcomes, slip, rewards):
    probabilities = (1 - slip) * np.eye(N_STATES)[main_outcomes] + slip * np.eye(N_STATES)[slip_outcomes]
    return make_env(TabularMDP.from_arrays(probabilities, rewards), max_episode_steps=100)


def sample_pair_mask(rng, fraction=0.3):
    return rng.random((N_STATES, N_ACTIONS)) < fraction


PERTURBATIONS = {
    "all costs": lambda task, rng: {"rewards": 1 - task["rewards"]},
    "the best rewards": lambda task, rng: {"rewards": np.where(task["rewards"] > 0.8, -1.0, task["rewards"])},
    "slip": lambda task, rng: {"slip": 0.5 - task["slip"]},
    "layout": lambda task, rng: {
        "main_outcomes": np.where(sample_pair_mask(rng), task["slip_outcomes"], task["main_outcomes"])
    },
    "everything": lambda task, rng: sample_task(rng, rng.random()),
}


def make_library_agent(env, source, seed):
    return ta.LibraryAgent(env, [source], seed)


def make_tpm_agent(env, source, seed):
    model = ta.TransitionPredictionModel()
    model.update(source)
    return ta.TPMAgent(env, seed, model=model)


def make_model_transfer_agent(env, source, seed):
    return ta.transfer(ta.LibraryAgent(env, {}, seed), source, "model")


def sample_target_task(seed):
    """Return the task, and the generator for its perturbation."""
    rng = np.random.default_rng(seed)
    return sample_task(rng, slip=0.2 * (seed % 2)), rng


@cache
def train_perturbed_source(perturbation, seed):
    task, rng = sample_target_task(seed)
    return (
        ta.QLearning(make_task_env(**task | PERTURBATIONS[perturbation](task, rng)), seed, epsilon=1)
        .learn(20_000)
        .state_dict()
    )


def measure_run(make_agent, seed):
    make_target = partial(make_task_env, **sample_target_task(seed)[0])
    return measure_steps_to_optimum(partial(make_agent, seed=seed), make_target, min_steps=500)


@pytest.fixture(scope="module")
def steps_from_scratch():
    return np.array([measure_run(ta.PrioritizedSweeping, seed).steps for seed in range(N_TASKS)])


@pytest.mark.parametrize("perturbation", PERTURBATIONS)
@pytest.mark.parametrize("make_agent", [make_library_agent, make_tpm_agent, make_model_transfer_agent])
def test_wrong_prior_keeps_the_steps_within_a_factor_of_three(make_agent, perturbation, steps_from_scratch):
    runs = [
        measure_run(partial(make_agent, source=train_perturbed_source(perturbation, seed)), seed)
        for seed in range(N_TASKS)
    ]
    assert not any(run.censored for run in runs)
    assert np.median([run.steps for run in runs] / steps_from_scratch) <= 3


def make_cliff(**settings):
    return make_env(gym.make("CliffWalking-v1", **settings), max_episode_steps=200)


@pytest.mark.parametrize("make_agent", [make_library_agent, make_tpm_agent])
def test_slippery_source_does_not_prevent_the_optimal_cliff_path(make_agent):
    slippery_source = ta.PrioritizedSweeping(make_cliff(is_slippery=True), seed=0).learn(50_000).state_dict()
    agent = make_agent(make_cliff(), slippery_source, seed=0).learn(1200)
    assert episode_statistics(make_cliff(), greedy_policy(agent.q)).total_reward == -13
    assert "learns alone" in agent.explain().splitlines()[-1]


@pytest.mark.parametrize("agent_type", [ta.LibraryAgent, ta.TPMAgent])
def test_transferred_model_is_used_immediately_and_resumes_exactly(agent_type, tmp_path):
    source = ta.PrioritizedSweeping(make_cliff(), seed=0).learn(2000).state_dict()
    uninterrupted, interrupted = (ta.transfer(agent_type(make_cliff(), seed=0), source, "model") for _ in range(2))
    assert episode_statistics(make_cliff(), greedy_policy(uninterrupted.q)).total_reward == -13
    interrupted.learn(30).save(tmp_path / "agent")
    resumed = agent_type.load(tmp_path / "agent", make_cliff()).learn(70)
    np.testing.assert_array_equal(resumed.q, uninterrupted.learn(100).q)
    assert "the transferred model predicts the outcomes of 100%" in resumed.explain()


def test_transferred_model_of_another_task_is_rejected():
    source_task, target_task = (sample_task(np.random.default_rng(seed), slip=0.0) for seed in (0, 1))
    source = ta.QLearning(make_task_env(**source_task), 0, epsilon=1).learn(5000).state_dict()
    agent = make_model_transfer_agent(make_task_env(**target_task), source, seed=0).learn(300)
    assert "learns alone: the transferred model predicts the outcomes of only" in agent.explain().splitlines()[-1]


def test_explain_reports_rewards_that_do_not_fit():
    task = sample_task(np.random.default_rng(0), slip=0.0)
    source = (
        ta.QLearning(make_task_env(**task | {"rewards": task["rewards"] + 1}), 0, epsilon=1).learn(20_000).state_dict()
    )
    explanation = make_library_agent(make_task_env(**task), source, seed=0).learn(1000).explain()
    assert "predicts the outcomes of 100% of the 36 actions tested, and 0% of their rewards" in explanation


def test_explain_reports_the_fit_with_observed_terminal_states():
    def make_lake(rows):
        return gym.make("FrozenLake-v1", desc=rows.split())

    source = ta.PrioritizedSweeping(make_lake("SFFF FFFF FFFF FFFG"), seed=0).learn(20_000).state_dict()
    explanation = (
        make_library_agent(make_lake("SFFF FHFH FFFH HFFG"), source, seed=0).learn(3000).explain().splitlines()[-1]
    )
    prior_percentage, corrected_percentage = map(
        int, re.search(r"of (\d+)% .* \((\d+)% with the observed walls and terminal states", explanation).groups()
    )
    assert prior_percentage < 60 < corrected_percentage


def test_tpm_that_predicts_no_transition_is_rejected():
    probabilities = np.eye(6)[[[3, 5], [4, 3], [5, 4], [1, 5], [2, 1], [2, 3]]]
    env = make_env(TabularMDP.from_arrays(probabilities, np.ones((6, 2))), max_episode_steps=20)
    assert "learns alone" in ta.TPMAgent(env, seed=0).learn(200).explain().splitlines()[-1]
