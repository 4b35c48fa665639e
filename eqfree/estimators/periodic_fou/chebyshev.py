"""Interpolating smooth, costly functions of one number."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray


@attrs.frozen
class Chebyshev:
    """Polynomial interpolation through ``count`` Chebyshev nodes between two ends.

    With ``truncated``, the highest order is left out. The change that makes bounds the error.
    """

    low: float
    high: float
    count: int
    truncated: bool = False

    @property
    def _angles(self) -> FloatArray:
        return (np.arange(self.count) + 0.5) * (np.pi / self.count)

    @property
    def nodes(self) -> FloatArray:
        return self.low + (self.high - self.low) * (1 + np.cos(self._angles)) / 2

    def weights(self, x: FloatArray) -> FloatArray:
        """Return the (..., count) weights of the values at the nodes, for x between the ends."""
        orders = np.arange(max(self.count - self.truncated, 1))
        to_series = np.cos(np.outer(orders, self._angles)) * (2 / self.count)
        to_series[0] /= 2
        unit = 2 * (x - self.low) / (self.high - self.low or 1.0) - 1
        return np.cos(np.arccos(np.clip(unit, -1, 1))[..., None] * orders) @ to_series
