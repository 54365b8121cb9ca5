"""A failure here means that numba has changed a private or undocumented name that `numba_internals.py` uses."""

import numba
import numpy as np
import pytest

from tasklib_envs.numba_internals import (
    DISABLE_REFERENCE_COUNTING,
    ENABLE_REFERENCE_COUNTING,
    is_allocation_error,
    override_config,
)


def count_new_elements(values):
    return np.empty(len(values)).size


def get_doubled_element(values):
    return (values * 2)[0]


def increment_values(values):
    for index in range(len(values)):
        values[index] += 1


def compile_to_llvm(**settings):
    dispatcher, signature = numba.njit(increment_values, **DISABLE_REFERENCE_COUNTING), (numba.float64[::1],)
    with override_config(**settings):
        dispatcher.compile(signature)
    return dispatcher.inspect_llvm(signature)


@pytest.mark.parametrize("function", [count_new_elements, get_doubled_element])
def test_disabled_reference_counting_raises_allocation_error(function):
    with pytest.raises(numba.NumbaError) as caught:
        numba.njit(function, **DISABLE_REFERENCE_COUNTING)(np.ones(3))
    assert is_allocation_error(caught.value), "numba's message for an allocation with _nrt=False has changed"


def test_enabled_reference_counting_permits_allocation():
    assert numba.njit(count_new_elements, **ENABLE_REFERENCE_COUNTING)(np.ones(3)) == 3


def test_typing_error_is_not_an_allocation_error():
    with pytest.raises(numba.NumbaError) as caught:
        numba.njit(increment_values, **DISABLE_REFERENCE_COUNTING)(3)
    assert not is_allocation_error(caught.value)


def test_loop_vectorize_setting_controls_vectorization():
    assert "vector.body" in compile_to_llvm(LOOP_VECTORIZE=1)
    assert "vector.body" not in compile_to_llvm(LOOP_VECTORIZE=0), "numba ignores config.LOOP_VECTORIZE"


def test_opt_setting_controls_optimization_level():
    assert compile_to_llvm(OPT=0).count("alloca") > compile_to_llvm(OPT=1).count("alloca"), "numba ignores config.OPT"


def test_cache_dir_setting_selects_cache_directory(tmp_path):
    with override_config(CACHE_DIR=str(tmp_path)):
        dispatcher = numba.njit(increment_values, cache=True)
    assert dispatcher.stats.cache_path.startswith(str(tmp_path)), "numba ignores config.CACHE_DIR"


def test_override_config_restores_settings_after_an_error():
    original = numba.config.OPT
    with pytest.raises(ZeroDivisionError), override_config(OPT=0):
        raise ZeroDivisionError
    assert numba.config.OPT is original
