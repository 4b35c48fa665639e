"""Measuring how strongly a patch's edge is linked, against the whole patch."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.drivers.patches.axis import Axis
from eqfree.drivers.patches.grid import Grid
from eqfree.micro.patch import PatchModel


def with_stiffness(
    model: PatchModel, grid: Grid, u: FloatArray, t: float, sizes: FloatArray
) -> list[Axis]:
    """Return the grid's axes, each with the greatest stiffness of any pair of fields."""
    rank, count = len(grid.axes), u[0].size
    numbers = np.arange(count).reshape(u.shape[1:])
    links = np.zeros((rank, grid.fields, *grid.inner_shape))
    for slopes, columns in grid.slopes(model, u, t, sizes):
        for index in range(rank):
            onwards = columns % count == np.roll(numbers, -1, 1 + index)[grid.inner]
            links[index, columns.flat[0] // count] += np.abs(np.nan_to_num(slopes)) * onwards
    axes = []
    for index, axis in enumerate(grid.axes):
        chains = np.moveaxis(links[index], 3 + index, -1)
        chains = chains.reshape(grid.fields**2, -1, axis.size).mean(axis=1)
        ratios = [(chain[-1] / chain).sum() for chain in chains if chain.all()]
        axes.append(attrs.evolve(axis, stiffness=float(max(ratios, default=axis.size))))
    return axes
