import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tasklib_similarity import StateFileError, load_state, save_state

STATE = {"q": np.arange(12.0).reshape(3, 4) / 7, "visits": np.arange(2000), "task": {"id": "é"}}
NUMERIC_DTYPES = st.sampled_from([np.bool_, np.int8, np.uint64, np.int64, np.float32, np.float64])


LOAD_SCRIPT = """
import pathlib, resource, sys
from tasklib_similarity import StateFileError, load_state
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        load_state(path)
    except StateFileError as error:
        print(path.name, error)"""


def write_archive(path, member, version=1):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("tasklib.json", json.dumps({"version": version, "arrays": {"q": "<f8"}, "data": {}}))
        archive.writestr("q.npy", member)
    return path


@given(arrays.arrays(NUMERIC_DTYPES, st.sampled_from([(), (0, 4), (3,), (600, 2)])))
def test_round_trip_preserves_values_and_dtypes(tmp_path_factory, array):
    path = tmp_path_factory.getbasetemp() / "round-trip"
    save_state({"array": array.T, "data": [1, None, "x"]}, path)
    state = load_state(path)
    np.testing.assert_array_equal(state["array"], array.T, strict=True)
    assert state["data"] == [1, None, "x"]


@settings(max_examples=400)
@given(st.data())
def test_corrupted_file_raises_or_loads_unchanged(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "damaged"
    save_state(STATE, path)
    contents = bytearray(path.read_bytes())
    offset = data.draw(st.integers(0, 400) | st.integers(len(contents) - 300, len(contents) - 1))
    contents[offset : offset + data.draw(st.sampled_from([1, 4, 10**6]))] = data.draw(st.binary(max_size=4))
    path.write_bytes(contents)
    try:
        np.testing.assert_equal(load_state(path), STATE)
    except StateFileError as error:
        message = str(error)
        assert str(path) in message


class FileCreatingObject:
    """Creates the file `path` if it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_save_state_rejects_object_array(tmp_path):
    with pytest.raises(TypeError, match="cannot store 'q'"):
        save_state({"q": np.array([FileCreatingObject(tmp_path / "marker")])}, tmp_path / "state")


def test_load_state_does_not_unpickle(tmp_path):
    np.save(buffer := io.BytesIO(), np.array([FileCreatingObject(tmp_path / "marker")]))
    with pytest.raises(StateFileError, match="non-numeric dtype"):
        load_state(write_archive(tmp_path / "state", buffer.getvalue()))
    assert not (tmp_path / "marker").exists()


@pytest.fixture(scope="module")
def load_errors(tmp_path_factory):
    """By file name, the errors of loading invalid files in a process with a memory limit of 1 GiB."""
    directory, header = tmp_path_factory.mktemp("invalid"), io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**11,)})
    write_archive(directory / "false-shape", header.getvalue())
    write_archive(directory / "newer-version", b"", version=2)
    with zipfile.ZipFile(write_archive(directory / "compressed", b""), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("r.npy", bytes(10**7))
    with (directory / "oversized").open("wb") as file:
        file.truncate(2**35)
    output = subprocess.check_output([sys.executable, "-c", LOAD_SCRIPT, directory], text=True, timeout=60)
    return dict(line.split(" ", 1) for line in output.splitlines())


@pytest.mark.parametrize(
    ("file_name", "expected_cause"),
    [
        ("false-shape", "damaged"),
        ("newer-version", "upgrade tasklib"),
        ("compressed", "more than its size"),
        ("oversized", "16 GiB"),
    ],
)
def test_invalid_file_is_rejected_within_memory_limit(load_errors, file_name, expected_cause):
    assert expected_cause in load_errors[file_name]


def test_failed_write_leaves_existing_file_unchanged(tmp_path):
    save_state(STATE, tmp_path / "state")
    script = """
import resource, sys, numpy, tasklib_similarity
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
tasklib_similarity.save_state({"q": numpy.linspace(0, 1, 10**5)}, sys.argv[1])"""
    process = subprocess.run([sys.executable, "-c", script, tmp_path / "state"], capture_output=True, text=True)
    assert "OSError" in process.stderr
    np.testing.assert_equal(load_state(tmp_path / "state"), STATE)
    assert [path.name for path in tmp_path.iterdir()] == ["state"]
