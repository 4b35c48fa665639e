"""The shape of the roots near a branch point.

There the drift is a saddle over a plane. Its zeros are two lines if the saddle's own level is zero,
and otherwise the two corners of a hyperbola. Noise shifts the level, so a fit always shows corners.
"""

from typing import Self

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.drivers.branch.conditions import Solution


@attrs.frozen(eq=False)
class Saddle:
    """A solution of ``conditions.branch_point``, with lengths in units of ``metric`` (d + 1,).

    Attributes
    ----------
    curvatures, axes : (2,) and (2, d + 1) arrays
        The negative curvature and the positive one, and their unit directions.
    """

    solution: Solution
    metric: FloatArray
    curvatures: FloatArray
    axes: FloatArray

    @classmethod
    def of(cls, solution: Solution, metric: FloatArray) -> Self | None:
        """Return None at an extremum of the drift, through which no branch passes."""
        ratios, null = solution.radius / metric, solution.others[:-1]
        plane = np.linalg.qr((np.linalg.svd(solution.jet[:, 1:])[2][-2:] * ratios).T).Q.T
        hessian = np.einsum("idj,d->ij", solution.slopes[:, :, 1:], null / (null @ null))
        curvatures, axes = np.linalg.eigh(plane / ratios @ hessian @ (plane / ratios).T)
        return cls(solution, metric, curvatures, axes.T @ plane) if curvatures.prod() < 0 else None

    @property
    def level(self) -> float:
        return float(self.solution.others[-1])

    @property
    def level_row(self) -> FloatArray:
        return self.solution.rows(self.metric.size + self.solution.others.size - 1, 1)

    @property
    def gap(self) -> float:
        """The distance from the centre to the corners."""
        return float(np.sqrt(2 * abs(self.level / self.curvatures[int(self.level < 0)])))

    def level_for(self, gap: float) -> float:
        """Return the size of the level, of either sign, that opens at most this gap."""
        return float(np.abs(self.curvatures).min() * gap**2 / 2)

    def lines(self, along: FloatArray, units: FloatArray) -> FloatArray:
        """Return the directions of the two branches, each of length 1 in ``units``.

        The first is the nearer to ``along``, and points its way.
        """
        one, other = self.axes * self.metric / units / np.sqrt(np.abs(self.curvatures))[:, None]
        lines = np.array([one + other, one - other])
        lines /= np.linalg.norm(lines, axis=1, keepdims=True)
        overlaps = lines @ (along / units)
        return (np.copysign(1, overlaps)[:, None] * lines * units)[np.argsort(-np.abs(overlaps))]
