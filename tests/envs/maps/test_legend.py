import json
from contextlib import suppress
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import tasklib_envs
from tasklib_envs import as_layout, read_map

ROWS = ["S..#.", ".#.H.", "...#G"]
EXPECTED_LAYOUT = tasklib_envs.Layout(
    np.array([[c == "#" for c in row] for row in ROWS]), ((4, 2),), ((3, 1),), ((0, 0),)
)
fuzz_settings = settings(max_examples=80)
SYMBOL_BY_KIND = {"wall": "#", "floor": ".", "start": "S", "goal": "G", "hole": "H"}
GRIDS = npst.arrays(int, npst.array_shapes(min_dims=2, max_dims=2, min_side=2), elements=st.integers(0, 4))
KINDS = st.sampled_from(list(SYMBOL_BY_KIND))
SCALARS = st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | st.text(max_size=3)
NESTED = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=1), inner))


def sample_five_distinct(symbols):
    return st.lists(symbols, min_size=5, max_size=5, unique=True)


def build_expected_layout(grid):
    return as_layout(["".join(row) for row in np.array(list(SYMBOL_BY_KIND.values()))[grid]])


@pytest.fixture(scope="module")
def map_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("maps")


@pytest.mark.parametrize(
    ("text", "legend"),
    [
        ("SOOXO\nOXOHO\nOOOXG", {"X": "wall", "O": "floor"}),
        ("My first maze\nS,o,o,x,o\no,x,o,H,o\no,o,o,x,G", {"X": "wall", "O": "floor"}),
        ("PQRXY\nZXQOQ\nQQQXE", dict.fromkeys("QRYZ", "floor") | {"P": "start", "X": "wall", "O": "hole", "E": "goal"}),
        ("Sgg|g\ng|gHg\nggg|G", {"g": "floor", "|": "wall"}),
        ("🙂  █ \n █ 🔥 \n   █🏁", {"🙂": "start", "█": "wall", "🔥": "hole", "🏁": "goal"}),
        ("2 1 1 0 1\n1 0 1 -1 1\n1 1 1 0 10.0", {0: "wall", 1: "floor", 2: "start", -1: "hole", "10": "goal"}),
        ("me,,,rock,\n,rock,,pit,\n,,,rock,exit", {"me": "start", "rock": "wall", "pit": "hole", "exit": "goal"}),
        ("c0010\n010H0\n0001g", {"c": "start"}),
    ],
)
def test_legend_declares_custom_symbols(tmp_path, text, legend):
    (tmp_path / "map").write_text(text, "utf-8")
    assert (
        tasklib_envs.read_map(tmp_path / "map", legend=legend)
        == tasklib_envs.as_layout(text, legend=legend)
        == EXPECTED_LAYOUT
    )
    for source in ({"layout": text}, {"map_file": tmp_path / "map"}):
        env = gym.make("tasklib/ComplexGrid-v0", legend=legend, goals=[(2, 2)], **source)
        assert env.unwrapped.layout == replace(EXPECTED_LAYOUT, goals=[(2, 2)])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"layout": "SXG", "legend": {"X": "lava"}}, "'lava': choose from wall, floor"),
        ({"layout": "SXG", "legend": {"wall": "X"}}, "not the reverse"),
        ({"layout": "S G", "legend": {" ": "wall"}}, "always floor"),
        ({"layout": EXPECTED_LAYOUT, "legend": {"X": "wall"}}, "no symbols"),
        ({"legend": {"X": "wall"}}, "needs layout or map_file"),
    ],
)
def test_inapplicable_legend_is_rejected(params, message):
    with pytest.raises(ValueError, match=message):
        gym.make("tasklib/SimpleGrid-v0", **params)


@pytest.mark.filterwarnings("error")
@fuzz_settings
@given(
    GRIDS, sample_five_distinct(st.characters(categories=["L", "N", "P", "S"])), st.sampled_from(["txt", "json", "npy"])
)
def test_legend_accepts_any_symbols(map_directory, grid, symbols, suffix):
    cells, file = np.array(symbols)[grid], map_directory / f"map.{suffix}"
    if suffix == "npy":
        np.save(file, cells)
    else:
        text = json.dumps(cells.tolist()) if suffix == "json" else "\n".join(map("".join, cells))
        file.write_text(text, encoding="utf-8")
    assert read_map(file, legend=dict(zip(symbols, SYMBOL_BY_KIND, strict=True))) == build_expected_layout(grid)


@pytest.mark.filterwarnings("error")
@given(st.sampled_from(["i1", "u1", ">i4", "i8", "f2", "f4", "f8"]), st.data())
def test_legend_accepts_any_numbers(map_directory, dtype, data):
    # Floats are compared at 15 significant digits, the precision of a spreadsheet.
    distinct_numbers = st.lists(
        npst.from_dtype(np.dtype(dtype)), min_size=5, max_size=5, unique_by=lambda x: f"{x + 0.0:.15g}"
    )
    row = np.array([data.draw(distinct_numbers)], dtype)
    legend = dict(zip(row[0].tolist(), SYMBOL_BY_KIND, strict=True))
    np.save(map_directory / "map.npy", row)
    (map_directory / "map.json").write_text(json.dumps(row.tolist()))
    np.savetxt(map_directory / "map.csv", row, delimiter=",", fmt="%d" if row.dtype.kind in "iu" else "%.18e")
    for suffix in ("npy", "json", "csv"):
        assert read_map(map_directory / f"map.{suffix}", legend) == as_layout(["#.SGH"])


@pytest.mark.filterwarnings("error")
def test_legend_matches_number_in_any_precision():
    assert as_layout(np.array([[-0.0, 0.1]], np.float32), legend={0.1: "Goal"}) == as_layout('[[-0.0, "G"]]')
    assert as_layout(np.eye(2, dtype=np.float16), legend={100_000: "goal"}) == as_layout(["#.", ".#"])


@pytest.mark.filterwarnings("error")
def test_legend_accepts_quotation_mark():
    assert as_layout('"".\n.".', legend={'"': "wall"}) == as_layout(["##.", ".#."])


@pytest.mark.filterwarnings("error")
def test_conflicting_legend_is_rejected():
    with pytest.raises(ValueError, match="'2' two meanings"):
        as_layout([[2, 0]], legend={2: "goal", "2.0": "wall"})


@pytest.mark.filterwarnings("error")
@fuzz_settings
@given(st.dictionaries(SCALARS | st.binary(max_size=2), KINDS | NESTED, max_size=3))
def test_arbitrary_legend_applies_or_raises_value_error(legend):
    with suppress(ValueError):
        assert as_layout(np.eye(2), legend).walls.shape == (2, 2)
