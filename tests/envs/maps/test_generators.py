from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import tasklib_envs


@given(
    st.sampled_from([tasklib_envs.rooms, tasklib_envs.maze, tasklib_envs.scattered]),
    st.integers(3, 30),
    st.integers(3, 30),
    st.integers(0, 999),
)
def test_generated_layout_is_deterministic_solvable_and_serializable(generate, width, height, seed):
    layout = generate(width, height, seed)
    region = ndimage.label(~layout.walls)[0]
    assert (layout.width, layout.height) == (width, height)
    assert region[layout.starts[0][::-1]] == region[layout.goals[0][::-1]] != 0
    assert layout == generate(width, height, seed) == tasklib_envs.parse_map(tasklib_envs.to_text(layout))
