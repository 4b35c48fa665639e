"""A double well whose slow variable is driven through a fast one (averaging)."""

import math
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

import eqfree as eq


@attrs.frozen(kw_only=True)
class DoubleWell(eq.SDEModel):
    """A multiscale double well, with three roots for |c| < 0.3849.

    dX = (Y - X^3 + c) dt + sigma dW and dY = (X - Y) dt / eps + sqrt(2 / eps) dV / 2.
    ``good_lift`` draws Y from its equilibrium given X. Without it Y starts at 0, and must heal.
    """

    c: float = 0.2
    sigma: float = 0.3
    eps: float = 0.01
    dt: float = 0.002
    good_lift: bool = True

    def lift(self, x: Any, t: float, rng: np.random.Generator) -> tuple[float, float]:
        return x[0], x[0] + 0.5 * rng.normal() if self.good_lift else 0.0

    def drift(self, z: Any, t: float) -> tuple[float, float]:
        x, y = z
        return y - x**3 + self.c, (x - y) / self.eps

    def noise(self, z: Any, t: float) -> tuple[float, float]:
        return self.sigma, 0.5 * math.sqrt(2 / self.eps)

    def restrict(self, z: Any) -> tuple[float]:
        return (z[0],)

    def limit_drift(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the coarse drift as eps tends to 0."""
        return np.subtract(x, np.power(x, 3)) + self.c

    def limit_diffusion(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the coarse diffusion as eps tends to 0. At finite eps, Y adds about eps / 2."""
        return np.full(np.shape(x), self.sigma**2)
