"""A child process that calls pickled functions, and that is killed together with its descendants.

It is started with `subprocess`. The "spawn" and "forkserver" start methods of `multiprocessing` import the user's
script again in each child, which fails without `if __name__ == "__main__"`, and "fork" is unsafe with threads.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NoReturn

# One thread per worker avoids oversubscription, and makes floating-point sums independent of the CPU count.
_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_UNBUFFERED_ENVIRONMENT = {"PYTHONUNBUFFERED": "1"}  # SIGKILL would discard buffered output.
_PARENT_POLL_SECONDS = 1
_EXIT_GRACE_SECONDS = 5  # The pipe closes before the process exits, and an early kill would hide its exit code.
_BOOTSTRAP_CODE = (
    "import pickle, sys; sys.path[:], sys.argv[:], arguments = pickle.load(sys.stdin.buffer); "
    f"from {__name__} import serve_requests; serve_requests(*arguments)"
)


class ProcessExitedError(RuntimeError):
    """The child process exited before it replied. The message is its exit code or the name of its signal."""


class WorkerProcess:
    """A Python process with the caller's working directory, `sys.path` and `sys.argv`, in a new process group.

    Args:
        environment: additional environment variables.
    """

    def __init__(self, environment: Mapping[str, str]) -> None:
        read_descriptor, write_descriptor = os.pipe()
        self._replies = os.fdopen(read_descriptor, "rb")
        try:
            reply_handle, options = _make_inheritable(write_descriptor)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOTSTRAP_CODE],
                stdin=subprocess.PIPE,
                env={**os.environ, **_SINGLE_THREAD_ENVIRONMENT, **_UNBUFFERED_ENVIRONMENT, **environment},
                start_new_session=True,
                **options,
            )
        finally:
            os.close(write_descriptor)
        assert self._process.stdin is not None
        self._requests = self._process.stdin
        self._startup_request: object = list(sys.path), list(sys.argv), (reply_handle, os.getpid())
        self._pipe_lock = threading.Lock()
        self._monitor = threading.Thread(target=self._kill_group_on_exit, daemon=True)
        self._monitor.start()

    @property
    def is_alive(self) -> bool:
        return self._monitor.is_alive()

    def call_function(self, function: Callable[[], bytes], timeout: float | None) -> bytes:
        """Return the result of `function()` in the child. The child's startup does not count toward `timeout`.

        Raises:
            TimeoutError: the call took more than `timeout` seconds. The process has been killed.
            ProcessExitedError: the process crashed or was stopped.
        """
        if self._startup_request is not None:
            self._send_request(self._startup_request, None)
            self._startup_request = None
        return self._send_request(function, timeout)

    def close(self) -> None:
        """Kill the process and its descendants. This may be called during another thread's `call_function`."""
        self._process.kill()
        self._monitor.join()
        with self._pipe_lock:
            self._replies.close()
            with suppress(OSError):  # The buffer may hold the rest of a request.
                self._requests.close()

    def _send_request(self, request: object, timeout: float | None) -> bytes:
        timed_out = threading.Event()

        def kill_process() -> None:
            timed_out.set()
            self._process.kill()

        timer = threading.Timer(min(timeout or 0, threading.TIMEOUT_MAX), kill_process)
        timer.daemon = True
        if timeout is not None:
            timer.start()
        reply: bytes | None = None
        # A closed pipe raises ValueError, and a partial reply raises UnpicklingError.
        with self._pipe_lock, suppress(EOFError, OSError, ValueError, pickle.UnpicklingError):
            pickle.dump(request, self._requests)
            self._requests.flush()
            reply = pickle.load(self._replies)
        if timeout is not None:
            timer.cancel()
            timer.join()
        if reply is not None and not timed_out.is_set():
            return reply
        self._monitor.join(_EXIT_GRACE_SECONDS)
        self.close()
        if timed_out.is_set():
            raise TimeoutError(f"the call exceeded timeout={timeout}")
        exit_code = self._process.returncode
        raise ProcessExitedError(signal.Signals(-exit_code).name if exit_code < 0 else f"exit code {exit_code}")

    def _kill_group_on_exit(self) -> None:
        """Wait for the process, and then kill its descendants, which may hold the reply pipe open."""
        self._process.wait()
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)


def serve_requests(reply_handle: int, parent_pid: int) -> NoReturn:
    """Run the child's main loop: read a function from stdin, call it, and write its result to the reply pipe."""
    threading.Thread(target=_watch_parent, args=(parent_pid,), daemon=True).start()
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(_open_inherited_handle(reply_handle), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # A job that reads stdin must not consume a request.
    reply = b""  # The first reply signals that the startup is complete.
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # The parent has exited.
        while True:
            pickle.dump(reply, replies)
            replies.flush()
            reply = pickle.load(requests)()
    _kill_own_group()


def _make_inheritable(descriptor: int) -> tuple[int, dict[str, Any]]:
    """Return the handle by which a child opens `descriptor`, and the `Popen` options that pass it."""
    if sys.platform == "win32":
        import msvcrt

        os.set_handle_inheritable(handle := msvcrt.get_osfhandle(descriptor), True)
        startup_info = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})
        return handle, {"startupinfo": startup_info, "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return descriptor, {"pass_fds": [descriptor]}


def _open_inherited_handle(handle: int) -> int:
    if sys.platform == "win32":
        import msvcrt

        handle = msvcrt.open_osfhandle(handle, 0)
    os.set_inheritable(handle, False)
    return handle


def _watch_parent(parent_pid: int) -> None:
    if sys.platform == "win32":  # There, getppid does not change when the parent exits.
        return
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_SECONDS)
    _kill_own_group()


def _kill_own_group() -> NoReturn:
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)
    os._exit(1)
