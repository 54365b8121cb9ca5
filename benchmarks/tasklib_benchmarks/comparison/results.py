"""A comparison's results, as a table of runs and as files."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tasklib_benchmarks.comparison.summary import FIGURE_NAMES, build_sections
from tasklib_benchmarks.reporting.document import Section, print_sections
from tasklib_benchmarks.reporting.output_format import OutputFormat
from tasklib_benchmarks.reporting.results_file import as_json_data, escape_formula
from tasklib_envs.files import PathLike

_TEXT_COLUMNS = ["task", "agent", "error", "source"]
_FLOAT_COLUMNS = [
    "initial_return",
    "final_return",
    "total_reward",
    "time_to_threshold",
    "regret",
    "jumpstart",
    "transfer_ratio",
]
_COLUMNS = [
    "task",
    "agent",
    "seed",
    "status",
    "error",
    "steps",
    *_FLOAT_COLUMNS,
    "censored",
    "protocol",
    "source",
    "probe_steps",
]
COMPARISON_FORMAT = OutputFormat(
    "compare", "tasklib comparison", FIGURE_NAMES, "results.csv", lambda line: line == ",".join(_COLUMNS)
)


class Comparison:
    """The results of `compare`.

    Args:
        data: the contents of `results.json`.

    Attributes:
        data: the settings, versions, seeds, runs with their curves, and distances, as JSON data.
    """

    def __init__(self, data: dict[str, Any]) -> None:
        self.data: dict[str, Any] = as_json_data(data)

    @classmethod
    def load(cls, folder: PathLike) -> Comparison:
        """Read saved results.

        Args:
            folder: the output directory, or the results file itself.

        Returns:
            The comparison.

        Raises:
            FileNotFoundError: there is no results file.
            ValueError: the file is damaged, has a newer format, or is from another command.
        """
        return cls(COMPARISON_FORMAT.load_results(folder))

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row per run. Jumpstart and transfer ratio are relative to the same agent and seed from scratch."""
        runs = pd.DataFrame(self.data["runs"]).reindex(columns=[*_COLUMNS, "curve", "threshold", "optimum", "caution"])
        runs = runs.astype(
            {
                **dict.fromkeys([*_FLOAT_COLUMNS, "optimum"], float),
                "steps": "Int64",
                "probe_steps": "Int64",
                "censored": "boolean",
            }
        )
        key_columns = ["task", "agent", "seed"]
        scratch_runs = runs[key_columns].merge(runs[runs.protocol == "scratch"], how="left", on=key_columns)
        has_transfer = runs.protocol != "scratch"
        runs["jumpstart"] = (runs.initial_return - scratch_runs.initial_return).where(has_transfer)
        has_ratio = has_transfer & (runs.total_reward >= 0) & (scratch_runs.total_reward > 0)
        runs["transfer_ratio"] = np.where(has_ratio, runs.total_reward / scratch_runs.total_reward, np.nan)
        return runs

    def print(self) -> None:
        """Print the summary tables."""
        print_sections(self._build_sections())

    def save(self, folder: PathLike) -> Path:
        """Write `results.json`, `results.csv`, `report.html` and `figures/`.

        Args:
            folder: the output directory, which is created if necessary.

        Returns:
            The path of `report.html`.

        Raises:
            FileExistsError: a user's file or another command's results would be overwritten. Nothing is written.
        """
        table = self.runs[_COLUMNS].copy()
        for column in _TEXT_COLUMNS:
            table[column] = table[column].astype("string").map(escape_formula, na_action="ignore")
        return COMPARISON_FORMAT.save_results(folder, self.data, table.to_csv(index=False), self._build_sections)

    def _build_sections(self) -> list[Section]:
        return build_sections(self.data, self.runs)
