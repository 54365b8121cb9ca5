"""Sets of input files, identified by checksum, that jobs can read on any machine."""

import hashlib
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

CHECKSUM_LENGTH = 24  # hexadecimal digits
UPLOAD_DIRECTORY_VARIABLE = "TASKLIB_COPIES"  # On a Dask worker, it names the directory of the uploaded file sets.


@dataclass(frozen=True)
class FileSet:
    """The relative paths of some files under `root`, and the checksum of their names and contents."""

    root: Path
    files: tuple[str, ...]
    checksum: str

    @classmethod
    def from_files(cls, root: Path, files: Iterable[Path]) -> FileSet:
        names, digest = sorted(file.relative_to(root).as_posix() for file in files), hashlib.sha256()
        for name in names:
            with (root / name).open("rb") as file:
                digest.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
        return cls(root.resolve(), tuple(names), digest.hexdigest()[:CHECKSUM_LENGTH])

    @classmethod
    def from_library(cls, directory: Path) -> FileSet:
        return cls.from_files(directory, directory.glob("*.npz"))

    @classmethod
    def from_copies(cls, files: Iterable[Path], directory: Path) -> FileSet:
        """Copy `files` into the new `directory`, so that edits to the originals cannot invalidate the checksum."""
        directory.mkdir()
        return cls.from_files(directory, [shutil.copyfile(file, directory / file.name) for file in files])

    @property
    def local_directory(self) -> Path:
        """The directory that holds the files on this machine."""
        return (
            Path(os.environ[UPLOAD_DIRECTORY_VARIABLE], self.checksum)
            if UPLOAD_DIRECTORY_VARIABLE in os.environ
            else self.root
        )
