"""Bursts: some of the paths of each variable."""

import functools
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from eqfree.core.bursts import Bursts
from eqfree.plotting.dispatch import MOST_PANELS, Panel, panels_of
from eqfree.plotting.style import FIT, label

MOST_PATHS = 50


@panels_of(Bursts)
def layout(bursts: Bursts) -> Sequence[Panel]:
    axes = range(min(bursts.dimension, MOST_PANELS))
    return [functools.partial(draw_paths, axis=axis) for axis in axes]


def draw_paths(bursts: Bursts, ax: Axes, axis: int) -> None:
    # Bursts from one start lie together, so an even pick shows every start.
    shown = np.linspace(0, len(bursts) - 1, min(len(bursts), MOST_PATHS)).round().astype(int)
    ax.plot(bursts.times, bursts.paths[shown, :, axis].T, color=FIT, linewidth=0.6, alpha=0.6)
    part = f"{shown.size} of " if shown.size < len(bursts) else ""
    label(ax, "t", bursts.variables[axis].label, f"{part}{len(bursts):,} bursts")
