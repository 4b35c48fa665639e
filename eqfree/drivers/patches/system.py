"""The patches of a lattice model, as one system of ordinary differential equations."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.drivers.patches.axis import Axis
from eqfree.drivers.patches.grid import Boundary, Grid
from eqfree.micro.patch import PatchModel


class PatchSystem(Grid):
    """Fills in the edges of the patches, and asks the model for its rates, plus ``source``."""

    def __init__(
        self, model: PatchModel, axes: Sequence[Axis], fields: int, boundary: Boundary
    ) -> None:
        super().__init__(axes, fields)
        self.model, self.boundary = model, boundary
        self.source: Callable[[float], FloatArray | float] = lambda t: 0.0
        self.walls = self.spread([axis.on_wall for axis in axes]).any(axis=0)
        self.pinned = np.broadcast_to(self.walls[self.inner], self.inner_shape)
        self.couple(axes)

    def couple(self, axes: Sequence[Axis]) -> None:
        """Fill in the edges as ``axes`` do, which may differ from the grid's in their stiffness."""
        from scipy import sparse

        coupling = functools.reduce(sparse.kron, [axis.coupling() for axis in axes])
        self.coupling = sparse.csr_array(coupling)[self._order(2)][:, self._order(0)]
        self.coupling.eliminate_zeros()

    def _order(self, edges: int) -> Any:
        """List, patch by patch, the rows of a Kronecker product over the axes."""
        shape = [length for axis in self.axes for length in (axis.count, axis.size + edges)]
        rows = np.arange(math.prod(shape)).reshape(shape)
        return rows.transpose(*range(0, rows.ndim, 2), *range(1, rows.ndim, 2)).ravel()

    def padded(self, state: FloatArray, t: float) -> FloatArray:
        """Return the field on the patches and their edges."""
        inner, walls = state.reshape(self.inner_shape), self.walls
        if walls.any():
            held = np.zeros(self.shape)
            held[:, walls] = self.evaluate(self.boundary, "boundary", self.x[..., walls], t)
            inner = np.where(self.pinned, held[self.inner], inner)
        u = (self.coupling @ inner.reshape(self.fields, -1).T).T.reshape(self.shape)
        return np.where(walls, held, u) if walls.any() else u

    def rate(self, t: float, state: FloatArray) -> FloatArray:
        rates = self.rates(self.model, self.padded(state, t), t) + self.source(t)
        return np.where(self.pinned, 0.0, rates).ravel()

    def jacobian(self, t: float, state: FloatArray, sizes: FloatArray) -> Any:
        """Return the sparse derivative of ``rate``: the model's own, through the coupling."""
        from scipy import sparse

        u, free = self.padded(state, t), ~self.pinned.ravel()
        slopes, columns = map(np.ravel, zip(*self.slopes(self.model, u, t, sizes), strict=True))
        rows = np.tile(np.arange(state.size), slopes.size // state.size)
        # A difference may leave the model's domain. The solver copes with a rough Jacobian.
        kept = free[rows] & ~np.tile(self.walls.ravel(), self.fields)[columns] & np.isfinite(slopes)
        local = sparse.csr_array((slopes[kept], (rows[kept], columns[kept])), (state.size, u.size))
        coupling = sparse.kron(sparse.eye_array(self.fields), self.coupling)
        jacobian = sparse.csc_array(local @ coupling @ sparse.diags_array(free.astype(float)))
        jacobian.eliminate_zeros()
        return jacobian

    def by_axis(self, inner: FloatArray) -> FloatArray:
        """Rearrange the inner points as (patches, points[, patches, points], fields)."""
        flat = np.empty((inner[0].size, self.fields))
        flat[self._order(0)] = inner.reshape(self.fields, -1).T
        return flat.reshape(*(n for axis in self.axes for n in (axis.count, axis.size)), -1)
