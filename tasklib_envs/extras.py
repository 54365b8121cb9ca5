"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Add the installation command of `extra` to a ModuleNotFoundError that is raised inside the block."""
    try:
        yield
    except ModuleNotFoundError as error:
        commands = f'pip install ".[{extra}]" in its checkout, or pip install "tasklib-rl[{extra}] @ git+URL"'
        message = f'{error.name} is missing. Install tasklib with its "{extra}" extra: {commands}'
        raise ModuleNotFoundError(message, name=error.name) from None
