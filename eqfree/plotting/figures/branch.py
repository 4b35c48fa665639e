"""The bifurcation diagram."""

import functools
import itertools

import numpy as np
from matplotlib.axes import Axes

from eqfree.core.arrays import FloatArray
from eqfree.core.results.branch import SHOWN_VARIABLES, Branch
from eqfree.plotting import style
from eqfree.plotting.dispatch import Panel, panels_of

LINES = {1: ("-", "stable"), -1: ("--", "unstable"), 0: (":", "undecided")}
MARKERS = {"fold": "o", "hopf": "s", "branch": "D"}


@panels_of(Branch)
def branch_panels(branch: Branch) -> list[Panel]:
    """Give a diagram for each variable or, of many, for their mean; then the leading rate."""
    count = len(branch.variables)
    if count > SHOWN_VARIABLES:
        views = [(np.full(count, 1 / count), f"mean of {count} variables")]
    else:
        views = list(zip(np.eye(count), [item.label for item in branch.variables], strict=True))
    return [*(functools.partial(_diagram, *view) for view in views), _leading_rate]


def _diagram(weights: FloatArray, name: str, branch: Branch, ax: Axes) -> None:
    points = np.column_stack([branch.parameter, branch.x.value @ weights])
    widths = np.column_stack([branch.across[:, -1], branch.across[:, :-1] @ weights])
    _draw_band(ax, points, widths)
    signs = (np.where(branch.stable, 1, -1) * branch.decided).tolist()
    places = [np.array([event.parameter.value, event.x.value @ weights]) for event in branch.events]
    # Each stretch between two points changes its style at an event, or else in the middle.
    pieces: list[tuple[int, list[FloatArray]]] = []
    for index in range(1, len(points) + _joins(branch)):
        first, last = points[index - 1], points[index % len(points)]
        met = [at for at, event in zip(places, branch.events, strict=True) if event.index == index]
        middle = met[0] if met else (first + last) / 2
        pieces += [
            (signs[index - 1], [first, middle]),
            (signs[index % len(points)], [middle, last]),
        ]
    for sign, run in itertools.groupby(pieces, key=lambda piece: piece[0]):
        line, text = LINES[sign]
        curve = np.concatenate([piece for _, piece in run])
        ax.plot(*curve.T, linestyle=line, color=style.FIT, label=text)
    for event, place in zip(branch.events, places, strict=True):
        ax.errorbar(
            place[0],
            place[1],
            xerr=event.parameter.half_width,
            yerr=event.x.half_width @ weights,
            fmt=MARKERS.get(event.kind, "X"),
            color=style.ANSWER,
            markersize=5,
            label=event.kind,
        )
    style.label(ax, branch.parameter_name, name)
    handles, texts = ax.get_legend_handles_labels()
    if entries := dict(zip(texts, handles, strict=True)):
        ax.legend(entries.values(), entries.keys())


def _joins(branch: Branch) -> bool:
    """Say whether to draw a loop shut. One that winds round a periodic variable is left open."""
    gaps = np.abs(branch.x.value[-1:] - branch.x.value[:1])
    periods = [variable.period or np.inf for variable in branch.variables]
    return branch.closed and bool((2 * gaps < periods).all())


def _draw_band(ax: Axes, points: FloatArray, widths: FloatArray) -> None:
    """Shade across the curve, which unlike a vertical band stays narrow at a fold."""
    if len(points) > 1:
        offsets = widths * np.where(np.gradient(points, axis=0) < 0, -1, 1)[:, ::-1] * [-1, 1]
        outline = np.concatenate([points + offsets, (points - offsets)[::-1]])
        ax.fill(*outline.T, color=style.FIT, alpha=0.25, linewidth=0)


def _leading_rate(branch: Branch, ax: Axes) -> None:
    rate = branch.rates[:, 0]
    ax.axhline(0, color=style.DATA, linewidth=0.8)
    ax.errorbar(branch.parameter, rate.value, rate.half_width, fmt=".-", color=style.FIT, lw=0.8)
    style.label(ax, branch.parameter_name, "leading rate")
