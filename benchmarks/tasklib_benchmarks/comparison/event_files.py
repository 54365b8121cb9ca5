"""Exporting a comparison's learning curves as TensorBoard event files."""

import time
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd

from tasklib_benchmarks.reporting.labels import shorten_names
from tasklib_benchmarks.validation.output_guard import check_directory
from tasklib_envs.extras import require_extra
from tasklib_envs.files import PathLike, write_atomically

_EVENT_FILENAME = "events.out.tfevents.tasklib"
_MAX_DIRECTORY_NAME_LENGTH = 200


def check_can_write(directory: PathLike) -> None:
    check_directory(Path(directory))
    with require_extra("tensorboard"):
        import tensorboard  # noqa: F401


def write_curves(directory: PathLike, runs: pd.DataFrame) -> None:
    """Write one TensorBoard run per agent, protocol and seed, with one tag group per task."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter

    successful_runs, now = runs[runs.status == "ok"], time.time()
    agents, tasks = _assign_directory_names(runs.agent), shorten_names(runs.task)
    for (agent, protocol, seed), group in successful_runs.groupby(["agent", "protocol", "seed"]):
        with write_atomically(Path(directory, agents[agent], protocol, f"seed-{seed}", _EVENT_FILENAME)) as file:
            writer = RecordWriter(file)
            writer.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
            for task, curve in zip(group.task, group.curve, strict=True):
                for key, title in (("return", "greedy_return"), ("reward", "total_reward")):
                    for step, value in zip(curve["steps"], np.array(curve[key], float), strict=True):
                        summary = Summary(value=[Summary.Value(tag=f"{tasks[task]}/{title}", simple_value=value)])
                        writer.write(Event(wall_time=now, step=step, summary=summary).SerializeToString())


def _assign_directory_names(agents: pd.Series) -> dict[str, str]:
    """Map each agent to a unique directory name that cannot escape the log directory."""
    names = {}
    for index, (agent, short_name) in enumerate(shorten_names(agents).items()):
        encoded = quote(short_name, safe="()=, ")
        is_usable = encoded.strip(".") and len(encoded) <= _MAX_DIRECTORY_NAME_LENGTH
        names[agent] = encoded if is_usable else f"{encoded[:_MAX_DIRECTORY_NAME_LENGTH]}+{index}"
    return names
