"""A double well driven by fast chaos: a diffusion that arises with no noise at all."""

from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

import eqfree as eq

State: TypeAlias = tuple[float, float, float, float]

FAST_STEP = 0.01
# Ten fast time units from a random point reach the attractor and spread out along it.
SETTLING_STEPS = 1000
# The integral of the autocovariance of 4 y2 / 90 over all lags, from long simulations: +- 0.001.
LIMIT_DIFFUSION = 0.123


@attrs.frozen(kw_only=True)
class LorenzWell(eq.CompiledModel):
    """x' = x - x^3 + 4 y2 / (90 eps), where y follows Lorenz's system on the time scale eps^2.

    The step is classical Runge-Kutta, and all randomness is in the lift.
    The coarse roots are 0, and about -1 and 1.
    """

    eps: float = 0.05

    @property
    def dt(self) -> float:
        return FAST_STEP * self.eps**2

    @property
    def noise_size(self) -> int:
        return 0

    def velocity(self, z: State) -> State:
        """Return the rate of change per unit of fast time."""
        x, y1, y2, y3 = z
        slow = self.eps**2 * (x - x**3) + self.eps * (4 / 90) * y2
        return slow, 10 * (y2 - y1), y1 * (28 - y3) - y2, y1 * y2 - (8 / 3) * y3

    def step(self, z: Any, t: float, normals: Any) -> State:
        first = self.velocity(z)
        second = self.velocity(_moved(z, first, FAST_STEP / 2))
        third = self.velocity(_moved(z, second, FAST_STEP / 2))
        fourth = self.velocity(_moved(z, third, FAST_STEP))
        z = _moved(_moved(z, first, FAST_STEP / 6), second, FAST_STEP / 3)
        return _moved(_moved(z, third, FAST_STEP / 3), fourth, FAST_STEP / 6)

    def lift(self, x: Any, t: float, rng: np.random.Generator) -> State:
        z = (0.0, 8 * rng.normal(), 9 * rng.normal(), 24 + 8 * rng.normal())
        for _ in range(SETTLING_STEPS):
            z = self.step(z, t, ())
        return x[0], z[1], z[2], z[3]

    def restrict(self, z: Any) -> tuple[float]:
        return (z[0],)

    def limit_drift(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the drift as eps tends to 0."""
        return np.subtract(x, np.power(x, 3), dtype=np.float64)

    def limit_diffusion(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the diffusion in the same limit."""
        return np.full(np.shape(x), LIMIT_DIFFUSION)


def _moved(z: State, velocity: State, time: float) -> State:
    return (
        z[0] + time * velocity[0],
        z[1] + time * velocity[1],
        z[2] + time * velocity[2],
        z[3] + time * velocity[3],
    )
