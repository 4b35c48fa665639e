"""Kinetic Monte Carlo of CO oxidation on a well-mixed catalyst."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

import eqfree as eq


@attrs.frozen(kw_only=True)
class COOxidation(eq.ReactionNetwork):
    """CO (A) lands and leaves, oxygen (B) lands in pairs at the rate ``beta``, and the two react.

    The coarse variables are the coverages a and b. On an infinite lattice there are three roots
    between the folds at beta = 2.5223265 and 8.4953319.
    """

    alpha: float = 1.6
    gamma: float = 0.04
    beta: float = 5.0
    reaction: float = 4.0
    sites: int = attrs.field(default=10_000, validator=attrs.validators.ge(2))

    @property
    def stoichiometry(self) -> tuple[tuple[int, ...], ...]:
        return (1, 0), (-1, 0), (0, 2), (-1, -1)

    @property
    def variables(self) -> tuple[eq.Variable, ...]:
        return eq.Variable("a", bounds=(0, 1)), eq.Variable("b", bounds=(0, 1))

    def feasible(self, x: NDArray[np.float64]) -> bool:
        return bool(x.sum() <= 1)

    def lift(self, x: Any, t: float, rng: np.random.Generator) -> NDArray[np.float64]:
        # Rounding the running totals by one draw is unbiased, and never overfills the lattice.
        counts, offset, covered, placed = np.empty(len(x)), rng.random(), 0.0, 0.0
        for species in range(len(x)):
            covered += x[species]
            counts[species] = np.floor(self.sites * covered + offset) - placed
            placed += counts[species]
        return counts

    def propensities(self, n: Any, t: float) -> tuple[Any, ...]:
        return self.oxidation(n[0], n[1], self.sites - n[0] - n[1])

    def oxidation(self, a: Any, b: Any, empty: Any) -> tuple[Any, Any, Any, Any]:
        pairs = self.beta / self.sites * empty * (empty - 1)
        return self.alpha * empty, self.gamma * a, pairs, self.reaction / self.sites * a * b

    def restrict(self, z: Any) -> tuple[float, ...]:
        return z[0] / self.sites, z[1] / self.sites

    def limit_drift(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the drift of (..., d) coverages, which is exact at whole counts."""
        return self._rates(x) @ np.array(self.stoichiometry) / self.sites

    def limit_diffusion(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the rate at which their covariance grows, as (..., d, d)."""
        jumps = np.array(self.stoichiometry) / self.sites
        return np.einsum("...r,ri,rj->...ij", self._rates(x), jumps, jumps)

    def _rates(self, x: ArrayLike) -> NDArray[np.float64]:
        counts = np.moveaxis(np.multiply(x, self.sites), -1, 0)
        return np.stack(self.propensities(counts, 0.0), axis=-1)


@attrs.frozen(kw_only=True)
class COOxidationWithInert(COOxidation):
    """The same with an inert gas C, of coverage c, that slowly blocks sites and frees them.

    On an infinite lattice it oscillates between Hopf points at beta = 20.2394848 and 21.2779129.
    """

    beta: float = 20.0
    mu: float = 0.36
    eta: float = 0.016

    @property
    def stoichiometry(self) -> tuple[tuple[int, ...], ...]:
        return (1, 0, 0), (-1, 0, 0), (0, 2, 0), (-1, -1, 0), (0, 0, 1), (0, 0, -1)

    @property
    def variables(self) -> tuple[eq.Variable, ...]:
        return tuple(eq.Variable(name, bounds=(0, 1)) for name in "abc")

    def propensities(self, n: Any, t: float) -> tuple[Any, ...]:
        empty = self.sites - n[0] - n[1] - n[2]
        lands, leaves, pairs, reacts = self.oxidation(n[0], n[1], empty)
        return lands, leaves, pairs, reacts, self.mu * empty, self.eta * n[2]

    def restrict(self, z: Any) -> tuple[float, ...]:
        return z[0] / self.sites, z[1] / self.sites, z[2] / self.sites
