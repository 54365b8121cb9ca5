import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import QLearning, transfer
from tasklib_envs import evaluate, greedy_policy, make_env, relabel, solve
from tasklib_similarity import find_analogy


@pytest.mark.parametrize("quarter_turns", range(4))
@pytest.mark.parametrize("is_flipped", [False, True])
def test_search_recovers_each_map_symmetry(quarter_turns, is_flipped, learn_task, make_room, room_tiles, room_state):
    def apply_symmetry(cells):
        return np.rot90(np.fliplr(cells) if is_flipped else cells, quarter_turns)

    actions = np.random.default_rng(quarter_turns).permutation(4)
    target = relabel(make_room(apply_symmetry(room_tiles)), actions=actions)
    analogy = find_analogy(learn_task(target, 5000), room_state)
    expected = apply_symmetry(np.arange(room_tiles.size).reshape(room_tiles.shape)).ravel()
    np.testing.assert_array_equal(analogy.states, expected)


def test_search_rotates_heading_with_map(learn_task, make_room, room_tiles):
    source = learn_task(make_room(room_tiles, "ComplexGrid-v0"), 1_000_000)
    target = relabel(make_room(np.rot90(room_tiles), "ComplexGrid-v0"), actions=[2, 0, 3, 1])
    analogy = find_analogy(learn_task(target, 5000), source)
    agent = transfer(QLearning(make_env(target), 0), source, "direct", mapping=analogy)
    assert evaluate(target, greedy_policy(agent.q)).start_value > 0.97 * solve(target).start_value
    assert "a rotation" in str(analogy)


def test_search_recovers_shift_of_padded_map(learn_task, make_room, room_tiles, room_state):
    padded_tiles = np.pad(room_tiles, ((2, 1), (3, 2)), constant_values="#")
    assert "(f0 − 3, f1 − 2), a shift" in str(find_analogy(learn_task(make_room(padded_tiles)), room_state))


def test_search_infers_rows_and_columns_of_flat_index(learn_task):
    source = gym.make("FrozenLake8x8-v1")
    target = gym.make("FrozenLake-v1", desc=[row.tobytes().decode() for row in source.unwrapped.desc[::-1]])
    analogy = find_analogy(learn_task(target, 2000), learn_task(source, 500_000))
    np.testing.assert_array_equal(analogy.states, np.arange(64).reshape(8, 8)[::-1].ravel())
    assert analogy.actions.tolist() == [0, 3, 2, 1]
