"""Computing, saving and resuming a transfer matrix."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tasklib_benchmarks import TransferMatrix, transfer_matrix
from tasklib_envs import Task
from tasklib_envs.suites.task import SIMPLE_GRID

pytestmark = pytest.mark.usefixtures("reuse_workers", "skip_figure_rendering")
RUNNER_OPTIONS = {"workers": 1, "progress": False}


def make_corridor(goal, width=7, name=None):
    """Return a corridor with the start at the left, so a policy reaches exactly the goals up to its own."""
    params = {"width": width, "height": 1, "goals": [[goal, 0]], "starts": [[0, 0]], "slip": 0}
    return Task(name or f"to-{goal}", SIMPLE_GRID, params | {"collision_reward": None, "max_episode_steps": 30})


def test_policies_transfer_between_map_sizes(home):
    tasks = [make_corridor(2, width=4), make_corridor(5)]
    np.testing.assert_allclose(transfer_matrix(tasks, steps=3000, **RUNNER_OPTIONS), [[1, 0], [1, 1]])


def test_adaptation_solves_every_target(home):
    tasks = [make_corridor(2, width=4), make_corridor(5)]
    adapted = transfer_matrix(tasks, "prioritized-sweeping", steps=3000, adapt=3000, **RUNNER_OPTIONS)
    np.testing.assert_allclose(adapted, np.ones((2, 2)))
    assert adapted.data["scratch"] == [[1, 1]]


class ZeroActionAgent:
    """An agent with only `learn` and `predict`."""

    def __init__(self, env, seed):
        self.env = env

    def learn(self, total_timesteps):
        if self.env.unwrapped.g == 3:
            raise RuntimeError("too light")
        self.env.reset()
        for _ in range(total_timesteps):
            self.env.step(np.zeros(1))

    def predict(self, observation, deterministic=False):
        return np.zeros(1), None


def test_failed_source_loses_only_its_row_on_continuous_tasks(home):
    tasks = [f"Pendulum-v1(g={g}, max_episode_steps=20)" for g in (3, 8, 12)]
    agent = type("Idle", (), dict(vars(ZeroActionAgent)) | {"__module__": "__main__"})
    matrix = transfer_matrix(tasks, agent, steps=10, out="out", measures="q", **RUNNER_OPTIONS)
    failed, first, second = np.asarray(matrix)
    assert np.isnan(failed).all()
    assert first.tolist() == second.tolist()  # Equal policies are evaluated on the same episodes.
    assert (first < 0).all()
    assert "too light" in Path("out/report.html").read_text()


def test_stored_results_rebuild_report(tmp_path, tasklib):
    shutil.copy(Path(__file__).parents[2] / "compatibility" / "matrix-1.json", tmp_path / "results.json")
    assert "How well each measure predicts" in tasklib(f"report {tmp_path}")
    assert pd.read_csv(tmp_path / "matrix.csv", index_col=0).shape == (4, 4)


def test_failures_in_make_reset_and_step_are_isolated_and_named(write_bandits):
    tasks = write_bandits(1, -1, -2, -3, 2)
    transfer_matrix(tasks, "mine.py:Mine", steps=20, out="out", workers=1, progress=False)
    matrix, expected = TransferMatrix.load("out"), np.full((5, 5), np.nan)
    expected[np.ix_([0, 4], [0, 4])] = [1, 2]
    np.testing.assert_array_equal(matrix, expected)
    assert {(failure["task"], failure["error"]) for failure in matrix.data["failures"]} == {
        (task, f"RuntimeError: cannot {method}")
        for task, method in zip(tasks[1:4], ["make", "reset", "step"], strict=True)
    }
    assert "cannot reset" in Path("out/report.html").read_text()


GOALS = [3, 1, 5, 6]
EXPECTED_RETURNS = np.greater_equal.outer(GOALS, GOALS)
CORRIDORS = [make_corridor(goal, name="=first" if goal == 1 else None) for goal in GOALS]


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory, enter_project):
    with enter_project(tmp_path_factory.mktemp("matrix")) as directory:
        measures = ["p", "mine.py:largest_gap"]
        transfer_matrix(CORRIDORS, steps=5000, seeds=2, out="out", measures=measures, **RUNNER_OPTIONS)
    return directory / "out"


def test_matrix_has_returns_of_every_seed(output_directory):
    np.testing.assert_allclose(TransferMatrix.load(output_directory).by_seed, [EXPECTED_RETURNS] * 2)


def test_predictions_cover_measures_and_task_parameters(output_directory):
    predictions = TransferMatrix.load(output_directory).predictions
    assert set(predictions.measure) == {"p", "mine.py:largest_gap", "task parameters"}
    # The other goals are 2, 4 and 1 cells from the goal at 5, and only the last one's policy reaches it.
    row = predictions.set_index(["measure", "target"]).loc["task parameters", "to-5"]
    assert row.tolist() == pytest.approx([3**0.5 / 2, 1, 1, 1 / 3])


def test_csv_has_returns_and_escaped_names(output_directory):
    table = pd.read_csv(output_directory / "matrix.csv", index_col=0)
    assert table.index.tolist() == table.columns.tolist() == ["to-3", "'=first", "to-5", "to-6"]
    np.testing.assert_allclose(table, TransferMatrix.load(output_directory))


def test_reordered_tasks_reuse_every_job(output_directory, home):
    shutil.copytree(output_directory, "out")
    modified_times = {file: file.stat().st_mtime_ns for file in Path("out/runs").iterdir()}
    matrix = transfer_matrix(CORRIDORS[::-1], steps=5000, seeds=2, out="out", measures="p", **RUNNER_OPTIONS)
    np.testing.assert_allclose(matrix, EXPECTED_RETURNS[::-1, ::-1])
    assert {file: file.stat().st_mtime_ns for file in Path("out/runs").iterdir()} == modified_times
