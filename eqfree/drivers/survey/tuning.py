"""Setting a survey's healing, burst length, radius and basis from its own data."""

import attrs
import numpy as np

from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.errors import ScaleError
from eqfree.drivers.survey.activity import Activity
from eqfree.drivers.survey.diffusion import mean_diffusion
from eqfree.drivers.survey.pilot import SPREADS, STILL_REACH, noise_memory, spread_radius
from eqfree.drivers.survey.survey import Fits, Survey
from eqfree.drivers.survey.zeros import significance, slope_error
from eqfree.estimators.diffusion.memory import memory_error
from eqfree.estimators.drift.surface import Surface, basis_ladder
from eqfree.estimators.drift.transient import fit_transient
from eqfree.estimators.least_squares import LeastSquares

# Limits on a burst's activity. Longer bursts waste less on healing, but are less local, and at an
# unstable root they run away.
TOO_SHORT, LONG, TOO_LONG, LONGEST = 0.2, 0.7, 1.7, 2.5
BRIEF, BLURRED = 0.06, 0.02
LENGTHEN_GROWTH, MOST_GROWTH = 0.4, 1.1
MOST_LENGTHENINGS = 10
# The design widens up to this factor, while the slope's relative error is over the second and the
# system is stiff, or its drift is over the third in standard errors.
MOST_STRETCH, NOISY_SLOPE, FAR = 16.0, 0.08, 5.0
# Healing may double the bursts this often in one place.
MOST_FORCED = 4
MOST_WIDENING = 4.0
# The activity from curvature alone past which a cubic may fit poorly.
CURVED = 0.25
# A bend at the edge of this share of the slope, and a final error of the slope that leaves room.
BENT, SPARE_SLOPE = 0.2, 0.11
# Shares of the drift's change that a fit may miss. Doubling the bursts about trebles the share.
FAIR_FIT, POOR_FIT = 0.05, 0.2
# Extra groups with which longer bursts are tested again, once their slope has wandered.
WARY_GROUPS = 150
# The fast time over the slow one, past which the coarse variables alone have no equation.
WEAKEST_SEPARATION = 0.2
# The share by which the later half's Jacobian may differ from the whole's, in bursts of activity 1.
STEADY_SLOPE = 0.03


@attrs.define(eq=False, slots=False)
class Tuner:
    """Adapts a survey after each batch.

    Attributes
    ----------
    floor : (d,) array
        The smallest radius.
    fixed
        Whether the user chose the burst length.
    trend
        The degree in time of a forced model's drift.
    least_healing, fast_time
        What clear evidence has shown of the fast variables. It outlives the bursts that showed it.
    shortest, longest
        Lengths beyond which a change has been needed, so that the length does not go to and fro.
    held : (d,) array
        The least radius along variables that rest on an absorbing bound.
    leftover : (d,) array
        The bias that healing leaves, in the units of the answer.
    """

    survey: Survey
    floor: FloatArray
    fixed: bool = False
    trend: int = 0
    least_healing: float = 0.0
    fast_time: float = 0.0
    shortest: float = 0.0
    longest: float = np.inf
    lengthenings: int = 0
    leftover: FloatArray | float = 0.0
    settled: bool = True
    hurst: float | None = None
    diffusion: FloatArray | None = None
    stretch: float = 1.0
    held: FloatArray | float = 0.0
    forced: int = 0
    doubts: int = 6
    accepts_memory: bool = False
    unsettled_rounds: int = 0
    _diffusion_from: object = None
    _activity: tuple[Surface, float, Activity] | None = None
    _spread_scale: FloatArray | float = 1.0

    def activity(self, surface: Surface) -> Activity:
        basis, length = surface.basis, self.survey.clock.length
        if self._activity is None or self._activity[:2] != (surface, length):
            self._activity = (
                surface,
                length,
                Activity.of(surface, basis.centre, basis.scale, length),
            )
        return self._activity[2]

    def shorten_if_overlong(self, surface: Surface) -> bool:
        """Halve bursts that outlast the slow dynamics, as after a long step into a steep region.

        The fit to such bursts is poor, so what it suggests about healing is set aside.
        """
        survey = self.survey
        if survey.banked:
            return False
        survey.measure_parting(surface)
        if self.fixed or not survey.clock.halved() or self.forced:
            return False
        lost = survey.misfits or survey.misfit.share > POOR_FIT or survey.starts_are_forgotten()
        if not lost and self.activity(surface).least < LONGEST:
            return False
        self.least_healing = self.fast_time = 0.0
        return self.shorten()

    def doubts_fast_scale(self, activity: Activity) -> bool:
        """Shorten strongly curved bursts before believing that they show a slow transient.

        A polynomial's misfit passes for one, but unlike a true one it fades in shorter bursts.
        """
        if activity.least_bend < CURVED and self.survey.misfit.share < FAIR_FIT:
            self.doubts = 0
        if self.fixed or not self.doubts or not self.survey.clock.halved():
            return False
        self.forced = 0
        return self.shorten_in_doubt()

    def shorten_in_doubt(self) -> bool:
        """Spend one doubt: set aside what has been seen of the fast variables, and shorten."""
        self.doubts -= 1
        self.least_healing = self.fast_time = self.shortest = 0.0
        self.survey.healing = 1
        return self.shorten()

    def heal(
        self, surface: Surface, gain: FloatArray, allowance: FloatArray, for_now: FloatArray
    ) -> Surface:
        """Choose the healing that leaves under ``allowance`` in ``gain @ drift``, and refit.

        Few bursts fix a transient poorly, so leaving under ``for_now`` also counts as settled.
        """
        survey = self.survey
        clock = survey.clock
        if survey.banked:
            return surface
        memory, self.hurst = noise_memory(surface, survey.pool.largest.central(2048))
        if self.hurst:  # longer bursts may yet show it to be a fast variable
            memory = 0 if self.accepts_memory else clock.rows
        remembered = min(int(np.ceil(self.least_healing / clock.step - 1e-6)), clock.rows // 2)
        least = max(memory, remembered, 1)
        # As the bursts spread, a polynomial's misfit changes their mean velocity too.
        survey.measure_parting(surface)
        allowance = np.maximum(allowance, 2 * survey.misfit.error(gain))
        transient = fit_transient(survey.velocities(surface).times(gain), allowance, self.trend)
        rows = transient.healing(allowance, least)
        rows = rows or transient.healing(np.maximum(allowance, for_now), least)
        self.settled = rows is not None
        self.unsettled_rounds = 0 if self.settled else self.unsettled_rounds + 1
        rows = rows or clock.rows // 2
        self.leftover = transient.left_at(rows)
        self.fast_time = max(
            transient.decay * clock.length, 0 if self.hurst else 0.55 * memory * clock.step
        )
        if transient.decay and self.settled:
            shown = min(3 * transient.decay * clock.length, rows * clock.step)
            self.least_healing = max(self.least_healing, shown)
        if rows != survey.healing:
            survey.healing = rows
            surface = survey.fit()
            survey.measure_parting(surface)
        return surface

    def slope_wanders(self, fits: Fits, x: FloatArray) -> bool:
        """Say whether the Jacobian changes along the bursts, as under a hidden slow variable.

        A good lift hides such a variable from the mean path, but not from differences of paths.
        """
        survey = self.survey
        if (
            survey.banked
            or self.trend
            or survey.clock.rows - survey.healing < 8
            or not survey.healing
        ):
            return False
        late = survey.fit_with(fits.main.basis.powers, (survey.clock.rows + survey.healing) // 2)
        whole = fits.main.jacobian(x)
        misfit = whole.bias_against(fits.richer.jacobian(x))
        strictness = 7.0 if survey.extra_groups else 14.0
        change = np.maximum(whole.bias_against(late.jacobian(x), strictness) - misfit, 0.0)
        sizes = [np.abs(np.linalg.eigvals(matrix)).max() for matrix in (change, whole.value)]
        change, activity = np.multiply(sizes, survey.clock.length)
        # Without noise, its only bias is that of healing, which is measured exactly.
        noisy = np.ptp(survey.pool.largest.central().paths[:, -1], axis=0).any()
        allowed = STEADY_SLOPE * (1 if noisy else 3) * np.clip(activity, 0.3, 1.0)
        return bool(change > allowed * max(activity, TOO_SHORT))

    def note_wandering(self, activity: Activity) -> None:
        """A slope that still changes half way shows a fast time of a third of the burst or more."""
        self.fast_time = max(self.fast_time, self.survey.clock.length / 3)
        self.require_separation(activity)
        if self.survey.extra_groups:
            raise self.unsettled(activity)
        self.survey.extra_groups = WARY_GROUPS

    def is_cut_short(self, activity: Activity) -> bool:
        """Say whether a clear transient outlasts bursts that are too brief for any misfit."""
        return self.unsettled_rounds > 1 and self.fast_time > 0 and activity.most < BRIEF

    def is_separated(self, activity: Activity) -> bool:
        return self.fast_time * activity.linear / self.survey.clock.length <= WEAKEST_SEPARATION

    def require_separation(self, activity: Activity) -> None:
        if not self.is_separated(activity):
            raise self.unsettled(activity)

    def require_healed(self, activity: Activity, goal: FloatArray, lenient: bool) -> None:
        """Refuse an answer whose bursts never settled, unless a fast decay explains the rest."""
        explained = 0 < self.fast_time < self.survey.clock.length / 8
        if not explained or not (lenient or (self.leftover < goal / 3).all()):
            raise self.unsettled(activity)

    def unsettled(self, activity: Activity) -> ScaleError:
        if self.hurst:
            return memory_error(self.hurst)
        length = self.survey.clock.length
        settling = max(4 * self.fast_time, length / 2)
        way_out = (
            "Give a longer burst=, or none."
            if self.fixed
            else (
                "The scales are too close for a coarse equation in these variables alone. "
                "Add the next slowest variable to restrict()."
            )
        )
        return ScaleError(
            f"The fast variables take {settling:.2g} time "
            f"units or more to settle, and the slow ones change in "
            f"{length / max(activity.most, 1e-300):.2g}. {way_out}"
        )

    def enrich(self) -> bool:
        """Move to the next basis, if there is one beyond it to check it against."""
        room = self.survey.level + 2 < len(basis_ladder(self.survey.dimension))
        self.survey.level += room
        return room

    def heal_longer(self) -> bool:
        """Raise the healing for good, if half a burst has room for it."""
        survey = self.survey
        if survey.healing >= survey.clock.rows // 2:
            return False
        survey.healing = min(survey.later_healing(), survey.clock.rows // 2)
        self.least_healing = survey.healing * survey.clock.step
        return True

    def lengthen(self, activity: Activity) -> bool:
        """Double the bursts because healing needs it, if the slow dynamics allow."""
        room = activity.least < LONGEST / 2 and activity.most < LONGEST
        room &= activity.growth < MOST_GROWTH and self.forced < MOST_FORCED
        room &= self.survey.misfit.share < POOR_FIT / 2
        if not room or self.fixed or self.lengthenings >= MOST_LENGTHENINGS:
            return False
        self.shortest = 2 * self.survey.clock.length
        self.forced += activity.most > BRIEF or not self.fast_time
        self._change_length(2.0)
        return True

    def shorten(self) -> bool:
        """Make the bursts more local, if healing allows."""
        clock, healing = self.survey.clock, max(self.least_healing, 3 * self.fast_time)
        if self.fixed or not clock.halved() or clock.length < max(1.5 * self.shortest, 4 * healing):
            return False
        self.longest = clock.length / 2
        self._change_length(0.5)
        return True

    def adapt_length(self, activity: Activity, spent: float) -> bool:
        """Halve or double the bursts, if that repays the share of the cost ``spent`` on the old."""
        survey = self.survey
        if activity.least > TOO_LONG or activity.growth > MOST_GROWTH:
            return self.shorten()
        share = survey.healing / survey.clock.rows
        pace = survey.by_parting((1.0, 0.3))  # noisy differences fix a wide design's shape poorly
        worth = spent < survey.by_parting((0.1, 0.3)) or bool(survey.cancelling.method)
        # Noise that cancelling leaves can hide a misfit, and shorter bursts have less of both.
        blurred = bool(survey.cancelling.method) and survey.parting > BLURRED and not self.fast_time
        blurred = blurred and survey.lifts_finely(survey.pool.largest)
        long = activity.most > BRIEF if blurred else activity.least > LONG * pace
        if long and share < 1 / 8 and worth and self.shorten():
            return True
        # With the noise cancelled, the cost goes as the length over the root of the healed part.
        wasteful = share > (3 / 8 if survey.cancelling.is_strong else 1 / 8)
        wasteful &= self.unsettled_rounds != 1 or survey.parting == 0
        early = spent < share / (2 - 2 * share) + (0.1 if activity.most < TOO_SHORT / 2 else 0)
        limit = (
            LONG if wasteful else BRIEF / 3 if survey.cancelling.is_strong else TOO_SHORT * pace**2
        )
        pays = activity.most < limit and activity.growth < LENGTHEN_GROWTH
        pays &= survey.misfit.share < FAIR_FIT / 2
        pays &= not activity.flat or (wasteful and survey.healing > survey.clock.rows / 4)
        allowed = not self.fixed and self.lengthenings < MOST_LENGTHENINGS
        if pays and early and allowed and survey.clock.length < 0.75 * self.longest:
            self._change_length(2.0)
            return True
        return False

    def make_local(self, surface: Surface, activity: Activity, spent: float) -> bool:
        """Halve bursts whose groups part across a bent drift, if the slope can spare the precision.

        Noisy differences would hide much of the misfit of so wide a design.
        """
        survey = self.survey
        bent = survey.by_parting((0, 1)) > 0.5 and activity.least_bend > BENT * activity.linear
        cheap = spent < 0.5 and survey.healing < survey.clock.rows / 8
        if not (bent and cheap and survey.lifts_finely(survey.pool.largest)):
            return False
        return slope_error(surface, survey.centre) * spent**0.5 < SPARE_SLOPE and self.shorten()

    def _change_length(self, factor: float) -> None:
        survey = self.survey
        self.unsettled_rounds = 0
        self.lengthenings += 1 if factor > 1 else -1
        survey.set_clock(
            survey.clock.doubled() if factor > 1 else survey.clock.halved() or survey.clock
        )
        survey.move(survey.centre, survey.radius * np.sqrt(factor))

    def adapt_reach(self, surface: Surface) -> None:
        """Widen the design of a stiff system, while its slow rates are noisy and no bend shows.

        Its fastest rate keeps the bursts short, and so their spread far below the slow scale.
        """
        survey = self.survey
        if survey.banked or survey.dimension == 1:
            return
        activity = self.activity(surface)
        if survey.misfits or activity.least_bend > max(activity.slowest, activity.linear / 5):
            self.stretch = max(self.stretch / 2, 1.0)
            return
        centre = surface.basis.centre
        stiff = activity.slowest < activity.linear / 3 and activity.most_bend < activity.linear / 2
        far = survey.parting > 0.1 and significance(surface.drift(centre)) > FAR
        straight = activity.least_bend < activity.slowest / 2
        if (
            (stiff or far)
            and straight
            and not survey.level
            and slope_error(surface, centre) > NOISY_SLOPE
        ):
            self.stretch = min(2 * self.stretch, MOST_STRETCH)

    def hold_radius(self, axes: BoolArray, surface: Surface) -> None:
        """Keep the radius where the noise cannot set it, and widen it while the slope is noisy."""
        if not axes.any():
            self.held = 0.0
            return
        survey, activity = self.survey, self.activity(surface)
        vague = slope_error(surface, survey.centre) > 2 * NOISY_SLOPE
        straight = activity.least_bend <= 0 and not survey.level
        noisy = survey.by_parting((0, 1)) > 0.5
        self.held = axes * survey.radius * (2 if vague and straight and noisy else 1)

    def travel_to(self, centre: FloatArray, surface: Surface) -> None:
        """Move the centre, with the radius that the latest bursts call for."""
        survey = self.survey
        if (np.abs(centre - survey.centre) > survey.radius / 2).any():
            survey.forget_bank()
        if survey.banked or not survey.pool.batches:
            survey.move(centre)
            return
        # One runaway burst must not fling the next starts far out.
        radius = np.minimum(self.radius_for(surface) * self.stretch, MOST_WIDENING * survey.radius)
        radius = np.maximum(radius, self.held)
        if (np.abs(centre - survey.centre) > survey.radius).any():
            self.shortest, self.longest, self.least_healing = 0.0, np.inf, 0.0
            self.forced = 0
        near_enough = (radius < 1.25 * survey.radius) & (radius > survey.radius / 1.6)
        survey.move(centre, np.where(near_enough, survey.radius, radius))

    def radius_for(self, surface: Surface) -> FloatArray:
        """Return a few times the bursts' spread, as the estimator's diffusion would have it."""
        survey = self.survey
        survey.measure_parting(surface)
        source = survey.fine or survey.pool.largest
        if source is not self._diffusion_from:
            self._diffusion_from = source
            self._measure_diffusion(surface)
        central = survey.pool.batches[-1].central(1024)
        central = central if len(central) >= 16 else survey.pool.largest.central(1024)
        radius = spread_radius(survey, central, self.floor, self._spread_scale)
        # Where the noise dies away at the centre, as at extinction, that of the edges must serve.
        quiet = survey.edge_noise > 5 * survey.unexplained(surface, central).std(axis=0)
        reach = np.maximum(SPREADS[0] * survey.edge_noise, STILL_REACH * survey.rounding(central))
        return np.maximum(radius, quiet * reach * (survey.parting > 0))

    def _measure_diffusion(self, surface: Surface) -> None:
        survey = self.survey
        try:
            self.diffusion = mean_diffusion(survey, surface, survey.estimator).value
            if survey.estimator != LeastSquares():
                # As a ratio, the misfit of an early drift cancels, which would inflate either.
                plain = np.diag(mean_diffusion(survey, surface, LeastSquares()).value)
                ones = np.ones_like(plain)
                ratios = np.divide(np.diag(self.diffusion), plain, out=ones, where=plain > 0)
                self._spread_scale = np.sqrt(np.abs(ratios))
        except ScaleError:
            self.diffusion = None
