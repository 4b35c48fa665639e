"""Michaelis-Menten enzyme kinetics, the standard test of projective integration."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

import eqfree as eq


@attrs.frozen(kw_only=True)
class MichaelisMenten(eq.SDEModel):
    """A substrate x that is consumed through a fast enzyme complex y, with no noise.

    x' = -x + (x + 1/2) y and eps y' = x - (x + 1) y. ``good_lift`` puts y at its equilibrium given
    x. Without it y starts at 0, and must heal. The step ``dt`` is ``resolution`` times eps, and is
    stable while x < 2 / resolution - 1.
    """

    eps: float = 1e-4
    resolution: float = 0.2
    good_lift: bool = True

    variables = (eq.Variable("x", bounds=(0, None)),)

    @property
    def dt(self) -> float:
        return self.resolution * self.eps

    def lift(self, x: Any, t: float, rng: np.random.Generator) -> tuple[float, float]:
        return x[0], x[0] / (x[0] + 1) if self.good_lift else 0.0

    def drift(self, z: Any, t: float) -> tuple[float, float]:
        x, y = z
        return -x + (x + 0.5) * y, (x - (x + 1) * y) / self.eps

    def noise(self, z: Any, t: float) -> tuple[float, float]:
        return 0.0, 0.0

    def restrict(self, z: Any) -> tuple[float]:
        return (z[0],)

    def limit_drift(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the coarse drift as eps tends to 0."""
        return -0.5 * np.divide(x, np.add(x, 1))

    def limit_path(self, x0: float, times: ArrayLike) -> NDArray[np.float64]:
        """Return the solution from ``x0`` at t = 0 as eps tends to 0."""
        from scipy.special import lambertw

        return lambertw(x0 * np.exp(x0 - np.divide(times, 2))).real
