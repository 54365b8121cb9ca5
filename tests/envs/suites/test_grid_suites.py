import numpy as np

from tasklib_envs import solve, suite


def test_suite_sizes_match_papers():
    assert [len(suite(name)) for name in ("moving-goal", "clustering", "sticky-room")] == [74, 12, 6]


def test_maze_time_limit_covers_longest_path():
    task = suite("mazes", size=61)[0]
    max_path_length = np.log(solve(task.make(slip=0), 0.999).v[task.make().unwrapped.mdp.start_states].min()) / np.log(
        0.999
    )
    assert task.make().spec.max_episode_steps > max(2 * max_path_length, 1000)
