"""A coarse field: drift, diffusion and landscape; in two dimensions, a phase portrait."""

import functools
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from eqfree.coarse.field import CoarseField
from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.core.estimate import Estimate
from eqfree.plotting import style
from eqfree.plotting.dispatch import Panel, panels_of

LINE_POINTS = 301
PLANE_POINTS = 60
SITE_BINS = 40
# The histogram of the data takes this share of a panel's height.
SITE_HEIGHT = 0.15
DRAWN_SITES = 1500


@panels_of(CoarseField)
def layout(field: CoarseField) -> Sequence[Panel]:
    axes = range(field.dimension)
    if field.dimension == 2:
        maps = [functools.partial(_diffusion_map, axis=axis) for axis in axes]
        return [_phase_portrait, _drift_error_map, *maps]
    panels: list[Panel] = [
        functools.partial(panel, axis=axis) for panel in (_drift, _diffusion) for axis in axes
    ]
    return [*panels, _landscape] if field.dimension == 1 else panels


def _section(field: CoarseField, axis: int) -> tuple[FloatArray, str]:
    """Return (n, d) points along one axis through the middle of the data, and a word on where."""
    region = field.region
    offsets = (region.sites - region.sites.mean(axis=0)) / region.width
    middle = region.sites[np.square(offsets).sum(axis=1).argmin()]
    points = np.tile(middle, (LINE_POINTS, 1))
    points[:, axis] = np.linspace(region.low[axis], region.high[axis], LINE_POINTS)
    others = [
        f"{variable.name} = {value:.3g}"
        for other, (variable, value) in enumerate(zip(field.variables, middle, strict=True))
        if other != axis
    ]
    where = f"at {', '.join(others)}" if len(others) <= 2 else "through the middle of the data"
    return points, where if others else ""


def _where_known(field: CoarseField, points: FloatArray, quantity: str) -> Estimate:
    """Evaluate drift or diffusion, with NaN, which is not drawn, where there are no data."""
    known = field.region.holds(points)
    estimate = getattr(field, quantity)(points[known])
    parts = np.full((4, len(points), *estimate.shape[1:]), np.nan)
    parts[:, known] = estimate.value, estimate.stderr, estimate.low, estimate.high
    return Estimate(*parts)


def _sites_name(field: CoarseField) -> str:
    return "bursts" if field.cost.bursts else "samples"


def _drift(field: CoarseField, ax: Axes, axis: int) -> None:
    points, where = _section(field, axis)
    ax.axhline(0, color=style.DATA, linewidth=0.6)
    style.band(ax, points[:, axis], _where_known(field, points, "drift")[:, axis], "fit, 95% band")
    counts, edges = np.histogram(
        field.region.sites[:, axis], SITE_BINS, tuple(points[[0, -1], axis])
    )
    ax.fill_between(
        edges.repeat(2)[1:-1],
        (SITE_HEIGHT * counts / counts.max()).repeat(2),
        transform=ax.get_xaxis_transform(),
        color=style.DATA,
        alpha=0.35,
        linewidth=0,
        label=f"where the {_sites_name(field)} are",
    )
    if field.dimension == 1:
        _mark_roots(field, ax)
    variable = field.variables[axis]
    style.label(ax, variable.label, f"drift of {variable.name}", where)
    ax.legend(fontsize="small")


def _diffusion(field: CoarseField, ax: Axes, axis: int) -> None:
    points, where = _section(field, axis)
    style.band(ax, points[:, axis], _where_known(field, points, "diffusion")[:, axis, axis])
    ax.update_datalim([(points[0, axis], 0)])
    ax.autoscale_view()
    variable = field.variables[axis]
    style.label(ax, variable.label, f"diffusion of {variable.name}", where)


def _landscape(field: CoarseField, ax: Axes) -> None:
    x = field.region.grid(LINE_POINTS)[:, 0]
    try:
        curve, name = field.free_energy(x), "free energy, -log density"
    except InputError:
        # The box holds no stationary density, but the drift always has a potential.
        curve, name = field.potential(x), "potential"
    style.band(ax, x, curve, colour=style.SECOND)
    style.label(ax, field.variables[0].label, name)


def _mark_roots(field: CoarseField, ax: Axes) -> None:
    roots = field.roots()
    for stable, (name, face) in style.STABILITY.items():
        if places := [np.append(root.x.value, 0.0) for root in roots if root.stable is stable]:
            across, up = np.array(places).T[:2]
            ax.plot(across, up, "o", color=style.ANSWER, markerfacecolor=face, label=name, zorder=5)


def _plane(field: CoarseField, quantity: str) -> tuple[FloatArray, FloatArray, Estimate]:
    """Return the two axes of a lattice, and a quantity on it with the second axis first."""
    points = field.region.lattice(PLANE_POINTS)
    order = np.arange(len(points)).reshape(PLANE_POINTS, -1).T
    return points[order[0], 0], points[order[:, 0], 1], _where_known(field, points, quantity)[order]


def _label_plane(field: CoarseField, ax: Axes, title: str) -> None:
    low, high = field.region.low, field.region.high
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    style.label(ax, field.variables[0].label, field.variables[1].label, title)


def _phase_portrait(field: CoarseField, ax: Axes) -> None:
    across, up, drift = _plane(field, "drift")
    flow = np.ma.masked_invalid(drift.value)
    ax.streamplot(
        across, up, flow[..., 0], flow[..., 1], color=style.DATA, linewidth=0.6, density=0.9
    )
    for axis, colour in enumerate((style.FIT, style.SECOND)):
        if flow[..., axis].min() < 0 < flow[..., axis].max():
            ax.contour(across, up, flow[..., axis], [0.0], colors=colour)
            ax.plot(
                [],
                [],
                color=colour,
                label=style.literal(f"drift of {field.variables[axis].name} = 0"),
            )
    _mark_roots(field, ax)
    _label_plane(field, ax, "phase portrait")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", loc="upper right")


def _drift_error_map(field: CoarseField, ax: Axes) -> None:
    across, up, drift = _plane(field, "drift")
    shares = drift.half_width / np.sqrt(np.nanmean(drift.value**2 + drift.stderr**2, axis=(0, 1)))
    image = ax.pcolormesh(across, up, 100 * shares.max(axis=-1), cmap="Oranges", vmin=0)
    ax.figure.colorbar(image, ax=ax, label="half-width, % of the typical drift")
    sites = field.region.sites[:: len(field.region.sites) // DRAWN_SITES + 1]
    ax.plot(*sites.T, ".", color="black", markersize=1, alpha=0.5)
    _label_plane(field, ax, f"95% band, and the {_sites_name(field)}")


def _diffusion_map(field: CoarseField, ax: Axes, axis: int) -> None:
    across, up, diffusion = _plane(field, "diffusion")
    entry = diffusion[..., axis, axis]
    ax.figure.colorbar(
        ax.pcolormesh(across, up, entry.value, cmap="Blues", vmin=0, vmax=np.nanmax(entry.high)),
        ax=ax,
    )
    width = f"typically within {np.nanmedian(entry.half_width):.2g}"
    _label_plane(field, ax, f"diffusion of {field.variables[axis].name}, {width}")
