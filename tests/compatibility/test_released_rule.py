"""The rule in the first release's docs, word for word. It says `target` where our own rules say `next_state`."""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from tasklib_agents import QLearning
from tasklib_agents.choosing import best_value
from tasklib_agents.learners.q_learning import QRule
from tasklib_benchmarks import compare
from tasklib_envs import evaluate, greedy_policy, solve
from tasklib_envs.compiled import record


@record
class ExpectedRule(NamedTuple):
    q: np.ndarray
    base: QRule

    def act(self, state):
        return self.base.act(state)

    def update(self, state, action, reward, target, terminated, truncated):
        expected = (1 - self.base.epsilon) * best_value(self.q, target)
        for value in self.q[target]:
            expected += self.base.epsilon * value / self.q.shape[1]
        self.base.move_toward(state, action, reward if terminated else reward + self.base.gamma * expected)
        return False  # True would pause the loop and call the agent's `revise`


class ExpectedSarsa(QLearning):
    def new_rule(self, n_states, n_edges):
        base = super().new_rule(n_states, n_edges)
        return ExpectedRule(base.q, base)


def make_grid_env():
    return gym.make("tasklib/SimpleGrid-v0", width=8, height=8)


def test_rule_learns_a_near_optimal_policy():
    agent = ExpectedSarsa(make_grid_env(), seed=0).learn(300_000)
    assert evaluate(make_grid_env(), greedy_policy(agent.q)).start_value > 0.9 * solve(make_grid_env()).start_value


def test_both_loops_give_equal_tables_that_differ_from_q_learning():
    compiled, stepped = (
        ExpectedSarsa(env, seed=0).learn(5000).q for env in (make_grid_env(), gym.Wrapper(make_grid_env()))
    )
    np.testing.assert_array_equal(compiled, stepped)
    assert not np.allclose(compiled, QLearning(make_grid_env(), seed=0).learn(5000).q)


def test_comparison_workers_compile_the_rule_once(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("NUMBA_DEBUG_CACHE", "1")
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    (tmp_path / "own.py").write_text(Path(__file__).read_text().partition("def make_grid_env")[0])
    agent = f"{tmp_path / 'own.py'}:ExpectedSarsa"
    runs = compare("four-rooms/four-rooms-8-9", agent, steps=100, seeds=2, workers=2).runs
    assert (runs.status == "ok").all()
    uses = re.findall(r"data (saved to|loaded from) \S*tasklib-\w+/[0-9a-f]{64}/", capfd.readouterr().out)
    assert sorted(uses) == ["loaded from", "saved to"]


def test_workers_load_kernels_that_the_parent_compiled(monkeypatch, capfd):
    monkeypatch.setenv("NUMBA_DEBUG_CACHE", "1")
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    pattern = r"data (?:saved to|loaded from) \S*graph\.(flush_count_buffer_\w+)"
    script = "import gymnasium, tasklib_agents as a; a.QLearning(gymnasium.make('tasklib/SimpleGrid-v1')).learn(100)"
    output = subprocess.check_output([sys.executable, "-c", f"{script}.state_dict()"], text=True)
    (expected,) = re.findall(pattern, output)
    compare("four-rooms/four-rooms-8-9", "q-learning", steps=100, seeds=1, workers=1)
    assert set(re.findall(pattern, capfd.readouterr().out)) == {expected}
