"""A lattice-Boltzmann model of the FitzHugh-Nagumo reaction-diffusion system."""

import attrs
import numba
import numpy as np
from numpy.typing import NDArray

import eqfree as eq

LENGTH = 20.0
DIFFUSIVITIES = (1.0, 4.0)
# The front's events on the default lattice, from direct solves of the whole lattice map.
LATTICE_HOPF = 0.018334
LATTICE_FOLD = 0.9452


@attrs.frozen(kw_only=True)
class FitzHughNagumo(eq.MicroModel):
    """u_t = u_xx + u - u^3 - v and v_t = 4 v_xx + eps (u - 2 v + 0.03) on [0, 20], with no flux.

    Each species has three populations in a cell, which rest or move left or right (D1Q3, with
    equal weights and bounce-back at the walls). The coarse variables are the densities: u in all
    cells, then v. The lift splits a density in equal thirds, which loses its flux.

    The steady front has a mean u of -0.243171 at eps = 0.1. It starts to oscillate under
    eps = 0.018334, and folds at 0.9452.
    """

    eps: float = 0.1
    cells: int = attrs.field(default=200, validator=attrs.validators.ge(2))
    dt: float = 0.001

    @property
    def mesh(self) -> NDArray[np.float64]:
        """The centres of the cells."""
        return (np.arange(self.cells) + 0.5) * LENGTH / self.cells

    def front(self) -> NDArray[np.float64]:
        """Return a rough front, from which to search for the steady one."""
        offset = self.mesh - 0.6 * LENGTH
        return np.concatenate([0.75 * np.tanh(offset), 0.3 * np.tanh(offset / 4)])

    def check_coarse(self, x: NDArray[np.float64]) -> None:
        if x.size != 2 * self.cells:
            raise eq.InputError(
                f"FitzHughNagumo has u and v in {self.cells} cells, but the state has {x.size}."
            )

    def simulate(
        self, x: NDArray[np.float64], times: NDArray[np.float64], rng: np.random.Generator
    ) -> NDArray[np.float64]:
        self.check_coarse(x)
        lattice_diffusivities = np.array(DIFFUSIVITIES) * self.dt * (self.cells / LENGTH) ** 2
        relaxation = 2 / (1 + 3 * lattice_diffusivities)
        return _burst(x, self.step_counts(times), relaxation, self.dt, self.eps)


@numba.njit(cache=True, nogil=True, fastmath={"contract"})  # type: ignore[untyped-decorator]
def _burst(
    start: NDArray[np.float64],
    counts: NDArray[np.int64],
    relaxation: NDArray[np.float64],
    dt: float,
    eps: float,
) -> NDArray[np.float64]:
    cells = start.size // 2
    path = np.empty((counts.size, start.size))
    path[0] = start
    # The resting population is the density less the moving ones, so it is not kept.
    density, left, right = start.copy(), start / 3, start / 3
    reaction = np.empty(start.size)
    # Entry i + 1 holds what leaves cell i. The ends hold what the walls send back.
    leftward, rightward = np.empty(cells + 2), np.empty(cells + 2)
    for row in range(1, counts.size):
        for _ in range(counts[row] - counts[row - 1]):
            u, v, inhibition = density[:cells], density[cells:], reaction[cells:]
            for i in range(cells):
                reaction[i] = dt * (u[i] - u[i] * u[i] * u[i] - v[i])
                inhibition[i] = dt * eps * (u[i] - 2 * v[i] + 0.03)
            for species in range(2):
                part = slice(species * cells, (species + 1) * cells)
                total, lefts, rights, made = density[part], left[part], right[part], reaction[part]
                rate = relaxation[species]
                for i in range(cells):
                    gained = (rate * total[i] + made[i]) * (1 / 3)
                    leftward[i + 1] = (1 - rate) * lefts[i] + gained
                    rightward[i + 1] = (1 - rate) * rights[i] + gained
                leftward[cells + 1], rightward[0] = rightward[cells], leftward[1]
                for i in range(cells):
                    lefts[i] = leftward[i + 2]
                    rights[i] = rightward[i]
                for i in range(cells):
                    total[i] += made[i] + lefts[i] + rights[i] - leftward[i + 1] - rightward[i + 1]
        path[row] = density
    return path
