import gymnasium as gym

SIMPLE_GRID_ID = "tasklib/SimpleGrid-v0"


def test_simple_grid_moves_north_east_south_west():
    env = gym.make(SIMPLE_GRID_ID, width=4, height=3, goals=[(3, 0)], slip=0).unwrapped
    assert [env.P[5][action][0][1] for action in range(4)] == [1, 6, 9, 4]
