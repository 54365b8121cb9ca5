import numpy as np
import pytest

from tasklib_similarity import TaskLibrary


def build_state(value):
    return {"q": np.full((5, 2), float(value))}


@pytest.mark.parametrize(
    "name", ["../out", "/tmp/out", "..", "a\\b", "<script>x</script>", "=1+1", "%2F", "é\0", ".lock"]
)
def test_entry_file_stays_inside_the_directory(tmp_path, name):
    library = TaskLibrary(tmp_path / "library")
    library.add(name, build_state(1))
    assert list(library) == [name]
    assert {path.parent for path in tmp_path.rglob("*") if path.is_file()} == {library.path}


@pytest.mark.parametrize("character", ["a", "/", "я", "迷", "🙂", "👩‍👩‍👧‍👦"])
def test_long_name_supports_every_operation(tmp_path, character):
    first, second = character * 99 + "1", character * 99 + "2"
    library = TaskLibrary(tmp_path / "library")
    library.add(first, build_state(1))
    library.add(second, build_state(0))
    library.replace(second, build_state(3))
    with pytest.raises(ValueError, match="already has"):
        library.add(first, build_state(2))
    assert TaskLibrary(library.path).rank(build_state(3), "q") == [(second, 0), (first, 4)]
    assert library[first].keys() == {"q"}
    assert library.prune(2, into=tmp_path / "copy") == list(TaskLibrary(tmp_path / "copy")) == [first, second]
    library.remove(first)
    assert (first in library, list(library)) == (False, [second])


def test_damaged_entry_with_hashed_name_can_be_removed(tmp_path):
    library = TaskLibrary(tmp_path)
    library.add("迷" * 100, build_state(1))
    (path,) = tmp_path.glob("*.npz")
    path.write_bytes(path.read_bytes()[:100])
    assert list(library.damaged()) == [path.stem]
    library.remove(path.stem)
    assert not library


def test_name_over_length_limit_is_rejected(tmp_path):
    library = TaskLibrary(tmp_path)
    assert "a" * 1001 not in library
    with pytest.raises(ValueError, match="1 to 1000 characters"):
        library.add("a" * 1001, build_state(1))
