"""Stochastic differential equations."""

from typing import Any

import attrs

from eqfree.core.errors import InputError
from eqfree.micro.compiled import CompiledModel
from eqfree.micro.compiler.tuples import euler_step


@attrs.frozen(kw_only=True)
class SDEModel(CompiledModel):
    """The Itô equation dz = drift dt + noise dW, stepped by Euler-Maruyama (weak order one).

    Give it ``dt``, ``drift`` and ``noise``, and ``lift`` and ``restrict`` if it has fast variables.
    """

    def drift(self, z: Any, t: float) -> Any:
        """Return the drift of each micro variable, as a tuple."""
        raise self.missing("drift(z, t)")

    def noise(self, z: Any, t: float) -> Any:
        """Return a tuple (independent noise on each variable) or a tuple of rows (a matrix)."""
        raise self.missing("noise(z, t); return zeros for a deterministic model")

    def step(self, z: Any, t: float, normals: Any) -> Any:
        return euler_step(z, self.drift(z, t), self.noise(z, t), normals, self.dt)

    def euler_dt(self) -> float:
        return self.time_step() if type(self).step is SDEModel.step else 0.0

    def normals_per_step(self, z: tuple[float, ...], t: float) -> int:
        self.require_shape(
            "drift", self.trial("drift", z, t), len(z), "one for each that lift does"
        )
        noise = self.trial("noise", z, t)
        if noise.ndim > 2 or len(noise) != len(z):
            raise InputError(
                f"{type(self).__name__}.noise returned the wrong shape, {noise.shape}. It must "
                f"return {len(z)} value(s) or {len(z)} row(s), one for each micro variable."
            )
        return noise.shape[-1]
