"""A zero of the coarse drift."""

from typing import TYPE_CHECKING

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.cost import Cost
from eqfree.core.estimate import Estimate
from eqfree.core.provenance import Provenance
from eqfree.core.results.scales import Scales
from eqfree.core.text import estimate_frame, position_rows, table
from eqfree.core.variables import Variable

if TYPE_CHECKING:
    import pandas


@attrs.frozen(eq=False)
class Round:
    """One batch of a search.

    Attributes
    ----------
    centre : (d,) array
        Where the batch was run.
    x, half_width : (d,) arrays
        The answer after it. The width is infinite while no root is in sight.
    bursts, micro_time
        The cost so far.
    """

    centre: FloatArray
    scales: Scales
    x: FloatArray
    half_width: FloatArray
    bursts: int
    micro_time: float


@attrs.frozen(eq=False)
class Section:
    """Each component of the fitted drift along its own axis; ``x`` and ``drift`` are (k, d)."""

    x: FloatArray
    drift: Estimate


@attrs.frozen(kw_only=True, eq=False)
class Root:
    """A zero of the coarse drift, with the local linear model.

    Attributes
    ----------
    x : (d,) Estimate
    jacobian, diffusion : (d, d) Estimates
        ``jacobian[i, j]`` is the derivative of drift i by variable j. Both are None for a
        system so large that it is solved without matrices; only its leading rates are given.
    rates, frequencies : (d,) Estimates
        The real and imaginary parts of the Jacobian's eigenvalues, largest real part first.
    stable
        None where the leading rate's interval holds zero.
    converged
        False for the partial result of a search that has not ended.
    scales, history, section
        Of a search: the scales that it chose, its batches, and the drift that it fitted.
    """

    x: Estimate
    jacobian: Estimate | None
    diffusion: Estimate | None
    rates: Estimate
    frequencies: Estimate
    stable: bool | None
    variables: tuple[Variable, ...]
    converged: bool = True
    cost: Cost = Cost()
    scales: Scales | None = None
    history: tuple[Round, ...] = ()
    section: Section | None = attrs.field(default=None, metadata={"json": False}, repr=False)
    provenance: Provenance | None = None

    def to_frame(self) -> "pandas.DataFrame":
        """Return the position as a table, a row per variable."""
        return estimate_frame(self.x, self.variables)

    def __str__(self) -> str:
        kind = {True: "stable", False: "unstable", None: "of undecided stability"}[self.stable]
        title = f"Root, {kind}" if self.converged else "Unfinished search for a root"
        rows = position_rows(self.x, self.variables)
        rows.append(("rates", self.rates))
        if self.frequencies.value.any():
            rows.append(("frequencies", self.frequencies))
        if self.diffusion:
            rows.append(("diffusion", self.diffusion[np.diag_indices(len(self.variables))]))
        if self.scales:
            rows.append(("scales", self.scales))
        if self.cost.bursts:
            rows.append(("cost", self.cost))
        return table(f"{title} (95% intervals)", rows)
