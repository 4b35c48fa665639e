"""Ending a process with all that it started.

Run as a script, this is the guard: it is told on its standard input of each command that starts
(+pid) or ends (-pid). When the pipe closes, as it does even if its parent was killed outright, it
ends those that are left.
"""

import contextlib
import os
import signal
import sys


def kill_tree(pid: int) -> None:
    """Kill a running process, its descendants, and those that it orphaned in its process group."""
    import psutil

    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        family = root.children(recursive=True)
        for process in [*family, root] if pid == os.getpid() else [root, *family]:
            with contextlib.suppress(psutil.Error):
                process.kill()
    kill_group(pid)


def kill_group(leader: int) -> None:
    """Kill what is left of a process group, on systems that have them."""
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def guard() -> None:
    # On Windows, Ctrl-C reaches every process of the console.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    running: set[int] = set()
    for line in sys.stdin:
        (running.add if line.startswith("+") else running.discard)(int(line[1:]))
    for pid in running:
        kill_tree(pid)


if __name__ == "__main__":
    guard()
