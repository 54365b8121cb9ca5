import gymnasium as gym
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer

from tasklib_agents.datasets.logs.minari_files import read_minari

pytestmark = pytest.mark.filterwarnings("ignore")
DATASET_ID = "test/random-v0"


@pytest.fixture(autouse=True)
def dataset_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


def write_dataset(lengths, observation_space=None, **metadata):
    """Write truncated episodes of random values, and return them."""
    box, rng = gym.spaces.Box(-1, 1, (2,)), np.random.default_rng(0)
    observation_space = observation_space or box
    episodes = []
    for length in lengths:
        batch_space = gym.vector.utils.batch_space(observation_space, length + 1)
        batch_space.seed(len(episodes))
        actions = rng.uniform(-1, 1, (length, 2)).astype(np.float32)
        flags = {"terminations": np.zeros(length, bool), "truncations": np.arange(length) == length - 1}
        episodes.append(
            EpisodeBuffer(observations=batch_space.sample(), actions=actions, rewards=np.ones(length), **flags)
        )
    minari.create_dataset_from_buffers(
        DATASET_ID, episodes, observation_space=observation_space, action_space=box, **metadata
    )
    return episodes


def test_truncations_give_the_time_limit_and_the_starts():
    episodes = write_dataset([6, 6, 4])
    state = read_minari(DATASET_ID)
    assert (state["episode_limit"], state["steps"], state["terminated"].sum()) == (6, 16, 0)
    np.testing.assert_array_equal(state["start_observations"], [episode.observations[0] for episode in episodes])


def test_end_of_recording_does_not_shorten_the_declared_time_limit():
    write_dataset([9], gym.make("Pendulum-v1").observation_space, env="Pendulum-v1")
    assert read_minari(DATASET_ID)["episode_limit"] == 200


def test_dict_of_floats_is_flattened():
    space = gym.spaces.Dict(goal=gym.spaces.Box(-1, 1, (1,)), position=gym.spaces.Box(-1, 1, (2,)))
    (episode,) = write_dataset([5], space)
    expected = np.hstack([episode.observations["goal"], episode.observations["position"]])
    np.testing.assert_array_equal(read_minari(DATASET_ID)["next_observations"], expected[1:])


def test_task_with_other_spaces_is_refused():
    write_dataset([5])
    with pytest.raises(ValueError, match="records the observation_space"):
        read_minari(DATASET_ID, gym.make("MountainCarContinuous-v0"))
