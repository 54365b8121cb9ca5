"""Compilation with numba. Import this module lazily, because importing numba is slow.

Python calls a `@kernel`. A kernel calls `@inline` functions and the methods of `@record` classes, which are NamedTuples
of arrays and scalars. Compiled code never allocates memory, so it runs without reference counting.
"""

import gc
import hashlib
import inspect
import sys
import threading
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
import numpy as np
from numba.extending import overload_method, register_jitable

from tasklib_envs.core import sampling
from tasklib_envs.numba_internals import (
    DISABLE_REFERENCE_COUNTING,
    ENABLE_REFERENCE_COUNTING,
    is_allocation_error,
    override_config,
)

PACKAGES = ("tasklib_envs", "tasklib_similarity", "tasklib_agents", "tasklib_benchmarks")
_JIT_OPTIONS = {**DISABLE_REFERENCE_COUNTING, "error_model": "numpy", "no_cfunc_wrapper": True}
_CALLEE_OPTIONS = {**_JIT_OPTIONS, "forceinline": True}
# For kernels that take nested records, such as learning rules. Their deep call trees are slow to compile, because numba
# optimizes each callee again in every caller, and their short loops gain nothing from -O3 or vectorization.
_NESTED_RECORD_CONFIG = {"OPT": 1, "LOOP_VECTORIZE": 0}
_SCALAR_TYPES = (int, float, np.number, np.bool_)

_COMPILE_LOCK = threading.RLock()
_ENTRY_POINTS: dict[Hashable, Callable[..., Any]] = {}
_RECORD_CLASSES: set[type] = set()
_REGISTERED_METHODS: set[str] = set()
# In a list, because a function in this namespace would add its module to every source checksum.
_USER_CACHE_LOCATOR: list[Callable[[], Path]] = []

# numba's `int` preserves an integer's type. An unsigned integer becomes a float in arithmetic with a signed one, and a
# function is compiled again for each combination of argument types.
as_int = cast(Callable[[Any], int], np.int64)

if numba.config.DISABLE_JIT:
    raise ImportError("tasklib's solver, vector envs and agents need numba's compiler: unset NUMBA_DISABLE_JIT")


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on its first call with each combination of argument types, and cache the code on disk.

    Only Python can call the result, and it must pass every argument by position.
    """
    _compute_source_checksum(function.__module__)  # at import, so that it describes the code that is loaded

    @wraps(function)
    def call_kernel(*args: Any) -> Any:
        return _get_entry_point(function, args, release_gil=True)(*args)

    return cast(F, call_kernel)


def specialize_kernel[F: Callable[..., Any]](function: F, *args: Any, release_gil: bool = True) -> F:
    """Return the `@kernel` `function`, compiled for the types of `args`. Calls to the result skip type dispatch.

    The caller must then pass arrays of exactly these types. Set `release_gil=False` if a call takes less time than
    releasing and acquiring the GIL.
    """
    return cast(F, _get_entry_point(inspect.unwrap(function), args, release_gil))


def inline[F: Callable[..., Any]](function: F) -> F:
    """Make `function` callable from compiled code. A call from Python still runs in the interpreter."""
    return cast(F, register_jitable(**_CALLEE_OPTIONS)(function))


def inline_reordered[F: Callable[..., Any]](function: F) -> F:
    """Apply `inline`, and allow the compiler to reorder floating-point sums in order to vectorize them."""
    return cast(F, register_jitable(fastmath={"reassoc", "contract"}, **_CALLEE_OPTIONS)(function))


def inline_early[F: Callable[..., Any]](function: F) -> F:
    """Inline `function` before type inference, so that LLVM optimizes its loops once, in the caller.

    Only compiled code may call the result. It is compiled again at each call site, so it should have few.
    """
    return cast(F, numba.njit(function, inline="always"))


def record[T: type](cls: T) -> T:
    """Make the public methods of a NamedTuple class callable from compiled code.

    The methods must not allocate memory. Methods that have the same name must have the same parameters in every class.

    Args:
        cls: a NamedTuple class whose fields are arrays, scalars and other records.

    Returns:
        `cls`, unchanged.
    """
    _compute_source_checksum(cls.__module__)  # at import, as in `kernel`
    _RECORD_CLASSES.add(cls)
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and not name.startswith("_") and name not in _REGISTERED_METHODS:
            _REGISTERED_METHODS.add(name)
            _register_method(name, inspect.signature(member))
    return cls


def enable_user_code_cache(get_directory: Callable[[], Path]) -> None:
    """Cache kernels that contain user code in `get_directory()`, which must differ for each version of that code.

    By default such kernels are not cached, because an edit to a function that they call would not be detected.
    """
    _USER_CACHE_LOCATOR[:] = [get_directory]


@contextmanager
def explain_allocation_errors() -> Iterator[None]:
    """Replace numba's page-long error for a rule that allocates an array with a short `TypeError`."""
    try:
        yield
    except numba.NumbaError as error:
        if not is_allocation_error(error):
            raise
        hint = "replace array arithmetic with a loop, and store scratch arrays in the rule's fields"
        raise TypeError(f"a compiled rule may not make new arrays: {hint}") from error


def _register_method(name: str, signature: inspect.Signature) -> None:
    def get_implementation(self: Any, *args: Any) -> Any:
        return getattr(getattr(self, "instance_class", None), name, None)

    get_implementation.__signature__ = signature  # type: ignore[attr-defined]
    # Registered on the base type of all tuples, so that a NamedTuple's field of the same name takes precedence.
    overload_method(numba.types.BaseTuple, name, jit_options=_CALLEE_OPTIONS, strict=False)(get_implementation)


def _get_entry_point(function: Callable[..., Any], args: tuple[Any, ...], release_gil: bool) -> Callable[..., Any]:
    """Return the machine code of `function` for the types of `args`.

    numba's own dispatch is bypassed, because it would compile and write to the cache without a file lock.
    """
    key = function, release_gil, _compute_type_key(args)
    if (entry_point := _ENTRY_POINTS.get(key)) is None:
        with _COMPILE_LOCK, _pause_garbage_collection():
            signature = tuple(map(numba.typeof, args))
            entry_point = _ENTRY_POINTS[key] = _compile_kernel(function, signature, release_gil).compile(signature)
    return entry_point


def _compute_type_key(values: tuple[Any, ...]) -> Hashable:
    """Return a key that determines the numba type of `values`. It is far cheaper to compute than `numba.typeof`."""
    key: list[object] = [type(values)]
    for value in values:
        if type(value) is np.ndarray:
            key += value.dtype, value.ndim, value.flags.num
        elif isinstance(value, tuple):
            key.append(_compute_type_key(value))
        else:
            key.append(type(value) if isinstance(value, _SCALAR_TYPES) else numba.typeof(value))
    return tuple(key)


@cache
def _compile_kernel(function: Callable[..., Any], signature: tuple[Any, ...], release_gil: bool) -> Any:
    """Return a numba dispatcher that has compiled `signature`, or has loaded it from the disk cache.

    numba does not detect an edit to a callee in another file. The function is therefore cached under a name that
    contains a hash of every source file involved.
    """
    definitions = function, *_iterate_tuple_classes(signature)
    checksums = [_compute_source_checksum(definition.__module__) for definition in definitions]
    digest = hashlib.sha256(f"{checksums}{signature}{release_gil}".encode()).hexdigest()[:16]
    renamed = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    renamed.__qualname__ = f"{function.__name__}_{digest}"
    dispatcher = _create_dispatcher(renamed, release_gil, has_user_code=None in checksums)
    config = _NESTED_RECORD_CONFIG if any(map(_contains_record, signature)) else {}
    # If the disk is full, saving raises `OSError`, but the dispatcher retains the compiled code.
    with _lock_cache_entry(dispatcher), override_config(**config), suppress(OSError):
        dispatcher.compile(signature)
    return dispatcher


def _create_dispatcher(function: FunctionType, release_gil: bool, has_user_code: bool) -> Any:
    """Return a numba dispatcher for `function`, with a disk cache if one is permitted and writable."""
    options = {**_JIT_OPTIONS, "nogil": release_gil}
    if not has_user_code or _USER_CACHE_LOCATOR:
        config = {"CACHE_DIR": str(_USER_CACHE_LOCATOR[0]())} if has_user_code else {}
        with override_config(**config), suppress(RuntimeError):  # raised if no cache directory is writable
            return numba.njit(function, cache=True, **options)
    return numba.njit(function, **options)


@contextmanager
def _lock_cache_entry(dispatcher: Any) -> Iterator[None]:
    """Hold a file lock, so that other processes load the kernel instead of compiling and saving it concurrently."""
    from filelock import FileLock

    with ExitStack() as stack:
        if (directory := dispatcher.stats.cache_path) is not None:
            with suppress(OSError):
                stack.enter_context(FileLock(Path(directory, f"{dispatcher.py_func.__qualname__}.lock")))
        yield


def _contains_record(numba_type: Any) -> bool:
    """Return whether `numba_type` is a tuple with a `@record` among its fields, at any depth."""
    is_tuple = isinstance(numba_type, numba.types.BaseTuple)
    return is_tuple and not _RECORD_CLASSES.isdisjoint(_iterate_tuple_classes(numba_type))


def _iterate_tuple_classes(numba_types: Iterable[Any]) -> Iterator[type]:
    """Yield the Python class of each NamedTuple type in `numba_types`, at any depth."""
    for numba_type in numba_types:
        if isinstance(numba_type, numba.types.BaseNamedTuple):
            yield numba_type.instance_class
        if isinstance(numba_type, numba.types.BaseTuple):
            yield from _iterate_tuple_classes(numba_type)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Disable the cyclic garbage collector, which otherwise takes a tenth of the compile time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _compute_source_checksum(module_name: str) -> int | None:
    """Return the CRC-32 of a tasklib module and its transitive imports from tasklib, or None for any other module."""
    if not _is_tasklib_module(module_name):
        return None
    visited, pending = set(), [module_name, __name__]
    while pending:
        if (name := pending.pop()) not in visited:
            visited.add(name)
            imported = {str(getattr(value, "__module__", "")) for value in vars(sys.modules[name]).values()}
            pending += filter(_is_tasklib_module, imported)
    return zlib.crc32(b"".join(Path(str(sys.modules[name].__file__)).read_bytes() for name in sorted(visited)))


def _is_tasklib_module(module_name: str) -> bool:
    return module_name.partition(".")[0] in PACKAGES


@inline
def count_bits(word: np.uint64) -> np.uint64:
    """Return the population count of `word`. LLVM recognizes this idiom and emits its popcount instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)


# `carray` requires the reference counting runtime, although its result has no reference count.
@register_jitable(locals={"pointer": numba.types.voidptr}, **_CALLEE_OPTIONS | ENABLE_REFERENCE_COUNTING)  # type: ignore[untyped-decorator]
def view_float64_array(address: int, length: int) -> Any:
    """In compiled code, view `length` float64 values at `address`. The caller must keep that memory alive.

    Passing addresses avoids both a copy of the arrays and a compilation for each number of arrays.
    """
    pointer = np.uintp(address)
    return numba.carray(pointer, length, np.float64)


for _function in (
    sampling.hash_counter,
    sampling.counter_to_uniform,
    sampling.get_outcome_span,
    sampling.get_outcome_probability,
    sampling.is_legal,
    sampling.draw_outcome,
    sampling.draw_start,
):
    inline(_function)
