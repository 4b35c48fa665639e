"""From a column of times to an even grid, on which missing rows are gaps."""

import attrs
import numpy as np
import pandas as pd

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.errors import InputError
from eqfree.core.variables import Variable
from eqfree.io.tables import names
from eqfree.io.tables.dates import calendar_dates, compact_dates, read_dates
from eqfree.io.tables.table import Table

SECONDS_A_DAY = 86_400
DAYS_A_MONTH = 365.25 / 12
# A time may miss the grid by this share of a step, or by the rounding of its printed digits.
JITTER = 0.01
# At least this share of the steps must be the shortest one, or there is no grid to speak of.
SINGLE_STEPS = 0.25
# So many equal gaps in a row are a slower rate of sampling, and not missing rows.
EQUAL_GAPS = 20
# Gaps may lengthen a series by this factor, or to this many rows.
MOST_STRETCH, ALWAYS_ROWS = 20, 10**6


@attrs.frozen(eq=False)
class TimeAxis:
    """The table's ``rows``, earliest first, and their ``places`` on the grid."""

    rows: IntArray
    places: IntArray
    dt: float
    start: float
    variable: Variable
    origin: str | None


def read_time_axis(
    table: Table, column: int, rows: IntArray, dayfirst: bool | None, reverse: bool
) -> TimeAxis:
    """Place on a grid those ``rows`` that hold a value, and any others that have a time."""
    variable = attrs.evolve(table.variables[column], name=table.variables[column].name or "time")
    dates, times = _read(table, column, dayfirst)
    if np.isnan(times[rows]).any():
        row = rows[np.isnan(times[rows]).argmax()]
        raise table.fault(row, column, "stands where the row's time should be.")
    rows = np.flatnonzero(~np.isnan(times))
    if rows.size < 2:
        raise InputError("a series needs at least two rows.")
    if dates is None and names.AGE.search(variable.label):
        times, variable = -times, attrs.evolve(variable, name=f"-{variable.name}")
        reverse = bool(times[rows[-1]] < times[rows[0]])
    rows = rows[::-1] if reverse else rows
    _require_increasing(times[rows], table, column, rows, reverse)
    if dates is None:
        places, dt = _grid(times[rows], table, column, rows)
        unit = "s" if table.kind(column) == "clock" else variable.unit
        start = float(times[rows[0]])
        return TimeAxis(rows, places, dt, start, Variable(variable.name, unit), None)
    dates = dates[rows]
    if _are_monthly(dates):
        places, months = _grid(np.asarray(12.0 * dates.year + dates.month), table, column, rows)
        dt = months * DAYS_A_MONTH
    else:
        places, seconds = _grid(times[rows], table, column, rows)
        dt = seconds / SECONDS_A_DAY
    origin = dates[0].isoformat().removesuffix("T00:00:00")
    return TimeAxis(rows, places, dt, 0.0, Variable(variable.name, "day"), origin)


def _read(
    table: Table, column: int, dayfirst: bool | None
) -> tuple[pd.DatetimeIndex | None, FloatArray]:
    """Return the dates if there are any, and the times as numbers: seconds, for dates."""
    kind = table.kind(column)
    if kind == "clock":
        text = table.text(column)
        spans = pd.to_timedelta(text, errors="coerce")
        if (unread := (spans.isna() & (text != "")).to_numpy()).any():
            raise table.fault(int(unread.argmax()), column, "is not hours:minutes:seconds.")
        return None, np.asarray(spans.dt.total_seconds(), dtype=np.float64)
    if column == table.calendar().get("year"):
        dates = calendar_dates(table)
    elif kind == "date":
        dates = read_dates(table, column, dayfirst)
    else:
        times = table.numbers(column)
        present = np.flatnonzero(~np.isnan(times))
        if not present.size or (found := compact_dates(times[present])) is None:
            return None, times
        dates = pd.DatetimeIndex(pd.Series(found, present).reindex(range(times.size)))
    # In nanoseconds, which pandas 2 gives dates, a span of over 292 years overflows.
    whole, second = dates.floor("s").as_unit("s"), np.timedelta64(1, "s")
    return dates, np.asarray((whole - whole.min()) / second + (dates - whole) / second)


def _are_monthly(dates: pd.DatetimeIndex) -> bool:
    apart = (dates[1:] - dates[:-1]).min() >= pd.Timedelta(days=27)
    return bool(apart and (dates.is_month_end.all() or np.ptp(np.asarray(dates.day)) <= 2))


def _require_increasing(
    times: FloatArray, table: Table, column: int, rows: IntArray, reverse: bool
) -> None:
    steps = np.diff(times)
    if (steps > 0).all():
        return
    at = int((steps <= 0).argmax())
    if (steps < 0).all():
        advice = f"{'Leave out' if reverse else 'If the latest row is first, give'} reverse=True."
        cause = f"comes before the time on {table.place(rows[at])}: time runs backwards throughout."
    elif steps[at] == 0:
        advice = "Delete the repeated rows, or print the times with more digits."
        cause = f"repeats the time on {table.place(rows[at])}."
    else:
        advice = "Sort the rows, put each run in a file of its own, or give time=False."
        cause = f"comes before the time on {table.place(rows[at])}: time goes backwards."
    raise table.fault(rows[at + 1], column, f"{cause} {advice}")


def _grid(times: FloatArray, table: Table, column: int, rows: IntArray) -> tuple[IntArray, float]:
    """Return each increasing time's place on the grid, and the grid's step."""
    steps, elapsed = np.diff(times), times - times[0]
    typical = np.quantile(steps, SINGLE_STEPS, method="lower")
    single = np.abs(steps / typical - 1) < 0.45
    counts = np.rint(steps / steps[single].mean())
    if counts.sum() > max(MOST_STRETCH * times.size, ALWAYS_ROWS):
        at = int(counts.argmax())
        cause = f"follows a gap of {counts[at]:.3g} steps. Correct it, or split the file there."
        raise table.fault(rows[at + 1], column, cause)
    _require_one_rate(counts, table, column, rows)
    places = np.append(0, np.cumsum(counts))
    centred = places - places.mean()
    dt = centred @ elapsed / (centred @ centred)
    misses = elapsed - dt * centred
    miss = np.ptp(misses) / 2
    rounding = _rounding(times, dt)
    allowed = max(JITTER * dt, rounding)
    # Rounded times have steps of two neighbouring lengths only.
    rounded = miss <= rounding and np.ptp(steps[single]) <= 2 * rounding
    if not (counts.all() and (miss <= JITTER * dt or rounded)):
        # The first step that is off, or else the place where small errors have added up most.
        off = np.abs(steps - np.maximum(np.rint(steps / typical), 1) * typical) > allowed
        at = int(off.argmax() if off.any() else np.abs(misses - misses[0])[1:].argmax())
        cause = (
            f"is unevenly spaced: the step to it is {steps[at] / typical:.4g} times the usual one. "
            "Resample the series, or give time=False if this column is not the time."
        )
        raise table.fault(rows[at + 1], column, cause)
    slack = (miss + 4 * np.spacing(np.abs(times).max())) / places[-1]
    short = (float(f"{dt:.{digits}g}") for digits in range(1, 18))
    return places.astype(np.int64), next(value for value in short if abs(value - dt) <= slack)


def _require_one_rate(counts: FloatArray, table: Table, column: int, rows: IntArray) -> None:
    firsts = np.flatnonzero(np.diff(counts, prepend=-1))
    slower = (np.diff(firsts, append=counts.size) >= EQUAL_GAPS) & (counts[firsts] > 1)
    if slower.any():
        at = firsts[slower.argmax()]
        cause = (
            f"is unevenly spaced: from here the step is {counts[at]:g} times as long as elsewhere. "
            "Split the file where its step changes, or keep only the rows on the longer step."
        )
        raise table.fault(rows[at + 1], column, cause)


def _rounding(times: FloatArray, dt: float) -> float:
    """Return how far single precision or the printed digits may have moved a time."""
    largest = times[-100:] if abs(times[-1]) >= abs(times[0]) else times[:100]
    single = np.abs(largest).max() * 2.0**-23
    for unit in 10.0 ** (np.floor(np.log10(dt)) - np.arange(-1, 2)):
        if np.allclose(largest / unit, np.rint(largest / unit), rtol=0, atol=1e-4):
            # Whole numbers of a unit near the step, as counts are, have not been rounded.
            return float(max(0.55 * unit, single) if unit <= dt / 3 else 0.0)
    return float(single if single < dt / 6 else 0.0)
