"""Drift and diffusion over a box, from bursts that start all over it."""

import attrs
import numpy as np

from eqfree.coarse.expansion import Expansion
from eqfree.coarse.hierarchy import Hierarchy, Level
from eqfree.coarse.refinement import FALSE_ALARM, Refiner, total_degree
from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.basis import Coefficients
from eqfree.core.bursts import Bursts
from eqfree.core.errors import InputError, ScaleError
from eqfree.core.estimate import NORMAL_QUANTILE
from eqfree.estimators.displacement import measure_displacement, slope_of_each
from eqfree.estimators.least_squares import LeastSquares
from eqfree.estimators.path_regression import path_integrals
from eqfree.estimators.point_diffusion import checked_diffusion
from eqfree.estimators.protocol import Estimator
from eqfree.estimators.series.plateau import LEFTOVER_SHARE
from eqfree.estimators.series.sums import Sums, SumsFitter
from eqfree.kernels.threads import map_threads

BLOCKS = 64
THREADED_BURSTS = 20_000
# The standard error for all further halvings of a spline, over the effect of the last. Each cuts
# the misfit of a smooth function by 16, so the interval holds four times what is expected.
NEXT_HALVING = 0.125
BOUND_SHARE = 0.38
# Before this many halvings, a small change says nothing of the next.
FINE_HALVINGS = 4


@attrs.define
class BurstFitter(SumsFitter):
    """Path regression of (n, outputs) ``responses``, with (n,) weights.

    The instruments are the basis at ``places`` (n, d), which depend on the starts alone.
    """

    healed: Bursts
    places: FloatArray
    responses: FloatArray
    weights: FloatArray

    def _gather(self, basis: Hierarchy) -> Sums:
        def block(first: int) -> tuple[FloatArray, FloatArray]:
            rows = slice(first, None, BLOCKS)
            part = self.healed.select(rows)
            instruments = basis(self.places[rows]).T * self.weights[rows]
            return instruments @ path_integrals(part, basis), instruments @ self.responses[rows]

        workers = None if len(self.healed) > THREADED_BURSTS else 1
        cross, response = zip(*map_threads(block, range(BLOCKS), workers), strict=True)
        return Sums(basis, np.array(cross), np.array(response))


def replaces(estimator: Estimator, method: str) -> bool:
    """Say whether an estimator has a method of its own in place of the default's."""
    return getattr(type(estimator), method, None) is not getattr(LeastSquares, method)


def fit_banded(
    refiner: Refiner, fitter: BurstFitter, least_degree: int, guess: set[Level], aim: FloatArray
) -> tuple[set[Level], Expansion, Expansion]:
    """Return the levels that the data call for, their fit, and its misfit.

    ``aim`` is the wanted half-width of each output, or zero.
    """
    least = total_degree(fitter.healed.dimension, least_degree)
    levels = refiner.refine(fitter, least, guess)
    margin = refiner.margin(fitter, levels)
    options = [refiner.misfit(fitter, levels, margin)]
    if (finest := max(map(max, levels))) >= refiner.frame.degree + FINE_HALVINGS:
        # Still finer cells may be narrower than a burst's spread, and so cost far more than they
        # show. Unless the data call for them, what the last halving changed bounds them.
        last = {level for level in levels if max(level) == finest}
        finer = {level for level in margin if max(level) > finest}
        bound = NEXT_HALVING * np.abs(
            refiner.misfit(fitter, levels - last, last)(refiner.sites)
        ).max(axis=0)
        # More bursts do not shrink the bound, so it must leave them room within the aim.
        fits_aim = ((bound <= BOUND_SHARE * aim) | (aim == 0)).all()
        if fits_aim and not (
            finer and refiner.matters(fitter, levels | (margin - finer), finer, FALSE_ALARM)
        ):
            coarse = refiner.misfit(fitter, levels, margin - finer)
            options.append(
                coarse.widened(coarse.basis, (np.eye(len(coarse.basis), 1) * bound)[None])
            )
    errors = np.array([option.with_error(refiner.sites)[1].max(axis=0) for option in options])
    best = (errors / (errors.max(axis=0) + np.finfo(float).tiny)).sum(axis=1).argmin()
    return levels, refiner.fitted(fitter, levels), options[best]


def estimators_drift(estimator: Estimator, healed: Bursts, basis: Hierarchy) -> Expansion:
    fitted, shape = estimator.drift(healed, basis), (len(basis), healed.dimension)
    if not isinstance(fitted, Coefficients) or np.shape(fitted.values) != shape:
        raise InputError(
            f"{type(estimator).__name__}.drift must return eq.Coefficients of shape {shape}."
        )
    return Expansion.of(basis, fitted)


@attrs.frozen(eq=False)
class NoiseLevel:
    """How the slope of the mean-square displacement, at ``lag`` rows, is to be read.

    Attributes
    ----------
    memory
        The rows over which the noise has memory.
    factor, error : (d,) arrays
        What each variable's diffusion is multiplied by, and the relative error of that.
    is_bound : (d,) array
        Where the reading may be all misfit, and so only bounds the diffusion.
    """

    lag: int
    memory: int
    factor: FloatArray
    error: FloatArray
    is_bound: BoolArray


def measure_noise(
    estimator: Estimator, residuals: Bursts, recorded: Bursts, same: Bursts, silent: BoolArray
) -> NoiseLevel:
    """Choose the lag, and take the diffusion's level from the estimator.

    Parameters
    ----------
    residuals
        Healed, compensated, and scaled to one size of noise over the box.
    recorded, same
        Some of them at the estimator's own recording step, and those again at the usual one.
    silent : (d,) array
        The variables with too little noise to tell from the drift's misfit. They need no plateau.
    """
    try:
        return _measure_noise(estimator, residuals, recorded, same)
    except ScaleError:
        if not silent.any():
            raise
    level = NoiseLevel(1, 0, np.ones(silent.size), np.ones(silent.size), silent)
    if silent.all():
        return level
    parts = [part.with_paths(part.paths[..., ~silent]) for part in (residuals, recorded, same)]
    heard = _measure_noise(estimator, *parts)
    level.factor[~silent], level.error[~silent] = heard.factor, heard.error
    return attrs.evolve(level, lag=heard.lag, memory=heard.memory)


def _measure_noise(
    estimator: Estimator, residuals: Bursts, recorded: Bursts, same: Bursts
) -> NoiseLevel:
    estimate = checked_diffusion(estimator, recorded)
    measured = measure_displacement(residuals)
    index = measured.chosen()
    lag = int(measured.lags[-1 if index is None else index])
    slope, shorter = measured.slopes[np.searchsorted(measured.lags, [lag, lag / 2])]
    if replaces(estimator, "diffusion"):
        # On the same bursts, the ratio of two readings does not depend on the diffusion's shape.
        own, value = (
            np.diag(slope_of_each(same.paths, lag, same.step).mean(axis=0)),
            np.diag(estimate.value),
        )
        factor = np.divide(value, own, out=np.ones_like(own), where=own > 0)
        reach = np.maximum(estimate.high - estimate.value, estimate.value - estimate.low)
        error = np.diag(reach) / NORMAL_QUANTILE
    else:
        value, factor = slope, np.ones(slope.size)
        error = np.abs(slope - shorter) * (1.0 if index is None else LEFTOVER_SHARE)
    return NoiseLevel(
        lag,
        measured.memory(),
        factor,
        error / np.where(value > 0, value, np.inf),
        np.zeros(slope.size, bool),
    )
