"""Runs from a source, from a library, and through a sequence of tasks."""

import json
from pathlib import Path

import pytest

from tasklib_agents import PrioritizedSweeping
from tasklib_benchmarks import Comparison, build_library, compare
from tasklib_envs import Task, suite
from tasklib_similarity import NoEvidenceWarning, distance

pytestmark = pytest.mark.usefixtures("reuse_workers", "skip_figure_rendering")


def test_variant_library_gives_jumpstart_within_budget(home, monkeypatch):
    # A quarter of this trains each variant, which is enough for 72 states.
    monkeypatch.setattr("tasklib_benchmarks.comparison.compare.compute_default_steps", lambda task: 40_000)
    Path("map.txt").write_text("S" + "." * 8 + "\n" + ".........\n" * 6 + "." * 8 + "G\n")
    agents = ["q-learning", "mine.py:Mine", "library", "prql"]
    runs = compare("map.txt", agents, 3, 3000, variants=50).runs
    assert (runs.status == "ok").all()
    assert (runs.steps == 3000).all()
    transfer_runs = runs[runs.protocol == "library"].set_index("agent")
    assert transfer_runs.probe_steps["q-learning"].between(200, 1500).all()
    assert transfer_runs.jumpstart["q-learning"].median() > 0.9  # An untrained greedy policy stays at a wall.
    assert runs[runs.agent == "prql"].protocol.tolist() == ["library"] * 3


def test_toml_source_gives_every_agent_a_jumpstart(home, tasklib):
    tasklib("train --task map.txt(collision_reward=-1) --agent prioritized-sweeping --steps 20000 --out source.npz")
    settings = """
        tasks = ["map.txt(collision_reward=-1)"]
        agents = ["mine:Mine", {use = "sb3:DQN", name = "deep", params = {buffer_size = 500}}, "q-learning"]
        source = "source.npz"
        method = "mine.py:halved"
        seeds = 5
        steps = 200
        checkpoints = 2"""
    Path("study.toml").write_bytes(b"\xef\xbb\xbf" + settings.replace("\n", "\r\n").encode())
    tasklib("compare study.toml --seeds 1 --out out")
    runs = Comparison.load("out").runs.set_index("protocol")
    assert runs.agent["source"].tolist() == ["mine:Mine", "deep", "q-learning"]
    assert (runs.jumpstart["source"] > 10).all()
    assert len(json.loads(Path("out/results.json").read_text())["distances"][0]["names"]) == 6


def test_lifelong_transfer_improves_later_tasks(home):
    tasks = suite("sticky-room", size=6)[:3]
    runs = compare(tasks, ["tpm", "library", "q-learning"], 1, 1500, lifelong=True).runs
    first, later = (runs[(runs.task == tasks[0].name) == is_first] for is_first in (True, False))
    assert (first.groupby("agent").regret.nunique() == 1).all()
    curves = (
        later[later.agent == "tpm"]
        .groupby("protocol")
        .curve.apply(lambda curves: sum(sum(curve["return"]) for curve in curves))
    )
    assert curves["lifelong"] > curves["scratch"]


def test_probe_continues_past_holes_until_goal(home):
    rows = ["SF" + "F" * 38 + "G", "HH" + "H" * 39]
    task = Task("lake", "FrozenLake-v1", {"desc": rows, "is_slippery": False})
    library = build_library("lakes", task, "prioritized-sweeping", 20_000)
    early_state = PrioritizedSweeping(task.make(), 0).learn(200).state_dict()
    assert early_state["transitions"][:, 3].any()
    with pytest.warns(NoEvidenceWarning, match="not reached a goal"):
        distance(early_state, library["lake"], "forecast")
    runs = compare(task, seeds=1, steps=20_000, library=library, workers=1).runs
    assert runs.set_index("protocol").initial_return["library"] == 1
