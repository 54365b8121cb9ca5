"""Each baseline's hyperparameter search space and selected settings. `tasklib reproduce tuning` repeats the search."""

from itertools import product
from typing import Any, NamedTuple

from tasklib_benchmarks.experiments.context import PAPER_LEARNER_SETTINGS

type AgentSettings = dict[str, Any]  # the key "agent", and that agent's keyword arguments


class BaselineSpec(NamedTuple):
    """An agent of the sample-efficiency benchmark.

    Attributes:
        settings: the selected hyperparameters. "agent" names a built-in agent and "method" a transfer method. With
            "as_learned", the sources' Q-values are not rescaled to the agent's discount factor.
        search_space: the settings that the tuning experiment evaluates.
        source_selection: the sources to transfer from: one at "random", "all", or the best in "hindsight". None if the
            agent uses no source or its constructor takes the library.
    """

    settings: AgentSettings
    search_space: list[AgentSettings]
    source_selection: str | None = None


def describe_settings(settings: AgentSettings) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


def _list_grid_settings(agent: str, **choices: list[object]) -> list[AgentSettings]:
    return [{"agent": agent, **dict(zip(choices, values, strict=True))} for values in product(*choices.values())]


_Q_LEARNING, _SWEEPING, POOLED_EXPLORER = "q-learning", "prioritized-sweeping", "pooled-explorer"
_TABLE_ONE_SETTINGS: AgentSettings = {"agent": _Q_LEARNING, **PAPER_LEARNER_SETTINGS}
# The search space of every baseline that initializes its Q-values from sources.
_WARM_START_SEARCH_SPACE = _list_grid_settings(
    _Q_LEARNING, learning_rate=[0.3, 0.7], gamma=[0.9, 0.95], epsilon=[0.1, 0.3]
)
_WARM_START_SEARCH_SPACE += _list_grid_settings(
    _SWEEPING, gamma=[0.9, 0.99], epsilon=[0.0, 0.2], patience=[200], initial_q=[1.0]
)

BASELINES = {
    "LibraryAgent": BaselineSpec({"agent": "library"}, []),
    "Pooled explorer": BaselineSpec(
        {"agent": POOLED_EXPLORER, "n_sources": 8, "thorough": False},
        _list_grid_settings(POOLED_EXPLORER, n_sources=[2, 4, 8], thorough=[False, True]),
    ),
    "Pooled explorer that learns from bumps": BaselineSpec(
        {"agent": POOLED_EXPLORER, "learns_walls": True, "n_sources": 4, "thorough": False},
        _list_grid_settings(POOLED_EXPLORER, learns_walls=[True], n_sources=[2, 4, 8], thorough=[False, True]),
    ),
    "Q-learning, the paper's": BaselineSpec(_TABLE_ONE_SETTINGS, []),
    "Q-learning": BaselineSpec(
        {"agent": _Q_LEARNING, "gamma": 0.95},
        [
            *_list_grid_settings(
                _Q_LEARNING,
                learning_rate=[0.1, 0.3, 0.7],
                gamma=[0.9, 0.95],
                epsilon=[0.05, 0.3],
                initial_q=[0.0, 0.01],
            ),
            *_list_grid_settings(_Q_LEARNING, gamma=[0.9, 0.95, 0.99]),
        ],
    ),
    "Prioritized sweeping": BaselineSpec(
        {"agent": _SWEEPING, "epsilon": 0.0, "planning_steps": 100, "initial_q": 1.0},
        _list_grid_settings(_SWEEPING, epsilon=[0.0, 0.1], planning_steps=[20, 100], initial_q=[0.1, 0.5, 1.0]),
    ),
    "Random source": BaselineSpec(
        {"agent": _SWEEPING, "method": "model", "epsilon": 0.3, "patience": 200, "initial_q": 1.0},
        [
            *_WARM_START_SEARCH_SPACE,
            *_list_grid_settings(
                _SWEEPING, method=["model"], epsilon=[0.0, 0.1, 0.3], patience=[4, 200], initial_q=[1.0]
            ),
        ],
        "random",
    ),
    "MaxQInit": BaselineSpec(
        {"agent": _SWEEPING, "gamma": 0.9, "epsilon": 0.0, "patience": 200, "initial_q": 1.0, "method": "max-q-init"},
        [settings | {"method": "max-q-init"} for settings in _WARM_START_SEARCH_SPACE],
        "all",
    ),
    "PRQL": BaselineSpec(
        {"agent": "prql", "learning_rate": 0.3, "gamma": 0.9, "nu": 0.99, "warming": 0.005, "epsilon": 0.1},
        _list_grid_settings(
            "prql",
            learning_rate=[0.1, 0.3, 0.7],
            gamma=[0.9],
            nu=[0.95, 0.99, 0.999],
            warming=[0.005, 0.05],
            epsilon=[0.1],
        ),
    ),
    "Bayesian policy reuse": BaselineSpec(
        {
            "agent": "bayesian-reuse",
            "gamma": 0.9,
            "learning_rate": 0.3,
            "epsilon": 0.3,
            "sharpness": 1.0,
            "patience": 3000,
        },
        _list_grid_settings(
            "bayesian-reuse",
            gamma=[0.9],
            learning_rate=[0.1, 0.3],
            epsilon=[0.3],
            sharpness=[0.01, 1.0],
            patience=[3000, 30_000, 300_000],
        ),
    ),
    "Policy improvement": BaselineSpec(
        {"agent": "policy-improvement", "gamma": 0.97, "epsilon": 0.5, "bonus": 0.001},
        _list_grid_settings("policy-improvement", gamma=[0.9, 0.97], epsilon=[0.1, 0.5, 1.0], bonus=[0.0, 0.001]),
    ),
    "Oracle source": BaselineSpec(
        {"agent": _SWEEPING, "gamma": 0.99, "epsilon": 0.0, "patience": 200, "initial_q": 1.0, "as_learned": True},
        [
            *_WARM_START_SEARCH_SPACE,
            *(
                settings | {"as_learned": True}
                for settings in _WARM_START_SEARCH_SPACE
                if settings["gamma"] != _TABLE_ONE_SETTINGS["gamma"]
            ),
        ],
        "hindsight",
    ),
}

# In Sticky Room no setting minimizes both the steps to converge and the regret, so each metric has its own baseline.
STICKY_ROOM_SEARCH_SPACE = [
    *_list_grid_settings(_SWEEPING, epsilon=[0.0], known_after=[1, 2, 3], initial_q=[0.0, -10.0], patience=[1, 4, 30]),
    *_list_grid_settings(
        _SWEEPING, epsilon=[0.0, 0.05], known_after=[1], initial_q=[-5.0, -10.0, -20.0], patience=[200]
    ),
]
STICKY_ROOM_BASELINES = {
    "converged": {"agent": _SWEEPING, "epsilon": 0.0, "known_after": 2, "initial_q": 0.0, "patience": 4},
    "regret": {"agent": _SWEEPING, "epsilon": 0.0, "known_after": 1, "initial_q": -10.0, "patience": 30},
}
