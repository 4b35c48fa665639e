"""Fast multiplicative noise that creates a drift (homogenisation)."""

import math
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

import eqfree as eq


@attrs.frozen(kw_only=True)
class NoiseInducedDrift(eq.SDEModel):
    """Fast noise that splits one stable root into three, at 0 and near -0.5 and 0.5.

    dX = (-X / 4 - X^3 + sqrt(0.1 + X^2 / 2) Y / eps) dt and dY = -Y dt / eps^2 + sqrt(2) dW / eps.
    Euler's step weakens the induced drift, and moves the outer roots in to about 0.487.
    """

    eps: float = 0.05
    dt: float = attrs.Factory(lambda self: self.eps**2 / 20, takes_self=True)

    def lift(self, x: Any, t: float, rng: np.random.Generator) -> tuple[float, float]:
        return x[0], rng.normal()

    def drift(self, z: Any, t: float) -> tuple[float, float]:
        x, y = z
        return -x / 4 - x**3 + math.sqrt(0.1 + x**2 / 2) * y / self.eps, -y / self.eps**2

    def noise(self, z: Any, t: float) -> tuple[tuple[float], tuple[float]]:
        return (0.0,), (math.sqrt(2) / self.eps,)

    def restrict(self, z: Any) -> tuple[float]:
        return (z[0],)

    def limit_drift(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the Itô drift as eps and dt / eps^2 tend to 0."""
        return np.divide(x, 4) - np.power(x, 3)

    def limit_diffusion(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the diffusion in the same limit."""
        return 0.2 + np.square(x)
