"""An orbit: the mean path over one period, and the search behind it."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from eqfree.core.results.orbit import Orbit
from eqfree.plotting.dispatch import Panel, panels_of
from eqfree.plotting.history import draw_convergence
from eqfree.plotting.style import ANSWER, FIT, MOST_CURVES, band, label


@panels_of(Orbit)
def layout(orbit: Orbit) -> Sequence[Panel]:
    return [draw_path, draw_convergence]


def draw_path(orbit: Orbit, ax: Axes) -> None:
    several = len(orbit.variables) > 1
    for axis, variable in enumerate(orbit.variables[:MOST_CURVES]):
        name, colour = (variable.label, f"C{axis}") if several else ("mean path, 95% band", FIT)
        band(ax, orbit.times, orbit.path[:, axis], name, colour)
        ax.plot(orbit.times[[0, -1]], [orbit.x.value[axis]] * 2, "o", color=ANSWER)
    label(ax, "t", "state" if several else orbit.variables[0].label, "Orbit over one period")
    ax.legend(fontsize="small")
