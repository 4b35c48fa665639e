"""Where bursts run: this process, its threads, local processes or a user's executor."""

import contextlib
import os
import sys
import threading
import time
import weakref
from concurrent.futures import Executor
from typing import Any

from eqfree.core.errors import InputError
from eqfree.core.inputs import as_count, as_positive
from eqfree.core.limits import MOST_WORKERS, require_size
from eqfree.micro.process_tree import kill_tree

IDLE_SECONDS = 300
# A wait on Windows counts milliseconds in 32 bits.
LONGEST_TIMEOUT = 4_000_000
PARENT_POLL_SECONDS = 0.2


class Workers:
    """The workers of a sampler and its siblings, and what has been learnt about them.

    Attributes
    ----------
    count, executor
        Which of the two was given, if either.
    seen
        The workers that have sent back a chunk.
    pace
        The seconds that a unit of micro time last took, for the smallest piece of work.
    with_source
        Whether the workers need the user's modules sent to them.
    """

    def __init__(self, workers: int | Executor | None, timeout: float | None) -> None:
        self.executor = workers if isinstance(workers, Executor) else None
        if hasattr(workers, "get_executor"):
            raise InputError("Give a Dask client as workers=client.get_executor(pure=False).")
        counted = workers is not None and self.executor is None
        self.count = as_count(workers, "workers", most=MOST_WORKERS) if counted else None
        self.timeout = None if timeout is None else as_positive(timeout, "timeout")
        require_size("seconds in timeout", self.timeout or 0, LONGEST_TIMEOUT, "Leave it out.")
        if self.timeout and self.executor:
            raise InputError(
                "timeout needs workers that eqfree may kill, so give workers as a count. "
                "An ExternalModel has a timeout field, which works on any executor."
            )
        self.seen: set[tuple[str, int, int]] = set()
        self.pace: float | None = None
        self.with_source = False
        self._pool: Any = None
        self._surroundings: object = None
        self._finalizer: Any = None

    @property
    def slots(self) -> int:
        """How many chunks are known to run at once."""
        return max(len(self.seen), 1) if self.executor else self.count or 1

    def pool(self) -> Executor:
        """Return the executor, starting local processes if need be."""
        if self.executor:
            return self.executor
        # A process keeps the folder and the environment that it began with.
        surroundings = os.getcwd(), dict(os.environ), list(sys.path)
        if surroundings != self._surroundings:
            import loky

            self.close()
            self._pool = loky.ProcessPoolExecutor(
                self.slots, timeout=IDLE_SECONDS, initializer=_start_worker, initargs=(os.getpid(),)
            )
            self._surroundings = surroundings
            self._finalizer = weakref.finalize(self, self._pool.shutdown, wait=False)
        return self._pool

    def close(self) -> None:
        """End the local processes and all that they started. A user's executor is left alone."""
        if self._pool is not None:
            pool, self._pool, self._surroundings = self._pool, None, None
            self._finalizer.detach()
            pool.shutdown(kill_workers=True)


def _start_worker(parent: int) -> None:
    import signal

    # Ctrl-C reaches the whole process group, and it is for the parent to end its workers.
    signal.signal(signal.SIGINT, lambda *_: None)
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()


def _die_with(parent: int) -> None:
    import psutil

    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(PARENT_POLL_SECONDS)
    kill_tree(os.getpid())
