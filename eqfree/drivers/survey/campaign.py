"""What every local driver does round after round: spend bursts until an answer is narrow enough."""

from collections.abc import Callable

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.cost import Cost
from eqfree.core.errors import ConvergenceError, InputError
from eqfree.core.estimate import NORMAL_QUANTILE, Estimate
from eqfree.core.uncertainty import Uncertain, widened
from eqfree.drivers.common.clock import Clock
from eqfree.drivers.common.growth import growth_needed
from eqfree.drivers.survey.activity import Activity
from eqfree.drivers.survey.basis_bias import blind_bias, shared_bias
from eqfree.drivers.survey.survey import Fits, Survey
from eqfree.drivers.survey.tuning import Tuner
from eqfree.drivers.survey.zeros import transformed
from eqfree.estimators.drift.regression import Undetermined
from eqfree.estimators.drift.surface import Surface
from eqfree.estimators.protocol import Estimator, as_estimator
from eqfree.sampling.sampler import Sampler

# Stopping as soon as the interval is narrow enough favours lucky samples, and a weak transient can
# hide in the noise. Intervals are 2.1 standard errors in place of 1.96 to make up for both.
STOPPING_WIDENING = 2.1 / NORMAL_QUANTILE
# The share of the wanted half-width that healing, or the basis, may leave as bias.
BIAS_SHARE = 0.1
MOST_STALLS = 4
# The most that a batch multiplies the pool by.
BOLDEST_GROWTH = 25
# Up to this many bursts, a hidden slow variable is looked for after every batch.
FIRST_CHECKS = 2000
# In radii. Powers of such a distance would overflow.
RUNAWAY = 1e12
# Bursts that a new burst length costs, beside those that are let go.
RESTART_BURSTS = 30
MOST_BURSTS = 1e10
MOST_DIMENSIONS = 20


def new_survey(
    sampler: Sampler, start: FloatArray, estimator: Estimator, t: float, burst: float | None
) -> Survey:
    if start.size > MOST_DIMENSIONS:
        raise InputError(f"A local polynomial takes {MOST_DIMENSIONS} variables, not {start.size}.")
    clock = Clock.first(sampler.model, start, t, burst)
    return Survey(sampler, as_estimator(estimator), clock, start, np.zeros(start.size))


@attrs.define(eq=False, slots=False)
class Campaign:
    """Sizes the batches, and removes the biases that stand in the way of a tolerance.

    The answer is ``gain @ drift(x)``, to first order: a root, or the drift itself.

    Attributes
    ----------
    singles, groups
        The next batch.
    unseen : (d,) array
        The answer's allowance for rare events. It shrinks as the number of bursts, not its root.
    """

    tuner: Tuner
    tol: FloatArray | None
    singles: int = 0
    groups: int = 0
    fits: Fits | None = None
    stalls: int = 0
    unseen: FloatArray | float = 0.0
    spent_before: Cost = attrs.Factory(lambda self: self.survey.sampler.cost, takes_self=True)

    @property
    def survey(self) -> Survey:
        return self.tuner.survey

    @property
    def cost(self) -> Cost:
        return self.survey.sampler.cost - self.spent_before

    @property
    def affordable(self) -> float:
        """The bursts that a budget with no tolerance still pays for."""
        left = self.survey.sampler.remaining / self.survey.clock.length
        return np.floor(left * (1 - 1e-9)) if self.tol is None else np.inf

    def next_fit(self) -> Surface:
        """Run the planned batch, with the groups that the basis needs, and fit the pool."""
        survey = self.survey
        groups = max(self.groups, survey.missing_groups(1 if survey.banked else 0), 1)
        singles = int(max(min(self.singles, self.affordable / survey.copies - 3 * groups), 0))
        ends = survey.run(singles, groups).bursts.paths[:, -1]
        if (np.abs(ends - survey.centre) > RUNAWAY * survey.radius).any():
            raise Undetermined("The bursts run away too fast for a local drift to be fitted.")
        self.singles = self.groups = 0
        self.fits = None
        return survey.fit()

    def plan(self, bursts: float, share: float, check: bool = False) -> None:
        """Set the next batch, ``share`` of it in groups; with ``check``, enough to measure bias."""
        survey = self.survey
        bursts = min(max(bursts, survey.capacity / 8 if survey.banked else 8), survey.capacity / 2)
        bursts = min(bursts, self.affordable) / survey.copies
        self.groups = max(int(share * bursts / 3), survey.missing_groups(1) if check else 0)
        self.singles = max(int(bursts) - 3 * self.groups, 0)

    def goal(self, half_width: FloatArray, size: FloatArray) -> FloatArray:
        """Return the tolerance or, with none, the half-width that the budget should reach."""
        if self.tol is not None:
            return self.tol
        reachable = half_width * np.sqrt(self.survey.count / (self.survey.count + self.affordable))
        return np.maximum(reachable, 1e-6 * size)

    def biases(self, surface: Surface, measure: Callable[[Surface], Uncertain]) -> list[FloatArray]:
        """Return the bias of a quantity from the basis, and from healing."""
        self.fits = self.fits or self.survey.careful_fits(surface)
        own = measure(surface)
        return [own.bias_against(measure(other)) for other in (self.fits.richer, self.fits.later)]

    def answer_bias(self, surface: Surface, x: FloatArray, gain: FloatArray) -> FloatArray:
        """Return all the systematic error of the answer."""
        basis, healing = self.biases(surface, lambda fit: transformed(fit.drift(x), gain))
        assert self.fits is not None
        basis = np.hypot(basis, blind_bias(self.survey, self.fits, x, gain))
        basis = np.maximum(basis, shared_bias(self.survey, self.fits, gain))
        # A drift that moves the state by less than its last bit in one step is not simulated.
        rounding = np.abs(gain) @ np.spacing(np.abs(x)) / (self.survey.clock.dt or np.inf)
        # Noise on a curved drift changes it with time, which the fast variables follow late.
        lag = self.tuner.fast_time**2 * gain @ surface.slope(x) @ self.survey.noise_rate(surface)
        healing = np.maximum(healing, self.tuner.leftover)
        return np.sqrt(basis**2 + healing**2 + lag**2 + rounding**2)

    def cut_bias(self, surface: Surface, x: FloatArray, gain: FloatArray, goal: FloatArray) -> bool:
        """Change the survey if a clear bias takes too much of the goal; say whether it changed."""
        survey, tuner = self.survey, self.tuner
        fits = self.fits = self.fits or survey.careful_fits(surface)
        own, richer, later = (
            transformed(fit.drift(x), gain) for fit in (surface, fits.richer, fits.later)
        )
        # Weak instruments make a rich fit wild, by more than its own standard error says.
        wild = (richer.noise > 2 * own.noise).any()
        cheap = (richer.noise < 1.1 * own.noise).all()
        basis = (own.bias_against(richer, 2.0 if cheap else 25.0 if wild else 9.0) / goal).max()
        basis = max(basis, (shared_bias(survey, fits, gain) / (2 * goal)).max())
        healing = (own.bias_against(later, 9.0) / goal).max()
        limit = 3 * BIAS_SHARE if survey.banked else BIAS_SHARE
        # Shorter bursts cure any misfit. A richer basis keeps the bursts run so far, but its own
        # misfit shows only while groups stay together.
        trusted = not (survey.level or survey.by_parting((0, 1)))
        brief = survey.cancelling.is_strong or (not trusted and basis > 2 * limit)
        if not (
            (basis > limit and brief and tuner.shorten())
            or (basis > limit and tuner.enrich())
            or (healing > limit and tuner.heal_longer())
            or (basis > 2 * limit and tuner.shorten())
            or (healing > 2 * limit and tuner.lengthen(tuner.activity(surface)))
        ):
            return False
        survey.forget_bank()
        self.plan(0, 0, check=True)
        return True

    def bursts_needed(self, noise: FloatArray, bias: FloatArray, goal: FloatArray) -> float:
        """Return how many bursts in all would bring the half-width from noise down to the goal."""
        if self.tol is None:
            return self.survey.count + self.affordable
        room = goal * np.sqrt(1 - np.minimum(NORMAL_QUANTILE * bias / goal, 0.63) ** 2)
        ratios = np.minimum([noise / room, NORMAL_QUANTILE * self.unseen / room], MOST_BURSTS)
        return self.survey.count * growth_needed(*ratios)

    def least_bursts(self, gain: FloatArray) -> float:
        """Return the information limit by the estimator's diffusion; 0 where that is unknown."""
        if self.tuner.diffusion is None or self.tol is None:
            return 0.0
        rates = np.diag(gain @ self.tuner.diffusion @ gain.T)
        errors = np.sqrt(np.abs(rates) / self.survey.clock.length)
        plain = np.minimum(NORMAL_QUANTILE * errors / self.tol, MOST_BURSTS).max() ** 2
        return self.survey.cancelling.least_bursts(float(plain))

    def plan_towards(self, needed: float, gain: FloatArray) -> None:
        """Size the next batch to close in on ``needed`` bursts from below, in few steps."""
        survey = self.survey
        count, length = survey.count, survey.clock.length
        if needed > MOST_BURSTS and survey.sampler.budget is None and count > 1000:
            raise ConvergenceError(
                f"This tolerance would take about {needed:.1g} bursts, past the limit of "
                f"{MOST_BURSTS:.0g}. The cost goes as 1 / tol^2: ask for a wider tol."
            )
        total = float(np.clip(self.least_bursts(gain) / 12, 3 * count, 10 * count))
        # Where the slope is noisy, so is the prediction, and overshooting it is pure loss.
        closing = survey.by_parting((1.1, 0.7)) if self.tol is not None else 1.0
        sharp = survey.cancelling.is_strong and survey.by_parting((0, 1)) < 0.2
        if sharp and self.fits and self.tol is not None:
            # The allowance for rare events is known well, and bursts cost less than another round.
            total = float(np.clip(1.1 * needed, 1.15 * count, BOLDEST_GROWTH * count))
        elif needed < 1.5 * count or self.tol is None:
            total = min(
                max(total, 4 * count), max(count + closing * (needed - count), 1.05 * count)
            )
        else:
            total = min(total, survey.by_parting((0.85, 0.72)) * needed)
        share = survey.group_share()
        survey.sampler.progress.expect(max(needed - count, 0) * length)
        if self.fits:
            survey.bank(self.fits)
        self.plan(total - count, share, check=total > needed / 8)

    def advance(
        self, surface: Surface, x: FloatArray, gain: FloatArray, noisy: Estimate, size: FloatArray
    ) -> tuple[Estimate, bool]:
        """Add the bias to an answer, and plan the next batch. Also say whether it is final.

        ``noisy`` holds the error from noise alone. ``size`` is a scale for the answer.
        """
        survey, tuner = self.survey, self.tuner
        # An interval that curvature has widened shrinks faster than its standard error does.
        width = (noisy.half_width + np.minimum(2 * noisy.stderr, noisy.half_width)) / 2
        self.unseen = survey.unseen_noise(gain)
        noisy = widened(noisy, self.unseen)
        goal, activity = self.goal(noisy.half_width, size), tuner.activity(surface)
        needed = self.bursts_needed(width, np.zeros_like(goal), goal)
        may_restart = self.affordable > max(
            survey.count, 4 * survey.groups_for(surface.basis.powers)
        )
        if may_restart and self._changes_length(surface, needed, gain):
            return noisy, False
        tuner.require_separation(activity)
        if survey.missing_groups(1):
            self.plan_towards(needed, gain)
            return noisy, False
        bias = self.answer_bias(surface, x, gain)
        answer = widened(noisy, bias)
        # A hidden slow variable passes for a misfit that no richer basis mends.
        suspect = survey.cancelling.method and survey.level and not np.any(survey.misfit.size)
        if suspect and self._restarts_for_wandering(x, activity, may_restart):
            return answer, False
        if may_restart and self.cut_bias(surface, x, gain, goal):
            return answer, False
        narrow = (answer.half_width <= goal).all()
        exact = (noisy.half_width <= goal / 3).all()
        ending = narrow or exact or self.affordable < 8
        due = not suspect and (ending or survey.count < FIRST_CHECKS)
        if due and self._restarts_for_wandering(x, activity, may_restart):
            return answer, False
        if not tuner.settled and ending:
            if may_restart and (tuner.doubts_fast_scale(activity) or tuner.lengthen(activity)):
                return answer, False
            tuner.require_healed(activity, np.maximum(goal, noisy.half_width), self.tol is None)
        if self.tol is None and (exact or self.affordable < 8):
            return answer, True
        if self.tol is not None and (narrow or exact):
            return answer, self._require(bool(narrow), answer)
        self.plan_towards(self.bursts_needed(width, bias, goal), gain)
        return answer, False

    def _changes_length(self, surface: Surface, needed: float, gain: FloatArray) -> bool:
        """Start again with other bursts if healing, cost or locality calls for it; say if so."""
        survey, tuner = self.survey, self.tuner
        activity, whole = (
            tuner.activity(surface),
            min(needed, 2 * (self.least_bursts(gain) or np.inf)),
        )
        spent = (survey.count + RESTART_BURSTS) / max(whole, 1) if not survey.banked else 1.0
        unsettled = tuner.unsettled_rounds > 1
        return (
            ((unsettled or not tuner.is_separated(activity)) and tuner.doubts_fast_scale(activity))
            or (unsettled and tuner.lengthen(activity))
            or tuner.adapt_length(activity, spent)
            or tuner.make_local(surface, activity, spent)
        )

    def _restarts_for_wandering(self, x: FloatArray, activity: Activity, may_restart: bool) -> bool:
        """If the Jacobian changes along the bursts, try others, or refuse the model."""
        tuner = self.tuner
        assert self.fits is not None
        if not tuner.slope_wanders(self.fits, x):
            return False
        if may_restart and not self.survey.extra_groups and tuner.doubts_fast_scale(activity):
            return True
        tuner.note_wandering(activity)
        if may_restart and tuner.lengthen(activity):
            return True
        raise tuner.unsettled(activity)

    def _require(self, narrow: bool, answer: Estimate) -> bool:
        """Give a bias that more bursts cannot shrink a few rounds to go as the design settles."""
        self.stalls += not narrow
        if self.stalls > MOST_STALLS:
            raise ConvergenceError(
                f"The half-width has stopped at {answer.half_width.max():.2g}, above tol. What is "
                "left is bias from healing, curvature or rounding, which bursts cannot remove. "
                "Ask for a wider tol, or improve the lift."
            )
        return narrow
