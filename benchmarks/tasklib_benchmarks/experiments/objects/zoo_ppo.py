"""PPO with the settings that rl-baselines3-zoo gives it for MiniGrid."""

from functools import partial
from typing import Any, Self

import numpy as np
from gymnasium.wrappers import DtypeObservation

from tasklib_benchmarks.experiments.objects.rollouts import make_minigrid
from tasklib_envs.aliases import Env
from tasklib_envs.extras import require_extra

with require_extra("sb3"):
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.vec_env import VecNormalize
with require_extra("minigrid"):
    from minigrid.wrappers import FlatObsWrapper

_ENV_COUNT, _STEPS_PER_ENV = 8, 128
ROLLOUT_STEPS = _ENV_COUNT * _STEPS_PER_ENV
_LEARNING_RATE = 2.5e-4  # the zoo's other settings are stable-baselines3's defaults


def _flatten_to_floats(env: Env) -> Env:
    """Flatten to float32. PPO's buffer uses the space's dtype, and uint8 would corrupt normalized observations."""
    return DtypeObservation(FlatObsWrapper(env), np.float32)


class ZooPPO:
    def __init__(self, name: str, seed: int) -> None:
        self._flatten = FlatObsWrapper(make_minigrid(name)).observation
        envs = make_vec_env(partial(make_minigrid, name), _ENV_COUNT, seed, wrapper_class=_flatten_to_floats)
        self._envs = VecNormalize(envs)
        self._model = PPO("MlpPolicy", self._envs, _LEARNING_RATE, _STEPS_PER_ENV, seed=seed, device="cpu")
        self._model.set_logger(Logger(None, []))

    def learn(self, total_timesteps: int) -> Self:
        self._model.learn(total_timesteps, reset_num_timesteps=False)
        return self

    def predict(self, observation: Any, state: Any = None, *, deterministic: bool = False) -> tuple[Any, Any]:
        """Sample an action even if `deterministic`, as the zoo does on MiniGrid: a memoryless greedy policy cycles."""
        return self._model.predict(self._envs.normalize_obs(self._flatten(observation)), deterministic=False)

    def list_episodes(self) -> list[tuple[int, float]]:
        """List each training episode's final step, counted over all envs, and its return."""
        episodes = []
        episodes_by_env = zip(*map(self._envs.env_method, ("get_episode_lengths", "get_episode_rewards")), strict=True)
        for lengths, returns in episodes_by_env:
            steps = 0
            for length, episode_return in zip(lengths, returns, strict=True):
                steps += length * _ENV_COUNT
                episodes.append((steps, float(episode_return)))
        return sorted(episodes)
