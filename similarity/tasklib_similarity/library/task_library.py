"""A directory of state dicts, with ranking, clustering and pruning."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tasklib_envs import Task, validators
from tasklib_envs.files import PathLike
from tasklib_similarity.clustering import Clustering, cluster
from tasklib_similarity.coverage.selection import select_with_swaps
from tasklib_similarity.coverage.tables import build_coverage_table
from tasklib_similarity.data.spaces import StateSpace, read_state_space
from tasklib_similarity.data.state_dicts import MODEL_KEYS, PartialStateDict, StateDict, load_full_state
from tasklib_similarity.data.storage import StateFileError
from tasklib_similarity.data.task_map import DEFAULT_TASK_MAP, TaskMap, as_task_map
from tasklib_similarity.exceptions import NoEvidenceWarning, warn_skipped_entry
from tasklib_similarity.library.entry_files import (
    delete_entry,
    lock_directory,
    read_entry,
    read_entry_versions,
    write_entry,
)
from tasklib_similarity.library.file_names import MAX_NAME_LENGTH, list_entry_names, resolve_entry_path
from tasklib_similarity.library.pruning import discard_entries, restore_entries
from tasklib_similarity.measures.registry import MeasureLike, as_measure, distances


class TaskLibrary(Mapping[str, StateDict]):
    """A mapping from names to state dicts, which are stored one to a file and loaded on demand.

    Files are written atomically and there is no index file, so any number of processes may share a library.
    Names are percent-encoded into file names, so any text is a valid name and no file lies outside the directory.
    A name that is too long for a file name is hashed, and is stored inside the file.

    Args:
        path: the library's directory. The first write creates it.

    Attributes:
        path: the directory, as a `Path`.

    Raises:
        NotADirectoryError: `path` is a file.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        if self.path.exists() and not self.path.is_dir():
            raise NotADirectoryError(f"a library's path must be a directory, but {path} is a file")

    def __getitem__(self, name: str) -> dict[str, Any]:
        return self.load(name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and 0 < len(name) <= MAX_NAME_LENGTH and self.get_entry_path(name).exists()

    def __iter__(self) -> Iterator[str]:
        return iter(self.names())

    def __len__(self) -> int:
        return len(self.names())

    def __repr__(self) -> str:
        return f"TaskLibrary({str(self.path)!r})"

    def add(self, name: str, state: StateDict, task: Task | Mapping[str, Any] | None = None) -> None:
        """Store a new entry.

        Args:
            name: any text of 1 to 1,000 characters.
            state: the state dict.
            task: a description to store as "task". The state dicts of tasklib's agents already have one.

        Raises:
            TypeError: `name` is not a string, or `state` is not a mapping of arrays and JSON data.
            ValueError: `name` is in use or has an invalid length, or a table of `state` is missing or invalid.
        """
        write_entry(self.path, name, state, task, overwrite=False)

    def replace(self, name: str, state: StateDict, task: Task | Mapping[str, Any] | None = None) -> None:
        """Store an entry, and overwrite any entry of the same name.

        Args:
            name: any text of 1 to 1,000 characters.
            state: the state dict.
            task: a description to store as "task".

        Raises:
            TypeError: `name` is not a string, or `state` is not a mapping of arrays and JSON data.
            ValueError: `name` has an invalid length, or a table of `state` is missing or invalid.
        """
        write_entry(self.path, name, state, task, overwrite=True)

    def remove(self, name: str) -> None:
        """Delete an entry.

        Args:
            name: the entry's name.

        Raises:
            KeyError: there is no such entry.
        """
        delete_entry(self.path, name)

    def names(self) -> list[str]:
        """List the entries.

        Returns:
            Their names, sorted.
        """
        return list_entry_names(self.path)

    def get_entry_path(self, name: str) -> Path:
        """Return the path of an entry's file.

        Args:
            name: the entry's name.

        Returns:
            The path, whether or not the entry exists.

        Raises:
            TypeError: `name` is not a string.
            ValueError: `name` does not have 1 to 1,000 characters.
        """
        return resolve_entry_path(self.path, name)

    def load(self, name: str, keys: Collection[str] | None = None) -> dict[str, Any]:
        """Load an entry.

        Args:
            name: the entry's name.
            keys: the arrays to load, or None for all. JSON data, such as "task" and "steps", are always loaded.

        Returns:
            The state dict.

        Raises:
            KeyError: there is no such entry.
            StateFileError: the entry's file is damaged.
        """
        return read_entry(self.path, name, keys)

    def load_lazily(
        self,
        name: str,
        keys: Collection[str] | None,
        target: StateSpace | None = None,
        mapping: TaskMap = DEFAULT_TASK_MAP,
    ) -> StateDict:
        """Load some arrays of an entry now, and the others when a `TaskData` view first needs them.

        Args:
            name: the entry's name.
            keys: the arrays to load now, or None for all.
            target: the space to which the entry will be mapped, if any.
            mapping: from the states and actions of `target` to the entry's.

        Returns:
            The state dict, in the entry's own states and actions.

        Raises:
            KeyError: there is no such entry.
            ValueError: the entry's file is damaged, or `mapping` does not apply to `target` and the entry.
        """
        state: StateDict = self.load(name, keys)
        space = read_state_space(state)
        is_mapped = not mapping.is_identity(target or space, space)
        if keys is not None:
            loaded = {**state, **self.load(name, ["features"])} if is_mapped and "features" not in keys else state
            state = PartialStateDict(loaded, lambda: self._load_full_entry(name, fallback=loaded))
        if target is not None and is_mapped:
            mapping.check_spaces(target, read_state_space(state))
        return state

    def entries(
        self, keys: Collection[str] | None = None, like: StateDict | None = None, mapping: TaskMap | None = None
    ) -> Iterator[tuple[str, StateDict]]:
        """Load the entries one at a time, and skip unusable ones with a `SkippedEntryWarning`.

        Args:
            keys: the arrays to load at once, or None for all.
            like: a target's state dict. Entries that cannot be mapped to its space are skipped, like damaged ones.
            mapping: from the states and actions of `like` to the entries'.

        Yields:
            `(name, state_dict)` pairs, sorted by name.
        """
        target, mapping = None if like is None else read_state_space(load_full_state(like)), as_task_map(mapping)
        for name in self.names():
            try:
                entry = self.load_lazily(name, keys, target, mapping)
            except KeyError:
                continue  # another process has removed the entry
            except (ValueError, OSError) as error:
                warn_skipped_entry(name, error)
            else:
                yield name, entry

    def damaged(self) -> dict[str, str]:
        """Read every entry in full, to find the damaged ones.

        Returns:
            The error message of each unreadable entry, by name.
        """
        messages = {}
        for name in self.names():
            try:
                self.load(name)
            except KeyError:
                continue  # another process has removed the entry
            except (StateFileError, OSError) as error:
                messages[name] = str(error)
        return messages

    def rank(
        self,
        target_state: StateDict,
        measure: MeasureLike = "forecast",
        *,
        mapping: TaskMap | None = None,
        **options: Any,
    ) -> list[tuple[str, float]]:
        """Sort the entries by their distance from a target.

        Args:
            target_state: the target's state dict.
            measure: a key of `MEASURES`, a `Measure`, or a function of two state dicts.
            mapping: from the target's states and actions to the entries'.
            **options: passed to the measure.

        Returns:
            `(name, distance)` pairs, nearest first. Distances are NaN, with a `NoEvidenceWarning`, if the measure has
            insufficient data. An unusable entry is omitted, with a `SkippedEntryWarning`.

        Raises:
            ValueError: `measure` is unknown, or the library has entries but none is usable.
        """
        if not self.path.exists():
            warnings.warn(f"there is no library at {self.path} yet", NoEvidenceWarning, stacklevel=2)
        names: list[str] = []

        def iterate_sources() -> Iterator[StateDict]:
            resolved_measure = as_measure(measure)
            reference_state = None if resolved_measure.any_space and mapping is None else target_state
            for name, state in self.entries(resolved_measure.keys, reference_state, mapping):
                names.append(name)
                yield state

        values = distances(target_state, iterate_sources(), measure, mapping=mapping, **options)
        if not names and (all_names := self.names()):
            # Every entry was skipped. Raise the error of the first.
            distances(target_state, {all_names[0]: self.load(all_names[0])}, measure, mapping=mapping, **options)
        return [(names[index], float(values[index])) for index in np.argsort(values, kind="stable")]

    def cluster(self, measure: MeasureLike = "q", **options: Any) -> Clustering:
        """Cluster the readable entries hierarchically.

        Args:
            measure: a key of `MEASURES`, a `Measure`, or a function of two state dicts.
            **options: passed to `tasklib_similarity.cluster`.

        Returns:
            The clustering.

        Raises:
            ValueError: `measure` is unknown, or does not apply to the entries.
        """
        return cluster(dict(self.entries(as_measure(measure).keys)), measure, **options)

    def prune(
        self,
        keep: int,
        measure: MeasureLike | None = None,
        *,
        into: PathLike | None = None,
        delete: bool = False,
        **options: Any,
    ) -> list[str]:
        """Keep the entries that best cover all the library's tasks.

        The other entries move to a numbered directory under `pruned`, from which `restore` moves them back. Damaged
        entries are not moved.

        Other threads and processes may write to the library while the entries are scored. If a scored entry is
        replaced or removed meanwhile, the library is scored again under the lock.

        Args:
            keep: the number of entries to keep.
            measure: scores a source by its distance from a task. By default, the score is the discounted value of the
                source's policy in the task's learned model, averaged over all states.
            into: a directory to copy the selected entries to. The library is then unchanged.
            delete: whether to delete the other entries permanently.
            **options: passed to the measure.

        Returns:
            The sorted names of the selected entries.

        Raises:
            ValueError: `keep` is not between 1 and the number of readable entries, `into` is combined with `delete`,
                or `into` already has an entry with a selected name.
        """
        if delete and into is not None:
            raise ValueError(
                f"delete=True cannot be combined with into={str(into)!r}, which leaves the library unchanged"
            )
        keep = validators.check_integer("keep", keep, 1)
        versions = read_entry_versions(self.path)
        selected, discarded = self._select_entries(keep, measure, options)
        if into is not None:
            self._copy_entries(selected, TaskLibrary(into))
        elif discarded:
            with lock_directory(self.path):
                unchanged = dict(versions.items() & read_entry_versions(self.path).items())
                if not unchanged.keys() >= {*selected, *discarded}:
                    selected, discarded = self._select_entries(keep, measure, options)
                discard_entries(self.path, discarded, delete=delete)
        return selected

    def restore(self) -> list[str]:
        """Move the pruned entries back into the library. An entry whose name is in use stays under `pruned`.

        Returns:
            The sorted names of the restored entries.
        """
        return restore_entries(self.path)

    def _select_entries(
        self, keep: int, measure: MeasureLike | None, options: Mapping[str, Any]
    ) -> tuple[list[str], list[str]]:
        """Split the names of the readable entries into the `keep` with the best coverage, and the others."""
        entries = dict(self.entries(MODEL_KEYS if measure is None else as_measure(measure).keys))
        names = list(entries)
        if keep > len(names):
            raise ValueError(f"cannot keep {keep} entries: {self.path} has only {len(names)} that can be read")
        if keep == len(names):
            return names, []
        scores = build_coverage_table(list(entries.values()), measure, **options)
        selected = {names[index] for index in select_with_swaps(scores, keep)}
        return sorted(selected), sorted(entries.keys() - selected)

    def _copy_entries(self, names: Collection[str], destination: TaskLibrary) -> None:
        if conflicts := [name for name in names if name in destination]:
            raise ValueError(f"{destination.path} already has an entry {conflicts[0]!r}: choose a new directory")
        for name in names:
            destination.add(name, self[name])

    def _load_full_entry(self, name: str, fallback: StateDict) -> StateDict:
        """Return the entry, or `fallback` if its file has since been removed, damaged or given another state space."""
        try:
            entry = self.load_lazily(name, None)
            if not read_state_space(entry).equals(read_state_space(fallback)):
                raise ValueError("it was replaced by an entry of another state space while it was being read")
        except KeyError:
            return fallback
        except (ValueError, OSError) as error:
            warn_skipped_entry(name, error)
            return fallback
        return entry
