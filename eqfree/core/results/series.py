"""A recorded series, as read from a file."""

from typing import TYPE_CHECKING

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.text import table
from eqfree.core.variables import Variable

if TYPE_CHECKING:
    import pandas as pd


@attrs.frozen(eq=False, kw_only=True)
class Series:
    """Evenly spaced samples, earliest first.

    Attributes
    ----------
    values : (N, d) array
        NaN marks a gap.
    dt, start
        The time between rows, and the time of the first. None without a time column.
    time
        The time column's name and unit. An age is negated, and so is its name.
    origin
        For dates, the first in ISO 8601. Time is then counted in days from it.
    """

    values: FloatArray = attrs.field(metadata={"json": False})
    variables: tuple[Variable, ...]
    dt: float | None = None
    start: float | None = None
    time: Variable | None = None
    origin: str | None = None

    @property
    def times(self) -> FloatArray | None:
        """The (N,) time of each row, or None without a time column."""
        if self.dt is None or self.start is None:
            return None
        return self.start + self.dt * np.arange(len(self.values))

    def to_frame(self) -> "pd.DataFrame":
        """Return a column for each variable, indexed by time."""
        import pandas as pd

        index = (
            None if self.time is None else pd.Index(np.asarray(self.times), name=self.time.label)
        )
        return pd.DataFrame(self.values, index, [variable.label for variable in self.variables])

    def __str__(self) -> str:
        timing = "with no time column"
        if self.time is not None:
            first = self.origin or f"{self.start:.10g}"
            timing = f"from {self.time.name} = {first}, dt = {self.dt:.10g} {self.time.unit or ''}"
        title = f"Series of {len(self.values)} rows, {timing}".rstrip()
        rows = [("variable", "missing", "lowest", "highest", "period")]
        for variable, column in zip(self.variables, self.values.T, strict=True):
            limits = f"{np.fmin.reduce(column):.6g}", f"{np.fmax.reduce(column):.6g}"
            period = f"{variable.period:.6g}" if variable.period else ""
            rows.append((variable.label, str(np.isnan(column).sum()), *limits, period))
        periodic = any(variable.period for variable in self.variables)
        return table(title, [row if periodic else row[:-1] for row in rows])
