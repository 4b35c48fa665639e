"""The diffusion at one point, from bursts that spread around it."""

import attrs
import numpy as np

from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.bursts import Bursts
from eqfree.core.errors import InputError
from eqfree.core.estimate import NORMAL_QUANTILE, Estimate
from eqfree.core.uncertainty import Uncertain, widened
from eqfree.estimators.diffusion.displacement import centred, slope_of_each
from eqfree.estimators.drift.monomials import Monomials
from eqfree.estimators.drift.path_regression import path_integrals, regress_on_paths
from eqfree.estimators.protocol import Estimator


def checked_diffusion(estimator: Estimator, residuals: Bursts) -> Estimate:
    estimate = estimator.diffusion(residuals)
    shape = (residuals.dimension,) * 2
    if not isinstance(estimate, Estimate) or estimate.value.size != np.prod(shape):
        raise InputError(
            f"{type(estimator).__name__}.diffusion must return an eq.Estimate of shape {shape}."
        )
    parts = estimate.value, estimate.stderr, estimate.low, estimate.high
    return Estimate(*(np.reshape(part, shape) for part in parts))


@attrs.frozen(eq=False)
class Variation:
    """How the diffusion at a point differs from its mean along some paths.

    Attributes
    ----------
    mean, shift : (d, d)
    clear : (d,) array
        The variables whose noise plainly depends on the state.
    gradient : (d, d, d) array
        The diffusion's derivative along each variable.
    """

    mean: FloatArray
    shift: Uncertain
    clear: BoolArray
    gradient: FloatArray

    def over(self, distances: FloatArray) -> FloatArray:
        """Return how much the diffusion clearly changes over (d,) independent distances."""
        change = np.linalg.norm(self.gradient * distances[:, None, None], axis=0)
        return change * (self.clear[:, None] | self.clear)


def fit_variation(
    healed: Bursts, residuals: Bursts, basis: Monomials, x: FloatArray, lag: int, averaged: Bursts
) -> Variation | None:
    """Regress the bursts' noise on their states, and compare ``x`` with the paths of ``averaged``.

    Returns None if the bursts do not spread enough to show any variation.
    """
    count, rows, dimension = healed.paths.shape
    paths, _ = centred(residuals)
    slopes = slope_of_each(paths, max(min(lag, (rows - 1) // 2), 1), healed.step)
    # Single steps give the wrong diffusion, but show far more sharply whether it varies.
    squares = np.square(np.diff(paths, axis=1)).sum(axis=1)
    responses = np.hstack([slopes.reshape(count, -1) * healed.duration, squares])
    try:
        fitted = regress_on_paths(healed, basis, responses)
    except InputError:
        return None
    mean = path_integrals(averaged, basis).mean(axis=0) / averaged.duration
    change = basis(x) - mean
    both = Uncertain(change @ fitted.values, change @ fitted.deviations, fitted.freedom)
    terms = Uncertain(fitted.values[1:], fitted.deviations[:, 1:], fitted.freedom)
    threshold = np.sqrt(11 + 2 * np.log(len(terms.value))) / NORMAL_QUANTILE * terms.quantile()
    clear = (np.abs(terms.value) > threshold * terms.noise).any(axis=0)
    entries = np.arange(dimension**2).reshape(dimension, dimension)
    shift = Uncertain(both.value[entries], both.deviations[:, entries], fitted.freedom)
    varies = clear[np.diag(entries)] | clear[dimension**2 :]
    gradient = (basis.gradient(x).T @ fitted.values)[:, entries]
    return Variation((mean @ fitted.values)[entries], shift, varies, gradient)


def diffusion_at_point(
    estimator: Estimator, residuals: Bursts, variation: Variation | None
) -> Estimate:
    """Ask the estimator, with the paths rescaled to the point if the diffusion clearly varies.

    An estimator averages over wherever the bursts went.
    """
    if variation is None or not variation.clear.any():
        return checked_diffusion(estimator, residuals)
    mean, shift, clear = variation.mean, variation.shift, variation.clear
    level = np.diag(mean)
    ratios = 1 + np.divide(np.diag(shift.value), level, out=np.zeros_like(level), where=level > 0)
    sizes = np.sqrt(np.where(clear, np.clip(ratios, 1e-4, None), 1.0))
    missed = shift.value - mean * (np.outer(sizes, sizes) - 1)
    # A quadratic does not catch all of the variation.
    error = np.sqrt(missed**2 + shift.noise**2 + (0.1 * shift.value) ** 2)
    estimate = checked_diffusion(estimator, residuals.with_paths(residuals.paths * sizes))
    return widened(estimate, error * (clear[:, None] | clear))


def with_slope_error(diffusion: Estimate, slope_error: FloatArray, lag: float) -> Estimate:
    """Add the error that a (d, d) error in the compensated drift's slope makes at this lag."""
    product = np.sqrt(np.square(slope_error) @ np.square(diffusion.value))
    return widened(diffusion, lag * (product + product.T))
