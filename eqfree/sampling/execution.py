"""Running a request in chunks."""

from collections.abc import Iterator

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import EqfreeError, SimulationError
from eqfree.kernels.threads import core_count, map_threads
from eqfree.micro.model import MicroModel
from eqfree.micro.request import Request, Runner

LANES = 64
# A compiled chunk takes from about 0.2 ms, which repays a thread, to 20 ms, which keeps the bar
# and Ctrl-C alive. Its recorded values stay within the processor's cache.
FEWEST_STEPS = 200_000
MOST_STEPS = 10_000_000
MOST_VALUES = 200_000
PYTHON_CHUNKS = 200


def run_request(
    model: MicroModel, request: Request, workers: int | None, paths: FloatArray
) -> Iterator[int]:
    """Fill ``paths``, and yield the number of bursts in each chunk as it ends."""
    runner = model.runner(request)
    compiled = getattr(model, "jit", False)
    threads = (workers or core_count()) if compiled else 1
    size = _compiled_chunk(model, request, threads) if compiled else len(request) // PYTHON_CHUNKS
    size = max(size, 1)

    def run_chunk(first: int) -> int:
        rows = slice(first, first + size)
        part = request.part(rows)
        paths[rows] = _run_checked(runner, part)
        return len(part)

    return map_threads(run_chunk, range(0, len(request), size), threads)


def _compiled_chunk(model: MicroModel, request: Request, threads: int) -> int:
    count, rows, dimension = request.shape
    steps = (request.times[-1] - request.times[0]) / model.time_step()
    share = max(count / (4 * threads) if threads > 1 else count, FEWEST_STEPS / steps)
    bursts = min(share, MOST_STEPS / steps, MOST_VALUES / (rows * dimension))
    return LANES * int(np.ceil(bursts / LANES))


def _run_checked(runner: Runner, request: Request) -> FloatArray:
    try:
        with np.errstate(all="ignore"):
            paths = runner(request)
    except EqfreeError:
        raise
    except Exception as error:
        raise _locate(runner, request, error) from error
    finite = np.isfinite(paths)
    if not finite.all():
        burst, row, axis = np.argwhere(~finite)[0]
        kind = "NaN" if np.isnan(paths[burst, row, axis]) else "an infinity (overflow)"
        raise request.failure(
            burst,
            f"it blew up, giving {kind} at t = {request.times[row]:g}. Try a smaller dt or another "
            "start, or keep the starts in the model's domain with bounds in its variables.",
        )
    return paths


def _locate(runner: Runner, request: Request, error: Exception) -> SimulationError:
    """Find the first burst that raises, by halving."""
    while len(request) > 1:
        half = len(request) // 2
        try:
            runner(request.part(slice(half)))
            request = request.part(slice(half, None))
        except Exception:
            request = request.part(slice(half))
    return request.failure(0, f"{type(error).__name__}: {error}")
