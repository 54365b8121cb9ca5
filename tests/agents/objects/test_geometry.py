from tasklib_agents.objects.geometry import rotate_offset


def test_rotate_offset_preserves_chebyshev_distance():
    assert [rotate_offset((0, -1), eighths) for eighths in range(3)] == [(0, -1), (1, -1), (1, 0)]
    assert rotate_offset((0, -2), 1) == (2, -2)
    assert rotate_offset((1, -2), 2) == (2, 1)
