"""The interface between `LibraryAgent` and its learner for one kind of task."""

from abc import abstractmethod
from collections.abc import Mapping

from tasklib_agents.base.base_agent import BaseAgent
from tasklib_agents.model_based.choices import Choice
from tasklib_similarity.data.state_dicts import StateDict

AGENT_NAME = "LibraryAgent"  # in state dicts and error messages


class LibraryLearner(BaseAgent):
    """An agent that tests a library's sources against its own steps, and uses those that pass.

    Its constructor is `(env, library, seed, *, mapping, prior, **settings)`.

    Attributes:
        library: the sources' state dicts, by name.
        choices: every change of method or sources, the current one last.
    """

    library: Mapping[str, StateDict]
    choices: list[Choice]

    @property
    def followed_source(self) -> str | None:
        """The name of the source whose policy `predict` returns, or None if it returns the agent's own."""
        return None

    @abstractmethod
    def has_usable_source(self) -> bool:
        """Return whether any entry of the library is readable, and can be mapped to this task's spaces."""


def describe_skipped_sources(reasons: Mapping[str, str]) -> list[str]:
    """Return one line of `explain` for each source in `reasons`."""
    return [f"It left out {name}: {reason}." for name, reason in reasons.items()]
