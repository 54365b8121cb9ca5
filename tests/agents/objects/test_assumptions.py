import gymnasium as gym
import numpy as np
import pytest
from minigrid import wrappers

from tasklib_agents import ObjectAgent, ObjectModel
from tasklib_benchmarks.experiments.objects.rollouts import make_minigrid, measure_success_rate

SUPPORTED_WRAPPERS = {
    "DictObservationSpaceWrapper": (),
    "DirectionObsWrapper": (),
    "NoDeath": (("lava",),),
    "OneHotPartialObsWrapper": (),
    "ReseedWrapper": (),
    "StochasticActionWrapper": (),
    "ViewSizeWrapper": (5,),
}
# The arguments give an image with an odd side, which its space does not distinguish from a view.
REFUSED_WRAPPERS = {
    "ActionBonus": ((), "exploration bonus"),
    "FlatObsWrapper": ((), "flattens"),
    "FullyObsWrapper": ((), "map from above"),
    "ImgObsWrapper": ((), "drops those keys"),
    "MoveActionWrapper": ((), "absolute heading"),
    "PositionBonus": ((0.01,), "exploration bonus"),
    "RGBImgObsWrapper": ((3,), "RGB pixels"),
    "RGBImgPartialObsWrapper": ((3,), "RGB pixels"),
    "SymbolicObsWrapper": ((), "map from above"),
}


class OpaqueEnv(gym.Env):
    """Behaves as `env`, but hides its wrappers."""

    def __init__(self, env):
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.reset, self.step = env.reset, env.step


def make_wrapped_env(name, arguments=()):
    return getattr(wrappers, name)(make_minigrid("DoorKey-5x5-v0", max_steps=60), *arguments)


def test_every_minigrid_wrapper_is_listed():
    classes = {name: value for name, value in vars(wrappers).items() if isinstance(value, type)}
    names = {name for name, value in classes.items() if value.__module__ == wrappers.__name__}
    assert names == SUPPORTED_WRAPPERS.keys() | REFUSED_WRAPPERS.keys()


@pytest.mark.filterwarnings("ignore:.*ReseedWrapper")
@pytest.mark.parametrize("name", SUPPORTED_WRAPPERS)
def test_door_key_is_learned_under_supported_wrapper(name):
    env = make_wrapped_env(name, SUPPORTED_WRAPPERS[name])
    assert measure_success_rate(ObjectAgent(env, seed=0).learn(200), env, 3, seed=1) == 1


@pytest.mark.parametrize("hide_wrappers", [False, True])
@pytest.mark.parametrize("name", REFUSED_WRAPPERS)
def test_unsupported_wrapper_is_refused_with_its_cause(name, hide_wrappers):
    arguments, message = REFUSED_WRAPPERS[name]
    env = make_wrapped_env(name, arguments)
    with pytest.raises((TypeError, ValueError), match=message):
        ObjectAgent(OpaqueEnv(env) if hide_wrappers else env, seed=0).learn(100)


def test_refused_task_is_removed_from_a_shared_model():
    model = ObjectModel()
    ObjectAgent(make_minigrid("Empty-5x5-v0"), seed=0, model=model).learn(10)
    expected_tasks = model.copy().tasks
    with pytest.raises(ValueError, match="bonus"):
        ObjectAgent(make_wrapped_env("ActionBonus"), seed=0, model=model).learn(100)
    assert model.tasks == expected_tasks


@pytest.mark.parametrize("invalid_reward", [np.nan, np.inf, -np.inf, None])
def test_non_finite_reward_is_refused_and_not_recorded(invalid_reward):
    rewards = iter([0.0] * 5 + [invalid_reward])
    agent = ObjectAgent(gym.wrappers.TransformReward(make_minigrid("Empty-8x8-v0"), lambda _: next(rewards)), seed=0)
    expected_tasks = agent.learn(5).model.copy().tasks
    with pytest.raises(ValueError, match="finite"):
        agent.learn(1)
    assert agent.model.tasks == expected_tasks
