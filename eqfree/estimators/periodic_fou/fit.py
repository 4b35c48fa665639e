"""``fit_periodic_fou``: the fit to one recorded series."""

import contextlib
from collections.abc import Iterable
from typing import Literal, NamedTuple

import attrs
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, expit

from eqfree.coarse.forcing_region import Region, spanning
from eqfree.coarse.periodic_fou import PeriodicFOUFit
from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.core.estimate import NORMAL_QUANTILE, Estimate
from eqfree.core.inputs import as_count, as_number, as_positive, unknown_name
from eqfree.core.variables import Variable, as_variables
from eqfree.estimators.periodic_fou.design import DAMPINGS, Design
from eqfree.estimators.periodic_fou.least_squares import pathwise, skorokhod
from eqfree.estimators.periodic_fou.likelihood import Problem
from eqfree.estimators.periodic_fou.measurement import Shift
from eqfree.estimators.periodic_fou.profile import Peak, Widening, find_peak, profile
from eqfree.estimators.periodic_fou.record import (
    check_nyquist,
    choose_forcing,
    read_record,
    resolved_design,
    with_forcing,
)
from eqfree.estimators.periodic_fou.residuals import LARGE_CHANCE, PLAIN, SUSPECT, Residuals
from eqfree.estimators.periodic_fou.search import LARGEST_LOGIT, Scan, explore
from eqfree.kernels.forcing import Forcing, PeriodicFunctions
from eqfree.kernels.fractional import as_hurst

LEAST_SQUARES = {"skorokhod": skorokhod, "pathwise": pathwise}
# An interval for H that lies wholly above this says that the data are too smooth for any H < 1.
SMOOTHEST = 0.98


class _Found(NamedTuple):
    alpha: float
    weights: FloatArray
    region: Region
    sigma: Estimate
    hurst: Estimate


def fit_periodic_fou(
    values: ArrayLike,
    dt: float,
    *,
    period: float,
    harmonics: int = 1,
    t0: float = 0.0,
    hurst: float | None = None,
    sigma: float | None = None,
    basis: PeriodicFunctions | None = None,
    trend: bool = False,
    exact_values: bool = False,
    method: Literal["gls", "skorokhod", "pathwise"] = "gls",
    variables: Iterable[Variable | str] | Variable | str | None = None,
) -> PeriodicFOUFit:
    """Fit dX = (mu . basis(t) - alpha X) dt + sigma dB^H to a series, for either sign of alpha.

    The default is generalised least squares on the exact step, at the alpha and H of greatest
    likelihood. Intervals come from the profile likelihood over all its modes, so each carries the
    uncertainty of every other parameter. Data that plainly do not follow the model are refused.

    Parameters
    ----------
    values : (N,) array
        At the times ``t0 + dt * arange(N)``. Up to 64 may be NaN.
    period
        In the unit of ``dt``, of which it need not be a multiple.
    harmonics
        The basis is 1, sqrt2 cos(2 pi t / period), sqrt2 sin(2 pi t / period), and so on.
    hurst, sigma
        Known values. By default they are estimated.
    basis
        In place of ``harmonics``, any independent periodic functions of an array of times.
    trend
        Add ``trend * (t - t0)`` to the drift, where t0 is the time of the first value present.
    exact_values
        The values are known to hold no measurement noise, as in a simulation. By default the
        intervals also hold for any white noise on them that the data do not rule out.
    method
        "skorokhod" (for alpha > 0) and "pathwise" (for alpha < 0) are the unweighted
        least-squares estimators. They need ``hurst`` and ``sigma``, and no gaps.
    variables
        The name and unit of the values.
    """
    if method != "gls" and method not in LEAST_SQUARES:
        raise unknown_name("method", str(method), ["gls", *LEAST_SQUARES])
    dt, named = as_positive(dt, "dt"), as_variables(variables, 1)
    if named[0].period:
        raise InputError(f"{named[0].name} is an angle, which a linear drift cannot describe.")
    hurst = None if hurst is None else as_hurst(hurst)
    sigma = None if sigma is None else as_positive(sigma, "sigma")
    if basis is None:
        check_nyquist(as_count(harmonics, "harmonics", 0), as_positive(period, "period"), dt)
    forcing = choose_forcing(period, harmonics, basis)
    record, given = read_record(values, dt, as_number(t0, "t0"), forcing, bool(trend))
    if method != "gls" and (hurst is None or sigma is None or record.gaps.size):
        raise InputError(
            f"method={method!r} needs the true hurst and sigma, and no gaps. With estimates in "
            'their place its intervals would be too narrow: use "gls".'
        )
    problem = Problem(resolved_design(record), hurst, sigma)
    problem, scans, peak, residuals = _maximise(problem, basis is None and harmonics > 0)
    if sigma is not None:
        _check_sigma(sigma, peak.sigma, problem.count / residuals.excess_spread)
    if basis is not None and not problem.design.explosive:
        _check_basis(problem, peak)
    widening = residuals.check()
    found = _profiled(problem, scans, peak, widening)
    if method != "gls":
        found = _unweighted(problem.design, found, method)
    if not exact_values:
        spectrum = residuals.spectrum(widening.dynamics, hurst is not None)
        found = _stretched(found, spectrum.allowed_shifts(), dt)
    record = problem.design.record
    weights, asked, size = found.region.weights(found.weights), forcing.size, record.forcing.size
    used = record.values.copy()
    used[record.gaps] = np.nan
    return PeriodicFOUFit(
        alpha=found.region.alpha(found.alpha),
        mu=weights[:asked],
        sigma=found.sigma,
        hurst=found.hurst,
        trend=weights[size] if trend else None,
        overtones=weights[asked:size] if size > asked else None,
        period=forcing.period,
        dt=dt,
        t0=record.t0,
        method=method,
        fourier=basis is None,
        rows=used.size,
        rows_given=given,
        missing=record.gaps.size,
        variables=named,
        forcing=record.forcing,
        region=found.region,
        times=record.times,
        values=used,
        residuals=residuals.by_row(),
    )


def _maximise(problem: Problem, extend: bool) -> tuple[Problem, list[Scan], Peak, Residuals]:
    """Find the peak. With ``extend``, first add each harmonic that the residuals plainly hold."""
    while True:
        scans = explore(problem)
        peak = find_peak(scans)
        residuals = Residuals(problem.design, expit(peak.logit), peak.damping, peak.weights)
        needed = np.flatnonzero(residuals.harmonic_chances() < SUSPECT).max(initial=0)
        if not extend or needed < len(problem.design.record.forcing.cosines):
            return problem, scans, peak, residuals
        forcing = Forcing.fourier(problem.design.record.forcing.period, needed)
        problem = attrs.evolve(problem, design=with_forcing(problem.design, forcing))


def _check_basis(problem: Problem, peak: Peak) -> None:
    """Refuse a basis if adding a constant and the first harmonic plainly raises the likelihood.

    Residuals can miss these: H near 1 mimics a constant, and a wrong alpha shifts a phase.
    """
    design = wider = problem.design
    added = Forcing.fourier(design.record.forcing.period, 1)
    for column in range(added.size):
        # A function that the basis spans already, or that the rows cannot carry, is passed over.
        with contextlib.suppress(InputError):
            wider = with_forcing(design, wider.record.forcing.joined(added, column))
    if wider is design:
        return
    least = min(found.least for found in explore(attrs.evolve(problem, design=wider)))
    gain = peak.deviance - least + 2 * problem.count * np.log(design.scale / wider.scale)
    if chdtrc(wider.size - design.size, max(gain, 0)) < LARGE_CHANCE:
        raise InputError(
            "The data need a constant, or a part of harmonic 1, that the basis lacks. Add it to "
            "basis, or use harmonics."
        )


def _profiled(problem: Problem, scans: list[Scan], peak: Peak, widening: Widening) -> _Found:
    dt = problem.design.record.dt
    region, (rough, smooth), sigmas = profile(scans, peak, widening)
    if problem.hurst is None and rough > SMOOTHEST:
        raise InputError(
            "The data do not follow a periodic fractional OU process: they are smoother than any "
            "H in (0, 1) allows. They may have been averaged, or the system may have inertia."
        )
    dampings = dt * region.alphas / 0.99
    if dampings.min() < DAMPINGS.low or dampings.max() > DAMPINGS.high:
        hint = ", or give hurst if it is known" if problem.hurst is None else ""
        raise InputError(
            "The series is sampled too slowly, or is too short or rough, to bound alpha: the data "
            f"allow it to forget its state within one step of {dt:g}. Sample more often{hint}."
        )
    edge = expit(-LARGEST_LOGIT) * 1.001
    hurst = spanning(expit(peak.logit), rough * (rough > edge), max(smooth, smooth > 1 - edge))
    sigma = spanning(peak.sigma, *sigmas)
    if problem.hurst is not None:
        hurst = Estimate.symmetric(problem.hurst, 0.0)
    if problem.sigma is not None:
        sigma = Estimate.symmetric(problem.sigma, 0.0)
    return _Found(peak.damping / dt, peak.weights, region, sigma, hurst)


def _stretched(found: _Found, shifts: list[Shift], dt: float) -> _Found:
    """Stretch the intervals over the fits that measurement noise may have shifted to this one."""
    if not shifts:
        return found
    hursts, log_alphas, log_sizes, rooms = np.transpose(shifts)
    shares = rooms / NORMAL_QUANTILE

    def ends(estimate: Estimate) -> FloatArray:
        """Return the (2, shifts) parts of an interval that each shift leaves room for."""
        return estimate.value + shares * (
            np.array([[estimate.low], [estimate.high]]) - estimate.value
        )

    def spanned(estimate: Estimate, values: FloatArray) -> Estimate:
        wider = min(estimate.low, values.min()), max(estimate.high, values.max())
        return spanning(estimate.value, *wider) if estimate.stderr else estimate

    region = found.region
    hurst = spanned(found.hurst, np.clip(ends(found.hurst) + hursts, 0, 1))
    sigma = spanned(found.sigma, ends(found.sigma) * np.exp(log_sizes) * dt**-hursts)
    alphas = ends(region.alpha(found.alpha))[1] * np.exp(log_alphas)
    if alphas.max() > region.alphas.max() and log_alphas.any():
        # The periodic mean is the same in all of them, and the weights are linear in alpha.
        offsets = region.alphas - region.alphas.mean()
        slope = offsets @ region.centres / (offsets @ offsets)
        centres = found.weights + np.outer(alphas - found.alpha, slope)
        widest = region.axes[np.square(region.axes).sum(axis=(1, 2)).argmax()]
        axes = (shares * np.exp(log_alphas))[:, None, None] * widest
        region = Region(
            *map(np.concatenate, zip(attrs.astuple(region), (alphas, centres, axes), strict=True))
        )
    return found._replace(region=region, sigma=sigma, hurst=hurst)


def _check_sigma(given: float, fitted: float, freedom: float) -> None:
    ratio = (fitted / given) ** 2
    if chdtrc(1, freedom * (ratio - 1 - np.log(ratio))) < PLAIN:
        raise InputError(
            f"sigma = {given:g} does not suit these data, whose residuals give {fitted:.3g}. "
            "Check its unit, or leave it to be estimated."
        )


def _unweighted(design: Design, found: _Found, method: str) -> _Found:
    known = float(found.sigma.value), float(found.hurst.value)
    values, covariance = LEAST_SQUARES[method](design, *known)
    units = np.append(np.full(design.size, design.scale), 1 / design.record.dt)
    values *= units
    region = Region.normal(values, covariance * np.outer(units, units), NORMAL_QUANTILE)
    return found._replace(alpha=values[-1], weights=values[:-1], region=region)
