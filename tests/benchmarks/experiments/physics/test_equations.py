import numpy as np
import pytest

from tasklib_benchmarks.experiments.physics.equations import EQUATIONS
from tasklib_envs import suite
from tasklib_envs.suites.physics import FAMILIES


@pytest.mark.parametrize("family", FAMILIES)
def test_initial_state_bounds_contain_gymnasium_resets(family):
    env, equations = suite(family).targets[-1].make().unwrapped, EQUATIONS[FAMILIES[family].env_name]
    for seed in range(200):
        env.reset(seed=seed)
        assert np.all((np.array(equations.low) <= env.state) & (env.state <= np.array(equations.high)))


@pytest.mark.parametrize("family", FAMILIES)
def test_vectorized_step_matches_gymnasium(family):
    env, equations = suite(family).targets[-1].make().unwrapped, EQUATIONS[FAMILIES[family].env_name]
    rng, state_std = np.random.default_rng(0), {"cartpole": 0.2, "mountain-car": np.array([0.7, 0.03])}.get(family, 2)
    for seed in range(200):
        env.reset(seed=seed)
        env.state = state = env.state + state_std * rng.normal(size=len(env.state))
        action = env.action_space.sample()
        next_states, rewards, terminations = equations.step(env, state[:, None], np.array([action]))
        observation, reward, terminated, _, _ = env.step(action)
        assert equations.observe(next_states)[0] == pytest.approx(observation, abs=1e-5)
        assert (np.ravel(rewards)[0], terminations[0]) == (pytest.approx(reward), terminated)
