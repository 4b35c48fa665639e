"""A root: the local drift, the starts that were tried, and convergence against cost."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from eqfree.core.results.root import Root
from eqfree.plotting.dispatch import Panel, panels_of
from eqfree.plotting.style import ANSWER, DATA, FIT, SECOND, band, label, literal

MOST_SECTIONS = 4


@panels_of(Root)
def layout(root: Root) -> Sequence[Panel]:
    main = draw_drift if root.section else draw_profile
    return [main, draw_starts, draw_convergence] if root.history else [main]


def _title(root: Root) -> str:
    if not root.converged:
        return "Unfinished search"
    return {True: "Stable root", False: "Unstable root", None: "Root"}[root.stable]


def draw_drift(root: Root, ax: Axes) -> None:
    assert root.section is not None
    x, drift, variables = root.section.x, root.section.drift, root.variables
    ax.axhline(0, color=DATA, linewidth=0.8)
    if len(variables) == 1:
        band(ax, x[:, 0], drift[:, 0], "fitted drift, 95% band")
        centres = np.array([step.centre[0] for step in root.history])
        centres = centres[(x[0, 0] <= centres) & (centres <= x[-1, 0])]
        ax.plot(
            centres,
            np.full(centres.size, 0.03),
            "|",
            color=SECOND,
            markersize=10,
            transform=ax.get_xaxis_transform(),
            label="centres tried",
        )
        reach = [root.x.value - root.x.low, root.x.high - root.x.value]
        face = ANSWER if root.stable else "white"
        if np.isfinite(reach).all():
            ax.errorbar(
                root.x.value, 0, xerr=reach, fmt="o", color=ANSWER, mfc=face, label=f"root {root.x}"
            )
        label(ax, variables[0].label, "drift", _title(root))
    else:
        anchor = np.where(np.isfinite(root.x.value), root.x.value, x.mean(axis=0))
        for axis, variable in enumerate(variables[:MOST_SECTIONS]):
            band(ax, x[:, axis] - anchor[axis], drift[:, axis], variable.label, f"C{axis}")
        label(ax, "distance from the root, along each variable", "its own drift", _title(root))
    ax.legend(fontsize="small")


def draw_profile(root: Root, ax: Axes) -> None:
    index = np.arange(len(root.variables))
    if index.size > MOST_SECTIONS:
        band(ax, index, root.x)
    else:
        reach = np.nan_to_num([root.x.value - root.x.low, root.x.high - root.x.value], posinf=0)
        ax.errorbar(index, root.x.value, yerr=reach, fmt="o", color=FIT)
        ax.set_xticks(index, [literal(variable.label) for variable in root.variables])
    label(ax, "variable", "value", _title(root))


def draw_starts(result: Any, ax: Axes) -> None:
    """Show each batch's centre and the reach of its starts, for any result with a history."""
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
    ax.legend(fontsize="small")


def draw_convergence(result: Any, ax: Axes) -> None:
    """Show the interval's half-width against cost, for any result with a history."""
    cost = np.array([step.micro_time for step in result.history])
    widths = np.array([step.half_width.max() for step in result.history])
    known = np.isfinite(widths) & (widths > 0)
    label(ax, "micro time", "half-width of the 95% interval", "Convergence")
    if not known.any():
        ax.text(0.5, 0.5, "no interval yet", ha="center", transform=ax.transAxes)
        return
    cost, widths = cost[known], widths[known]
    ax.loglog(cost, widths, "o-", color=FIT, label="after each batch")
    ax.loglog(cost, widths[-1] * np.sqrt(cost[-1] / cost), ":", color=DATA, label="slope -1/2")
    ax.legend(fontsize="small")
