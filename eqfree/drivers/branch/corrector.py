"""The corrector for a few variables: local polynomials in state and parameter."""

from collections.abc import Sequence

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.results.branch import Event
from eqfree.drivers.branch.aims import EventAim, PointAim
from eqfree.drivers.branch.atlas import CHEAP_BURSTS, Atlas
from eqfree.drivers.branch.chart import Chart
from eqfree.drivers.branch.junctions import Junction, Lookout
from eqfree.drivers.branch.readings import read_event, read_station
from eqfree.drivers.branch.station import Crossing, Miss, Station, Step

# To find the way, a point is needed to this share of a step, but no closer than this share of the
# diagram, or of a chart: the tangent comes from slopes, so noise in the place hardly turns it.
STEP_SHARE, FINEST_SHARE, RADIUS_SHARE = 0.4, 0.012, 0.2
# A step may cost this many times the last before it is called vague.
DEARER = 12
STEPS_PER_RADIUS = 5


@attrs.define(eq=False)
class ChartCorrector:
    """Reads stations and events from an atlas."""

    atlas: Atlas
    lookout: Lookout

    def station(
        self, aim: PointAim, guess: FloatArray, beside: Chart, most: float, known: Sequence[Chart]
    ) -> Station | Miss:
        found = self.atlas.find(aim, guess, beside, most, known)
        return found if isinstance(found, Miss) else read_station(*found, aim)

    def correct(self, origin: Station, step: Step) -> Station | Miss | Crossing:
        self.atlas.scale = np.append(step.scale[:-1] * step.zoom, step.scale[-1])
        junction = self.lookout.ahead(origin, step, origin.local.chart)
        if junction and (verdict := junction.before_step(origin, step)):
            return verdict
        outcome = self._step(origin, step, junction)
        if not junction and (junction := self.lookout.ahead(origin, step, self.atlas.latest)):
            if verdict := junction.before_step(origin, step):
                return verdict
            outcome = self._step(origin, step, junction) if junction.open else outcome
        return junction.after_step(origin, step, outcome) if junction else outcome

    def _step(self, origin: Station, step: Step, junction: Junction | None) -> Station | Miss:
        chart = origin.local.chart
        goal = max(STEP_SHARE * step.length, FINEST_SHARE) * step.scale
        goal[:-1] = np.maximum(goal, RADIUS_SHARE / step.zoom * chart.tuner.survey.radius)[:-1]
        # No step is taken from a bound, where a one-sided design knows the tangent poorly.
        last = step.pinned and chart.fits is not None
        goal[:-1] *= 1 + last
        aim = PointAim(step.normal, step.guess, goal, None if last else step.scale)
        known, bursts = [] if step.fresh else [chart, *self.atlas.charts[-1:]], chart.bursts
        if junction and junction.open:
            aim = attrs.evolve(aim, drift_weights=junction.drift_weights())
            known, bursts = [junction.chart, *known], max(bursts, junction.chart.bursts)
        most = step.patience * max(DEARER * bursts, CHEAP_BURSTS)
        # Short steps mean fine structure, which a wide chart would smooth over.
        reach = np.minimum(chart.tuner.reach, STEPS_PER_RADIUS * step.length)
        beside = attrs.evolve(chart, tuner=attrs.evolve(chart.tuner, reach=reach))
        return self.station(aim, step.guess, beside, most, known)

    def crosses(self, before: Station, after: Station) -> bool:
        guess, beside = _zero_of_test("branch", [before, after])
        junction = self.lookout.study(guess, beside)
        if junction is None or junction.open:
            return False
        return self._is_between(junction.point, guess, before, after, before.across)

    def _is_between(
        self, point: FloatArray, guess: FloatArray, first: Station, last: Station, noise: FloatArray
    ) -> bool:
        offsets = np.array([point - guess, last.point - first.point, noise]) / self.atlas.scale
        offset, span, blur = np.linalg.norm(offsets, axis=1)
        return bool(offset <= 1.5 * span + 2 * blur)

    def locate(self, kind: str, stations: Sequence[Station], goal: float) -> Event | None:
        """Locate the event between the first and last of some stations, if it is there."""
        atlas, first, last = self.atlas, stations[0], stations[-1]
        guess, beside = _zero_of_test(kind, stations)
        points = np.array([station.point for station in stations])
        aim = EventAim(kind, goal, points)
        # The walk keeps the fits whose noise let it pass, so they would put a fold too far out.
        known = [chart for chart in reversed(atlas.charts) if chart.noiseless]
        found = atlas.find(aim, guess, beside, np.inf, known)
        if isinstance(found, Miss):
            return None
        chord = last.point - first.point
        event = read_event(kind, *found, chord, atlas.resolution)
        if event is None:
            return None
        noise = np.append(event.x.half_width, event.parameter.half_width) + first.across
        return event if self._is_between(found[1].point, guess, first, last, noise) else None


def _zero_of_test(kind: str, stations: Sequence[Station]) -> tuple[FloatArray, Chart]:
    """Interpolate to where an event's test changes sign. Also give the nearest chart."""
    values = np.array([station.local.tests[int(kind == "hopf")] for station in stations])
    if values[0] * values[-1] > 0:  # the side of a pitchfork, where the test is a square
        values = np.sqrt(np.abs(values)) * np.sign([s.tangent[-1] or 1 for s in stations])
    # Of several noisy changes of sign, take the one that parts the values best.
    index = int(np.cumsum(values * np.sign(values[0]))[:-1].argmax())
    share = abs(values[index]) / np.abs(values[index : index + 2]).sum()
    guess = (1 - share) * stations[index].point + share * stations[index + 1].point
    return guess, stations[index + int(share > 0.5)].local.chart
