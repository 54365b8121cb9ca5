"""An adapter from tasklib's vector envs to stable-baselines3's `VecEnv` interface."""

from collections.abc import Iterable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from tasklib_envs.arrays import Array
from tasklib_envs.core.env import reject_options
from tasklib_envs.extras import require_extra
from tasklib_envs.vector.env import TabularVectorEnv
from tasklib_envs.vector.kernels import AUTORESET, SUCCEEDED, TERMINATED

with require_extra("sb3"):
    from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn


class SB3VecEnv(VecEnv):
    """A stable-baselines3 `VecEnv` view of a tasklib vector env. Wrap it in `VecMonitor` to log episodes.

    Its methods follow the `VecEnv` interface, except that task parameters and reset options cannot be set.

    Args:
        envs: the unwrapped result of `gym.make_vec` for a tasklib env, or of `make_vec_env`.

    Attributes:
        envs: the underlying vector env.

    Raises:
        TypeError: `envs` is wrapped, or is not a tasklib vector env.
    """

    def __init__(self, envs: gym.vector.VectorEnv[Any, Any, Any]) -> None:
        if not isinstance(envs, TabularVectorEnv):
            raise TypeError(f"expected an unwrapped tasklib vector env from gym.make_vec, not {envs}")
        self.envs = envs
        self._next_seeds: list[int | None] = [None] * envs.num_envs
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Set the seeds of the next `reset`.

        Args:
            seed: sub-environment `i` gets `seed + i`. With None, a random seed is used.

        Returns:
            The `num_envs` seeds.
        """
        self._next_seeds = list(super().seed(seed))
        return self._next_seeds

    def set_options(self, options: list[dict[str, Any]] | dict[str, Any] | None = None) -> None:
        """Reject reset options, since tasks are immutable.

        Args:
            options: None, an empty dict, or a list of empty dicts.

        Raises:
            ValueError: `options` has an entry.
        """
        for env_options in options if isinstance(options, list) else [options]:
            reject_options(env_options)

    def reset(self) -> Any:
        """Reset every sub-environment.

        Returns:
            The observations, `[num_envs, ...]`.
        """
        observations, _ = self.envs.reset(seed=self._next_seeds)
        self.reset_infos = [dict(info) for info in self.get_attr("reset_info")]
        self._next_seeds = [None] * self.num_envs
        return observations

    def step_async(self, actions: Array) -> None:
        """Store the actions for `step_wait`.

        Args:
            actions: integers, `[num_envs]`.
        """
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        """Step every sub-environment, and reset those whose episodes end.

        Returns:
            Observations `[num_envs, ...]`, float32 rewards `[num_envs]`, done flags `[num_envs]` and a list of infos.

        Raises:
            TypeError: the actions are not integers.
            ValueError: the actions have another shape or are out of range.
        """
        states, final_states, rewards, flags = self.envs.step_states(self._actions, AutoresetMode.SAME_STEP)
        terminated, success, done = flags[TERMINATED], flags[SUCCEEDED], flags[AUTORESET]
        infos: list[dict[str, Any]] = [
            {"is_success": False, "TimeLimit.truncated": False} for _ in range(self.num_envs)
        ]
        for env_index, terminal_observation in self.envs.iterate_observations(final_states, done):
            infos[env_index] = {
                "is_success": bool(success[env_index]),
                "TimeLimit.truncated": not terminated[env_index],
                "terminal_observation": terminal_observation,
            }
        if self.envs.envs[0].mdp.action_mask is not None:
            for info, task_index, state in zip(
                infos, self.envs.task_indices, np.where(done, final_states, states), strict=True
            ):
                info.update(self.envs.envs[task_index].get_mask_info(state))
        return self.envs.encode_states(states), rewards.astype(np.float32), done, infos

    def close(self) -> None:
        """Close the underlying vector env."""
        self.envs.close()

    def get_images(self) -> Sequence[Array | None]:
        """Render every sub-environment.

        Returns:
            A frame for each sub-environment, or None for each if the render mode gives no frames.
        """
        return self.envs.render() or [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Read an attribute of the single env that defines each sub-environment's task.

        Args:
            attr_name: the attribute's name.
            indices: the sub-environments, by default all.

        Returns:
            One value for each of `indices`.

        Raises:
            AttributeError: the env has no such attribute.
        """
        return [
            getattr(self.envs.envs[self.envs.task_indices[env_index]], attr_name)
            for env_index in self._resolve_indices(indices)
        ]

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        """Reject the assignment, since tasks are immutable.

        Args:
            attr_name: the attribute's name.
            value: ignored.
            indices: ignored.

        Raises:
            AttributeError: always.
        """
        raise AttributeError(f"cannot set {attr_name}: tasks are immutable, so make a new vector env")

    def env_method(self, method_name: str, *args: object, indices: VecEnvIndices = None, **kwargs: object) -> list[Any]:
        """Call a method of the single env that defines each sub-environment's task.

        Args:
            method_name: the method's name.
            *args: its positional arguments.
            indices: the sub-environments, by default all.
            **kwargs: its keyword arguments.

        Returns:
            One result for each of `indices`.

        Raises:
            AttributeError: the method does not exist, or is `step` or `reset`.
        """
        if method_name == "render":
            frames = self.get_images()
            return [frames[env_index] for env_index in self._resolve_indices(indices)]
        if method_name in ("step", "reset"):
            raise AttributeError(f"cannot call {method_name} on a sub-environment: call it on the vector env")
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """Report that no sub-environment has a wrapper.

        Args:
            wrapper_class: ignored.
            indices: the sub-environments, by default all.

        Returns:
            False for each of `indices`.
        """
        return [False for _ in self._resolve_indices(indices)]

    def _resolve_indices(self, indices: VecEnvIndices) -> Iterable[int]:
        if indices is None:
            return range(self.num_envs)
        return [indices] if isinstance(indices, int) else indices
