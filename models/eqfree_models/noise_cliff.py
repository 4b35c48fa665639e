"""A root on a steep slope of the noise."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

import eqfree as eq


@attrs.frozen(kw_only=True)
class NoiseCliff(eq.SDEModel):
    """dX = (-U - U^3) dt + (quiet + loud (1 + tanh(U / width)) / 2) dW, where U = X - c.

    The diffusion grows four hundredfold across the root, which is exactly ``c``. Nothing is hidden.
    The process spends most of its time on the quiet side, so the density peaks far from the root.
    """

    c: float = 0.4
    quiet: float = 0.04
    loud: float = 0.76
    width: float = 0.25
    dt: float = 0.002

    def drift(self, z: Any, t: float) -> tuple[Any]:
        u = z[0] - self.c
        return (-u - u**3,)

    def noise(self, z: Any, t: float) -> tuple[Any]:
        return (self.quiet + self.loud * (1 + np.tanh((z[0] - self.c) / self.width)) / 2,)

    def limit_drift(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the drift, which is exact."""
        return self.drift((np.asarray(x, dtype=float),), 0.0)[0]

    def limit_diffusion(self, x: ArrayLike) -> NDArray[np.float64]:
        """Return the diffusion, which is exact."""
        return self.noise((np.asarray(x, dtype=float),), 0.0)[0] ** 2
