"""Speed benchmarks without a peer, at a default size and at ten times the states or entries."""

import gc
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from timeit import Timer
from typing import Any

import gymnasium as gym
import numpy as np

from tasklib_agents import LibraryAgent, PrioritizedSweeping, QLearning, TPMAgent, TransitionPredictionModel
from tasklib_benchmarks.comparison.compare import compare
from tasklib_envs import as_mdp, make_env, parse_map, relabel, scattered, solve, suite, to_text
from tasklib_envs.aliases import Env
from tasklib_envs.suites.task import COMPLEX_GRID, SIMPLE_GRID
from tasklib_similarity import TaskLibrary, distances, find_analogy

type TimedCall = Callable[[], object]

_MAX_REPEATS = 5
_TIME_BUDGET_SECONDS, _MAX_REPEATED_SECONDS = 4, 30


def _scale_side(default_side: int, factor: float) -> int:
    return max(round(default_side * factor**0.5), 6)


def _make_grid(factor: float, **params: Any) -> Env:
    env = gym.make(COMPLEX_GRID, width=_scale_side(50, factor), height=_scale_side(50, factor), **params)
    env.reset(seed=0)
    return env


def _prepare_steps(observation: str, factor: float, directory: Path) -> TimedCall:
    env, actions = _make_grid(factor, observation=observation), np.random.default_rng(0).integers(4, size=1000).tolist()
    return lambda: [env.reset(), *(env.step(action)[1] for action in actions)]


def _train_q_learning(factor: float) -> QLearning:
    return QLearning(_make_grid(factor), 0, gamma=0.9).learn(int(20_000_000 * factor))


def _prepare_save(factor: float, directory: Path) -> TimedCall:
    return partial(_train_q_learning(factor).save, directory / "agent.npz")


def _prepare_load(factor: float, directory: Path) -> TimedCall:
    _prepare_save(factor, directory)()
    return partial(QLearning.load, directory / "agent.npz", _make_grid(factor))


def _prepare_sweeping(factor: float, directory: Path) -> TimedCall:
    return partial(PrioritizedSweeping(_make_grid(factor), 0).learn(int(120_000 * factor)).learn, 10_000)


def _prepare_tpm_sequence(factor: float, directory: Path) -> TimedCall:
    def train_sequence() -> None:
        model = TransitionPredictionModel()
        for task in suite("sticky-room", size=_scale_side(16, factor)):
            TPMAgent(task.make(), 0, model=model).learn(int(20_000 * min(factor, 1)))

    return train_sequence


def _build_library(factor: float, directory: Path) -> TaskLibrary:
    """Build a library of hard links to one entry, which cost as much to read as distinct entries."""
    library = TaskLibrary(directory)
    library.add("0", _train_q_learning(min(factor, 1)).state_dict())
    for index in range(1, round(100 * factor)):
        os.link(directory / "0.npz", directory / f"{index}.npz")
    return library


def _prepare_forecast(factor: float, directory: Path) -> TimedCall:
    target = QLearning(_make_grid(min(factor, 1), goals=[(3, 3)]), 0, gamma=0.9).learn(200_000).state_dict()
    return partial(_build_library(factor, directory).rank, target, "forecast")


def _prepare_library_agent(factor: float, directory: Path) -> TimedCall:
    sources = [
        QLearning(_make_grid(factor, goals=[(corner, corner)]), 0).learn(int(5_000_000 * factor)).state_dict()
        for corner in range(1, 4)
    ]
    return lambda: LibraryAgent(_make_grid(factor), sources, 0).learn(int(3000 * min(factor, 1)))


def _prepare_analogy(renumber: bool, factor: float, directory: Path) -> TimedCall:
    """Prepare a search for a mirrored target with permuted actions, and with permuted states if `renumber`."""
    mirrored = _make_grid(factor, goals=[(3, 5)])
    rng, mdp = np.random.default_rng(0), as_mdp(mirrored)
    relabelled = relabel(mdp, rng.permutation(mdp.n_states) if renumber else None, rng.permutation(mdp.n_actions))
    source = _make_grid(factor, goals=[(_scale_side(50, factor) - 4, 5)])
    states = [
        QLearning(make_env(task), 0).learn(int(10_000_000 * factor)).state_dict() for task in (relabelled, source)
    ]
    return partial(find_analogy, *states)


def _prepare_analogy_ranking(factor: float, directory: Path) -> TimedCall:
    tasks = suite("relabelled", size=_scale_side(20, min(factor, 1)))
    target, source = (QLearning(task.make(), 0).learn(1_000_000).state_dict() for task in (tasks[-1], tasks[0]))
    return partial(distances, target, [source] * max(round(5 * factor), 1), "analogy")


def _prepare_library_add(factor: float, directory: Path) -> TimedCall:
    library = _build_library(factor, directory)
    return partial(library.replace, "new", library["0"])


def _prepare_library_open(factor: float, directory: Path) -> TimedCall:
    _build_library(factor, directory)
    return lambda: list(TaskLibrary(directory))


def _prepare_report(factor: float, directory: Path) -> TimedCall:
    comparison = compare(
        SIMPLE_GRID, ["q-learning", "sarsa"], max(round(30 * factor), 2), 1000, workers=1, progress=False
    )
    return partial(comparison.save, directory)


def _run_python(*arguments: str, **environment: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=os.environ | environment)


def _prepare_first_compile(agent: str, factor: float, directory: Path) -> TimedCall:
    script = f"import gymnasium, tasklib_agents as a; a.{agent}(gymnasium.make('tasklib/StickyRoom-v0')).learn(100)"
    return lambda: _run_python("-c", script, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=directory))


# Each case maps a size factor and a temporary directory to the call that is timed.
SCALABLE_CASES: dict[str, Callable[[float, Path], TimedCall]] = {
    "make the 50×50 ComplexGrid": lambda factor, directory: partial(_make_grid, factor),
    "read a 500×500 map": lambda factor, directory: partial(
        parse_map, to_text(scattered(*[_scale_side(500, factor)] * 2))
    ),
    **{
        f"1,000 steps, {mode} observations": partial(_prepare_steps, mode)
        for mode in ("index", "features", "vector", "image")
    },
    "render rgb_array": lambda factor, directory: _make_grid(factor, render_mode="rgb_array").render,
    "render ansi": lambda factor, directory: _make_grid(factor, render_mode="ansi").render,
    "solve": lambda factor, directory: partial(solve, _make_grid(factor)),
    "sweeping, 10,000 steps once the goal is found": _prepare_sweeping,
    "six Sticky Rooms of 20,000 steps, with the TPM": _prepare_tpm_sequence,
    "LibraryAgent, 3,000 steps with three sources": _prepare_library_agent,
    "save a learned agent": _prepare_save,
    "load it": _prepare_load,
    "forecast ranking of 100 entries": _prepare_forecast,
    "an analogy between two 20,000-state tasks, by features": partial(_prepare_analogy, False),
    "the same, with the states renumbered": partial(_prepare_analogy, True),
    "analogy ranking of 5 sources": _prepare_analogy_ranking,
    "add to a library of 100": _prepare_library_add,
    "open and list it": _prepare_library_open,
    "report of 60 runs": _prepare_report,
}
FIXED_CASES: dict[str, Callable[[float, Path], TimedCall]] = {
    "tasklib --help": lambda factor, directory: partial(_run_python, "-m", "tasklib_benchmarks", "--help"),
    "first ever Q-learning run, with compiling": partial(_prepare_first_compile, "QLearning"),
    "first ever TPM run, with compiling": partial(_prepare_first_compile, "TPMAgent"),
}


def measure_case(name: str, factor: float) -> dict[str, float]:
    """Measure the median duration of the calls after the first, and the process's peak memory."""
    with tempfile.TemporaryDirectory() as directory:
        timer = Timer((SCALABLE_CASES | FIXED_CASES)[name](factor, Path(directory)), setup=gc.enable)
        first_duration, durations = timer.timeit(1), []
        if first_duration < _MAX_REPEATED_SECONDS:
            durations.append(timer.timeit(1))
        while durations and len(durations) < _MAX_REPEATS and first_duration + sum(durations) < _TIME_BUDGET_SECONDS:
            durations.append(timer.timeit(1))
    peak = max(resource.getrusage(scope).ru_maxrss for scope in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return {
        "seconds": median(durations or [first_duration]),
        "megabytes": peak / 2 ** (20 if sys.platform == "darwin" else 10),
    }
