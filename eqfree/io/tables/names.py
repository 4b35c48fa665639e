"""Columns' names, units and periods, from headers and from GROMACS' and PLUMED's comments."""

import math
import re
from collections.abc import Callable

import attrs

from eqfree.core.variables import Variable
from eqfree.io.tables import cells

# The first word of a column of times, from the surest to the least sure.
TIME_WORDS = (
    r"time|timestamp|datetime|date|zeit|datum|temps|tiempo|fecha",
    r"t|times|age|year|yr|month|day|hour|minute|second|s|sec|seconds|ms|ps|ns|years|days|hours",
    r"step|timestep|frame|sample|tick|iteration|index|row|unnamed",
)
COUNTER = 2
# These are the time however they run. A capital T is as often a temperature.
SURELY_TIME = re.compile(rf"t|(?i:{TIME_WORDS[0]}|frame|timestep)")
AGE = re.compile(r"(?<![a-z])(?:bp|b2k|ago|before.present)(?![a-z])|^age.*\b[km]a\b", re.IGNORECASE)
_WITH_UNIT = re.compile(r"(.+?)(?:\s+\((.+)\)|\s*\[(.+)\])")
_UNIT = re.compile(r"\(.*\)|\[.*\]|.*[/%°µμ^].*|[munpfkc]?[smgKV]|sec|min|h|d|deg\w*|rad|-|")


def time_rank(name: str) -> int | None:
    """Say how surely a name is one of time, from 0 down, or None if it is not."""
    word = re.split(r"[\W_]", name.lower())[0]
    ranks = (rank for rank, words in enumerate(TIME_WORDS) if word in words.split("|"))
    return next(ranks, 1 if name.lower().endswith("time") else None)


def from_label(label: str) -> Variable:
    """Split a label such as ``Time (ps)``."""
    match = _WITH_UNIT.fullmatch(label)
    if match is None or (match[3] or "").isdigit():
        return Variable(label)
    return Variable(match[1], match[2] or match[3])


def are_units(upper: list[str], lower: list[str]) -> bool:
    """Say whether the lower of two header rows holds units, and not the names."""
    if any(time_rank(cell) == 0 for cell in lower) or not all(upper[1:]):
        return False
    if len(lower) > 1 and any(time_rank(cell) == 0 and not cell.endswith(":") for cell in upper):
        return True
    return all(_UNIT.fullmatch(cell) for cell in lower) and any(lower) and len(upper) > 1


def regrouped(words: list[str], width: int) -> list[str]:
    """Rejoin ``Time (ps)``, where spaces also part the columns."""
    if len(words) == width:
        return words
    return re.findall(r"\S+(?: \(.*?\)| \[.*?\])?", " ".join(words))


def from_comments(
    comments: list[str], width: int, split: Callable[[str], list[str]]
) -> list[Variable] | None:
    """Read the columns' names from the comments above the data, if they are there."""
    text = "\n".join(comments)
    if fields := re.search(r"^#! *FIELDS +(.*)", text, re.MULTILINE):
        return [Variable(name, period=_plumed_period(text, name)) for name in fields[1].split()]
    if re.search(r"^@", text, re.MULTILINE):
        return _grace_columns(text, width)
    remarks = [comment.lstrip("#%").strip() for comment in comments if comment.strip("#% ")]
    for remark in remarks[-1:]:
        for words in (split(remark), regrouped(remark.replace(",", " ").split(), width)):
            if len(words) == width and not any(map(cells.is_value, words)):
                return list(map(from_label, words))
    return None


def _plumed_period(text: str, name: str) -> float | None:
    ends = []
    for side in ("min", "max"):
        pattern = rf"^#! *SET +{side}_{re.escape(name)} +([-+]?)(\d+\.?\d*)?\*?(pi)?\s*$"
        if not (match := re.search(pattern, text, re.MULTILINE)):
            return None
        ends.append(float(match[1] + (match[2] or "1")) * (math.pi if match[3] else 1))
    return ends[1] - ends[0]


def _grace_columns(text: str, width: int) -> list[Variable]:
    def setting(key: str) -> str:
        match = re.search(rf'^@\s*{key}\s+"(.*)"', text, re.MULTILINE)
        return match[1] if match else ""

    values = from_label(setting(r"yaxis\s+label"))
    if re.fullmatch(r"\(.*\)", values.name):
        # Several quantities share the axis, and it lists their units.
        values = Variable("", None if "," in values.name else values.name.strip("()"))
    columns = [from_label(setting(r"xaxis\s+label") or "time")]
    for index in range(width - 1):
        legend = setting(rf"(?:s{index}\s+legend|legend\s+string\s+{index})")
        columns.append(attrs.evolve(values, name=legend or (values.name if width == 2 else "")))
    return columns
