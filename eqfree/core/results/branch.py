"""A curve of coarse roots, and the bifurcations on it."""

from typing import TYPE_CHECKING

import attrs
import numpy as np

from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.cost import Cost
from eqfree.core.estimate import Estimate
from eqfree.core.provenance import Provenance
from eqfree.core.results.scales import Scales
from eqfree.core.text import table
from eqfree.core.variables import Variable

if TYPE_CHECKING:
    import pandas

SHOWN_VARIABLES = 3


@attrs.frozen(kw_only=True, eq=False)
class Event:
    """A bifurcation.

    Attributes
    ----------
    kind
        "fold", "hopf" or "branch". A "near-branch" is a crossing that closer study showed to have
        a gap, as a slightly imperfect pitchfork has. "other" is any other change of stability.
    parameter : scalar Estimate
    x : (d,) Estimate
    index
        The event lies between points ``index - 1`` and ``index`` of its branch.
    frequency
        At a Hopf point, the angular frequency of the oscillation that is born.
    crossing : (d + 1,) array
        At a branch point, a short step along the other branch: x, then the parameter.
    scales
        The burst length, healing time and radius with which it was located.
    """

    kind: str
    parameter: Estimate
    x: Estimate
    index: int = 0
    frequency: Estimate | None = None
    crossing: FloatArray | None = None
    scales: Scales | None = None

    def __str__(self) -> str:
        return f"{self.kind} at {self._figures()}"

    def _figures(self) -> str:
        place = f", x = {self.x}" if self.x.shape[0] <= SHOWN_VARIABLES else ""
        frequency = f", frequency {self.frequency}" if self.frequency else ""
        return f"{self.parameter}{place}{frequency}"


@attrs.frozen(kw_only=True, eq=False)
class Branch:
    """k roots of the coarse drift, in their order along a curve.

    Attributes
    ----------
    parameter_name
        The field of the model that was varied.
    parameter : (k,) array
    x : (k, d) Estimate
        The root at that value of the parameter. Its interval widens where the curve is steep.
    across : (k, d + 1) array
        The half-widths of the 95% band across the curve, in x and then in the parameter. These are
        what ``tol`` limits.
    rates, frequencies : (k, r) Estimates
        The real and imaginary parts of the leading eigenvalues, largest real part first.
    stable, decided : (k,) arrays of bool
        Whether the leading rate is negative, and whether its interval excludes zero.
    events
        The bifurcations, in their order along the curve.
    ends
        Why each end is one: "bound", "domain" (the edge of what the model can lift), "loop", or
        "open" in a partial result.
    converged
        False if the run was stopped or the branch was lost.
    """

    parameter_name: str
    parameter: FloatArray
    x: Estimate
    across: FloatArray
    rates: Estimate
    frequencies: Estimate
    stable: BoolArray
    decided: BoolArray
    events: tuple[Event, ...]
    ends: tuple[str, str]
    variables: tuple[Variable, ...]
    converged: bool = True
    cost: Cost = Cost()
    provenance: Provenance | None = None

    @property
    def closed(self) -> bool:
        """Whether the last point leads back to the first."""
        return "loop" in self.ends

    def to_frame(self) -> "pandas.DataFrame":
        """Return a row per point. ``stable`` is missing where the data cannot tell."""
        import pandas

        columns = [(self.parameter_name, self.parameter)]
        for axis, variable in enumerate(self.variables):
            x, name = self.x[:, axis], variable.name
            columns += [(name, x.value), (f"{name}_low", x.low), (f"{name}_high", x.high)]
        series = [pandas.Series(values, name=name) for name, values in columns]
        stable = pandas.Series(self.stable, name="stable", dtype="boolean").where(self.decided)
        rate = pandas.Series(self.rates.value[:, :1].ravel(), name="rate")
        return pandas.concat([*series, rate, stable], axis=1)

    def __str__(self) -> str:
        title = "Branch" if self.converged else "Unfinished branch"
        name, count = self.parameter_name, self.parameter.size
        rows: list[tuple[str, object]] = []
        if count:
            stable, unstable = (np.sum(self.decided & (self.stable == s)) for s in (True, False))
            undecided = f", {count - stable - unstable} undecided" * (not self.decided.all())
            first, last = self.parameter[[0, -1]]
            span = f"{name} = {first:.4g} ({self.ends[0]}) to {last:.4g} ({self.ends[1]})"
            rows.append(("points", f"{stable} stable, {unstable} unstable{undecided}"))
            rows.append(("ends", "none: a closed loop" if self.closed else span))
        for event in self.events:
            rows.append((event.kind, f"{name} = {event._figures()}"))
        rows.append(("cost", self.cost))
        return table(f"{title} in {name} (95% intervals)", rows)
