"""The Curie-Weiss magnet under heat-bath dynamics."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

import eqfree as eq


@attrs.frozen(kw_only=True)
class CurieWeiss(eq.ReactionNetwork):
    """Spins that are each redrawn at rate 1 in the mean field of the others, with coupling ``b``.

    The counts are the spins up and down; the coarse variable is the magnetisation. With 1000
    spins the root at 0 splits in a pitchfork at b = 1.001002, and b = 1.5 gives m = 0.857999.
    """

    b: float = 1.5
    spins: int = attrs.field(default=1000, validator=attrs.validators.ge(2))

    stoichiometry = ((1, -1), (-1, 1))
    variables = (eq.Variable("m", bounds=(-1, 1)),)

    def lift(self, x: Any, t: float, rng: np.random.Generator) -> tuple[float, float]:
        up = self.round_at_random(self.spins * (1 + x[0]) / 2, rng)
        return up, self.spins - up

    def propensities(self, n: Any, t: float) -> tuple[Any, Any]:
        up, down = n
        coupling = self.b / self.spins
        rise = 0.5 * down * (1 + np.tanh(coupling * (up - down + 1)))
        return rise, 0.5 * up * (1 - np.tanh(coupling * (up - down - 1)))

    def restrict(self, z: Any) -> tuple[float]:
        return ((z[0] - z[1]) / self.spins,)

    def limit_drift(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the mean rate of change of m, which is exact at whole counts."""
        return np.subtract(*self._flip_rates(x)) * 2 / self.spins

    def limit_diffusion(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the rate at which its variance grows."""
        return np.add(*self._flip_rates(x)) * (2 / self.spins) ** 2

    def _flip_rates(self, x: ArrayLike) -> tuple[Any, Any]:
        up = self.spins * np.add(1, x) / 2
        return self.propensities((up, self.spins - up), 0.0)
