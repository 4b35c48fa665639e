"""``eq.read_series``: choosing a table's time and its variables."""

import math
import os
import unicodedata
from collections.abc import Iterable
from typing import Any, Literal

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.core.files import PathLike, as_path
from eqfree.core.inputs import unknown_name
from eqfree.core.results.series import Series
from eqfree.core.variables import Variable, as_variables
from eqfree.io.tables import names
from eqfree.io.tables.table import Table, read_table
from eqfree.io.time_axis import read_time_axis

# Fewer rows than this can rise by chance, or by a tidy example's design.
CONVINCING_ROWS = 10
MISSING_MARKS = (-99.0, -99.9, -99.99, -999.0, -999.9, -999.99, -9999.0, -9999.9, -99999.0)
TURNS = {"deg": 360.0, "degree": 360.0, "degrees": 360.0, "°": 360.0}
TURNS |= dict.fromkeys(("rad", "radian", "radians"), math.tau)


def read_series(
    path: PathLike,
    *,
    columns: str | int | Iterable[str | int] | None = None,
    time: str | int | Literal[False] | None = None,
    decimal: Literal[".", ","] | None = None,
    dayfirst: bool | None = None,
    reverse: bool = False,
    missing: float | None = None,
) -> Series:
    """Read evenly spaced samples from a text table, ``.xvg``, ``COLVAR`` or ``.npy`` file.

    Missing rows and cells become NaN. Whatever is ambiguous is refused, by its line.

    Parameters
    ----------
    path
        The file, which may be compressed as ``.gz``, ``.bz2`` or ``.xz``.
    columns
        Names, or positions in the file from 0. By default every column of numbers but the time.
    time
        The time column, or False for none. By default a column of dates, one that is named as a
        time, or a first column that rises. Dates are counted in days.
    decimal, dayfirst
        The decimal mark, and the order within dates, where the file does not show them.
    reverse
        Whether the latest row comes first.
    missing
        A number, such as -999, that marks a missing value.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    source = as_path(path)
    try:
        table = read_table(source, decimal)
        if len(table.frame) < 2:
            raise InputError("it has one row of numbers. Write a row for each time.")
        clock, chosen = _choose(table, columns, time)
        values = np.column_stack([_values(table, column, missing) for column in chosen])
        variables = _variables(table, chosen, values)
        if clock is None:
            return Series(values=values[::-1].copy() if reverse else values, variables=variables)
        filled = np.flatnonzero(~np.isnan(values).all(axis=1))
        axis = read_time_axis(table, clock, filled, dayfirst, reverse)
    except InputError as error:
        raise InputError(f"Cannot read {os.fspath(path)}: {error}") from None
    spread = np.full((axis.places[-1] + 1, len(chosen)), np.nan)
    spread[axis.places] = values[axis.rows]
    return Series(
        values=spread,
        variables=variables,
        dt=axis.dt,
        start=axis.start,
        time=axis.variable,
        origin=axis.origin,
    )


def _choose(table: Table, columns: Any, time: str | int | None) -> tuple[int | None, list[int]]:
    """Return the positions of the time and of the variables."""
    chosen = None
    if columns is not None:
        several = np.iterable(columns) and not isinstance(columns, str)
        chosen = [_find(table, column) for column in (columns if several else [columns])]
    if time is None:
        clock = _time_column(table, chosen)
    else:
        clock = None if time is False else _find(table, time)
    chosen = _value_columns(table, clock) if chosen is None else chosen
    if not chosen:
        raise InputError("it has no column of numbers besides the time.")
    return clock, chosen


def _find(table: Table, column: str | int) -> int:
    count = len(table.variables)
    if not isinstance(column, str):
        if isinstance(column, bool) or column not in range(-count, count):
            raise InputError(f"it has the columns 0 to {count - 1}, and none at {column!r}.")
        return int(column) % count
    for fold in (str, lambda name: unicodedata.normalize("NFKC", name).strip().casefold()):
        found = [
            index
            for index, variable in enumerate(table.variables)
            if fold(column) in (fold(variable.name), fold(variable.label))
        ]
        if len(found) > 1:
            raise InputError(f"the columns {found} are all called {column!r}. Give a position.")
        if found:
            return found[0]
    if not table.has_header:
        raise InputError(f"it has no header. Give {column!r} by its position, from 0.")
    raise unknown_name("column", column, [variable.name for variable in table.variables])


def _time_column(table: Table, chosen: list[int] | None) -> int | None:
    candidates = [k for k in range(len(table.variables)) if k not in (chosen or ())]
    if len(table.variables) == 1:
        return None
    for kind in ("date", "clock"):
        if found := [k for k in candidates if table.kind(k) == kind]:
            return found[0]
    if table.calendar().get("year") in candidates:
        return table.calendar()["year"]
    ranks = {k: names.time_rank(table.variables[k].name) for k in candidates}
    named = sorted((rank, k) for k, rank in ranks.items() if rank is not None)
    for _, column in named:
        is_sure = names.SURELY_TIME.fullmatch(table.variables[column].name)
        if (is_sure and table.kind(column) != "empty") or _runs_one_way(table, column):
            return column
    steps = {k: step for k in candidates if (step := _unnamed_step(table, k))}
    if steps:
        # Row numbers serve only where there is no other.
        return min(steps, key=lambda k: steps[k] == 1)
    rises = 0 in candidates and len(table.frame) >= CONVINCING_ROWS and _runs_one_way(table, 0)
    return 0 if rises else None


def _unnamed_step(table: Table, column: int) -> float:
    """Return the step of a column that has no name and is evenly spaced, or else 0."""
    fewest = CONVINCING_ROWS if column else 3
    if table.variables[column].name or len(table.frame) < fewest or table.kind(column) != "number":
        return 0.0
    steps = np.diff(table.numbers(column, strict=False))
    return float(steps[0]) if np.allclose(steps, steps[0], rtol=1e-3, atol=0) else 0.0


def _runs_one_way(table: Table, column: int) -> bool:
    """Say whether a column moves as times do, even with a few repeats or restarts."""
    if table.kind(column) != "number":
        return False
    values = table.numbers(column, strict=False)
    steps = np.diff(values[~np.isnan(values)])
    against, along = sorted([int((steps > 0).sum()), int((steps < 0).sum())])
    return 4 * along > steps.size and 10 * against <= along


def _value_columns(table: Table, clock: int | None) -> list[int]:
    """List the columns of numbers, less the time and any index or counter beside it."""

    def is_counter(column: int) -> bool:
        if column in table.calendar().values() or (column == 0 and _unnamed_step(table, 0) == 1):
            return True
        named_so = names.time_rank(table.variables[column].name) is not None
        return named_so and _runs_one_way(table, column)

    numeric = [k for k in range(len(table.variables)) if k != clock and table.kind(k) == "number"]
    return [column for column in numeric if clock is None or not is_counter(column)]


def _values(table: Table, column: int, missing: float | None) -> FloatArray:
    values = table.numbers(column)
    if missing is not None:
        values[values == missing] = np.nan
    if np.isnan(values).all():
        raise InputError(f"column {table.variables[column].name or column} has no values.")
    lowest = np.nanmin(values)
    if missing is None and lowest in MISSING_MARKS:
        rest = values[values > lowest]
        if rest.size > 1 and rest.min() - lowest > np.ptp(rest):
            cause = f"lies far below the rest. If it marks a gap, give missing={lowest:g}."
            raise table.fault(int(np.nanargmin(values)), column, cause)
    return values


def _variables(table: Table, chosen: list[int], values: FloatArray) -> tuple[Variable, ...]:
    variables, unnamed = [], as_variables(None, len(chosen))
    for column, plain, series in zip(chosen, unnamed, values.T, strict=True):
        variable = table.variables[column]
        period, turn = variable.period, TURNS.get((variable.unit or "").lower())
        if turn and not period:
            # An angle that jumps by most of a turn, and keeps within one, has been wrapped.
            present = series[~np.isnan(series)]
            if np.ptp(present) <= 1.001 * turn and (np.abs(np.diff(present)) > 0.75 * turn).any():
                period = turn
        variables.append(attrs.evolve(variable, name=variable.name or plain.name, period=period))
    return tuple(variables)
