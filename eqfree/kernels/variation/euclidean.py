"""The p-variation of a vector-valued path in the Euclidean norm, for p > 1.

The programme best[j] = max over i < j of best[i] + |x[j] - x[i]|^p skips whole dyadic blocks of i
whose enclosing ball cannot hold a winner. The idea is that of Korepanov, Lyons and Zorin-Kranich's
p-var library.
"""

import math

import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.errors import InputError
from eqfree.kernels.jit import inline, kernel
from eqfree.kernels.variation.layout import plain
from eqfree.kernels.variation.powers import raised

# Random paths need under 100 distances a point. A path on which little can be skipped needs a
# number that grows with its length; these limits admit every path of up to 7,000 points.
DISTANCES_PER_POINT = 2000
SPARE_DISTANCES = 50_000_000


@inline
def _distance(path: FloatArray, first: int, second: int, unit: float) -> float:
    """Measure in multiples of ``unit``, so that the squares stay in range."""
    total = 0.0
    for axis in range(path.shape[1]):
        total += ((path[first, axis] - path[second, axis]) / unit) ** 2
    return unit * math.sqrt(total)


@kernel
def _search(path: FloatArray, p: float, unit: float, best: FloatArray, links: IntArray) -> bool:
    """Fill ``best`` and ``links``, or return False if that passes the limit on work."""
    size = len(path)
    # The block that ends at i is as long as the lowest set bit of i + 1, as in a Fenwick tree.
    radii = np.zeros(size)
    for last in range(size):
        for index in range((last + 1) & last, last):
            radii[last] = max(radii[last], _distance(path, index, last, unit))
    allowance = SPARE_DISTANCES
    link = 0
    for point in range(1, size):
        most = best[link] + raised(_distance(path, link, point, unit), p)
        candidate = point - 1
        while candidate >= 0:
            allowance -= 1
            distance = _distance(path, candidate, point, unit)
            if best[candidate] + raised(distance + radii[candidate], p) <= most:
                candidate &= candidate + 1
            else:
                total = best[candidate] + raised(distance, p)
                if total > most:
                    most, link = total, candidate
            candidate -= 1
        best[point] = most
        links[point] = link
        allowance += DISTANCES_PER_POINT
        if allowance < 0:
            return False
    return True


def euclidean_programme(path: FloatArray, p: float) -> tuple[float, IntArray]:
    """Return the p-variation of an (m, d) path, and each point's best predecessor."""
    best, links = np.zeros(len(path)), np.zeros(len(path), dtype=np.int64)
    unit = math.ldexp(0.5, math.frexp(np.abs(path - path[0]).max())[1])
    if not _search(plain(path), p, unit, best, links):
        raise InputError(
            f"The {p:g}-variation of this vector-valued path of {len(path)} points needs more than "
            f"the limit of {DISTANCES_PER_POINT} distances a point. Record fewer points."
        )
    return float(best[-1]), links
