import gymnasium as gym
import numpy as np
import pytest

OBSERVATION_MODES = ["index", "features", "vector", "image"]


@pytest.mark.parametrize("observation", OBSERVATION_MODES)
def test_observation_decodes_to_its_state(env_name, small_env_parameters, observation):
    env = gym.make(env_name, observation=observation, **small_env_parameters).unwrapped
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(env.action_space.n, size=200):
        observed, _, terminated, *_ = env.step(action)
        assert env.observer.decode_states(np.asarray(observed)) == env.state == env.index_of(env.features_of(env.state))
        if terminated:
            env.reset()


@pytest.mark.parametrize("observation", OBSERVATION_MODES[1:])
def test_mutating_step_result_does_not_affect_later_results(env_name, small_env_parameters, observation):
    mutated_env, reference_env = (gym.make(env_name, observation=observation, **small_env_parameters) for _ in range(2))
    results = mutated_env.reset(seed=0), reference_env.reset(seed=0)
    for _ in range(60):
        np.testing.assert_equal(*results)
        results[0][0][:] = 7
        results[0][-1].clear()
        results = mutated_env.step(0), reference_env.step(0)
