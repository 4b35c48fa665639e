"""The look that all figures share."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, NullFormatter
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray
from eqfree.core.estimate import Estimate

# Okabe and Ito's colours, which colour-blind readers can tell apart.
FIT = "#0072B2"
ANSWER = "#D55E00"
SECOND = "#009E73"
DATA = "#777777"
# The name of each kind of root, and the fill of its marker.
STABILITY = {True: ("stable", ANSWER), False: ("unstable", "white"), None: ("undecided", DATA)}
# More variables than this cannot be told apart in one panel.
MOST_CURVES = 4
# The share of a panel's height that is added for a legend.
HEADROOM = 0.25


def literal(text: str) -> str:
    """Keep a user's text from being read as mathematics."""
    return text.replace("$", r"\$")


def label(ax: Axes, x: str, y: str, title: str = "") -> None:
    ax.set(xlabel=literal(x), ylabel=literal(y), title=literal(title))


def band(ax: Axes, x: ArrayLike, curve: Estimate, name: str = "", colour: str = FIT) -> None:
    """Draw a curve with its 95% band."""
    ax.fill_between(x, curve.low, curve.high, color=colour, alpha=0.25, linewidth=0)
    ax.plot(x, curve.value, color=colour, label=literal(name))


def reach(estimate: Estimate) -> FloatArray:
    """Return the (2, k) lengths of error bars. An interval without limits gets none."""
    sides = np.array([estimate.value - estimate.low, estimate.high - estimate.value])
    return np.nan_to_num(sides, posinf=0).reshape(2, -1)


def make_headroom(ax: Axes) -> None:
    """Leave room for a legend above data that fill the panel."""
    (_, low), (right, high) = ax.dataLim.get_points()
    ax.update_datalim([(right, high + HEADROOM * (high - low))])
    ax.autoscale_view()


def plain_log_ticks(axis: Axis) -> None:
    """Label a short logarithmic axis at 1, 2 and 5, where the default labels run together."""
    low, high = axis.get_view_interval()
    if high < 100 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())
