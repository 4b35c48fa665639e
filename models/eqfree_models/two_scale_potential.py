"""Diffusion in a double well with fine ripples (homogenisation)."""

import math
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

import eqfree as eq


@attrs.frozen(kw_only=True)
class TwoScalePotential(eq.SDEModel):
    """A rippled double well, with coarse roots at 0 and near -1 and 1.

    dX = (X - X^3 + sin(X / eps) / eps) dt + sqrt(2 temperature) dW.
    """

    temperature: float = 0.5
    eps: float = 0.05
    dt: float = attrs.Factory(lambda self: 0.05 * self.eps**2, takes_self=True)

    def lift(self, x: Any, t: float, rng: np.random.Generator) -> tuple[float]:
        # The lift defines what is fast. Lifted exactly to x, each ripple would hold a root, so
        # round at random to one of the two nearest ripple minima, with mean x.
        ripple = 2 * math.pi * self.eps
        return (ripple * (math.floor(x[0] / ripple - 0.5 + rng.random()) + 0.5),)

    def drift(self, z: Any, t: float) -> tuple[float]:
        (x,) = z
        return (x - x**3 + math.sin(x / self.eps) / self.eps,)

    def noise(self, z: Any, t: float) -> tuple[float]:
        return (math.sqrt(2 * self.temperature),)

    def mobility(self) -> float:
        """Return the factor by which the ripples slow the motion (Lifson and Jackson, 1962)."""
        return float(np.i0(1 / self.temperature)) ** -2

    def limit_drift(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the coarse drift as eps and dt / eps^2 tend to 0."""
        return self.mobility() * np.subtract(x, np.power(x, 3))

    def limit_diffusion(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the diffusion in the same limit."""
        return np.full(np.shape(x), 2 * self.temperature * self.mobility())
