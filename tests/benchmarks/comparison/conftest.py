"""A small comparison with known curves."""

import numpy as np
import pytest

from tasklib_benchmarks import Comparison

STEPS = [0, 10, 20, 30, 40]


def build_comparison(agent="../agents/mine.py:Mine"):
    """Return two seeds on two tasks. Every step costs 1, so the total reward is constant."""
    curves = {"maps/near.txt": ([-900, 0.5, 1, 1, 1], 1), "maps/far.txt": ([-200, -200, -150, -125, -100], -100)}
    runs = [
        {"task": task, "agent": agent, "seed": seed, "status": "ok", "error": "", "protocol": "scratch"}
        | {"final_return": returns[-1], "total_reward": -40, "optimum": optimum, "threshold": optimum - 0.1}
        | {"curve": {"steps": STEPS, "return": returns, "reward": np.negative(STEPS)}}
        for task, (returns, optimum) in curves.items()
        for seed in range(2)
    ]
    return Comparison({"settings": {"protocol": "scratch", "steps": 40}, "runs": runs, "distances": []})


@pytest.fixture(scope="session")
def make_comparison():
    return build_comparison
