import gymnasium as gym
import numpy as np
import pytest


class RegisterEnv(gym.Env):
    """The actions add 7 to the first register, set it to 50, copy it to the second, and add 1 to it."""

    observation_space, action_space = gym.spaces.MultiDiscrete([100, 100]), gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.registers = self.np_random.integers(10, 40, size=2)
        return self.registers, {}

    def step(self, action):
        first, second = self.registers
        self.registers = np.array([(first + 7, second), (50, second), (first, first), (first + 1, second)][action])
        return self.registers, 0.0, False, bool(action == 1 or self.registers[0] > 80), {}


@pytest.mark.parametrize("seed", range(3))
def test_model_induces_shifts_constants_and_copies(train_model_without_roles, seed):
    model = train_model_without_roles(RegisterEnv(), 600, seed)
    modal_next_states = [next(iter(model.predict((90, 3), action).next_states)) for action in range(4)]
    assert modal_next_states == [(97, 3), (50, 3), (90, 90), (91, 3)]
    assert {("+7", "keep"), ("becomes 50", "keep"), ("keep", "copies feature 0")} <= set(model.effects)
