"""The commands `train`, `show` and `check`."""

from PIL import Image


def test_show_prints_map(home, tasklib):
    assert tasklib("show map.txt").splitlines()[1] == ". # # . . ."


def test_show_prints_optimal_policy(home, tasklib):
    assert tasklib("show map.txt --solve").splitlines()[3] == "↑ # → → → G"


def test_show_prints_registered_env(tasklib):
    assert "~" in tasklib("show tasklib/StickyRoom-v0")


def test_show_saves_panels_of_agent(home, tasklib):
    tasklib("train --task map.txt --steps 5000 --out agent.npz")
    tasklib("show agent.npz --out agent.png")
    assert Image.open("agent.png").width > 2 * Image.open("agent.png").height


def test_show_rejects_agent_without_map(home, tasklib):
    tasklib("train --task FrozenLake-v1 --steps 10 --out lake.npz")
    assert "no map to draw" in tasklib("show lake.npz")


def test_check_accepts_valid_agent(home, tasklib):
    assert tasklib("check mine.py:Mine") == "No faults found.\n"


def test_check_rejects_faulty_agent(home, tasklib):
    assert tasklib("check mine.py:Mine(fault=lazy)") == 1


def test_train_omits_default_explanation(home, tasklib):
    assert tasklib("train --task map.txt --steps 10 --out agent.npz").startswith("Wrote agent.npz.")
