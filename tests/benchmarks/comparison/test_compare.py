"""Comparisons from scratch: results, failures, caching and reports."""

import csv
import re
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import QLearning
from tasklib_benchmarks import compare
from tasklib_envs import Recorder, Task, evaluate, greedy_policy, solve

pytestmark = pytest.mark.usefixtures("reuse_workers")


def test_results_equal_a_direct_run():
    results = compare("FrozenLake-v1", "q-learning(epsilon=0.5)", 2, 3000, workers=1)
    for seed, row in zip(results.data["seeds"]["FrozenLake-v1"], results.runs.itertuples(), strict=True):
        agent = QLearning(env := Recorder(gym.make("FrozenLake-v1")), seed, epsilon=0.5).learn(3000)
        regret = solve(env).start_value - evaluate(env, greedy_policy(agent.q)).start_value
        assert (row.steps, row.total_reward, row.regret) == (3000, env.reward, pytest.approx(regret, abs=1e-6))


def test_user_text_is_escaped_and_report_is_reproducible(home, tasklib):
    names = ["<script>alert(1)</script>", "=cmd|' /C calc'!A0", r"$\broken{$ [red]"]
    task = Task("@task", "tasklib/SimpleGrid-v0", {"map_file": "map.txt"})
    compare(task, dict.fromkeys(names, "q-learning"), 2, 300, out="out", workers=1)
    html, rows = Path("out/report.html").read_text(), list(csv.reader(Path("out/results.csv").read_text().splitlines()))
    assert "<script" not in html
    assert not re.search(r'(src|href)="(?!data:|#)', html)
    assert {tuple(row[:2]) for row in rows[1:]} == {("'@task", name) for name in (names[0], f"'{names[1]}", names[2])}
    Path("copy").mkdir()
    shutil.copy("out/results.json", "copy")
    assert names[2] in tasklib("report copy")
    assert Path("copy/report.html").read_text() == html
    assert {path.suffix for path in Path("copy/figures").iterdir()} == {".png", ".pdf"}


def test_external_env_and_entry_point_agent_run(home, monkeypatch):
    Path("games.py").write_text(
        "import gymnasium as gym\nfrom gymnasium.envs.toy_text import "
        "BlackjackEnv\ngym.register('Cards-v0', BlackjackEnv)"
    )
    Path("plugin-1.dist-info").mkdir()
    Path("plugin-1.dist-info/entry_points.txt").write_text("[tasklib.agents]\nborrowed = tasklib_agents:SARSA\n")
    monkeypatch.syspath_prepend(home)
    agents = {"installed": "borrowed", "closure": lambda env, seed: QLearning(env, seed)}
    runs = compare("games:Cards-v0", agents, 1, 400, threshold=2, workers=1).runs
    assert (runs.steps.tolist(), runs.censored.all(), np.isnan(runs.regret).all()) == ([400, 400], True, True)


def test_deep_agent_learns_in_one_call_until_budget(home):
    from tasklib_agents.sb3 import SB3Agent

    class SingleCallAgent(SB3Agent):
        def learn(self, total_timesteps):
            assert self.model.num_timesteps == 0
            return super().learn(total_timesteps)

    runs = compare(
        "map.txt", lambda env, seed: SingleCallAgent(env, seed, "PPO"), 1, 100, checkpoints=4, workers=1
    ).runs
    assert (runs.status[0], runs.steps[0], runs.curve[0]["steps"]) == ("ok", 100, [0, 25, 50, 75, 100])


def test_negative_measure_is_plotted_for_registered_env(home):
    Path("lakes.py").write_text(
        "import gymnasium as gym\ndef pond(): return gym.make('FrozenLake-v1')\ngym.register('Pond-v0', pond)"
    )
    for task, out in (("lakes.py:Pond-v0", None), ("Pond-v0", "out")):
        results = compare(task, ["q-learning", "sarsa"], 1, 50, measure=lambda target, source: -1.0, out=out, workers=1)
        assert (results.runs.status == "ok").all()
    assert Path("out/figures/distances-3.png").exists()
