"""Panels for the batches of a search, which roots and orbits share."""

import numpy as np
from matplotlib.axes import Axes

from eqfree.core.results.orbit import Orbit
from eqfree.core.results.root import Root
from eqfree.plotting.style import ANSWER, DATA, FIT, SECOND, label, make_headroom, plain_log_ticks


def draw_starts(result: Root | Orbit, ax: Axes) -> None:
    """Show each batch's centre and the reach of its starts."""
    centres = np.array([step.centre for step in result.history])
    radii = np.array([step.scales.radius for step in result.history])
    variables = result.variables
    if len(variables) == 2:
        x, y = centres.T
        ax.errorbar(x, y, xerr=radii[:, 0], yerr=radii[:, 1], fmt="none", color=SECOND, alpha=0.25)
        ax.plot(*centres.T, ".-", color=SECOND, label="centre, and reach of the starts")
        ax.plot(*result.x.value, "o", color=ANSWER, label="answer")
        label(ax, variables[0].label, variables[1].label, "Starts tried")
    else:
        axis = int(np.argmax(np.ptp(centres, axis=0)))
        batches = np.arange(1, len(centres) + 1)
        ax.errorbar(
            batches,
            centres[:, axis],
            yerr=radii[:, axis],
            fmt=".-",
            color=SECOND,
            elinewidth=0.6,
            label="centre, and reach of the starts",
        )
        ax.axhline(result.x.value[axis], color=ANSWER, linewidth=0.8, label="answer")
        ax.locator_params(axis="x", integer=True)
        label(ax, "batch", variables[axis].label, "Starts tried")
    make_headroom(ax)
    ax.legend(fontsize="small")


def draw_convergence(result: Root | Orbit, ax: Axes) -> None:
    """Show the interval's half-width against cost."""
    cost = np.array([step.micro_time for step in result.history])
    widths = np.array([step.half_width.max() for step in result.history])
    known = np.isfinite(widths) & (widths > 0)
    label(ax, "micro time", "half-width of the 95% interval", "Convergence")
    if not known.any():
        ax.text(0.5, 0.5, "no interval yet", ha="center", transform=ax.transAxes)
        return
    cost, widths = cost[known], widths[known]
    ax.loglog(cost, widths, "o-", color=FIT, label="after each batch")
    ax.loglog(cost, widths[-1] * np.sqrt(cost[-1] / cost), ":", color=DATA, label="1 / sqrt(cost)")
    plain_log_ticks(ax.xaxis)
    plain_log_ticks(ax.yaxis)
    ax.legend(fontsize="small")
