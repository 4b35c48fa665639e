"""Where a fitted field may be trusted."""

from typing import Self

import attrs
import numpy as np

from eqfree.core.arrays import BoolArray, FloatArray

# A field is evaluated up to this share of the box's width outside it.
MARGIN = 0.1
# The least distance from the data, in widths of the box, at which a point is refused.
LEAST_REACH = 0.15
MOST_SITES = 4096
# Points on each axis of a regular grid, by dimension. Beyond these, sites stand in for a grid.
GRID_POINTS = {1: 41, 2: 15, 3: 7}
SITES_AS_GRID = 200


@attrs.frozen(eq=False)
class Region:
    """A box, and a sample of the data in it.

    Attributes
    ----------
    low, high : (d,) arrays
    periods : (d,) array
        Zero for a variable that is not periodic.
    sites : (n, d) array
        States of the series, or starts of bursts.
    reach
        How far a point may lie from the nearest site, in widths of the box.
    """

    low: FloatArray
    high: FloatArray
    periods: FloatArray
    sites: FloatArray = attrs.field(metadata={"json": False}, repr=False)
    reach: float = np.inf

    @classmethod
    def around(
        cls, low: FloatArray, high: FloatArray, periods: FloatArray, sites: FloatArray
    ) -> Self:
        """Build the region that ``sites`` fill: they may leave much of the box empty."""
        region = cls(low, high, periods, sites)
        spacing = region.distances(sites[:: len(sites) // 256 + 1], rank=2)
        return attrs.evolve(region, reach=max(LEAST_REACH, 2 * float(np.quantile(spacing, 0.9))))

    @property
    def width(self) -> FloatArray:
        return self.high - self.low

    @property
    def rings(self) -> BoolArray:
        """The axes on which the box is a whole period."""
        return np.isclose(self.width, self.periods, rtol=1e-9, atol=0)

    def wrapped(self, x: FloatArray) -> FloatArray:
        """Move periodic variables by whole periods, to within half of one of the box's centre."""
        if not self.periods.any():
            return x
        offsets = x - (self.low + self.high) / 2
        return x - self.periods * np.round(offsets / np.where(self.periods, self.periods, np.inf))

    def distances(self, x: FloatArray, rank: int = 1) -> FloatArray:
        """Measure from (n, d) points to their ``rank``-th nearest site, in widths of the box."""
        from scipy.spatial import KDTree

        def scaled(points: FloatArray) -> FloatArray:
            shares = (self.wrapped(points) - self.low) / self.width
            # The second remainder takes back a tiny negative share, which the first rounds to 1.
            return np.where(self.rings, shares % 1 % 1, shares)

        tree = KDTree(scaled(self.sites), boxsize=self.rings.astype(float))
        return tree.query(scaled(x), k=[rank])[0][:, 0]

    def holds(self, x: FloatArray, margin: float = MARGIN) -> BoolArray:
        """Say which of (n, d) points lie in the box or its ``margin``, and near the data."""
        x, slack = self.wrapped(x), (margin + 1e-9) * self.width
        inside = np.asarray(((x >= self.low - slack) & (x <= self.high + slack)).all(axis=1))
        if self.reach < np.inf and inside.any():
            inside[inside] = self.distances(x[inside]) <= self.reach
        return inside

    def lattice(self, count: int) -> FloatArray:
        """Return ``count`` even points on each axis of the box, as (count^d, d)."""
        axes = np.linspace(self.low, self.high, count).T
        return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, self.low.size)

    def grid(self, count: int | None = None) -> FloatArray:
        """Return points that are spread over the region, as (n, d)."""
        if self.low.size in GRID_POINTS:
            points = self.lattice(count or GRID_POINTS[self.low.size])
        else:
            points = self.sites[:: len(self.sites) // SITES_AS_GRID + 1]
        return points[self.holds(points)]
