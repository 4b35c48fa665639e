"""The error of a field that the patches do not resolve.

A front that is thinner than a gap can stick between two patches, in the main run and in its check
alike, so the gap between the runs says nothing of it.
"""

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.drivers.patches.axis import Axis
from eqfree.drivers.patches.grid import Grid
from eqfree.drivers.patches.interpolation import neighbour_matrix

# On 1.5 times the patches, a resolved field keeps a fifth of its roughness, and a jump all of it.
RESOLVED, UNRESOLVED = 0.45, 0.75


class Resolution:
    """Compares the roughness of the coarse field on two grids, the second being the finer."""

    def __init__(self, main: Grid, check: Grid) -> None:
        self._misfits = [[_misfit(axis) for axis in grid.axes] for grid in (main, check)]

    def unresolved(self, main: FloatArray, check: FloatArray) -> FloatArray:
        """Return each field's roughness on the finer grid, as far as more patches leave it."""
        rough, finer = (
            np.array([_largest(matrix, field, axis) for axis, matrix in enumerate(matrices)])
            for matrices, field in zip(self._misfits, (main, check), strict=True)
        )
        kept = np.divide(finer, rough, out=np.ones_like(finer), where=rough > 0)
        return (finer * np.interp(kept, [RESOLVED, UNRESOLVED], [0, 1])).max(axis=0)


def _misfit(axis: Axis) -> FloatArray:
    """Return the map to each patch's value less what its neighbours foretell, off the walls."""
    nodes, length = axis.origins.astype(float), axis.cells if axis.periodic else None
    matrix = np.eye(axis.count) - neighbour_matrix(nodes, length)
    if axis.periodic:
        return matrix
    # A jump at a wall shows half as much in the next patch as one further in would.
    matrix[[1, -2]] *= 2
    return matrix[1:-1]


def _largest(matrix: FloatArray, field: FloatArray, axis: int) -> FloatArray:
    return np.abs(np.tensordot(matrix, field, (1, axis))).reshape(-1, field.shape[-1]).max(axis=0)
