"""Agents are evaluated with their action masks."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import QLearning
from tasklib_benchmarks.evaluation.evaluators import ModelEvaluator, make_env_and_evaluator
from tasklib_envs import Recorder

STATE_COUNT = 4


class CorridorEnv(gym.Env):
    """The action `state % 2` is illegal and costs 10. The other moves right and costs 1, so three steps return −3."""

    observation_space, action_space = gym.spaces.Discrete(STATE_COUNT), gym.spaces.Discrete(2)

    def __init__(self, has_model, has_info_mask=False):
        self.has_info_mask = has_info_mask
        if has_model:
            self.P = {
                state: {action: [(1.0, *self.compute_outcome(state, action))] for action in range(2)}
                for state in range(STATE_COUNT)
            }

    def compute_outcome(self, state, action):
        if action == state % 2 or state == STATE_COUNT - 1:
            return state, -10.0, False
        return state + 1, -1.0, state + 2 == STATE_COUNT

    def get_mask(self):
        return np.arange(2) != self.state % 2

    def get_info(self):
        return {"action_mask": self.get_mask().astype(np.int8)} if self.has_info_mask else {}

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, self.get_info()

    def step(self, action):
        self.state, reward, terminated = self.compute_outcome(self.state, action)
        return self.state, reward, terminated, False, self.get_info()


class MaskMethodEnv(CorridorEnv):
    def action_masks(self):
        return self.get_mask()


class HistoryMaskEnv(CorridorEnv):
    """Every second mask allows all actions, so the masks are not a function of the state."""

    call_count = 0

    def action_masks(self):
        self.call_count += 1
        return self.get_mask() | (self.call_count % 2 == 0)


class MaskWrapper(gym.Wrapper):
    def __init__(self, env, action_masks):
        super().__init__(env)
        self.action_masks = action_masks


class FirstLegalAgent:
    def __init__(self, env=None):
        self.env = env

    def predict(self, observation, deterministic=True, action_masks=None):
        return 0 if action_masks is None else int(np.argmax(action_masks)), None


def make_env_pair(env_class, has_model, has_info_mask=False):
    task = SimpleNamespace(make=lambda: gym.wrappers.TimeLimit(env_class(has_model, has_info_mask), 20))
    env, evaluator = make_env_and_evaluator(task, 0)
    assert isinstance(evaluator, ModelEvaluator) == has_model
    return Recorder(env), evaluator


@pytest.fixture(params=[False, True], ids=["rollouts", "model"])
def has_model(request):
    return request.param


def test_masks_from_info_are_passed(has_model):
    _, evaluator = make_env_pair(CorridorEnv, has_model, True)
    assert evaluator.compute_return(FirstLegalAgent()) == pytest.approx(-3)


def test_masks_from_the_env_method_are_passed(has_model):
    _, evaluator = make_env_pair(MaskMethodEnv, has_model)
    assert evaluator.compute_return(FirstLegalAgent()) == pytest.approx(-3)


def test_masks_from_a_closure_in_the_agents_wrapper_follow_the_evaluation_env(has_model):
    env, evaluator = make_env_pair(CorridorEnv, has_model)
    training_env = env.unwrapped
    agent = FirstLegalAgent(MaskWrapper(env, lambda: training_env.get_mask()))
    assert evaluator.compute_return(agent) == pytest.approx(-3)
    assert env.steps == 0


def test_untrained_tabular_agent_takes_only_legal_actions(has_model):
    env, evaluator = make_env_pair(CorridorEnv, has_model, True)
    assert evaluator.compute_return(QLearning(env, 0)) == pytest.approx(-3)


def test_masked_policy_has_an_exact_regret():
    _, evaluator = make_env_pair(MaskMethodEnv, True)
    assert evaluator.compute_regret(FirstLegalAgent()) == pytest.approx(0, abs=1e-6)


def test_masks_that_depend_on_history_are_not_tabulated():
    _, evaluator = make_env_pair(HistoryMaskEnv, True)
    assert evaluator.find_policy_table(FirstLegalAgent()) is None
