"""A drift that is linear in its parameters: the weights, and the residuals."""

import numpy as np
from matplotlib.axes import Axes

from eqfree.core.results.linear_drift import LinearDrift
from eqfree.plotting import style
from eqfree.plotting.dispatch import Panel, panels_of


@panels_of(LinearDrift)
def layout(fit: LinearDrift) -> list[Panel]:
    return [_weights, _residuals]


def _weights(fit: LinearDrift, ax: Axes) -> None:
    places = np.arange(fit.theta.shape[0])
    ax.axhline(0, color=style.DATA, linewidth=1)
    ax.errorbar(places, fit.theta.value, fit.theta.half_width, fmt="o", color=style.FIT, capsize=4)
    ax.set_xticks(places)
    style.label(ax, "function", "theta", "Weights, 95% intervals")


def _residuals(fit: LinearDrift, ax: Axes) -> None:
    ax.plot(fit.starts, fit.residuals, ".", color=style.DATA, markersize=3, alpha=0.4)
    ax.axhline(0, color=style.FIT, linewidth=1)
    style.label(ax, f"start, {fit.variables[0].label}", "residual displacement", "Residuals")
