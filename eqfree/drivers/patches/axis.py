"""The patches along one direction, and the coupling between them."""

import functools
from typing import Any

import attrs
import numpy as np

from eqfree.core.arrays import BoolArray, FloatArray, IntArray
from eqfree.drivers.patches.interpolation import polynomial_matrix, spectral_matrix

SPECTRAL = "spectral"


@attrs.frozen(kw_only=True, slots=False)
class Axis:
    """``count`` patches of ``size`` inner points, on the lattice ``low + spacing * (0...cells)``.

    A patch starts and spans a whole number of periods, so all patches meet the medium in the same
    phase. With walls, the first and last patches touch them. ``stiffness`` is the conductance of an
    edge's link over that of a whole patch.
    """

    low: float
    spacing: float
    cells: int
    period: int
    periodic: bool
    count: int
    size: int
    order: int | str
    stiffness: float = 1.0

    @functools.cached_property
    def origins(self) -> IntArray:
        """The lattice index of each patch's lower edge."""
        if self.periodic:
            places = np.arange(self.count) / self.count * self.cells
        else:
            shares = np.linspace(0, 1, self.count)
            # One polynomial through evenly spaced patches would swing wildly near the walls.
            shares = np.sin(np.pi / 2 * shares) ** 2 if self.order == SPECTRAL else shares
            places = shares * (self.cells - self.size)
        return self.period * np.rint(places / self.period).astype(np.int64)

    @property
    def fits(self) -> bool:
        """Whether no two patches overlap."""
        ends = np.r_[self.origins, self.cells]
        return self.count * self.size <= self.cells and bool((np.diff(ends) >= self.size).all())

    @property
    def indices(self) -> IntArray:
        """The (count, size + 2) lattice indices of the patches, edges included."""
        return self.origins[:, None] + np.arange(self.size + 2)

    @property
    def positions(self) -> FloatArray:
        return self.low + self.spacing * self.indices

    @property
    def on_wall(self) -> BoolArray:
        return ((self.indices <= 0) | (self.indices >= self.cells)) & (not self.periodic)

    @property
    def middle(self) -> slice:
        """The period of inner points over which the coarse field is averaged."""
        first = (self.size - self.period) // 2
        return slice(first, first + self.period)

    @property
    def centres(self) -> FloatArray:
        return self.positions[:, 1:-1][:, self.middle].mean(axis=1)

    def interpolation(self, offsets: FloatArray) -> FloatArray:
        """Return the weights that take a value per patch to lattice indices, as for ``origins``."""
        nodes, length = self.origins.astype(float), self.cells if self.periodic else None
        if isinstance(self.order, str):
            return spectral_matrix(nodes, offsets, length)
        return polynomial_matrix(nodes, offsets, self.order, length)

    def resampling(self, centres: FloatArray) -> FloatArray:
        """Return the weights that take the coarse field to other positions."""
        return self.interpolation((centres - self.centres[0]) / self.spacing)

    def coupling(self) -> Any:
        """Return the sparse map from the inner points of all patches to those and their edges.

        Each edge is interpolated from the points next to the opposite edge of every patch. Those
        lie whole periods away, so the medium's fine structure passes through unsmoothed, as in
        A. J. Roberts's homoDiffEdgy1 of the Equation-Free Toolbox.

        Shifting up a patch and back down does not quite restore a field. That defect leaks through
        the edge's link, and so grows with ``stiffness`` until it ruins accuracy and stability. All
        but the share that a patch of one point would have is put back.
        """
        from scipy import sparse

        size, identity = self.size, np.eye(self.count)
        down, up = (self.interpolation((self.origins + n).astype(float)) for n in (-size, size))
        # On a ring both edges share the mending, which leaves a travelling wave undamped. With
        # walls only mending one edge is stable at any stiffness.
        lower, upper = (1 - 1 / self.stiffness) * np.array([0.5, 0.5] if self.periodic else [1, 0])
        links = [
            (down, 0, size - 1),
            (up, size + 1, 0),
            (lower * (identity - down @ up), 0, 0),
            (upper * (identity - up @ down), size + 1, size - 1),
        ]
        shape = size + 2, size
        coupling = sparse.kron(sparse.eye_array(self.count), sparse.eye_array(*shape, k=-1))
        for weights, edge, point in links:
            coupling += sparse.kron(weights, sparse.coo_array(([1.0], ([edge], [point])), shape))
        return coupling.tocsr()
