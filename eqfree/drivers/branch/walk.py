"""Pseudo-arclength continuation, over any corrector."""

import contextlib
from collections.abc import Callable

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import BudgetExceeded, ConvergenceError, SimulationError
from eqfree.drivers.branch.brackets import find_brackets
from eqfree.drivers.branch.problem import Problem
from eqfree.drivers.branch.station import LOST, Corrector, Crossing, Miss, Station, Step, angle
from eqfree.estimators.drift.regression import Undetermined

# Lengths are in units of the whole diagram, and turns in radians.
LONGEST, SHORTEST = 0.08, 1e-6
USUAL_TURN, SHARPEST_TURN = 0.25, 0.55
# Beside a branch point no effort fixes a root, so the walk tries to step past it.
LEAPS, SHARPEST_LEAP = (1.6, 2.4), 1.1
# Noise blurs two branches together near their crossing, so the step away from it is long.
DEPARTURE = 0.4
MOST_PATIENCE, MOST_FAILURES = 1000.0, 3
# The span of x seen so far is extrapolated to all of the bounds, by at most this factor.
MOST_EXTRAPOLATION = 6.0
STEEP, MOST_ZOOM, LEVEL = 5.0, 60.0, 4.0
MOST_STATIONS = 500
# A lost walk goes back this often, and then measures this many steps anew.
MOST_RETREATS, FRESH_STEPS = 2, 4
# A branch whose parameter moves this little, over this many stations, is not getting anywhere.
STALL, STALLED_STATIONS = 1e-4, 50


@attrs.define(eq=False)
class Walk:
    """Follows a branch both ways from one station, to the bounds or round a loop.

    Attributes
    ----------
    least_span : (d,) array
        The least size of the diagram along each variable: what noise and tolerance can resolve.
    stations, ends
        The branch so far, in order, and why each end is one.
    """

    problem: Problem
    corrector: Corrector
    least_span: FloatArray
    stations: list[Station] = attrs.Factory(list)
    ends: tuple[str, str] = ("open", "open")
    _length: float = LONGEST / 2
    _zoom: float = 1.0
    _fresh_steps: int = 0
    _gap: tuple[FloatArray, float] | None = None

    @property
    def closed(self) -> bool:
        return "loop" in self.ends

    def spans(self) -> FloatArray:
        """Return the range of the stations along each axis."""
        points = [station.point for station in self.stations]
        return np.ptp(points, axis=0) if points else np.zeros(self.least_span.size + 1)

    def scale(self) -> FloatArray:
        """Return the expected size of the diagram along each axis, the unit of lengths."""
        spans, width = self.spans(), self.problem.width
        factor = width / max(spans[-1], width / MOST_EXTRAPOLATION)
        # All variables together weigh as much as one, or the steps would shrink with a mesh.
        weight = np.sqrt(self.least_span.size) / self._zoom
        return np.append(weight * np.maximum(spans[:-1] * factor, self.least_span), width)

    def follow(self, point: FloatArray, local: object, salvage: Callable[[], object]) -> None:
        """Walk from the problem's start. If the branch is lost, call ``salvage`` and then raise."""
        switch = self.problem.switch
        if switch and switch.crossing is not None:
            self._begin_beside(point, switch.crossing, local)
        else:
            self._begin_at(point, local)
        try:
            self._run()
        except LOST:
            # The part that was traced is worth its events too, but the first failure is the cause.
            with contextlib.suppress(BudgetExceeded, *LOST):
                salvage()
            raise

    def _begin_at(self, point: FloatArray, local: object) -> None:
        """Take as the first station the root near ``point`` that has the same parameter."""
        upwards = np.eye(point.size)[-1]
        step = Step(point, upwards, self.scale(), self._length, MOST_PATIENCE)
        first = None
        with contextlib.suppress(Undetermined):
            first = self.corrector.correct(Station.rough(point, upwards, local), step)
        if not isinstance(first, Station):
            raise ConvergenceError(
                f"The direction of the branch cannot be measured at {self.problem.describe(point)}"
                ". Start further from any bifurcation."
            )
        self.stations = [first]

    def _begin_beside(self, point: FloatArray, direction: FloatArray, local: object) -> None:
        """Take the first stations a step from a branch point, on each side that is in range."""
        for sign in (-1, 1):
            self._zoom = 1.0
            sideways = abs(direction[-1]) / self.problem.width / self._distance(direction)
            self._length = LONGEST / max(sideways, LONGEST / DEPARTURE)
            first = self._next(Station.rough(point, sign * direction, local))
            if not isinstance(first, str):
                self.stations.append(first if sign > 0 else first.reversed())
        if not self.stations:
            raise ConvergenceError("The crossing branch lies outside the bounds or the domain.")

    def _run(self) -> None:
        """Walk one way and then the other. A failure of the first is raised after the second."""
        failure = None
        for _ in range(2):
            self._length, self._gap = LONGEST / 2, None
            try:
                end = "loop" if self.closed else self._extend()
                self.ends = self.ends[0], end
            except LOST as error:
                failure = failure or error
            self._zoom = 1.0
            self.stations = [station.reversed() for station in reversed(self.stations)]
            self.ends = self.ends[1], self.ends[0]
        if failure:
            raise failure

    def _extend(self) -> str:
        retreats = 0
        for _ in range(MOST_STATIONS):
            if self._closes():
                return "loop"
            try:
                station = self._next(self.stations[-1])
            except ConvergenceError:
                retreats += 1
                if retreats > MOST_RETREATS or len(self.stations) < 2:
                    raise
                self._retreat()
                continue
            self._fresh_steps = max(self._fresh_steps - 1, 0)
            if isinstance(station, str):
                return station
            self.stations.append(station)
            self._undo_jump()
            recent = [station.point[-1] for station in self.stations[-STALLED_STATIONS:]]
            if len(recent) == STALLED_STATIONS and np.ptp(recent) < STALL * self.problem.width:
                raise self._lost(station, "the parameter has stalled, as at an asymptote or a jump")
        raise self._lost(
            self.stations[-1],
            f"it has not reached a bound in {MOST_STATIONS} steps, and may run off to infinity",
        )

    def _retreat(self) -> None:
        """Drop the last stations, one of which noise may have put off the branch."""
        length = LONGEST / 2
        while len(self.stations) > 1 and length > 0:
            dropped = self.stations.pop()
            length -= self._distance(dropped.point - self.stations[-1].point)
        self._length, self._zoom, self._fresh_steps = LONGEST / 2, 1.0, FRESH_STEPS

    def _next(self, origin: Station) -> Station | str:
        """Return the next station, or why the branch ends at ``origin``."""
        low, high = self.problem.bounds
        if origin.point[-1] == (high if origin.tangent[-1] > 0 else low):
            return "bound"
        patience, failures = 1.0, 0
        if self._gap and self._distance(origin.point - self._gap[0]) < 2 * self._gap[1]:
            self._length = min(self._length, self._gap[1] / 4)
        while True:
            try:
                outcome = self._attempt(origin, self._length, patience, SHARPEST_TURN)
                if outcome is Miss.VAGUE:
                    outcome = self._leap(origin, patience)
            except LOST as error:
                failures += 1
                if failures > MOST_FAILURES and isinstance(error, SimulationError):
                    raise
                if failures > MOST_FAILURES:
                    cause = f"no smooth coarse drift fits the bursts just ahead ({error})"
                    raise self._lost(origin, cause) from error
                outcome = Miss.ABSENT
            if isinstance(outcome, Crossing):
                self._length, self._zoom = LONGEST, 1.0
                return self._next(outcome.start)
            if isinstance(outcome, Station):
                turn = max(self._turn(origin, outcome), USUAL_TURN / 2)
                if self._length * USUAL_TURN / turn > LONGEST:
                    self._zoom = max(self._zoom / 1.5, 1.0)
                self._length = min(self._length * USUAL_TURN / turn, LONGEST)
                return outcome
            if outcome is Miss.OUTSIDE and self._length < LONGEST / 16:
                return "domain"
            if outcome is Miss.VAGUE:
                patience *= 4
            elif outcome is not Miss.ABSENT or not self._zoom_in(origin):
                self._length /= 2
            if self._length < SHORTEST or patience > MOST_PATIENCE:
                raise self._lost(origin, outcome.value)

    def _zoom_in(self, origin: Station) -> bool:
        """Magnify x until a flat branch is steep, which blunts a sharp fold. Say if that was done.

        Short steps alone would not do: to follow a turn, noise must be small beside its radius.
        """
        tangent = origin.tangent / self.scale() / self._distance(origin.tangent)
        rise = np.linalg.norm(tangent[:-1])
        if origin.flattens(self.scale()):
            # The turn is an extremum of x, which magnifying would sharpen.
            self._zoom = max(self._zoom / 2, 1.0)
            return False
        # On a branch that has been level all along, a rise is noise that leads off at a crossing.
        noise = np.median([station.across for station in (origin, *self.stations)], axis=0)
        level = (self.spans() < LEVEL * noise)[:-1].all()
        if rise < max(origin.wobble * (4 if level else 0.5), 1e-3):
            return False
        factor = min(STEEP * abs(tangent[-1]) / rise, MOST_ZOOM / self._zoom)
        if factor < 2:
            return False
        self._zoom *= factor
        return True

    def _leap(self, origin: Station, patience: float) -> Station | Miss | Crossing:
        """Try to step past a vague place. If nothing lies beyond, it was a sharp turn or an end."""
        for leap in LEAPS:
            outcome = self._attempt(origin, leap * self._length, patience, SHARPEST_LEAP)
            if outcome is not Miss.VAGUE:
                break
        if outcome is Miss.ABSENT and self._length < LONGEST / 4:
            return Miss.VAGUE
        return outcome

    def _attempt(
        self, origin: Station, length: float, patience: float, sharpest: float
    ) -> Station | Miss | Crossing:
        """Predict along the tangent and correct, at the bound if the step would pass it."""
        scale, (low, high) = self.scale(), self.problem.bounds
        tangent = origin.tangent / self._distance(origin.tangent)
        step = Step(origin.point + length * tangent, tangent / scale**2, scale, length, patience)
        step = attrs.evolve(step, zoom=self._zoom, fresh=self._fresh_steps > 0)
        # Stopping just short of a bound would leave a last step that is all noise.
        reached = origin.point[-1] + 1.2 * length * tangent[-1]
        if low <= reached <= high:
            found = self.corrector.correct(origin, step)
            reached = found.point[-1] if isinstance(found, Station) else reached
        if not low <= reached <= high:
            bound = np.clip(reached, low, high)
            along = np.clip((bound - origin.point[-1]) / (tangent[-1] or np.inf), 0, 1.2 * length)
            guess = np.append((origin.point + along * tangent)[:-1], bound)
            normal = np.sign(reached - bound) * np.eye(guess.size)[-1]
            step = attrs.evolve(step, guess=guess, normal=normal)
            found = self.corrector.correct(origin, step)
        if not isinstance(found, Station):
            return found
        noise = 1.5 * self._distance(np.hypot(origin.across, found.across))
        near = self._distance(found.point - step.guess) < 0.6 * sharpest * length + noise
        return found if near and self._turn(origin, found) < sharpest else Miss.ABSENT

    def _closes(self) -> bool:
        """Say whether the next step would pass through the first station, the same way."""
        first, last, scale = self.stations[0], self.stations[-1], self.scale()
        gap = self.problem.difference(first.point, last.point)
        tangent = last.tangent / self._distance(last.tangent)
        ahead, noise = gap @ (tangent / scale**2), 2 * self._distance(first.across)
        if len(self.stations) <= 3:
            return False
        # A leap over a branch point may have passed it already.
        leap = self._distance(last.point - self.stations[-2].point) if ahead < 0 else 0.0
        length = max(self._length, leap)
        if abs(ahead) > 1.2 * length + noise or self._distance(gap) > 1.5 * length + 2 * noise:
            return False
        if self._turn(first, last) > SHARPEST_LEAP or self._distance(self.spans()) < 4 * (
            self._distance(gap)
        ):
            return False
        step = Step(last.point + ahead * tangent, tangent / scale**2, scale, length, 4.0)
        step = attrs.evolve(step, zoom=self._zoom)
        found = self.corrector.correct(last, step)
        if not isinstance(found, Station):
            return False
        miss = self._distance(found.point - last.point - gap)
        if miss > noise + 2 * self._distance(found.across) + 0.02 * length:
            return False
        if ahead <= 0:
            self.stations.pop()
        return True

    def _undo_jump(self) -> None:
        """Go back if the last step seems to pass a branch point, but only jumped a gap."""
        for bracket in find_brackets(self.stations):
            if bracket.kind == "branch" and bracket.after == len(self.stations) - 1:
                before, after = self.stations[bracket.before], self.stations[-1]
                if not self.corrector.crosses(before, after):
                    self._gap = before.point, self._distance(after.point - before.point)
                    del self.stations[bracket.before + 1 :]

    def _distance(self, offset: FloatArray) -> float:
        return float(np.linalg.norm(offset / self.scale()))

    def _turn(self, first: Station, second: Station) -> float:
        """Return the angle between two tangents, less what their noise explains."""
        scale = self.scale()
        turn = angle(first.tangent / scale, second.tangent / scale)
        return turn - float(np.hypot(first.wobble, second.wobble))

    def _lost(self, station: Station, cause: str) -> ConvergenceError:
        return ConvergenceError(
            f"The branch was lost at {self.problem.describe(station.point)}: {cause}. The part "
            "traced so far is this error's .result. Narrow the bounds to leave that place out."
        )
