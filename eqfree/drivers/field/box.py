"""The box that a field is mapped over, and the points in it that can be lifted."""

from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.coarse.region import MOST_SITES, Region
from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.core.inputs import as_floats
from eqfree.core.variables import Variable, box
from eqfree.sampling.sampler import Sampler

# Points on each axis of the lattice on which bursts are placed and errors are checked.
LATTICE_POINTS = {1: 257, 2: 41, 3: 13}
# The least share of the box that must be feasible for the lattice to resolve it.
LEAST_FEASIBLE = 0.05


@attrs.frozen(eq=False)
class Domain:
    """A box, and the (n, d) points of a lattice in it that the model can lift."""

    sampler: Sampler
    variables: tuple[Variable, ...]
    box: Region
    points: FloatArray

    @classmethod
    def of(cls, sampler: Sampler, bounds: ArrayLike) -> Self:
        """Check ``bounds``, and cut them to the variables' own bounds and to one period."""
        pairs = np.array(as_floats(bounds, "bounds"), ndmin=2)
        if pairs.ndim != 2 or pairs.shape[1] != 2 or not (pairs[:, 0] < pairs[:, 1]).all():
            raise InputError(
                f"bounds must be (low, high), or one such pair for each variable, with low under "
                f"high, not {pairs.tolist()}."
            )
        if len(pairs) not in LATTICE_POINTS:
            raise InputError(
                f"A field is mapped in one to three variables, not {len(pairs)}. For a root in "
                "more, use find_root."
            )
        variables = sampler.variables(len(pairs))
        floor, ceiling = box(variables)
        periods = np.array([variable.period or 0.0 for variable in variables])
        low, high = np.maximum(pairs[:, 0], floor), np.minimum(pairs[:, 1], ceiling)
        # Bounds that were typed with a few digits, such as 3.14, still close the ring.
        high = np.where((periods > 0) & (high - low > 0.99 * periods), low + periods, high)
        if (low >= high).any():
            raise InputError(f"bounds {pairs.tolist()} lie outside the bounds of the variables.")
        region = Region(low, high, periods, np.array([low, high]))
        lattice = region.lattice(LATTICE_POINTS[len(pairs)])
        feasible = sampler.can_lift(lattice)
        if feasible.mean() < LEAST_FEASIBLE:
            raise InputError(
                f"The model's feasible() accepts only {feasible.mean():.1%} of the box. Choose "
                "bounds that fit its domain more closely."
            )
        return cls(sampler, variables, region, lattice[feasible])

    @property
    def dimension(self) -> int:
        return len(self.variables)

    @property
    def spacing(self) -> FloatArray:
        return self.box.width / (LATTICE_POINTS[self.dimension] - 1)

    def nearest(self, share: float) -> FloatArray:
        """Return the liftable point that is nearest to this share of the box's diagonal."""
        offsets = (self.points - self.box.low) / self.box.width - share
        return self.points[np.square(offsets).sum(axis=1).argmin()]

    def draw(self, weights: FloatArray, count: int, rng: np.random.Generator) -> FloatArray:
        """Spread ``count`` starts over the cells of the lattice, in proportion to ``weights``."""
        shares = (np.arange(count) + rng.random()) / count
        cells = np.searchsorted(np.cumsum(weights)[:-1], shares * weights.sum())
        centres = self.points[rng.permutation(cells)]
        moved = centres + self.spacing * (rng.random(centres.shape) - 0.5)
        moved = np.clip(moved, self.box.low, self.box.high)
        return np.where(self.sampler.can_lift(moved)[:, None], moved, centres)

    def region(self, starts: FloatArray) -> Region:
        """Return the region of a field that was fitted to bursts from ``starts``."""
        region = attrs.evolve(self.box, sites=starts[:: len(starts) // MOST_SITES + 1].copy())
        if len(self.points) == LATTICE_POINTS[self.dimension] ** self.dimension:
            return region
        cell = np.linalg.norm(self.spacing / self.box.width)
        return attrs.evolve(region, reach=float(region.distances(self.points).max() + cell))
