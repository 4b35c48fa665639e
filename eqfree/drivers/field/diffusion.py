"""The diffusion over a box, from bursts whose drift has been taken out."""

import attrs
import numpy as np

from eqfree.coarse.expansion import Expansion, symmetric_from_upper
from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.bursts import Bursts
from eqfree.core.estimate import NORMAL_QUANTILE
from eqfree.drivers.common.clock import Clock
from eqfree.drivers.field.biases import STEP_SHARE, STEP_SITES
from eqfree.estimators.diffusion.at_point import checked_diffusion
from eqfree.estimators.diffusion.displacement import (
    measure_displacement,
    plateau_diffusion,
    slope_of_each,
)
from eqfree.estimators.diffusion.hidden_mode import unread_by_plateau
from eqfree.estimators.diffusion.memory import memory_error, memory_exponent
from eqfree.estimators.protocol import Estimator
from eqfree.estimators.series.plateau import LEFTOVER_SHARE

# Rough residuals under this share of the drift's half-width are rounding.
TINY_SHARE = 1e-4
# Rare large jumps would pass for memory, so the lag is chosen with steps cut to this many times
# their root mean square.
LARGEST_STEP = 4.0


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


def from_steps(bursts: Bursts, steps: FloatArray) -> Bursts:
    return bursts.with_paths(np.pad(np.cumsum(steps, axis=1), ((0, 0), (1, 0), (0, 0))))


def choose_lag(residuals: Bursts, width: FloatArray, is_noiseless: bool) -> Lag:
    """Find the plateau of healed, compensated bursts, given the (d,) half-width of the drift."""
    steps = np.diff(residuals.paths, axis=1)
    whole = np.square(residuals.paths[:, -1] - residuals.paths[:, 0]).mean(axis=0)
    parts = np.einsum("nmd,nmd->d", steps, steps) / len(steps)
    is_smooth = whole >= parts * steps.shape[1] / 3
    silent = np.sqrt(whole) <= width * residuals.duration * np.where(is_smooth, 1.0, TINY_SHARE)
    silent |= is_noiseless
    error = np.ones(silent.size)
    if silent.all():
        return Lag(1, 0, error, silent)
    limit = LARGEST_STEP * np.sqrt(parts / steps.shape[1])
    if (steps.max(axis=(0, 1)) > 2 * limit).any() or (steps.min(axis=(0, 1)) < -2 * limit).any():
        residuals = from_steps(residuals, np.clip(steps, -limit, limit))
    heard = residuals.with_paths(residuals.paths[..., ~silent]) if silent.any() else residuals
    measured = measure_displacement(heard)
    if hurst := memory_exponent(measured):
        raise memory_error(hurst)
    plateau_diffusion(measured)  # refuses noise that has no plateau within reach
    index = measured.chosen()
    rows = int(measured.lags[-1 if index is None else index])
    slope, shorter = measured.slopes[np.searchsorted(measured.lags, [rows, rows / 2])]
    share = 1.0 if index is None else LEFTOVER_SHARE
    left = np.hypot(share * (slope - shorter), unread_by_plateau(measured) / NORMAL_QUANTILE)
    error[~silent] = left / np.where(slope > 0, slope, np.inf)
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


def step_error(
    diffusion: Expansion, drift: Expansion, sites: FloatArray, clock: Clock, is_euler: bool
) -> FloatArray:
    """Return what the model's step and the recording step do to the diffusion, as (d, d)."""
    sites, dimension = sites[:: len(sites) // STEP_SITES + 1], sites.shape[1]
    matrices = (diffusion(sites) @ symmetric_from_upper(dimension)).reshape(
        -1, dimension, dimension
    )
    jacobian = drift.jacobian(sites)
    carried = jacobian @ matrices
    stepped = (carried + carried.swapaxes(1, 2)) * (0.0 if is_euler else clock.dt / 2)
    recorded = carried @ jacobian.swapaxes(1, 2) * clock.step**2 / 12
    return STEP_SHARE * np.sqrt(np.mean(stepped**2 + recorded**2, axis=0))
