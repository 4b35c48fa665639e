"""Bratu's equation of thermal runaway, on a mesh."""

import math

import attrs
import numba
import numpy as np
from numpy.typing import NDArray

import eqfree as eq

# The fold of the continuum problem: the heating there, and the peak of the profile.
LIMIT_FOLD = 3.513830719
LIMIT_FOLD_PEAK = 1.186842


@attrs.frozen(kw_only=True)
class Bratu(eq.MicroModel):
    """u_t = u_xx + heating exp(u) on [0, 1], with u = 0 at both ends.

    The coarse variables are u at the inner ``points``, so nothing is hidden. The step is implicit
    in the diffusion, and its steady states do not depend on ``dt``. There are two under the fold,
    with peaks 0.6401467 and 1.9752670 at a heating of 3 in the continuum, and none above it.
    """

    heating: float = 3.0
    points: int = attrs.field(default=200, validator=attrs.validators.ge(2))
    dt: float = 2e-4

    @property
    def mesh(self) -> NDArray[np.float64]:
        """The positions of the coarse variables."""
        return np.arange(1, self.points + 1) / (self.points + 1)

    def check_coarse(self, x: NDArray[np.float64]) -> None:
        if x.size != self.points:
            raise eq.InputError(f"Bratu has {self.points} points, but the state has {x.size}.")

    def simulate(
        self, x: NDArray[np.float64], times: NDArray[np.float64], rng: np.random.Generator
    ) -> NDArray[np.float64]:
        self.check_coarse(x)
        coupling = self.dt * (self.points + 1) ** 2
        return _burst(x, self.step_counts(times), coupling, self.dt * self.heating)

    def limit_profile(self, upper: bool = False) -> NDArray[np.float64]:
        """Return the continuum's lower or upper steady state on the mesh."""
        from scipy.optimize import brentq

        if not 0 < self.heating < LIMIT_FOLD:
            raise eq.InputError(f"The heating must lie between 0 and the fold at {LIMIT_FOLD}.")
        at_fold = math.acosh(math.exp(LIMIT_FOLD_PEAK / 2))
        half = brentq(
            lambda s: s - math.sqrt(self.heating / 8) * math.cosh(s),
            *((at_fold, 700.0) if upper else (0.0, at_fold)),
        )
        return 2 * np.log(math.cosh(half) / np.cosh(half * (2 * self.mesh - 1)))


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _burst(
    start: NDArray[np.float64], counts: NDArray[np.int64], coupling: float, source: float
) -> NDArray[np.float64]:
    # The matrix is the same at every step, so Thomas's pivots are inverted once.
    size = start.size
    pivots = np.empty(size)
    pivots[0] = 1 / (1 + 2 * coupling)
    for i in range(1, size):
        pivots[i] = 1 / (1 + 2 * coupling - coupling**2 * pivots[i - 1])
    carried = coupling * pivots
    path = np.empty((counts.size, size))
    path[0] = start
    u = start.copy()
    for row in range(1, counts.size):
        for _ in range(counts[row] - counts[row - 1]):
            previous = 0.0
            for i in range(size):
                previous = (u[i] + source * math.exp(u[i])) * pivots[i] + carried[i] * previous
                u[i] = previous
            for i in range(size - 2, -1, -1):
                previous = u[i] + carried[i] * previous
                u[i] = previous
        path[row] = u
    return path
