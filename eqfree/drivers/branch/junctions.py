"""Watching for branch points ahead of a walk.

Noise opens a crossing into two corners, and a walk that followed one would change branches unseen.
So each saddle of the drift is studied first, and is crossed in one step unless its gap is real.
"""

import contextlib

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.drivers.branch.aims import CLEAR_LEVEL, SaddleAim
from eqfree.drivers.branch.atlas import CHEAP_BURSTS, Atlas
from eqfree.drivers.branch.chart import Chart
from eqfree.drivers.branch.conditions import Solution
from eqfree.drivers.branch.readings import Local, is_open
from eqfree.drivers.branch.saddle import Saddle
from eqfree.drivers.branch.station import LOST, Crossing, Miss, Station, Step, angle
from eqfree.drivers.branch.walk import LONGEST
from eqfree.drivers.common.domain import pulled_inside

# In radii: how far off a chart can show a saddle, and the standard error of a credible one.
SIGHT, BLURRED = 1.3, 0.4
# In radians: how far a tangent may point from a saddle that the branch is aimed at. More is allowed
# where a closer look would be dear.
AIMED, AHEAD = 0.4, 0.8
# In steps: no station is placed nearer than this before a branch point.
CLEARANCE = 0.5
# A branch runs along the domain's edge if it leaves it by under this share of what the other does.
ALONG_EDGE = 0.2
# A saddle must show again within this many times the bursts that first showed it.
SECOND_LOOK = 12


@attrs.frozen(eq=False)
class Junction:
    """A saddle, the chart that shows it, and whether its gap is real."""

    chart: Chart
    saddle: Saddle
    open: bool

    @property
    def point(self) -> FloatArray:
        return self.saddle.solution.point

    def bearing(self, station: Station, scale: FloatArray) -> float:
        """Return the angle between a station's tangent and the way here, less its noise."""
        return angle(station.tangent / scale, (self.point - station.point) / scale) - station.wobble

    def matters(self, origin: Station, step: Step) -> bool:
        """Say whether a step must reckon with it: a real gap nearby, or a crossing ahead."""
        low, high = self.chart.tuner.survey.sampler.parameter.bounds or (-np.inf, np.inf)
        margin = self.saddle.metric[-1]
        within = low - margin < self.point[-1] < high + margin
        return self.open or (bool(within) and self.bearing(origin, step.scale) < np.pi / 2)

    def before_step(self, origin: Station, step: Step) -> Crossing | Miss | None:
        """Return what takes the place of a step that would come too near, if it would."""
        if self.open:
            return None
        distance = self._distance(origin, step)
        # Ever shorter steps towards a branch point cost ever more.
        dear = origin.local.chart.bursts > CHEAP_BURSTS
        if self.bearing(origin, step.scale) < (AHEAD if dear else AIMED):
            reach = (1 + CLEARANCE) * max(step.length, dear * LONGEST)
            return self._crossing(origin, step) if distance < reach else None
        # The branch may yet bend towards it, or pass it by.
        return Miss.CROWDED if step.length > (1 - CLEARANCE) * distance else None

    def after_step(
        self, origin: Station, step: Step, outcome: Station | Miss
    ) -> Station | Miss | Crossing:
        """Cross, if the branch is lost in noise close by, or was aimed here and has turned away."""
        if self.open:
            return outcome
        aimed = self.bearing(origin, step.scale) < AIMED
        if isinstance(outcome, Station):
            astray = aimed and self.bearing(outcome, step.scale) > AIMED
        else:
            astray = aimed or self._distance(origin, step) < CLEARANCE * LONGEST
        return self._crossing(origin, step) if astray else outcome

    def _distance(self, origin: Station, step: Step) -> float:
        return float(np.linalg.norm((self.point - origin.point) / step.scale))

    def drift_weights(self) -> FloatArray:
        """Return the combination of the drift whose error must be under 1 to keep the gap open."""
        solution = self.saddle.solution
        null = solution.others[:-1] * solution.length / solution.radius[:-1]
        return null * CLEAR_LEVEL / abs(self.saddle.level)

    def _crossing(self, origin: Station, step: Step) -> Crossing | Miss:
        """Return the way on for a walk from ``origin``."""
        solution, sampler = self.saddle.solution, self.chart.tuner.survey.sampler
        onward, other = self.saddle.lines(self.point - origin.point, step.scale)
        rows = solution.radius[:, None] * solution.rows(0, onward.size)
        across = self.chart.measure(solution, rows).estimate().half_width
        point = self.point
        # No station fits between a branch point and a bound that all but passes through it.
        for bound in sampler.parameter.bounds or ():
            if abs(point[-1] - bound) < across[-1] + self.saddle.metric[-1]:
                point[-1] = bound
        ends = point + CLEARANCE * step.length * np.array([onward, other, -other])
        inside = pulled_inside(sampler, self.chart.tuner.survey.centre, ends)
        outside = np.linalg.norm(((ends - inside) / step.scale)[:, :-1], axis=1)
        if outside[0] > ALONG_EDGE * outside.max():
            return Miss.OUTSIDE
        start = Station.rough(point, onward, Local(self.chart))
        return Crossing(attrs.evolve(start, across=across))


@attrs.define(eq=False)
class Lookout:
    """Finds the junction that a station heads for.

    Attributes
    ----------
    studied
        The charts that were sampled to settle a junction's gap.
    dismissed
        The charts whose saddle did not show again on fresh bursts.
    """

    atlas: Atlas
    studied: list[Chart] = attrs.Factory(list)
    dismissed: list[Chart] = attrs.Factory(list)

    def ahead(self, origin: Station, step: Step, chart: Chart | None) -> Junction | None:
        """Return the junction that a studied chart, or this one, shows ahead of ``origin``."""
        if origin.local.aim is None:  # the walk is only setting out
            return None
        for studied in self.studied:
            if junction := self._sight(origin, step, studied):
                return junction
        if not chart or chart in self.dismissed or not (hint := self._sight(origin, step, chart)):
            return None
        if hint.open:
            return hint
        with contextlib.suppress(*LOST):
            if junction := self.study(hint.point, chart):
                return junction if junction.matters(origin, step) else None
        self.dismissed.append(chart)
        return None

    def _sight(self, origin: Station, step: Step, chart: Chart) -> Junction | None:
        survey = chart.tuner.survey
        if not chart.fits or (np.abs(step.guess - survey.centre) > 2 * SIGHT * survey.radius).any():
            return None
        guess = np.clip(step.guess, survey.centre - survey.radius, survey.centre + survey.radius)
        surface = chart.fits.main
        for start in (guess, survey.centre)[: 1 + bool((guess != survey.centre).any())]:
            solution = SaddleAim().solve(surface, survey.clock.length, start)
            if not solution or np.abs(solution.place).max() > SIGHT:
                continue
            if solution.on(surface, solution.rows(0, guess.size)).noise.max() > BLURRED:
                continue
            if (junction := self._junction(chart, solution)) and junction.matters(origin, step):
                return junction
        return None

    def study(self, guess: FloatArray, beside: Chart) -> Junction | None:
        """Settle a gap on fresh bursts: a walk keeps the fits whose noise made its way easy.

        Noisy slopes also make saddles of their own, so a cheap look comes first.
        """
        atlas, known = self.atlas, self.studied + [beside] * beside.noiseless
        most = max(SECOND_LOOK * beside.bursts, CHEAP_BURSTS)
        found = atlas.find(SaddleAim(), guess, beside, most, known)
        if not isinstance(found, Miss):
            chart, solution = found
            found = atlas.find(SaddleAim(atlas.resolution), solution.point, chart, np.inf, [chart])
        junction = None if isinstance(found, Miss) else self._junction(*found)
        if junction and junction.chart not in self.studied:
            self.studied.append(junction.chart)
        return junction

    def _junction(self, chart: Chart, solution: Solution) -> Junction | None:
        saddle = Saddle.of(solution, self.atlas.resolution)
        return Junction(chart, saddle, is_open(chart, saddle)) if saddle else None
