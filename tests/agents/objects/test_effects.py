from tasklib_agents.objects.effects import Change, infer_effects
from tasklib_agents.objects.geometry import CARRIED, FRONT_SLOT, N_SLOTS


def test_effect_generalizes_to_unobserved_values():
    def make_local_view(cell):
        local_view = [(1, 0)] * N_SLOTS
        local_view[FRONT_SLOT] = cell
        return tuple(local_view)

    def make_pickup_change(cell):
        return Change(edits=((CARRIED, cell), (FRONT_SLOT, (1, 0))))

    (effect,) = infer_effects([(make_local_view((5, 0)), make_pickup_change((5, 0)))])
    assert effect.apply(make_local_view((6, 3))) == make_pickup_change((6, 3))
