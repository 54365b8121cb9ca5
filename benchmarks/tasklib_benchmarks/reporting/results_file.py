"""`results.json`: strict JSON with a format version, from which a report can be rebuilt."""

import json
import math
import re
from pathlib import Path
from typing import Any

from tasklib_benchmarks.validation.nesting import MAX_RESULTS_DEPTH, NestingError, check_depth
from tasklib_benchmarks.validation.output_guard import check_file
from tasklib_envs.files import PathLike, write_atomically
from tasklib_similarity.data.storage import to_json_value

FORMAT_VERSION = 1
RESULTS_FILENAME = "results.json"
_REQUIRED_KEYS = {
    "compare": {"settings", "versions", "seeds", "runs", "distances"},
    "matrix": {"settings", "versions", "returns", "scratch", "parameters", "measures", "failures"},
    "reproduce": {"settings", "versions", "experiments"},
}


def as_json_data(value: object) -> Any:
    """Convert `value` to strict JSON data. NaN and infinity become None, and unsupported objects their `repr`."""
    if isinstance(value, dict):
        return {str(key): as_json_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json_data(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    try:
        return as_json_data(to_json_value(value))
    except TypeError:
        return repr(value)


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return re.sub(r"^(?=\s*[=+\-@]|[\t\r])", "'", text)


def check_results_path(directory: PathLike, kind: str) -> None:
    """Raise an OSError if the results file in `directory` is a user's file, or is of another `kind` of command."""
    check_file(path := Path(directory, RESULTS_FILENAME), "a results file that this tasklib can read", _read_kind)
    if (existing_kind := _read_kind(path)) not in (None, kind):
        raise FileExistsError(
            f"{directory} holds the results of `tasklib {existing_kind}`: choose another directory for out"
        )


def _read_kind(path: Path) -> str | None:
    try:
        return str(read_results(path)["kind"])
    except FileNotFoundError, ValueError:
        return None


def write_results(directory: PathLike, kind: str, data: dict[str, Any]) -> None:
    check_results_path(directory, kind)
    text = json.dumps({"version": FORMAT_VERSION, "kind": kind, **as_json_data(data)}, ensure_ascii=False)
    with write_atomically(Path(directory, RESULTS_FILENAME)) as file:
        file.write(text.encode())


def read_results(location: PathLike) -> dict[str, Any]:
    """Read and validate a results file. `location` is the file or its directory."""
    path = Path(location, RESULTS_FILENAME) if Path(location).is_dir() else Path(location)
    try:
        data: dict[str, Any] = _read_json(path)
        is_newer = data["version"] > FORMAT_VERSION
        if not is_newer and (missing := _REQUIRED_KEYS[data["kind"]] - data.keys()):
            raise ValueError(f"it has no {min(missing)!r}")
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or is not a tasklib results file: {error}") from None
    if is_newer:
        raise ValueError(
            f"{path} has format version {data['version']}, newer than this tasklib's {FORMAT_VERSION}: upgrade tasklib"
        )
    return data


def _read_json(path: Path) -> Any:
    try:
        data = json.loads(path.read_bytes())
    except RecursionError:
        raise NestingError.from_input_name("its JSON", MAX_RESULTS_DEPTH) from None
    check_depth("its JSON", data, MAX_RESULTS_DEPTH)
    return data
