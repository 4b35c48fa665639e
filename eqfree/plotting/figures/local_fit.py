"""A local fit: the diffusion estimate against lag, with the chosen plateau."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from eqfree.core.errors import InputError, ScaleError
from eqfree.core.results.local_fit import LocalFit
from eqfree.plotting.dispatch import Panel, panels_of
from eqfree.plotting.style import ANSWER, DATA, FIT, MOST_CURVES, band, label


@panels_of(LocalFit)
def layout(fit: LocalFit) -> Sequence[Panel]:
    if fit.curve is None:
        raise InputError("This fit has no diffusion to draw: no noise, or too few recorded times.")
    return [draw_plateau]


def draw_plateau(fit: LocalFit, ax: Axes) -> None:
    curve = fit.curve
    assert curve is not None
    several = len(fit.variables) > 1
    try:
        diffusion, title = fit.diffusion, "Diffusion against lag"
    except ScaleError:
        diffusion, title = None, "No plateau, so no diffusion"
    for axis, variable in enumerate(fit.variables[:MOST_CURVES]):
        name, colour = (variable.label, f"C{axis}") if several else ("slope, 95% band", FIT)
        band(ax, curve.lags, curve.slope[:, axis], name, colour)
        if diffusion:
            entry = diffusion[axis, axis]
            ax.axhline(
                float(entry.value), color=ANSWER, linewidth=1, label=None if axis else "reported"
            )
            ax.axhspan(float(entry.low), float(entry.high), color=ANSWER, alpha=0.12, linewidth=0)
    if curve.chosen:
        ax.axvline(curve.chosen, color=DATA, linestyle=":", label="lag on the plateau")
    ax.set_xscale("log")
    label(ax, "lag", "slope of the mean-square displacement", title)
    ax.legend(fontsize="small")
