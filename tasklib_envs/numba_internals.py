"""The private and undocumented names of numba that tasklib uses. tests/envs/test_numba_internals.py checks each one.

The figures are CPU times with numba 0.68.

`_nrt`, a compiler option, switches reference counting. No documented option does. With reference counting, a step of
Q-learning takes 800 ns instead of 60 ns.

`numba.config` has settings that numba documents only as environment variables, which would apply to the whole process:

- `OPT` and `LOOP_VECTORIZE` reduce the first compilation of `TPMAgent` from 51 s to 34 s, at no cost in its speed.
- `CACHE_DIR` lets the workers of `compare` share a user's compiled rule, which saves each of them some seconds.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numba

DISABLE_REFERENCE_COUNTING = {"_nrt": False}
ENABLE_REFERENCE_COUNTING = {"_nrt": True}
# numba's messages for array arithmetic, and for functions that return a new array, such as `np.zeros`.
_ALLOCATION_MESSAGES = ("NRT required", "Only accept returning of array passed into the function")


def is_allocation_error(error: Exception) -> bool:
    """Return whether numba rejected code that allocates an array while reference counting is disabled."""
    return any(message in str(error) for message in _ALLOCATION_MESSAGES)


@contextmanager
def override_config(**settings: object) -> Iterator[None]:
    """Set attributes of `numba.config` temporarily."""
    previous_settings = {name: getattr(numba.config, name) for name in settings}
    vars(numba.config).update(settings)
    try:
        yield
    finally:
        vars(numba.config).update(previous_settings)
