import os
import subprocess
import sys

import filelock
import pytest

from tasklib_envs.files import write_atomically

WRITER_SCRIPT = """
import sys
from tasklib_envs.files import write_atomically
with write_atomically(sys.argv[1]) as file:
    print(flush=True)
    sys.stdin.read()"""
FOREIGN_NAME = f".{'0' * 32}.partial"


def write_file(path):
    with write_atomically(path) as file:
        file.write(b"data")


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_partial_file_is_removed_only_after_its_process_is_killed(tmp_path):
    command = [sys.executable, "-c", WRITER_SCRIPT, tmp_path / "other"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        write_file(tmp_path / "state")
        names_while_alive = list_names(tmp_path)
        writer.kill()
    write_file(tmp_path / "state")
    assert (len(names_while_alive), list_names(tmp_path)) == (2, ["state"])


def test_overlapping_writes_in_one_process_both_complete(tmp_path):
    with write_atomically(tmp_path / "outer"):
        write_file(tmp_path / "inner")
    assert list_names(tmp_path) == ["inner", "outer"]


def test_write_completes_if_its_file_is_removed_before_it_is_locked(tmp_path, monkeypatch):
    pending_paths, lock_descriptor = [tmp_path / "inner"], filelock.lock_descriptor

    def lock_after_another_write(descriptor, **options):
        if pending_paths:
            write_file(pending_paths.pop())
        return lock_descriptor(descriptor, **options)

    monkeypatch.setattr(filelock, "lock_descriptor", lock_after_another_write)
    write_file(tmp_path / "outer")
    assert list_names(tmp_path) == ["inner", "outer"]


@pytest.mark.parametrize(
    ("name", "is_old", "is_kept"),
    [
        (FOREIGN_NAME, True, False),
        (FOREIGN_NAME, False, True),
        (".notes.partial", True, True),
        ("a.partial", True, True),
    ],
)
def test_unlocked_file_is_removed_by_name_and_age(tmp_path, name, is_old, is_kept):
    (tmp_path / name).touch()
    if is_old:
        os.utime(tmp_path / name, (0, 0))
    write_file(tmp_path / "state")
    assert (tmp_path / name).exists() == is_kept


def test_large_directory_is_scanned_at_intervals(tmp_path, monkeypatch):
    for index in range(640):
        (tmp_path / str(index)).touch()
    scanned_directories, list_directory = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: scanned_directories.append(path) or list_directory(path))
    for _ in range(20):
        write_file(tmp_path / "state")
    assert len(scanned_directories) == 2  # 64 entries for each write
