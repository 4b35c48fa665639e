"""Reading the drift of a noisy model, from a local fit at each step."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.drivers.common.clock import ROWS
from eqfree.drivers.common.domain import pulled_inside
from eqfree.drivers.common.renewal import renew
from eqfree.drivers.projective.forcing import TREND, CentredSurvey, blurs_forcing, lift_effect
from eqfree.drivers.projective.pulses import SCAN_POINTS
from eqfree.drivers.projective.reading import Effort, Reading, lift_time
from eqfree.drivers.survey.activity import Activity
from eqfree.drivers.survey.autonomy import changes_with_start, depends_on_time
from eqfree.drivers.survey.misfit import Misfit
from eqfree.drivers.survey.pilot import scan_time_scales
from eqfree.drivers.survey.pool import Pool
from eqfree.drivers.survey.survey import Fits, Survey
from eqfree.drivers.survey.tuning import FAIR_FIT, LONG, TOO_SHORT, WARY_GROUPS, Tuner
from eqfree.estimators.drift.surface import Surface

# The starts reach this many tol, so that the slope is known well enough to carry such errors.
RADIUS = 2.0
# The Jacobian's noise times the step: the error of one step's amplification.
SLOPE_ERROR = 0.1
# Past this many bursts for a reading, longer ones are cheaper: less of them goes to healing.
MANY_BURSTS = 300
# A first batch of up to this many shows whether the bursts' length suits.
FIRST_BURSTS = 4000
FEWEST_SINGLES = 8
MOST_SLOPE_BURSTS = 20_000
# Bursts are halved to save time once their noise moves the path by under this share of tol: a
# transient that matters would then have shown in them.
AMPLE = 0.1


@attrs.define(eq=False)
class NoisyProbe:
    """Moves one survey along the path. Its scales carry over from each reading to the next.

    Attributes
    ----------
    abrupt
        Times at which the forcing changes abruptly.
    travel : (d,) array
        From the starts to the mean of the healed paths.
    healed_length
        The burst length that healing last called for. Bursts are not cut below it to save time.
    reach
        The least radius, in units of tol.
    longest
        The length past which a whole path has shown a bias.
    wandered_length
        The longest bursts in whose second half the Jacobian has still changed.
    """

    tuner: Tuner
    first: float
    span: float
    abrupt: FloatArray
    travel: FloatArray
    healed_length: float = 0.0
    reach: float = RADIUS
    longest: float = np.inf
    wandered_length: float = 0.0

    @classmethod
    def piloted(
        cls, survey: Survey, span: float, tol: FloatArray, abrupt: FloatArray
    ) -> "NoisyProbe":
        """Find the slow time scale, and whether time matters.

        Bursts start out long, since noise would hide a transient that outlasts short ones.
        """
        scan_time_scales(survey, RADIUS * tol, cancel=True)
        shifts = [lift_time(share * span, 0.0, survey.clock.dt) for share in (0.23, 0.53, 0.89)]
        forced = (
            abrupt.size > 0
            or depends_on_time(survey)
            or changes_with_start(survey, shifts, 1e-6 * survey.radius)
        )
        if forced:
            survey = CentredSurvey(**attrs.asdict(survey, recurse=False))
        tuner = Tuner(survey, RADIUS * tol, trend=TREND * forced)
        return cls(tuner, survey.clock.start, span, abrupt, np.zeros_like(tol))

    @property
    def survey(self) -> Survey:
        return self.tuner.survey

    @property
    def shortest_step(self) -> float:
        clock = self.survey.clock
        return clock.length / 2 if self.tuner.trend else clock.step

    def cut_bias(self, basis: bool, healing: bool, window: bool) -> None:
        tuner, survey = self.tuner, self.survey
        # Shorter bursts cure any misfit, and cost little where the noise is cancelled.
        brief = window or survey.cancelling.is_strong
        self.reach /= 2 if basis else 1
        if window or basis:
            shortened = brief and self._shorten_for_good()
            if not shortened and not (basis and tuner.enrich()):
                self._shorten_for_good()
        if healing and not tuner.heal_longer():
            tuner.least_healing = 1.5 * survey.scales.healing
            survey.set_clock(survey.clock.doubled())

    def _shorten_for_good(self) -> bool:
        self.longest = self.survey.clock.length / 2
        return self.tuner.shorten()

    def read(self, x: FloatArray, t: float, step: float, effort: Effort) -> Reading:
        survey = self.survey
        centre = pulled_inside(survey.sampler, survey.centre, (x - self.travel)[None])[0]
        survey.sampler = renew(survey.sampler, centre)
        # Of what the tuner has learnt, only the time scales hold at a new place.
        scales = {
            name: getattr(self.tuner, name) for name in ("trend", "least_healing", "fast_time")
        }
        tuner = self.tuner = Tuner(survey, self.reach * effort.tol, longest=self.longest, **scales)
        survey.extra_groups = WARY_GROUPS * bool(self.wandered_length)
        survey.set_clock(survey.clock)
        survey.move(centre)
        fits = self._gather(t, step, effort)
        clock, healing = survey.clock, survey.scales.healing
        jacobian = fits.main.slope(x)
        healed = survey.pool.largest.central().paths[:, survey.healing :]
        self.travel = healed.mean(axis=(0, 1)) - centre
        reading = Reading(
            time=clock.start + (healing + clock.length) / 2 if tuner.trend else t,
            x=x,
            velocity=fits.main.drift(x).with_bias(np.broadcast_to(tuner.leftover, x.shape)),
            jacobian=jacobian,
            reach=survey.radius / 2,
            burst=clock.length,
            healing=healing,
            checks=(fits.richer.drift(x), fits.later.drift(x)),
            unseen=self._unseen(jacobian, step),
            misfit=survey.misfit.error(np.eye(x.size)),
            window=(clock.length - healing) * bool(tuner.trend),
            micro_time=survey.count * clock.length,
        )
        survey.radius = tuner.radius_for(fits.main)
        return reading

    def _unseen(self, jacobian: FloatArray, step: float) -> FloatArray:
        """Return one reading's part of the allowance for rare events.

        An event that can happen all along the path has had the bursts of every reading to show
        in, so the readings that the path remembers share one allowance.
        """
        decay = max(-np.linalg.eigvals(jacobian).real.max(), 1 / self.span)
        return self.survey.unseen_noise(np.eye(len(jacobian))) * np.sqrt(min(decay * step, 1.0))

    def _gather(self, t: float, step: float, effort: Effort) -> Fits:
        """Run bursts until they heal, fix the slope, and make up the effort's share of time."""
        survey, tuner = self.survey, self.tuner
        singles, groups, doubted = 0, 0, False
        while True:
            length = survey.clock.length
            wanted = effort.density * step / length
            if not survey.count:
                middle = (survey.scales.healing + length) / 2
                began = lift_time(t - middle, self.first, survey.clock.dt)
                survey.clock = attrs.evolve(survey.clock, start=began)
                singles, groups = self._split(min(wanted, FIRST_BURSTS))
            survey.run(max(singles, FEWEST_SINGLES), max(groups, survey.missing_groups(1), 1))
            surface = survey.fit()
            identity = np.eye(survey.dimension)
            noise = np.hypot(surface.drift(survey.centre).noise, survey.unseen_noise(identity))
            # Within a burst, an abrupt forcing would be taken for a transient.
            jolted = (np.abs(self.abrupt - t) < length + self.span / SCAN_POINTS).any()
            tuner.settled = True
            if not jolted:
                if tuner.activity(surface).most > TOO_SHORT and tuner.shorten_if_overlong(surface):
                    continue
                surface = tuner.heal(surface, identity, effort.allowance, noise / 4)
            fits, activity = survey.careful_fits(surface), tuner.activity(surface)
            if not survey.banked and not self._healed(fits, activity, effort):
                if not doubted:  # among many readings, one may look unhealed by chance
                    survey.pool, doubted = Pool(), True
                    survey.extra_groups = WARY_GROUPS * (tuner.settled and not tuner.trend)
                    continue
                if self._heal_better(fits, activity):
                    continue
                self._require_healed(fits, activity, noise)
            for_slope = self._bursts_for_slope(surface, step)
            if not survey.banked:
                needed = max(wanted, for_slope)
                if needed > MANY_BURSTS and self._lengthen(activity, step):
                    continue
                scale = effort.tol * max(activity.linear / length, 1 / self.span)
                ample = needed < survey.count / 4 and all(noise < AMPLE * scale)
                briefest = ROWS * (survey.clock.dt or survey.clock.wait)
                ample = ample and length > 1.5 * max(self.healed_length, briefest)
                blurred = tuner.trend and (
                    (jolted and length > step) or blurs_forcing(survey, surface, effort.tol)
                )
                bent = activity.least > LONG or survey.misfit.share > FAIR_FIT
                if (ample or blurred or bent) and tuner.shorten():
                    continue
            if survey.count >= 0.95 * wanted and not for_slope:
                return fits
            singles, groups = self._split(min(wanted - survey.count, survey.capacity / 2))
            groups = max(groups, min(int(for_slope / 3), 2 * survey.pool.groups))
            survey.bank(fits)

    def _healed(self, fits: Fits, activity: Activity, effort: Effort) -> bool:
        """Say whether the transient has gone, a slow one too."""
        tuner, survey = self.tuner, self.survey
        if not (tuner.settled and tuner.is_separated(activity)):
            return False
        if tuner.trend:
            return bool((lift_effect(survey, fits.main) <= effort.allowance).all())
        return not tuner.slope_wanders(fits, survey.centre)

    def _heal_better(self, fits: Fits, activity: Activity) -> bool:
        """Rule out a misfit, or else heal for longer. Say whether there was a way to."""
        tuner, survey = self.tuner, self.survey
        if activity.most < TOO_SHORT:  # what looks like a misfit here is the fast variables' work
            survey.misfit = Misfit()
        elif tuner.doubts_fast_scale(activity):
            return True
        if tuner.heal_longer():
            survey.pool = Pool()
            return True
        if tuner.slope_wanders(fits, survey.centre):
            # Noise and curvature hide the change in longer bursts, so they get only one chance.
            if survey.clock.length <= self.wandered_length:
                tuner.hurst = None
                raise tuner.unsettled(activity)
            self.wandered_length = survey.clock.length
        longer = tuner.lengthen(activity)
        self.healed_length = survey.clock.length if longer else self.healed_length
        return longer

    def _require_healed(self, fits: Fits, activity: Activity, noise: FloatArray) -> None:
        tuner = self.tuner
        # Noise with memory leaves the mean path and the Jacobian alone. A hidden variable does not.
        if tuner.fast_time or tuner.slope_wanders(fits, self.survey.centre):
            tuner.hurst = None
        tuner.require_healed(activity, noise, lenient=True)
        tuner.require_separation(activity)

    def _bursts_for_slope(self, surface: Surface, step: float) -> float:
        """Return how many bursts would fix the Jacobian well enough, or 0 if no more are needed."""
        survey = self.survey
        errors = surface.jacobian(survey.centre).noise
        vagueness = (errors * errors.T).sum() / survey.dimension * (step / SLOPE_ERROR) ** 2
        if vagueness <= 1 or survey.count >= MOST_SLOPE_BURSTS:
            return 0.0
        return min(3 * survey.pool.groups * vagueness, MOST_SLOPE_BURSTS)

    def _lengthen(self, activity: Activity, step: float) -> bool:
        """Double the bursts to save on healing, if they stay local."""
        survey, tuner = self.survey, self.tuner
        longest = min(tuner.longest, self.span / 4, step if tuner.trend else np.inf)
        if activity.most > LONG / 4 or 2 * survey.clock.length > longest:
            return False
        if survey.misfit.share > FAIR_FIT / 4:
            return False
        tuner.shortest = 2 * survey.clock.length
        survey.set_clock(survey.clock.doubled())
        survey.move(survey.centre, np.sqrt(2) * survey.radius)
        return True

    def _split(self, bursts: float) -> tuple[int, int]:
        starts = bursts / self.survey.copies
        groups = max(int(self.survey.group_share() * starts / 3), 0)
        return max(int(starts) - 3 * groups, 0), groups
