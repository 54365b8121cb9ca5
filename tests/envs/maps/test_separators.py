import numpy as np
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


@given(GRIDS, st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n", "\n\n"]))
def test_delimited_map_keeps_shape(rows, separator, newline):
    text = newline.join(separator.join(cell.strip() for cell in row) for row in rows)
    assert tasklib_envs.parse_map(text) == tasklib_envs.as_layout([list(row) for row in rows]) == build_layout(rows)
