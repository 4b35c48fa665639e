"""Drift and diffusion over a box, from bursts that start all over it."""

import attrs
import numpy as np

from eqfree.coarse.expansion import Expansion
from eqfree.coarse.hierarchy import Hierarchy, Level
from eqfree.coarse.refinement import FALSE_ALARM, Refiner, total_degree
from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.basis import Coefficients
from eqfree.core.bursts import Bursts
from eqfree.core.errors import InputError
from eqfree.core.estimate import NORMAL_QUANTILE
from eqfree.drivers.clock import Clock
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
# Rough residuals under this share of the drift's half-width are rounding.
TINY_SHARE = 1e-4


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
    options = [refiner.remainder(fitter, levels)]
    if (finest := max(map(max, levels))) >= refiner.frame.degree + FINE_HALVINGS:
        # Still finer cells may be narrower than a burst's spread, and so cost far more than they
        # show. Unless the data call for them, what the last halving changed bounds them.
        margin = refiner.margin(fitter, levels)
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
class Lag:
    """The rows at which to read the slope of the mean-square displacement.

    Attributes
    ----------
    memory
        The rows over which the noise has memory.
    error : (d,) array
        The relative bias that may be left.
    silent : (d,) array
        The variables whose residuals are the drift's misfit, so that the reading is only a bound.
    """

    rows: int
    memory: int
    error: FloatArray
    silent: BoolArray


def choose_lag(residuals: Bursts, width: FloatArray, is_noiseless: bool) -> Lag:
    """Find the plateau of healed, compensated bursts, given the (d,) half-width of the drift."""
    steps = np.diff(residuals.paths, axis=1)
    whole, parts = np.mean(steps.sum(axis=1) ** 2, axis=0), np.mean((steps**2).sum(axis=1), axis=0)
    is_smooth = whole >= parts * steps.shape[1] / 3
    silent = np.sqrt(whole) <= width * residuals.duration * np.where(is_smooth, 1.0, TINY_SHARE)
    silent |= is_noiseless
    error = np.ones(silent.size)
    if silent.all():
        return Lag(1, 0, error, silent)
    heard = residuals.with_paths(residuals.paths[..., ~silent])
    # This refuses noise that has long memory, or no plateau within reach.
    LeastSquares().diffusion(heard)
    measured = measure_displacement(heard)
    index = measured.chosen()
    rows = int(measured.lags[-1 if index is None else index])
    slope, shorter = measured.slopes[np.searchsorted(measured.lags, [rows, rows / 2])]
    share = 1.0 if index is None else LEFTOVER_SHARE
    error[~silent] = share * np.abs(slope - shorter) / np.where(slope > 0, slope, np.inf)
    return Lag(rows, measured.memory(), error, silent)


def estimators_level(
    estimator: Estimator, recorded: Bursts, stride: int, lag: int
) -> tuple[FloatArray, FloatArray]:
    """Return the (d,) factor from the slope's diffusion to an estimator's, and its relative error.

    Both read the same compensated bursts, so the factor does not depend on the diffusion's shape.
    """
    estimate = checked_diffusion(estimator, recorded)
    own = np.diag(
        slope_of_each(recorded.paths[:, ::stride], lag, recorded.step * stride).mean(axis=0)
    )
    value = np.diag(estimate.value)
    reach = np.diag(np.maximum(estimate.high - estimate.value, estimate.value - estimate.low))
    factor = np.divide(value, own, out=np.ones_like(own), where=own > 0)
    return factor, reach / NORMAL_QUANTILE / np.where(value > 0, value, np.inf)


def step_errors(drift: Expansion, sites: FloatArray, clock: Clock) -> tuple[FloatArray, FloatArray]:
    """Return, at (n, d) sites, what the model's step and the recording step do to the drift.

    A model that steps by dt has the mean step over dt for its drift, or that of the flow through
    its steps: the two differ by the first. The second is the trapezoid rule's error.
    """
    jacobian = drift.jacobian(sites)
    turning = jacobian @ drift(sites)[..., None]
    bending = (jacobian @ turning)[..., 0]
    return turning[..., 0] * clock.dt / 2, bending * (clock.step**2 - clock.dt**2) / 12


def diffusion_step_error(jacobian: FloatArray, diffusion: FloatArray, clock: Clock) -> FloatArray:
    """Return the same for the diffusion, from (n, d, d) arrays, as one typical (d, d) size."""
    carried = jacobian @ diffusion
    stepped = (carried + carried.swapaxes(1, 2)) * clock.dt / 2
    recorded = carried @ jacobian.swapaxes(1, 2) * clock.step**2 / 12
    return np.sqrt(np.mean(stepped**2 + recorded**2, axis=0))
