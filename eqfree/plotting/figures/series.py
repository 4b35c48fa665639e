"""A recorded series: each variable against time, with its gaps left open."""

import functools
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from eqfree.core.results.series import Series
from eqfree.plotting.dispatch import MOST_PANELS, Panel, panels_of
from eqfree.plotting.style import FIT, label


@panels_of(Series)
def layout(series: Series) -> Sequence[Panel]:
    axes = range(min(len(series.variables), MOST_PANELS))
    return [functools.partial(draw_record, axis=axis) for axis in axes]


def draw_record(series: Series, ax: Axes, axis: int) -> None:
    times, name = series.times, series.time.label if series.time else "t"
    if times is None:
        times, name = np.arange(len(series.values), dtype=np.float64), "row"
    elif series.origin:
        name = f"days from {series.origin}"
    ax.plot(times, series.values[:, axis], color=FIT, linewidth=0.6)
    label(ax, name, series.variables[axis].label)
