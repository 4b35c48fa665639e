"""Schloegl's bistable chemical reaction."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

import eqfree as eq


@attrs.frozen(kw_only=True)
class Schloegl(eq.ReactionNetwork):
    """The reactions 2X -> 3X, 3X -> 2X, 0 -> X and X -> 0, merged into one birth and one death.

    The drift has roots at 84.790, 248.354 (unstable) and 569.856. As ``inflow`` changes, they
    meet in folds at 52.582 and 245.408.
    """

    autocatalysis: float = 0.03
    reverse: float = 1e-4
    inflow: float = 200.0
    decay: float = 3.5

    stoichiometry = ((1,), (-1,))
    variables = (eq.Variable("n", bounds=(0, np.inf)),)

    def propensities(self, n: Any, t: float) -> tuple[Any, Any]:
        pairs = 0.5 * n[0] * (n[0] - 1)
        birth = self.autocatalysis * pairs + self.inflow
        return birth, self.reverse / 3 * pairs * (n[0] - 2) + self.decay * n[0]

    def limit_drift(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the mean rate of change, which is exact at whole counts."""
        return np.subtract(*self.propensities((np.asarray(x, dtype=float),), 0.0))

    def limit_diffusion(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the rate at which the variance grows."""
        return np.add(*self.propensities((np.asarray(x, dtype=float),), 0.0))
