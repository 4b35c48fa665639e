"""What lies between the patches.

The check is given the start and the sources that its patches miss. A feature in a gap then parts
it from the main run, and so shows in the interval.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.drivers.patches.grid import Grid
from eqfree.micro.patch import PatchModel

SOURCE_TIMES = 8


class Gaps:
    """Compares fields on the patches of ``grid`` with the same on patches that fill the gaps."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.dense = grid, grid.dense()
        pairs = list(zip(grid.axes, self.dense.axes, strict=True))
        self._resampling = [a.resampling(b.centres) for a, b in pairs]
        nearest = [np.abs(a.centres[:, None] - b.centres).argmin(axis=0) for a, b in pairs]
        members = [np.arange(n)[:, None] == k for n, k in zip(grid.counts, nearest, strict=True)]
        self._means = [rows / np.maximum(rows.sum(axis=1, keepdims=True), 1) for rows in members]

    def missed(self, field: Callable[[Grid], FloatArray]) -> FloatArray:
        """Return, on each patch, the mean around it of a field less its interpolation."""
        grid, dense = self.grid, self.dense
        seen = along_axes(self._resampling, grid.coarse(field(grid)))
        means = along_axes(self._means, dense.coarse(field(dense)) - seen).reshape(-1, grid.fields)
        shape = *grid.shape[:2], *[1] * len(grid.axes)
        return np.broadcast_to(means.T.reshape(shape), grid.inner_shape)

    def missed_sources(
        self, model: PatchModel, u: FloatArray, times: FloatArray
    ) -> Callable[[float], FloatArray]:
        """Return, by time, what is missed of the rates in a field that is level at u's mean."""
        from scipy.interpolate import make_interp_spline

        def sources(t: float, grid: Grid) -> FloatArray:
            return np.nan_to_num(grid.rates(model, grid.level(u), t), posinf=0, neginf=0)

        knots = np.linspace(times[0], times[-1], SOURCE_TIMES)
        values = [self.missed(functools.partial(sources, t)) for t in knots]
        return make_interp_spline(knots, values, k=1)


def along_axes(matrices: Sequence[FloatArray], field: FloatArray) -> FloatArray:
    """Multiply each leading axis of a field by its matrix."""
    for axis, matrix in enumerate(matrices):
        field = np.moveaxis(np.tensordot(matrix, field, (1, axis)), 0, axis)
    return field
