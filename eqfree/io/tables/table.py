"""Reading a file's columns."""

import csv
import io
import itertools
import pathlib
import re
import tokenize
import warnings
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
import pandas as pd

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.core.variables import Variable
from eqfree.io.tables import cells
from eqfree.io.tables.content import as_plain_text, read_content
from eqfree.io.tables.layout import MOST_COLUMNS, SPACES, Layout, find_layout

HEAD_LINES = 300
CALENDAR = ("year", "month", "day", "hour", "minute", "second")
# A spreadsheet's errors begin as comments do, and dropping them would shift the rows.
_COMMENT = rf"[ \t]*(?!{cells.SPREADSHEET_ERROR})(?:[#@%&]|```)[^\n]*"
_SUMMARY = re.compile(rb"\W*(?:grand )?(?:total|sum|mean|average)s?\b", re.IGNORECASE)
# Before 3.1, pandas by default counts leading zeros among its 17 digits, and reads 1e-20 written
# in full as 0. From 3.1 it always reads exactly, and refuses to be asked.
_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_EXACTLY: dict[str, Any] = {} if _IS_EXACT else {"float_precision": "round_trip"}


@attrs.frozen(eq=False)
class Table:
    """Columns as pandas read them. ``place`` says where a row stands in the file."""

    frame: pd.DataFrame
    variables: list[Variable]
    has_header: bool
    decimal: str | None
    place: Callable[[int], str]

    def calendar(self) -> dict[str, int]:
        """Find dates that are spread over columns, as the positions of year, month and so on."""
        named = {variable.name.lower(): k for k, variable in enumerate(self.variables)}
        parts = list(itertools.takewhile(named.__contains__, CALENDAR))
        return {part: named[part] for part in parts} if len(parts) > 1 else {}

    def text(self, column: int) -> "pd.Series[str]":
        return self.frame[column].astype(object).fillna("").astype(str).map(cells.tidy)

    def sample(self, column: int) -> list[str]:
        """Return some cells of a column that are not missing, from all along it."""
        present = self.frame[column].dropna()
        found = [cells.tidy(str(cell)) for cell in present.iloc[:: len(present) // 100 + 1]]
        return [cell for cell in found if not cells.is_missing(cell)]

    def kind(self, column: int) -> str:
        """Say whether most of a column is a "number", a "date", a "clock", "text" or "empty"."""
        if not (sample := self.sample(column)):
            return "empty"
        if self.frame[column].dtype.kind in "iuf":
            return "number"
        for kind, form in (("date", cells.DATE), ("clock", cells.CLOCK)):
            if 2 * sum(bool(form.fullmatch(cell)) for cell in sample) > len(sample):
                return kind
        return "number" if 2 * sum(map(cells.is_meant_as_value, sample)) >= len(sample) else "text"

    def numbers(self, column: int, *, strict: bool = True) -> FloatArray:
        """Read a column, with NaN where a value is missing or, unless ``strict``, unreadable."""
        if self.frame[column].dtype.kind in "iuf":
            values = self.frame[column].to_numpy(np.float64)
        else:
            read = [cells.as_number(cell, self.decimal) for cell in self.text(column)]
            values = np.array([np.inf if number is None else number for number in read])
        unreadable = np.isinf(values)
        if strict and unreadable.any():
            cause = (
                "is not a finite number. Correct it, write NaN for a gap, or choose other columns."
            )
            raise self.fault(int(unreadable.argmax()), column, cause)
        return np.where(unreadable, np.nan, values)

    def fault(self, row: int, column: int, cause: str) -> InputError:
        cell = self.frame[column].iloc[row]
        shown = "a missing value" if pd.isna(cell) else repr(str(cell)[:60])
        name = self.variables[column].name or column
        return InputError(f"{self.place(row)}, column {name}: {shown} {cause}")


def read_table(path: pathlib.Path, decimal: str | None) -> Table:
    content = read_content(path)
    if content.startswith(np.lib.format.MAGIC_PREFIX):
        return _array_table(content)
    return _text_table(as_plain_text(content), decimal)


def _array_table(content: bytes) -> Table:
    try:
        array = np.load(io.BytesIO(content), allow_pickle=False)
    except (ValueError, EOFError, MemoryError, SyntaxError, tokenize.TokenError) as error:
        raise InputError(f"it is not a whole array of numbers: {error}") from None
    labels = array.dtype.names
    parts = [array[label] for label in labels] if labels else [array]
    real = all(part.dtype.kind in "iuf" and part.ndim == array.ndim for part in parts)
    if not (real and 0 < array.ndim <= 2 - bool(labels) and 0 < array[:1].size <= MOST_COLUMNS):
        raise InputError(
            f"it holds {array.dtype} of shape {array.shape}, and not real numbers with a row for "
            "each time."
        )
    frame = pd.DataFrame(np.column_stack(parts).astype(np.float64, copy=False))
    variables = [Variable(label) for label in labels or [""] * frame.shape[1]]
    return Table(frame, variables, bool(labels), ".", lambda row: f"row {row}")


def _text_table(content: bytes, decimal: str | None) -> Table:
    try:
        layout = find_layout(*_head(content), decimal)
    except csv.Error as error:
        raise InputError(f"it is not a table with a row for each time: {error}.") from None
    skipped = layout.first_line - 1
    offset = sum(map(len, itertools.islice(io.BytesIO(content), skipped)))
    body = content[offset:]
    del content
    if any(mark in body for mark in (b"#", b"@", b"%", b"&", b"```")):
        body = re.sub(b"\n" + _COMMENT.encode(), b"\n ", body)
    # Rows of bare separators below the data are not gaps.
    end = body.find(b"\n", len(body.rstrip(b" \t\n" + layout.separator.encode())))
    body = body if end < 0 else body[:end]
    blank = b" \n" if layout.separator == "\t" else b" \t\n"

    def place(row: int) -> str:
        lines = enumerate(io.BytesIO(body), layout.first_line)
        numbers = (number for number, line in lines if line.strip(blank))
        return f"line {next(itertools.islice(numbers, row, None))}"

    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        frame = _parse(body, layout)
    if _SUMMARY.match(body, body.rfind(b"\n") + 1):
        raise InputError(f"{place(len(frame) - 1)} sums up the rows above it. Delete it.")
    if layout.width == 1 and (gap := body.find(b"\n\n")) >= 0:
        line = layout.first_line + body.count(b"\n", 0, gap) + 1
        raise InputError(
            f"line {line} is empty, which in a lone column is ambiguous. Write NaN if a value is "
            "missing there, or else delete the line."
        )
    if layout.separator == SPACES and (short := frame[layout.width - 1].eq("")).any():
        raise InputError(
            f"{place(int(short.argmax()))} has fewer than {layout.width} values, and spaces do "
            "not show which is missing. Write NaN in its place, or delete the line."
        )
    variables = layout.variables or [Variable("")] * layout.width
    return Table(frame, variables, layout.variables is not None, layout.decimal, place)


def _head(content: bytes) -> tuple[dict[int, str], dict[int, str]]:
    """Return the first lines that hold something, and the comments among them, by number."""
    lines: dict[int, str] = {}
    comments: dict[int, str] = {}
    with io.TextIOWrapper(io.BytesIO(content), "utf-8") as text:
        for number, line in enumerate(text, 1):
            if re.match(_COMMENT, line):
                comments[number] = cells.tidy(line)
            elif line.strip():
                lines[number] = line.rstrip("\n").replace("\0", "")
            if len(lines) == HEAD_LINES:
                break
    return lines, comments


def _parse(body: bytes, layout: Layout) -> pd.DataFrame:
    spaced = layout.separator == SPACES
    missing = [form for word in cells.MISSING for form in (word, word.upper(), word.title())]
    try:
        return pd.read_csv(
            io.BytesIO(body),
            sep=r"\s+" if spaced else layout.separator,
            decimal=layout.decimal or ".",
            header=None,
            names=range(layout.width),
            index_col=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[*missing, "NaN"] if spaced else [*missing, "NaN", ""],
            low_memory=False,
            **_EXACTLY,
        )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        cause = str(error).rpartition("error: ")[2].strip()
        shift = layout.first_line - 1
        cause = re.sub(r"(?<=line )\d+", lambda line: str(int(line[0]) + shift), cause)
        raise InputError(f"its rows do not line up. {cause}") from None
