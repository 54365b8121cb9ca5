from itertools import combinations_with_replacement, product

import gymnasium as gym
import numpy as np
import pytest
from scipy import ndimage

from tasklib_envs import Layout, parse_map, rooms, to_text, variants

MAPS = ["S...\n.#..\n..#G", "....\n.###\n.#.G", "S..S\n..#.\n.#.G", "S.#.\n..#.\n.G#."]


def count_variants_by_brute_force(layout, obstacle_count):
    corners = [None, *product(range(layout.height - 1), range(layout.width - 1))]
    starts, unique_variants = layout.create_mask(layout.starts), set()
    for obstacle_corners in combinations_with_replacement(corners, obstacle_count):
        walls = layout.walls.copy()
        for y, x in filter(None, obstacle_corners):
            walls[y : y + 2, x : x + 2] = True
        walls &= ~starts
        labels, _ = ndimage.label(~walls)
        for y, x in np.argwhere(~walls & ~starts):
            if (labels[starts] == labels[y, x]).all() and (labels == labels[y, x]).sum() > 1:
                unique_variants.add((x, y, walls.tobytes()))
    return len(unique_variants)


@pytest.mark.parametrize(("text", "obstacle_count"), [*product(MAPS, [0]), (MAPS[2], 1), ("S...\n...G", 3)])
def test_count_is_accepted_up_to_the_exact_number_of_variants(text, obstacle_count):
    layout = parse_map(text)
    max_count = count_variants_by_brute_force(layout, obstacle_count)
    assert len(set(map(to_text, variants(layout, max_count, obstacles=obstacle_count)))) == max_count
    with pytest.raises(ValueError, match=f"at most {max_count} distinct"):
        variants(layout, max_count + 1, obstacles=obstacle_count)


@pytest.mark.parametrize("obstacle_count", [0, 3])
def test_huge_count_is_rejected_without_sampling(obstacle_count):
    with pytest.raises(ValueError, match="count=1000000000000 is too large"):
        variants(rooms(15, 15), 10**12, obstacles=obstacle_count)


def test_goals_that_sampling_misses_are_found():
    walls = np.zeros((60, 60), bool)
    walls[1, :5] = walls[0, 4] = True
    goals = {variant.goals[0] for variant in variants(Layout(walls, starts=((0, 0),)), 3)}
    assert goals == {(1, 0), (2, 0), (3, 0)}


def test_variants_are_distinct_and_solvable():
    layouts = variants(rooms(), 70, obstacles=3)
    assert len({to_text(layout) for layout in layouts}) == 70
    assert all(gym.make("tasklib/SimpleGrid-v0", layout=layout).reset()[0] == 0 for layout in layouts)


def test_count_above_free_cell_count_is_rejected():
    with pytest.raises(ValueError, match="count=70 is too large"):
        variants(["S..#.", ".#.H.", "...#G"], 70)
