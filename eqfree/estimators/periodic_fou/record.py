"""From a user's series and basis to a checked design."""

import attrs
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from eqfree.core.arrays import IntArray
from eqfree.core.errors import InputError
from eqfree.core.inputs import as_count, as_floats, as_positive, require_readable
from eqfree.estimators.hurst.whittle import as_series
from eqfree.estimators.periodic_fou.design import SPARE_ROWS, Design, Record
from eqfree.kernels.forcing import Forcing, PeriodicFunctions

MOST_HARMONICS = 32
MOST_GAPS = 64
LARGEST_GAP_SHARE = 0.1
# Rows are used while they are within this factor of the noise, whose rounding is then under 1e-4.
RESOLUTION = 1e12
# A record that was stored with fewer digits is cut too, but never to less than this factor.
LEAST_RESOLUTION = 1e3
ROUNDING_CHANCE = 1e-3


def choose_forcing(period: float, harmonics: int, basis: PeriodicFunctions | None) -> Forcing:
    period, harmonics = as_positive(period, "period"), as_count(harmonics, "harmonics", 0)
    if basis is None:
        if harmonics > MOST_HARMONICS:
            raise InputError(f"At most {MOST_HARMONICS} harmonics can be fitted, not {harmonics}.")
        return Forcing.fourier(period, harmonics)
    if harmonics != 1:
        raise InputError("Give harmonics or basis, not both.")
    forcing = Forcing.of(period, basis)
    empty = ~forcing.series.any(axis=0)
    if empty.any():
        raise InputError(f"The basis functions are dependent: basis[{empty.argmax()}] is zero.")
    return forcing


def highest_harmonic(period: float, dt: float) -> int:
    """Return the last harmonic that lies under the Nyquist frequency."""
    return int(period / (2 * dt) * (1 - 1e-9))


def check_nyquist(harmonics: int, period: float, dt: float) -> None:
    highest = highest_harmonic(period, dt)
    if harmonics > highest:
        raise InputError(
            f"Harmonic {harmonics} is at or above the Nyquist frequency: with {period / dt:.4g} "
            f"steps a period, the highest that can be fitted is {highest}. Check that period and "
            "dt have the same unit."
        )


def read_record(
    values: ArrayLike, dt: float, t0: float, forcing: Forcing, trend: bool
) -> tuple[Record, int]:
    """Return the record from its first value to its last, and the number of rows given."""
    series = as_series(_without_overflow(values), gaps=True)
    present = np.flatnonzero(~np.isnan(series))
    if present.size <= SPARE_ROWS:
        raise InputError(f"The record is too short: it has {present.size} value(s).")
    if series[present].min() == series[present].max():
        raise InputError(f"The series is constant, at {series[present[0]]:g}: there is no noise.")
    rows = np.arange(present[0], present[-1] + 1)
    gaps = np.flatnonzero(np.isnan(series[rows]))
    if gaps.size > min(MOST_GAPS, LARGEST_GAP_SHARE * rows.size):
        raise InputError(
            f"Too many gaps: {gaps.size} of {rows.size} values are missing, at rows "
            f"{_runs(rows[gaps])} (from 0). At most {MOST_GAPS}, and a tenth of the rows, can be "
            "filled. Fit a stretch between the gaps."
        )
    filled = series[rows]
    filled[gaps] = np.interp(rows[gaps], present, series[present])
    return Record(filled, gaps, dt, t0 + dt * rows[0], forcing, trend), series.size


def _without_overflow(values: ArrayLike) -> ArrayLike:
    """Mark as missing the tail of a record that grew until it overflowed."""
    require_readable(values, "values")
    try:
        kind = np.result_type(np.asarray(values), 1.0)
        series = np.array(values, dtype=kind, ndmin=1, subok=True)  # a mask marks gaps
        first = np.isinf(series).argmax()
    except (TypeError, ValueError):
        return as_floats(values, "values", gaps=True)
    if first and abs(series.flat[first - 1]) > np.finfo(series.dtype).max / 1e3:
        series[first:] = np.nan
    return series


def _runs(rows: IntArray) -> str:
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    listed = [f"{run[0]}-{run[-1]}" if run.size > 1 else f"{run[0]}" for run in runs[:8]]
    return ", ".join(listed) + (f" and {len(runs) - 8} more places" if len(runs) > 8 else "")


def resolved_design(record: Record) -> Design:
    """Build the design, without the rows at which an explosive record's noise is rounded away."""
    given = record.values.size
    # The first steps bound the noise from above, which saves creeping down from 1e300.
    noise = np.abs(np.diff(record.values[:SPARE_ROWS])).max() or np.inf
    while True:
        design = _cut(record, noise * RESOLUTION, given)
        record, noise = design.record, design.scale
        if np.abs(record.values).max() <= noise * RESOLUTION:
            break
    if record.values.size < given and not design.explosive:
        raise InputError(
            f"Row {record.values.size} is more than {RESOLUTION:.0e} times the noise before it, "
            "and the record is not explosive. If it marks a missing value, write NaN."
        )
    while design.explosive and _shows_rounding(design):
        design = _cut(design.record, np.abs(design.record.values).max() / 30, given)
    return design


def _cut(record: Record, limit: float, given: int) -> Design:
    record = record.prefix(_rows_under(record, limit))
    _check_periods(record, given)
    return Design.of(record)


def _shows_rounding(design: Design) -> bool:
    """Say whether the residuals swell at the largest values, though by a tiny share of them."""
    if np.abs(design.record.values).max() < 30 * LEAST_RESOLUTION * design.scale:
        return False
    leverage, squares = design.frame[-2:] ** 2
    ratio, freedom = design.record.steps * squares @ leverage, 1 / (leverage @ leverage)
    return bool(chdtrc(freedom, ratio * freedom) < ROUNDING_CHANCE)


def _rows_under(record: Record, limit: float) -> int:
    over = np.abs(record.values) > limit
    rows = int(over.argmax()) if over.any() else over.size
    while rows - 1 in record.gaps:
        rows -= 1
    if rows <= SPARE_ROWS:
        raise InputError(
            "The series shows no noise above its rounding error, so there is nothing to give "
            "sigma, H or an interval. For a noiseless curve, use numpy.linalg.lstsq."
        )
    return rows


def _check_periods(record: Record, given: int) -> None:
    periods = record.values.size * record.dt / record.forcing.period
    if periods < 2 * (1 - 1e-9) and len(record.forcing.cosines) > 1:
        cut = " before its growth rounds the noise away" if record.values.size < given else ""
        raise InputError(
            f"The record covers {periods:.3g} periods{cut}; at least two periods are needed. "
            "Check that period and dt have the same unit."
        )


def with_forcing(design: Design, forcing: Forcing) -> Design:
    return resolved_design(attrs.evolve(design.record, forcing=forcing))
