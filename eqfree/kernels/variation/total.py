"""``p_variation`` and its partition: checking the input and choosing the method."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.errors import InputError
from eqfree.core.inputs import as_floats, as_positive
from eqfree.kernels.threads import map_threads
from eqfree.kernels.variation.euclidean import euclidean_programme
from eqfree.kernels.variation.real import real_partition, real_variations

# About a millisecond of work, against 0.1 ms to start threads.
POINTS_PER_TASK = 1 << 18


def p_variation(path: ArrayLike, p: float, *, batch: bool | None = None) -> Any:
    """Compute the supremum, over all partitions, of the sum of ``abs(step) ** p``, with no root.

    The value is exact. A real path takes linear time whatever its shape. A vector-valued path is
    measured in the Euclidean norm, in about m log m steps if it is random and m^2 at worst; it is
    refused if it needs over 2,000 distances a point.

    Parameters
    ----------
    path : (m,), (m, d), (n, m) or (n, m, d) array
        One path of m points, or n of them.
    p
        Any positive exponent.
    batch
        Needed for two axes only: True for n real paths, one a row, and False for one path with a
        row for each point. A single column is one real path.

    Returns
    -------
    float for one path, (n,) array for a batch
    """
    p = as_positive(p, "p")
    paths, batch = _as_paths(path, batch)
    count, size, _ = paths.shape
    totals = np.zeros(count)
    if paths.size and size > 1:
        rows = max(POINTS_PER_TASK // size, 1)
        parts = [paths[first : first + rows] for first in range(0, count, rows)]
        totals = np.concatenate(list(map_threads(lambda part: _variations(part, p), parts)))
    if not np.isfinite(totals).all():
        raise InputError(f"The {p:g}-variation overflows a float. Give the path in larger units.")
    return totals if batch else float(totals[0])


def p_variation_partition(path: ArrayLike, p: float) -> IntArray:
    """Find the increasing indices, both ends included, at which the p-variation is attained.

    ``path`` is one path, (m,) or (m, d). Where several partitions tie, one is returned.
    """
    p = as_positive(p, "p")
    points = _as_paths(path, batch=False)[0][0]
    size = len(points)
    if p <= 1 or size <= 2:
        return np.arange(size)
    if (points == points[0]).all():
        return np.array([0, size - 1])
    # The partition does not depend on units, and in these no power overflows or vanishes.
    points = points / 2 - points[0] / 2
    points /= np.ptp(points, axis=0).max()
    if points.shape[1] == 1:
        return real_partition(points[:, 0], p)
    links = euclidean_programme(points, p)[1]
    indices = [size - 1]
    while indices[-1]:
        indices.append(int(links[indices[-1]]))
    return np.array(indices[::-1])


def _as_paths(path: ArrayLike, batch: bool | None) -> tuple[FloatArray, bool]:
    """Return (n, m, d) paths, and whether the caller gave a batch."""
    array = as_floats(path, "path")
    if batch is None:
        if array.ndim == 2 and array.shape[1] != 1:
            rows, columns = array.shape
            raise InputError(
                f"A path of shape {array.shape} can be read in two ways. Pass batch=True for "
                f"{rows} real paths of {columns} points, or batch=False for one path of {rows} "
                f"points in {columns} dimensions."
            )
        batch = array.ndim > 2
    paths = array if batch else array[None]
    if paths.ndim not in (2, 3):
        expected = "a batch, (n, m) or (n, m, d)" if batch else "one path, (m,) or (m, d)"
        raise InputError(f"path must be {expected}, but has shape {array.shape}.")
    return np.atleast_3d(paths), batch


def _variations(paths: FloatArray, p: float) -> FloatArray:
    real = paths.shape[2] == 1
    if real and p > 1:
        return real_variations(paths[:, :, 0], p)
    with np.errstate(over="ignore"):
        if p > 1:
            return np.array([euclidean_programme(path, p)[0] for path in paths])
        # A concave power gains from every extra point, so the finest partition is best.
        steps = np.abs(np.diff(paths, axis=1))
        lengths = steps[:, :, 0] if real else np.hypot.reduce(steps, axis=2)
        return (lengths**p).sum(axis=1)
