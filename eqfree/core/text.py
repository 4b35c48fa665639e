"""Laying results out as tables."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import attrs

from eqfree.core.estimate import Estimate
from eqfree.core.variables import Variable

if TYPE_CHECKING:
    import pandas

MOST_ROWS = 20


def table(title: str, rows: Iterable[Sequence[object]]) -> str:
    """Return a title over indented rows whose columns line up."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    return "\n".join([title, *lines])


def position_rows(x: Estimate, variables: Sequence[Variable]) -> list[tuple[str, object]]:
    """Return a row per variable; of very many, only the first and last few."""
    rows: list[tuple[str, object]] = [(item.label, x[axis]) for axis, item in enumerate(variables)]
    return (
        rows if len(rows) <= MOST_ROWS else [*rows[:3], ("...", f"{len(rows)} in all"), *rows[-3:]]
    )


def estimate_frame(estimate: Estimate, variables: Sequence[Variable]) -> "pandas.DataFrame":
    """Tabulate a (d,) estimate, a row per variable."""
    import pandas

    index = pandas.Index([variable.name for variable in variables], name="variable")
    return pandas.DataFrame(attrs.asdict(estimate), index=index)
