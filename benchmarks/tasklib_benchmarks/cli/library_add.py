"""The `tasklib library add` command."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from tasklib_envs.aliases import Env

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def add(
    folder: Path,
    source: Path,
    *,
    task: str | None = None,
    name: str | None = None,
    vec_normalize: Path | None = None,
    raw_observations: bool = False,
    observation_columns: str | None = None,
    action_columns: str | None = None,
    autoreset_mode: Literal["next_step", "same_step", "disabled"] | None = None,
    steps: int = 6000,
    seed: int = 0,
    replace: bool = False,
) -> None:
    """Store a trained model or a log of transitions as an entry. No code in the file is run.

    Args:
        folder: The library's directory, which is created if necessary.
        source: A stable-baselines3 .zip, a .csv of transitions, a local Minari dataset's path or id, or a saved .npz.
        task: The source's task, as for train. It is required for a .zip or a .csv.
        name: The entry's name. By default, the file's stem.
        vec_normalize: The file that VecNormalize.save wrote, for a model that was trained under one.
        raw_observations: Assert that a model was trained on the task's own observations, although its file records
            other bounds or signs of VecNormalize.
        observation_columns: A .csv's observation columns, comma-separated in the task's order, if not numbered.
        action_columns: The same for its action columns.
        autoreset_mode: How the vector env that wrote a .csv resets. By default it is detected.
        steps: The env steps that a model takes in its task, to record transitions.
        seed: The seed of those steps.
        replace: Overwrite an entry of the same name.
    """
    from tasklib_benchmarks.cli.agents import resolve_single_task
    from tasklib_benchmarks.validation.output_guard import check_state_file
    from tasklib_similarity import TaskLibrary

    library, suffix = TaskLibrary(folder), source.suffix.lower()
    name = name or (source.stem if source.is_file() else source.resolve().name)
    if name in library and not replace:
        raise ValueError(f"{folder} already has an entry {name!r}: pass --replace, or another --name")
    check_state_file(library.get_entry_path(name), "a library's entry")
    model_options = {"vec_normalize": vec_normalize, "raw_observations": raw_observations}
    table_options = {
        "observation_columns": observation_columns and observation_columns.split(","),
        "action_columns": action_columns and action_columns.split(","),
        "autoreset_mode": autoreset_mode,
    }
    for options, suffixes in ((model_options, (".zip",)), (table_options, _TABLE_SUFFIXES)):
        if suffix not in suffixes and (option := next(filter(options.get, options), None)):
            raise ValueError(f"--{option.replace('_', '-')} goes only with a {suffixes[0]} file")
    if vec_normalize is not None and raw_observations:
        raise ValueError("--raw-observations contradicts --vec-normalize: pass one of them")
    resolved_task = None if task is None else resolve_single_task(task)
    env = None if resolved_task is None else resolved_task.make()
    state = _read_source(source, env, model_options if suffix == ".zip" else table_options, steps, seed)
    (library.replace if replace else library.add)(name, state, None if state.get("task") else resolved_task)
    print(f"Added {name} to {folder}, with {state.get('steps', 0):,} steps.")
    if state.get("policy_origin") == "copy" and "policy_agreement" in state:
        print(f"Its policy is a network fitted to the actions. It reproduces {state['policy_agreement']:.0%} of them.")


def _read_source(source: Path, env: Env | None, options: dict[str, Any], steps: int, seed: int) -> dict[str, Any]:
    from tasklib_agents import collect
    from tasklib_agents.datasets.logs.csv_files import read_csv_log
    from tasklib_agents.datasets.logs.minari_files import read_minari
    from tasklib_similarity import load_state

    suffix = source.suffix.lower()
    if suffix in (".zip", ".npz", *_TABLE_SUFFIXES) and not source.is_file():
        raise FileNotFoundError(f"there is no file {source}")
    if suffix == ".npz":
        return load_state(source)
    if suffix not in (".zip", *_TABLE_SUFFIXES):
        if source.is_file():
            raise ValueError(f"cannot tell what {source} is: its name must end in .zip, .csv or .npz")
        if not source.exists() and find_spec("minari") is None:
            raise FileNotFoundError(f'there is no file or directory {source}. A Minari id needs the "minari" extra')
        return read_minari(source, env)
    if env is None:
        raise ValueError(f"say which task {source} came from, as in --task CartPole-v1")
    if suffix != ".zip":
        return read_csv_log(source, env, **options)
    from tasklib_agents.datasets.sb3.files import read_sb3_policy

    return collect(env, read_sb3_policy(source, **options), steps, seed) | {"agent": "stable-baselines3"}
