"""An epidemic below its threshold, whose only root lies on the boundary."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

import eqfree as eq


@attrs.frozen(kw_only=True)
class DyingEpidemic(eq.ReactionNetwork):
    """Infection and recovery with no immunity; the coarse variable is the share infected.

    The share 0 is a root at which the noise dies out. It is stable while ``infection`` is under
    ``recovery``. Above that, a stable root lies at 1 - recovery / infection.
    """

    infection: float = 0.5
    recovery: float = 1.0
    people: int = attrs.field(default=1000, validator=attrs.validators.ge(2))

    stoichiometry = ((1,), (-1,))
    variables = (eq.Variable("infected", bounds=(0, 1)),)

    def lift(self, x: Any, t: float, rng: np.random.Generator) -> tuple[float]:
        return (self.round_at_random(self.people * x[0], rng),)

    def propensities(self, n: Any, t: float) -> tuple[Any, Any]:
        return self.infection * n[0] * (1 - n[0] / self.people), self.recovery * n[0]

    def restrict(self, z: Any) -> tuple[float]:
        return (z[0] / self.people,)

    def limit_drift(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the mean rate of change of the share, which is exact at whole counts."""
        return np.subtract(*self.propensities((np.multiply(x, self.people),), 0.0)) / self.people

    def limit_diffusion(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the rate at which its variance grows."""
        return np.add(*self.propensities((np.multiply(x, self.people),), 0.0)) / self.people**2
