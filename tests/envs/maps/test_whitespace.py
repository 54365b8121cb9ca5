import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tasklib_envs

GRIDS = st.integers(2, 6).flatmap(lambda n: st.lists(st.text("  #SGH", min_size=n, max_size=n), min_size=1, max_size=6))


def build_layout(rows):
    def find_cells(symbol):
        return [(x, y) for y, row in enumerate(rows) for x, cell in enumerate(row) if cell == symbol]

    return tasklib_envs.Layout(
        np.array([[cell == "#" for cell in row] for row in rows]), find_cells("G"), find_cells("H"), find_cells("S")
    )


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("wwwww\nwSwGw\nw w w\nw   w\nwwwww", ["#####", "#S#G#", "#.#.#", "#...#", "#####"]),
        ("w w w\nwSwGw\nw   w", ["#.#.#", "#S#G#", "#...#"]),
        ("  ####  \n  #S G \n  ####", ["####", "#S.G", "####"]),
        ("S   G", ["S...G"]),
        ("S   #\n#   G", ["S...#", "#...G"]),
        ("S # \n # G", ["S.#.", ".#.G"]),
        ("   \nS#G\n\n   \n", ["...", "S#G", "..."]),
        ("S G\n   ", ["S.G", "..."]),
        ("S.#\n   \n#.G", ["S.#", "...", "#.G"]),
        ("S.#\n \n#.G\n        ", ["S.#", "#.G"]),
        ("S # G\n# # #", ["S#G", "###"]),
        ("S . #\n     \n# . G", ["S.#", "...", "#.G"]),
        (" 1  0\n 0  1", ["#.", ".#"]),
        (",,,\n,S,G,\n\n,,,", ["....", ".SG.", "...."]),
        ("Lab floor;;\n;;\nS;#;G", ["...", "S#G"]),
        ("S\t\t\n\t\t\n\t\tG", ["S..", "...", "..G"]),
        ('S\n""\nG', ["S", ".", "G"]),
        (",,\n,,", ["...", "..."]),
        ("wawg\nw--w", ["#S#G", "#..#"]),
    ],
)
def test_spaces_and_blank_cells_are_floor(text, rows):
    assert tasklib_envs.to_text(tasklib_envs.parse_map(text)).split() == rows


@given(GRIDS, st.sampled_from(["", "   ", "\t"]), st.sampled_from(["", "  "]))
def test_full_width_map_keeps_shape_with_any_indentation(rows, indentation, trailing):
    rows = [*rows, "#" * len(rows[0])]
    assert tasklib_envs.parse_map("".join(f"{indentation}{row}{trailing}\n" for row in rows)) == build_layout(rows)
