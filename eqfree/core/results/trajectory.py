"""A solution of the coarse equation."""

from typing import TYPE_CHECKING

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.cost import Cost
from eqfree.core.estimate import Estimate
from eqfree.core.provenance import Provenance
from eqfree.core.results.grid_frame import grid_frame
from eqfree.core.text import position_rows, table
from eqfree.core.variables import Variable

if TYPE_CHECKING:
    import pandas


@attrs.frozen(kw_only=True, eq=False)
class Steps:
    """When the drift was read, with each reading's burst length and healing time; all (k,)."""

    times: FloatArray
    burst: FloatArray
    healing: FloatArray


@attrs.frozen(kw_only=True, eq=False)
class Trajectory:
    """The flow of the coarse drift from a start.

    Attributes
    ----------
    times : (m,) array
    x : (m, d) Estimate
        Each interval holds at its own time. Times that a partial result has not reached are NaN.
    sweeps
        How often the span was crossed. ``steps`` are those of the sweep that gave ``x``.
    converged
        False for the partial result of a run that has not ended.
    """

    times: FloatArray
    x: Estimate
    variables: tuple[Variable, ...]
    steps: Steps
    sweeps: int
    converged: bool = True
    cost: Cost = Cost()
    provenance: Provenance | None = None

    def to_frame(self) -> "pandas.DataFrame":
        """Return the path as a table, a row per time and variable."""
        return grid_frame(self.x, {"t": self.times}, self.variables)

    def __str__(self) -> str:
        last = int(np.isfinite(self.x.value[:, 0]).sum()) - 1
        rows = position_rows(self.x[last], self.variables)
        if self.steps.times.size:
            burst, healing = self.steps.burst.max(), self.steps.healing.max()
            rows.append(("steps", f"{self.steps.times.size}, after {self.sweeps} sweep(s)"))
            rows.append(("scales", f"burst up to {burst:.3g}, healing up to {healing:.3g}"))
        rows.append(("cost", self.cost))
        kind = "Trajectory" if self.converged else "Unfinished trajectory"
        span = f"from t = {self.times[0]:g}, at t = {self.times[last]:g}"
        return table(f"{kind} {span} (95% intervals)", rows)
