"""Reading the drift of a noisy model, from a local fit at each step."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.core.basis import Monomials
from eqfree.drivers.domain import pulled_inside
from eqfree.drivers.pilot import changes_with_start, depends_on_time, scan_time_scales
from eqfree.drivers.pool import Pool
from eqfree.drivers.projective.reading import Effort, Reading, lift_time
from eqfree.drivers.renewal import renew
from eqfree.drivers.survey import Survey
from eqfree.drivers.tuning import LONG, Tuner
from eqfree.estimators.surface import Surface, basis_ladder
from eqfree.estimators.transient import Velocities

# The starts reach this many tol, so that the slope is known well enough to carry such errors.
RADIUS = 4.0
# The Jacobian's noise times the step: the error of one step's amplification.
SLOPE_ERROR = 0.1
# Past this many bursts for a reading, longer ones are cheaper: less of them goes to healing.
MANY_BURSTS = 300
MOST_SLOPE_BURSTS = 20_000
RELIFTS = 64
# The share by which the Jacobian may change with a burst's age.
SLOPE_DRIFT = 0.06
# Bursts are halved to save time once their noise moves the path by under this share of tol: a
# transient that matters would then have shown in them.
AMPLE = 0.1
# The share of tol by which a forcing may bend the mean path within a burst.
MOST_BEND = 0.3
# A forced drift is a parabola in time over one burst.
TREND = 2


@attrs.define(eq=False, slots=False)
class CentredSurvey(Survey):
    """For a forced model: a fit that heals longer ends earlier, so it is still for the same time."""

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
    travel : (d,) array
        From the starts to the mean of the healed paths.
    """

    tuner: Tuner
    first: float
    span: float
    travel: FloatArray

    @classmethod
    def piloted(cls, survey: Survey, span: float, tol: FloatArray) -> "NoisyProbe":
        """Find the slow time scale, and whether time matters.

        Bursts start out long, since noise would hide a transient that outlasts short ones.
        """
        scan_time_scales(survey, RADIUS * tol)
        shifts = [lift_time(share * span, 0.0, survey.clock.dt) for share in (0.23, 0.53, 0.89)]
        forced = depends_on_time(survey) or changes_with_start(survey, shifts, 1e-6 * survey.radius)
        if forced:
            survey = CentredSurvey(**attrs.asdict(survey, recurse=False))
        tuner = Tuner(survey, RADIUS * tol, trend=TREND * forced)
        return cls(tuner, survey.clock.start, span, np.zeros_like(tol))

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
            tuner.shortest = 2 * survey.clock.length
            survey.set_clock(survey.clock.doubled())

    def read(self, x: FloatArray, t: float, step: float, effort: Effort) -> Reading:
        survey, tuner = self.survey, self.tuner
        centre = pulled_inside(survey.sampler, survey.centre, (x - self.travel)[None])[0]
        survey.sampler = renew(survey.sampler, centre)
        tuner.floor = RADIUS * effort.tol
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
            velocity=surface.drift(x).with_bias(tuner.leftover),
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
        singles, groups, may_shorten = 8, 0, True
        while True:
            if not survey.count:
                middle = (survey.scales.healing + survey.clock.length) / 2
                began = lift_time(t - middle, self.first, survey.clock.dt)
                survey.clock, survey.pool = attrs.evolve(survey.clock, start=began), Pool()
                # A first share of the bursts shows whether their length suits.
                singles, groups = self._split(
                    min(effort.density * step / survey.clock.length, 4000)
                )
            survey.run(max(singles, 8), max(groups, survey.missing_groups(1), 1))
            surface = survey.fit()
            noise = surface.drift(survey.centre).noise
            surface = tuner.heal(surface, np.eye(noise.size), effort.allowance, noise / 4)
            activity, length = tuner.activity(surface), survey.clock.length
            if (
                len(survey.pool.batches) <= 2
                and not survey.banked
                and not self._healed(surface, effort)
            ):
                if not tuner.lengthen(activity):
                    tuner.require_healed(activity, 3 * noise + effort.tol / step, lenient=True)
                if not survey.count:
                    may_shorten = False
                    continue
            tuner.require_separation(activity)
            errors = surface.jacobian(survey.centre).noise
            vagueness = (errors * errors.T).sum() / noise.size * (step / SLOPE_ERROR) ** 2
            for_slope = min(vagueness * 3 * survey.pool.groups, MOST_SLOPE_BURSTS) * (
                survey.count < MOST_SLOPE_BURSTS and vagueness > 1
            )
            wanted = effort.density * step / length
            if not survey.banked:
                room = (not tuner.trend or 2 * length <= step) and 2 * length <= tuner.longest
                room = room and 2 * length <= self.span / 4
                if room and activity.least < LONG / 4 and max(wanted, for_slope) > MANY_BURSTS:
                    survey.set_clock(survey.clock.doubled())
                    survey.move(survey.centre, np.sqrt(2) * survey.radius)
                    may_shorten = False
                    continue
                scale = effort.tol * max(activity.linear / length, 1 / self.span)
                ample = (
                    wanted < survey.count / 4 and not for_slope and (noise < AMPLE * scale).all()
                )
                long = ample or activity.least > LONG or self._blurs_forcing(surface, effort)
                if may_shorten and long and self._shorten():
                    continue
            if survey.count >= 0.95 * wanted and not for_slope:
                return surface
            singles, groups = self._split(min(wanted - survey.count, survey.capacity / 2))
            groups = max(groups, min(int(for_slope / 3), 2 * survey.pool.groups))
            if len(survey.pool) >= survey.capacity // 2:
                survey.bank(survey.careful_fits(surface))

    def _blurs_forcing(self, surface: Surface, effort: Effort) -> bool:
        """Say whether a forcing moves the state, within a burst, in a way that the fit leaves out."""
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
        """Say whether the transient has gone, a slow one too. If not, ask for more healing."""
        tuner = self.tuner
        if not tuner.settled:
            return False
        if self._forgets_lift(surface, effort) if tuner.trend else self._slope_settled():
            return True
        tuner.least_healing = max(tuner.least_healing, 1.5 * self.survey.scales.healing)
        return False

    def _slope_settled(self) -> bool:
        """Compare the Jacobian with that of the bursts' later half, which common noise fixes well."""
        survey = self.survey
        powers = basis_ladder(survey.dimension)[survey.level + 1]
        whole, late = (
            survey.fit_with(powers, rows).jacobian(survey.centre)
            for rows in (survey.healing, (survey.healing + survey.clock.rows) // 2)
        )
        units = survey.radius / survey.radius[:, None]
        rate = max(np.abs(whole.value * units).max(), 1 / self.span)
        return bool((whole.bias_against(late, 36.0) * units).max() <= SLOPE_DRIFT * rate)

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
        return bool((means[0].bias_against(means[1], 16.0) <= effort.allowance).all())
