import copy
import pickle
import subprocess
import sys
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.stats import chisquare

from tasklib_envs import WORLDS, TabularMDP, make_env

OBSERVATION_MODES = ["index", "features", "vector", "image"]


def run_actions(env, actions):
    transitions = []
    for action in actions:
        observation, *step_result = env.step(action)
        transitions.append((np.asarray(observation).tolist(), *step_result))
        if step_result[1] or step_result[2]:
            env.reset()
    return transitions


def run_seeded_episode(env_name, seed, global_seed):
    np.random.seed(global_seed)  # noqa: NPY002
    env = gym.make(env_name)
    env.reset(seed=seed)
    return run_actions(env, [0, 1, 2, 3] * 50), env.unwrapped.mdp.checksum


def run_in_subprocess(script, **options):
    return subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, **options).stdout


@pytest.mark.filterwarnings("error", "ignore:.*SimpleGrid-v0 is out of date")
@pytest.mark.parametrize("observation", OBSERVATION_MODES)
def test_env_passes_gymnasium_and_sb3_checkers_without_warnings(env_name, observation):
    from stable_baselines3.common.env_checker import check_env as sb3_check_env

    env = gym.make(env_name, observation=observation)
    check_env(env.unwrapped)
    sb3_check_env(env, skip_render_check=False)
    assert env.reset()[0] in env.observation_space


@pytest.mark.parametrize("env_name", ["tasklib/ComplexGrid-v0", "tasklib/SimpleGrid-v0", "tasklib/StickyRoom-v0", None])
def test_sampled_transitions_match_model(env_name):
    env = (gym.make(env_name, observation="index") if env_name else make_env(gym.make("FrozenLake-v1"))).unwrapped
    state, counts = env.reset(seed=0)[0], Counter()
    for _ in range(20_000):
        env.state = state
        counts[env.step(1)[:3]] += 1
    outcomes = env.P[state][1]
    assert (
        chisquare([counts[outcome[1:]] for outcome in outcomes], [20_000 * outcome[0] for outcome in outcomes]).pvalue
        > 1e-3
    )


def test_sampled_starts_match_start_probabilities():
    env = make_env(TabularMDP.from_transitions([[[(1.0, 0, 0.0, True)]]] * 3, start=[0.2, 0.0, 0.8]))
    env.reset(seed=0)
    counts = np.bincount([env.reset()[0] for _ in range(10_000)])
    assert counts[1] == 0
    assert chisquare(counts[::2], [2000, 8000]).pvalue > 1e-3


def test_step_before_reset_raises(env_name):
    with pytest.raises(gym.error.ResetNeeded):
        gym.make(env_name).unwrapped.step(0)


def test_step_accepts_any_integer_type_and_returns_python_types(env_name):
    env = gym.make(env_name)
    env.reset(seed=0)
    for action in (1, np.int64(1), np.uint8(1), np.array(1)):
        assert [type(value) for value in env.step(action)[1:]] == [float, bool, bool, dict]


def test_step_rejects_invalid_action(env_name):
    env = gym.make(env_name)
    env.reset(seed=0)
    for action, error in [(1.0, TypeError), (np.array([1, 2]), TypeError), (-1, ValueError), (12, ValueError)]:
        with pytest.raises(error, match="action"):
            env.step(action)


def test_step_reports_is_success_on_termination_and_truncation():
    env = gym.make("tasklib/SimpleGrid-v0", layout=["HSG"], slip=0, max_episode_steps=1)
    results = [(env.reset(), env.step(action))[1][2:] for action in (1, 3, 0)]
    assert results == [
        (terminated, True, {"is_success": is_success})
        for terminated, is_success in [(True, True), (True, False), (False, False)]
    ]


def test_seeded_episode_ignores_global_generator(env_name):
    assert run_seeded_episode(env_name, 1, global_seed=1) == run_seeded_episode(env_name, 1, global_seed=2)


def test_seed_changes_episode_but_not_task(env_name):
    transitions, checksum = run_seeded_episode(env_name, 1, global_seed=1)
    other_transitions, other_checksum = run_seeded_episode(env_name, 2, global_seed=1)
    assert transitions != other_transitions
    assert checksum == other_checksum


@pytest.mark.parametrize("render_mode", [None, "rgb_array", "human"])
@pytest.mark.parametrize("copy_env", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copy_made_mid_episode_continues_identically(env_name, small_env_parameters, render_mode, copy_env):
    env = gym.make(env_name, render_mode=render_mode, **small_env_parameters)
    env.unwrapped.metadata = env.metadata | {"render_fps": 1000}
    env.reset(seed=3)
    run_actions(env, [1, 2, 0])
    if render_mode:
        env.render()
    assert run_actions(copy_env(env), [0, 1, 3] * 20) == run_actions(env, [0, 1, 3] * 20)
    env.close()


def test_pickled_env_continues_in_another_process():
    envs = [gym.make(env_name, observation="index") for env_name in WORLDS]
    for env in envs:
        env.reset(seed=3)
    script = """
import pickle, sys
print([[env.step(1)[0] for _ in range(9)] for env in pickle.load(sys.stdin.buffer)])"""
    output = run_in_subprocess(script, input=pickle.dumps(envs))
    assert output.decode() == f"{[[env.step(1)[0] for _ in range(9)] for env in envs]}\n"


def test_single_env_imports_no_heavy_dependency():
    script = f"""
import gymnasium as gym, sys
for env_name in {list(WORLDS)}:
    env = gym.make("tasklib_envs:" + env_name, render_mode="rgb_array"); env.reset(); env.step(0)
print(sorted(sys.modules.keys() & {{"numba", "scipy", "matplotlib", "pygame", "PIL", "pandas"}}))"""
    assert run_in_subprocess(script).strip() == b"[]"


def test_reset_rejects_options(env_name):
    for env in (gym.make(env_name), gym.make_vec(env_name, 2)):
        env.reset(options={})
        with pytest.raises(ValueError, match="no option 'starts'"):
            env.reset(options={"starts": [(3, 0)]})
