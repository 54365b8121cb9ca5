import numpy as np
import pytest


@pytest.fixture(scope="module")
def quick_run(run_quick_experiments):
    return run_quick_experiments("analogy")


def test_original_task_is_nearest_to_relabelled_task(quick_run):
    assert all(all(family["is_nearest"]) for family in quick_run.results["analogy"]["renumbered"].values())


def test_unrelated_task_has_no_confident_analogy(quick_run):
    assert not any(any(family["is_fooled"]) for family in quick_run.results["analogy"]["renumbered"].values())


def test_library_halves_steps_on_rotated_task(quick_run):
    steps = quick_run.results["analogy"]["steps"]["simple-grid"]
    assert sum(steps["rotated"]) < sum(steps["alone"]) / 2


def test_example_maps_walls_to_walls(quick_run):
    example = quick_run.results["analogy"]["example"]
    mapped_walls = np.ravel(example["source_walls"])[example["source_rows"]]
    np.testing.assert_array_equal(mapped_walls, np.ravel(example["target_walls"]))


def test_report_saves_mapping_figure(quick_run):
    assert (quick_run.output_directory / "figures" / "analogy.png").exists()
