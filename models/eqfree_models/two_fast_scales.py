"""A slow variable driven through two hidden ones that relax at different rates."""

import math
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

import eqfree as eq


@attrs.frozen(kw_only=True)
class TwoFastScales(eq.SDEModel):
    """A linear model in which a large fast transient hides a small slower one.

    dX = (c - 2 X + 0.8 Y + 0.2 Z) dt + sigma dW, where Y and Z relax to X in the times ``fast``
    and ``medium``, each with a standard deviation of 1. Both are lifted to 0, and must heal.
    The root is exactly ``c``, and the coarse equation is that of the slowest eigenvector.
    """

    c: float = 1.0
    sigma: float = 0.3
    fast: float = 0.004
    medium: float = 0.04
    dt: float = 0.001

    def lift(self, x: Any, t: float, rng: np.random.Generator) -> tuple[float, float, float]:
        return x[0], 0.0, 0.0

    def drift(self, z: Any, t: float) -> tuple[float, float, float]:
        x, quick, late = z
        push = self.c - 2 * x + 0.8 * quick + 0.2 * late
        return push, (x - quick) / self.fast, (x - late) / self.medium

    def noise(self, z: Any, t: float) -> tuple[float, float, float]:
        return self.sigma, math.sqrt(2 / self.fast), math.sqrt(2 / self.medium)

    def restrict(self, z: Any) -> tuple[float]:
        return (z[0],)

    def limit_drift(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the drift once Y and Z have healed, which is exact at these time scales."""
        return self._slow_mode()[0] * np.subtract(x, self.c)

    def limit_diffusion(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the diffusion of the slow mode's share of X, exact in the same way."""
        return np.full(np.shape(x), self._slow_mode()[1])

    def _slow_mode(self) -> tuple[float, float]:
        columns = [np.subtract(self.drift(z, 0.0), self.drift(0 * z, 0.0)) for z in np.eye(3)]
        rates, right = np.linalg.eig(np.transpose(columns))
        slow = np.argmax(rates.real)
        share = right[0, slow] * np.linalg.inv(right)[slow]
        return float(rates[slow].real), float(np.sum((share.real * self.noise((), 0.0)) ** 2))
