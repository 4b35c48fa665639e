"""A root: the local drift, the starts that were tried, and convergence against cost."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from eqfree.core.results.root import Root
from eqfree.plotting.dispatch import Panel, panels_of
from eqfree.plotting.history import draw_convergence, draw_starts
from eqfree.plotting.style import (
    ANSWER,
    DATA,
    FIT,
    MOST_CURVES,
    SECOND,
    STABILITY,
    band,
    label,
    literal,
    make_headroom,
    reach,
)


@panels_of(Root)
def layout(root: Root) -> Sequence[Panel]:
    main = draw_drift if root.section else draw_profile
    return [main, draw_starts, draw_convergence] if root.history else [main]


@panels_of(list[Root])
def joint_layout(roots: Sequence[Root]) -> Sequence[Panel]:
    """Roots that have no drift of their own to show, as from ``find_roots``, share one panel."""
    variables = roots[0].variables
    alike = all(root.variables == variables for root in roots) and len(variables) <= MOST_CURVES
    bare = all(np.isfinite(root.x.value).all() and not root.section for root in roots)
    return [draw_roots] if alike and bare else []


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
        if np.isfinite(root.x.half_width).all():
            face, name = STABILITY[root.stable][1], f"root {root.x}"
            ax.errorbar(
                root.x.value, 0, xerr=reach(root.x), fmt="o", color=ANSWER, mfc=face, label=name
            )
        label(ax, variables[0].label, "drift", _title(root))
    else:
        anchor = np.where(np.isfinite(root.x.value), root.x.value, x.mean(axis=0))
        for axis, variable in enumerate(variables[:MOST_CURVES]):
            band(ax, x[:, axis] - anchor[axis], drift[:, axis], variable.label, f"C{axis}")
        label(ax, "distance from the root, along each variable", "its own drift", _title(root))
    ax.legend(fontsize="small")


def draw_profile(root: Root, ax: Axes) -> None:
    index = np.arange(len(root.variables))
    if index.size > MOST_CURVES:
        band(ax, index, root.x)
    else:
        ax.errorbar(index, root.x.value, yerr=reach(root.x), fmt="o", color=FIT)
        ax.set_xticks(index, [literal(variable.label) for variable in root.variables])
    label(ax, "variable", "value", _title(root))


def draw_roots(roots: Sequence[Root], ax: Axes) -> None:
    """Place each root by its first two variables or, with one variable, against its rate."""
    variables = roots[0].variables
    for stable, (name, face) in STABILITY.items():
        for number, root in enumerate(root for root in roots if root.stable is stable):
            across, up = root.x[0], root.x[1] if len(variables) > 1 else root.rates[0]
            ax.errorbar(
                across.value,
                up.value,
                xerr=reach(across),
                yerr=reach(up),
                fmt="o",
                color=ANSWER,
                markerfacecolor=face,
                label="" if number else name,
            )
    if len(variables) == 1:
        ax.axhline(0, color=DATA, linewidth=0.8)
    ax.margins(0.15)
    make_headroom(ax)
    vertical = variables[1].label if len(variables) > 1 else "rate"
    label(ax, variables[0].label, vertical, "Roots, with 95% intervals")
    ax.legend(fontsize="small")
