"""Averaged and homogenised coefficients, by quadrature over one fast variable.

At each slow state x, the fast variable follows dy = fast_drift(x, y) dt + fast_noise(x, y) dV in
its own time. Each coefficient is a function of two floats. The numbers (1) to (4) are those of
Papavasiliou's "Coarse-grained modeling of multiscale diffusions: the p-variation estimates".
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import attrs
import numpy as np
from scipy.integrate import cumulative_simpson, simpson

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import ConvergenceError, InputError
from eqfree.core.inputs import as_floats, as_point, as_positive

Coefficient: TypeAlias = Callable[[float, float], float]

GRID_SIZES = (2**10 + 1, 2**12 + 1, 2**14 + 1, 2**16 + 1)
ACCURACY = 1e-6
# The grid drops tails whose density is under exp(-60) of the peak, and must reach exp(-20).
DROPPED_TAIL = 60.0
LEAST_TAIL = 20.0
# The cube root of the rounding error balances the two errors of a central difference.
RELATIVE_STEP = 1e-5


class Limit(NamedTuple):
    """The limit equation's Ito drift, and its diffusion sigma^2, at one slow state."""

    drift: float
    diffusion: float


def averaged_limit(
    x: float,
    *,
    slow_drift: Coefficient,
    slow_noise: Coefficient,
    fast_drift: Coefficient,
    fast_noise: Coefficient,
    y_range: tuple[float, float],
) -> Limit:
    """Limit (2) of system (1), in which dx = slow_drift dt + slow_noise dW.

    ``y_range`` must hold the fast variable's stationary law, to a density of 1e-9 of the peak.
    """
    x = as_point(x, "x", 1).item()

    def on_grid(y: FloatArray) -> FloatArray:
        law = _FastLaw.at(x, y, fast_drift, fast_noise)
        drift = _evaluate(slow_drift, x, y, "slow_drift")
        variance = law.mean(_evaluate(slow_noise, x, y, "slow_noise") ** 2)
        return np.array([[law.mean(drift), variance], [law.mean(np.abs(drift)), variance]])

    return _refine(on_grid, _support(x, y_range, fast_drift, fast_noise))


def homogenised_limit(
    x: float,
    *,
    forcing: Coefficient,
    fast_drift: Coefficient,
    fast_noise: Coefficient,
    y_range: tuple[float, float],
    x_scale: float = 1.0,
) -> Limit:
    """Limit (4) of system (3), in which dx = forcing dt / eps and the forcing has mean zero.

    The corrector solves -L chi = forcing, for the fast generator L. The drift is the mean of
    forcing d(chi)/dx, and the diffusion that of 2 forcing chi. The fast process may depend on x.
    ``y_range`` is as in ``averaged_limit``; ``x_scale`` is a distance over which the coefficients
    change, and sets the step of the derivative in x.
    """
    x = as_point(x, "x", 1).item()
    step = RELATIVE_STEP * as_positive(x_scale, "x_scale")

    def on_grid(y: FloatArray) -> FloatArray:
        laws = [_FastLaw.at(point, y, fast_drift, fast_noise) for point in (x, x - step, x + step)]
        slope, before, after = (law.corrector_slope(forcing) for law in laws)
        # By parts, the mean of forcing times any g is that of half variance chi' g'.
        weight = laws[0].variance * slope
        drift = laws[0].mean(weight * (after - before)) / (4 * step)
        diffusion = laws[0].mean(weight * slope)
        return np.array([[drift, diffusion], [abs(drift) + diffusion / x_scale, diffusion]])

    return _refine(on_grid, _support(x, y_range, fast_drift, fast_noise))


@attrs.frozen(eq=False)
class _FastLaw:
    """The fast variable's stationary law on a grid."""

    x: float
    y: FloatArray
    variance: FloatArray
    log_density: FloatArray

    @classmethod
    def at(cls, x: float, y: FloatArray, drift: Coefficient, noise: Coefficient) -> "_FastLaw":
        variance = _evaluate(noise, x, y, "fast_noise") ** 2
        if not variance.all():
            raise InputError(
                f"fast_noise must not vanish, but does at y = {y[variance == 0][0]:g}."
            )
        pull = 2 * _evaluate(drift, x, y, "fast_drift") / variance
        log_density = cumulative_simpson(pull, x=y, initial=0) - np.log(variance)
        return cls(x, y, variance, log_density - log_density.max())

    def mean(self, values: FloatArray) -> float:
        density = np.exp(self.log_density)
        return float(simpson(values * density, x=self.y) / simpson(density, x=self.y))

    def corrector_slope(self, forcing: Coefficient) -> FloatArray:
        """Return d(chi)/dy = -2 (the integral of forcing density) / (variance density)."""
        values = _evaluate(forcing, self.x, self.y, "forcing")
        mean = self.mean(values)
        if abs(mean) > 1e3 * ACCURACY * self.mean(np.abs(values)):
            raise InputError(
                f"The forcing must have mean zero under the fast law, but has {mean:.3g} at "
                f"x = {self.x:g}. Otherwise the slow variable moves at a speed of order 1 / eps."
            )
        density = np.exp(self.log_density)
        flux, spacing = (values - mean) * density, self.y[1] - self.y[0]
        # Each tail is integrated from its own end, where the other sum would be all rounding.
        from_left = cumulative_simpson(flux, dx=spacing, initial=0)
        from_right = -cumulative_simpson(flux[::-1], dx=spacing, initial=0)[::-1]
        integral = np.where(self.y < self.y[density.argmax()], from_left, from_right)
        return -2 * integral / (self.variance * density)


def _evaluate(function: Coefficient, x: float, y: FloatArray, name: str) -> FloatArray:
    return as_floats([function(x, point) for point in y.tolist()], name)


def _support(
    x: float, y_range: tuple[float, float], drift: Coefficient, noise: Coefficient
) -> tuple[float, float]:
    """Narrow ``y_range`` to where the fast variable goes."""
    ends = as_floats(y_range, "y_range")
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise InputError(f"y_range must be (low, high), not {y_range!r}.")
    law = _FastLaw.at(x, np.linspace(ends[0], ends[1], GRID_SIZES[2]), drift, noise)
    edge = law.log_density[[0, -1]].max()
    if edge > -LEAST_TAIL:
        raise InputError(
            f"At an end of y_range, the fast variable's density is still {np.exp(edge):.2g} of its "
            "peak. Widen y_range, and check that fast_drift confines the fast variable."
        )
    inside = np.flatnonzero(law.log_density > -DROPPED_TAIL)
    if inside.size < 16:
        raise InputError("The fast variable keeps to under 0.1% of y_range. Narrow y_range.")
    return float(law.y[inside[0]]), float(law.y[inside[-1]])


def _refine(on_grid: Callable[[FloatArray], FloatArray], support: tuple[float, float]) -> Limit:
    """Refine the grid until the values settle. ``on_grid`` gives them, and their natural sizes."""
    previous = np.full(2, np.inf)
    for size in GRID_SIZES:
        values, sizes = on_grid(np.linspace(*support, size))
        if (np.abs(values - previous) <= ACCURACY * sizes).all():
            return Limit(*values.tolist())
        previous = values
    raise ConvergenceError(
        f"The quadrature had not settled on {GRID_SIZES[-1]} points. It needs coefficients that "
        "are continuous in y."
    )
