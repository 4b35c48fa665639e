"""The joint confidence region of a relaxation rate and the weights of a forcing."""

from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray
from eqfree.core.basis import Coefficients
from eqfree.core.estimate import NORMAL_QUANTILE, Estimate


def spanning(value: ArrayLike, low: ArrayLike, high: ArrayLike) -> Estimate:
    """Build an Estimate from its interval. The standard error is that of a normal one as wide."""
    value = np.asarray(value, dtype=np.float64)
    low, high = np.minimum(low, value), np.maximum(high, value)
    return Estimate(value, (high - low) / (2 * NORMAL_QUANTILE), low, high)


@attrs.frozen(eq=False)
class Region:
    """Slices at g values of alpha, each an ellipsoid in the p weights.

    The range of any one function of the parameters over the region is its 95% interval.

    Attributes
    ----------
    alphas : (g,) array
    centres : (g, p) array
    axes : (g, p, p) array
        A slice is ``centre + axes @ u``, for u in the unit ball.
    """

    alphas: FloatArray
    centres: FloatArray
    axes: FloatArray

    @classmethod
    def normal(cls, values: FloatArray, covariance: FloatArray, quantile: float) -> Self:
        """Slice the ellipsoid of a normal estimate of (weights, alpha)."""
        angles = np.linspace(0, np.pi, 41)
        slope = covariance[-1] / (np.sqrt(covariance[-1, -1]) or 1.0)
        rest = (covariance - np.outer(slope, slope))[:-1, :-1]
        root = Coefficients.from_covariance(values[:-1, None], rest).deviations[..., 0].T
        centres = values + quantile * np.outer(np.cos(angles), slope)
        return cls(centres[:, -1], centres[:, :-1], quantile * np.sin(angles)[:, None, None] * root)

    def alpha(self, value: float) -> Estimate:
        return spanning(value, self.alphas.min(), self.alphas.max())

    def weights(self, values: FloatArray) -> Estimate:
        reach = np.hypot.reduce(self.axes, axis=2, initial=0)
        return spanning(values, (self.centres - reach).min(0), (self.centres + reach).max(0))
