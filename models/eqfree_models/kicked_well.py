"""A double well under rare kicks with heavy tails."""

import math
from statistics import NormalDist
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

import eqfree as eq


@attrs.frozen(kw_only=True)
class KickedWell(eq.CompiledModel):
    """dX = (tanh 2X - X) dt + sigma dW + kicks, which bring nine tenths of the variance.

    A step holds a kick with probability ``kick_rate`` dt. The kick is ``kick_size`` (1 + T), where
    T has Student's law with ``freedom`` degrees, and the kicks' mean is taken off every step. No
    variable is hidden, so the roots are exactly 0 (unstable) and +-0.957504.
    """

    sigma: float = 0.1
    kick_rate: float = attrs.field(default=2.0, validator=attrs.validators.gt(0))
    kick_size: float = 0.13
    freedom: float = attrs.field(default=5.0, validator=attrs.validators.gt(2))
    dt: float = 0.005

    @property
    def noise_size(self) -> int:
        return 4

    @property
    def threshold(self) -> float:
        """The value that a normal passes as often as a step holds a kick."""
        return -NormalDist().inv_cdf(self.kick_rate * self.dt)

    def step(self, z: Any, t: float, normals: Any) -> tuple[float]:
        (x,) = z
        # Bailey's polar method: stretching the radius of two normals gives Student's law.
        square = normals[2] ** 2 + normals[3] ** 2
        student = normals[2] * math.sqrt(
            self.freedom * (math.exp(square / self.freedom) - 1) / square
        )
        kick = self.kick_size * (1 + student) if normals[1] > self.threshold else 0.0
        drift = math.tanh(2 * x) - x - self.kick_rate * self.kick_size
        return (x + drift * self.dt + self.sigma * math.sqrt(self.dt) * normals[0] + kick,)

    def limit_drift(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the mean rate of change over a step, which is exact."""
        return np.tanh(np.multiply(2, x)) - np.asarray(x)

    def limit_diffusion(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the variance of a step over dt, which is exact."""
        kick = 1 + self.freedom / (self.freedom - 2) - self.kick_rate * self.dt
        return np.full(np.shape(x), self.sigma**2 + self.kick_rate * self.kick_size**2 * kick)
