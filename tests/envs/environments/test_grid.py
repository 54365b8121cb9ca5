from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

COMPLEX_GRID_ID = "tasklib/ComplexGrid-v0"
SIMPLE_GRID_ID = "tasklib/SimpleGrid-v0"


def test_default_goal_matches_paper():
    assert gym.make(COMPLEX_GRID_ID).unwrapped.layout.goals == ((45, 4),)


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"width": 0}, ValueError, "0×50"),
        ({"width": 2049}, ValueError, "2048"),
        ({"width": 2.5}, TypeError, "width"),
        ({"slip": 1.5}, ValueError, "slip"),
        ({"slip": "0.1"}, TypeError, "slip"),
        ({"goal_reward": float("nan")}, ValueError, "goal_reward"),
        ({"goals": [(50, 0)]}, ValueError, r"goal \(50, 0\) is outside"),
        ({"goals": (3, 3)}, TypeError, "goals"),
        ({"goals": []}, ValueError, "no goal"),
        ({"starts": []}, ValueError, "starts is empty"),
        ({"obstacles": [(44, 3, 3, 3)]}, ValueError, r"goal \(45, 4\) is inside a wall"),
        ({"obstacles": [(48, 0, 5, 1)]}, ValueError, "outside"),
        ({"holes": [(45, 4)]}, ValueError, "also a goal"),
        ({"layout": ["S#G"]}, ValueError, r"start \(0, 0\) cannot reach"),
        ({"layout": ["G#.", "#..", "..."]}, ValueError, r"goal \(0, 0\) is unreachable"),
        ({"layout": ["S.."]}, ValueError, "no goal"),
        ({"layout": ["S.G"], "width": 9}, ValueError, "width is 9"),
        ({"observation": "pixels"}, ValueError, "observation"),
        ({"colour": "red"}, TypeError, "colour"),
    ],
)
def test_invalid_parameter_is_rejected_by_name(params, error, message):
    with pytest.raises(error, match=message):
        gym.make(COMPLEX_GRID_ID, **params)


def test_parameters_accept_arrays_numpy_scalars_and_paths(tmp_path):
    list_env = gym.make(COMPLEX_GRID_ID, width=6, height=5, goals=[[5, 0]], obstacles=[[1, 1, 2, 2]])
    array_env = gym.make(
        COMPLEX_GRID_ID, width=np.int64(6), height=5, goals=np.array([[5, 0]]), obstacles=((1, 1, 2, 2),)
    )
    (tmp_path / "map.txt").write_text(".....G\n.##...\n.##...\n......\n......")
    file_env = gym.make(COMPLEX_GRID_ID, map_file=Path(tmp_path, "map.txt"))
    assert list_env.unwrapped.mdp.checksum == array_env.unwrapped.mdp.checksum == file_env.unwrapped.mdp.checksum


def test_explicit_goals_and_starts_replace_those_of_map():
    layout = gym.make(SIMPLE_GRID_ID, layout=["S..G"], goals=[(1, 0)], starts=[(3, 0)]).unwrapped.layout
    assert (layout.goals, layout.starts) == (((1, 0),), ((3, 0),))


def test_grid_of_max_size_steps():
    env = gym.make(SIMPLE_GRID_ID, width=2048, height=2048, starts=[(2047, 2047)], slip=0)
    assert env.reset()[0] == 2048**2 - 1
    assert env.step(3)[0] == 2048**2 - 2


@pytest.mark.parametrize(
    ("env_name", "params", "expected_reward"),
    [
        ("tasklib/SimpleGrid-v0", {}, -1),
        ("tasklib/ComplexGrid-v0", {}, -1),
        ("tasklib/SimpleGrid-v1", {}, 0),
        ("tasklib/SimpleGrid-v1", {"step_reward": -2}, -2),  # otherwise colliding would be better than moving
    ],
)
def test_default_collision_reward_depends_on_env_id(env_name, params, expected_reward):
    assert gym.make(env_name, layout=["S.G"], slip=0, **params).unwrapped.P[0][0][0][2] == expected_reward
