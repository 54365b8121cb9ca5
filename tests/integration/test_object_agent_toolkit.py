"""`ObjectAgent` with the effects measure, `compare` and `reproduce`."""

import gymnasium as gym
import numpy as np
import pytest

from tasklib_agents import ObjectAgent, QLearning
from tasklib_benchmarks import compare, reproduce
from tasklib_benchmarks.experiments.objects.rollouts import make_minigrid
from tasklib_similarity import NoEvidenceWarning, TaskLibrary, distance

SMALL_ENV_ID, LARGE_ENV_ID = "minigrid:MiniGrid-DoorKey-5x5-v0", "minigrid:MiniGrid-DoorKey-6x6-v0"
COMPARE_OPTIONS = {"seeds": 1, "checkpoints": 1, "workers": 1}


@pytest.fixture(scope="module")
def door_key_agent():
    return ObjectAgent(make_minigrid("DoorKey-8x8-v0"), seed=0).learn(500)


def make_mirrored_env(name):
    """Return the env with the actions left and right swapped."""
    env = make_minigrid(name)
    return gym.wrappers.TransformAction(env, lambda action: {0: 1, 1: 0}.get(action, action), env.action_space)


def test_effects_measure_ranks_library_by_dynamics(door_key_agent, tmp_path):
    library = TaskLibrary(tmp_path)
    library.add("mirrored", ObjectAgent(make_mirrored_env("DoorKey-8x8-v0"), seed=0).learn(200).state_dict())
    library.add("lava", ObjectAgent(make_minigrid("LavaCrossingS9N1-v0"), seed=0).learn(200).state_dict())
    (nearest, min_distance), (_, max_distance) = library.rank(door_key_agent.state_dict(), "effects")
    assert (nearest, min_distance) == ("lava", pytest.approx(0, abs=0.05))
    assert 0.3 < max_distance <= 2


def test_effects_distance_of_untrained_agent_is_nan(door_key_agent):
    with pytest.warns(NoEvidenceWarning):
        assert np.isnan(
            distance(ObjectAgent(gym.make(SMALL_ENV_ID)).state_dict(), door_key_agent.state_dict(), "effects")
        )


def test_effects_distance_of_tables_is_l1_distance():
    def make_state(next_states, counts):
        rows = np.array([[0, 0, next_state, 0] for next_state in next_states])
        table = {"q": np.zeros((3, 1)), "transitions": rows, "transition_rewards": np.zeros(len(rows))}
        return table | {"transition_counts": np.array(counts)}

    assert distance(make_state([1, 2], [3, 1]), make_state([1], [5]), "effects") == 0.5


def test_effects_distance_rejects_mixed_task_kinds(door_key_agent):
    table = QLearning(gym.make("FrozenLake-v1"), seed=0).state_dict()
    with pytest.raises(ValueError, match="not one of each"):
        distance(door_key_agent.state_dict(), table, "effects")


def test_q_distance_rejects_object_agents(door_key_agent):
    with pytest.raises(ValueError, match='only measure is "effects"'):
        distance(door_key_agent.state_dict(), door_key_agent.state_dict(), "q")


def test_compare_runs_object_agent_with_ppo():
    agents = ["objects", "sb3:PPO(n_steps=64)"]
    runs = compare(f"{SMALL_ENV_ID}(max_steps=60)", agents, steps=256, **COMPARE_OPTIONS).runs
    assert runs.status.tolist() == ["ok", "ok"]
    assert runs.final_return[0] > 0.6


def test_lifelong_compare_transfers_model_between_tasks():
    tasks = [SMALL_ENV_ID, LARGE_ENV_ID]
    runs = compare(
        [f"{task}(max_steps=100)" for task in tasks], "objects", steps=300, lifelong=True, **COMPARE_OPTIONS
    ).runs
    scratch, lifelong = runs[runs.task.str.startswith(LARGE_ENV_ID)].initial_return
    assert scratch < 0.5 < lifelong


def test_compare_initializes_model_from_library(door_key_agent, tmp_path):
    TaskLibrary(tmp_path).add("door", door_key_agent.state_dict())
    runs = compare(f"{LARGE_ENV_ID}(max_steps=100)", "objects", steps=10, library=tmp_path, **COMPARE_OPTIONS).runs
    assert runs.initial_return[0] < 0.5 < runs.initial_return[1]


def test_minigrid_experiment_writes_results_and_report(tmp_path):
    results = reproduce("minigrid", tmp_path, quick=True, workers=1)["experiments"]["minigrid"]
    (run,) = results["transfers"]
    assert min(run["success"].values()) >= 0.75
    assert run["steps"]["MultiRoom-N4-S5-v1"]["alone"] > 0
    page = (tmp_path / "report.html").read_text()
    for part in ("data:image/gif", "data:image/png", "move ahead", "Beside PPO", "Transfer with no further learning"):
        assert part in page
