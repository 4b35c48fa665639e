"""How numbers, dates and missing values are written."""

import re
import unicodedata
from collections.abc import Iterable

from eqfree.core.errors import InputError

MISSING = ("nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none", "missing", "-", "--", "?")
SPREADSHEET_ERROR = r"#(?:N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?)"
MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME_OF_DAY = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[+-]\d\d:?\d*))?"
_DAY = (
    r"\d{4}[-/]\d\d?|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?/\d{4}"
    rf"|(?:[a-z]+, )?(?:\d+[-/. ]*)?{MONTH}[-/. ]*(?:\d\d?,? )?\d+"
)
CLOCK = re.compile(_TIME_OF_DAY, re.IGNORECASE)
DATE = re.compile(rf"(?:{_DAY})(?:[t ]+{_TIME_OF_DAY})?", re.IGNORECASE)


def _number(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{grouping} ']\d{{3}})+"
    digits = rf"(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[+-]?(?:(?:{digits})(?:[ed][+-]?\d+)?|inf|infinity)", re.IGNORECASE)


# By decimal mark. Where nothing has shown which it is, a comma is not read at all.
NUMBER = {".": _number(".", ","), ",": _number(",", "."), None: _number(".", "")}
_PLAIN = {
    mark: str.maketrans({" ": "", "'": "", "d": "e", "D": "e", grouping: "", mark or ".": "."})
    for mark, grouping in ((".", ","), (",", "."), (None, ","))
}


def tidy(cell: str) -> str:
    """Give digits, spaces and the minus sign their plain forms."""
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip()


def is_missing(cell: str) -> bool:
    return not cell or cell.lower() in MISSING


def is_value(cell: str) -> bool:
    return any(form.fullmatch(cell) for form in (NUMBER["."], NUMBER[","], DATE, CLOCK))


def is_meant_as_value(cell: str) -> bool:
    """Also accept (1.5), 3% and #DIV/0!, so that they are refused and not passed over as text."""
    odd = rf"\W*\d[^a-z]*(?:[ed][-+]?\d+)?|[a-z.]+ -?\d+[.,]\d+|{SPREADSHEET_ERROR}"
    return is_value(cell) or bool(re.fullmatch(odd, cell, re.IGNORECASE))


def as_number(cell: str, decimal: str | None) -> float | None:
    """Read a tidy cell: NaN if it is missing, and None if it is not a number."""
    if NUMBER[decimal].fullmatch(cell):
        return float(cell.translate(_PLAIN[decimal]))
    return float("nan") if is_missing(cell) else None


def decimal_mark(cells: Iterable[tuple[int, str]], doubt_points: bool) -> str | None:
    """Find the decimal mark from (line, cell) pairs, of which 0,5 settles it and 1,500 does not.

    1.500 is taken at its word unless ``doubt_points``.
    """
    votes, doubtful = {".": 0, ",": 0}, None
    for line, cell in cells:
        fits = [mark for mark in votes if NUMBER[mark].fullmatch(cell)]
        if len(fits) == 1:
            votes[fits[0]] += 1
        elif fits and ("," in cell or (doubt_points and "." in cell)):
            doubtful = doubtful or (line, cell)
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if doubtful:
        line, cell = doubtful
        raise InputError(
            f"line {line}: {cell!r} is ambiguous, since the mark may be for decimals or thousands. "
            "Give decimal=',' or decimal='.'."
        )
    return None
