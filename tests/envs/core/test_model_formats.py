import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from scipy import sparse

from tasklib_envs import TabularMDP, solve

fuzz_settings = settings(max_examples=80)
SCALARS = st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | st.text(max_size=3)
NESTED = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=1), inner))
SMALL_SHAPES = npst.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
ARBITRARY_ARRAYS = npst.arrays(st.sampled_from([float, int, bool, complex, "U1"]), SMALL_SHAPES)
ARBITRARY_MATRICES = st.sampled_from(
    [sparse.eye_array(2), sparse.eye_array(3), sparse.coo_array((0, 0)), [[1, 0], [0, 1]]]
)


@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(1, 5), st.booleans(), st.booleans())
def test_from_arrays_matches_dense_value_iteration_for_each_reward_shape(
    seed, n_states, n_actions, as_sparse, by_outcome
):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.full(n_states, 0.3), (n_states, n_actions))
    rewards = rng.normal(size=(n_states, n_actions, n_states if by_outcome else 1))
    is_nonterminal, v = np.arange(n_states) != 1, np.zeros(n_states)
    for _ in range(100):
        v = is_nonterminal * (transitions * (rewards + 0.7 * v)).sum(axis=2).max(axis=1)
    rewards_argument = rewards if by_outcome else rewards[..., 0]
    if as_sparse:
        transitions = [sparse.csr_matrix(matrix) for matrix in transitions.swapaxes(0, 1)]
        rewards_argument = (
            [sparse.coo_array(matrix) for matrix in rewards.swapaxes(0, 1)] if by_outcome else rewards_argument
        )
    mdp = TabularMDP.from_arrays(transitions, rewards_argument, terminal=[1])
    np.testing.assert_allclose(solve(mdp, 0.7).v, v, atol=1e-8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((2, 3, 3)) / 3, np.zeros((3, 2))), "swapaxes"),
        ((np.ones((3, 2, 3)) / 3, np.zeros((2, 3))), r"rewards must be \[S, A\]"),
        ((np.ones((3, 2, 3)), np.zeros((3, 2))), "do not sum to 1"),
        ((np.ones((3, 2, 3)) / 3, np.zeros((3, 2)), 0, [3]), "terminal must list"),
        ((np.ones((3, 2, 3)) / 3, np.zeros((3, 2)), 0, [0, 0, 1]), "as booleans"),
    ],
)
def test_from_arrays_rejects_invalid_matrices(arguments, message):
    with pytest.raises(ValueError, match=message):
        TabularMDP.from_arrays(*arguments)


@pytest.mark.filterwarnings("error")
@fuzz_settings
@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 2**32), st.sampled_from([None, "csr", "coo", "lil"]))
def test_from_arrays_matches_dense_value_iteration_for_each_sparse_format(n_states, n_actions, seed, sparse_format):
    rng = np.random.default_rng(seed)
    transitions = rng.multinomial(3, np.full(n_states, 1 / n_states), (n_states, n_actions)) / 3
    rewards, terminal = rng.integers(-2, 3, transitions.shape), rng.random(n_states) < 0.3
    terminal[0] = False
    values = np.zeros(n_states)
    for _ in range(40):
        values = np.where(terminal, 0, (transitions * (rewards + 0.5 * values)).sum(axis=2).max(axis=1))
    arrays = [transitions, rewards]
    if sparse_format:
        arrays = [
            [sparse.coo_array(matrix).asformat(sparse_format) for matrix in array.swapaxes(0, 1)] for array in arrays
        ]
    np.testing.assert_allclose(solve(TabularMDP.from_arrays(*arrays, terminal=terminal), 0.5).v, values, atol=1e-8)


@pytest.mark.filterwarnings("error")
@settings(max_examples=200)
@given(
    st.sampled_from(["transitions", "rewards", "terminal"]),
    NESTED | ARBITRARY_ARRAYS | ARBITRARY_MATRICES | st.lists(ARBITRARY_MATRICES | st.none(), max_size=3),
)
def test_from_arrays_returns_valid_mdp_or_names_invalid_argument(name, value):
    arguments = {"transitions": np.full((2, 2, 2), 0.5), "rewards": np.zeros((2, 2)), name: value}
    message = None
    try:
        mdp = TabularMDP.from_arrays(**arguments)
    except (ValueError, TypeError) as error:
        message = str(error)
    if message is None:
        assert sum(probability for probability, *_ in mdp.P[0][0]) == pytest.approx(1)
    else:
        assert name in message or message.startswith("state "), message
