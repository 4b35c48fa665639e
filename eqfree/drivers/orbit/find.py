"""Finding the coarse orbit of a periodically forced model."""

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import InputError
from eqfree.core.estimate import Estimate
from eqfree.core.inputs import as_positive
from eqfree.core.results.orbit import Orbit
from eqfree.core.spectrum import is_stable, perturbed_eigenvalues, scatter_estimate
from eqfree.core.uncertainty import Uncertain, widened
from eqfree.drivers.common.arguments import checked_start, checked_tolerance
from eqfree.drivers.common.clock import Clock
from eqfree.drivers.common.reporting import Callback, reporting
from eqfree.drivers.orbit.period_map import PeriodSurvey, PeriodTuner
from eqfree.drivers.root.search import Search
from eqfree.drivers.survey.autonomy import changes_with_start
from eqfree.drivers.survey.campaign import STOPPING_WIDENING, Campaign, new_survey
from eqfree.drivers.survey.frozen_noise import refuse_frozen_noise
from eqfree.drivers.survey.pilot import FIRST_BURSTS
from eqfree.drivers.survey.survey import Survey
from eqfree.drivers.survey.zeros import inverse, transformed
from eqfree.estimators.drift.surface import Surface
from eqfree.estimators.least_squares import LeastSquares
from eqfree.estimators.protocol import Estimator
from eqfree.micro.model import MicroModel
from eqfree.sampling.sampler import Sampler

MOST_ROWS = 32


@attrs.frozen
class _PeriodClock(Clock):
    """Whole steps of the model, as evenly spread over the period as they can be."""

    def times(self, refinement: int = 1) -> FloatArray:
        times = super().times()
        return np.round(times / self.dt) * self.dt if self.dt else times


def find_orbit(
    sampler: Sampler | MicroModel,
    x0: ArrayLike,
    *,
    period: float,
    tol: ArrayLike | None = None,
    estimator: Estimator = LeastSquares(),
    callback: Callback | None = None,
) -> Orbit:
    """Find the start at t = 0 whose mean state after one period is that start again.

    This is ``find_root``'s search on the mean period map. For a linear model the answer is the
    periodic mean. For a nonlinear one it is not, since every burst starts from a single point.

    Parameters
    ----------
    x0
        A guess at the state at t = 0.
    period
        Of the forcing; a whole number of the model's steps.
    tol, callback
        As for ``find_root``.
    estimator
        Its ``drift`` regresses the end points on the starts.

    Raises
    ------
    ConvergenceError, SimulationError, BudgetExceeded
        With the partial Orbit as ``.result``.
    """
    sampler, start = checked_start(sampler, x0, "x0")
    tolerance = checked_tolerance(sampler, tol, start.size)
    period = as_positive(period, "period")
    plain = new_survey(sampler, start, estimator, 0.0, None)
    dt = plain.clock.dt
    if dt and abs(period / dt - max(round(period / dt), 1)) > 1e-6:
        raise InputError(
            f"The period, {period:g}, is {period / dt:.6g} of the model's steps of dt = {dt:g}. "
            "Choose dt so that it is a whole number of them."
        )
    rows = min(round(period / dt), MOST_ROWS) if dt else MOST_ROWS
    clock = _PeriodClock(0.0, period / rows, rows, dt)
    survey = PeriodSurvey(sampler, plain.estimator, clock, start, plain.radius, healing=0)
    tuner = PeriodTuner(survey, np.zeros(start.size) if tolerance is None else tolerance / 10)
    search = Search(Campaign(tuner, tolerance), start)
    with reporting(sampler, "find_orbit", lambda: _summary(search, converged=False)):
        central = sampler.sample(start, clock.times(), FIRST_BURSTS)
        survey.move(start, tuner.radius_from(central))
        if changes_with_start(
            survey, [period, 7 * period], 0.02 * np.ptp(central.paths, axis=(0, 1))
        ):
            raise InputError(
                f"{type(sampler.model).__name__} does not repeat after {period:g} time units: the "
                "same noise gives another path one period later. Give the period of its forcing."
            )
        refuse_frozen_noise(survey, central.paths)
        survey.try_cancelling()
        return _summary(search, search.run(callback, lambda: _summary(search, converged=False)))


def _summary(search: Search, converged: bool) -> Orbit:
    survey, surface, x = search.campaign.survey, search.surface, search.position()
    times = survey.clock.times()
    multipliers, path = Estimate.unknown(x.shape), Estimate.unknown((times.size, *x.shape))
    if surface and search.answer:
        jacobian = search.jacobian(surface, x.value, converged)
        matrix = np.eye(survey.dimension) + jacobian.value * survey.clock.length
        spectra = perturbed_eigenvalues(matrix, jacobian.all_deviations() * survey.clock.length)
        moduli, draws = (np.sort(np.abs(part))[..., ::-1] for part in spectra)
        # On common noise a linear map is exact but for rounding, which has no scatter to show.
        rounding = 1e3 * (np.spacing(np.abs(x.value) + survey.radius) / survey.radius).max()
        multipliers = scatter_estimate(moduli, draws, STOPPING_WIDENING * jacobian.quantile().max())
        multipliers = widened(multipliers, max(rounding, 1e-6, _unseen_slope(survey)))
        path = _mean_path(survey, surface, x) if converged else path
    return Orbit(
        x=x,
        multipliers=multipliers,
        stable=is_stable(Estimate.symmetric(multipliers.value - 1, multipliers.half_width, 1.0)),
        period=survey.clock.length,
        times=times,
        path=path,
        variables=survey.sampler.variables(survey.dimension),
        converged=converged,
        cost=search.campaign.cost,
        history=tuple(search.history),
        provenance=survey.sampler.provenance,
    )


def _unseen_slope(survey: Survey) -> float:
    """Return the map's slope from a rare event, such as a change of basin, half a radius out."""
    if not survey.pool.batches:
        return 0.0
    moves = survey.unseen_noise(np.eye(survey.dimension)) * survey.clock.length
    return float((2 * moves / survey.radius).max())


def _mean_path(survey: Survey, surface: Surface, x: Estimate) -> Estimate:
    """Regress the state at each recorded time on the start, and follow it from the fixed point."""
    assert isinstance(survey, PeriodSurvey)
    length, identity = survey.clock.length, np.eye(survey.dimension)
    fits = [survey.fit_row(surface.basis.powers, row) for row in range(survey.clock.rows + 1)]
    miss = transformed(fits[-1].drift(x.value), inverse(fits[-1].slope(x.value), survey.radius))
    rows = []
    for fit in fits:
        moved, carried = fit.drift(x.value), identity + length * fit.slope(x.value)
        # The fixed point's own error comes from the same bursts, and is carried along the path.
        value = x.value + length * moved.value - carried @ miss.value
        deviations = length * moved.deviations - miss.deviations @ carried.T
        bias = np.abs(carried) @ np.sqrt(np.maximum(x.stderr**2 - miss.noise**2, 0.0))
        rows.append(Uncertain(value, deviations, moved.freedom, bias).estimate(STOPPING_WIDENING))
    return Estimate(*np.array([attrs.astuple(row) for row in rows]).swapaxes(0, 1))
