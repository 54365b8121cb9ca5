"""Extracting the numeric parameters of a task family."""

from tasklib_benchmarks.specs.task_parameters import extract_task_parameters
from tasklib_envs import Task, suite


def test_goal_coordinates_are_parameters():
    rooms = suite("four-rooms")
    assert extract_task_parameters(rooms).values.tolist() == [
        list(map(int, task.name.split("-")[2:])) for task in rooms
    ]


def test_walls_are_not_parameters():
    assert extract_task_parameters(suite("mazes", size=7)) is None


def test_seeds_are_not_parameters():
    assert extract_task_parameters([Task(str(seed), "Any-v0", {"layout_seed": seed}) for seed in range(3)]) is None
