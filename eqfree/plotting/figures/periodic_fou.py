"""A periodic fractional OU fit: the data, the mean, and the residuals."""

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from eqfree.coarse.periodic_fou import PeriodicFOUFit
from eqfree.core.arrays import FloatArray
from eqfree.core.estimate import NORMAL_QUANTILE
from eqfree.estimators.periodic_fou.residuals import LAGS, autocorrelation
from eqfree.plotting import style
from eqfree.plotting.dispatch import Panel, panels_of

MOST_POINTS = 4000
# The first panel shows at most this many periods, so that each can be made out.
MOST_PERIODS = 20


@panels_of(PeriodicFOUFit)
def layout(fit: PeriodicFOUFit) -> list[Panel]:
    if fit.starts is not None:
        return [_cycle, _residuals_by_start, _residuals_by_phase, _quantiles]
    return [_series, _cycle, _residuals_by_time, _residuals_by_phase, _correlation, _quantiles]


def _dots(ax: Axes, x: FloatArray, y: FloatArray, name: str = "") -> None:
    # A stride could keep a single phase of the period. Steps of the golden ratio cannot.
    rows = np.unique((np.arange(MOST_POINTS) * (5**0.5 - 1) / 2 % 1 * x.size).astype(int))
    ax.plot(x[rows], y[rows], ".", color=style.DATA, markersize=3, alpha=0.4, label=name)


def _phases(fit: PeriodicFOUFit) -> FloatArray:
    return (fit.times / fit.period + 1e-9) % 1 * fit.period


def _mean(fit: PeriodicFOUFit, ax: Axes, times: FloatArray, shift: float = 0.0) -> None:
    if fit.alpha.covers(0.0):
        ax.text(0.03, 0.93, "no mean: alpha may be zero", transform=ax.transAxes)
    else:
        name = "mean" if fit.alpha.low > 0 else "periodic solution"
        style.band(ax, times, fit.mean(times + shift), f"{name}, 95% band")
        ax.legend(loc="upper right")


def _series(fit: PeriodicFOUFit, ax: Axes) -> None:
    explosive = fit.alpha.high < 0
    whole = explosive or fit.trend is not None or fit.alpha.covers(0.0)
    shown = whole | (fit.times <= fit.t0 + max(MOST_PERIODS * fit.period, 200 * fit.dt))
    ax.plot(fit.times[shown], fit.values[shown], color=style.DATA, linewidth=0.5, label="data")
    _mean(fit, ax, np.linspace(fit.t0, fit.times[shown][-1], 1000))
    if explosive:
        early = np.nanmax(np.abs(fit.values[:10])) or 1.0
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(early)), linscale=2)
    title = "Record" if shown.all() else "Start of the record"
    style.label(ax, "time", fit.variables[0].label, title)


def _cycle(fit: PeriodicFOUFit, ax: Axes) -> None:
    if fit.starts is None and fit.trend is None and fit.alpha.low > 0:
        _dots(ax, _phases(fit), fit.values, "data")
    first = fit.period * np.floor(fit.t0 / fit.period)
    _mean(fit, ax, np.linspace(0, fit.period, 200), first)
    title = "Periodic solution (repelling)" if fit.alpha.high < 0 else "Mean over a period"
    style.label(ax, "time within the period", fit.variables[0].label, title)


def _residuals(fit: PeriodicFOUFit, ax: Axes, x: FloatArray, name: str) -> None:
    _dots(ax, x, fit.residuals)
    for level in (-NORMAL_QUANTILE, NORMAL_QUANTILE):
        ax.axhline(level, color=style.FIT, linestyle="--", linewidth=1)
    style.label(ax, name, "standardised residual", f"Residuals by {name}")


def _residuals_by_time(fit: PeriodicFOUFit, ax: Axes) -> None:
    _residuals(fit, ax, fit.times, "time")


def _residuals_by_phase(fit: PeriodicFOUFit, ax: Axes) -> None:
    _residuals(fit, ax, _phases(fit), "time within the period")


def _residuals_by_start(fit: PeriodicFOUFit, ax: Axes) -> None:
    assert fit.starts is not None
    _residuals(fit, ax, fit.starts, "start")


def _correlation(fit: PeriodicFOUFit, ax: Axes) -> None:
    found = autocorrelation(np.nan_to_num(fit.residuals), min(LAGS, fit.rows // 4))
    reach = NORMAL_QUANTILE / np.sqrt(fit.rows)
    ax.axhspan(-reach, reach, color=style.FIT, alpha=0.25, linewidth=0)
    ax.bar(np.arange(1, found.size + 1), found, width=0.5, color=style.DATA)
    ax.locator_params(axis="x", integer=True)
    style.label(ax, "lag (steps)", "autocorrelation", "Residuals against white noise")


def _quantiles(fit: PeriodicFOUFit, ax: Axes) -> None:
    ordered = np.sort(fit.residuals[~np.isnan(fit.residuals)])
    normal = ndtri((np.arange(ordered.size) + 0.5) / ordered.size)
    ax.axline((0, 0), slope=1, color=style.FIT, linewidth=1)
    ax.plot(normal, ordered, color=style.DATA)
    style.label(ax, "normal quantile", "residual", "Residuals against a normal law")
