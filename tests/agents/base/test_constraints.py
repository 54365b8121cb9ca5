"""Action masks and frozen action values."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tasklib_agents import AGENTS, ExperienceLog, PrioritizedSweeping, QLearning, transfer
from tasklib_envs import as_mdp, evaluate, greedy_policy, make_env, make_vec_env, solve

TAXI_ID = next(env_id for env_id in gym.registry if env_id.startswith("Taxi-"))
# Each further rule would compile another kernel, and the Python loop handles masks identically for all rules.
PYTHON_LOOP_AGENTS = "q-learning", "bayesian-reuse", "prioritized-sweeping", "tpm", "library"


class MaskedChainEnv(gym.Env):
    """Actions 0 and 1 move along a chain with reward -1. Action 2 terminates with 0, and is legal only in state 4."""

    observation_space, action_space = spaces.Discrete(6), spaces.Discrete(3)
    illegal_action_count = 0

    def __init__(self):
        self.P = [
            [
                [(1.0, max(state - 1, 0), -1.0, False)],
                [(0.5, min(state + 1, 4), -1.0, False), (0.5, state, -1.0, False)],
                [(1.0, 5, 0.0, True)],
            ]
            for state in range(6)
        ]

    def build_info(self):
        return {"action_mask": np.array([self.position > 0, self.position < 4, self.position == 4], np.int8)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return 0, self.build_info()

    def step(self, action):
        self.illegal_action_count += not self.build_info()["action_mask"][action]
        outcomes = self.P[self.position][action]
        _, self.position, reward, terminated = outcomes[self.np_random.integers(len(outcomes))]
        return self.position, reward, terminated, False, self.build_info()


@pytest.fixture(scope="module")
def unmasked_source():
    """A state dict without masks, whose greedy action is always 2."""
    state = QLearning(gym.wrappers.TransformReward(MaskedChainEnv(), float), 0).learn(2000).state_dict()
    del state["action_mask"]
    state["q"][:, 2] = 5
    return state


@pytest.mark.parametrize(
    ("agent_name", "loop"),
    [*((name, "compiled") for name in AGENTS), *((name, "python") for name in PYTHON_LOOP_AGENTS)],
)
def test_masked_action_is_never_taken_or_predicted(agent_name, loop, unmasked_source, build_library_arguments):
    agent_type = AGENTS[agent_name]
    arguments = build_library_arguments(agent_type, [unmasked_source])
    env = MaskedChainEnv() if loop == "python" else make_env(MaskedChainEnv())
    agent = agent_type(env, seed=0, **arguments).learn(1000)
    agent = agent_type.from_state_dict(agent.state_dict(), env, **arguments).learn(4000)
    state = agent.state_dict()
    assert not state["visits"][~state["action_mask"]].any()
    assert state["action_mask"][np.arange(5), greedy_policy(agent.q)[:5]].all()
    assert 2 not in agent.predict(np.zeros(200, int))[0]
    if loop == "python":
        assert env.illegal_action_count == 0


@pytest.mark.parametrize("gamma", [0.9, 1.0])
@pytest.mark.parametrize("agent_name", ["q-learning", "sarsa", "dyna-q", "prioritized-sweeping"])
def test_backups_exclude_masked_actions(agent_name, gamma):
    move_cost = 1 / (1 - gamma / 2)  # the expected discounted cost of advancing by one state
    expected_value = -sum(move_cost * (gamma / 2 * move_cost) ** state for state in range(4))
    assert solve(MaskedChainEnv(), gamma).start_value == pytest.approx(expected_value)
    step_count = 100_000 if agent_name == "prioritized-sweeping" else 1_000_000
    agent = AGENTS[agent_name](make_env(MaskedChainEnv()), 0, gamma=gamma).learn(step_count)
    assert agent.q[0].max() == pytest.approx(expected_value, rel=0.03)


@pytest.mark.parametrize("method", ["direct", "memory-guided"])
def test_masked_action_that_a_source_prefers_is_never_taken(method):
    env = MaskedChainEnv()
    agent = transfer(QLearning(env, 0), {"q": np.tile([0.0, 0, 9], (6, 1))}, method).learn(500)
    assert (env.illegal_action_count, agent.predict(0, deterministic=True)[0]) == (0, 1)


def test_make_env_preserves_taxi_masks():
    taxi = gym.make(TAXI_ID)
    state, info = make_env(taxi).reset(seed=0)
    assert info["action_mask"].tolist() == taxi.unwrapped.action_mask(state).tolist()


def test_make_vec_env_preserves_taxi_masks():
    taxi = gym.make(TAXI_ID)
    envs = make_vec_env(taxi, 3)
    envs.reset(seed=0)
    states, *_, infos = envs.step(np.zeros(3, int))
    assert infos["action_mask"].tolist() == [taxi.unwrapped.action_mask(state).tolist() for state in states]


def test_both_loops_learn_the_same_optimal_policy_under_taxi_masks():
    taxi = gym.make(TAXI_ID)
    logged_env = ExperienceLog(make_env(taxi))
    compiled_agent, python_agent = (PrioritizedSweeping(env, 0).learn(20_000) for env in (make_env(taxi), logged_env))
    np.testing.assert_array_equal(compiled_agent.q, python_agent.q)
    np.testing.assert_array_equal(logged_env.state_dict()["action_mask"], compiled_agent.state_dict()["action_mask"])
    assert evaluate(taxi, greedy_policy(compiled_agent.q)).start_value == pytest.approx(solve(taxi).start_value)


def test_masks_below_an_action_wrapper_are_ignored():
    taxi = gym.make(TAXI_ID)
    env = gym.wrappers.TransformAction(taxi, lambda action: 5 - action, None)
    policy = 5 - greedy_policy(PrioritizedSweeping(env, 0).learn(40_000).q)
    assert evaluate(taxi, policy).start_value == pytest.approx(solve(taxi).start_value)


def test_as_mdp_collects_masks_by_stepping_the_env():
    assert as_mdp(MaskedChainEnv()).action_mask[:5].astype(int).tolist() == [[0, 1, 0], *[[1, 1, 0]] * 3, [1, 0, 1]]


@pytest.mark.parametrize("agent_name", ["sarsa", "dyna-q", "prioritized-sweeping", "tpm", "library"])
def test_frozen_values_never_change(agent_name, build_library_arguments, make_grid, sources):
    arguments = build_library_arguments(AGENTS[agent_name], sources)
    agent = AGENTS[agent_name](make_grid((9, 3)), seed=0, gamma=0.9, **arguments).learn(500)
    transfer(agent, sources["south-west"], "sub-fixed", states=np.arange(1152) >= 600).learn(3000)
    np.testing.assert_array_equal(agent.q[600:], sources["south-west"]["q"][600:])
