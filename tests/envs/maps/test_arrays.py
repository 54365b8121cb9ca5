import io
import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import tasklib_envs
from tasklib_envs import read_map

ROWS = ["S..#.", ".#.H.", "...#G"]
EXPECTED_LAYOUT = tasklib_envs.Layout(
    np.array([[c == "#" for c in row] for row in ROWS]), ((4, 2),), ((3, 1),), ((0, 0),)
)
fuzz_settings = settings(max_examples=80)
SCALARS = st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | st.text(max_size=3)
NESTED = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=1), inner))
SMALL_SHAPES = npst.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)


@pytest.fixture
def save_and_read(tmp_path):
    def save_and_read_array(array, legend=None):
        np.save(tmp_path / "map.npy", array)
        return tasklib_envs.read_map(tmp_path / "map.npy", legend)

    return save_and_read_array


def build_layout(rows):
    def find_cells(symbol):
        return [(x, y) for y, row in enumerate(rows) for x, cell in enumerate(row) if cell == symbol]

    return tasklib_envs.Layout(
        np.array([[cell == "#" for cell in row] for row in rows]), find_cells("G"), find_cells("H"), find_cells("S")
    )


@pytest.fixture(scope="module")
def map_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("maps")


@pytest.mark.parametrize("dtype", [bool, np.uint8, ">i4", float])
def test_npy_numbers_are_read_as_walls(save_and_read, dtype):
    walls = EXPECTED_LAYOUT.walls
    assert save_and_read(np.asfortranarray(walls.astype(dtype))) == tasklib_envs.Layout(walls)


@pytest.mark.parametrize("array", [np.array(ROWS), np.array([list(row) for row in ROWS], "S1")])
def test_npy_strings_are_read_as_symbols(save_and_read, array):
    assert save_and_read(array) == EXPECTED_LAYOUT


def test_npy_numbers_follow_legend(save_and_read):
    assert save_and_read(np.array([[2, 255, 3]]), {2: "start", 3: "goal", 255: "wall"}) == build_layout(["S#G"])


def test_npy_array_of_max_size_is_read(save_and_read):
    assert save_and_read(np.zeros((2048, 2048))).width == 2048


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[0, 2]]), r"cell \(1, 0\) is 2"),
        (np.zeros((2, 2, 2)), "two dimensions"),
        (np.zeros((1, 2049)), "2048"),
        (np.zeros((2, 2), complex), "real numbers"),
    ],
)
def test_npy_array_with_invalid_content_is_rejected(save_and_read, array, message):
    with pytest.raises(ValueError, match=message):
        save_and_read(array)


def test_npy_object_array_is_rejected(save_and_read):
    with pytest.raises(ValueError, match="Python objects"):
        save_and_read(np.array([[0, "g"]], object))


def test_npy_file_truncated_at_any_length_is_rejected(tmp_path):
    np.save(tmp_path / "complete.npy", EXPECTED_LAYOUT.walls)
    content = (tmp_path / "complete.npy").read_bytes()
    for length in range(len(content)):
        (tmp_path / "truncated.npy").write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"not a complete \.npy array"):
            tasklib_envs.read_map(tmp_path / "truncated.npy")


@pytest.mark.filterwarnings("error")
@fuzz_settings
@given(NESTED)
def test_arbitrary_json_is_read_or_raises_value_error(map_directory, rows):
    (map_directory / "any.json").write_text(json.dumps(rows))
    with suppress(ValueError):
        assert read_map(map_directory / "any.json").walls.size > 0


@pytest.mark.filterwarnings("error")
@fuzz_settings
@given(npst.arrays(npst.scalar_dtypes() | npst.byte_string_dtypes() | npst.unicode_string_dtypes(), SMALL_SHAPES))
def test_arbitrary_npy_array_is_read_or_raises_value_error(map_directory, array):
    np.save(map_directory / "any.npy", array)
    with suppress(ValueError):
        assert read_map(map_directory / "any.npy", legend={1e10: "goal"}).walls.size > 0


@pytest.mark.filterwarnings("ignore")  # NumPy warns about some headers before it rejects them
@fuzz_settings
@given(st.integers(0, 131), st.binary(max_size=3) | st.text("0123456789-(),'[]{}SUVO", max_size=3).map(str.encode))
def test_corrupted_npy_file_is_read_or_raises_value_error(map_directory, position, corrupt_bytes):
    np.save(buffer := io.BytesIO(), np.eye(2, dtype=np.uint8))
    content = buffer.getvalue()
    (map_directory / "damaged.npy").write_bytes(
        content[:position] + corrupt_bytes + content[position + max(len(corrupt_bytes), 1) :]
    )
    with suppress(ValueError):
        assert read_map(map_directory / "damaged.npy").walls.size <= 4
