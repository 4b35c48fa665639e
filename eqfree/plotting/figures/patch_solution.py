"""A patch solution: the coarse field, and the lattice within the patches."""

import functools
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from eqfree.core.results.patch_solution import PatchSolution
from eqfree.plotting.dispatch import Panel, panels_of
from eqfree.plotting.style import ANSWER, DATA, label, literal

MOST_FIELDS = 3
MOST_TIMES = 5


@panels_of(PatchSolution)
def layout(solution: PatchSolution) -> Sequence[Panel]:
    drawings = (draw_profiles, draw_lattice) if len(solution.centres) == 1 else (draw_plane,)
    fields = range(min(len(solution.variables), MOST_FIELDS))
    return [functools.partial(draw, field=field) for field in fields for draw in drawings]


def draw_profiles(solution: PatchSolution, ax: Axes, field: int) -> None:
    rows = np.unique(np.linspace(0, solution.reached - 1, MOST_TIMES).round().astype(int))
    for row, colour in zip(
        rows, colormaps["viridis"](np.linspace(0, 0.85, rows.size)), strict=True
    ):
        u, name = solution.u[row, :, field], f"t = {solution.times[row]:.4g}"
        ax.fill_between(solution.centres[0], u.low, u.high, color=colour, alpha=0.25, linewidth=0)
        ax.plot(solution.centres[0], u.value, ".-", color=colour, label=name)
    label(ax, "x", solution.variables[field].label, "Coarse field, with its band")
    ax.legend(fontsize="small")


def draw_lattice(solution: PatchSolution, ax: Axes, field: int) -> None:
    last = solution.reached - 1
    coarse, lattice = solution.u.value[last, :, field], solution.micro[..., field].ravel()
    ax.plot(solution.centres[0], coarse, ":", color=DATA, label="coarse field")
    ax.plot(solution.points[0].ravel(), lattice, ".", color=ANSWER, label="simulated points")
    ax.legend(fontsize="small")
    label(ax, "x", solution.variables[field].label, f"Patches at t = {solution.times[last]:.4g}")


def draw_plane(solution: PatchSolution, ax: Axes, field: int) -> None:
    last = solution.reached - 1
    u = solution.u[last, ..., field]
    mesh = ax.pcolormesh(*solution.centres, u.value.T, shading="nearest")
    ax.figure.colorbar(mesh, ax=ax, label=literal(solution.variables[field].label))
    ax.plot(*np.meshgrid(*solution.centres), "w.", markersize=2)
    label(ax, "x", "y", f"t = {solution.times[last]:.4g}, within {u.half_width.max():.2g}")
