"""The look that all figures share."""

from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from eqfree.core.estimate import Estimate

# Okabe and Ito's colours, which colour-blind readers can tell apart.
FIT = "#0072B2"
ANSWER = "#D55E00"
SECOND = "#009E73"
DATA = "#777777"


def literal(text: str) -> str:
    """Keep a user's text from being read as mathematics."""
    return text.replace("$", r"\$")


def label(ax: Axes, x: str, y: str, title: str = "") -> None:
    ax.set(xlabel=literal(x), ylabel=literal(y), title=literal(title))


def band(ax: Axes, x: ArrayLike, curve: Estimate, name: str = "", colour: str = FIT) -> None:
    """Draw a curve with its 95% band."""
    ax.fill_between(x, curve.low, curve.high, color=colour, alpha=0.25, linewidth=0)
    ax.plot(x, curve.value, color=colour, label=literal(name))
