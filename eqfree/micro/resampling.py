"""From the times at which a program wrote to the times that were asked for."""

import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.micro.python_runners import as_output
from eqfree.micro.request import BurstFault, blow_up

# A clock that adds dt in a loop drifts, and is forgiven this share of a step.
CLOCK_DRIFT = 1e-3
# C, C++ and Fortran print six digits unless told otherwise.
FEWEST_DIGITS = 6
# Rounded times of uneven output may blur this share of the spacing that was asked for.
MOST_BLUR = 0.05


def resample(
    written: ArrayLike, values: ArrayLike, times: FloatArray, dt: float, dimension: int
) -> FloatArray:
    """Return the (m, d) state at ``times``, given the rows that a program wrote.

    Evenly spaced output must hold the times. Uneven output is read as events: each value holds
    until the next row, and a last row at t = inf says that nothing more happens.
    """
    clock = np.array(written, dtype=np.float64, ndmin=1)
    if clock.ndim != 1 or clock.size < 2:
        raise BurstFault(f"read must return two or more times in a flat array, not {clock.shape}.")
    rows = as_output(values, (clock.size, dimension), "read", "(times, variables)")
    if not ((clock[1:] >= clock[:-1]).all() and np.isfinite(clock[0])):
        raise BurstFault("the times in its output are NaN or go backwards.")
    chosen = _rows_at(clock, times, dt)
    used = rows[: chosen[-1] + 1]
    if not np.isfinite(used).all():
        raise BurstFault(blow_up(used, clock))
    return rows[chosen]


def _rows_at(clock: FloatArray, times: FloatArray, dt: float) -> IntArray:
    finite = clock[np.isfinite(clock)]
    rounding = _rounding(finite)
    slack = CLOCK_DRIFT * dt + rounding * np.abs(times).max()
    if clock.size == times.size and np.abs(clock - times).max() <= slack:
        return np.arange(times.size)
    steps = np.rint((times - times[0]) / dt).astype(np.int64)
    if clock.size == steps[-1] + 1 and _is_even(clock, times[0], dt, slack):
        return steps
    if clock[0] > times[0] + slack:
        raise BurstFault(
            f"its output begins at t = {clock[0]:.10g}. It must begin with the lifted state, at "
            f"t = {times[0]:.10g}."
        )
    short = BurstFault(
        f"its output ends early, at t = {clock[-1]:.10g}. It must reach t = {times[-1]:.10g}; "
        "times are absolute."
    )
    if clock[-1] < times[-1] - slack:
        raise short
    step = _even_step(clock, dt, slack)
    if step is not None:
        origin = times[0] if abs(clock[0] - times[0]) <= slack else clock[0]
        places = (times - origin) / step
        rows = np.floor(places + (0.5 if slack > step / 2 else slack / step)).astype(np.int64)
        if rows[-1] >= clock.size:
            raise short
        if step > 1.01 * dt and np.abs(places - rows).max() > MOST_BLUR:
            raise BurstFault(
                f"it writes every {step:g}, which misses times that were asked for. Set dt to "
                f"{step:g}, or make it write every dt = {dt:g}."
            )
        return rows
    if slack > MOST_BLUR * np.diff(times).min():
        raise BurstFault("the times in its output have too few digits to place the rows.")
    rows = np.searchsorted(clock, times + slack, side="right") - 1
    # Events just after the start are not part of the lift.
    first = np.searchsorted(clock, times[0] - slack)
    rows[0] = min(rows[0], first)
    return rows


def _even_step(clock: FloatArray, dt: float, slack: float) -> float | None:
    """Return the spacing of output that is even, up to the rounding of its times."""
    span = clock[-1] - clock[0]
    if not 8 * slack < span < np.inf:
        return None
    mean = span / (clock.size - 1)
    whole = dt * round(mean / dt) if mean > dt else dt / round(dt / mean)
    for step in (whole, mean):
        if _is_even(clock, clock[0], step, 2 * slack):
            return float(step)
    return None


def _is_even(clock: FloatArray, start: float, step: float, slack: float) -> bool:
    return bool(np.abs(clock - start - step * np.arange(clock.size)).max() <= slack)


def _rounding(clock: FloatArray) -> float:
    """Return the relative error of times that were printed with a fixed count of digits."""
    sizes = np.abs(clock[clock != 0])
    leading = sizes / 10.0 ** np.floor(np.log10(sizes))
    for digits in range(FEWEST_DIGITS, 13):
        scaled = leading * 10.0 ** (digits - 1)
        if np.allclose(scaled, np.rint(scaled), rtol=1e-14, atol=0):
            return 5 * 10.0**-digits
    return 1e-12
