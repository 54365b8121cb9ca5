"""The base class of tasklib's agents."""

from abc import ABC, abstractmethod
from typing import Any, Self, Unpack

from tasklib_agents.base.callbacks import CallbackOptions, learn_with_callbacks
from tasklib_envs.aliases import Env
from tasklib_envs.files import PathLike
from tasklib_similarity import load_state, save_state
from tasklib_similarity.data.state_dicts import StateDict


class Trainable(ABC):
    """Implements `learn` with callbacks on top of `take_steps`."""

    def learn(self, total_timesteps: float, **callback_options: Unpack[CallbackOptions]) -> Self:
        """Take exactly `total_timesteps` env steps, continuing from the previous call.

        Args:
            total_timesteps: a whole number of steps, which may be written as a float such as 1e6.
            **callback_options: `callback(agent)` is called every `callback_every` steps, by default a hundredth of
                the total, and stops the learning by returning False. `progress_bar=True` shows a bar. None of them
                changes what is learned.

        Returns:
            The agent.

        Raises:
            TypeError: an option is unknown, or `callback` is not callable.
            ValueError: `total_timesteps` is negative, or the env returns an invalid observation or reward.
        """
        learn_with_callbacks(self, self.take_steps, total_timesteps, **callback_options)
        return self

    @abstractmethod
    def take_steps(self, step_count: int) -> None:
        """Learn for `step_count` env steps. `learn` calls this between callbacks.

        Args:
            step_count: the number of steps, which may be 0.
        """


class BaseAgent(Trainable):
    """Implements `learn` with callbacks, `save`, `load` and `explain` for every kind of task.

    A subclass implements `take_steps`, `predict`, `state_dict`, `read_arguments` and `load_state_dict`.

    Attributes:
        env: the training env.
        steps: the number of env steps taken in this task.
    """

    env: Env
    steps: int

    @property
    def unwrapped(self) -> BaseAgent:
        """The agent that takes the steps: this one, or the learner of a `LibraryAgent`."""
        return self

    @abstractmethod
    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, Any]:
        """Select an action, as in stable-baselines3. This has no effect on later training.

        Args:
            observation: one observation of the env, or a batch.
            state: the recurrent state that the previous call in this episode returned, or None.
            episode_start: whether to ignore `state`, for one observation or for each of a batch.
            deterministic: whether to select the greedy action.

        Returns:
            The action or `[batch_size]` actions, and the next recurrent state, which is None for most agents.

        Raises:
            ValueError: `observation` is not in the env's observation space.
        """

    def explain(self) -> str:
        """Describe what the agent has learned from, and why.

        Returns:
            Text with one statement on each line.
        """
        return f"{type(self).__name__} has taken {self.steps:,} steps."

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """Copy everything that the agent has observed and learned.

        Returns:
            Arrays and JSON data by key, for `save_state`, a `TaskLibrary` or a distance measure.
        """

    def save(self, path: PathLike) -> None:
        """Write the state dict to a file, atomically.

        Args:
            path: the file, which is replaced if it exists.

        Raises:
            OSError: the file cannot be written.
        """
        save_state(self.state_dict(), path)

    @classmethod
    def load(cls, path: PathLike, env: Env, **arguments: Any) -> Self:
        """Restore an agent from a file. Loading never runs code.

        Args:
            path: a file that `save` wrote.
            env: the env to continue in.
            **arguments: constructor arguments, which replace the saved ones.

        Returns:
            The agent.

        Raises:
            StateFileError: the file is damaged, or holds no state dict.
            ValueError: the file is of another class of agent, or of other spaces than `env` has.
        """
        return cls.from_state_dict(load_state(path), env, **arguments)

    @classmethod
    def from_state_dict(cls, state: StateDict, env: Env, **arguments: Any) -> Self:
        """Restore an agent from a state dict.

        A tabular agent resumes exactly, in the middle of its episode, unless it is given a new `seed`. Other agents
        continue from a new episode.

        Args:
            state: the result of `state_dict`.
            env: the env to continue in.
            **arguments: constructor arguments, which replace the saved ones.

        Returns:
            The agent.

        Raises:
            ValueError: `state` is of another class of agent, or of other spaces than `env` has.
        """
        constructor: Any = cls
        agent: Self = constructor(env, **cls.read_arguments(state, arguments))
        agent.load_state_dict(state)
        return agent

    @classmethod
    @abstractmethod
    def read_arguments(cls, state: StateDict, overrides: dict[str, Any]) -> dict[str, Any]:
        """Read a saved agent's constructor arguments, for `from_state_dict`.

        Args:
            state: the result of `state_dict`.
            overrides: the caller's arguments, which take precedence.

        Returns:
            The keyword arguments.

        Raises:
            ValueError: `state` is not of this class of agent.
        """

    @abstractmethod
    def load_state_dict(self, state: StateDict) -> None:
        """Fill a newly constructed agent from a state dict, for `from_state_dict`.

        Args:
            state: the result of `state_dict`.

        Raises:
            ValueError: `state` is of other spaces than the agent's env has.
        """


def unwrap_agent(agent: Any) -> Any:
    """Return `agent.unwrapped` for one of tasklib's agents, and any other `agent` itself."""
    return agent.unwrapped if isinstance(agent, BaseAgent) else agent
