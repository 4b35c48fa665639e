"""A local polynomial in state and parameter, sampled until a condition's answer is narrow."""

from collections.abc import Callable
from typing import Protocol

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.basis import standard_error
from eqfree.core.errors import SimulationError
from eqfree.core.uncertainty import Uncertain
from eqfree.drivers.activity import Activity
from eqfree.drivers.branch.augmented import AugmentedSampler
from eqfree.drivers.branch.conditions import Solution, jets
from eqfree.drivers.branch.station import Miss
from eqfree.drivers.campaign import BIAS_SHARE, STOPPING_WIDENING, Campaign
from eqfree.drivers.domain import pulled_inside
from eqfree.drivers.pool import Pool
from eqfree.drivers.survey import Fits, Survey
from eqfree.drivers.tuning import MOST_GROWTH, Tuner
from eqfree.drivers.zeros import significance
from eqfree.estimators.surface import Surface

# The least radius, as a share of the diagram: a long lever on slopes, unless curvature forbids it.
WIDEST_REACH, NARROWEST_REACH = 0.08, 1e-6
LONGEST_LEVER = 6.0
SURELY_OFF = 4.0
# Fitting costs the same for a burst of any length, so where many are needed they are made long.
SHORT_ACTIVITY, LONGEST_ACTIVITY = 0.2, 1.2
# In radii: an answer further than this from the centre gets a design of its own.
TRUSTED = 0.75
MOST_MOVES, MOST_RETREATS = 6, 2
# A patch begins with half the bursts that its neighbour took, up to this many.
FIRST_BURSTS = 2000
# The choices for the share of bursts that run in groups.
SHARES = np.geomspace(0.03, 1.0, 12)
MOST_UNRESOLVED_BURSTS = 300_000


class Aim(Protocol):
    """A condition to solve, and how narrowly."""

    @property
    def exists(self) -> bool:
        """Whether the answer is known to be near, so that only noise can hide it."""

    @property
    def needs_slopes(self) -> bool:
        """Whether the answer rests on the Jacobian, for which a wide design pays."""

    def solve(self, surface: Surface, length: float, guess: FloatArray) -> Solution | None: ...

    def rows(self, solution: Solution) -> FloatArray:
        """Return the linear functions of the solution whose half-widths must be under 1."""


class PatchSurvey(Survey):
    """A survey whose answer may rest on slopes, and so need a larger share of groups."""

    sampler: AugmentedSampler
    least_share: float = 0.0

    def group_share(self) -> float:
        return max(super().group_share(), self.least_share)


class PatchTuner(Tuner):
    """Leaves the lengthening of noisy bursts to its patch, which wants them long."""

    def adapt_length(self, activity: Activity, spent: float) -> bool:
        if activity.least > LONGEST_ACTIVITY or activity.growth > MOST_GROWTH:
            return self.shorten()
        wasteful = self.survey.healing > self.survey.clock.rows / 4
        return wasteful and activity.most < SHORT_ACTIVITY and super().adapt_length(activity, spent)


@attrs.frozen(eq=False)
class Chart:
    """What is kept of a finished patch: its fits, and its scales to start the next one from.

    ``leftover`` (d,) is the bias that healing leaves in the drift.
    """

    fits: Fits | None
    leftover: FloatArray
    tuner: Tuner
    reach: float
    bursts: int
    noiseless: bool = False
    share: float = 0.0

    def measure(self, solution: Solution, rows: FloatArray) -> Uncertain:
        """Return ``rows @ solution.value``, with its noise and all of its bias."""
        assert self.fits
        own, richer, later = (
            solution.on(fit, rows) for fit in attrs.astuple(self.fits, recurse=False)
        )
        gain, dt = np.abs(solution.gain(rows)), self.tuner.survey.clock.dt or np.inf
        healing = np.maximum(own.bias_against(later), gain @ self.leftover)
        # The floating-point numbers of a simulator hide a drift that moves them by under a bit.
        last_bit = np.spacing(np.abs(solution.point) + solution.radius)[:-1]
        rounding = gain @ last_bit / min(dt, solution.length / 16)
        return own.with_bias(own.bias_against(richer), healing, rounding)

    def holds(self, point: FloatArray) -> bool:
        survey = self.tuner.survey
        return bool((np.abs(point - survey.centre) <= TRUSTED * survey.radius).all())

    def read(self, aim: Aim, guess: FloatArray) -> tuple[Solution, float] | None:
        """Solve without sampling. Also give the worst half-width, as a multiple of the aim's."""
        if not self.fits or not self.holds(guess):
            return None
        solution = aim.solve(self.fits.main, self.tuner.survey.clock.length, guess)
        if not solution or not self.holds(solution.point) or _outside(self.tuner.survey, solution):
            return None
        answer = self.measure(solution, aim.rows(solution)).estimate(STOPPING_WIDENING)
        return solution, float(answer.half_width.max())


@attrs.define(eq=False, slots=False, kw_only=True)
class Patch(Campaign):
    """A campaign whose answer is a condition's, in units of the wanted half-widths.

    Attributes
    ----------
    solution, rows
        The latest answer, and the aim's rows for it.
    saving
        The cost with the best share of groups, over the cost with the present one.
    """

    aim: Aim
    reach: float
    leftover: FloatArray
    saving: float = 1.0
    solution: Solution | None = None
    rows: FloatArray = attrs.Factory(lambda: np.empty(0))

    @classmethod
    def beside(cls, chart: Chart, aim: Aim, guess: FloatArray, scale: FloatArray) -> "Patch":
        """Start a patch at ``guess`` with the time scales of a neighbour."""
        old = chart.tuner.survey
        assert isinstance(old, PatchSurvey)
        centre = pulled_inside(old.sampler, old.centre, guess[None])[0]
        survey = attrs.evolve(old, sampler=old.sampler.near(centre))
        reach = min(1.25 * chart.reach, WIDEST_REACH)
        floor = reach * scale
        floor[:-1] /= np.sqrt(guess.size - 1)
        noisy = old.radius > 1.3 * chart.tuner.floor
        if not chart.noiseless and old.parting:
            # The parameter needs as long a lever as the noise has given the state.
            lever = (old.radius / scale)[:-1].max() * old.by_parting((1.0, 2.5)) / WIDEST_REACH
            floor[-1] *= np.clip(lever, 1.0, LONGEST_LEVER)
            if aim.needs_slopes:
                wider = old.by_parting((1.0, 2.0)) * reach / WIDEST_REACH
                floor[:-1] = np.maximum(floor, wider * old.radius)[:-1]
        # What neighbours showed of the fast variables fades, since they change along the branch.
        remembered = 0.75 * chart.tuner.least_healing
        tuner = attrs.evolve(
            chart.tuner, survey=survey, floor=floor, least_healing=remembered, lengthenings=0
        )
        tuner.shortest, tuner.longest = 0.0, max(tuner.longest, old.clock.length)
        survey.move(centre, np.maximum(floor, noisy * np.append(old.radius[:-1], 0)))
        patch = cls(tuner=tuner, tol=np.ones(1), aim=aim, reach=reach, leftover=chart.leftover)
        if chart.bursts and not chart.noiseless:
            patch.plan(min(chart.bursts / 2, FIRST_BURSTS), chart.share)
        return patch

    def chart(self) -> Chart:
        survey = attrs.evolve(self.survey, pool=Pool(), fine=None)
        survey.forget_bank()
        tuner = attrs.evolve(self.tuner, survey=survey, diffusion_from=None)
        sizes = self.survey.count, self._noiseless(), self.survey.group_share()
        return Chart(self.fits, self.leftover, tuner, self.reach, *sizes)

    def refine(self, guess: FloatArray, most: float, report: Callable[[], None]) -> Solution | Miss:
        """Sample until the aim is met, unless that would take over ``most`` bursts."""
        survey, moves = self.survey, 0
        while True:
            self.groups = max(self.groups, survey.missing_groups(1))
            surface = self._healed(self._surviving_fit(), guess)
            report()
            solution, n = self.solution, guess.size
            if not survey.parting and not self._noiseless():
                survey.measure_parting(surface)
            if self._lengthen(surface):
                continue
            blur = solution.on(surface, solution.rows(0, n)).noise if solution else np.ones(n)
            if not solution or blur.max() > (0.8 if self.aim.exists else 0.3):
                if miss := self._explore(surface, min(most, MOST_UNRESOLVED_BURSTS)):
                    return miss
                continue
            if _outside(survey, solution):
                return Miss.OUTSIDE
            guess = np.where(blur.max() < 0.3, solution.point, guess)
            centre = pulled_inside(survey.sampler, survey.centre, solution.point[None])[0]
            if (np.abs(centre - survey.centre) / survey.radius > TRUSTED + 2 * blur).any():
                moves += 1
                if moves > MOST_MOVES:
                    return Miss.ABSENT
                self._recentre(guess := centre)
                continue
            own = solution.on(surface, self.rows)
            noisy, gain = own.estimate(STOPPING_WIDENING), self._gain(solution)
            self.tol = np.ones(len(gain))
            self._share_groups(solution, own)
            clock, radius = survey.clock, survey.radius
            if self.advance(surface, guess, gain, noisy, self.tol)[1] and self._reaches(surface):
                return solution
            if survey.clock is clock and survey.radius is radius:
                needed = survey.count * noisy.half_width.max() ** 2 * self.saving
                if needed > most and 20 * survey.count > most and (self.singles or self.groups):
                    return Miss.VAGUE
                self._cap_batch(most)
                self.tuner.travel_to(survey.centre, surface)

    def _surviving_fit(self) -> Surface:
        """Run the next batch. If bursts blow up, as unstable ones may, make them more local."""
        for _ in range(MOST_RETREATS):
            try:
                return self.next_fit()
            except SimulationError:
                self.survey.pool = Pool()
                if not self.tuner.shorten() | self._narrow(0.5):
                    raise
                self.groups = self.survey.missing_groups(1)
        return self.next_fit()

    def _lengthen(self, surface: Surface) -> bool:
        """Double noisy bursts that are short for every value of the parameter in the design."""
        survey, tuner = self.survey, self.tuner
        if tuner.fixed or tuner.lengthenings < 0 or survey.banked or self._noiseless():
            return False
        if not FIRST_BURSTS / 4 <= survey.count <= 4 * FIRST_BURSTS:
            return False
        radius, edge = survey.radius, np.eye(survey.dimension)[-1] * survey.radius
        places = pulled_inside(
            survey.sampler, survey.centre, survey.centre + np.array([edge, -edge])
        )
        for place in (survey.centre, *places):
            activity = Activity.of(surface, place, radius, survey.clock.length)
            if activity.flat or activity.most > SHORT_ACTIVITY:
                return False
        count = survey.count
        if not tuner.lengthen(activity):
            return False
        tuner.shortest = 0.0
        survey.radius = np.where(radius > 1.3 * tuner.floor, survey.radius, radius)
        self.plan(count / 2, survey.group_share())
        return True

    def _cap_batch(self, most: float) -> None:
        """Look before leaping, since a first estimate of the cost is rough."""
        share = min(max(most / 4, self.survey.count) / max(self.singles + 3 * self.groups, 1), 1)
        self.singles, self.groups = int(share * self.singles), int(share * self.groups)

    def _reaches(self, surface: Surface) -> bool:
        """Say whether the design is about as wide as the noise spreads the bursts."""
        survey = self.survey
        if survey.banked:
            return True
        spread = survey.pool.largest.central(1024).paths[:, -1].std(axis=0)
        return bool((spread < survey.radius).all())

    def _healed(self, surface: Surface, guess: FloatArray) -> Surface:
        """Choose the healing that the aim calls for, and solve on the fit that it gives."""
        survey, tuner = self.survey, self.tuner
        drift = surface.drift(survey.centre)
        rough = np.maximum(drift.noise, 1e-3 * survey.radius / survey.clock.length)[:-1]
        allowance = rough / 2
        if solution := self._solve(surface, guess):
            effect = np.abs(solution.gain(self.rows)).max(axis=0) * np.sqrt(rough.size)
            allowance = BIAS_SHARE / np.maximum(effect, 1e-3 / rough)
        if survey.banked:
            return surface
        healed = tuner.heal(
            surface, np.eye(rough.size, guess.size), allowance, drift.noise[:-1] / 2
        )
        self.leftover = np.asarray(tuner.leftover)
        solution = solution if healed is surface else self._solve(healed, guess)
        tuner.leftover = np.abs(solution.gain(self.rows)) @ self.leftover if solution else 0.0
        return healed

    def _solve(self, surface: Surface, guess: FloatArray) -> Solution | None:
        self.solution = self.aim.solve(surface, self.survey.clock.length, guess)
        if self.solution:
            self.rows = self.aim.rows(self.solution)
        return self.solution

    def _gain(self, solution: Solution) -> FloatArray:
        return np.pad(solution.gain(self.rows), ((0, 0), (0, 1)))

    def _explore(self, surface: Surface, most: float) -> Miss | None:
        """With no clear answer, plan a better look, or say why none will help."""
        survey, tuner = self.survey, self.tuner
        activity = tuner.activity(surface)
        if (not tuner.settled and tuner.lengthen(activity)) or tuner.adapt_length(activity, 0.5):
            return None
        fitted, middle = surface.coefficients, np.zeros(survey.dimension)
        jet = jets(surface, survey.clock.length, middle, fitted.values)
        noise = standard_error(jets(surface, survey.clock.length, middle, fitted.deviations))
        effects = np.abs(np.linalg.pinv(jet[:, 1:])) @ noise
        off = not self.aim.exists and survey.count >= FIRST_BURSTS and self._is_off(surface)
        if off or (not self.solution and effects.max() < (0.01 if self.aim.exists else 0.05)):
            tuner.require_separation(activity)
            return Miss.ABSENT
        if self._noiseless() and self._narrow(0.4):
            return None
        if survey.count > most / 5 or self._noiseless():
            tuner.require_separation(activity)
            return Miss.VAGUE
        self.plan(2 * survey.count, 0.75)
        tuner.travel_to(survey.centre, surface)
        return None

    def _is_off(self, surface: Surface) -> bool:
        """Say whether the centre is surely no root, and the fit shows none within reach."""
        drift = surface.drift(self.survey.centre)
        strength = significance(Uncertain(drift.value[:-1], drift.deviations[:, :-1]))
        near = self.solution and np.abs(self.solution.place).max() < 1
        return strength > SURELY_OFF and not near

    def _recentre(self, centre: FloatArray) -> None:
        survey = self.survey
        assert isinstance(survey, PatchSurvey)
        survey.forget_bank()
        survey.pool, survey.sampler = Pool(), survey.sampler.near(centre)
        survey.move(centre)

    def _share_groups(self, solution: Solution, own: Uncertain) -> None:
        """Find the split between singles and groups that meets the aim with the fewest bursts."""
        survey = self.survey
        assert isinstance(survey, PatchSurvey)
        errors = solution.surface.drift(solution.point).deviations @ self._gain(solution).T
        value, slope = np.square([errors, own.deviations - errors]).sum(axis=1)
        # A group costs three bursts, and tells as much of the drift's value as one.
        share, shares = 3 * survey.pool.groups / len(survey.pool), SHARES[:, None]
        variances = value * (1 - 2 * share / 3) / (1 - 2 * shares / 3) + slope * share / shares
        worst = variances.max(axis=1)
        survey.least_share = float(SHARES[worst.argmin()])
        self.saving = min(worst.min() / max((value + slope).max(), 1e-300), 1.0)

    def _noiseless(self) -> bool:
        """Say whether the bursts from the centre all but coincide, so that errors are misfit."""
        if not self.survey.pool.batches:
            return False
        ends = self.survey.pool.largest.central(64).paths[:, -1]
        return len(ends) > 1 and bool((np.ptp(ends, axis=0) < 1e-7 * self.survey.radius).all())

    def _narrow(self, factor: float) -> bool:
        """Shrink the part of the radius that the noise does not set."""
        survey, tuner = self.survey, self.tuner
        if self.reach * factor < NARROWEST_REACH:
            return False
        free = survey.radius <= 1.3 * tuner.floor
        self.reach, tuner.floor = self.reach * factor, tuner.floor * factor
        centre = self.solution.point if self.solution else survey.centre
        centre = np.clip(centre, survey.centre - survey.radius, survey.centre + survey.radius)
        survey.radius = survey.radius * np.where(free | self._noiseless(), factor, 1.0)
        self._recentre(pulled_inside(survey.sampler, survey.centre, centre[None])[0])
        self.singles = self.groups = 0
        return True

    def plan_towards(self, needed: float, gain: FloatArray) -> None:
        """Aim a little past the need. A branch has many patches, and each round refits one."""
        survey = self.survey
        share, grouped = survey.group_share(), 3 * survey.pool.groups / len(survey.pool)
        super().plan_towards(needed * self.saving, gain)
        total = np.clip(1.1 * needed * self.saving, 1.2 * survey.count, 16 * survey.count)
        more = total - survey.count
        wanted = (share * total - grouped * survey.count) / more
        self.plan(more, float(np.clip(wanted, SHARES[0], 1.0)), check=True)

    def answer_bias(self, surface: Surface, x: FloatArray, gain: FloatArray) -> FloatArray:
        assert self.solution
        self.fits = self.fits or self.survey.careful_fits(surface)
        return np.asarray(self.chart().measure(self.solution, self.rows).bias)

    def cut_bias(self, surface: Surface, x: FloatArray, gain: FloatArray, goal: FloatArray) -> bool:
        """Change the survey if bias, or misfit that looks like noise, stands in the way."""
        assert self.solution
        assert self.fits
        survey, tuner = self.survey, self.tuner
        own, richer, later = (
            self.solution.on(f, self.rows) for f in attrs.astuple(self.fits, recurse=False)
        )
        noiseless, short = self._noiseless(), own.noise > 0.3
        misfit = own.noise * (short & (richer.noise < own.noise / 2))
        unhealed = own.noise * (short & (later.noise < own.noise / 2))
        basis = np.maximum(own.bias_against(richer, 9.0), misfit).max()
        healing = np.maximum(own.bias_against(later, 9.0), unhealed).max()
        if noiseless and healing <= BIAS_SHARE:
            basis = max(basis, (own.noise * short).max())
        limit = 3 * BIAS_SHARE if survey.banked else BIAS_SHARE
        free = noiseless or self.reach > WIDEST_REACH / 8
        free |= bool((survey.radius <= 1.3 * tuner.floor)[:-1].any())
        factor = float(np.clip((BIAS_SHARE / max(basis, BIAS_SHARE)) ** 0.25, 0.2, 0.5))
        if not (
            (healing > max(limit, basis) and tuner.heal_longer())
            or (basis > limit and not noiseless and tuner.enrich())
            or (basis > 2 * limit and free and self._narrow(factor))
            or (basis > 2 * limit and tuner.shorten())
            or (healing > limit and tuner.heal_longer())
            or (healing > 2 * limit and tuner.lengthen(tuner.activity(surface)))
        ):
            return False
        survey.forget_bank()
        self.singles = self.groups = 0
        return True


def _outside(survey: Survey, solution: Solution) -> bool:
    """Say whether an answer lies clearly outside what the model can lift."""
    point = solution.point
    inside = pulled_inside(survey.sampler, survey.centre, point[None])[0]
    noise = solution.on(solution.surface, solution.rows(0, point.size)).noise
    return bool((np.abs(inside - point) / solution.radius > 4 * noise + 1e-3)[:-1].any())
