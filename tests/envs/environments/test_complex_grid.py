import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

COMPLEX_GRID_ID = "tasklib/ComplexGrid-v0"
DIRECTIONS = [(0, -1), (1, -1), (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1)]


def compute_expected_destination(walls, x, y, direction):
    """Return the destination of a move, by a direct implementation of the documented rules."""

    def is_blocked(x, y):
        return not (0 <= y < len(walls) and 0 <= x < len(walls[0])) or walls[y][x]

    dx, dy = DIRECTIONS[direction]
    is_between_corners = dx and dy and is_blocked(x + dx, y) and is_blocked(x, y + dy)
    return (x, y) if is_blocked(x + dx, y + dy) or is_between_corners else (x + dx, y + dy)


@given(st.integers(0, 10**6), st.integers(3, 7), st.integers(3, 7), st.sampled_from([0.0, 0.2, 1.0]))
def test_complex_grid_matches_reference_rules_on_random_layouts(seed, width, height, slip):
    walls = np.random.default_rng(seed).random((height, width)) < 0.3
    goal, hole = (0, 0), (width - 1, height - 1)
    walls[0, :2] = walls[-1, -1] = False
    rewards = {"goal_reward": 5.0, "hole_reward": -7.0, "collision_reward": -2.0, "step_reward": -0.1}
    env = gym.make(COMPLEX_GRID_ID, layout=walls, goals=[goal], holes=[hole], slip=slip, **rewards).unwrapped
    floor = {(x, y) for y, x in np.argwhere(~walls).tolist()} - {goal, hole}
    for (x, y), heading, action in ((cell, h, a) for cell in floor for h in range(8) for a in range(4)):
        expected = {}
        for executed_action in range(4):
            cell = (
                compute_expected_destination(walls, x, y, (heading + 4 * executed_action) % 8)
                if executed_action < 2
                else (x, y)
            )
            next_heading = (heading + [0, 0, -1, 1][executed_action]) % 8
            reward = {goal: 5.0, hole: -7.0}.get(cell, -2.0 if executed_action < 2 and cell == (x, y) else -0.1)
            key = ((cell[1] * width + cell[0]) * 8 + next_heading, reward, cell in (goal, hole))
            expected[key] = expected.get(key, 0) + slip / 4 + (1 - slip) * (executed_action == action)
        actual = {tuple(outcome): probability for probability, *outcome in env.P[(y * width + x) * 8 + heading][action]}
        assert actual == pytest.approx({key: probability for key, probability in expected.items() if probability})
    solvable = {goal}
    while frontier := {
        c
        for c in floor - solvable
        if any(compute_expected_destination(walls, *c, direction) in solvable for direction in range(8))
    }:
        solvable |= frontier
    assert {tuple(cell) for cell in env.features_of(env.mdp.start_states)[:, :2].tolist()} == solvable - {goal}
