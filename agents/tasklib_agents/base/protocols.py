"""The protocols that benchmarks use. An agent must implement `Agent`, without a base class. The rest are optional."""

from typing import Any, Protocol, TypeIs, get_protocol_members, runtime_checkable

from tasklib_envs.aliases import Env
from tasklib_similarity.data.state_dicts import StateDict


@runtime_checkable
class Agent(Protocol):
    """An object with `learn` and `predict`, as in stable-baselines3. A factory `(env, seed)` constructs it."""

    def learn(self, total_timesteps: int, /) -> object:
        """Train in the env.

        Args:
            total_timesteps: the number of env steps to take.

        Returns:
            Any value, which is ignored.
        """

    def predict(self, observation: Any, /, *, deterministic: bool = False) -> tuple[Any, object]:
        """Select an action.

        Args:
            observation: one observation of the env.
            deterministic: whether to select the greedy action.

        Returns:
            The action and a recurrent state. If the method has a parameter `state`, it receives that recurrent state
            at the next step of the episode.
        """


@runtime_checkable
class Transferable(Protocol):
    """An agent that can be initialized from sources. tasklib's tabular agents use the function `transfer` instead."""

    def transfer(self, sources: list[StateDict], /) -> object:
        """Initialize the agent from `sources`, before `learn`.

        Args:
            sources: state dicts, the nearest first. They must not be modified.

        Returns:
            Any value, which is ignored.
        """


@runtime_checkable
class Storable(Protocol):
    """An agent that can be saved, compared with others, and used as a source."""

    def state_dict(self) -> StateDict:
        """Copy what the agent has learned.

        Returns:
            Arrays and JSON data by key, including at least the `[n_states, n_actions]` action values "q".
        """


@runtime_checkable
class Lifelong(Protocol):
    """An agent that is trained on a sequence of tasks as one object."""

    def set_env(self, env: Env, /) -> object: ...


@runtime_checkable
class Explainable(Protocol):
    def explain(self) -> str:
        """Describe which sources the agent uses, and why."""


def implements[P](agent: object, protocol: type[P]) -> TypeIs[P]:
    """Return whether `agent` has the members of `protocol`. Unlike `isinstance`, this follows `__getattr__`."""
    return all(hasattr(agent, name) for name in get_protocol_members(protocol))
