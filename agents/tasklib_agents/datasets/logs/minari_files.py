"""A Minari dataset on this machine."""

import json
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from tasklib_agents.datasets.logs.arrays import split_batch
from tasklib_agents.datasets.logs.conversion import from_log
from tasklib_agents.datasets.recorded_spaces import SpacesOnlyEnv, are_spaces_equal, has_float_parts
from tasklib_envs.aliases import Env
from tasklib_envs.extras import require_extra
from tasklib_envs.files import PathLike

MAX_STEP_COUNT = 200_000  # of a larger dataset, evenly spaced episodes are read
_METADATA_NAME = "metadata.json"


def read_minari(dataset: PathLike, env: Env | None = None) -> dict[str, Any]:
    """Return the state dict of a dataset. Nothing is downloaded, and the env that the dataset names is not made.

    Dict and Tuple observations that hold floats are flattened, as by `gymnasium.wrappers.FlattenObservation`.

    Args:
        dataset: its directory or its id.
        env: the task, whose spaces must be those that the dataset records. By default only those spaces are used.
    """
    data = _open_dataset(dataset)
    recorded_space = data.observation_space
    flattens = has_float_parts(recorded_space)
    if env is None:
        env = SpacesOnlyEnv(recorded_space, data.action_space)
        if data.env_spec is not None and data.env_spec.max_episode_steps:
            env = gym.wrappers.TimeLimit(env, data.env_spec.max_episode_steps)
    if has_float_parts(env.observation_space):
        env = gym.wrappers.FlattenObservation(env)
    observation_space = gym.spaces.flatten_space(recorded_space) if flattens else recorded_space
    for name, space in (("observation_space", observation_space), ("action_space", data.action_space)):
        if not are_spaces_equal(space, getattr(env, name)):
            raise ValueError(
                f"{dataset} records the {name} {space}, but the task has {getattr(env, name)}. "
                "Name the task with the wrappers that it was recorded under, or omit --task"
            )
    episodes = list(data.iterate_episodes(data.episode_indices[:: data.total_steps // MAX_STEP_COUNT + 1]))
    observations, next_observations = [], []
    for episode in episodes:
        items = split_batch(recorded_space, episode.observations)
        if flattens:
            items = [gym.spaces.flatten(recorded_space, item) for item in items]
        observations += items[:-1]
        next_observations += items[1:]
    actions, rewards, terminated, truncated = (
        np.concatenate([getattr(episode, name) for episode in episodes])
        for name in ("actions", "rewards", "terminations", "truncations")
    )
    last_rows = np.cumsum([len(episode) for episode in episodes]) - 1
    truncated[last_rows[terminated[last_rows] == 0]] = True  # an episode may have been cut off without a flag
    arrays = observations, actions, rewards, next_observations, terminated, truncated
    return from_log(env, *arrays, autoreset_mode="disabled")


def _open_dataset(dataset: PathLike) -> Any:
    with require_extra("minari"):
        import minari
        from minari.storage import get_dataset_path

    root = Path(dataset) if Path(dataset).is_dir() else get_dataset_path() / dataset
    directory = root if (root / _METADATA_NAME).is_file() and not (root / "data").is_dir() else root / "data"
    if not (directory / _METADATA_NAME).is_file():
        raise FileNotFoundError(f"{dataset} is no file, and no Minari dataset on this machine")
    try:
        metadata = json.loads((directory / _METADATA_NAME).read_bytes())
    except RecursionError:
        raise ValueError(f"the {_METADATA_NAME} of {dataset} is nested too deeply") from None
    if not {"observation_space", "action_space"} <= metadata.keys():
        raise ValueError(f"{dataset} does not list its spaces, so reading it would run the env's code that it names")
    data = minari.MinariDataset(directory)
    if not data.total_steps:
        raise ValueError(f"{dataset} has no steps")
    return data
