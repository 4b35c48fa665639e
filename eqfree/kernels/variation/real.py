"""The p-variation of real paths, for p > 1."""

import numpy as np

from eqfree.core.arrays import BoolArray, FloatArray, IntArray
from eqfree.kernels.jit import kernel
from eqfree.kernels.variation.layout import plain
from eqfree.kernels.variation.programme import by_envelopes, by_scanning
from eqfree.kernels.variation.turns import cancel_pairs, find_turns


@kernel
def _solve(
    paths: FloatArray,
    p: float,
    totals: FloatArray,
    floats: FloatArray,
    integers: IntArray,
    flags: BoolArray,
) -> int:
    """Fill ``totals``. The last path's turns and links stay in the workspace; count its turns."""
    heights, best, limits = floats[0], floats[1], floats[2]
    links, below = integers[0], integers[1]
    best[0] = 0.0
    links[0] = -1
    below[0] = -1
    count = 0
    for row in range(totals.size):
        count = cancel_pairs(heights, find_turns(paths[row], heights), p, flags)
        if not by_scanning(heights[:count], p, best, links, below):
            by_envelopes(heights[:count], p, best, links, below, limits)
        totals[row] = best[count - 1]
    return count


@kernel
def _locate(path: FloatArray, heights: FloatArray, links: IntArray) -> IntArray:
    """Follow the links back, and find each turn's value in a path that ends on a maximum.

    Any points that hold these values in this order give the same sum, so the programme need not
    carry indices along.
    """
    indices = np.empty(heights.size, dtype=np.int64)
    filled = heights.size
    turn = heights.size - 1
    sign = 1.0
    for index in range(path.size - 1, -1, -1):
        if turn >= 0 and path[index] == sign * heights[turn]:
            filled -= 1
            indices[filled] = index
            turn = links[turn]
            sign = -sign
    indices[filled] = 0
    return indices[filled:]


def _run(paths: FloatArray, p: float) -> tuple[FloatArray, FloatArray, IntArray]:
    # NumPy, unlike numba, asks for huge pages, which keeps long paths as fast as short ones.
    size = paths.shape[1]
    totals = np.empty(len(paths))
    floats, integers = np.empty((3, size)), np.empty((2, size), dtype=np.int64)
    count = _solve(plain(paths), p, totals, floats, integers, np.empty(size, dtype=np.bool_))
    return totals, floats[0, :count], integers[0, :count]


def real_variations(paths: FloatArray, p: float) -> FloatArray:
    """Return the p-variation of each row of (n, m) ``paths``."""
    return _run(paths, p)[0]


def real_partition(path: FloatArray, p: float) -> IntArray:
    """Return the indices of a best partition of a path that is not constant."""
    ends_rising = path[path != path[-1]][-1] < path[-1]
    path = plain(path if ends_rising else -path)
    _, heights, links = _run(path[None], p)
    return _locate(path, heights, links)
