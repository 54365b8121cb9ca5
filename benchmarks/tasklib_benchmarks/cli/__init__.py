"""The `tasklib` command. Subcommands import their dependencies lazily, so that startup is fast."""

import shlex
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App, Parameter

from tasklib_benchmarks.cli import agents, benchmarks, library, library_add
from tasklib_benchmarks.execution.loaded_code import import_from_source

_INTERRUPTED_EXIT_CODE = 130  # 128 + SIGINT, as shells report it
_USER_ERROR_TYPES = (ValueError, TypeError, KeyError, OSError, ImportError, SyntaxError)
_RESUMABLE_COMMANDS = (["compare"], ["matrix"], ["reproduce"], ["library", "build"])

app = App(
    name="tasklib",
    help="Which task that I already know will help with this new one, and by how much?",
    version=lambda: version("tasklib-rl"),
    default_parameter=Parameter(negative=(), json_list=False, json_dict=False),
    help_format="plaintext",
    suppress_keyboard_interrupt=False,
)
for _command in (
    benchmarks.reproduce,
    benchmarks.compare,
    benchmarks.matrix,
    benchmarks.report,
    benchmarks.speed,
    agents.train,
    agents.show,
    agents.check,
):
    app.command(_command)
library.app.command(library_add.add)
app.command(library.app)


def main(arguments: Sequence[str] | None = None) -> None:
    warnings.formatwarning = _format_warning
    try:
        with import_from_source():
            app(arguments)
    except KeyboardInterrupt:
        print(_format_interruption(list(sys.argv[1:] if arguments is None else arguments)), file=sys.stderr)
        sys.exit(_INTERRUPTED_EXIT_CODE)
    except Exception as error:
        if (message := _format_user_error(error)) is None:
            raise
        sys.exit(f"tasklib: error: {message}")


def _format_user_error(error: Exception) -> str | None:
    """Return the message of an error that invalid input causes, or None if the traceback should be shown."""
    import gymnasium

    from tasklib_benchmarks.execution.failures import JobError

    if isinstance(error, JobError):
        return str(error)
    if not isinstance(error, (*_USER_ERROR_TYPES, gymnasium.error.Error)):
        return None
    message = str(error.args[0] if isinstance(error, KeyError) else error)
    # Gymnasium appends every parameter of the env to the message.
    return message.partition(" was raised from the environment creator")[0]


def _format_interruption(arguments: list[str]) -> str:
    if not any(arguments[: len(command)] == command for command in _RESUMABLE_COMMANDS):
        return "tasklib: interrupted"
    return f"tasklib: interrupted. Finished runs are saved. To resume, run:\n  {shlex.join(['tasklib', *arguments])}"


def _format_warning(message: Warning | str, *args: object, **kwargs: object) -> str:
    return f"tasklib: warning: {message}\n"
