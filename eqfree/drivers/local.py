"""The coarse equation at one point, from bursts that are chosen for it."""

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.basis import Coefficients
from eqfree.core.errors import ConvergenceError, ScaleError
from eqfree.core.estimate import Estimate
from eqfree.core.inputs import as_floats
from eqfree.core.results.local_fit import LocalFit, Resolved, Unresolved
from eqfree.drivers.campaign import (
    BIAS_SHARE,
    LOGGER,
    STOPPING_WIDENING,
    Callback,
    Campaign,
    checked_start,
    checked_tolerance,
    new_survey,
    reporting,
    wants_stop,
)
from eqfree.drivers.pilot import depends_on_time, scan_time_scales
from eqfree.drivers.survey import Survey
from eqfree.drivers.survey_diffusion import diffusion_at, lag_curve
from eqfree.drivers.tuning import Tuner
from eqfree.estimators.least_squares import LeastSquares
from eqfree.estimators.protocol import Estimator
from eqfree.estimators.surface import Surface, basis_ladder, separation_bias
from eqfree.estimators.transient import Velocities
from eqfree.micro.model import MicroModel
from eqfree.sampling.sampler import Sampler

# A forced model's drift is a straight line in time over a burst, and a parabola as a check.
TREND = 1
# However loose tol is, the diffusion gets this many bursts, for an error near 10%.
FEWEST_BURSTS = 300
MOST_ROUNDS = 10_000


@attrs.define(eq=False, slots=False)
class ForcedSurvey(Survey):
    """For a model that depends on time: the drift is carried back to the time of the lift."""

    def fit_with(self, powers: IntArray, healing: int) -> Surface:
        surface = super().fit_with(powers, healing)
        richer = len(powers) > len(basis_ladder(self.dimension)[self.level])
        velocities = Velocities.of(surface.residuals(self.pool.bursts.window(healing)))
        trend = velocities.trend_at_start(TREND + richer, healing)
        fitted = surface.coefficients
        constant = np.eye(len(powers))[0][:, None]
        deviations = trend.deviations[:, None] * constant
        if deviations.shape == fitted.deviations.shape and np.isfinite(fitted.freedom):
            deviations = deviations + fitted.deviations  # both are sums over the same blocks
        else:
            deviations = np.concatenate([deviations, fitted.deviations])
        values = fitted.values + trend.value * constant
        return Surface(surface.basis, Coefficients(values, deviations, fitted.freedom))


@attrs.define(eq=False, slots=False)
class ForcedTuner(Tuner):
    """The forcing's own time scale is unknown, so a poor fit calls for shorter bursts first."""

    trend: int = TREND + 1

    def enrich(self) -> bool:
        return self.shorten() or super().enrich()


def estimate_local(
    sampler: Sampler | MicroModel,
    x: ArrayLike,
    *,
    tol: ArrayLike | None = None,
    t: float = 0.0,
    estimator: Estimator = LeastSquares(),
    callback: Callback | None = None,
    burst: float | None = None,
) -> LocalFit:
    """Measure the drift, diffusion and Jacobian at ``x`` and time ``t``.

    As ``fit_local``, but the starts, the burst length and the number of bursts are chosen here.

    Parameters
    ----------
    tol
        The wanted half-width of the drift's 95% interval. With None, the budget is spent.
    estimator, callback, burst
        As for ``find_root``.
    """
    sampler, point = checked_start(sampler, x, "x")
    tolerance = checked_tolerance(sampler, tol, point.size)
    survey = new_survey(sampler, point, estimator, as_floats(t, "t").item(), burst)
    campaign = Campaign(Tuner(survey, np.zeros(point.size)), tolerance)
    state = _Progress(campaign, Estimate.unknown(point.shape))
    with reporting(sampler, "estimate_local", state.summary):
        forced = depends_on_time(survey)
        scan_time_scales(survey, campaign.tuner.floor, fixed=burst is not None, shortest=forced)
        if forced or depends_on_time(survey):
            survey = ForcedSurvey(**attrs.asdict(survey, recurse=False))
            campaign.tuner = ForcedTuner(survey, campaign.tuner.floor, longest=survey.clock.length)
        campaign.tuner.fixed, campaign.tuner.accepts_memory = burst is not None, True
        for _ in range(MOST_ROUNDS):
            done = state.advance()
            LOGGER.info("drift = %s; %s; %s", state.drift, survey.scales, campaign.cost)
            if wants_stop(callback, state.summary) or done:
                return state.summary(done)
        raise ConvergenceError(f"The drift had not reached tol after {MOST_ROUNDS} batches.")


@attrs.define(eq=False)
class _Progress:
    campaign: Campaign
    drift: Estimate
    surface: Surface | None = None

    def advance(self) -> bool:
        """Run and fit one batch; say whether the answer is final."""
        campaign, tuner, survey = self.campaign, self.campaign.tuner, self.campaign.survey
        x, identity = survey.centre, np.eye(survey.dimension)
        surface = campaign.next_fit()
        drift = surface.drift(x)
        size: FloatArray = np.abs(drift.value) + survey.radius / survey.clock.length
        goal = campaign.goal(2 * drift.noise, size)
        surface = self.surface = tuner.heal(surface, identity, BIAS_SHARE * goal, drift.noise / 2)
        noisy = surface.drift(x).estimate(STOPPING_WIDENING)
        self.drift, done = campaign.advance(surface, x, identity, noisy, size)
        few = tuner.diffusion is None or tuner.diffusion.any()
        if done and few and survey.count < FEWEST_BURSTS and campaign.affordable > FEWEST_BURSTS:
            campaign.plan(FEWEST_BURSTS + 10 - survey.count, survey.group_share())
            done = False
        if not done:
            tuner.travel_to(x, surface)
        return done

    def summary(self, converged: bool = False) -> LocalFit:
        campaign, survey, surface = self.campaign, self.campaign.survey, self.surface
        x, scales, curve = survey.centre, survey.scales, None
        diffusion: Resolved = Estimate.unknown((x.size, x.size))
        jacobian = diffusion
        if surface and survey.pool.batches:
            biases = campaign.biases(surface, lambda fit: fit.jacobian(x)) if campaign.fits else []
            blur = separation_bias(surface.slope(x), scales.healing, survey.clock.step)
            jacobian = surface.jacobian(x).with_bias(*biases, blur).estimate()
            try:
                curve = lag_curve(survey, surface)
                diffusion = diffusion_at(survey, surface, x)
            except ScaleError as error:
                if converged and not campaign.tuner.hurst:
                    raise
                diffusion = Unresolved(str(error))
        return LocalFit(
            x=x,
            drift=self.drift,
            diffusion=diffusion,
            jacobian=jacobian,
            scales=scales,
            variables=survey.sampler.variables(x.size),
            curve=curve,
            converged=converged,
            cost=campaign.cost,
            provenance=survey.sampler.provenance,
        )
