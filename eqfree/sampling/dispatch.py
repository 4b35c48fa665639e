"""Running a request on an executor, through the death of workers."""

import collections
import contextlib
import logging
import math
import pathlib
import queue
import tempfile
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from typing import TypeAlias

import attrs

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.errors import EqfreeError, SimulationError
from eqfree.micro.model import MicroModel
from eqfree.micro.request import Request, describe
from eqfree.sampling.chunks import Pieces
from eqfree.sampling.shipping import Outcome, Parcel, at_home, pack, run_chunk
from eqfree.sampling.workers import Workers

logger = logging.getLogger("eqfree")

# A task costs an executor up to a few milliseconds. A chunk that is killed loses its work.
SHORTEST_CHUNK_SECONDS = 0.25
LONGEST_CHUNK_SECONDS = 0.5
# Tasks to offer an executor before it has shown how many workers it has.
FIRST_TASKS = 64
# A chunk that was under way at two deaths is run alone, to see whether it is their cause.
DEATHS_BEFORE_ISOLATION = 2
MOST_DEATHS = 4

_Promise: TypeAlias = Future[Outcome | None]


@attrs.frozen
class _Task:
    chunk: range
    deaths: int = 0
    with_source: bool = False

    @property
    def isolated(self) -> bool:
        return self.deaths >= DEATHS_BEFORE_ISOLATION


@attrs.define
class Dispatch:
    """One request on its way through the workers. ``deliver`` gets each chunk's rows and paths."""

    model: MicroModel
    request: Request
    workers: Workers
    deliver: Callable[[IntArray, FloatArray], None]
    _pieces: Pieces = attrs.field(init=False)
    _ticket: str = attrs.field(init=False)
    _reports: pathlib.Path = attrs.field(init=False)
    _pool: Executor | None = attrs.field(init=False, default=None)
    _parcels: dict[bool, Parcel] = attrs.field(init=False, factory=dict)
    _again: collections.deque[_Task] = attrs.field(init=False, factory=collections.deque)
    _running: dict[_Promise, _Task] = attrs.field(init=False, factory=dict)
    _ended: queue.SimpleQueue[_Promise] = attrs.field(init=False, factory=queue.SimpleQueue)

    def run(self) -> None:
        self._pieces = Pieces(self.model, self.request)
        with contextlib.ExitStack() as stack:
            self._ticket = stack.enter_context(at_home(self.model))
            if self.workers.timeout:
                self._reports = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory()))
            try:
                while self._pieces.left or self._again or self._running:
                    self._submit_more()
                    # Without a time limit, Windows would not let Ctrl-C through.
                    with contextlib.suppress(queue.Empty):
                        self._collect(self._ended.get(timeout=0.5))
            except BaseException:
                self._abandon()
                raise

    def _submit_more(self) -> None:
        if not (self._pieces.left or self._again):
            return
        workers, slots = self.workers, self.workers.slots
        room = FIRST_TASKS + 2 * slots if workers.executor else 2 * slots
        if any(task.isolated for task in self._running.values()):
            return
        while len(self._running) < room and (self._again or self._pieces.left):
            if self._again and self._again[0].isolated and self._running:
                return
            task = self._again.popleft() if self._again else _Task(self._next_chunk())
            self._submit(attrs.evolve(task, with_source=workers.with_source))
            if task.isolated:
                return

    def _next_chunk(self) -> range:
        """Take chunks that shrink as the work runs out, so that all workers end together."""
        workers, pieces = self.workers, self._pieces
        if workers.pace is None or workers.timeout:
            return pieces.take(1)
        per_second = 1 / (workers.pace * self.request.duration)
        even_share = math.ceil(pieces.count / workers.slots)
        shortest = SHORTEST_CHUNK_SECONDS if workers.executor else SHORTEST_CHUNK_SECONDS / 25
        least = min(shortest * per_second, even_share)
        size = max(pieces.left / (2 * workers.slots), least)
        return pieces.take(min(size, LONGEST_CHUNK_SECONDS * per_second))

    def _submit(self, task: _Task) -> None:
        pool = self._pool = self._pool or self.workers.pool()
        if task.with_source not in self._parcels:
            self._parcels[task.with_source] = (
                Parcel(self._ticket, b"", None)
                if isinstance(pool, ThreadPoolExecutor)
                else pack(self.model, self._ticket, with_source=task.with_source)
            )
        part = self.request.part(self._pieces.rows(task.chunk))
        timeout = self.workers.timeout
        deadline = (timeout, self._reports / str(task.chunk.start)) if timeout else None
        try:
            future = pool.submit(run_chunk, self._parcels[task.with_source], part, deadline)
        except BrokenExecutor as error:
            future = Future()
            future.set_exception(error)
        self._running[future] = task
        future.add_done_callback(self._ended.put)

    def _collect(self, future: _Promise) -> None:
        task = self._running.get(future)
        if task is None:
            return
        if future.cancelled():
            raise self._failure(task, "the executor cancelled it.")
        error = future.exception()
        if error is None:
            self._accept(future)
        elif isinstance(error, EqfreeError | KeyboardInterrupt):
            raise error
        elif isinstance(error, BrokenExecutor) and not self.workers.executor:
            self._recover(error)
        else:
            cause = f"the executor lost it, with {describe(error)}"
            raise self._failure(task, cause) from error

    def _accept(self, future: _Promise) -> None:
        outcome, task = future.result(), self._running.pop(future)
        if outcome is None:
            self.workers.with_source = True
            self._again.append(task)
            return
        chunk = task.chunk
        self.workers.seen.add(outcome.worker)
        self.workers.pace = max(outcome.seconds, 1e-6) / (len(chunk) * self.request.duration)
        self.deliver(self._pieces.rows(chunk), outcome.paths)

    def _accept_finished(self) -> None:
        for future in list(self._running):
            if future.done() and not future.cancelled() and future.exception() is None:
                self._accept(future)

    def _recover(self, error: BaseException) -> None:
        """Queue again, with their seeds, the chunks that were under way when a worker died."""
        self.workers.close()
        self._pool = None
        self._accept_finished()
        lost = list(self._running.values())
        self._running.clear()
        for task in lost:
            self._refuse_if_late(task)
            deaths, middle = task.deaths + 1, len(task.chunk) // 2
            if task.isolated and middle:
                halves = task.chunk[middle:], task.chunk[:middle]
                self._again.extendleft(_Task(half, task.deaths) for half in halves)
            elif deaths >= MOST_DEATHS:
                cause = f"its worker died {deaths} times, as from a crash or a lack of memory."
                raise self._failure(task, cause) from error
            else:
                self._again.append(_Task(task.chunk, deaths))
        logger.warning("A worker died. Its bursts are run again, with the same seeds.")

    def _refuse_if_late(self, task: _Task) -> None:
        if self.workers.timeout:
            report = self._reports / str(task.chunk.start)
            if report.is_file() and (text := report.read_text(errors="replace")):
                place = "\n".join(text.strip().rpartition("\n\n")[2].splitlines()[:5])
                cause = f"it timed out, and was killed after timeout = {self.workers.timeout:g} s."
                raise self._failure(task, f"{cause}\n{place}")

    def _failure(self, task: _Task, cause: str) -> SimulationError:
        rows = self._pieces.rows(task.chunk)
        company = f" It is the first of {len(rows)} in one task." if len(rows) > 1 else ""
        return self.request.failure(int(rows[0]), cause + company)

    def _abandon(self) -> None:
        """Keep what has finished, and stop the rest."""
        try:
            with contextlib.suppress(EqfreeError):
                self._accept_finished()
        finally:
            if self.workers.executor:
                for future in self._running:
                    future.cancel()
            self.workers.close()
