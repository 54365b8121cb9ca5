"""A task in whose Markov model the optimal policy has a lower real return than a source's policy."""

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import LibraryAgent, QLearning
from tasklib_envs import TabularMDP, make_env

EPISODE_LENGTH, CONSTANT, DEPLETING = 10, 0, 1


class HiddenStateEnv(gym.Env):
    """`CONSTANT` has the reward 1. `DEPLETING` has 30 once in each episode, and then `later_reward`.

    The observation does not show whether `DEPLETING` has been used.
    """

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, later_reward):
        self.later_reward = later_reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.is_depleted = False
        return 0, {}

    def step(self, action):
        reward = 1.0 if action == CONSTANT else self.later_reward if self.is_depleted else 30.0
        self.is_depleted |= action == DEPLETING
        return 0, reward, False, False, {}


def make_hidden_state_env(later_reward=-3.0):
    return gym.wrappers.TimeLimit(HiddenStateEnv(later_reward), EPISODE_LENGTH)


def make_source(**measurements):
    """Return a state dict that has observed only first uses of `DEPLETING`."""
    counts = {"transitions": np.array([[0, 0, 0, 0], [0, 1, 0, 0]]), "transition_counts": np.array([900, 100])}
    rewards = {"transition_rewards": np.array([1.0, 30.0]), "starts": np.array([100]), "episode_limit": EPISODE_LENGTH}
    return {"q": np.array([[1.0, 0.0]]), **counts, **rewards, **measurements}


def test_source_with_a_higher_return_than_the_plan_is_followed():
    env = make_hidden_state_env()
    agent = LibraryAgent(env, {"steady": make_source()}, seed=0, epsilon=0.5).learn(1500)
    assert agent.unwrapped.planned_q[0].argmax() == DEPLETING
    assert (agent.followed_source, agent.predict(0, deterministic=True)[0]) == ("steady", CONSTANT)
    assert agent.explain().endswith("the policy of steady: it earned 10 here, and its own plan 3.")


def test_source_whose_model_fails_validation_is_followed_immediately():
    library = {"steady": make_source(policy_returns=np.full(5, 50.0))}
    assert LibraryAgent(make_hidden_state_env(), library, seed=0).learn(10).followed_source == "steady"


def test_plan_with_a_higher_return_replaces_the_source():
    library = {"steady": make_source(policy_returns=np.full(5, 50.0))}
    agent = LibraryAgent(make_hidden_state_env(later_reward=2.0), library, seed=0).learn(500)
    assert (agent.followed_source, agent.predict(0, deterministic=True)[0]) == (None, DEPLETING)


@pytest.mark.parametrize("saved_step", [55, 803])
def test_saved_agent_resumes_exactly(saved_step, tmp_path):
    library = {"steady": make_source()}
    uninterrupted, saved = (LibraryAgent(make_hidden_state_env(), library, seed=0, epsilon=0.5) for _ in range(2))
    saved.learn(saved_step).save(tmp_path / "agent")
    resumed = LibraryAgent.load(tmp_path / "agent", make_hidden_state_env(), library=library).learn(1500 - saved_step)
    np.testing.assert_array_equal(resumed.unwrapped.planned_q, uninterrupted.learn(1500).unwrapped.planned_q)
    assert resumed.explain() == uninterrupted.explain()


def test_no_source_is_evaluated_while_the_model_predicts_the_returns():
    rng = np.random.default_rng(0)
    task = TabularMDP.from_arrays(np.eye(6)[rng.integers(6, size=(6, 2))], rng.random((6, 2)))
    source = QLearning(make_env(task, max_episode_steps=EPISODE_LENGTH), 0, epsilon=1).learn(2000).state_dict()
    fallback_state = (
        LibraryAgent(make_env(task, max_episode_steps=EPISODE_LENGTH), [source], 0).learn(2000).state_dict()["fallback"]
    )
    assert fallback_state["history"]["plan_episodes"]
    assert not fallback_state["history"]["source_returns"]
