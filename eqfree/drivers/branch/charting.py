"""Sampling for a new chart, until a condition's answer is narrow."""

from collections.abc import Callable
from typing import Self

import attrs
import numpy as np

from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.basis import standard_error
from eqfree.core.errors import SimulationError
from eqfree.core.uncertainty import Uncertain
from eqfree.drivers.branch.aims import Aim
from eqfree.drivers.branch.chart import (
    TRUSTED,
    Chart,
    leaning,
    lies_outside,
    misfit_effect,
    slope_bias,
)
from eqfree.drivers.branch.conditions import Solution, jets
from eqfree.drivers.branch.design import (
    SHORT_ACTIVITY,
    ChartSurvey,
    ChartTuner,
    curved_axes,
)
from eqfree.drivers.branch.station import Miss
from eqfree.drivers.common.domain import pulled_inside
from eqfree.drivers.survey.activity import Activity
from eqfree.drivers.survey.basis_bias import shared_bias
from eqfree.drivers.survey.campaign import BIAS_SHARE, STOPPING_WIDENING, Campaign
from eqfree.drivers.survey.pool import Pool
from eqfree.drivers.survey.survey import Fits
from eqfree.drivers.survey.zeros import significance
from eqfree.estimators.drift.surface import Surface

SURELY_OFF = 4.0
MOST_MOVES, MOST_RETREATS = 6, 2
# A chart begins with half the bursts that its neighbour took, up to this many.
FIRST_BURSTS = 2000
# The choices for the share of bursts that run in groups.
SHARES = np.geomspace(0.03, 1.0, 12)
MOST_UNRESOLVED_BURSTS = 300_000
# A wider design is tried if the present one needs this many times the bursts that it has.
WORTH_WIDENING = 4
# A fit that misses this share of the drift's change may miss a root too.
MISLEADING_MISFIT = 0.015


@attrs.define(eq=False, slots=False, kw_only=True)
class Charting(Campaign):
    """A campaign whose answer is a condition's, in units of the wanted half-widths.

    Attributes
    ----------
    solution, rows
        The latest answer, and the aim's rows for it.
    scale : (d + 1,) array
        The size of the diagram.
    leftover, misfit, inner
        As in a Chart. ``checked`` is the design for which ``inner`` was fitted.
    may_widen, rests_on_slopes
        Whether the design has yet to be narrowed, and whether slopes limit the answer.
    saving
        The cost with the best share of groups, over the cost with the present one.
    """

    tuner: ChartTuner
    aim: Aim
    scale: FloatArray
    leftover: FloatArray
    misfit: FloatArray | float = 0.0
    inner: Surface | None = None
    checked: object = None
    may_widen: bool = True
    rests_on_slopes: bool = False
    surface: Surface | None = None
    saving: float = 1.0
    solution: Solution | None = None
    rows: FloatArray = attrs.Factory(lambda: np.empty(0))

    @classmethod
    def beside(cls, chart: Chart, aim: Aim, guess: FloatArray, scale: FloatArray) -> Self:
        """Start at ``guess`` with the scales of a neighbour."""
        tuner = chart.tuner.moved(guess, scale, chart.noiseless, aim.needs_slopes)
        if chart.bursts > FIRST_BURSTS:  # what cancelling gains may change along the branch
            tuner.survey.try_cancelling()
        spent = tuner.survey.sampler.cost
        charting = cls(
            tuner=tuner,
            tol=np.ones(1),
            spent_before=spent,
            aim=aim,
            scale=scale,
            leftover=chart.leftover,
        )
        if chart.bursts and not chart.noiseless:
            charting.plan(min(chart.bursts / 2, FIRST_BURSTS), chart.share)
        return charting

    @property
    def survey(self) -> ChartSurvey:
        return self.tuner.survey

    @property
    def cautious(self) -> bool:
        return self.aim.exists and not self.survey.noiseless

    def chart(self) -> Chart:
        """Return the latest fits. Without a check of their bias, they serve only as a hint."""
        survey = self.survey
        fits = self.fits or (Fits(*[self.surface] * 3) if self.surface else None)
        return Chart(
            fits,
            self.leftover,
            self.tuner.without_bursts(),
            survey.count,
            noiseless=survey.noiseless,
            share=survey.group_share(),
            unseen=survey.unseen_noise(self._each_drift) if survey.pool.batches else 0.0,
            cautious=self.cautious,
            misfit=self.misfit,
            inner=self.inner,
        )

    @property
    def _each_drift(self) -> FloatArray:
        return np.eye(self.survey.dimension - 1, self.survey.dimension)

    def refine(self, guess: FloatArray, most: float, report: Callable[[], None]) -> Solution | Miss:
        """Sample until the aim is met, unless that would take over ``most`` bursts."""
        survey, moves = self.survey, 0
        while True:
            self.groups = max(self.groups, survey.missing_groups(1))
            surface = self.surface = self._healed(self._surviving_fit(), guess)
            report()
            solution, n = self.solution, guess.size
            if not survey.parting and not survey.noiseless:
                survey.measure_parting(surface)
            if self._lengthen(surface):
                continue
            blur = solution.on(surface, solution.rows(0, n)).noise if solution else np.ones(n)
            if not solution or blur.max() > (0.8 if self.aim.exists else 0.3):
                miss = self._explore(surface, min(most, MOST_UNRESOLVED_BURSTS))
                # A design that is too wide hides an event as well as one that is too narrow.
                if miss and not (self.aim.exists and self.may_widen and self._narrow(0.25)):
                    return miss
                continue
            if lies_outside(survey, solution):
                return Miss.OUTSIDE
            guess = np.where(blur.max() < 0.3, solution.point, guess)
            centre = pulled_inside(survey.sampler, survey.centre, solution.point[None])[0]
            if (np.abs(centre - survey.centre) / survey.radius > TRUSTED + 2 * blur).any():
                moves += 1
                if moves > MOST_MOVES:
                    return Miss.ABSENT
                survey.recentre(guess := centre)
                continue
            own = answer = solution.on(surface, self.rows)
            if self.cautious:
                self.fits = survey.careful_fits(surface)
                answer = leaning(own, solution.on(self.fits.richer, self.rows))
            noisy, gain = answer.estimate(STOPPING_WIDENING), self._gain(solution)
            self.tol = np.ones(len(gain))
            self._share_groups(solution, own)
            clock, radius = survey.clock, survey.radius
            if self.advance(surface, guess, gain, noisy, self.tol)[1] and self._reaches(surface):
                return solution
            if survey.clock is clock and survey.radius is radius:
                needed = self.bursts_needed(noisy.half_width, 0 * self.tol, self.tol) * self.saving
                if needed > most and 20 * survey.count > most and (self.singles or self.groups):
                    return Miss.VAGUE
                if (
                    self.rests_on_slopes
                    and needed > WORTH_WIDENING * survey.count
                    and self._widen()
                ):
                    continue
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
        if tuner.fixed or tuner.lengthenings < 0 or survey.banked or survey.noiseless:
            return False
        if survey.misfit.share or 2 * survey.clock.length > tuner.local_length:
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
        count, at_floor = survey.count, tuner.at_floor
        if not tuner.lengthen(activity):
            return False
        tuner.shortest = 0.0
        survey.radius = np.where(at_floor, radius, survey.radius)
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
        state = np.arange(survey.dimension) < survey.dimension - 1
        if (
            survey.misfit.share > MISLEADING_MISFIT
            and not survey.noiseless
            and self._narrow(0.6, state)
        ):
            return None
        if (not tuner.settled and tuner.lengthen(activity)) or tuner.adapt_length(activity, 0.5):
            return None
        fitted, middle = surface.coefficients, np.zeros(survey.dimension)
        jet = jets(surface, survey.clock.length, middle, fitted.values)
        noise = standard_error(jets(surface, survey.clock.length, middle, fitted.deviations))
        effects = np.abs(np.linalg.pinv(jet[:, 1:])) @ noise
        off = not self.aim.exists and survey.count >= FIRST_BURSTS and self._is_off(surface)
        if self.aim.exists and survey.count >= FIRST_BURSTS and self._widen():
            return None
        if off or (not self.solution and effects.max() < (0.01 if self.aim.exists else 0.05)):
            tuner.require_separation(activity)
            return Miss.ABSENT
        if survey.noiseless and self._narrow(0.4):
            return None
        if survey.count > most / 5 or survey.noiseless:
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

    def _share_groups(self, solution: Solution, own: Uncertain) -> None:
        """Find the split between singles and groups that meets the aim with the fewest bursts."""
        survey = self.survey
        errors = solution.surface.drift(solution.point).deviations @ self._gain(solution).T
        value, slope = np.square([errors, own.deviations - errors]).sum(axis=1)
        # A group costs three bursts, and tells as much of the drift's value as one.
        share, shares = survey.share_in_groups, SHARES[:, None]
        variances = value * (1 - 2 * share / 3) / (1 - 2 * shares / 3) + slope * share / shares
        limiting = (value + slope).argmax()
        self.rests_on_slopes = bool(slope[limiting] > 3 * value[limiting])
        worst = variances.max(axis=1)
        survey.least_share = float(SHARES[worst.argmin()])
        self.saving = min(worst.min() / max((value + slope).max(), 1e-300), 1.0)

    def _widen(self) -> bool:
        """Lengthen the lever on slopes. The place of a flat fold gains as its square."""
        survey = self.survey
        if not self.may_widen or survey.noiseless or survey.banked or survey.misfit.share:
            return False
        if not self.tuner.widen(self.scale, state=self.aim.exists or self.aim.needs_slopes):
            return False
        self.plan(survey.count, 0.75)
        return True

    def _narrow(self, factor: float, axes: BoolArray | bool = True) -> bool:
        self.may_widen = False
        if not self.tuner.narrow(factor, self.solution.point if self.solution else None, axes):
            return False
        self.singles = self.groups = 0
        return True

    def plan_towards(self, needed: float, gain: FloatArray) -> None:
        """Aim a little past the need. A branch has many charts, and each round refits one."""
        survey = self.survey
        share, grouped = survey.group_share(), survey.share_in_groups
        super().plan_towards(needed * self.saving, gain)
        total = np.clip(1.1 * needed * self.saving, 1.2 * survey.count, 16 * survey.count)
        more = total - survey.count
        wanted = (share * total - grouped * survey.count) / more
        self.plan(more, float(np.clip(wanted, SHARES[0], 1.0)), check=True)

    def answer_bias(self, surface: Surface, x: FloatArray, gain: FloatArray) -> FloatArray:
        assert self.solution
        self.fits = self.fits or self.survey.careful_fits(surface)
        if not self.survey.noiseless:
            self.misfit = shared_bias(self.survey, self.fits, self._each_drift)
        design = self.survey.clock, *self.survey.radius, *self.survey.centre
        if self.cautious and design != self.checked:
            self.inner, self.checked = self.survey.inner_fit(self.solution.point), design
        chart = attrs.evolve(self.chart(), cautious=False)
        return np.asarray(chart.measure_seen(self.solution, self.rows).bias)

    def cut_bias(self, surface: Surface, x: FloatArray, gain: FloatArray, goal: FloatArray) -> bool:
        """Change the survey if bias, or misfit that looks like noise, stands in the way."""
        assert self.solution
        assert self.fits
        survey, tuner = self.survey, self.tuner
        own, richer, later = (
            self.solution.on(f, self.rows) for f in attrs.astuple(self.fits, recurse=False)
        )
        noiseless, short = survey.noiseless, own.noise > 0.3
        misfit = own.noise * (short & (richer.noise < own.noise / 2))
        unhealed = own.noise * (short & (later.noise < own.noise / 2))
        basis = np.maximum(own.bias_against(richer, 9.0), misfit).max()
        healing = np.maximum(own.bias_against(later, 9.0), unhealed).max()
        if noiseless and healing <= BIAS_SHARE:
            basis = max(basis, (own.noise * short).max())
        limit = 3 * BIAS_SHARE if survey.banked else BIAS_SHARE
        stray = misfit_effect(self.solution, self.rows, self.misfit).max()
        # Bursts feel more of a misfit as they spread, which passes for a transient.
        basis, healing = max(basis, stray), healing - 2 * stray
        tilt = slope_bias(self.solution, self.rows, self.inner).max()
        factor = float(np.clip((BIAS_SHARE / max(basis, tilt, BIAS_SHARE)) ** 0.25, 0.2, 0.5))
        axes = noiseless or curved_axes(self.fits)
        if not (
            (healing > max(limit, basis) and tuner.heal_longer())
            or (tilt > 3 * BIAS_SHARE and self._narrow(factor))
            or (basis > limit and not noiseless and tuner.enrich())
            or (basis > 2 * limit and self._narrow(factor, axes))
            or (basis > 2 * limit and self._narrow(factor))
            or (basis > 2 * limit and tuner.shorten())
            or (healing > limit and tuner.heal_longer())
            or (healing > 2 * limit and tuner.lengthen(tuner.activity(surface)))
            # A lift that is exact at the centre hides its transient from all but the slopes.
            or (tuner.slope_wanders(self.fits, x) and tuner.heal_longer())
        ):
            return False
        survey.forget_bank()
        self.singles = self.groups = 0
        return True
