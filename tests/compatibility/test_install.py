"""The wheel, unpacked outside the checkout and put ahead of it on the path."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LEARN_ONE_STEP = """
from tasklib_agents import QLearning
from tasklib_envs import TabularMDP, make_env
env = make_env(TabularMDP.from_transitions([[[(1.0, 0, 8.0, True)]]]))
print(QLearning(env, learning_rate=0.5).learn(1).q[0, 0])"""
USERS_RULE = """
import typing, gymnasium, helper, tasklib_agents
from tasklib_envs.compiled import record
@record
class Rule(typing.NamedTuple):
    q: object
    def act(self, state): return 0
    def update(self, state, action, reward, target, terminated, truncated):
        self.q[0, 0] = helper.bonus()
        return False
class Agent(tasklib_agents.QLearning):
    def new_rule(self, n_states, n_edges): return Rule(self.new_table(n_states))
print(Agent(gymnasium.make("tasklib/SimpleGrid-v0")).learn(1).q[0, 0])"""


@pytest.fixture
def site(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    return tmp_path / "site"


def run_python(site, *arguments, **environment):
    environment = {**os.environ, "PYTHONPATH": str(site), "NUMBA_CACHE_DIR": "", **environment}
    return subprocess.check_output([sys.executable, *arguments], cwd=site.parent, env=environment, text=True)


def test_read_only_install_runs_without_torch(site):
    assert all(path.name.startswith("tasklib_") for path in site.iterdir())
    for directory in [path for path in site.rglob("*") if path.is_dir()]:
        (directory / "__pycache__").touch()  # a file with the cache directory's name stops even the superuser
    (site / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    (site.parent / "agents.py").write_text("raise SystemExit('this is the user\\'s own file')")
    invalid_directory = str(site / "torch.py" / "cache")
    run_python(site, "-m", "tasklib_benchmarks", "reproduce", "clustering", "--quick", XDG_CACHE_HOME=invalid_directory)
    results = json.loads((site.parent / "results" / "results.json").read_text())
    assert results["experiments"]["clustering"]["splits"]["r"][0] == "obstacle"
    assert not list(site.rglob("*.nbi"))


def test_edited_rule_is_recompiled(site):
    assert run_python(site, "-c", LEARN_ONE_STEP) == "4.0\n"
    assert list(site.rglob("*.nbi"))
    rule = site / "tasklib_similarity" / "temporal_difference.py"
    rule.write_text(rule.read_text().replace("+= learning_rate", "+= 0.5 * learning_rate"))
    assert run_python(site, "-c", LEARN_ONE_STEP) == "2.0\n"


def test_edited_callee_of_user_rule_is_recompiled(tmp_path):
    (tmp_path / "mine.py").write_text(USERS_RULE)
    for value in (1.0, 25.0):
        helper = f"from tasklib_envs.compiled import inline\n@inline\ndef bonus(): return {value}"
        (tmp_path / "helper.py").write_text(helper)
        assert run_python(tmp_path / "nothing", "-c", "import mine") == f"{value}\n"
