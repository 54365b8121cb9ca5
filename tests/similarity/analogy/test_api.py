import numpy as np
import pytest

from tasklib_agents import QLearning
from tasklib_similarity import find_analogy


def test_find_analogy_rejects_source_without_transitions(room_state):
    with pytest.raises(ValueError, match="the source's state dict has none"):
        find_analogy(room_state, {"q": np.zeros((35, 4))})


def test_find_analogy_rejects_target_without_transitions(make_room, room_tiles, room_state):
    with pytest.raises(ValueError, match="the target's state dict has none"):
        find_analogy(QLearning(make_room(room_tiles)).state_dict(), room_state)


def test_find_analogy_rejects_library_as_source(room_state):
    with pytest.raises(TypeError, match="one source, not a library"):
        find_analogy(room_state, {"room": room_state})
