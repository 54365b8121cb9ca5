"""The agent that selects its own sources and transfer method."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from tasklib_agents.base.base_agent import BaseAgent
from tasklib_agents.library.learner import AGENT_NAME, LibraryLearner
from tasklib_agents.model_based.agent import ModelBasedAgent
from tasklib_agents.model_based.choices import Choice
from tasklib_agents.model_based.prior import TransitionPrior
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.task_kind import TaskKind, detect_env_kind, detect_state_kind
from tasklib_similarity.data.task_map import TaskMap
from tasklib_similarity.dynamics.base import DynamicsPrior
from tasklib_similarity.sources import Sources, as_library, iterate_metadata

# Imported on first use, because scikit-learn is slow to import.
LEARNERS = {
    TaskKind.TABULAR: "tasklib_agents.library.tabular.learner:TabularLibraryLearner",
    TaskKind.CONTINUOUS: "tasklib_agents.library.continuous.learner:ContinuousLibraryLearner",
    TaskKind.OBJECTS: "tasklib_agents.library.objects.learner:ObjectLibraryLearner",
}


class LibraryAgent(BaseAgent):
    """Learns a new task with whichever sources in a library help, and needs no hint about which those are.

    It repeatedly fits a dynamics model of the task from the sources, validates it on its own steps, and plans in it.
    If no source fits, it learns from scratch. On tabular and continuous tasks it also measures its plan in real
    episodes, and follows a source's policy while that has the higher return.

    Args:
        env: an env with finite observations, float Box observations, or MiniGrid's observations.
        library: a `TaskLibrary` or its directory, state dicts by name, or a list of state dicts.
        seed: seeds the env and the agent.
        mapping: from a tabular task's states and actions to the sources'. It is validated like any other model.
        prior: fits the dynamics model, in place of the default for the kind of task.
        **settings: on a tabular task, those of `PrioritizedSweeping`. On a continuous task, `gamma`, `epsilon` and a
            `planner`. On an object task, `budget`.

    Attributes:
        learner: the agent for this kind of task, which takes the steps.

    Raises:
        FileNotFoundError: `library` is a path that does not exist.
        TypeError: the spaces of `env` are unsupported, a setting is unknown, or `prior` is for another kind of task.
        ValueError: a setting is out of range, or `mapping` is given for a task that is not tabular.
    """

    def __init__(
        self,
        env: Env,
        library: Sources = (),
        seed: int | None = None,
        *,
        mapping: TaskMap | None = None,
        prior: DynamicsPrior[Any] | None = None,
        **settings: Any,
    ) -> None:
        library = as_library(library)
        learner_type = get_learner_type(detect_env_kind(env, iterate_metadata(library)))
        self.env = env
        self.learner: LibraryLearner = learner_type(env, library, seed, mapping=mapping, prior=prior, **settings)

    @property
    def unwrapped(self) -> LibraryLearner:
        """`learner`."""
        return self.learner

    @property
    def steps(self) -> int:  # type: ignore[override]
        """The number of env steps that it has taken."""
        return self.learner.steps

    @property
    def library(self) -> Mapping[str, StateDict]:
        """The sources' state dicts, by name."""
        return self.learner.library

    @property
    def choices(self) -> list[Choice]:
        """Every change of method or sources, in order. Each has "step", "method", "sources" and "reason"."""
        return self.learner.choices

    @property
    def followed_source(self) -> str | None:
        """The name of the source whose policy `predict` returns, or None if it returns the agent's own."""
        return self.learner.followed_source

    @property
    def settings(self) -> Mapping[str, Any]:
        """On a tabular task, the validated settings."""
        return self._get_tabular_learner("settings").settings

    @property
    def gamma(self) -> float:
        """The discount factor that it plans with. An object task has none."""
        return float(getattr(self.learner, "gamma"))  # noqa: B009 (the interface does not declare it)

    @gamma.setter
    def gamma(self, gamma: float) -> None:
        setattr(self.learner, "gamma", gamma)  # noqa: B010

    @property
    def epsilon(self) -> float:
        """The probability of a random action while it learns. An object task has none."""
        return float(getattr(self.learner, "epsilon"))  # noqa: B009 (the interface does not declare it)

    @epsilon.setter
    def epsilon(self, epsilon: float) -> None:
        setattr(self.learner, "epsilon", epsilon)  # noqa: B010

    @property
    def q(self) -> Array:
        """On a tabular task, the `[n_states, n_actions]` action values."""
        return self._get_tabular_learner("q").q

    @property
    def priors(self) -> list[TransitionPrior]:
        """On a tabular task, the priors that it tests, in order of preference. The list may be edited."""
        return self._get_tabular_learner("priors").priors

    @priors.setter
    def priors(self, priors: list[TransitionPrior]) -> None:
        self._get_tabular_learner("priors").priors = priors

    def set_q(self, q: Array) -> None:
        """Start from a copy of the action values `q`.

        Args:
            q: `[n_states, n_actions]`.

        Raises:
            AttributeError: the task is not tabular.
        """
        self._get_tabular_learner("set_q").set_q(q)

    def take_steps(self, step_count: int) -> None:
        self.learner.take_steps(step_count)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, Any]:
        return self.learner.predict(observation, state, episode_start, deterministic)

    def explain(self) -> str:
        """Describe the skipped sources, and each change of method with its step and its reason.

        Returns:
            Text with one statement on each line.
        """
        return self.learner.explain()

    def state_dict(self) -> dict[str, Any]:
        return self.learner.state_dict() | {"agent": type(self).__name__}

    @classmethod
    def read_arguments(cls, state: StateDict, overrides: dict[str, Any]) -> dict[str, Any]:
        """Reopen the saved library directory, unless `overrides` has a `library`.

        Args:
            state: the result of `state_dict`.
            overrides: the caller's arguments. They must repeat any `mapping`, `prior` or `planner`.

        Returns:
            The keyword arguments.

        Raises:
            FileNotFoundError: the library directory no longer exists.
            ValueError: the library was not a directory, an entry in use is missing, changed or damaged, or an
                argument that holds code is not repeated.
        """
        if state.get("agent") == cls.__name__:
            state = {**state, "agent": AGENT_NAME}
        arguments: dict[str, Any] = get_learner_type(detect_state_kind(state)).read_arguments(state, overrides)
        return arguments

    def load_state_dict(self, state: StateDict) -> None:
        if not isinstance(self.learner, get_learner_type(kind := detect_state_kind(state))):
            raise ValueError(f"the state spaces differ: the saved agent's task is {kind.value}, and env's is not")
        self.learner.load_state_dict(state)

    def _get_tabular_learner(self, attribute: str) -> ModelBasedAgent:
        if not isinstance(self.learner, ModelBasedAgent):
            raise AttributeError(f"LibraryAgent has {attribute!r} only on a tabular task")
        return self.learner


def get_learner_type(kind: TaskKind) -> Any:
    """Return the `LibraryLearner` subclass for `kind`."""
    return resolve_name(LEARNERS[kind])
