"""A trajectory: each variable against time, and the steps that were taken."""

import functools
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from eqfree.core.results.trajectory import Trajectory
from eqfree.plotting.dispatch import MOST_PANELS, Panel, panels_of
from eqfree.plotting.style import ANSWER, DATA, FIT, band, label, plain_log_ticks


@panels_of(Trajectory)
def layout(trajectory: Trajectory) -> Sequence[Panel]:
    axes = range(min(len(trajectory.variables), MOST_PANELS))
    return [*(functools.partial(draw_variable, axis=axis) for axis in axes), draw_steps]


def draw_variable(trajectory: Trajectory, ax: Axes, axis: int) -> None:
    band(ax, trajectory.times, trajectory.x[:, axis], "coarse flow, 95% band")
    label(ax, "t", trajectory.variables[axis].label, "Projective integration")
    ax.legend(fontsize="small")


def draw_steps(trajectory: Trajectory, ax: Axes) -> None:
    steps = trajectory.steps
    ax.plot(steps.times[1:], np.diff(steps.times), ".-", color=FIT, label="step")
    ax.plot(steps.times, steps.burst, color=ANSWER, label="burst")
    healed = steps.healing > 0
    ax.plot(steps.times[healed], steps.healing[healed], ".", color=DATA, label="healing")
    if steps.times.size:
        ax.set_yscale("log")
        plain_log_ticks(ax.yaxis)
    label(ax, "t", "length of time", "Steps and bursts")
    ax.legend(fontsize="small")
