"""A CSV file of transitions."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

from tasklib_agents.base.finite_spaces import list_feature_ranges, unflatten_observations
from tasklib_agents.datasets.logs.arrays import LogValueError
from tasklib_agents.datasets.logs.conversion import from_log
from tasklib_agents.datasets.logs.csv_columns import EXAMPLE_HEADER, find_columns, is_header
from tasklib_envs.aliases import Env
from tasklib_envs.arrays import Array
from tasklib_envs.files import PathLike

_SEPARATORS = ",;\t| "
_MAX_TITLE_LINES = 100
_BOOLEANS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_THOUSANDS_PATTERN = r"[-+]?[1-9]\d{0,2},\d{3}"


def read_csv_log(
    path: PathLike,
    env: Env,
    observation_columns: Sequence[str] | None = None,
    action_columns: Sequence[str] | None = None,
    autoreset_mode: str | None = None,
) -> dict[str, Any]:
    """Return the state dict of a file with a line for each transition. Columns with other names are ignored.

    Args:
        observation_columns, action_columns: column names in the order of the task's values, if they are not numbered.
        autoreset_mode: as for `from_log`.
    """
    try:
        table = _read_table(Path(path))
        columns = find_columns(list(table.columns), env.observation_space, observation_columns, action_columns)
        cells = _normalize_numbers(table.iloc[:, [index for group in columns.values() for index in group]])
        groups = {argument: cells[table.columns[indices]] for argument, indices in columns.items()}
        try:
            return from_log(env, **_parse_arguments(groups, env), autoreset_mode=autoreset_mode)
        except LogValueError as error:
            names = list(groups.get(error.argument, groups.get("done", cells)).columns)
            name = ", ".join(names) if error.column is None or len(names) == 1 else names[error.column]
            raise ValueError(f"column {name} in row {table.index[error.row]} {error.reason}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _read_table(path: Path) -> pd.DataFrame:
    """Return the text cells below the header, indexed by their row numbers in a spreadsheet."""
    text = path.read_text("utf-8-sig", errors="replace")  # only titles and ignored columns can have other characters
    if "\0" in text:
        raise ValueError("it is not UTF-8 text: save it as CSV UTF-8")
    lines = io.StringIO(text)
    try:
        for line_index, line in enumerate(islice(lines, _MAX_TITLE_LINES)):
            rows = {key: next(csv.reader([line], delimiter=key, skipinitialspace=True)) for key in _SEPARATORS}
            if separator := next((key for key, cells in rows.items() if is_header(cells)), None):
                return _read_rows(lines, [name.strip("# ") for name in rows[separator]], separator, line_index + 2)
    except csv.Error as error:
        raise ValueError(f"it is not a table: {error}") from None
    raise ValueError(f"it has no line that names the columns, as in: {EXAMPLE_HEADER}")


def _read_rows(lines: io.StringIO, header: list[str], separator: str, first_row_number: int) -> pd.DataFrame:
    rows = {}
    for row_number, row in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), first_row_number):
        cells = [cell.strip() for cell in row]
        if any(cells[len(header) :]):
            raise ValueError(f"row {row_number} has {len(cells)} cells, but the header has {len(header)}")
        is_repeated_header = [cell.strip("\ufeff# ") for cell in cells[:1]] == header[:1] and is_header(cells)
        is_comment = any(cells) and cells[0].startswith("#") and len(cells) < len(header)
        if any(cells) and not (is_comment or is_repeated_header):
            rows[row_number] = cells[: len(header)] + [""] * (len(header) - len(cells))
    if not rows:
        raise ValueError("the log has no transitions")
    return pd.DataFrame(list(rows.values()), list(rows), header, dtype=object)


def _normalize_numbers(cells: pd.DataFrame) -> pd.DataFrame:
    """Replace decimal commas and typographic minus signs. Commas are decimal only if no number has a point."""
    values = pd.Series(cells.to_numpy().ravel())
    text = "".join(values)
    replacements = {"\N{MINUS SIGN}": "-"}
    if "," in text and not re.search(r"[.\[(]", text):
        with_commas = values[values.str.contains(",")]
        if with_commas.str.fullmatch(_THOUSANDS_PATTERN).all():
            raise ValueError(f"the comma in {with_commas.iloc[0]!r} may mark decimals or thousands: use decimal points")
        replacements[","] = "."
    elif "\N{MINUS SIGN}" not in text:
        return cells
    translation = str.maketrans(replacements)
    return cells.map(lambda cell: cell.translate(translation))


def _parse_arguments(groups: dict[str, pd.DataFrame], env: Env) -> dict[str, Any]:
    arguments: dict[str, Any] = {argument: _parse_numbers(argument, cells) for argument, cells in groups.items()}
    if (done := arguments.pop("done", None)) is not None:
        if "terminated" not in arguments:
            arguments["terminated"] = np.where(arguments["truncated"] == 1, 0, done)
        arguments.setdefault("truncated", np.where(arguments["terminated"] == 1, 0, done))
    for argument in ("observations", "next_observations"):
        arguments[argument] = _convert_observations(argument, arguments[argument], env.observation_space)
    return arguments


def _parse_numbers(argument: str, cells: pd.DataFrame) -> Array:
    """Return `[rows, size]` floats. A single column may hold a printed array or list in each cell."""
    texts = cells.to_numpy()
    if texts.shape[1] == 1 and re.match(r"\[|\(.*,", texts[0, 0]):
        texts = (
            pd.DataFrame([re.findall(r"[^][(),\s]+", re.sub(r"np\.\w+", "", text)) for text in texts[:, 0]])
            .fillna("")
            .to_numpy()
        )
    numbers = np.empty(texts.shape)
    for (row, column), text in np.ndenumerate(texts):
        try:
            numbers[row, column] = float(_BOOLEANS.get(text.lower()) or text)
        except ValueError:
            raise LogValueError(argument, row, column, f"is {text!r}, not a number") from None
    return numbers


def _convert_observations(argument: str, numbers: Array, space: gym.Space[Any]) -> Any:
    is_float_box = isinstance(space, gym.spaces.Box) and space.low.dtype.kind == "f"
    width = gym.spaces.flatdim(space) if is_float_box else len(list_feature_ranges(space))
    if numbers.shape[1] != width:
        raise ValueError(f"{argument} has {numbers.shape[1]} columns, but an observation in {space} has {width}")
    if is_float_box:
        return numbers
    low, size = np.array(list_feature_ranges(space)).T
    if len(invalid := np.argwhere(~((numbers % 1 == 0) & (numbers >= low) & (numbers < low + size)))):
        row, column = invalid[0].tolist()
        raise LogValueError(argument, row, column, f"is {numbers[row, column]:g}, not in {space}")
    return unflatten_observations(space, numbers.astype(int))
