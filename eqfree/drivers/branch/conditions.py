"""The equations that define a point, a fold, a Hopf point and a branch point, on a fitted drift.

All work in the units of the design: places in radii from its centre, and time in bursts. With n =
d + 1, a condition maps unknowns z (..., m), the drift f (..., d) and its Jacobian (..., d, n) to m
residuals. The first n unknowns are the place.
"""

from collections.abc import Callable

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.uncertainty import Uncertain
from eqfree.estimators.drift.surface import Surface

Condition = Callable[[FloatArray, FloatArray, FloatArray], list[FloatArray]]
# From the place and the Jacobian there, to a condition and its other unknowns.
Setup = Callable[[FloatArray, FloatArray], tuple[Condition, FloatArray] | None]

ITERATIONS = 25
DIFFERENCE = 1e-7
FURTHEST = 3.0


def on_plane(normal: FloatArray, through: FloatArray) -> Setup:
    """Define the root on a plane. The other unknowns are its tangent."""
    normal = normal / np.linalg.norm(normal)

    def condition(z: FloatArray, f: FloatArray, jacobian: FloatArray) -> list[FloatArray]:
        place, tangent = np.split(z, 2, axis=-1)
        along = (place - through) @ normal[:, None]
        return [f, along, _times(jacobian, tangent), tangent @ normal[:, None] - 1]

    def setup(_: FloatArray, jacobian: FloatArray) -> tuple[Condition, FloatArray]:
        return condition, np.linalg.lstsq(np.vstack([jacobian, normal]), np.eye(normal.size)[-1])[0]

    return setup


def fold(_: FloatArray, start: FloatArray) -> tuple[Condition, FloatArray]:
    """Define a root with a null vector, which is the other unknowns."""
    first: FloatArray = np.linalg.svd(start[:, :-1])[2][-1]

    def condition(z: FloatArray, f: FloatArray, jacobian: FloatArray) -> list[FloatArray]:
        null = z[..., -first.size :]
        return [f, _times(jacobian[..., :-1], null), null @ first[:, None] - 1]

    return condition, first


def hopf(_: FloatArray, start: FloatArray) -> tuple[Condition, FloatArray] | None:
    """Define a root with an imaginary eigenvalue. The other unknown is its frequency."""
    values = np.linalg.eigvals(start[:, :-1])
    values = values[values.imag > 0]
    if not values.size:
        return None

    def condition(z: FloatArray, f: FloatArray, jacobian: FloatArray) -> list[FloatArray]:
        gaps = np.linalg.eigvals(jacobian[..., :-1]) - 1j * z[..., -1:]
        nearest = np.take_along_axis(gaps, np.abs(gaps).argmin(axis=-1, keepdims=True), axis=-1)
        return [f, nearest.real, nearest.imag]

    return condition, np.array([values.imag[np.abs(values.real).argmin()]], dtype=float)


def branch_point(_: FloatArray, start: FloatArray) -> tuple[Condition, FloatArray]:
    """Define a place where the Jacobian loses rank, and the drift that is left there.

    Any error of the drift opens a crossing into a gap, so the drift is not asked to vanish (Moore's
    system, 1980). The other unknowns are the left null vector and that drift.
    """
    first = np.linalg.svd(start)[0][:, -1]

    def condition(z: FloatArray, f: FloatArray, jacobian: FloatArray) -> list[FloatArray]:
        null, left = z[..., -first.size - 1 : -1], z[..., -1:]
        return [f - left * null, _times(jacobian.swapaxes(-1, -2), null), null @ first[:, None] - 1]

    return condition, np.append(first, 0.0)


def _times(matrix: FloatArray, vector: FloatArray) -> FloatArray:
    return (matrix @ vector[..., None])[..., 0]


def jets(surface: Surface, length: float, places: FloatArray, weights: FloatArray) -> FloatArray:
    """Evaluate (p, n) coefficients at (k, n) places, or (k, p, n) at one place.

    Each row of the result holds a component of the drift and then its gradient: (k, d, 1 + n).
    """
    basis = surface.basis
    points = basis.centre + basis.scale * places
    terms = np.concatenate([basis(points)[..., None], basis.gradient(points) * basis.scale], -1)
    return (weights[..., :-1] * (length / basis.scale[:-1])).swapaxes(-1, -2) @ terms


@attrs.frozen(eq=False)
class Solution:
    """A condition's answer, and how it responds to an error of the fit.

    Attributes
    ----------
    value : (m + d n,) array
        The unknowns, then the Jacobian at the place.
    response : (m + d n, d, 1 + n) array
        Their derivatives by the drift and its gradient.
    jet, slopes : (d, 1 + n) and (n, d, 1 + n) arrays
        The drift and its gradient at the place, and their derivatives by the place.
    """

    surface: Surface
    length: float
    value: FloatArray
    response: FloatArray
    jet: FloatArray
    slopes: FloatArray

    @property
    def radius(self) -> FloatArray:
        return self.surface.basis.scale

    @property
    def place(self) -> FloatArray:
        return self.value[: self.radius.size]

    @property
    def point(self) -> FloatArray:
        """The place in the user's units."""
        return self.surface.basis.centre + self.radius * self.place

    @property
    def others(self) -> FloatArray:
        return self.value[self.radius.size : -self.jet[:, 1:].size]

    def rows(self, first: int, count: int) -> FloatArray:
        """Return the matrix that picks some entries of ``value``."""
        return np.eye(count, self.value.size, first % self.value.size)

    def jacobian_rows(self, metric: FloatArray) -> FloatArray:
        """Return the (d, n, m + d n) rows that give the Jacobian, per time and in these units."""
        ratios = self.radius / metric
        units = ratios[:-1, None] / ratios / self.length
        return units[..., None] * self.rows(-units.size, units.size).reshape(*units.shape, -1)

    def gain(self, rows: FloatArray) -> FloatArray:
        """Return the (q, d) response of ``rows @ value`` to a constant error of the drift."""
        return rows @ self.response[:, :, 0] * self.length / self.radius[:-1]

    def on(self, fit: Surface, rows: FloatArray) -> Uncertain:
        """Return ``rows @ value`` as another fit on the same design has it, to first order."""
        fitted, response = fit.coefficients, rows @ self.response.reshape(self.value.size, -1)
        change = jets(fit, self.length, self.place, fitted.values) - self.jet
        deviations = jets(fit, self.length, self.place, fitted.deviations)
        return Uncertain(
            rows @ self.value + response @ change.ravel(),
            deviations.reshape(len(deviations), -1) @ response.T,
            fitted.freedom,
        )


def solve(setup: Setup, surface: Surface, length: float, guess: FloatArray) -> Solution | None:
    """Solve a condition by Newton's method from the point ``guess``, near the design."""
    size, weights = guess.size, surface.coefficients.values
    place = (guess - surface.basis.centre) / surface.basis.scale
    if not (posed := setup(place, jets(surface, length, place, weights)[:, 1:])):
        return None

    def residuals(z: FloatArray, jet: FloatArray) -> FloatArray:
        return np.concatenate(posed[0](z, jet[..., 0], jet[..., 1:]), axis=-1)

    z = np.append(place, posed[1])
    offsets = DIFFERENCE * np.eye(z.size + 1, z.size, -1)
    for _ in range(ITERATIONS):
        jet = jets(surface, length, (z + offsets)[:, :size], weights)
        values = residuals(z + offsets, jet)
        try:
            inverse = np.linalg.inv((values[1:] - values[0]).T / DIFFERENCE)
        except np.linalg.LinAlgError:
            return None
        step = inverse @ values[0]
        if (np.abs(step) < 1e-8 * np.maximum(np.abs(z), 1)).all():
            break
        z = z - step / max(2 * np.abs(step[:size]).max(), 1)
        if not np.abs(z[:size]).max() < FURTHEST:
            return None
    else:
        return None
    slopes = (jet[1 : size + 1] - jet[0]) / DIFFERENCE
    units = np.eye(jet[0].size).reshape(-1, *jet[0].shape)
    nudged = residuals(np.tile(z, (len(units), 1)), jet[0] + DIFFERENCE * units)
    response = (values[0] - nudged) / DIFFERENCE @ inverse.T
    moved = (units + np.tensordot(response[:, :size], slopes, 1))[:, :, 1:]
    response = np.hstack([response, moved.reshape(len(units), -1)]).T.reshape(-1, *jet[0].shape)
    value = np.append(z - step, jet[0, :, 1:])
    return Solution(surface, length, value, response, jet[0], slopes)
