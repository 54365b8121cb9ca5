from tasklib_agents import ObjectModel
from tasklib_benchmarks.experiments.objects.rollouts import get_minigrid_names


def test_loaded_model_has_the_saved_tasks(door_key_agent, tmp_path):
    door_key_agent.model.save(tmp_path / "model.npz")
    assert ObjectModel.load(tmp_path / "model.npz").tasks == door_key_agent.model.tasks


def test_describe_formats_rules_with_names(door_key_agent):
    text = door_key_agent.model.describe(get_minigrid_names())
    for phrase in ("turn left 90°", "move ahead", "carried ← ahead", "ahead[state] ← open", "entering goal"):
        assert phrase in text


def test_str_uses_codes_without_names(door_key_agent):
    assert "entering type 8" in str(door_key_agent.model)
