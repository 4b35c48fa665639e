"""Running a command so that nothing it starts is left behind."""

import atexit
import contextlib
import contextvars
import functools
import os
import pathlib
import subprocess
import sys
import threading
import time
from typing import IO

from eqfree.micro import process_tree

STDOUT, STDERR = "eqfree.stdout", "eqfree.stderr"

# Set by a run whose bursts are on threads, to call off the commands that they are waiting for.
CALLED_OFF = contextvars.ContextVar("CALLED_OFF", default=threading.Event())  # noqa: B039

_GUARD_LOCK = threading.Lock()


class CalledOff(BaseException):
    """The run that wanted this burst has ended."""


def run_command(argv: list[str], folder: pathlib.Path, timeout: float | None) -> int | None:
    """Run ``argv`` in ``folder``, without a shell. Return its exit status, or None on time-out."""
    with _GUARD_LOCK:
        guard = _guard(os.getpid())
    with (folder / STDOUT).open("wb") as output, (folder / STDERR).open("wb") as errors:
        process = subprocess.Popen(
            argv,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
    try:
        guard.write(b"+%d\n" % process.pid)
        return _wait(process, timeout)
    finally:
        end = process_tree.kill_tree if process.returncode is None else process_tree.kill_group
        end(process.pid)
        process.wait()
        guard.write(b"-%d\n" % process.pid)


def _wait(process: "subprocess.Popen[bytes]", timeout: float | None) -> int | None:
    began = time.monotonic()
    while not CALLED_OFF.get().is_set():
        elapsed = time.monotonic() - began
        # Popen.wait polls at growing intervals; short waits keep the delay to 5% of the run.
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.wait(min(0.001 + elapsed / 20, 0.2))
        if timeout is not None and elapsed > timeout:
            return None
    raise CalledOff


@functools.cache
def _guard(owner: int) -> IO[bytes]:
    """Start the guard of process ``owner``, and return the pipe to it."""
    process = subprocess.Popen(
        [sys.executable, "-P", process_tree.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )
    atexit.register(_dismiss, process)
    assert process.stdin
    return process.stdin


def _dismiss(guard: "subprocess.Popen[bytes]") -> None:
    # A forked child may still hold the pipe open.
    with contextlib.suppress(subprocess.TimeoutExpired):
        guard.communicate(timeout=1)
