"""Finding a text table's separator, header and first row from the top of the file."""

import csv
import itertools
import re
import statistics
from collections.abc import Sequence

import attrs

from eqfree.core.errors import InputError
from eqfree.core.variables import Variable
from eqfree.io.tables import cells, names

SPACES = " "
SEPARATORS = (";", "\t", "|", ",")
MOST_COLUMNS = 2_000
# The last of the lines at hand are taken as typical of the data.
TYPICAL_LINES = 25


@attrs.frozen
class Layout:
    """``first_line`` counts from 1. A file without a header has no ``variables``."""

    separator: str
    decimal: str | None
    first_line: int
    width: int
    variables: list[Variable] | None


def find_layout(lines: dict[int, str], comments: dict[int, str], decimal: str | None) -> Layout:
    """Lay out a table, given its first lines and its comments by line number."""
    typical = list(lines.values())[-min(TYPICAL_LINES, (len(lines) + 1) // 2) :]
    typical = [line for line in typical if re.search(r"\d", line)]
    typical = typical or [line for line in lines.values() if re.search(r"\d", line)]
    separator = _separator(typical)
    if separator == "," and _is_one_column(lines, comments, decimal):
        separator = ";"
    samples = [split(line, separator) for line in typical]
    width = statistics.mode(map(len, samples)) if samples else 0
    if width > MOST_COLUMNS:
        raise InputError(f"it has {width} columns. Write a row for each time.")
    filled = _value_columns(samples, width)
    if not filled:
        raise InputError("it holds no rows of numbers.")

    rows = {number: split(line, separator) for number, line in lines.items()}
    padded = {number: (row + [""] * width)[:width] for number, row in rows.items()}
    first = list(rows)[_first_row([[row[k] for k in filled] for row in padded.values()])]
    width = max(width, len(rows[first]))
    above = [row for number, row in rows.items() if number < first and any(row)]
    remarks = [text for number, text in comments.items() if number < first]
    header = _header(above, filled, width, separator) or names.from_comments(
        remarks, width, lambda text: split(text, separator)
    )
    data = [(number, row[k]) for number, row in padded.items() if number >= first for k in filled]
    header = header if header and len(header) >= width else None
    width = len(header) if header else width
    # Spreadsheets that put points between thousands part their columns by semicolons or tabs.
    decimal = decimal or cells.decimal_mark(data, doubt_points=width > 1 and separator in ";\t")
    return Layout(separator, decimal, first, width, header)


def split(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        line = " ".join(re.split(r"[ \t]+", line.strip()))
    row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return list(map(cells.tidy, row))


def _separator(lines: Sequence[str]) -> str:
    """Choose the separator that leaves the most digits in cells that are numbers or dates."""

    def digits_read(separator: str) -> int:
        rows = [split(line, separator) for line in lines]
        values = [cell for row in rows if len(row) > 1 for cell in row if cells.is_value(cell)]
        # In 0,25 293,15 the space parts two numbers, and marks no thousands.
        values = [c for c in values if separator != "," or not re.fullmatch(r"\d+ \d+", c)]
        return len(re.findall(r"\d", "".join(values)))

    best = max(SEPARATORS, key=digits_read)
    read, everything = digits_read(best), len(re.findall(r"\d", "".join(lines)))
    if read < digits_read(SPACES) and (not read or digits_read(SPACES) == everything):
        # The spaces within a date such as 31 Jan 2024 part nothing.
        return ";" if all(cells.DATE.fullmatch(line.strip()) for line in lines) else SPACES
    return best if read else ";"


def _is_one_column(lines: dict[int, str], comments: dict[int, str], decimal: str | None) -> bool:
    """Say whether lines such as 12,5 are one number each, and not two."""
    body = [line.strip() for line in lines.values()]
    numeric = [line for line in body if re.match(r"[-+.\d]", line)]
    if not numeric or not all(cells.NUMBER[","].fullmatch(line) for line in numeric):
        return False
    above = [*comments.values(), *body[: body.index(numeric[0])]]
    if decimal is not None:
        return decimal == ","
    if above and ("," in above[-1] or above[-1] in body):
        return "," not in above[-1]
    wholes, _, fractions = zip(*(line.partition(",") for line in numeric), strict=True)
    if any(re.fullmatch(r"0\d+", fraction) for fraction in fractions):
        return True
    if not all(whole.lstrip("+-").isdigit() for whole in wholes):
        return False
    if all(float(early) < float(late) for early, late in itertools.pairwise(wholes)):
        return False
    raise InputError(
        f"lines such as {numeric[0]!r} are ambiguous: one number with a decimal comma, or two "
        "whole numbers. Give decimal=',' or decimal='.'."
    )


def _value_columns(rows: list[list[str]], width: int) -> list[int]:
    """List the columns that hold more numbers and dates than text."""
    columns = [[row[k] for row in rows if k < len(row)] for k in range(width)]
    present = [[cell for cell in column if not cells.is_missing(cell)] for column in columns]
    valued = [sum(map(cells.is_meant_as_value, column)) for column in present]
    return [k for k in range(width) if valued[k] and 2 * valued[k] >= len(present[k])]


def _first_row(rows: list[list[str]]) -> int:
    """Return the row on which the data begin, given each row's cells in the value columns."""

    def is_words(row: list[str]) -> bool:
        words = (not cells.is_value(cell) and not cells.is_missing(cell) for cell in row)
        return any(words) or set(row) == {"-"}  # a row of units, for pure numbers

    valued = [any(map(cells.is_meant_as_value, row)) for row in rows]
    clean = (k for k, row in enumerate(rows) if valued[k] and not is_words(row))
    first = next(clean, valued.index(True))
    # Rows that are spoilt or missing are data too, to be refused or kept as gaps.
    while first and (valued[first - 1] or not is_words(rows[first - 1])):
        first -= 1
    return first + (first + 1 < len(rows) and _is_numbered_header(*rows[first:]))


def _is_numbered_header(row: list[str], *below: list[str]) -> bool:
    """Recognise headers such as ``time,1,2``, and the ``,0,1`` and ``0,1`` of pandas."""
    counts = [str(k) for k in range(len(row))]
    if len(row) > 1 and (not row[0] or names.time_rank(row[0]) is not None):
        return row[1:] in (counts[1:], counts[:-1])
    # Data can begin with 0,1 too, but then hold other whole numbers, or times that rise.
    firsts = [cells.as_number(other[0], ".") or 0.0 for other in below]
    whole = any(cell.lstrip("-").isdigit() for other in below for cell in other)
    if row != counts or whole or firsts == sorted(firsts):
        return False
    # A lone 0 is also where many paths begin. pandas prints 17 digits, and a path does not jump.
    stride = max(abs(late - early) for early, late in itertools.pairwise(firsts))
    return len(row) > 1 or len(below[0][0]) > 15 or abs(firsts[0]) > 2 * stride


def _header(
    above: list[list[str]], filled: list[int], width: int, separator: str
) -> list[Variable] | None:
    """Pick the names, and any row of units under them, from the rows above the data."""
    rows = [names.regrouped(row, width) if separator == SPACES else row for row in above[-2:]]
    if len(rows) == 2 and len(rows[0]) == len(rows[1]) >= width and names.are_units(*rows):
        pairs = zip(map(names.from_label, rows[0]), rows[1], strict=True)
        return [attrs.evolve(name, unit=unit.strip("[]()") or name.unit) for name, unit in pairs]
    if not rows or (separator == SPACES and len(rows[-1]) != width):
        return None
    row = rows[-1] + [""] * (width - len(rows[-1]))
    # A title fills one cell. A header may leave one empty, above an index.
    if len(filled) > 1 and sum(bool(row[k]) for k in filled[1:]) < len(filled) - 1:
        return None
    return list(map(names.from_label, [row[0] or "index", *row[1:]]))
