import contextlib
import json

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tasklib_envs

ROWS = ["S..#.", ".#.H.", "...#G"]
EXPECTED_LAYOUT = tasklib_envs.Layout(
    np.array([[c == "#" for c in row] for row in ROWS]), ((4, 2),), ((3, 1),), ((0, 0),)
)
MOVING_AI = "type octile\nheight 2\nwidth 4\nmap\n.GS@\nOTW.\n"


def format_table(separator, quote=""):
    return "\r\n".join(separator.join(quote + cell + quote for cell in row) for row in ROWS)


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(ROWS),
        "\ufeff" + "\r\n".join(ROWS) + "\r\n\r\n",
        "\r".join(ROWS),
        "\n\n".join(f"    {row.lower()}  \t" for row in ROWS),
        "My first maze\n" + "\n".join(ROWS),
        "a--w-\n-w-l-\n---wg",
        "SFF1F\n010*0\nFFF1G",
        format_table(","),
        format_table(";", '"'),
        format_table("\t"),
        format_table(" "),
        format_table(", "),
        format_table("  "),
        "Lab floor,,,,\r\n\r\n" + format_table(","),
        "Floor 2\n" + "\n".join(ROWS),
        "Room\n" + "\n".join(ROWS),
        "迷路\n" + "\n".join(ROWS),
        "My first maze\n" + format_table(" "),
        "\n    ".join(ROWS),
        "\n" + "\n".join(ROWS) + "\n     ",
        "\n".join(f"\t{row}" for row in ROWS),
        "\n".join(f"| {' | '.join(row)} |" for row in ROWS),
        "r0010\n010H0\n0001g",
        "S  # \n # H \n   #G",
        '"S  # "\n" # H "\n"   #G"',
        format_table(",").replace(".", ""),
        format_table("\t").replace(".", ""),
        json.dumps(ROWS),
        json.dumps([["r", 0, 0, 1, 0], [None, True, "", "H", " "], [0.0, 0, False, 1.0, "g"]], indent=2),
    ],
)
def test_read_map_gives_same_layout_for_every_format(tmp_path, text):
    (tmp_path / "map").write_bytes(text.encode())
    assert tasklib_envs.read_map(tmp_path / "map") == EXPECTED_LAYOUT


@pytest.mark.parametrize("rows", [ROWS, [list(row) for row in ROWS]])
def test_as_layout_accepts_symbol_rows(rows):
    assert tasklib_envs.as_layout(rows) == EXPECTED_LAYOUT


def test_as_layout_accepts_integer_rows():
    walls = EXPECTED_LAYOUT.walls
    assert tasklib_envs.as_layout(walls.astype(int).tolist()) == tasklib_envs.Layout(walls)


def test_as_layout_accepts_frozen_lake_desc():
    assert tasklib_envs.as_layout(gym.make("FrozenLake-v1").unwrapped.desc).holes == ((1, 1), (3, 1), (3, 2), (0, 3))


def test_read_map_accepts_savetxt_output(tmp_path):
    np.savetxt(tmp_path / "map", EXPECTED_LAYOUT.walls)
    assert tasklib_envs.read_map(tmp_path / "map") == tasklib_envs.Layout(EXPECTED_LAYOUT.walls)


def test_read_map_rejects_non_utf8_file(tmp_path):
    (tmp_path / "utf16").write_text("S.G", "utf-16")
    with pytest.raises(ValueError, match="utf16: the file is not UTF-8"):
        tasklib_envs.read_map(tmp_path / "utf16")


def test_read_map_rejects_oversized_file(tmp_path):
    with (tmp_path / "oversized").open("wb") as file:
        file.truncate(2**34)
    with pytest.raises(ValueError, match="2048×2048"):
        tasklib_envs.read_map(tmp_path / "oversized")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#REF!,0,0,1\n0,1,0,0", "line 1, column 1: '#REF!' is not one symbol"),
        ("S..xyz.#\n....G", "line 1, column 4: unknown symbol 'x'"),
        ("S..\n\n.?.\n..G", "line 3, column 2: unknown symbol '[?]'"),
        ("xy.\nS..\n..G", "line 1, column 1: unknown symbol 'x'"),
        ("S..\n..\n..G", "line 2, column 3: the row has 2 cells"),
        ("S..  \n..  \n..G  ", "line 2, column 3: the row has 2 cells"),
        ("S,,G\n,\n,,", "line 2, column 3: the row has 2 cells"),
        ("S,,G\n,,,\n,,", "line 2, column 4: the row has 4 cells"),
        ("S  #\n #\n#  G", "line 2, .* Spaces are floor"),
        ("  #G\nS#", "line 2, .* Spaces are floor"),
        ("# # # #\n# S   #\n#   G #\n# # # #", "line 2: it is unclear which spaces are floor"),
        ("S . .\n.   G", "line 2: it is unclear which spaces are floor"),
        ("S,0,1,\n0,0,G,", "line 1, column 4: it is unclear whether the blank cells"),
        ("Lab floor,,\n,,\nS,0,1\n0,0,G", "line 2, column 1: it is unclear whether the blank cells"),
        ("S;.;#\n.;.;G\n;;\n;;", "line 3, column 1: it is unclear whether the blank cells"),
        ("S  .\n.  G", "unclear whether the spaces"),
        ("X,O,X\nS,.,G", "line 1, column 1: unknown symbol 'X'.*legend="),
        ("X,,Y,,Z\nS,.,.,.,G", "line 1, column 1: unknown symbol 'X'"),
        ("X O Y\nS . G", "line 1, column 1: unknown symbol 'X'"),
        ("XO XO\nS...G", "line 1, column 1: unknown symbol 'X'"),
        ("XXOOXX\nS...G\n.....", "line 1, column 1: unknown symbol 'X'"),
        ("Goal,,\n,#,\nS,,", "line 1, column 1: 'Goal' is not one symbol"),
        ("#REF!,,\n,#,\nS,,G", "line 1, column 1: '#REF!' is not one symbol"),
        ("Wall\nS..#\n...G", "line 1: 'Wall' could be a title or a row"),
        ("hall\nS..#\n...G", "line 1: 'hall' could be a title or a row"),
        ("Hall\nS...#\n....G", "line 1, .* If the line is a title, remove it"),
        ("Maze\nS..#\n...G", "line 1, .* If the line is a title, remove it"),
        ("111\n1c1\n1c1", "line 2, column 2: unknown symbol 'c'. PointMaze"),
        ("[[0, 1], [0]]", "line 2, column 2: the row has 1 cells"),
        ("[[0, 1], [0, 1]", "cannot be read as JSON"),
        ("[[[0], [1]]]", "a cell of a map is a symbol or a number"),
        (" \n", "empty"),
        ("." * 2049, "2048"),
        ("," * 2048, "2048"),
        (".\n" * 5000, "2048"),
        ("type octile\nheight 99999\nwidth 99999\nmap\n", "2048"),
        (MOVING_AI.replace("height 2", "height 3"), "header says 4×3"),
    ],
)
def test_parse_map_reports_location_and_cause_of_error(text, message):
    with pytest.raises(ValueError, match=message):
        tasklib_envs.parse_map(text)


@settings(max_examples=500)
@given(st.text('#.SGHwal01,;|[]\t "\n\rxyé\0') | st.text().map(lambda text: MOVING_AI[:30] + text))
def test_parse_map_inverts_to_text_or_raises_value_error(text):
    with contextlib.suppress(ValueError):
        layout = tasklib_envs.parse_map(text)
        assert tasklib_envs.parse_map(tasklib_envs.to_text(layout)) == layout
