"""The coarse equation at one point, from bursts that are chosen for it."""

import attrs
import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import ConvergenceError, ScaleError
from eqfree.core.estimate import Estimate
from eqfree.core.inputs import as_floats
from eqfree.core.results.local_fit import LocalFit, Resolved, Unresolved
from eqfree.drivers.common.arguments import checked_start, checked_tolerance
from eqfree.drivers.common.reporting import LOGGER, Callback, reporting, wants_stop
from eqfree.drivers.survey.autonomy import depends_on_time
from eqfree.drivers.survey.campaign import BIAS_SHARE, STOPPING_WIDENING, Campaign, new_survey
from eqfree.drivers.survey.diffusion import diffusion_at, lag_curve
from eqfree.drivers.survey.forced import ForcedSurvey, ForcedTuner
from eqfree.drivers.survey.pilot import scan_time_scales
from eqfree.drivers.survey.relifting import refuse_slow_hidden
from eqfree.drivers.survey.tuning import Tuner
from eqfree.estimators.drift.surface import Surface, separation_bias
from eqfree.estimators.least_squares import LeastSquares
from eqfree.estimators.protocol import Estimator
from eqfree.micro.model import MicroModel
from eqfree.sampling.sampler import Sampler

# However loose tol is, the diffusion gets this many bursts, for an error near 10%.
FEWEST_BURSTS = 300
MOST_ROUNDS = 10_000
# The fast time over the slow one, curvature included, past which the drift at a point is undefined.
WEAKEST_SEPARATION = 0.3
# From this many bursts on, the tuner has had its chance to explain a slow transient by curvature.
MANY_BURSTS = 4000
# With noise cancelled this well, a slow hidden variable shows within the bursts themselves.
REVEALING_GAIN = 25.0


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
        floor, fixed = campaign.tuner.floor, burst is not None
        scan_time_scales(survey, floor, fixed=fixed, shortest=forced, cancel=True)
        if forced or depends_on_time(survey):
            survey = ForcedSurvey(**attrs.asdict(survey, recurse=False))
            campaign.tuner = ForcedTuner(survey, floor, trend=2, longest=survey.clock.length)
        campaign.tuner.fixed, campaign.tuner.accepts_memory = fixed, True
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
    forcing_bias: FloatArray | float = 0.0
    followed: float = 0.0
    is_probed: bool = False

    def advance(self) -> bool:
        """Run and fit one batch; say whether the answer is final."""
        campaign, tuner, survey = self.campaign, self.campaign.tuner, self.campaign.survey
        x, identity = survey.centre, np.eye(survey.dimension)
        surface = campaign.next_fit()
        drift = surface.drift(x)
        size: FloatArray = np.abs(drift.value) + survey.radius / survey.clock.length
        goal = campaign.goal(2 * drift.noise, size)
        if isinstance(tuner, ForcedTuner) and self.followed != survey.clock.length:
            self.forcing_bias = tuner.follow_forcing(goal)
            self.followed = survey.clock.length
            return False
        surface = self.surface = tuner.heal(surface, identity, BIAS_SHARE * goal, drift.noise / 2)
        noisy = surface.drift(x).with_bias(self.forcing_bias).estimate(STOPPING_WIDENING)
        self.drift, done = campaign.advance(surface, x, identity, noisy, size)
        few = tuner.diffusion is None or tuner.diffusion.any()
        if done and few and survey.count < FEWEST_BURSTS and campaign.affordable > FEWEST_BURSTS:
            campaign.plan(FEWEST_BURSTS + 10 - survey.count, survey.group_share())
            done = False
        is_late = done or campaign.affordable < survey.count
        if survey.count and (is_late or survey.count > MANY_BURSTS):
            self.require_separation(surface)
        if survey.count and is_late and not self.is_probed:
            self.probe_for_slow_variable(surface, goal)
        if not done:
            tuner.travel_to(x, surface)
        return done

    def require_separation(self, surface: Surface) -> None:
        """Count curvature as a slow rate too, since the slope at x may happen to be zero."""
        tuner = self.campaign.tuner
        activity = tuner.activity(surface)
        if tuner.fast_time * activity.least > WEAKEST_SEPARATION * tuner.survey.clock.length:
            raise tuner.unsettled(activity)

    def probe_for_slow_variable(self, surface: Surface, goal: FloatArray) -> None:
        tuner, survey = self.campaign.tuner, self.campaign.survey
        self.is_probed = True
        is_noisy = tuner.diffusion is None or tuner.diffusion.any()
        # Noise with memory, and a forcing, also part a fresh lift from its path.
        is_plain = not tuner.hurst and not tuner.trend
        if is_noisy and is_plain and survey.cancelling.gain < REVEALING_GAIN:
            refuse_slow_hidden(survey, surface.slope(survey.centre), goal)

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
