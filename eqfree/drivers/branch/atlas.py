"""All the charts of a branch."""

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.drivers.branch.aims import Aim
from eqfree.drivers.branch.chart import Chart
from eqfree.drivers.branch.charting import Charting
from eqfree.drivers.branch.conditions import Solution
from eqfree.drivers.branch.station import Miss

# With no tolerance, gaps at crossings are measured in this share of the diagram. The parameter's
# unit is never finer, since the cost of seeing a gap grows with both tolerances at once.
GAP_SHARE = 0.01
# Any answer may take this many bursts before it is called vague.
CHEAP_BURSTS = 6000


@attrs.define(eq=False)
class Atlas:
    """Reads an answer from a chart that has it, and otherwise samples a new one.

    Attributes
    ----------
    report
        Called after each batch.
    tol : (d,) array
    scale : (d + 1,) array
        The size of the diagram, as last heard.
    latest
        The last chart that was read or tried. If that failed, it is not among ``charts``.
    """

    report: Callable[[], None]
    tol: FloatArray | None
    scale: FloatArray
    charts: list[Chart] = attrs.Factory(list)
    latest: Chart | None = None

    @property
    def resolution(self) -> FloatArray:
        """The unit of gaps at crossings. A narrower gap counts as none."""
        shares = GAP_SHARE * self.scale
        return shares if self.tol is None else np.append(self.tol, shares[-1])

    def find(
        self, aim: Aim, guess: FloatArray, beside: Chart, most: float, known: Sequence[Chart]
    ) -> tuple[Chart, Solution] | Miss:
        """Meet an aim on a ``known`` chart, or on up to ``most`` new bursts."""
        for chart in known:
            if (reading := chart.read(aim, guess)) and reading[1] <= 1:
                self.latest = chart
                return chart, reading[0]
        charting = Charting.beside(beside, aim, guess, self.scale)
        solution = charting.refine(guess, most, self.report)
        self.latest = charting.chart()
        if isinstance(solution, Miss):
            return solution
        self.charts.append(self.latest)
        return self.latest, solution
