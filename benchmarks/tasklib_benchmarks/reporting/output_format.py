"""Saving and loading a command's output directory: `results.json`, a CSV table and the report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tasklib_benchmarks.reporting.document import Section, check_report, save_report
from tasklib_benchmarks.reporting.results_file import check_results_path, read_results, write_results
from tasklib_benchmarks.validation.output_guard import check_file, lock_directory, read_header_bytes
from tasklib_envs.files import PathLike, write_atomically


@dataclass(frozen=True)
class OutputFormat:
    """The files that one command writes.

    Attributes:
        kind: the command's name, as stored in `results.json`.
        title: the report's title.
        figure_names: the stems of the report's figures, without numeric suffixes.
        csv_filename: the name of the table's file.
        is_csv_header: returns whether a line is the header of that table.
    """

    kind: str
    title: str
    figure_names: Sequence[str]
    csv_filename: str
    is_csv_header: Callable[[str], bool]

    def check_directory(self, directory: PathLike) -> None:
        """Raise an OSError if saving in `directory` would overwrite anything but this command's earlier output."""
        check_results_path(directory, self.kind)
        check_file(Path(directory, self.csv_filename), "a table that tasklib wrote", self._has_csv_header)
        check_report(directory, self.figure_names)

    def save_results(
        self, directory: PathLike, data: dict[str, Any], csv_text: str, build_sections: Callable[[], Sequence[Section]]
    ) -> Path:
        """Write all files, and return the report's path. The report is last, so that an error in it loses no data."""
        self.check_directory(directory)
        with lock_directory(directory):
            write_results(directory, self.kind, data)
            with write_atomically(Path(directory, self.csv_filename)) as file:
                file.write(csv_text.encode())
            return save_report(directory, self.title, build_sections(), data["versions"])

    def load_results(self, directory: PathLike) -> dict[str, Any]:
        """Read `results.json`, and raise a ValueError if another command wrote it."""
        data = read_results(directory)
        if data["kind"] != self.kind:
            raise ValueError(f"{directory} holds the results of `tasklib {data['kind']}`, not of `tasklib {self.kind}`")
        return data

    def _has_csv_header(self, path: Path) -> bool:
        return self.is_csv_header(read_header_bytes(path).splitlines()[0].decode(errors="replace"))
