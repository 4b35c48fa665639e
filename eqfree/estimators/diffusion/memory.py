"""Telling noise with long memory, which has no diffusion limit, from a fast variable."""

import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.errors import ScaleError
from eqfree.estimators.diffusion.displacement import Displacement

# The range of |2H - 1| that counts. Above it lie smooth paths and pure observation noise.
WEAKEST, STRONGEST = 0.14, 0.87
# A restoring drift bends the mean-square displacement at longer lags.
OCTAVES = 4


def memory_exponent(measured: Displacement) -> float | None:
    """Return the Hurst exponent H if a mean-square displacement grows as lag^(2H), H not 1/2."""
    octave = np.flatnonzero(measured.lags & (measured.lags - 1) == 0)
    lags = measured.lags[octave]
    errors = 1.44 * np.sqrt(lags / measured.samples)
    for axis in np.flatnonzero(measured.first > 0):
        growth = 1 + measured.slopes[octave, axis] / measured.chords[octave, axis]
        excess = np.log2(np.maximum(growth, 1e-9)) - 1
        if len(lags) >= 2 and _is_power_law(excess, errors, lags):
            return float(excess[0] + 1) / 2
    return None


def _is_power_law(excess: FloatArray, errors: FloatArray, lags: IntArray) -> bool:
    """Test whether 2H - 1, measured octave by octave, stays what it is in the first."""
    first = excess[0]
    if not max(WEAKEST, 3.5 * errors[0]) < abs(first) < STRONGEST:
        return False
    near = slice(1, OCTAVES)
    allowed = 3.5 * np.hypot(errors[near], errors[0]) + 0.15 * abs(first) + 0.02 * lags[near]
    levels_off = first < 0 and (excess - 3 * errors > first / 3).any()
    if levels_off or (np.abs(excess[near] - first) > allowed).any():
        return False
    # The rivals are a fast variable, or observation noise, that add a constant to the MSD.
    lag = lags[near].astype(float)
    times = [1e-3, 0.5, 1.0, _correlation_time(first)] if first > 0 else [1e-3]
    misfits = []
    for time in times:
        rises = [-np.expm1(-span / time) for span in (1.0, 2.0, lag, 2 * lag)]
        ratio = 2 ** (1 + first)
        offset = (ratio - 2) / (ratio * rises[0] - rises[1])
        rival = np.log2((2 * lag - offset * rises[3]) / (lag - offset * rises[2])) - 1
        misfits.append(np.sum(((excess[near] - rival) / errors[near]) ** 2))
    return bool(np.sum(((excess[near] - first) / errors[near]) ** 2) < min(misfits))


def _correlation_time(first: float) -> float:
    """Return the time, in steps, of the purely coloured noise that has this first exponent."""
    times = np.geomspace(0.05, 50, 200)
    squares = [lag + times * np.expm1(-lag / times) for lag in (1, 2)]
    return float(np.interp(first, np.log2(squares[1] / squares[0]) - 1, times))


def memory_error(hurst: float) -> ScaleError:
    return ScaleError(
        f"The noise has long memory (Hurst exponent near {hurst:.2f}): its variance does not grow "
        "in proportion to time, so it has no diffusion limit. See eq.estimate_hurst and "
        "eq.fit_periodic_fou. If a fast variable is the cause, run longer bursts."
    )
