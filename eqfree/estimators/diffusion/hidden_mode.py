"""How much diffusion a weak hidden variable may add beyond the lag at which it was read.

Such a variable is too faint to refute the reading at any one longer lag, but it moves all of them
along a known curve. Its size is bounded by fitting that curve, at each of several time scales.
"""

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.estimate import NORMAL_QUANTILE, Estimate
from eqfree.estimators.diffusion.displacement import Displacement

# A nuisance that moves an estimate one way needs only a one-sided bound, in standard errors. Clean
# data would pay dearly for the whole bound, so the size is sought only up to UNSEEN standard errors
# plus a multiple of the evidence for it.
ONE_SIDED, UNSEEN, EVIDENCE_GAIN = 1.75, 0.9, 2.0
# The largest share that is allowed for with no evidence at all.
MOST_UNSEEN = 0.15
# In bursts, it is sought in this range of multiples of the fast time that shows. A nearer one
# blends with that.
NEAREST, FURTHEST = 4, 32
TIMES = 12


def trial_times(shortest: float, longest: float) -> FloatArray:
    """Return the (TIMES, 1) correlation times that are tried."""
    return np.geomspace(shortest, max(longest, shortest), TIMES)[:, None]


def seen_by_chord(lags: FloatArray, times: FloatArray) -> FloatArray:
    """Return the share of its diffusion that the mean-square displacement over a lag shows."""
    return 1 + times / lags * np.expm1(-lags / times)


def seen_by_slope(lags: FloatArray, times: FloatArray) -> FloatArray:
    """Return the same for the slope of that displacement, from a lag to twice the lag."""
    return 2 * seen_by_chord(2 * lags, times) - seen_by_chord(lags, times)


def hidden_share(
    gaps: FloatArray,
    covariance: FloatArray,
    curves: FloatArray,
    unread: FloatArray,
) -> float:
    """Return the largest share by which the diffusion may exceed a reading.

    Parameters
    ----------
    gaps : (k,) array
        By what share the readings at longer lags differ from it, with their ``covariance``.
    curves : (times, k) array
        The gaps that a variable of share one would give, for each trial time.
    unread : (times,) array
        The part of it that the reading lacks.
    """
    weighted = curves @ np.linalg.pinv(covariance, hermitian=True)
    errors = np.maximum((weighted * curves).sum(axis=1), 1e-12) ** -0.5
    evidence = weighted @ gaps * errors
    sought = np.minimum(UNSEEN * errors, MOST_UNSEEN) + EVIDENCE_GAIN * errors * evidence.clip(0)
    # A time scale whose best size fits much worse than another's has less room, or none.
    fits = evidence.clip(0) ** 2
    room = np.sqrt((ONE_SIDED**2 + fits - fits.max()).clip(0))
    shares = np.minimum((evidence + room) * errors, sought) * (room > 0)
    return float((unread * shares).max(initial=0.0))


def stretched(estimate: Estimate, extra: FloatArray) -> Estimate:
    """Stretch one end of each interval, to hold a value that differs by a signed ``extra``."""
    value, stderr = estimate.value, np.hypot(estimate.stderr, extra / (2 * NORMAL_QUANTILE))
    low = np.where(extra < 0, value - np.hypot(value - estimate.low, extra), estimate.low)
    high = np.where(extra > 0, value + np.hypot(estimate.high - value, extra), estimate.high)
    return Estimate(value, stderr, low, high)


def unread_by_plateau(measured: Displacement) -> FloatArray:
    """Return the (d,) amounts by which the diffusion may exceed its reading on the plateau."""
    index, extra = measured.chosen(), np.zeros(measured.first.size)
    if index is None or index == len(measured.lags) - 1:
        return extra
    lags = measured.lags[index:].astype(np.float64)
    times = trial_times(lags[0] / 2, min(lags[-1] / 2, FURTHEST / NEAREST * lags[0]))
    seen, differences = seen_by_slope(lags, times), np.eye(lags.size)[1:] - np.eye(1, lags.size)
    covariance = differences @ measured.covariance[index:, index:] @ differences.T
    for axis in np.flatnonzero(measured.slopes[index] > 0):
        slopes = measured.slopes[index:, axis]
        gaps, curves = differences @ slopes / slopes[0], seen @ differences.T
        extra[axis] = slopes[0] * hidden_share(gaps, covariance, curves, 1 - seen[:, 0])
    return extra


def unread_by_law(measured: Displacement, diffusion: float, error: float, memory: float) -> float:
    """Return the share by which a second fast variable may raise the diffusion of the first.

    ``error`` is the relative one of that ``diffusion``, and ``memory`` is the first's correlation
    time in steps. ``measured`` has one variable.
    """
    memory = max(memory, 0.25)
    slowest = min(measured.lags[-1] / 2, FURTHEST * memory)
    if slowest < NEAREST * memory:
        return 0.0
    later = np.flatnonzero(measured.lags >= memory)
    lags, times = measured.lags[later].astype(np.float64), trial_times(NEAREST * memory, slowest)
    first = seen_by_slope(lags, np.array(memory))
    gaps = measured.slopes[later, 0] / diffusion - first
    covariance = measured.covariance[np.ix_(later, later)] + error**2 * np.outer(first, first)
    return hidden_share(gaps, covariance, seen_by_slope(lags, times), np.ones(TIMES))
