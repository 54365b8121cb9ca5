"""A transfer matrix, as tables and as files."""

import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from tasklib_benchmarks.reporting.document import Section, print_sections
from tasklib_benchmarks.reporting.output_format import OutputFormat
from tasklib_benchmarks.reporting.results_file import as_json_data, escape_formula
from tasklib_benchmarks.reporting.statistics import compute_spearman
from tasklib_benchmarks.specs.task_parameters import scale_to_unit_range
from tasklib_benchmarks.transfer_matrices.report import FIGURE_NAMES, MatrixTables, build_sections
from tasklib_envs.arrays import Array
from tasklib_envs.files import PathLike

_CSV_INDEX_LABEL = "source (row) on target (column)"
_TIE_DECIMALS = 6
_MIN_RANKED_SOURCES = 3
MATRIX_FORMAT = OutputFormat(
    "matrix", "tasklib transfer matrix", FIGURE_NAMES, "matrix.csv", lambda line: line.startswith(_CSV_INDEX_LABEL)
)


class TransferMatrix:
    """The results of `transfer_matrix`. `np.asarray` converts it to `returns`, as `[n_tasks, n_tasks]`.

    Args:
        data: the contents of `results.json`.

    Attributes:
        data: the settings, versions, returns, distances and failures, as JSON data.
        names: the task names, in input order.
        by_seed: `[n_seeds, n_sources, n_targets]` undiscounted episode returns, with NaN where a task failed.
    """

    def __init__(self, data: dict[str, Any]) -> None:
        self.data: dict[str, Any] = as_json_data(data)
        self.names: list[str] = [task["name"] for task in self.data["settings"]["tasks"]]
        self.by_seed: Array = np.array(self.data["returns"], float)

    @classmethod
    def load(cls, folder: PathLike) -> TransferMatrix:
        """Read saved results.

        Args:
            folder: the output directory, or the results file itself.

        Returns:
            The transfer matrix.

        Raises:
            FileNotFoundError: there is no results file.
            ValueError: the file is damaged, has a newer format, or is from another command.
        """
        return cls(MATRIX_FORMAT.load_results(folder))

    @cached_property
    def returns(self) -> pd.DataFrame:
        """The mean over seeds, with a row for each source and a column for each target."""
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A source may fail in all seeds.
            means = np.nanmean(self.by_seed, axis=0)
        return pd.DataFrame(means, pd.Index(self.names, name="source"), pd.Index(self.names, name="target"))

    @property
    def shape(self) -> tuple[int, int]:
        """`(n_tasks, n_tasks)`."""
        return len(self.names), len(self.names)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.returns, dtype)

    def __repr__(self) -> str:
        return repr(self.returns)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """One row per measure and target, on how well the measure ranks the other tasks as sources.

        `rho` is Spearman's correlation between negated distance and return. `nearest` is the nearest source's return,
        `best` the maximum return, and `random` the mean. Targets on which all sources tie are omitted.
        """
        rows = []
        for measure, distances in self._get_distances().items():
            for target, row in distances.iterrows():
                returns = self.returns[target].drop(target).dropna().round(_TIE_DECIMALS)
                if len(returns) < _MIN_RANKED_SOURCES or returns.nunique() < 2:
                    continue
                similarity = -row.reindex(returns.index).fillna(np.inf)
                nearest = returns[similarity == similarity.max()].mean()
                rho = float(compute_spearman(similarity, returns))
                rows.append([measure, target, rho, nearest, returns.max(), returns.mean()])
        return pd.DataFrame(rows, columns=["measure", "target", "rho", "nearest", "best", "random"])

    def print(self) -> None:
        """Print the summary tables."""
        print_sections(self._build_sections())

    def save(self, folder: PathLike) -> Path:
        """Write `matrix.csv`, `results.json`, `report.html` and `figures/`.

        Args:
            folder: the output directory, which is created if necessary.

        Returns:
            The path of `report.html`.

        Raises:
            FileExistsError: a user's file or another command's results would be overwritten. Nothing is written.
        """
        table = self.returns.rename(index=escape_formula, columns=escape_formula)
        return MATRIX_FORMAT.save_results(
            folder, self.data, table.to_csv(index_label=_CSV_INDEX_LABEL), self._build_sections
        )

    def _get_distances(self) -> dict[str, pd.DataFrame]:
        """Return `[n_targets, n_sources]` distances for each measure, and Euclidean ones between task parameters."""
        results = [result for result in self.data["measures"] if result["error"] is None]
        tables = {
            result["measure"]: pd.DataFrame(np.array(result["distances"], float), result["targets"], result["sources"])
            for result in results
        }
        if self.data["parameters"] is not None:
            scaled = scale_to_unit_range(np.array(self.data["parameters"]))
            parameter_distances = pd.DataFrame(cdist(scaled, scaled), self.names, self.names)
            tables["task parameters"] = (
                parameter_distances.loc[results[0]["targets"]] if results else parameter_distances
            )
        return tables

    def _build_sections(self) -> list[Section]:
        return build_sections(MatrixTables(self.data, self.returns, self.predictions))
