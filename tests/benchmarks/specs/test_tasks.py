"""Resolving task specs."""

from pathlib import Path

import gymnasium as gym
import pytest

from tasklib_benchmarks import compare
from tasklib_benchmarks.specs.tasks import find_map, generate_map_variants, resolve_tasks
from tasklib_envs import Task, parse_map
from tasklib_envs.suites import scenario_files

pytestmark = pytest.mark.usefixtures("reuse_workers")
LEGEND = {"X": "wall", "O": "floor"}


@pytest.fixture(autouse=True)
def write_map_files(home):
    Path("own.txt").write_text("SOX\nOOG\n")
    Path("data").mkdir()
    Path("data/a.map").write_text("type octile\nheight 2\nwidth 3\nmap\n.@.\n...\n")
    scenarios = ["0 0 2 0 4", "0 0 0 0 0", "0 1 2 1 2"]
    Path("data/a.map.scen").write_text("version 1\n" + "".join(f"0 a.map 3 2 {columns}\n" for columns in scenarios))


def measure_collision_reward(task):
    """Return the reward of a step west from the start, which is on the west edge."""
    env = task.make(slip=0)
    env.reset(seed=0)
    return env.step(3)[1]


def test_legend_is_a_map_file_parameter(tasklib):
    text = f"own.txt(legend={LEGEND})"
    by_id = Task("own", "tasklib/SimpleGrid-v0", {"map_file": "own.txt", "legend": LEGEND})
    for task in resolve_tasks([text, by_id]):
        assert task.make().unwrapped.layout == find_map(text) == parse_map("S.#\n..G")
    assert tasklib(f"show {text.replace(' ', '')}").strip().splitlines() == ["S . #", ". . G"]


def test_find_map_returns_none_for_other_specs():
    assert find_map("own.txt(slip=0)") is find_map("data/a.map.scen") is find_map("four-rooms") is None


def test_legend_is_applied_once():
    Path("swapped.txt").write_text("S#.\n##G\n")
    legend = {"#": "floor", ".": "wall"}
    by_id = Task("swapped", "tasklib/SimpleGrid-v0", {"map_file": "swapped.txt", "legend": legend})
    for task in [*resolve_tasks([f"swapped.txt(legend={legend})", by_id]), *generate_map_variants(by_id, 2, seed=0)]:
        assert task.make().unwrapped.layout.walls.tolist() == [[False, False, True], [False, False, False]]


def test_scenario_is_selected_by_name_or_index():
    all_tasks = resolve_tasks("data/a.map.scen")
    assert [task.name for task in all_tasks] == ["a.map-0", "a.map-2"]
    assert resolve_tasks("data/a.map.scen/a.map-2") == resolve_tasks("data/a.map.scen/2") == all_tasks[1:]


def test_show_draws_one_scenario(tasklib):
    assert tasklib("show data/a.map.scen/2").strip().splitlines() == [". # .", "S . G"]


def test_compare_runs_one_scenario():
    assert compare("data/a.map.scen/2(slip=0)", "q-learning", 1, 100, workers=1).runs.task.tolist() == ["a.map-2"]


def test_invalid_scenario_is_rejected():
    for member, message in [("1", "its start is its goal"), ("3", "from 0 to 2"), ("b-0", "no scenario 'b-0'")]:
        with pytest.raises(ValueError, match=message):
            resolve_tasks(f"data/a.map.scen/{member}")


@pytest.mark.parametrize("specs", ["data/a.map.scen(slip=0)", ["data/a.map.scen/0", "data/a.map.scen/2"]])
def test_scenarios_read_their_map_once(monkeypatch, specs):
    reads, read_map = [], scenario_files.read_map
    monkeypatch.setattr(scenario_files, "read_map", lambda *arguments: reads.append(arguments) or read_map(*arguments))
    first, second = resolve_tasks(specs)
    assert first.params["layout"] is second.params["layout"]
    assert len(reads) == 1


@pytest.mark.parametrize(
    ("text", "reward"),
    [
        ("map.txt", 0),
        ("map.txt(collision_reward=-2)", -2),
        ("data/a.map.scen/0", 0),
        ("data/a.map.scen/0(collision_reward=-2)", -2),
        ("tasklib/SimpleGrid-v0(map_file='map.txt')", -1),
        ("tasklib/SimpleGrid-v0(width=4, height=4, starts=[(0, 0)])", -1),
        ("Padded-v0(map_file='map.txt')", -0.25),
    ],
)
def test_variants_keep_the_collision_reward(monkeypatch, text, reward):
    entry_point = gym.spec("tasklib/SimpleGrid-v0").entry_point
    padded = gym.envs.registration.EnvSpec("Padded-v0", entry_point, kwargs={"collision_reward": -0.25})
    monkeypatch.setitem(gym.registry, padded.id, padded)
    (task,) = resolve_tasks(text)
    assert [measure_collision_reward(variant) for variant in (task, *generate_map_variants(task, 2, seed=0))] == [
        reward
    ] * 3


def test_map_time_limit_scales_with_size(home):
    Path("large.txt").write_text("S" + (("." * 50 + "\n") * 50)[1:-2] + "G")
    assert resolve_tasks("large.txt")[0].make().spec.max_episode_steps == 4 * 50 * 50
