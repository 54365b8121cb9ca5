import pytest

import tasklib_envs
from tasklib_envs.suites.task import SIMPLE_GRID

SCENARIO = "version 1\n0\tmy map.map\t4\t2\t0\t0\t2\t0\t2.00000000\n"
MOVING_AI = "type octile\nheight 2\nwidth 4\nmap\n.GS@\nOTW.\n"
LAKE = "type octile\nheight 3\nwidth 5\nmap\n.WWW.\n.W@W.\n.....\n"


@pytest.fixture
def load_tasks(tmp_path):
    def write_and_load(*lines, map_text=LAKE, **options):
        (tmp_path / "lake.map").write_text(map_text)
        (tmp_path / "lake.scen").write_text("version 1\n" + "".join(f"0 maps/lake.map {line}\n" for line in lines))
        return tasklib_envs.scenario_tasks(tmp_path / "lake.scen", SIMPLE_GRID, **options)

    return write_and_load


def compute_path_length(task):
    env = task.make(slip=0)
    return tasklib_envs.episode_statistics(env, tasklib_envs.solve(env).policy).length


def test_scenario_row_is_parsed(tmp_path):
    (tmp_path / "a.scen").write_text(SCENARIO)
    assert tasklib_envs.read_scenarios(tmp_path / "a.scen") == [("my map.map", 4, 2, (0, 0), (2, 0), 2.0)]


def test_scenario_task_has_listed_goal(tmp_path):
    (tmp_path / "my map.map").write_text(MOVING_AI)
    (tmp_path / "a.scen").write_text(SCENARIO)
    assert tasklib_envs.scenario_tasks(tmp_path / "a.scen")[0].make().unwrapped.layout.goals == ((2, 0),)


def test_scenario_error_names_malformed_line(tmp_path):
    (tmp_path / "a.scen").write_text(SCENARIO + "0\tmy map.map\t4\t2\t0\n")
    with pytest.raises(ValueError, match="line 3"):
        tasklib_envs.read_scenarios(tmp_path / "a.scen")


def test_path_stays_on_terrain_of_its_start(load_tasks):
    on_land, in_water = load_tasks("5 3 0 0 4 0 8", "5 3 1 1 3 1 4")
    assert (compute_path_length(on_land), compute_path_length(in_water)) == pytest.approx((8, 4))
    assert in_water.params["layout"] == ["#...#", "#.#.#", "#####"]


def test_legend_makes_water_traversable(load_tasks):
    assert compute_path_length(load_tasks("5 3 0 0 4 0 4", legend={"W": "floor"})[0]) == pytest.approx(4)


def test_scenario_between_land_and_water_is_skipped_with_warning(load_tasks):
    with pytest.warns(UserWarning, match="left out 2 .* scenario 0, .* water"):
        assert [task.name for task in load_tasks("5 3 0 0 1 0 1", "5 3 0 0 4 0 8", "5 3 1 0 0 0 1")] == ["lake-1"]


def test_map_is_scaled_to_scenario_size(load_tasks):
    small_map = "type octile\nheight 2\nwidth 3\nmap\n.@.\n...\n"
    doubled, unscaled = load_tasks("6 4 0 0 5 0 9", "3 2 0 0 2 0 4", map_text=small_map)
    assert doubled.params["layout"] == ["..##..", "..##..", "......", "......"]
    assert (compute_path_length(doubled), compute_path_length(unscaled)) == pytest.approx((9, 4))


def test_oversized_scenario_is_rejected(load_tasks):
    with pytest.raises(ValueError, match="2048"):
        load_tasks("99999 99999 0 0 5 0 9")


def test_zero_length_scenario_without_path_is_skipped(load_tasks):
    disconnected_map = "type octile\nheight 1\nwidth 4\nmap\n..@.\n"
    rows = ("4 1 0 0 0 0 0", "4 1 0 0 3 0 0", "4 1 0 0 1 0 0.000", "4 1 1 0 0 0 1")
    assert [task.name for task in load_tasks(*rows, map_text=disconnected_map)] == ["lake-2", "lake-3"]


def test_file_without_solvable_scenario_is_rejected(load_tasks):
    with pytest.raises(ValueError, match="its start is its goal"):
        load_tasks("5 3 0 0 0 0 0")


def test_scenario_task_has_no_collision_penalty(load_tasks):
    env = load_tasks("5 3 0 0 4 0 8")[0].make(slip=0)
    assert (env.reset()[0], *env.step(0)[:2]) == (0, 0, 0)
