"""Reading the drift of a noisy model, from a local fit at each step."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.basis import standard_error
from eqfree.drivers.activity import Activity
from eqfree.drivers.clock import ROWS
from eqfree.drivers.domain import pulled_inside
from eqfree.drivers.pilot import changes_with_start, depends_on_time, scan_time_scales
from eqfree.drivers.pool import Pool
from eqfree.drivers.projective.pulses import SCAN_POINTS
from eqfree.drivers.projective.reading import Effort, Reading, lift_time
from eqfree.drivers.renewal import renew
from eqfree.drivers.survey import Survey
from eqfree.drivers.tuning import LONG, Tuner
from eqfree.estimators.monomials import Monomials
from eqfree.estimators.regression import solve_rows
from eqfree.estimators.surface import Surface
from eqfree.estimators.transient import Velocities

# The starts reach this many tol, so that the slope is known well enough to carry such errors.
RADIUS = 4.0
# The Jacobian's noise times the step: the error of one step's amplification.
SLOPE_ERROR = 0.1
# Past this many bursts for a reading, longer ones are cheaper: less of them goes to healing.
MANY_BURSTS = 300
# A first batch of up to this many shows whether the bursts' length suits.
FIRST_BURSTS = 4000
FEWEST_SINGLES = 8
MOST_SLOPE_BURSTS = 20_000
RELIFTS = 64
# The share by which the Jacobian may change over a burst.
SLOPE_DRIFT = 0.2
# Standard errors from which a slow transient is believed. Every reading is tested for one.
SURE = 4.0
# Bursts are halved to save time once their noise moves the path by under this share of tol: a
# transient that matters would then have shown in them.
AMPLE = 0.1
# The share of tol by which a forcing may bend the mean path within a burst.
MOST_BEND = 0.3
# A forced drift is a parabola in time over one burst.
TREND = 2


@attrs.define(eq=False, slots=False)
class CentredSurvey(Survey):
    """For a forced model: a fit that heals longer ends earlier, to stay centred on one time."""

    def later_healing(self) -> int:
        return min(super().later_healing(), self.healing + (self.clock.rows - self.healing) // 4)

    def fit_with(self, powers: IntArray, healing: int) -> Surface:
        window = self.pool.bursts.window(healing, self.clock.rows + 1 + self.healing - healing)
        return Surface.fit(self.estimator, window, Monomials(self.centre, self.radius, powers))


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
    """

    tuner: Tuner
    first: float
    span: float
    abrupt: FloatArray
    travel: FloatArray
    healed_length: float = 0.0

    @classmethod
    def piloted(
        cls, survey: Survey, span: float, tol: FloatArray, abrupt: FloatArray
    ) -> "NoisyProbe":
        """Find the slow time scale, and whether time matters.

        Bursts start out long, since noise would hide a transient that outlasts short ones.
        """
        scan_time_scales(survey, RADIUS * tol)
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
        if window or (basis and not tuner.enrich()):
            tuner.longest = survey.clock.length / 2
            tuner.shorten()
        if healing and not tuner.heal_longer():
            tuner.least_healing = 1.5 * survey.scales.healing
            survey.set_clock(survey.clock.doubled())

    def read(self, x: FloatArray, t: float, step: float, effort: Effort) -> Reading:
        survey = self.survey
        centre = pulled_inside(survey.sampler, survey.centre, (x - self.travel)[None])[0]
        survey.sampler = renew(survey.sampler, centre)
        # Of what the tuner has learnt, only the time scales hold at a new place.
        kept = "trend", "least_healing", "fast_time", "longest"
        scales = {name: getattr(self.tuner, name) for name in kept}
        tuner = self.tuner = Tuner(survey, RADIUS * effort.tol, **scales)
        survey.forget_bank()
        survey.set_clock(survey.clock)
        survey.move(centre)
        surface = self._gather(t, step, effort)
        clock, healing = survey.clock, survey.scales.healing
        radius, fits = survey.radius, survey.careful_fits(surface)
        healed = survey.pool.largest.central().paths[:, survey.healing :]
        self.travel = healed.mean(axis=(0, 1)) - centre
        reading = Reading(
            time=clock.start + (healing + clock.length) / 2 if tuner.trend else t,
            x=x,
            velocity=surface.drift(x).with_bias(np.broadcast_to(tuner.leftover, x.shape)),
            jacobian=surface.slope(x),
            reach=radius / 2,
            burst=clock.length,
            healing=healing,
            checks=(fits.richer.drift(x), fits.later.drift(x)),
            window=(clock.length - healing) * bool(tuner.trend),
            micro_time=survey.count * clock.length,
        )
        survey.radius = tuner.radius_for(surface)
        return reading

    def _gather(self, t: float, step: float, effort: Effort) -> Surface:
        """Run bursts until they heal, fix the slope, and make up the effort's share of time."""
        survey, tuner = self.survey, self.tuner
        singles, groups, shortest, doubted = 0, 0, 0.0, False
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
            noise = surface.drift(survey.centre).noise
            # Within a burst, an abrupt forcing would be taken for a transient.
            jolted = (np.abs(self.abrupt - t) < length + self.span / SCAN_POINTS).any()
            tuner.settled = True
            if not jolted:
                surface = tuner.heal(surface, np.eye(noise.size), effort.allowance, noise / 4)
            activity = tuner.activity(surface)
            if not survey.banked and not self._healed(surface, effort):
                if not doubted:  # among many readings, one may look unhealed by chance
                    survey.pool, doubted = Pool(), True
                    continue
                if tuner.heal_longer():
                    survey.pool = Pool()
                    continue
                if tuner.lengthen(activity):
                    shortest = self.healed_length = 2 * length
                    continue
                tuner.require_healed(activity, noise, lenient=True)
            tuner.require_separation(activity)
            for_slope = self._bursts_for_slope(surface, step)
            if not survey.banked:
                if max(wanted, for_slope) > MANY_BURSTS and self._lengthen(activity, step):
                    shortest = 2 * length
                    continue
                scale = effort.tol * max(activity.linear / length, 1 / self.span)
                ample = max(wanted, for_slope) < survey.count / 4 and all(noise < AMPLE * scale)
                ample = ample and length > 1.5 * max(self.healed_length, ROWS * survey.clock.dt)
                blurred = (jolted and length > step) or self._blurs_forcing(surface, effort)
                long = ample or blurred or activity.least > LONG
                if long and length > 1.5 * shortest and self._shorten():
                    continue
            if survey.count >= 0.95 * wanted and not for_slope:
                return surface
            singles, groups = self._split(min(wanted - survey.count, survey.capacity / 2))
            groups = max(groups, min(int(for_slope / 3), 2 * survey.pool.groups))
            if len(survey.pool) >= survey.capacity // 2:
                survey.bank(survey.careful_fits(surface))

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
        survey.set_clock(survey.clock.doubled())
        survey.move(survey.centre, np.sqrt(2) * survey.radius)
        return True

    def _blurs_forcing(self, surface: Surface, effort: Effort) -> bool:
        """Say whether a forcing bends the paths within a burst, which the fit leaves out."""
        if not self.tuner.trend:
            return False
        survey = self.survey
        paths = surface.residuals(survey.pool.largest.central(1024).window(survey.healing)).paths
        bends = paths - np.linspace(paths[:, 0], paths[:, -1], paths.shape[1], axis=1)
        clear = np.abs(bends.mean(axis=0)) - 3 * bends.std(axis=0) / np.sqrt(len(bends))
        return bool((clear > MOST_BEND * effort.tol).any())

    def _shorten(self) -> bool:
        """Halve the bursts for now: further along the path, long ones may suit again."""
        longest = self.tuner.longest
        done = self.tuner.shorten()
        self.tuner.longest = longest
        return done

    def _split(self, bursts: float) -> tuple[int, int]:
        groups = max(int(self.survey.group_share() * bursts / 3), 0)
        return max(int(bursts) - 3 * groups, 0), groups

    def _healed(self, surface: Surface, effort: Effort) -> bool:
        """Say whether the transient has gone, a slow one too."""
        if not self.tuner.settled:
            return False
        if self.tuner.trend:
            return self._forgets_lift(surface, effort)
        return self._slope_settled(surface)

    def _slope_settled(self, surface: Surface) -> bool:
        """Compare the Jacobian in the two halves of the bursts, by differences on common noise."""
        survey = self.survey
        batch = max(survey.pool.batches, key=lambda batch: batch.groups)
        edges = batch.grouped().select(slice(batch.groups, None)).window(survey.healing)
        half = (edges.times.size - 1) // 2
        paths = surface.residuals(edges).paths
        change = paths[:, -1] - paths[:, -1 - half] - paths[:, half] + paths[:, 0]
        starts, places, changes = (
            np.subtract(*np.split(values, 2)) / survey.radius
            for values in (edges.starts, edges.paths.mean(axis=1), change)
        )
        fitted = solve_rows(starts, places, changes, np.arange(batch.groups))
        clear = np.abs(fitted.values) - SURE * standard_error(fitted.deviations)
        slope = surface.slope(survey.centre) * survey.radius / survey.radius[:, None]
        rate = max(np.abs(slope).max(), 1 / self.span)
        # Judged over a whole burst, so that a shorter window does not pass for better healing.
        drift = clear.max() / (half * survey.clock.step) * survey.clock.rows / half
        return bool(drift <= SLOPE_DRIFT * rate)

    def _forgets_lift(self, surface: Surface, effort: Effort) -> bool:
        """Compare the velocity, over the same times, with that of bursts that are lifted later.

        Within one burst, a slow transient looks like a forcing.
        """
        survey, clock = self.survey, self.survey.clock
        shift, stream = clock.rows // 4, survey.sampler.fresh_stream()
        means = []
        for late in (0, shift):
            times = clock.times() + late * clock.step
            bursts = survey.sampler.sample(survey.centre, times, RELIFTS, stream=stream)
            window = bursts.window(survey.healing + shift - late, clock.rows + 1 - late)
            velocities = Velocities.of(surface.residuals(window))
            means.append(velocities.combined(np.diff(velocities.edges) / velocities.edges[-1]))
        return bool((means[0].bias_against(means[1], SURE**2) <= effort.allowance).all())
