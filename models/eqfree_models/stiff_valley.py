"""Two coarse variables whose rates differ a hundredfold."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

import eqfree as eq


@attrs.frozen(kw_only=True)
class StiffValley(eq.SDEModel):
    """A slow slide along a steep, curved valley that lies across both axes.

    With u = (x + y) / 2 - c and v = (x - y) / 2, the drift is u' = -u - u^3 + v and
    v' = -stiffness (v - u^2 / 4). x and y have independent noise, and nothing is hidden. The one
    root is exactly x = y = c, where the rates are -1 and -stiffness.
    """

    c: float = 0.5
    stiffness: float = 100.0
    sigma: float = 0.2
    dt: float = 0.0005

    variables = (eq.Variable("x"), eq.Variable("y"))

    def drift(self, z: Any, t: float) -> tuple[Any, Any]:
        u, v = (z[0] + z[1]) / 2 - self.c, (z[0] - z[1]) / 2
        along, across = v - u - u**3, self.stiffness * (u**2 / 4 - v)
        return along + across, along - across

    def noise(self, z: Any, t: float) -> tuple[float, float]:
        return self.sigma, self.sigma

    def limit_drift(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the drift (..., 2), which is exact."""
        return np.stack(self.drift(np.moveaxis(np.asarray(x, dtype=float), -1, 0), 0.0), axis=-1)

    def limit_diffusion(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the diffusion (..., 2, 2), which is exact."""
        return np.broadcast_to(self.sigma**2 * np.eye(2), (*np.shape(x), 2))
