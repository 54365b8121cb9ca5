"""Jobs and their cache keys."""

import hashlib
import json
import sys
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import cloudpickle
import numpy as np

from tasklib_benchmarks.execution.file_sets import CHECKSUM_LENGTH, FileSet
from tasklib_benchmarks.execution.fingerprint import Fingerprint
from tasklib_benchmarks.execution.loaded_code import SourceFile, import_from_source, list_loaded_files
from tasklib_benchmarks.execution.module_discovery import TASKLIB_PACKAGES, find_uninstalled_packages

if TYPE_CHECKING:
    from tasklib_similarity.data.state_dicts import StateDict

type Postprocessor = Callable[[StateDict, list[SourceFile]], object]


class Job:
    """A function call that returns a mapping of arrays and JSON data.

    A cached result is valid while the key, and the user's source files that the job loaded, are unchanged.

    Args:
        function: the function to call in a worker.
        **arguments: its keyword arguments.

    Attributes:
        key: a hash of the function, the arguments, the contents of their files, and tasklib's source.
        file_sets: the `FileSet`s among the arguments.
        user_code: the user's packages and scripts among the arguments.
    """

    def __init__(self, function: Callable[..., object], /, **arguments: object) -> None:
        self._call = partial(function, **arguments)
        self._warm_up: Callable[[], None] | None = None
        self._postprocess: Postprocessor | None = None
        fingerprint = Fingerprint([_hash_installation(), self._call])
        self.key = fingerprint.checksum[:CHECKSUM_LENGTH]
        self.file_sets, self._packages = fingerprint.file_sets, fingerprint.packages
        self._scripts = [
            file_set.root / name for file_set in self.file_sets for name in file_set.files if name.endswith(".py")
        ]
        self.user_code = tuple(sorted([*self._packages, *map(str, self._scripts)]))

    def with_warm_up(self, warm_up: Callable[[], None]) -> Job:
        """Return a copy of this job that first calls `warm_up` in the same process, outside the timeout."""
        job = copy(self)
        job._warm_up = warm_up
        return job

    def with_postprocessing(self, postprocess: Postprocessor) -> Job:
        """Return a copy of this job whose result is `postprocess(result, loaded_files)`, computed in the worker."""
        job = copy(self)
        job._postprocess = postprocess
        return job

    def list_packages_to_upload(self) -> list[FileSet]:
        """Return the user's source files that a remote worker may need, in addition to `file_sets`."""
        scripts = list(self._scripts)
        main_file = Path(getattr(sys.modules["__main__"], "__file__", ""))
        if "__main__" in self._packages and main_file.is_file():
            scripts.append(main_file)
        return find_uninstalled_packages(self._packages - {"__main__"}, scripts)

    def serialize(self, uploaded_packages: Sequence[FileSet] = ()) -> bytes:
        """Return the job as a pickled `_TrackedCall`."""
        functions = cloudpickle.dumps((self._warm_up, self._call, self._postprocess))
        tracked_call = _TrackedCall(functions, self._packages, self.file_sets, uploaded_packages, Path.cwd())
        return bytes(cloudpickle.dumps(tracked_call))


@dataclass(frozen=True)
class _TrackedCall:
    """A job in its worker. `functions` is unpickled lazily, so that the imports that this triggers are tracked."""

    functions: bytes
    packages: set[str]
    file_sets: set[FileSet]
    uploaded_packages: Sequence[FileSet]
    client_directory: Path

    def warm_up(self) -> None:
        # Uploads go last, since the machine's own copy may include data files or compiled extensions.
        sys.path += [
            str(package.local_directory)
            for package in self.uploaded_packages
            if str(package.local_directory) not in sys.path
        ]
        with import_from_source():
            warm_up, _, _ = cloudpickle.loads(self.functions)
            if warm_up is not None:
                warm_up()

    def run(self) -> tuple[object, list[SourceFile]]:
        """Return the job's result, and the user's source files that it loaded."""
        with import_from_source():
            _, call, postprocess = cloudpickle.loads(self.functions)
            value = call()
        code = self._list_loaded_code()
        return (value if postprocess is None else postprocess(value, code)), code

    def _list_loaded_code(self) -> list[SourceFile]:
        hashed_paths = {file_set.local_directory / name for file_set in self.file_sets for name in file_set.files}
        code = []
        for file in sorted(list_loaded_files(self.packages - {"__main__"}), key=lambda file: file.path):
            path = Path(file.path)
            # Two agents' directories may each have a helper.py, so the module name is ambiguous.
            module = None if path in hashed_paths else file.module
            client_path = _to_client_path(path, [*self.file_sets, *self.uploaded_packages], self.client_directory)
            code.append(SourceFile(module, str(client_path), file.checksum))
        return code


def _to_client_path(path: Path, file_sets: Sequence[FileSet], client_directory: Path) -> Path:
    """Return the client's path of a worker's file, relative if possible, so that a moved project keeps its cache."""
    for file_set in file_sets:
        if path.is_relative_to(file_set.local_directory):
            path = file_set.root / path.relative_to(file_set.local_directory)
            break
    return path.relative_to(client_directory) if path.is_relative_to(client_directory) else path


def spawn_seed(root_seed: int, *spawn_key: int) -> int:
    """Derive an independent 31-bit seed from `root_seed` for each `spawn_key`."""
    return int(np.random.SeedSequence(root_seed, spawn_key=spawn_key).generate_state(1)[0] >> 1)


def get_versions() -> dict[str, str]:
    names = ["tasklib-rl", "gymnasium", "numpy", "numba", "scipy", "scikit-learn"]
    if find_spec("stable_baselines3"):
        names += ["stable-baselines3", "torch"]
    return {"python": sys.version.split()[0], **{name: version(name) for name in names}}


@cache
def _hash_installation() -> str:
    digest = hashlib.sha256(json.dumps(get_versions()).encode())
    for package in TASKLIB_PACKAGES:
        for file in sorted(Path(str(getattr(find_spec(package), "origin", ""))).parent.rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()
