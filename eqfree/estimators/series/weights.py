"""Weighting a regression by a diffusion that varies, lest loud states drown quiet ones."""

from typing import Self

import attrs
import numpy as np

from eqfree.coarse.expansion import Expansion
from eqfree.coarse.hierarchy import Hierarchy
from eqfree.core.arrays import FloatArray

LEAST_FLOOR = 0.02
# The floor is the fit's error at this share of the sites, those with the least noise.
QUIETEST = 0.1


@attrs.frozen(eq=False)
class Loudness:
    """Each variable's diffusion over its mean, less one, and a floor under the ratio.

    A wrong weight costs precision, but brings no bias. The floor keeps that cost small where the
    fit is within its error of zero.
    """

    excess: Expansion
    floor: float

    @classmethod
    def of(cls, diffusion: Expansion, sites: FloatArray) -> Self:
        dimension = sites.shape[1]
        rows, columns = np.triu_indices(dimension)
        diagonal = diffusion.mapped(np.eye(rows.size)[:, rows == columns])
        means = diagonal(sites).mean(axis=0)
        ratio = diagonal.mapped(np.diag(1 / np.where(means > 0, means, np.inf)))
        values, errors = (part.mean(axis=1) for part in ratio.with_error(sites))
        floor = 2 * np.median(errors[values <= np.quantile(values, QUIETEST)])
        excess = ratio.values - np.eye(len(ratio.values), 1) * (means > 0)
        return cls(attrs.evolve(ratio, values=excess).active(), max(float(floor), LEAST_FLOOR))

    def by_variable(self, x: FloatArray) -> FloatArray:
        """Return the ratio at (n, d) states, as (n, d)."""
        return np.maximum(1 + self.excess(x), self.floor)

    def __call__(self, x: FloatArray) -> FloatArray:
        """Return the mean ratio at (n, d) states, as (n,)."""
        return np.maximum(1 + self.excess(x).mean(axis=1), self.floor)

    def packed(self, basis: Hierarchy) -> tuple[FloatArray, float]:
        """Return the mean ratio as kernels take it, in a basis that holds its own."""
        return self.excess.on(basis).values.mean(axis=1), self.floor
