"""Reading a column of dates, whose order of day and month is never guessed."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from eqfree.core.errors import InputError
from eqfree.io.tables import cells
from eqfree.io.tables.table import Table

_COMPACT = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_SHORT_YEAR = re.compile(r"^(\d\d?[/.]\d\d?[/.]|\d\d?[- ][A-Za-z]+[- ])(\d\d)\b")


def compact_dates(numbers: np.ndarray) -> pd.DatetimeIndex | None:
    """Read whole numbers such as 19810131 as dates, if every one of them is a date."""
    first = f"{numbers[0]:.0f}"
    if len(first) not in _COMPACT or not "1700" <= first[:4] < "2200" or (numbers % 1).any():
        return None
    try:
        return pd.to_datetime(numbers.astype(np.int64).astype(str), format=_COMPACT[len(first)])
    except ValueError:
        return None


def calendar_dates(table: Table) -> pd.DatetimeIndex:
    """Join the columns for the year, the month and any finer parts."""
    parts = pd.DataFrame(
        {"day": 1} | {part: table.numbers(k) for part, k in table.calendar().items()}
    )
    dates = pd.DatetimeIndex(pd.to_datetime(parts, errors="coerce"))
    if (unread := dates.isna() & parts["year"].notna().to_numpy()).any():
        raise InputError(
            f"{table.place(int(unread.argmax()))} does not hold a date of the calendar."
        )
    return dates


def read_dates(table: Table, column: int, dayfirst: bool | None) -> pd.DatetimeIndex:
    """Read dates, with the time of day if the next column holds it. Empty cells give NaT."""
    text = table.text(column)
    if column + 1 in table.frame and table.kind(column + 1) == "clock":
        text = (text + " " + table.text(column + 1)).str.strip()
    present = (text != "").to_numpy()
    examples = text[present].iloc[:: present.sum() // 20 + 1]
    readings = [
        pd.DatetimeIndex(pd.to_datetime(text, format=form, errors="coerce", utc=True))
        for form in dict.fromkeys(form for cell in examples for form in _formats(cell, dayfirst))
    ]
    readings.sort(key=lambda dates: np.count_nonzero(dates.isna()))
    unread = readings[0].isna() & present if readings else present
    if unread.any():
        cause = "is not a date in the form of the others. 2024-01-31 is always read, from 1678 on."
        raise table.fault(int(unread.argmax()), column, cause)
    for other in readings[1:]:
        differs = (other != readings[0]) & present
        if differs.any() and not (other.isna() & present).any():
            cause = (
                "is ambiguous: no date here shows whether the day or the month comes first. "
                "Give dayfirst=True or dayfirst=False."
            )
            raise table.fault(int(differs.argmax()), column, cause)
    return readings[0].tz_localize(None)


def _formats(cell: str, dayfirst: bool | None) -> list[str]:
    if re.match(r"\d{4}-\d\d-\d\d", cell):
        return ["ISO8601"]
    if re.search(cells.MONTH, cell, re.IGNORECASE) and re.search(r"(?<!\d)\d{4}(?!\d)", cell):
        # With the month as a word and the year in full, any order is safe to read.
        return ["mixed"]
    full = _SHORT_YEAR.sub(r"\g<1>20\2", cell.title())
    # pandas guesses no format from 12:00 AM, or from any hour after noon.
    example = re.sub(r"\d\d?(:[\d:.]+ ?)[AP]M", r"11\1AM", full, flags=re.IGNORECASE)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        forms = [guess_datetime_format(example, dayfirst=first) for first in (False, True)]
    day_first, month_first = r"%d.%m", r"%m.%d"
    refused = {None: r"%Y.%d", True: rf"%Y.%d|^{month_first}", False: rf"%Y.%d|^{day_first}"}
    kept = [form for form in forms if form and not re.match(refused[dayfirst], form)]
    return kept if full == cell.title() else [form.replace("%Y", "%y") for form in kept]
