"""The second pass: from a roughly known branch to the tolerances, and its events."""

import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import attrs
import numpy as np

from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.core.errors import ConvergenceError, ScaleError
from eqfree.core.estimate import Estimate
from eqfree.core.results.branch import Branch, Event
from eqfree.drivers.branch.aims import PointAim
from eqfree.drivers.branch.atlas import CHEAP_BURSTS
from eqfree.drivers.branch.brackets import Bracket, find_brackets
from eqfree.drivers.branch.corrector import ChartCorrector
from eqfree.drivers.branch.station import Miss, Station
from eqfree.drivers.branch.summary import summarise
from eqfree.drivers.branch.walk import Walk

# Beside a branch point the cost has no limit. Points there that cost this many times the usual
# are left out.
DEAREST = 10.0
# A stretch of undecided signs gets this many more looks, each so much closer than the last.
LOOKS, CLOSER = 2, 2.5
MOST_LOOK_BURSTS = 200_000

Answer = TypeVar("Answer")


@attrs.define(eq=False)
class Refinement:
    """Improves a walk's stations in place.

    Attributes
    ----------
    left_out
        The indices of stations that could not be brought to the tolerance.
    """

    walk: Walk
    corrector: ChartCorrector
    events: dict[Bracket, Event] = attrs.Factory(dict)
    left_out: set[int] = attrs.Factory(set)

    def result(self, converged: bool) -> Branch:
        walk = self.walk
        kept = [index for index in range(len(walk.stations)) if index not in self.left_out]
        events = [
            attrs.evolve(event, index=int(np.searchsorted(kept, event.index)))
            for event in self.events.values()
        ]
        stations = [walk.stations[index] for index in kept]
        return summarise(walk.problem, stations, walk.ends, events, converged)

    def narrow(self, goal: FloatArray) -> None:
        """Bring each station within ``goal`` (d + 1,) across the branch.

        The dearest go first, since their charts then serve their neighbours too.
        """
        stations = self.walk.stations
        aims = [
            attrs.evolve(station.local.aim, goal=goal, scale=None, drift_weights=None)
            for station in stations
        ]
        costs = np.array([self._cost(*pair) for pair in zip(stations, aims, strict=True)])
        most = np.where(self._beside_singularity(), DEAREST * np.median(costs), np.inf)
        most = np.maximum(most, CHEAP_BURSTS)
        for index in np.argsort(-costs, kind="stable").tolist():
            if costs[index] > most[index] or not self._improve(index, aims[index], most[index]):
                self.left_out.add(index)
        if 2 * len(self.left_out) > len(stations):
            raise ConvergenceError(
                f"Closer study lost {len(self.left_out)} of {len(stations)} points, so the "
                "branch's roots are not isolated, or its drift is not smooth. Try narrower bounds."
            )

    def decide_signs(self) -> None:
        """Look closer where neighbours are both undecided, since events could hide among them."""
        stations = self.walk.stations
        for _ in range(LOOKS):
            unsure = np.array([(not s.heading, not s.determinant, not s.pairs) for s in stations])
            for index in _unsure_stretches(unsure):
                local, scale = stations[index].local, self.walk.scale()
                if index in self.left_out or local.chart.noiseless:
                    continue
                aim, ratios = local.aim, scale[:-1, None] / scale[:-1]
                if unsure[index, 1:].any():
                    goal = ratios * (local.jacobian.half_width / ratios).max() / CLOSER
                    aim = attrs.evolve(aim, jacobian_goal=goal)
                else:
                    turn = 2 * stations[index].wobble / CLOSER
                    aim = attrs.evolve(aim, scale=aim.metric, tangent_goal=turn)
                self._improve(index, aim, MOST_LOOK_BURSTS)

    def locate_events(self, goal: float) -> None:
        """Locate each bracketed event, with its parameter to within ``goal``."""
        brackets = find_brackets(self.walk.stations, self.walk.closed)
        found: dict[Bracket, Event | None] = {}
        for bracket in brackets:
            found[bracket] = self._locate(bracket, goal)
            if event := found[bracket]:
                self.events = {k: e for k, e in self.events.items() if not _overlap(k, bracket)}
                self.events[bracket] = event
        self.events = {bracket: event for bracket, event in found.items() if event}

    def _cost(self, station: Station, aim: PointAim) -> float:
        """Estimate the bursts that a station needs."""
        chart = station.local.chart
        reading = chart.read(aim, station.point)
        return chart.bursts * (reading[1] if reading else (station.across / aim.goal).max()) ** 2

    def _beside_singularity(self) -> list[bool]:
        walk, count = self.walk, len(self.walk.stations)
        marked = {
            index
            for index, end in ((0, walk.ends[0]), (count - 1, walk.ends[1]))
            if end == "domain"
        }
        for bracket in find_brackets(walk.stations, walk.closed):
            if bracket.kind == "branch":
                marked.update(self._indices(bracket))
        return [bool(marked & {index - 1, index, index + 1}) for index in range(count)]

    def _improve(self, index: int, aim: PointAim, most: float) -> bool:
        walk, old = self.walk, self.walk.stations[index]
        (low, high), scale = walk.problem.bounds, walk.scale()
        aim = attrs.evolve(aim, normal=aim.normal * np.sign(aim.normal @ old.tangent))
        known = [old.local.chart, *self.corrector.atlas.charts[::-1]]
        new = _twice(self.corrector.station, aim, old.point, old.local.chart, most, known)
        if isinstance(new, Miss) or not low <= new.point[-1] <= high:
            return False
        moved, noise = np.linalg.norm([(new.point - old.point) / scale, old.across / scale], axis=1)
        if moved > 4 * noise + 0.02:
            return False
        # A significant sign stays, although the new chart may know its slopes less well.
        signs = {
            name: getattr(new, name) or getattr(old, name)
            for name in ("heading", "determinant", "pairs")
        }
        walk.stations[index] = attrs.evolve(new, **signs)
        return True

    def _indices(self, bracket: Bracket) -> list[int]:
        count = len(self.walk.stations)
        steps = (bracket.after - bracket.before) % count
        return [(bracket.before + step) % count for step in range(steps + 1)]

    def _locate(self, bracket: Bracket, goal: float) -> Event | None:
        problem, indices = self.walk.problem, self._indices(bracket)
        stations = [self.walk.stations[indices[0]]]
        for index in indices[1:]:  # round a loop, a periodic variable may have gained a turn
            station, near = self.walk.stations[index], stations[-1].point
            stations.append(
                attrs.evolve(station, point=near + problem.difference(station.point, near))
            )
        first, last = stations[0], stations[-1]
        change = abs(int((first.rates.value > 0).sum() - (last.rates.value > 0).sum()))
        if bracket.kind == "hopf" and not change and first.determinant == last.determinant:
            return None  # a neutral saddle
        event = _twice(self.corrector.locate, bracket.kind, stations, goal)
        if event is None and bracket.kind != "hopf":
            # Sure signs say that it is there, and chance may have narrowed the first design.
            event = self.corrector.locate(bracket.kind, stations, goal)
        if event is None and bracket.kind == "hopf":
            event = _unidentified(stations) if change >= 2 else None
        elif event is None:
            raise ConvergenceError(
                f"A {bracket.kind} point lies between {problem.describe(first.point)} and "
                f"{problem.describe(last.point)}, but it is too degenerate to locate."
            )
        if event is None:
            return None
        point, scale = np.append(event.x.value, event.parameter.value), self.walk.scale()
        middles = [(a.point + b.point) / 2 for a, b in itertools.pairwise(stations)]
        nearest = int(np.linalg.norm((middles - point) / scale, axis=1).argmin())
        return attrs.evolve(event, index=indices[nearest] + 1)


def _twice(measure: Callable[..., Answer], *arguments: Any) -> Answer:
    """Believe a lack of scale separation only if it shows again: the walk has passed here."""
    try:
        return measure(*arguments)
    except ScaleError:
        return measure(*arguments)


def _unsure_stretches(unsure: BoolArray) -> list[int]:
    """Pick stations to study from (k, signs) flags: in runs that are long, or reach an end."""
    chosen = set()
    for column in unsure.T:
        edges = np.flatnonzero(np.diff(column, prepend=False, append=False))
        for first, stop in edges.reshape(-1, 2).tolist():
            if first == 0 or stop == len(column):
                chosen.add(min(first + 1, stop - 1) if first == 0 else max(stop - 2, first))
            if stop - first > 3:
                chosen.update(range(first + 1, stop - 1, 3))
    return sorted(chosen)


def _overlap(one: Bracket, other: Bracket) -> bool:
    return one.kind == other.kind and one.before < other.after and other.before < one.after


def _unidentified(stations: list[Station]) -> Event:
    """Report a change of stability that is no simple event, with its bracket as the interval."""
    low = np.min([station.point - station.across for station in stations], axis=0)
    high = np.max([station.point + station.across for station in stations], axis=0)
    place = Estimate((low + high) / 2, (high - low) / np.sqrt(12), low, high)
    return Event(kind="other", parameter=place[-1], x=place[:-1])
