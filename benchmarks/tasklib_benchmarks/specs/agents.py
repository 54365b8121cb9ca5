"""Resolving agent specs to factories, and creating agents from them."""

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from tasklib_agents import AGENTS, Agent, LibraryAgent, ObjectAgent, TabularAgent
from tasklib_agents.library.agent import get_learner_type
from tasklib_benchmarks.specs.plugins import (
    Plugin,
    PluginSpecs,
    UnknownBuiltInError,
    has_parameter,
    resolve_plugins,
    unwrap_partial,
)
from tasklib_envs.aliases import Env
from tasklib_similarity.data.state_dicts import StateDict
from tasklib_similarity.data.task_kind import TaskKind


def _create_sb3_agent(env: Env, seed: int, **params: Any) -> Agent:
    from tasklib_agents.sb3 import SB3Agent

    return SB3Agent(env, seed, **params)


_SB3_AGENTS = {
    f"sb3:{name}": partial(_create_sb3_agent, algorithm=name) for name in ("DQN", "PPO", "A2C", "SAC", "TD3")
}
_NON_TABULAR_LIBRARY_SETTINGS = frozenset({"planner", "budget"})  # `LibraryAgent` validates them for its task.
_FACTORY_ADVICE = (
    "To compare another algorithm, such as sb3-contrib's TQC, write `from sb3_contrib import TQC` and "
    "`def make(env, seed): return TQC('MlpPolicy', env, seed=seed)` in mine.py, and name the agent `mine.py:make`"
)


def resolve_agents(specs: PluginSpecs) -> list[Plugin]:
    """Resolve `specs` to agent factories, and validate the settings of tasklib's own agents."""
    try:
        agents = resolve_plugins("agent", specs, {**AGENTS, "objects": ObjectAgent, **_SB3_AGENTS})
    except UnknownBuiltInError as error:
        raise ValueError(f"{error}. {_FACTORY_ADVICE}") from None
    for agent in agents:
        if not callable(agent.load()):
            raise TypeError(f"agent {agent.label!r} must be a factory (env, seed) -> agent")
        if _is_sb3_algorithm(agent.load()):
            raise TypeError(f"agent {agent.label!r} takes (policy, env), and not (env, seed). {_FACTORY_ADVICE}")
        _check_settings(agent)
        if is_deep(agent):
            import tasklib_agents.sb3  # noqa: F401 (reports a missing extra before any job starts)
    return agents


def _is_sb3_algorithm(factory: object) -> bool:
    base_module = sys.modules.get("stable_baselines3.common.base_class")  # It is loaded if `factory` is a subclass.
    if base_module is None or not isinstance(factory, type) or not issubclass(factory, base_module.BaseAlgorithm):
        return False
    return next(iter(inspect.signature(factory).parameters), None) == "policy"


def _check_settings(agent: Plugin) -> None:
    """Validate the settings of one of tasklib's agents before any job starts. Other factories may take any keyword."""
    factory = unwrap_partial(agent.load())
    is_agent_class = _is_subclass(agent, TabularAgent, ObjectAgent, LibraryAgent)
    if not is_agent_class or not factory.__module__.startswith("tasklib_agents."):
        return
    parameters = inspect.signature(factory).parameters.values()
    declared_names = {parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD}
    declared_names -= {"env", "seed"}
    if is_library_agent(agent):
        declared_names |= _NON_TABULAR_LIBRARY_SETTINGS
    keywords = partial(agent.load(), **agent.params).keywords  # This includes those of a factory that is a partial.
    settings = {name: value for name, value in keywords.items() if name not in declared_names}
    if not settings:
        return
    if _is_subclass(agent, ObjectAgent):
        known_names = ", ".join(sorted(declared_names))
        raise TypeError(f"{factory.__name__} has no setting {min(settings)!r}. Its settings include {known_names}")
    tabular_type = get_learner_type(TaskKind.TABULAR) if is_library_agent(agent) else factory
    tabular_type.settings_type.from_keywords(settings, factory.__name__, extra_names=())


def is_deep(agent: Plugin) -> bool:
    return unwrap_partial(agent.target) is _create_sb3_agent


def is_tabular(agent: Plugin) -> bool:
    return _is_subclass(agent, TabularAgent)


def is_library_agent(agent: Plugin) -> bool:
    return _is_subclass(agent, LibraryAgent)


def needs_sources(agent: Plugin) -> bool:
    """Return whether `agent` is a policy reuse baseline, which cannot learn from an empty library."""
    return is_tabular(agent) and requires_library(agent)


def _is_subclass(agent: Plugin, *base_classes: type) -> bool:
    factory = unwrap_partial(agent.load())
    return isinstance(factory, type) and issubclass(factory, base_classes)


def requires_library(agent: Plugin) -> bool:
    return has_parameter(agent.load(), "library")


def create_agent(
    agent: Plugin, env: Env, seed: int, library: Mapping[str, StateDict] | None = None, **overrides: object
) -> Agent:
    """Call the factory of `agent`. One with a `library` parameter receives `library`, or an empty library."""
    factory: Callable[..., Agent] = agent.load()
    if requires_library(agent):
        return factory(env, seed=seed, **{"library": {} if library is None else library, **agent.params, **overrides})
    return factory(env, seed, **agent.params, **overrides)
