"""Files that release 0.1.0 wrote. Never regenerate them: every later version must open them as they are."""

import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import AGENTS, TransitionPredictionModel
from tasklib_benchmarks import Comparison
from tasklib_benchmarks.cli.benchmarks import report
from tasklib_benchmarks.specs.plugins import has_parameter
from tasklib_similarity import TaskLibrary, load_state

STORED = Path(__file__).with_name("format-1")
LIBRARY = TaskLibrary(STORED / "library")
EAST = 1


@pytest.mark.parametrize("file", sorted(set(STORED.glob("*.npz")) - {STORED / "model.npz"}), ids=lambda file: file.stem)
def test_agent_loads_and_continues_learning(file):
    kind, corridor = AGENTS[file.stem], gym.make("tasklib/SimpleGrid-v0", layout=["S...G."], slip=0)
    agent = kind.load(file, corridor, **({"library": LIBRARY} if has_parameter(kind, "library") else {}))
    stored = load_state(file)
    np.testing.assert_array_equal(agent.q, stored["q"])
    np.testing.assert_array_equal(agent.state_dict()["visits"], stored["visits"])
    assert agent.q[3, EAST] == pytest.approx(1, abs=1e-3)
    assert agent.learn(100).state_dict()["visits"].sum() == 3100


def test_library_loads():
    assert LIBRARY["east"]["q"][:5, EAST] == pytest.approx([0.5**steps for steps in (4, 3, 2, 1, 0)])
    assert [name for name, _ in LIBRARY.rank(LIBRARY["west: 1/2"])] == ["west: 1/2", "east"]


def test_model_loads():
    assert next(iter(TransitionPredictionModel.load(STORED / "model.npz").predict((2, 0), EAST).next_states)) == (3, 0)


@pytest.mark.parametrize(("kind", "heading"), [("compare", "Learning curves"), ("reproduce", "The race")])
def test_results_load_and_build_their_report(kind, heading, tmp_path):
    shutil.copy(STORED / f"{kind}.json", tmp_path / "results.json")
    report(tmp_path)
    assert heading in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "is damaged"),
        (lambda text: "[" * 10**6, "is damaged"),
        (lambda text: text.replace('"runs"', '"nurs"'), "is damaged"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "upgrade tasklib"),
    ],
)
def test_damaged_or_newer_results_are_rejected(damage, message, tmp_path):
    (tmp_path / "results.json").write_text(damage((STORED / "compare.json").read_text()))
    with pytest.raises(ValueError, match=message):
        Comparison.load(tmp_path)
