import numpy as np

import tasklib_envs


def build_layout(rows):
    def find_cells(symbol):
        return [(x, y) for y, row in enumerate(rows) for x, cell in enumerate(row) if cell == symbol]

    return tasklib_envs.Layout(
        np.array([[cell == "#" for cell in row] for row in rows]), find_cells("G"), find_cells("H"), find_cells("S")
    )


def test_legend_resolves_ambiguous_title_as_row():
    assert tasklib_envs.parse_map("Wall\n#..G", legend={"a": "start"}) == build_layout(["#SHH", "#..G"])
