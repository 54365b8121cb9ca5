import errno
import os
import subprocess
import sys
from collections import namedtuple
from typing import NamedTuple

import numba
import numpy as np
import pytest

from tasklib_envs import compiled
from tasklib_envs.compiled import (
    count_bits,
    explain_allocation_errors,
    kernel,
    record,
    specialize_kernel,
    view_float64_array,
)
from tasklib_envs.numba_internals import override_config

CALL_CACHED_KERNEL = """
import sys
import numpy as np
from tasklib_envs.compiled import kernel
from tasklib_envs.core.sampling import counter_to_uniform
print("ready", flush=True)
sys.stdin.read()
print(kernel(counter_to_uniform)(np.uint64(1)) == counter_to_uniform(1))
"""


@record
class Scaler(NamedTuple):
    factors: np.ndarray

    def scale_value(self, value):
        return self.factors[0] * value


@record
class Shifter(NamedTuple):
    factors: np.ndarray

    def scale_value(self, value):
        return self.factors[0] + value


@kernel
def call_scale_value(instance, value):
    return instance.scale_value(value)


@kernel
def get_last_element(values):
    return values[-1]


@pytest.fixture
def create_cached_kernel(tmp_path):
    """Return a function that creates an uncompiled kernel of a tasklib module, cached in `tmp_path`."""

    def create_kernel():
        def get_first_element(values):
            return values[0]

        get_first_element.__module__ = compiled.__name__
        return kernel(get_first_element)

    with override_config(CACHE_DIR=str(tmp_path)):
        yield create_kernel


@pytest.mark.parametrize(
    "values",
    [np.arange(6.0), np.arange(6.0)[::2], np.arange(6, dtype=np.int8), (1, 2), (1.5, 2.5)],
    ids=["contiguous", "strided", "int8", "integers", "floats"],
)
def test_kernel_dispatches_on_argument_types(values):
    assert get_last_element(values) == values[-1]


def test_kernel_does_not_write_to_a_read_only_array():
    @kernel
    def clear_first_element(values):
        values[0] = 0

    clear_first_element(np.ones(1))
    values = np.ones(1)
    values.flags.writeable = False
    with pytest.raises(numba.TypingError, match="readonly"):
        clear_first_element(values)


def test_record_method_dispatches_on_class():
    assert [call_scale_value(cls(np.array([3.0])), 2.0) for cls in (Scaler, Shifter)] == [6.0, 5.0]


def test_records_with_the_same_name_keep_their_own_methods():
    def create_record(offset):
        @record
        class Offset(NamedTuple):
            factors: np.ndarray

            def scale_value(self, value):
                return value + offset

        return Offset(np.ones(1))

    assert [call_scale_value(create_record(offset), 2.0) for offset in (1, 2)] == [3.0, 4.0]


def test_specialize_kernel_accepts_other_values_of_the_same_types():
    assert specialize_kernel(get_last_element, np.empty(1), release_gil=False)(np.arange(4.0)) == 3.0


def test_kernel_is_loaded_from_the_disk_cache(create_cached_kernel, capsys):
    create_cached_kernel()(np.ones(1))
    with override_config(DEBUG_CACHE=1):
        assert create_cached_kernel()(np.array([4.0])) == 4.0
    assert "data loaded from" in capsys.readouterr().out


def test_kernel_with_a_user_record_is_not_cached(create_cached_kernel, tmp_path):
    assert create_cached_kernel()(Scaler(2.0)) == 2.0
    assert not list(tmp_path.rglob("*.nbi"))


def test_kernel_with_a_user_record_is_cached_in_the_shared_directory(create_cached_kernel, tmp_path, monkeypatch):
    monkeypatch.setattr(compiled, "_USER_CACHE_LOCATOR", [])
    compiled.enable_user_code_cache(lambda: tmp_path / "shared")
    create_cached_kernel()(namedtuple("Point", "x")(2.0))
    assert [file.is_relative_to(tmp_path / "shared") for file in tmp_path.rglob("*.nbc")] == [True]


def test_kernel_runs_when_the_disk_is_full(create_cached_kernel, tmp_path, monkeypatch):
    def raise_disk_full(source, destination):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "replace", raise_disk_full)
    assert create_cached_kernel()(np.array([4.0])) == 4.0
    assert not list(tmp_path.rglob("*.nbi"))


def test_concurrent_processes_compile_a_kernel_once(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", CALL_CACHED_KERNEL]
    with (
        subprocess.Popen(command, env=environment, text=True, **pipes) as first,
        subprocess.Popen(command, env=environment, text=True, **pipes) as second,
    ):
        assert first.stdout.readline() == second.stdout.readline() == "ready\n"
        first.stdin.close()
        second.stdin.close()
        output = first.stdout.read() + second.stdout.read()
    assert [output.count(text) for text in ("data saved to", "data loaded from", "True\n")] == [1, 1, 2]


def test_explain_allocation_errors_raises_type_error():
    with pytest.raises(TypeError, match="may not make new arrays"), explain_allocation_errors():
        kernel(lambda values: (values * 2)[0])(np.ones(1))


@pytest.fixture(scope="module")
def count_bits_kernel():
    return kernel(lambda word: count_bits(word))


@pytest.mark.parametrize("word", [0, 1, 0b1011_0000, 2**63, 2**64 - 1, 0x0123_4567_89AB_CDEF])
def test_count_bits_matches_bit_count(count_bits_kernel, word):
    assert count_bits_kernel(np.uint64(word)) == word.bit_count()


def test_view_float64_array_reads_memory_at_address():
    values = np.arange(5.0)
    assert kernel(lambda address: view_float64_array(address, 3)[-1])(values[1:].ctypes.data) == 3.0
