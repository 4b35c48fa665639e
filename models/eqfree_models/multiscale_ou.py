"""The multiscale Ornstein-Uhlenbeck process: the simplest case of homogenisation."""

import math
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

import eqfree as eq


@attrs.frozen(kw_only=True)
class MultiscaleOU(eq.CompiledModel):
    """A smooth path that is Brownian from afar, stepped exactly.

        dx = (-rate (x - centre) + sigma y / eps) dt,    dy = -y dt / eps^2 + dW / eps.

    With ``rate = 0`` this is equation (5) of Papavasiliou's p-variation paper. ``y0`` is the fast
    variable's start, by default drawn from its stationary law. Since the step is exact, ``dt``
    only sets how finely a path can be recorded; by default it is eps^2 / 20.
    """

    sigma: float = 1.0
    eps: float = 0.05
    rate: float = 0.0
    centre: float = 0.0
    y0: float | None = None
    dt: float = attrs.Factory(lambda self: self.eps**2 / 20, takes_self=True)

    @property
    def noise_size(self) -> int:
        return 2

    @property
    def weights(self) -> tuple[float, ...]:
        return eq.multiscale_ou_step(self.dt, self.sigma, self.eps, self.rate)

    @property
    def fast_start(self) -> tuple[float, float]:
        """The mean and standard deviation of y at a lift."""
        return (0.0, math.sqrt(0.5)) if self.y0 is None else (float(self.y0), 0.0)

    def lift(self, x: Any, t: float, rng: np.random.Generator) -> tuple[float, float]:
        mean, spread = self.fast_start
        return x[0], mean + spread * rng.normal()

    def step(self, z: Any, t: float, normals: Any) -> tuple[float, float]:
        x, y = z
        slow, push, shared, own, fast, fast_noise = self.weights
        moved = slow * (x - self.centre) + push * y + shared * normals[0] + own * normals[1]
        return self.centre + moved, fast * y + fast_noise * normals[0]

    def restrict(self, z: Any) -> tuple[float]:
        return (z[0],)

    def limit_drift(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the drift as eps tends to 0."""
        return self.rate * np.subtract(self.centre, x)

    def limit_diffusion(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the diffusion in the same limit."""
        return np.full(np.shape(x), self.sigma**2, dtype=np.float64)
