"""``fit_periodic_fou_bursts``: the fit to short bursts, by end points against starts.

Noise with memory is correlated with the path so far, so regressing within a burst gives nonsense.
A start that was chosen is free of it, and after a time tau, for any H,

    E X = exp(-alpha tau) start + the forcing's push,    Var X = sigma^2 tau^2H step_variance.
"""

from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import exprel, stdtr

from eqfree.coarse.forcing_region import Region, spanning
from eqfree.coarse.periodic_fou import PeriodicFOUFit
from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.basis import Coefficients, standard_error
from eqfree.core.bursts import Bursts
from eqfree.core.errors import InputError
from eqfree.core.estimate import Estimate
from eqfree.core.uncertainty import student_quantile
from eqfree.estimators.drift.ensembles import as_ensembles
from eqfree.estimators.drift.regression import solve_rows
from eqfree.estimators.periodic_fou.record import choose_forcing
from eqfree.kernels.forcing import Forcing, PeriodicFunctions
from eqfree.kernels.fractional import as_hurst, step_variance

# End points are taken at this many times of a burst spaced evenly, for the drift, and as many
# spaced geometrically, for H.
END_POINTS = 6
# alpha times the longest burst is sought in this range, in steps even in its asinh.
DECAYS = np.sinh(np.linspace(-4, 7, 45))
# Beyond this many standard errors, the start's effect is resolved and its interval is normal.
RESOLVED = 5.0
MISFIT_CHANCE = 1e-6
# H is estimated if the longest time from a start is at least this multiple of the shortest.
DURATION_RATIO = 1.5
DIFFERENCE = 1e-5


@attrs.frozen(eq=False)
class _Rows:
    """One row for each end point. A cell holds the rows of one ensemble and one time."""

    start: FloatArray
    end: FloatArray
    cell: IntArray
    cluster: IntArray
    origins: FloatArray
    durations: FloatArray
    forcing: Forcing

    @property
    def duration(self) -> FloatArray:
        return self.durations[self.cell]

    def pushes(self, alpha: float) -> FloatArray:
        """Return the (cells, p) regressors of mu."""
        out = np.empty((self.origins.size, self.forcing.size))
        for duration in np.unique(self.durations):
            same = self.durations == duration
            out[same] = self.forcing.step(self.origins[same], alpha, duration)
        return out


def fit_periodic_fou_bursts(
    bursts: Bursts | Sequence[Bursts],
    *,
    period: float,
    harmonics: int = 1,
    basis: PeriodicFunctions | None = None,
    hurst: float | None = None,
) -> PeriodicFOUFit:
    """Fit dX = (mu . basis(t) - alpha X) dt + sigma dB^H to bursts from chosen starts.

    Parameters
    ----------
    bursts
        One ensemble, or a list of them that begin at different phases. The starts must be well
        spread, and chosen without regard to the noise: points cut from one long run will not do.
    period, harmonics, basis, hurst
        As for ``fit_periodic_fou``. H can be estimated if bursts are recorded at several times.
    """
    forcing = choose_forcing(period, harmonics, basis)
    parts, clusters = as_ensembles(bursts)
    rows = _end_points(parts, clusters, forcing)
    drift, residuals = _fit_drift(rows)
    values, quantile = drift.values[:, 0], float(student_quantile(drift.freedom))
    region = Region.normal(values, drift.covariance, quantile)
    sigma, exponent = _fit_noise(rows, residuals, drift, None if hurst is None else as_hurst(hurst))
    count = sum(map(len, parts))
    sizes = np.sqrt(np.bincount(rows.cell, residuals**2) / np.bincount(rows.cell))
    return PeriodicFOUFit(
        alpha=region.alpha(values[-1]),
        mu=region.weights(values[:-1]),
        sigma=sigma,
        hurst=exponent,
        period=forcing.period,
        dt=float(rows.durations.min()),
        t0=float(rows.origins.min()),
        method="end points",
        fourier=basis is None,
        rows=count,
        rows_given=count,
        variables=parts[0].variables,
        provenance=parts[0].provenance,
        forcing=forcing,
        region=region,
        times=(rows.origins + rows.durations)[rows.cell],
        values=rows.end,
        residuals=residuals / np.where(sizes > 0, sizes, 1.0)[rows.cell],
        starts=rows.start,
    )


def _end_points(parts: list[Bursts], clusters: list[IntArray], forcing: Forcing) -> _Rows:
    cells: list[tuple[ArrayLike, ...]] = []
    for part, labels in zip(parts, clusters, strict=True):
        paths = part.paths[:, :, 0]
        if np.abs(paths[:, 0] - part.starts[:, 0]).max() > 1e-3 * np.ptp(paths):
            raise InputError(
                "The bursts do not begin at their starts. A first value that is drawn with the "
                "noise, as a stationary one is, biases the fit. Run bursts from chosen starts."
            )
        last = part.times.size - 1
        picks = [np.linspace(last, 1, END_POINTS), np.geomspace(last, 1, END_POINTS)]
        for index in np.unique(np.rint(picks).astype(int)):
            span = part.times[0], part.times[index] - part.times[0]
            cells.append(
                (paths[:, 0], paths[:, index], np.full(len(part), len(cells)), labels, *span)
            )
    start, end, cell, cluster, origins, durations = map(np.hstack, zip(*cells, strict=True))
    if not np.ptp(start):
        raise InputError(f"All bursts start at {start[0]:g}. Spread the starts to measure alpha.")
    return _Rows(start, end, cell, cluster, origins, durations, forcing)


def _fit_drift(rows: _Rows) -> tuple[Coefficients, FloatArray]:
    """Return (mu, alpha) with errors across clusters, and the residuals."""
    longest = rows.durations.max()
    counts = np.bincount(rows.cell)
    starts, ends = (np.bincount(rows.cell, x) / counts for x in (rows.start, rows.end))
    start, end = rows.start - starts[rows.cell], rows.end - ends[rows.cell]

    def fit(alpha: float, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        decay, pushes = np.exp(-alpha * rows.durations), rows.pushes(alpha)
        sizes = np.sqrt(counts * weights)
        norms = np.linalg.norm(pushes, axis=0) + np.finfo(float).tiny
        means = ends - decay * starts
        mu = np.linalg.lstsq(pushes / norms * sizes[:, None], means * sizes, 1e-9)[0] / norms
        return mu, end - decay[rows.cell] * start + (means - pushes @ mu)[rows.cell]

    def squares(decay: float, weights: FloatArray) -> float:
        return float(weights[rows.cell] @ fit(decay / longest, weights)[1] ** 2)

    alpha = 0.0
    for _ in range(2):
        # Any weights are valid. These are the inverse variances at H = 1/2.
        weights = 1 / (rows.durations * exprel(-2 * alpha * rows.durations))
        best = np.clip(np.argmin([squares(x, weights) for x in DECAYS]), 1, DECAYS.size - 2)
        bounds = DECAYS[[best - 1, best + 1]]
        alpha = minimize_scalar(squares, bounds=bounds, args=(weights,)).x / longest
    _check_phases(rows.pushes(alpha))
    for _ in range(3):
        mu, residuals = fit(alpha, weights)
        change = DIFFERENCE / longest
        bend = (rows.pushes(alpha + change) - rows.pushes(alpha - change)) @ mu / (2 * change)
        slope = bend[rows.cell] - rows.duration * np.exp(-alpha * rows.duration) * rows.start
        regressors = np.column_stack([rows.pushes(alpha)[rows.cell], slope])
        step = _regress(regressors, residuals, weights[rows.cell], rows)
        if standard_error(step.deviations)[-1, 0] * RESOLVED > max(abs(alpha), 1 / longest):
            raise InputError(
                "The bursts do not resolve alpha: the end points depend too little on the starts. "
                "Spread the starts further, record within one relaxation time, or run more bursts."
            )
        values = np.append(mu, alpha) + step.values[:, 0]
        alpha = values[-1]
    _check_fit(rows, regressors, residuals, weights[rows.cell])
    return attrs.evolve(step, values=values[:, None]), residuals


def _regress(
    regressors: FloatArray, response: FloatArray, weights: FloatArray, rows: _Rows
) -> Coefficients:
    """Run weighted least squares in an orthonormal frame, so that no unit or offset matters."""
    roots = np.sqrt(weights)[:, None]
    axes, triangle = np.linalg.qr(regressors * roots)
    found = solve_rows(axes, axes, response[:, None] * roots, rows.cluster)
    values, deviations = (np.linalg.solve(triangle, x) for x in (found.values, found.deviations))
    return Coefficients(values, deviations, found.freedom)


def _check_phases(pushes: FloatArray) -> None:
    unit = pushes / (np.linalg.norm(pushes, axis=0) + np.finfo(float).tiny)
    if np.linalg.matrix_rank(unit, tol=1e-6) < pushes.shape[1]:
        raise InputError(
            f"The {pushes.shape[1]} basis functions are dependent at the phases that the bursts "
            "cover. Start bursts at more phases of the period, or use fewer functions."
        )


def _check_fit(
    rows: _Rows, regressors: FloatArray, residuals: FloatArray, weights: FloatArray
) -> None:
    """Refuse bursts whose mean needs a term that the model lacks."""
    start = (rows.start - rows.start.mean()) / rows.start.std()
    middle = 2 * np.pi * (rows.origins + rows.durations / 2)[rows.cell] / rows.forcing.period
    curved, lacking = "the drift is not linear in x", "the forcing has a part that the basis lacks"
    terms = [(curved, start**power * rows.duration) for power in (2, 3)]
    terms += [("the mean does not relax at one rate", start * rows.duration**2)]
    terms += [
        (lacking, np.cos(order * middle + turn) * rows.duration)
        for order in range(min(len(rows.forcing.cosines), 8) + 3)
        for turn in (0, np.pi / 2)[: order + 1]
    ]
    roots = np.sqrt(weights)
    axes = np.linalg.qr(regressors * roots[:, None])[0]
    for reason, term in terms:
        rest = term * roots - axes @ ((term * roots) @ axes)
        if np.linalg.norm(rest) < 1e-6 * np.linalg.norm(rows.duration * roots):
            continue
        scores = np.bincount(rows.cluster, rest * roots * residuals)
        # With common noise a score can be exact, and rounding must not pass for a misfit.
        floor = 1e-7 * np.ptp(rows.end) * np.abs(rest * roots).sum()
        ratio = abs(scores.sum()) / (scores.std(ddof=1) * np.sqrt(scores.size) + floor)
        if 2 * stdtr(scores.size - 1, -ratio) < MISFIT_CHANCE:
            raise InputError(
                f"The bursts do not follow a periodic fractional OU process: {reason}. Check "
                "period and harmonics, or use fit_linear_drift."
            )


def _fit_noise(
    rows: _Rows, residuals: FloatArray, drift: Coefficients, hurst: float | None
) -> tuple[Estimate | None, Estimate | None]:
    """Match the squared residuals to the variance at each duration."""
    unit = np.exp(np.log(rows.duration).mean())
    if hurst is None and rows.durations.max() < DURATION_RATIO * rows.durations.min():
        return None, None
    if np.ptp(residuals) < 1e-9 * np.ptp(rows.end):
        return None, None
    squares = residuals**2 / (1 - len(drift.values) / (rows.cluster.max() + 1))
    alpha = drift.values[-1, 0]

    def log_shape(exponent: float, rate: float = alpha) -> FloatArray:
        variance = step_variance(exponent, rate * rows.durations)
        return (np.log(variance) + 2 * exponent * np.log(rows.durations / unit))[rows.cell]

    def deviance(exponent: float) -> float:
        shape = log_shape(exponent)
        return shape.mean() + np.log(np.mean(squares * np.exp(-shape)))

    exponent = hurst or minimize_scalar(deviance, bounds=(1e-3, 1 - 1e-3)).x
    shape = log_shape(exponent)
    ratios = squares * np.exp(-shape)
    slopes = [np.ones(shape.size), (log_shape(exponent + DIFFERENCE) - shape) / DIFFERENCE]
    regressors, ones = np.column_stack(slopes[: 2 if hurst is None else 1]), slopes[0]
    step = _regress(regressors, ratios / ratios.mean() - 1, ones, rows)
    # An error in alpha shifts the model's variance, and with it this fit.
    shifted = log_shape(exponent, alpha + standard_error(drift.deviations)[-1, 0]) - shape
    deviations = np.vstack([step.deviations[..., 0], np.linalg.lstsq(regressors, shifted)[0]])
    # Squared normals have kurtosis 15, which leaves their spread a seventh of its freedom.
    quantile = float(student_quantile(step.freedom / 7))
    sigma = np.sqrt(ratios.mean()) * unit**-exponent
    reach = quantile * standard_error(deviations @ [0.5, -np.log(unit)][: regressors.shape[1]])
    scale = spanning(sigma, sigma * np.exp(-reach), sigma * np.exp(reach))
    if hurst is not None:
        return scale, Estimate.symmetric(hurst, 0.0)
    error = standard_error(deviations[:, 1])
    if abs(step.values[1, 0]) > RESOLVED * error + 1e-3:
        raise InputError(
            "The bursts do not follow a periodic fractional OU process: their variance does not "
            "grow with time as any H in (0, 1) allows."
        )
    return scale, spanning(
        exponent, *np.clip(exponent + quantile * error * np.array([-1, 1]), 0, 1)
    )
