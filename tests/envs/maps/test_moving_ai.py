import numpy as np

import tasklib_envs

MOVING_AI = "type octile\nheight 2\nwidth 4\nmap\n.GS@\nOTW.\n"


def test_moving_ai_map_uses_its_own_symbols():
    assert tasklib_envs.parse_map(MOVING_AI) == tasklib_envs.Layout(np.array([[0, 0, 0, 1], [1, 1, 1, 0]]))
