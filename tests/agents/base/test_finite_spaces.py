import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from tasklib_agents import PrioritizedSweeping, QLearning
from tasklib_agents.base.finite_spaces import flatten_observations, unflatten_observations

SPACES = [
    spaces.Box(-1, 1, (2,), np.int8),
    spaces.Box(250, 255, (1, 2), np.uint8),
    spaces.Box(0, 1, (3,), bool),
    spaces.Box(-np.inf, np.inf, (2,), np.int64),
    spaces.Dict(b=spaces.Discrete(3, start=-1), a=spaces.MultiBinary(2)),
    spaces.Tuple([spaces.Dict(x=spaces.Box(0, 10**6, (2,), np.int32)), spaces.MultiDiscrete([2, 3])]),
]


class ContextualBanditEnv(gym.Env):
    """Shows one of two observations, and rewards the action with that observation's index."""

    action_space = spaces.Discrete(2)

    def __init__(self, space):
        self.observation_space = space
        space.seed(0)
        self.contexts = [space.sample(), space.sample()]
        while np.array_equal(*(flatten_observations(space, context) for context in self.contexts)):
            self.contexts[1] = space.sample()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.context_index = int(self.np_random.integers(2))
        return self.contexts[self.context_index], {}

    def step(self, action):
        return self.contexts[self.context_index], float(action == self.context_index), True, False, {}


@pytest.mark.parametrize("space", SPACES, ids=str)
@pytest.mark.parametrize("agent_type", [QLearning, PrioritizedSweeping])
def test_loaded_agent_predicts_single_and_batched_observations(agent_type, space, tmp_path):
    env = ContextualBanditEnv(space)
    agent_type(env, 0).learn(300).save(tmp_path / "agent")
    agent = agent_type.load(tmp_path / "agent", ContextualBanditEnv(space))
    assert [agent.predict(context, deterministic=True)[0] for context in env.contexts] == [0, 1]
    batch = gym.vector.utils.concatenate(space, env.contexts, gym.vector.utils.create_empty_array(space, 2))
    assert agent.predict(batch, deterministic=True)[0].tolist() == [0, 1]


@given(st.sampled_from(SPACES), st.integers(0, 1000))
def test_unflatten_inverts_flatten(space, seed):
    batch_space = gym.vector.utils.batch_space(space, 3)
    batch_space.seed(seed)
    batch = batch_space.sample()
    np.testing.assert_equal(unflatten_observations(space, flatten_observations(space, batch)), batch)


@pytest.mark.parametrize(
    ("space", "expected_message"),
    [
        (spaces.Box(0, 1, (4,)), "finite observations"),
        (spaces.Dict(x=spaces.Box(0, 1)), "DiscretizeObservation"),
        (spaces.Box(0, 255, (84, 84, 3), np.uint8), "deep agent"),
        (spaces.Dict(mission=spaces.Text(9)), "FilterObservation"),
    ],
)
def test_unsupported_space_error_names_an_alternative(space, expected_message):
    env = ContextualBanditEnv(spaces.Discrete(2))
    env.observation_space = space
    with pytest.raises(TypeError, match=expected_message):
        QLearning(env)
