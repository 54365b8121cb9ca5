"""The Gymnasium env that samples transitions from a `TabularMDP`."""

from collections.abc import Mapping
from dataclasses import make_dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from tasklib_envs import validators
from tasklib_envs.aliases import Info
from tasklib_envs.arrays import Array
from tasklib_envs.core.mdp import Outcome, TabularMDP
from tasklib_envs.core.observations import OBSERVER_CLASSES
from tasklib_envs.core.parameters import ReadOnlyParameter, guard_parameters, is_parameter, make_read_only_error
from tasklib_envs.core.sampling import Tables, counter_to_uniform, derive_initial_counters, draw_outcome, draw_start
from tasklib_envs.maps.layout import Layout

# Random numbers are computed in blocks. The block size doubles at each refill, so short runs waste few.
_INITIAL_BLOCK_SIZE, _MAX_BLOCK_SIZE = 16, 1024
_TableViews = make_dataclass("_TableViews", [*Tables._fields, "slip"], slots=True)


class TabularEnv(gym.Env[Any, Any]):
    """A Gymnasium env that samples from a `TabularMDP`. Each built-in env is a subclass that builds its own `mdp`.

    Args:
        mdp: the transition model.
        observation: the observation mode: "index", "features", "vector" or, with a layout, "image" or "grid".
        render_mode: None, or one of `metadata["render_modes"]`.

    Attributes:
        mdp: the transition model. Like every constructor parameter, it is read-only.
        state: the index of the current state, or None before the first `reset`.
        state_shape: the shape of the state space. Two tasks can share tables only if it is equal.
        reset_info: the info dict that `reset` returns, apart from the action mask.
        layout: the map of a grid env, or None.

    Raises:
        ValueError: `observation` or `render_mode` is not supported.
    """

    metadata: dict[str, Any] = {"render_modes": []}  # noqa: RUF012 (Gymnasium's declaration)
    layout: Layout | None = None
    is_built = False
    if not TYPE_CHECKING:
        mdp, slip, observation = ReadOnlyParameter("mdp"), ReadOnlyParameter("slip"), ReadOnlyParameter("observation")

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith("tasklib_envs."):  # a user's subclass may need writable attributes
            guard_parameters(cls)

    def __init__(self, mdp: TabularMDP, observation: str = "index", render_mode: str | None = None) -> None:
        if render_mode is not None:
            validators.resolve_choice("render_mode", render_mode, dict.fromkeys(self.metadata["render_modes"]))
        self.mdp, self.slip, self.observation = mdp, mdp.slip, observation
        self.render_mode = render_mode
        self.state: int | None = None
        self.state_shape: tuple[int, ...] = mdp.feature_space.sizes
        self.reset_info: dict[str, Any] = {}
        self.observer = validators.resolve_choice("observation", observation, OBSERVER_CLASSES)(self)
        self.observation_space = self.observer.space
        self.action_space = gym.spaces.Discrete(mdp.n_actions)
        self._seed_generator: np.random.Generator | None = None
        self.counter = 0
        self._create_table_views()
        self.is_built = True

    @property
    def P(self) -> Mapping[int, Mapping[int, list[Outcome]]]:
        """`P[s][a]` lists `(probability, next_state, reward, terminated)`, as in Gymnasium's toy-text envs."""
        return self.mdp.P

    @property
    def initial_state_distrib(self) -> Array:
        """The start-state probabilities, `[n_states]`."""
        return self.mdp.start

    def features_of(self, index: ArrayLike) -> Array:
        """Convert state indices to features.

        Args:
            index: a state index, or an integer array of any shape `[...]`.

        Returns:
            The int64 features, `[..., n_features]`.

        Raises:
            ValueError: `index` is not an integer from 0 to `n_states - 1`.
        """
        index = np.asarray(index)
        if index.dtype.kind not in "iu" or ((index < 0) | (index >= self.mdp.n_states)).any():
            raise ValueError(f"the state index must be an integer from 0 to {self.mdp.n_states - 1}, not {index}")
        features: Array = self.mdp.features[index].astype(np.int64)
        return features

    def index_of(self, features: ArrayLike) -> Any:
        """Convert features to state indices.

        Args:
            features: integers, `[n_features]` or `[n_rows, n_features]`.

        Returns:
            The state index as an int, or the indices as `[n_rows]`.

        Raises:
            ValueError: `features` is outside the feature space, or does not identify exactly one state.
        """
        features, sizes = np.asarray(features), self.mdp.feature_space.sizes
        if (
            features.dtype.kind not in "iu"
            or features.shape[-1:] != (len(sizes),)
            or ((features < 0) | (features >= sizes)).any()
        ):
            raise ValueError(f"features must be {len(sizes)} integers below {sizes}, not {features}")
        index = self.find_states(features.astype(np.int64))
        if (index < 0).any():
            raise ValueError(f"no state has the features {features[index < 0][0]}")
        return index if index.ndim else int(index)

    def find_states(self, features: Array) -> Array:
        """Look up the states of `features`, with no range check.

        Args:
            features: integers within the feature space, `[n_features]` or `[n_rows, n_features]`.

        Returns:
            The state indices, `[]` or `[n_rows]`, with -1 where no state matches.
        """
        states = [self._state_by_features.get(tuple(row), -1) for row in np.atleast_2d(features).tolist()]
        return np.reshape(states, features.shape[:-1])

    @cached_property
    def _state_by_features(self) -> dict[tuple[int, ...], int]:
        states = {tuple(row): state for state, row in enumerate(self.mdp.features.tolist())}
        if len(states) < self.mdp.n_states:
            raise ValueError('two states have the same features, so only observation="index" distinguishes them')
        return states

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        """Sample a start state.

        Args:
            seed: seeds the env's random stream. It does not change the task.
            options: must be None or empty.

        Returns:
            The observation and the info dict.

        Raises:
            ValueError: `options` is not empty.
        """
        reject_options(options)
        super().reset(seed=seed)
        if self.np_random is not self._seed_generator:
            self._seed_generator = self.np_random
            stream_seed = int(self.np_random.integers(2**63)) if seed is None else seed
            self.counter = int(derive_initial_counters([stream_seed])[0])
        uniform = self._random_buffer.pop() if self._random_buffer else self._refill_random_buffer()
        self.state = draw_start(self._tables, 0, len(self._tables.start_states), uniform)
        if self.render_mode == "human":
            self.render()
        return self.observer.encode_states(self.state), self.reset_info | self.get_mask_info(self.state)

    def get_mask_info(self, state: int) -> Info:
        """Build the info entry for the action mask of a state.

        Args:
            state: a state index.

        Returns:
            A dict whose "action_mask" is int8 `[n_actions]`, or an empty dict if the MDP has no action masks.
        """
        masks = self.mdp.action_mask
        return {} if masks is None else {"action_mask": masks[state].astype(np.int8)}

    def step(self, action: object) -> tuple[Any, float, bool, bool, Info]:
        """Sample one transition.

        Args:
            action: an integer from 0 to `n_actions - 1`.

        Returns:
            The observation, reward, terminated, truncated (always False) and an info dict with "is_success".

        Raises:
            TypeError: `action` is not an integer.
            ValueError: `action` is out of range.
            gymnasium.error.ResetNeeded: `reset` has not been called.
        """
        tables = self._tables
        if type(action) is not int or not 0 <= action < tables.n_actions:
            action = self._validate_action(action)
        if self.state is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        uniform = self._random_buffer.pop() if self._random_buffer else self._refill_random_buffer()
        outcome = draw_outcome(tables, tables.slip, self.state, action, uniform)
        self.state = state = tables.next_state[outcome]
        if self.render_mode == "human":
            self.render()
        terminated = tables.terminated[outcome]
        info = {"is_success": terminated and tables.succeeded[outcome]}
        if tables.legal:
            info |= self.get_mask_info(state)
        return self.observer.encode_states(state), tables.reward[outcome], terminated, False, info

    def set_wrapper_attr(self, name: str, value: Any, **options: Any) -> Any:
        """Set an attribute that is not a task parameter.

        Gymnasium would set a task parameter on the outermost wrapper, where it has no effect.

        Args:
            name: the attribute's name.
            value: its new value.
            **options: passed to Gymnasium's method.

        Returns:
            The result of Gymnasium's method.

        Raises:
            AttributeError: `name` is a task parameter.
        """
        if is_parameter(type(self), name):
            raise make_read_only_error(name)
        return super().set_wrapper_attr(name, value, **options)

    def _validate_action(self, action: object) -> int:
        if type(action) is np.int64 and 0 <= (action_index := int(action)) < self._tables.n_actions:
            return action_index  # fast path for the type that `action_space.sample()` returns
        return validators.check_integer("action", action, 0, self.mdp.n_actions - 1)

    @property
    def counter(self) -> int:
        """The position in the env's random stream. It and `state` are the env's only mutable state."""
        return self._block_end - len(self._random_buffer)

    @counter.setter
    def counter(self, position: int) -> None:
        self._random_buffer: list[float] = []
        self._block_end, self._block_size = position, _INITIAL_BLOCK_SIZE

    def _refill_random_buffer(self) -> float:
        """Compute the next block of uniform numbers, reversed for `pop`, and return the first number."""
        size = self._block_size = min(2 * self._block_size, _MAX_BLOCK_SIZE)
        self._random_buffer += counter_to_uniform(np.uint64(self._block_end) + np.arange(size, dtype=np.uint64))[
            ::-1
        ].tolist()
        self._block_end += size
        return self._random_buffer.pop()

    def _create_table_views(self) -> None:
        """Store the MDP's tables as memoryviews in slots, which Python indexes faster than a NamedTuple of arrays."""
        n_actions, *arrays = self.mdp.tables
        self._tables: Any = _TableViews(n_actions, *(array.data for array in arrays), self.mdp.slip)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tables"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._create_table_views()


def reject_options(options: Mapping[str, Any] | None) -> None:
    if options:
        raise ValueError(f"reset has no option {next(iter(options))!r}: task parameters are set only in gym.make")
