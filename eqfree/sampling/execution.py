"""Running a request in chunks, wherever its model runs best."""

import time
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.errors import SimulationError
from eqfree.kernels.threads import core_count, map_threads
from eqfree.micro.model import MicroModel
from eqfree.micro.request import Request, run_checked
from eqfree.sampling.chunks import Pieces, compiled_chunk
from eqfree.sampling.workers import Workers

# Work in this process that is not yet counted, shown or stored.
CHUNK_SECONDS = 0.05
# A few quick bursts do not prove that the rest are quick.
CHUNK_GROWTH = 8
LONGEST_DESCRIPTION = 500

Finished: TypeAlias = Callable[[IntArray], None]


def run_request(
    model: MicroModel, request: Request, workers: Workers, paths: FloatArray, finished: Finished
) -> None:
    """Fill ``paths``, calling ``finished`` with the rows of each chunk as it ends."""
    compiled = model.runs_compiled()
    try:
        if workers.executor or workers.timeout or (workers.slots > 1 and not compiled):
            _run_on_executor(model, request, workers, paths, finished)
        elif compiled:
            _run_on_threads(model, request, workers.count or core_count(), paths, finished)
        else:
            _run_here(model, request, paths, finished)
    except SimulationError as error:
        error.args = (f"{error}\nwhere model is {repr(model)[:LONGEST_DESCRIPTION]}",)
        raise


def rerun(model: MicroModel, workers: Workers, request: Request) -> FloatArray:
    """Run a request outside all accounts."""
    paths = np.empty(request.shape)
    run_request(model, request, workers, paths, lambda rows: None)
    return paths


def _run_here(model: MicroModel, request: Request, paths: FloatArray, finished: Finished) -> None:
    runner, pieces, size = model.runner(request), Pieces(model, request), 1.0
    while pieces.left:
        began, chunk = time.perf_counter(), pieces.take(size)
        rows = pieces.rows(chunk)
        paths[rows] = run_checked(runner, request.part(rows))
        seconds = time.perf_counter() - began
        size = len(chunk) * CHUNK_SECONDS / max(seconds, CHUNK_SECONDS / CHUNK_GROWTH)
        finished(rows)


def _run_on_threads(
    model: MicroModel, request: Request, threads: int, paths: FloatArray, finished: Finished
) -> None:
    runner = model.runner(request)
    size = compiled_chunk(model, request, threads)

    def run_chunk(first: int) -> IntArray:
        rows = slice(first, min(first + size, len(request)))
        paths[rows] = run_checked(runner, request.part(rows))
        return np.arange(rows.start, rows.stop)

    for rows in map_threads(run_chunk, range(0, len(request), size), threads):
        finished(rows)


def _run_on_executor(
    model: MicroModel, request: Request, workers: Workers, paths: FloatArray, finished: Finished
) -> None:
    from eqfree.sampling.dispatch import Dispatch

    def deliver(rows: IntArray, values: FloatArray) -> None:
        paths[rows] = values
        finished(rows)

    Dispatch(model, request, workers, deliver).run()
