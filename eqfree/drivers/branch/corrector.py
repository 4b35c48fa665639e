"""The corrector for a few variables: local polynomials in state and parameter."""

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.results.branch import Event
from eqfree.drivers.branch.aims import Aim, EventAim, PointAim
from eqfree.drivers.branch.chart import Chart
from eqfree.drivers.branch.charting import Charting
from eqfree.drivers.branch.conditions import Solution
from eqfree.drivers.branch.readings import read_event, read_station
from eqfree.drivers.branch.station import Miss, Station, Step

# To find the way, a point is needed to this share of a step, but no closer than this share of the
# diagram, or of a chart: the tangent comes from slopes, so noise in the place hardly turns it.
STEP_SHARE, FINEST_SHARE, RADIUS_SHARE = 0.4, 0.012, 0.2
# A step may cost this many times the last, or this many bursts, before it is called vague.
DEARER, CHEAP_BURSTS = 12, 6000
STEPS_PER_RADIUS = 5


@attrs.define(eq=False)
class ChartCorrector:
    """Reads an answer from a chart that has it, and otherwise samples a new one.

    Attributes
    ----------
    report
        Called after each batch.
    resolution : (d + 1,) array
        The tolerances, or zeros: gaps narrower than this count as crossings.
    scale : (d + 1,) array
        The size of the diagram, as last heard.
    """

    report: Callable[[], None]
    resolution: FloatArray
    scale: FloatArray
    charts: list[Chart] = attrs.Factory(list)

    def find(
        self, aim: Aim, guess: FloatArray, beside: Chart, most: float, known: Sequence[Chart]
    ) -> tuple[Chart, Solution] | Miss:
        for chart in known:
            if (reading := chart.read(aim, guess)) and reading[1] <= 1:
                return chart, reading[0]
        charting = Charting.beside(beside, aim, guess, self.scale)
        solution = charting.refine(guess, most, self.report)
        if isinstance(solution, Miss):
            return solution
        self.charts.append(charting.chart())
        return self.charts[-1], solution

    def station(
        self, aim: PointAim, guess: FloatArray, beside: Chart, most: float, known: Sequence[Chart]
    ) -> Station | Miss:
        found = self.find(aim, guess, beside, most, known)
        return found if isinstance(found, Miss) else read_station(*found, aim)

    def correct(self, origin: Station, step: Step) -> Station | Miss:
        self.scale = np.append(step.scale[:-1] * step.zoom, step.scale[-1])
        chart = origin.local.chart
        goal = max(STEP_SHARE * step.length, FINEST_SHARE) * step.scale
        goal[:-1] = np.maximum(goal, RADIUS_SHARE / step.zoom * chart.tuner.survey.radius)[:-1]
        # No step is taken from a bound, where a one-sided design knows the tangent poorly.
        last = step.pinned and chart.fits is not None
        goal[:-1] *= 1 + last
        aim = PointAim(step.normal, step.guess, goal, None if last else step.scale)
        most = step.patience * max(DEARER * chart.bursts, CHEAP_BURSTS)
        # Short steps mean fine structure, which a wide chart would smooth over.
        reach = min(chart.tuner.reach, STEPS_PER_RADIUS * step.length)
        beside = attrs.evolve(chart, tuner=attrs.evolve(chart.tuner, reach=reach))
        return self.station(aim, step.guess, beside, most, [chart, *self.charts[-1:]])

    def crosses(self, before: Station, after: Station) -> bool:
        goal = STEP_SHARE * np.linalg.norm((after.point - before.point) / self.scale)
        event = self.locate("branch", [before, after], max(goal, FINEST_SHARE) * self.scale[-1])
        return event is not None and event.kind == "branch"

    def locate(self, kind: str, stations: Sequence[Station], goal: float) -> Event | None:
        """Locate the event between the first and last of some stations, if it is there."""
        first, last = stations[0], stations[-1]
        guess, beside = _zero_of_test(kind, stations)
        aim = EventAim(kind, goal, np.array([station.point for station in stations]))
        # The walk keeps the fits whose noise let it pass, so they would put a fold too far out.
        known = [chart for chart in reversed(self.charts) if chart.noiseless]
        found = self.find(aim, guess, beside, np.inf, known)
        if isinstance(found, Miss):
            return None
        resolution = np.maximum(self.resolution, 1e-4 * self.scale)
        chord = last.point - first.point
        event = read_event(kind, *found, chord, resolution)
        if kind == "fold":
            # Noise opens a pitchfork into a fold, with a crossing close by that it cannot rule out.
            crossing = attrs.evolve(aim, kind="branch")
            if (reading := found[0].read(crossing, found[1].point)) and reading[1] <= 1:
                other = read_event("branch", found[0], reading[0], chord, 1e-4 * self.scale)
                event = other if other and other.kind == "branch" else event
        if event is None:
            return None
        noise = np.append(event.x.half_width, event.parameter.half_width) + first.across
        offset, span, noise = np.linalg.norm(
            np.array([found[1].point - guess, chord, noise]) / self.scale, axis=1
        )
        return event if offset <= 1.5 * span + 2 * noise else None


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
