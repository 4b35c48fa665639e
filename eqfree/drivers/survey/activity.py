"""How much the coarse dynamics change during one burst."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.basis import standard_error
from eqfree.estimators.drift.surface import Surface

SURE = 2.5


@attrs.frozen(eq=False)
class Activity:
    """Rates times the length of a burst. Near 0.5, a burst is both local and informative.

    Attributes
    ----------
    least, most
        Bounds on the fastest rate, linear or from the curvature at the edge of the design.
    linear, growth
        Lower bounds on the largest eigenvalue's size, and on the largest real part.
    slowest
        The smallest eigenvalue's size.
    least_bend, most_bend
        Bounds on the rate from the curvature alone.
    """

    least: float
    most: float
    linear: float
    growth: float
    slowest: float
    least_bend: float
    most_bend: float

    @classmethod
    def of(cls, surface: Surface, x: FloatArray, radius: FloatArray, length: float) -> "Activity":
        jacobian, dimension = surface.jacobian(x), x.size
        rates, errors = np.linalg.eigvals(jacobian.value), jacobian.noise
        # The spectral radius of a matrix of pure noise, in a form that does not depend on units.
        noise = np.sqrt((errors * errors.T).sum() / dimension) * (1 + (SURE - 1) / dimension**0.5)
        offsets = np.stack([np.diag(radius), -np.diag(radius)])
        terms = (
            surface.basis(x + offsets) - surface.basis(x) - offsets @ surface.basis.gradient(x).T
        )
        fitted = surface.coefficients
        # Entry (side, i, j) is the bend of drift j along variable i.
        bends = np.abs(terms @ fitted.values) / radius
        bend_errors = standard_error(terms @ fitted.deviations[:, None]) / radius
        sure = bends - (1.2 * SURE + np.log(dimension) / 2) * bend_errors
        own, own_errors = (np.diagonal(x, axis1=1, axis2=2) for x in (bends, bend_errors))
        fastest = np.abs(rates).max()
        return cls(
            least=length * max(fastest - noise, (own - 1.2 * SURE * own_errors).max()),
            most=length * max(fastest + noise / SURE, (own - own_errors).max()),
            linear=length * (fastest - noise),
            growth=length * (rates.real.max() - noise),
            slowest=length * np.abs(rates).min(),
            least_bend=length * sure.max(),
            most_bend=length * (bends + bend_errors).max(),
        )

    @property
    def flat(self) -> bool:
        """Whether bursts on common noise stayed exactly parallel, as under a constant drift."""
        return self.most < 1e-9
