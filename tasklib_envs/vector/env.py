"""A compiled vector env. With equal seeds, its transitions equal those of Gymnasium's `SyncVectorEnv`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import ArrayLike

from tasklib_envs import validators
from tasklib_envs.adapters.wrapper_inspection import DEFAULT_EPISODE_LIMIT
from tasklib_envs.aliases import Info
from tasklib_envs.arrays import Array
from tasklib_envs.core.env import TabularEnv, reject_options
from tasklib_envs.core.observations import GridObserver, ImageObserver, IndexObserver
from tasklib_envs.core.parameters import is_parameter, make_read_only_error
from tasklib_envs.core.sampling import derive_initial_counters
from tasklib_envs.suites.task import Task
from tasklib_envs.vector.kernels import (
    AUTORESET,
    AUTORESET_MODE_CODES,
    INVALID_ACTION,
    N_FLAGS,
    STEPPED,
    SUCCEEDED,
    TERMINATED,
    TRUNCATED,
    BatchStepper,
)
from tasklib_envs.wrappers.recorder import UNREACHABLE_STEP


class TabularVectorEnv(gym.vector.VectorEnv[Any, Any, Any]):
    """`num_envs` sub-environments that are stepped in one compiled call. `gym.make_vec` creates it.

    Args:
        env_class: the class of the single env.
        num_envs: the number of sub-environments.
        tasks: parameter dicts or `Task` objects with equal spaces, assigned to the sub-environments round-robin.
        max_episode_steps: the time limit of tasks that set none. None means 1,000, and -1 means no limit.
        autoreset_mode: one of Gymnasium's autoreset modes.
        **params: parameters of `env_class` that all tasks share.

    Attributes:
        envs: one single env for each task. These define the tasks, and are never stepped.
        task_indices: `[num_envs]`, the index in `envs` of each sub-environment's task.

    Raises:
        TypeError: an entry of `tasks` is neither a dict nor a `Task`.
        ValueError: `tasks` is empty or longer than `num_envs`, or its tasks differ in env class or spaces.
    """

    def __init__(
        self,
        env_class: Callable[..., TabularEnv],
        num_envs: int = 1,
        *,
        tasks: Sequence[Mapping[str, Any] | Task] | None = None,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **params: object,
    ) -> None:
        self.num_envs = validators.check_integer("num_envs", num_envs, 1)
        task_params = [_merge_params(task, env_class, params) for task in ([{}] if tasks is None else tasks)]
        if not 1 <= len(task_params) <= num_envs:
            raise ValueError(f"tasks must have 1 to num_envs={num_envs} entries, not {len(task_params)}")
        limits = [_resolve_time_limit(task.pop("max_episode_steps", max_episode_steps)) for task in task_params]
        self.envs = [env_class(**task) for task in task_params]
        first_env = self.envs[0]
        _check_same_spaces(self.envs)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {**first_env.metadata, "autoreset_mode": self.autoreset_mode}
        self.render_mode = first_env.render_mode
        self.single_observation_space, self.single_action_space = first_env.observation_space, first_env.action_space
        self.observation_space = batch_space(first_env.observation_space, num_envs)
        self.action_space = batch_space(first_env.action_space, num_envs)
        self.task_indices = np.arange(num_envs) % len(task_params)
        self._stepper = BatchStepper([env.mdp for env in self.envs], limits, self.task_indices)
        self._is_seeded = False
        self._row_offsets = self.task_indices * first_env.mdp.n_states if len(task_params) > 1 else None
        self._reset_info = {
            key: np.array([env.reset_info[key] for env in self.envs], np.int16)[self.task_indices]
            for key in first_env.reset_info
        }
        self._masks = (
            None if first_env.mdp.action_mask is None else np.array([env.mdp.action_mask for env in self.envs], np.int8)
        )
        self._observation_table = None
        self._cells = None
        if isinstance(first_env.observer, GridObserver):
            self._cells = np.stack([env.observer.encode_states(0)["cells"] for env in self.envs])
            self._observation_table = np.vstack([env.mdp.features for env in self.envs]).astype(np.int64)
        elif type(first_env.observer) not in (IndexObserver, ImageObserver):
            self._observation_table = np.vstack([env.observer.encode_states(slice(None)) for env in self.envs])

    def __setattr__(self, name: str, value: object) -> None:
        if "envs" in vars(self) and is_parameter(type(self.envs[0]), name):
            raise make_read_only_error(name)
        super().__setattr__(name, value)

    @property
    def states(self) -> Array:
        """The state index of each sub-environment, `[num_envs]`."""
        states: Array = self._stepper.sub_envs.state.astype(np.int64)
        return states

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        """Reset the sub-environments.

        Args:
            seed: sub-environment `i` is seeded with `seed + i`, or with `seed[i]`.
            options: may hold "reset_mask", booleans `[num_envs]` that select the sub-environments to reset.

        Returns:
            The observations `[num_envs, ...]` and the info dict.

        Raises:
            ValueError: `seed` or "reset_mask" has the wrong length, or `options` has another key.
        """
        options = dict(options or {})
        mask = np.array(options.pop("reset_mask", np.ones(self.num_envs, bool)))
        reject_options(options)
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, not {mask.dtype} of shape {mask.shape}")
        if seed is not None and not isinstance(seed, Sequence | np.ndarray):
            seed = validators.check_integer("seed", seed, 0)
            super().reset(seed=seed)
            seed = range(seed, seed + self.num_envs)
        counters = self._stepper.sub_envs.counter
        if not self._is_seeded:
            counters[:], self._is_seeded = self.np_random.integers(2**63, size=self.num_envs), True
        if seed is not None:
            if len(seed) != self.num_envs:
                raise ValueError(f"seed has {len(seed)} entries, but num_envs is {self.num_envs}")
            seed_by_index = {
                env_index: int(env_seed)
                for env_index, env_seed in enumerate(seed)
                if env_seed is not None and mask[env_index]
            }
            counters[list(seed_by_index)] = derive_initial_counters(seed_by_index.values())
        self._stepper.reset(mask)
        if self.render_mode == "human":
            self.render()
        info = self._add_reset_info({}, mask)
        return self.encode_states(self.states), self._add_action_masks(info, self.states, mask)

    def step(self, actions: ArrayLike) -> tuple[Any, Array, Array, Array, Info]:
        """Step every sub-environment.

        Args:
            actions: integers, `[num_envs]`.

        Returns:
            Observations `[num_envs, ...]`; rewards, terminations and truncations, each `[num_envs]`; and the info dict.

        Raises:
            TypeError: `actions` are not integers.
            ValueError: `actions` has another shape or is out of range.
            gymnasium.error.ResetNeeded: a sub-environment needs a reset.
        """
        states, final_states, rewards, flags = self.step_states(actions, self.autoreset_mode)
        terminated, truncated, success = flags[TERMINATED], flags[TRUNCATED], flags[SUCCEEDED]
        stepped, was_reset = flags[STEPPED], flags[AUTORESET]
        info: Info = {"is_success": success, "_is_success": stepped}
        if final_states is not states and was_reset.any():
            final_observations = np.full(self.num_envs, None, object)
            for env_index, observation in self.iterate_observations(final_states, was_reset):
                final_observations[env_index] = observation
            info = {
                "is_success": np.zeros_like(success),
                "_is_success": ~was_reset,
                "final_obs": final_observations,
                "_final_obs": was_reset.copy(),
                "final_info": {"is_success": success, "_is_success": was_reset.copy()},
                "_final_info": was_reset.copy(),
            }
        if self._reset_info:
            self._add_reset_info(info, was_reset)
        if self._masks is not None:
            self._add_action_masks(info, states, np.ones(self.num_envs, bool))
            if "final_info" in info:
                self._add_action_masks(info["final_info"], final_states, was_reset)
        if self.render_mode == "human":
            self.render()
        return self.encode_states(states), rewards, terminated, truncated, info

    def step_states(self, actions: ArrayLike, mode: AutoresetMode) -> tuple[Array, Array, Array, Array]:
        """Step without building observations or infos.

        Returns:
            The states, the states before any same-step reset and the rewards, each `[num_envs]`, and the flags
            `[N_FLAGS, num_envs]`.
        """
        actions, num_envs = np.asarray(actions), self.num_envs
        if actions.dtype.kind not in "iu":
            raise TypeError(f"actions must be integers, not {actions.dtype}")
        if actions.shape != (num_envs,):
            raise ValueError(f"actions must have the shape ({num_envs},), not {actions.shape}")
        states, rewards, flags = np.empty(num_envs, np.int64), np.empty(num_envs), np.zeros((N_FLAGS, num_envs), bool)
        final_states = np.empty(num_envs, np.int64) if mode is AutoresetMode.SAME_STEP else states
        actions = np.ascontiguousarray(actions, np.int64)
        if error_code := self._stepper.step(actions, AUTORESET_MODE_CODES[mode], states, final_states, rewards, flags):
            if error_code == INVALID_ACTION:
                n_actions = self.envs[0].mdp.n_actions
                env_index = int(((actions < 0) | (actions >= n_actions)).argmax())
                raise ValueError(
                    f"actions[{env_index}] must be between 0 and {n_actions - 1}, not {actions[env_index]}"
                )
            raise gym.error.ResetNeeded(
                "call reset() before step(), and with autoreset disabled, after an episode ends"
            )
        return states, final_states, rewards, flags

    def encode_states(self, states: Array, env_mask: Array | None = None) -> Any:
        """Return the batched observations of `states`, restricted to the sub-environments in `env_mask` if given."""
        if self._observation_table is not None:
            rows = states if self._row_offsets is None else states + self._row_offsets
            # "wrap" is the fastest mode of `take`.
            values = self._observation_table.take(rows if env_mask is None else rows[env_mask], axis=0, mode="wrap")
            if self._cells is None:
                return values
            return GridObserver.build_observation(
                self._cells[self.task_indices if env_mask is None else self.task_indices[env_mask]], values
            )
        if type(self.envs[0].observer) is IndexObserver:
            return states if env_mask is None else states[env_mask]
        env_indices = range(self.num_envs) if env_mask is None else np.flatnonzero(env_mask)
        return np.stack(
            [
                self.envs[self.task_indices[env_index]].observer.encode_states(states[env_index])
                for env_index in env_indices
            ]
        )

    def iterate_observations(self, states: Array, env_mask: Array) -> Iterable[tuple[int, Any]]:
        """Return the index and the unbatched observation of each sub-environment in `env_mask`."""
        if not env_mask.any():
            return ()
        observations = iterate(self.observation_space, self.encode_states(states, env_mask))
        return zip(np.flatnonzero(env_mask).tolist(), observations, strict=True)

    def render(self) -> tuple[Any, ...] | None:
        """Return a frame for each sub-environment. The "human" mode displays only the first, and returns None."""
        frames = []
        frame_count = 1 if self.render_mode == "human" else self.num_envs
        for task_index, state in zip(self.task_indices[:frame_count], self.states[:frame_count].tolist(), strict=True):
            self.envs[task_index].state = state
            frames.append(self.envs[task_index].render())
        return None if self.render_mode in (None, "human") else tuple(frames)

    def close_extras(self, **kwargs: object) -> None:
        for env in self.envs:
            env.close()

    def _add_action_masks(self, info: Info, states: Array, env_mask: Array) -> Info:
        if self._masks is not None:
            info["action_mask"] = self._masks[self.task_indices, np.where(env_mask, states, 0)] * env_mask[:, None]
            info["_action_mask"] = env_mask.copy()
        return info

    def _add_reset_info(self, info: Info, was_reset: Array) -> Info:
        if not was_reset.any():
            return info
        for key, values in self._reset_info.items():
            info[key], info[f"_{key}"] = values.copy(), was_reset.copy()
        return info


def _check_same_spaces(envs: Sequence[TabularEnv]) -> None:
    spaces = [(env.state_shape, env.observation_space, env.action_space) for env in envs]
    for task_index, env in enumerate(envs):
        if spaces[task_index] != spaces[0]:
            raise ValueError(
                f"task {task_index} has other spaces than task 0: "
                f"its state_shape is {env.state_shape}, and that of task 0 is {envs[0].state_shape}"
            )


def _merge_params(
    task: Mapping[str, Any] | Task, env_class: Callable[..., TabularEnv], shared_params: Mapping[str, Any]
) -> dict[str, Any]:
    if isinstance(task, Mapping):
        return {**shared_params, **task}
    if not isinstance(task, Task):
        raise TypeError(f"tasks must be a list of parameter dicts, or of Task objects, but contains {task!r}")
    if f"/{env_class.__name__}-v" not in task.env_id:
        raise ValueError(f"task {task.name!r} is a {task.env_id}, not a {env_class.__name__}")
    return {**gym.spec(task.env_id.rpartition(":")[2]).kwargs, **shared_params, **task.params}


def _resolve_time_limit(max_episode_steps: int | None) -> int:
    """Interpret `max_episode_steps` as `gym.make` does: None is the default, and -1 is no limit."""
    if max_episode_steps is None:
        return DEFAULT_EPISODE_LIMIT
    return (
        UNREACHABLE_STEP
        if max_episode_steps == -1
        else validators.check_integer("max_episode_steps", max_episode_steps, 1)
    )
