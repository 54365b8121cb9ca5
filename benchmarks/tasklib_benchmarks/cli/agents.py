"""The commands for one task or one agent: `train`, `show` and `check`."""

import sys
import warnings
import zipfile
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tasklib_agents import Agent
    from tasklib_envs import Recorder, Task
    from tasklib_similarity.data.state_dicts import StateDict

_PROGRESS_UPDATE_COUNT = 50
_MAX_PATH_LENGTH = 1000  # A spec with a whole map among its parameters exceeds the file system's path limit.
_DEFAULT_STEPS, _NON_TABULAR_LIBRARY_STEPS = 100_000, 1000


def train(
    *,
    task: str,
    out: Path,
    agent: str | None = None,
    steps: int | None = None,
    seed: int = 0,
    library: Path | None = None,
    source: Path | None = None,
    method: str = "direct",
    probe: int = 200,
    model_out: Path | None = None,
) -> None:
    """Train one agent on one task, and save its state dict.

    Args:
        task: A map file, a Gymnasium id, or one task of a suite, such as moving-goal/goal-45-4.
        out: The file to write.
        agent: As for compare. By default "library" with --library, and otherwise "q-learning".
        steps: Env steps. By default 100,000, or 1,000 for the library agent on a continuous or object task.
        seed: The seed of the env and the agent.
        library: A library, from which the agent selects its sources.
        source: A saved state dict to start from.
        method: The transfer method for the source.
        probe: With a library and a deep agent on a continuous task, the random steps for a forecast of the sources.
            If that fails, up to 3,000 more steps are used for rollouts of the sources. All count toward steps.
        model_out: For a deep agent, a new .zip to save its stable-baselines3 model to.
    """
    from tasklib_agents import TRANSFER_METHODS, transfer
    from tasklib_benchmarks.evaluation.evaluators import ModelEvaluator, make_env_and_evaluator
    from tasklib_benchmarks.specs.agent_adapters import as_storable, has_explanation
    from tasklib_benchmarks.specs.agents import create_agent, is_deep, requires_library, resolve_agents
    from tasklib_benchmarks.specs.plugins import bind_params, resolve_plugin
    from tasklib_benchmarks.validation.output_guard import check_file, check_state_file
    from tasklib_benchmarks.validation.step_budget import require_steps
    from tasklib_envs import Recorder, validators
    from tasklib_envs.core.seeding import seed_global_generators
    from tasklib_envs.files import write_atomically
    from tasklib_similarity import load_state, save_state
    from tasklib_similarity.data.task_kind import TaskKind, detect_env_kind
    from tasklib_similarity.sources import as_library, iterate_metadata

    resolved_task = resolve_single_task(task)
    (plugin,) = resolve_agents(agent or ("library" if library else "q-learning"))
    sources = as_library(library) if library else {}
    task_kind = detect_env_kind(resolved_task.make(), iterate_metadata(sources))
    if steps is None:
        steps = (
            _NON_TABULAR_LIBRARY_STEPS
            if task_kind is not TaskKind.TABULAR and requires_library(plugin)
            else _DEFAULT_STEPS
        )
    if model_out is not None:
        if not is_deep(plugin):
            raise ValueError(f"{plugin.label} has no stable-baselines3 model for --model-out")
        check_file(model_out, "empty", lambda path: False)
    if library and source and not requires_library(plugin):
        raise ValueError("give a --library or a --source, not both")
    if library and not requires_library(plugin) and task_kind is not TaskKind.CONTINUOUS:
        raise ValueError(f"{plugin.label} cannot select from a library: use --agent library, or give it a --source")
    check_state_file(out, "a saved agent")
    task_env, evaluator = make_env_and_evaluator(resolved_task, validators.check_integer("seed", seed, 0))
    env = Recorder(task_env)
    if evaluator.warning:
        warnings.warn(evaluator.warning, stacklevel=1)
    with seed_global_generators(seed):
        learner = create_agent(plugin, env, seed, sources)
        storable = as_storable(learner, plugin.label)
        if source:
            transfer_method = (
                method
                if method == "direct"
                else bind_params(resolve_plugin("transfer method", method, TRANSFER_METHODS))
            )
            transfer(learner, load_state(source), transfer_method)
        if library and not requires_library(plugin):
            probe = validators.check_integer("probe", probe, 1, steps - 1)
            transfer_best_source(learner, sources, env, probe, steps, seed)
            steps -= env.steps
        with require_steps(env, validators.check_integer("steps", steps, 1)):
            _learn_with_progress(learner, steps)
    check_state_file(out, "a saved agent")  # The file may have been created during training.
    save_state(storable.state_dict(), out)
    if model_out is not None:
        with write_atomically(model_out) as file:
            learner.model.save(file)  # type: ignore[attr-defined]
    if has_explanation(learner):
        print(learner.explain())
    optimum = (
        f" (the optimum's is {evaluator.model.optimum.total_reward:.3g})"
        if isinstance(evaluator, ModelEvaluator)
        else ""
    )
    print(f"Wrote {out}. The greedy policy's mean return is {evaluator.compute_return(learner):.3g}{optimum}.")


def _learn_with_progress(learner: Agent, steps: int) -> None:
    from rich.console import Console
    from rich.progress import Progress

    from tasklib_benchmarks.specs.agent_adapters import supports_incremental_learning

    part_count = _PROGRESS_UPDATE_COUNT if supports_incremental_learning(learner) else 1
    boundaries = [steps * part // part_count for part in range(part_count + 1)]
    # By default, Rich would send what the agent prints to the progress bar's terminal, even if stdout is redirected.
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as progress:
        for start, end in progress.track(pairwise(boundaries), total=part_count, description="Training"):
            learner.learn(end - start)


def transfer_best_source(
    learner: Agent, library: Mapping[str, StateDict], env: Recorder, probe_steps: int, budget: int, seed: int
) -> None:
    """Transfer the source with the best forecast return, or the best rollout return if any forecast fails."""
    from tasklib_agents import transfer
    from tasklib_benchmarks.source_selection.probes import run_probe
    from tasklib_benchmarks.source_selection.rollout_ranking import rank_by_rollouts
    from tasklib_similarity import forecast_returns

    table, method = forecast_returns(run_probe(env, probe_steps, seed), library), "forecast"
    sources = {name: source for name in table.index if (source := library[name]).get("policy") is not None}
    if not sources:
        print("No source has a policy for this task, so it starts from scratch.")
        return
    table = table.loc[list(sources)].sort_values("mean", ascending=False)
    if table["mean"].isna().any() and budget - env.steps > 1:
        table = rank_by_rollouts(env, sources, budget - env.steps, seed)
        method = f"estimated from {env.steps - probe_steps:,} real steps"
    name, (mean, low, high) = table.index[0], table.iloc[0][["mean", "low", "high"]]
    if table["mean"].isna().any():
        print("The forecast has failed, and no step is left to try the sources, so it starts from scratch.")
        return
    print(f"It starts from {name}, whose return here is {method} as {mean:.4g} ({low:.4g} to {high:.4g}).")
    transfer(learner, sources[name])


def show(what: str, *, out: Path | None = None, solve: bool = False) -> None:
    """Draw a task, a map file or a saved agent: in the terminal, or as an image.

    Args:
        what: A map file, a tasklib id, one task of a suite, or a saved agent's file.
        out: An image to write, such as a .png or .pdf. For an agent it has its values, policy and visits.
        solve: Show a task's optimal values and policy.
    """
    from tasklib_benchmarks.cli import visualization
    from tasklib_benchmarks.specs.tasks import find_map

    path = Path(what[:_MAX_PATH_LENGTH])
    if path.suffix == ".npz" or (path.is_file() and zipfile.is_zipfile(path)):
        view = visualization.GridView.from_agent_file(path)
    elif not solve and (layout := find_map(what)) is not None:
        view = visualization.GridView(layout)
    else:
        view = visualization.GridView.from_task(resolve_single_task(what), solve)
    if out is None:
        view.print()
    else:
        print(f"Wrote {view.save(out)}")


def check(agent: str) -> None:
    """Check that an agent follows the protocol that compare needs, and list its faults.

    Args:
        agent: As for compare, such as mine.py:make.
    """
    from functools import partial

    from tasklib_agents import check_agent
    from tasklib_benchmarks.specs.agents import create_agent, resolve_agents

    faults = check_agent(partial(create_agent, resolve_agents(agent)[0]))
    print("\n".join(f"- {fault}" for fault in faults) or "No faults found.")
    if faults:
        sys.exit(1)


def resolve_single_task(text: str) -> Task:
    """Resolve `text` to exactly one task. A suite's name means its target, if it has only one."""
    from tasklib_benchmarks.specs.tasks import resolve_tasks

    tasks = resolve_tasks(text, "targets")
    if len(tasks) > 1:
        name = text.partition("(")[0]
        example = f"{name if Path(name).is_file() else name.partition('/')[0]}/{tasks[0].name}"
        raise ValueError(f"{text} has {len(tasks)} tasks: name one, such as {example}")
    return tasks[0]
