import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import collect

# The env, our parameter, its value, and the attributes that give Gymnasium's own env the same physics.
CHANGES = [
    ("CartPole-v1", "pole_mass", 0.5, {"masspole": 0.5, "total_mass": 1.5, "polemass_length": 0.25}),
    ("CartPole-v1", "cart_mass", 2.0, {"masscart": 2.0, "total_mass": 2.1}),
    ("CartPole-v1", "length", 2.0, {"length": 2.0, "polemass_length": 0.2}),
    ("CartPole-v1", "force", -3.0, {"force_mag": -3.0}),
    ("Pendulum-v1", "gravity", 4.0, {"g": 4.0}),
    ("Pendulum-v1", "mass", 3.0, {"m": 3.0}),
    ("MountainCar-v0", "force", 0.004, {"force": 0.004}),
    ("Acrobot-v1", "upper_length", 1.5, {"LINK_LENGTH_1": 1.5, "LINK_COM_POS_1": 0.75}),
    ("Acrobot-v1", "lower_mass", 2.0, {"LINK_MASS_2": 2.0}),
]
GYMNASIUM_IDS = ["CartPole-v1", "Pendulum-v1", "MountainCar-v0", "Acrobot-v1"]
SETTERS = {
    "assignment": lambda env, name, value: setattr(env.unwrapped, name, value),
    "set_wrapper_attr": lambda env, name, value: env.set_wrapper_attr(name, value),
    "reset": lambda env, name, value: env.reset(options={name: value}),
}
parametrize_setters = pytest.mark.parametrize("set_value", SETTERS.values(), ids=SETTERS)


def make_physics_env(gymnasium_id, **parameters):
    return gym.make(f"tasklib/{gymnasium_id.partition('-')[0]}-v0", **parameters)


def make_reference_env(gymnasium_id, attributes):
    env = gym.make(gymnasium_id)
    vars(env.unwrapped).update(attributes)
    return env


def compute_trajectory(env):
    env.reset(seed=0)
    action = np.ones(1, np.float32) if isinstance(env.action_space, gym.spaces.Box) else 0
    return np.array([env.step(action)[0] for _ in range(3)])


@parametrize_setters
@pytest.mark.parametrize(("gymnasium_id", "parameter", "value", "attributes"), CHANGES)
def test_changed_parameter_gives_gymnasium_dynamics(set_value, gymnasium_id, parameter, value, attributes):
    expected = compute_trajectory(make_reference_env(gymnasium_id, attributes))
    for name in (parameter, next(iter(attributes))):
        env = make_physics_env(gymnasium_id)
        set_value(env, name, value)
        np.testing.assert_allclose(compute_trajectory(env), expected, rtol=1e-6)


@parametrize_setters
def test_changed_parameter_is_in_the_task_description(set_value):
    env = make_physics_env("CartPole-v1", gravity=5)
    set_value(env, "masspole", np.float32(0.5))
    assert collect(env, None, 5)["task"]["params"] == {"gravity": 5, "pole_mass": 0.5, "max_episode_steps": 500}


@parametrize_setters
@pytest.mark.parametrize(
    ("gymnasium_id", "name", "value"),
    [
        ("CartPole-v1", "total_mass", 3.0),
        ("CartPole-v1", "kinematics_integrator", "semi-implicit"),
        ("CartPole-v1", "length", 0),
        ("CartPole-v1", "gravity", np.nan),
        ("Pendulum-v1", "torque", 0),
        ("Acrobot-v1", "AVAIL_TORQUE", [-2, 0, 1]),
        ("Acrobot-v1", "gravity", 5.0),
    ],
)
def test_value_that_cannot_be_applied_is_rejected(set_value, gymnasium_id, name, value):
    env = make_physics_env(gymnasium_id)
    with pytest.raises(ValueError, match=name):
        set_value(env, name, value)
    np.testing.assert_array_equal(compute_trajectory(env), compute_trajectory(gym.make(gymnasium_id)))


@pytest.mark.parametrize("gymnasium_id", GYMNASIUM_IDS)
def test_no_gymnasium_constant_changes_without_the_spec(gymnasium_id):
    reference = gym.make(gymnasium_id).unwrapped
    for name in dir(reference):
        if not name.startswith(("_", "np_random")) and isinstance(value := getattr(reference, name), float):
            env = make_physics_env(gymnasium_id).unwrapped
            try:
                setattr(env, name, value + 1)
            except ValueError:
                continue
            assert getattr(gym.make(env.spec).unwrapped, name) == value + 1


def test_derived_constant_accepts_its_current_value():
    env = make_physics_env("CartPole-v1").unwrapped
    env.length = 3.0
    env.polemass_length = 0.3
    assert env.polemass_length == pytest.approx(0.3)


def test_pendulum_m_is_rejected_when_it_differs_from_the_mass():
    with pytest.raises(ValueError, match=r"m would be 1\.5.*mass"):
        make_physics_env("Pendulum-v1", torque=2).unwrapped.m = 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gravity": 5, "lenght": 1}, "no reset option 'lenght'"),
        ({"gravity": 5, "length": -1}, "length must be above 0"),
        ({"force": 5, "force_mag": 6}, "force would be 6"),
        ({"gravity": 5, "low": 1, "high": 0}, "Lower bound"),
    ],
)
def test_rejected_reset_changes_no_parameter(options, message):
    env = make_physics_env("CartPole-v1").unwrapped
    parameters = env.parameters
    with pytest.raises(ValueError, match=message):
        env.reset(options=options)
    assert (env.parameters, env.spec.kwargs) == (parameters, {})


@pytest.mark.parametrize("gymnasium_id", GYMNASIUM_IDS)
def test_gymnasium_reset_options_work_beside_parameters(gymnasium_id):
    options = {"x_init": 0.1, "y_init": 0.2} if "Pendulum" in gymnasium_id else {"low": 0.01, "high": 0.02}
    env = make_physics_env(gymnasium_id)
    observation, _ = env.reset(seed=0, options=options | env.unwrapped.parameters)
    np.testing.assert_array_equal(observation, gym.make(gymnasium_id).reset(seed=0, options=options)[0])


def test_vector_set_attr_gives_each_env_its_value():
    envs = gym.make_vec("tasklib/CartPole-v0", 2)
    envs.set_attr("pole_mass", [0.5, 1.0])
    assert envs.get_attr("total_mass") == (1.5, 2.0)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copy_has_independent_parameters(duplicate):
    env = make_physics_env("CartPole-v1", cart_mass=2).unwrapped
    copied_env = duplicate(env)
    copied_env.pole_mass = 1
    assert (copied_env.total_mass, env.total_mass, env.spec.kwargs) == (3, 2.1, {"cart_mass": 2})
