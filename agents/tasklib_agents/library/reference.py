"""The record of its library that a saved agent stores, and the validation of that record on loading."""

import hashlib
import zipfile
from collections.abc import Iterable, Mapping
from typing import Any

from tasklib_similarity import TaskLibrary
from tasklib_similarity.data.state_dicts import StateDict

_MAX_LISTED_ENTRIES = 5


class LibraryReference:
    """A library's directory, and the checksum of each entry that an agent uses, as of when the agent read it."""

    def __init__(self, library: Mapping[str, StateDict]) -> None:
        self._library, self._was_empty = library, not library
        self._directory = str(library.path.resolve()) if isinstance(library, TaskLibrary) else None
        self._checksums: dict[str, str | None] = {}

    def record_entries(self, names: Iterable[str]) -> None:
        """Record the current contents of the entries `names`, in place of all earlier records."""
        self._checksums = {name: _compute_checksum(self._library, name) for name in names}

    def describe(self, names: Iterable[str]) -> dict[str, Any]:
        """Return JSON data for `reopen_library`. Any of `names` that is not recorded gets its current checksum."""
        unrecorded_names = [name for name in names if name not in self._checksums and name in self._library]
        checksums = self._checksums | {name: _compute_checksum(self._library, name) for name in unrecorded_names}
        return {"folder": self._directory, "is_empty": self._was_empty and not checksums, "checksums": checksums}


def reopen_library(description: Mapping[str, Any], used_names: Iterable[str]) -> Mapping[str, StateDict]:
    """Open the library of a saved agent, and check that it still has the entries that the agent used.

    Args:
        description: the result of `LibraryReference.describe`.
        used_names: the entries that must be present if `description` has no checksums.

    Raises:
        FileNotFoundError: the library's directory no longer exists.
        ValueError: the library was not a directory, or an entry is missing, changed or damaged.
    """
    directory = description["folder"]
    if description.get("is_empty"):
        return {} if directory is None else TaskLibrary(directory)
    if directory is None:
        raise ValueError("the agent's library was not a directory: pass it again as library=")
    library = TaskLibrary(directory)
    if not library.path.exists():
        raise FileNotFoundError(
            f"the agent's library {directory} has been moved or deleted: "
            "pass its new path as library=, or library={} to continue with no sources"
        )
    names = list(description.get("checksums", used_names))
    problems = find_changed_entries(library, description, names) or _find_damaged_entries(library, names)
    if problems or not library:
        descriptions = [f"entry {name!r} is {problem}" for name, problem in problems.items()][:_MAX_LISTED_ENTRIES]
        cause = ", ".join(descriptions) or "it is empty"
        raise ValueError(
            f"the library {directory} is not the one that the agent was saved with: {cause}. "
            "Pass the original as library=, or pass this path as library= to continue with its current entries"
        )
    return library


def require_repeated_arguments(description: Mapping[str, Any], arguments: Mapping[str, Any]) -> None:
    """Raise a `ValueError` if the saved agent had an argument that cannot be stored, and `arguments` lacks it."""
    for name in ("mapping", "prior", "planner"):
        if description.get(f"has_{name}") and name not in arguments:
            raise ValueError(f"the agent was saved with a {name}: pass it again as {name}=, or pass {name}=None")


def find_changed_entries(
    library: Mapping[str, StateDict], description: Mapping[str, Any], names: Iterable[str]
) -> dict[str, str]:
    """Return "missing" or "changed" for each of `names` that is not in `library` as `description` records it."""
    problems = {}
    for name in names:
        expected = description.get("checksums", {}).get(name)
        if name not in library:
            problems[name] = "missing"
        elif expected is not None and _compute_checksum(library, name) not in (None, expected):
            problems[name] = "changed"
    return problems


def _find_damaged_entries(library: TaskLibrary, names: Iterable[str]) -> dict[str, str]:
    problems = {}
    for name in names:
        try:
            library.load(name)
        except (ValueError, OSError) as error:
            problems[name] = f"unreadable ({error})"
    return problems


def _compute_checksum(library: Mapping[str, StateDict], name: str) -> str | None:
    """Hash the CRCs in the entry's zip directory, so that no array is read. None if there is no such directory."""
    if not isinstance(library, TaskLibrary):
        return None
    try:
        with zipfile.ZipFile(library.get_entry_path(name)) as archive:
            members = sorted((member.filename, member.file_size, member.CRC) for member in archive.infolist())
    except OSError, ValueError, NotImplementedError, zipfile.BadZipFile:
        return None
    return hashlib.sha256(repr(members).encode()).hexdigest()
