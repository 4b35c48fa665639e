"""A fixed point of the mean period map."""

from typing import TYPE_CHECKING

import attrs

from eqfree.core.arrays import FloatArray
from eqfree.core.cost import Cost
from eqfree.core.estimate import Estimate
from eqfree.core.provenance import Provenance
from eqfree.core.results.root import Round
from eqfree.core.text import position_rows, table
from eqfree.core.variables import Variable

if TYPE_CHECKING:
    import pandas


@attrs.frozen(kw_only=True, eq=False)
class Orbit:
    """The start from which the mean state returns after one period.

    Attributes
    ----------
    x : (d,) Estimate
        The fixed point, at t = 0.
    multipliers : (d,) Estimate
        The moduli of the map's eigenvalues, largest first.
    stable
        None where the leading multiplier's interval holds 1.
    times, path : (m,) array and (m, d) Estimate
        The mean path from the fixed point over one period.
    converged
        False for the partial result of a search that has not ended.
    history
        The batches of the search.
    """

    x: Estimate
    multipliers: Estimate
    stable: bool | None
    period: float
    times: FloatArray
    path: Estimate
    variables: tuple[Variable, ...]
    converged: bool = True
    cost: Cost = Cost()
    history: tuple[Round, ...] = ()
    provenance: Provenance | None = None

    def to_frame(self) -> "pandas.DataFrame":
        """Return the mean path and its band, a row per time."""
        import pandas

        columns = {
            variable.name + suffix: part[:, axis]
            for axis, variable in enumerate(self.variables)
            for suffix, part in (
                ("", self.path.value),
                ("_low", self.path.low),
                ("_high", self.path.high),
            )
        }
        return pandas.DataFrame(columns, index=pandas.Index(self.times, name="t"))

    def __str__(self) -> str:
        kind = {True: "stable", False: "unstable", None: "of undecided stability"}[self.stable]
        title = f"Orbit of period {self.period:g}, {kind}, at t = 0"
        rows = position_rows(self.x, self.variables)
        rows += [("multipliers", self.multipliers), ("cost", self.cost)]
        return table(
            f"{title if self.converged else 'Unfinished search for an orbit'} (95% intervals)", rows
        )
