"""Cutting a request into chunks. How it is cut never changes a result."""

import math

import numpy as np

from eqfree.core.arrays import IntArray
from eqfree.micro.model import MicroModel
from eqfree.micro.python_runners import rows_by_label
from eqfree.micro.request import Request

# As in kernels.streams, which a worker that runs a Python model has no need to import.
LANES = 64
# A compiled chunk takes from about 0.2 ms, which repays a thread, to 20 ms, which keeps the bar
# and Ctrl-C alive. Its recorded values stay within the processor's cache.
FEWEST_STEPS = 200_000
MOST_STEPS = 10_000_000
MOST_VALUES = 200_000
# A chunk on a worker is sent back in one message, of 32 MB at most.
MOST_VALUES_SENT = 4_000_000


def compiled_chunk(model: MicroModel, request: Request, threads: int) -> int:
    """Return how many bursts of a compiled model a thread takes at a time."""
    count, rows, dimension = request.shape
    steps = request.duration / model.time_step()
    share = max(count / (4 * threads) if threads > 1 else count, FEWEST_STEPS / steps)
    bursts = min(share, MOST_STEPS / steps, MOST_VALUES / (rows * dimension))
    return LANES * int(np.ceil(bursts / LANES))


class Pieces:
    """The smallest parts of a request that can run alone. A chunk is a range of them."""

    def __init__(self, model: MicroModel, request: Request) -> None:
        compiled = model.runs_compiled()
        labels = np.arange(len(request)) // LANES if compiled else model.inseparable(request)
        self._order, self._edges = rows_by_label(labels)
        self.count = self.left = len(self._edges) - 1
        self._most = MOST_VALUES_SENT * self.count / math.prod(request.shape)

    def take(self, wanted: float) -> range:
        """Hand out about ``wanted`` of the pieces that are left, and at least one."""
        first = self.count - self.left
        size = max(int(min(wanted, self._most, self.left)), 1)
        self.left -= size
        return range(first, first + size)

    def rows(self, chunk: range) -> IntArray:
        return self._order[self._edges[chunk.start] : self._edges[chunk.stop]]
