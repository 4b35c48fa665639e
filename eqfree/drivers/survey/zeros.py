"""Zeros of a fitted polynomial drift, and how far its noise could move them."""

import contextlib

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.basis import standard_error
from eqfree.core.estimate import Estimate
from eqfree.core.uncertainty import Uncertain
from eqfree.estimators.drift.surface import Surface

# Distances are in radii of the design. The polynomial is trusted a little way past its edge.
REACH = 1.25
ITERATIONS = 30


@attrs.frozen(eq=False)
class Zero:
    """A zero, the matrix that turns an error of the drift into its error, and its interval.

    The interval is None where noise could remove the zero altogether.
    """

    x: FloatArray
    gain: FloatArray
    interval: Estimate | None


def inverse(jacobian: FloatArray, scale: FloatArray) -> FloatArray:
    """Invert (..., d, d) Jacobians, in units where their entries compare. Singular ones give 0."""
    if scale.size == 1:
        return 1 / np.where(np.abs(jacobian) > 1e-300, jacobian, np.inf)
    ratios = scale / scale[:, None]
    scaled = jacobian * ratios
    with contextlib.suppress(np.linalg.LinAlgError):
        if np.isfinite(gains := np.linalg.inv(scaled)).all():
            return gains / ratios
    sound = (np.abs(np.linalg.slogdet(scaled)[1]) < np.inf)[..., None, None]
    return np.linalg.inv(np.where(sound, scaled, np.eye(scale.size))) * sound / ratios


def _newton(surface: Surface, x: FloatArray, residual: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Take one step from (k, d) points; return the new points and each step's length."""
    basis = surface.basis
    gains = inverse(surface.slope(x), basis.scale)
    step = (gains @ residual[..., None])[..., 0]
    length = np.where(gains.any(axis=(1, 2)), np.abs(step / basis.scale).max(axis=1), np.inf)
    moved = x - step / np.maximum(2 * length, 1)[:, None]
    reach = 2 * basis.scale
    return np.minimum(np.maximum(moved, basis.centre - reach), basis.centre + reach), length


def zeros_near(surface: Surface, origin: FloatArray) -> list[FloatArray]:
    """List the zeros within reach of the design, the nearest to ``origin`` first."""
    centre, scale = surface.basis.centre, surface.basis.scale
    offsets = np.multiply.outer([-1, -0.6, -0.3, 0.3, 0.6, 1], np.diag(scale)).reshape(
        -1, scale.size
    )
    x = np.vstack([np.clip(origin, centre - scale, centre + scale), centre, centre + offsets])
    for iteration in range(ITERATIONS):
        x, lengths = _newton(surface, x, surface.value(x))
        near = np.abs((x - centre) / scale).max(axis=1) <= REACH
        if (lengths[near | (iteration < 6)] < 1e-7).all():
            break
    found, left = [], x[near & (lengths < 1e-4)]
    while len(left):
        found.append(left[0])
        left = left[np.abs((left - left[0]) / scale).max(axis=1) > 1e-2]
    return sorted(found, key=lambda point: float(np.square((point - origin) / scale).sum()))


def zero_with_interval(surface: Surface, x: FloatArray, widening: float) -> Zero:
    """Find how far each coordinate can go before the drift's band excludes zero (Fieller).

    The interval is lopsided where the drift is curved, and does not exist near a fold.
    """
    scale, dimension = surface.basis.scale, x.size
    gain = inverse(surface.slope(x), scale)
    linear = transformed(surface.drift(x), gain)
    quantiles = np.outer([-widening, widening], linear.quantile()).ravel()
    axes, ends = np.tile(np.arange(dimension), 2), np.tile(x, (2 * dimension, 1))
    rows = np.arange(2 * dimension)
    for _ in range(ITERATIONS):
        drift = surface.drift(ends)
        # Of all errors of the drift of one size, take the one that moves this coordinate most.
        effects = np.einsum("ked,ed->ke", drift.deviations, gain[axes])
        effects /= np.maximum(standard_error(effects), 1e-300)
        pushes = quantiles[:, None] * np.einsum("ked,ke->ed", drift.deviations, effects)
        ends, lengths = _newton(surface, ends, drift.value - pushes)
        reach = (ends - x)[rows, axes] * np.sign(quantiles)
        if (lengths <= 0.01 * np.abs((ends - x) / scale).max(axis=1) + 1e-7).all():
            inside = np.abs((ends - x) / scale).max() < 1 and (reach >= -1e-7 * scale[axes]).all()
            # An end that lies past a fold belongs to another zero.
            signs = np.linalg.slogdet(surface.slope(np.vstack([x, ends])))[0]
            inside = inside and (signs == signs[0]).all()
            below, above = np.abs(reach).reshape(2, dimension)
            return Zero(
                x, gain, Estimate(x, linear.noise, x - below, x + above) if inside else None
            )
    return Zero(x, gain, None)


def transformed(drift: Uncertain, gain: FloatArray) -> Uncertain:
    return Uncertain(drift.value @ gain.T, drift.deviations @ gain.T, drift.freedom)


def significance(drift: Uncertain) -> float:
    """Return about how many standard errors a (d,) drift lies from zero."""
    return float(significances(drift))


def significances(drift: Uncertain) -> FloatArray:
    """Return the same for a (d,) drift, or for each row of an (n, d) one."""
    noise = np.maximum(drift.noise, 1e-12 * np.abs(drift.value) + 1e-300)
    scaled, scores = (drift.deviations / noise).swapaxes(0, -2), drift.value / noise
    correlation = scaled.mT @ scaled + 1e-3 * np.eye(noise.shape[-1])
    squares = np.vecdot(scores, np.linalg.solve(correlation, scores[..., None])[..., 0])
    return np.sqrt(squares) - np.sqrt(noise.shape[-1] - 1)


def slope_error(surface: Surface, x: FloatArray) -> float:
    """Return the Jacobian's relative error, in the direction where it matters most."""
    jacobian, scale = surface.jacobian(x), surface.basis.scale
    gain = inverse(jacobian.value, scale)
    if not gain.any():
        return np.inf
    relative = np.square(gain @ jacobian.deviations).sum(axis=0)
    return float(np.sqrt(np.abs(np.linalg.eigvals(relative)).max()))
