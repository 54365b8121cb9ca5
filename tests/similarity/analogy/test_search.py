import gymnasium as gym
import numpy as np
import pytest

from tasklib_envs import maze
from tasklib_similarity import find_analogy

SYMMETRIC_LAYOUT = [".....", ".....", "..G..", ".....", "....."]


@pytest.fixture(scope="module")
def reflection(learn_task, make_room, room_tiles, room_state):
    return find_analogy(learn_task(make_room(np.fliplr(room_tiles))), room_state)


@pytest.fixture(scope="module")
def symmetric_state(learn_task, make_room):
    return learn_task(make_room(SYMMETRIC_LAYOUT))


def test_str_describes_reflection(reflection):
    assert str(reflection).startswith(
        "(f0, f1) stands for (6 − f0, f1), a reflection, and actions [0, 1, 2, 3] stand for [0, 3, 2, 1]."
    )


def test_exact_reflection_has_unique_confident_fit(reflection):
    assert reflection.confident
    assert reflection.fit > 0.97
    assert not reflection.equal_fits


@pytest.mark.parametrize("seed", range(3))
def test_unrelated_tasks_are_not_confident(seed, learn_task, make_random_mdp, permute_task):
    mazes = [gym.make("tasklib/SimpleGrid-v1", layout=maze(15, 15, seed + offset)) for offset in (0, 100)]
    random_mdp = make_random_mdp(seed)
    for target, sources in [(random_mdp, [make_random_mdp(seed + 100), mazes[0]]), (mazes[0], [mazes[1]])]:
        target_state = learn_task(permute_task(target, seed)[0])
        for source in sources:
            assert not find_analogy(target_state, learn_task(source)).confident


@pytest.mark.parametrize("seed", range(3))
def test_str_reports_poor_fit(seed, learn_task, make_random_mdp, room_state):
    assert "It is a poor fit." in str(find_analogy(learn_task(make_random_mdp(seed)), room_state))


def test_symmetric_task_gets_identity_with_tied_mappings(learn_task, make_room, symmetric_state):
    analogy = find_analogy(learn_task(make_room(SYMMETRIC_LAYOUT), seed=1), symmetric_state)
    assert (analogy.equal_fits, analogy.description) == (7, "states match by value, and actions are the same")
    assert "7 other mappings fit equally well" in str(analogy)


def test_five_steps_are_not_confident(learn_task, make_room, symmetric_state):
    assert not find_analogy(learn_task(make_room(SYMMETRIC_LAYOUT), steps=5), symmetric_state).confident
