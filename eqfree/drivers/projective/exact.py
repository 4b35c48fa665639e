"""Reading the drift of a model that has no noise, from a few bursts."""

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import ScaleError
from eqfree.core.uncertainty import Uncertain
from eqfree.drivers.common.clock import ROWS, Clock
from eqfree.drivers.common.domain import pulled_inside
from eqfree.drivers.common.renewal import renew
from eqfree.drivers.projective.reading import Effort, Reading, lift_time
from eqfree.drivers.survey.tuning import WEAKEST_SEPARATION
from eqfree.sampling.sampler import Sampler

HALF = ROWS // 2
# The last row with a centred difference of five points.
LATE_ROW = ROWS - 2
# Noise may set in along the way, so one burst in this many readings is run twice.
REPEAT_EVERY = 6
AUDIT_EVERY = 12
# The burst's length times the fastest slow rate, beyond which it is not doubled.
LONGEST = 1.0
# Within this many tol of its target, a burst is not aimed again.
REACH = 2.0
MOST_AIMS = 5


class NoiseSeen(Exception):
    """Two bursts from one start have differed."""


@attrs.frozen(eq=False)
class Relift:
    """What bursts that are lifted from the middle of an older one show.

    They share its times and, nearly, its states. So neither the slow dynamics nor a forcing parts
    their velocities from its own: what does is the lift's transient.

    Attributes
    ----------
    gain : (d, d) array
        The derivative of the healed state by the lifted one.
    fresh, halfway, late : (d,) arrays
        Bounds on the transient at the start of a burst, where one of half the length is read, and
        at ``LATE_ROW``.
    rough : (d,) array
        The scatter of the velocity, as from output with few digits.
    """

    jacobian: FloatArray
    gain: FloatArray
    fresh: FloatArray
    halfway: FloatArray
    late: FloatArray
    rough: FloatArray
    decay_time: float


@attrs.define(eq=False)
class ExactProbe:
    """Reads the velocity where a burst has healed, and aims the lift so that this is at ``x``.

    Attributes
    ----------
    lifted, landed, gain
        The last start, where it was read, and the derivative of the second by the first.
    recoil
        How far from a healed state to lift, so as to follow it once healed.
    row
        Where bursts are read: 0 while the lift leaves no transient.
    """

    sampler: Sampler
    clock: Clock
    first: float
    span: float
    lifted: FloatArray
    landed: FloatArray
    gain: FloatArray
    recoil: FloatArray | float = 0.0
    row: int = LATE_ROW
    readings: int = 0

    @property
    def shortest_step(self) -> float:
        return self.clock.dt or self.clock.step

    def cut_bias(self, basis: bool, healing: bool, window: bool) -> None:
        """Each reading bounds its own bias, so the effort's allowance is all that is needed."""

    def read(self, x: FloatArray, t: float, step: float, effort: Effort) -> Reading:
        self.sampler = renew(self.sampler, pulled_inside(self.sampler, self.lifted, x[None])[0])
        start = self._inside(self.lifted + _undo(self.gain, x - self.landed, effort.tol))
        repeat = self.readings % REPEAT_EVERY == 0
        audit = self.readings % AUDIT_EVERY == 0
        self.readings += 1
        while True:
            began = lift_time(t - self.row * self.clock.step, self.first, self.clock.dt)
            self.clock = attrs.evolve(self.clock, start=began)
            path = self._run(start, self.clock.times())[0]
            if repeat and not self._repeats(start, path, 0.0):
                raise NoiseSeen
            relift = self._relift(path, effort)
            if (np.maximum(relift.late, relift.rough) <= effort.allowance).all():
                # A weak, slower transient can hide under the one that has been extrapolated.
                if not audit or (relift.halfway <= effort.allowance).all():
                    break
                audit = False
            elif not repeat and not self._repeats(start, path, 0.0):
                raise NoiseSeen
            if not self._lengthen(relift, effort):
                break
            repeat = False
        clean = bool((relift.fresh <= effort.allowance).all())
        row = 0 if clean and began > t - self.shortest_step else LATE_ROW
        reading = self._reading(path, row, relift, effort)
        if reading.time > t + self.shortest_step and self._repeats(start, path, self.clock.length):
            reading = attrs.evolve(reading, time=t)  # the model does not depend on time here
        # A transient that sets in delays the reading, which may then have leapt over a switch.
        delayed = not self.row and reading.time > t + self.shortest_step and began > self.first
        self.row, identity = 0 if clean else LATE_ROW, np.eye(x.size)
        onwards = identity - (LATE_ROW - HALF) * self.clock.step * relift.jacobian
        self.lifted, self.landed = start, path[self.row]
        self.gain = identity if clean else np.linalg.solve(onwards, relift.gain).astype(float)
        spare = (np.maximum(relift.halfway, relift.rough) <= 0.7 * effort.allowance).all()
        if spare and self.clock.step > 1.5 * self.clock.dt > 0:
            self.clock = self.clock.halved() or self.clock
        return self.read(x, t, step, effort) if delayed else reading

    def _inside(self, points: FloatArray) -> FloatArray:
        return pulled_inside(self.sampler, self.lifted, np.atleast_2d(points)).reshape(points.shape)

    def _run(self, starts: FloatArray, times: FloatArray) -> FloatArray:
        return self.sampler.sample(starts, times, 1).paths

    def _repeats(self, start: FloatArray, path: FloatArray, shift: float) -> bool:
        """Say whether fresh noise, from a start that is ``shift`` later, gives the same path."""
        again = self._run(start, self.clock.times() + shift)[0]
        negligible = 1e-9 * np.ptp(path, axis=0) + 16 * np.spacing(np.abs(path))
        return bool((np.abs(again - path) <= negligible).all())

    def _reading(self, path: FloatArray, row: int, relift: Relift, effort: Effort) -> Reading:
        step = self.clock.step
        two, three, five, seven = (_derivative(path, row, n) / step for n in (2, 3, 5, 7))
        # Across a kink, the wider differences are the worse.
        kinked = np.abs(three - two) < np.abs(seven - five) / 2
        velocity, finer = np.where(kinked, [three, two], [five, seven])
        rounding = np.spacing(np.abs(path[row])) / step
        healing = relift.late if row else relift.fresh
        bias = healing + 2 * np.abs(finer - velocity) + relift.rough + rounding
        return Reading(
            time=self.clock.start + row * step,
            x=path[row],
            velocity=Uncertain(velocity, np.zeros((0, velocity.size)), bias=bias),
            jacobian=relift.jacobian,
            reach=REACH * effort.tol,
            burst=self.clock.length,
            healing=row * step,
        )

    def _relift(self, path: FloatArray, effort: Effort) -> Relift:
        """Lift from the middle of a burst, and aim again until the young bursts end beside it."""
        older, times, tol = path[HALF:], self.clock.times()[HALF:], effort.tol
        centre, far = self._inside(older[0] + self.recoil), True
        for _ in range(MOST_AIMS):
            if far:
                younger, jacobian, gain = self._differences(centre, times, tol)
            else:
                younger = self._run(centre, times)[0]
            relift = self._compare(older, younger, jacobian, gain)
            aside = older[-1] - younger[-1]
            aimed = self._inside(centre + _undo(gain, aside, tol))
            # The Jacobian makes up for landing aside only roughly, and what it leaves looks like a
            # transient that does not decay.
            blur = 1e-2 * np.abs(jacobian) @ np.abs(aside) * self.span / self.clock.length
            far = bool((np.abs(aside) > REACH * tol).any())
            blurred = (np.minimum(relift.halfway, blur) > effort.allowance / 4).any()
            if not (far or blurred) or (aimed == centre).all():
                break
            centre = aimed
        self.recoil = aimed - older[0]
        return relift

    def _differences(
        self, centre: FloatArray, times: FloatArray, tol: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the burst from ``centre``, and at its end the Jacobian and the lift's gain."""
        # Errors of about tol are what the Jacobian has to carry, so it is a secant on that scale.
        offsets = np.diag(tol)
        offsets[~self.sampler.can_lift(centre + offsets)] *= -1
        starts = self._inside(np.vstack([centre, centre + offsets]))
        paths = self._run(starts, times)
        ends, units = (paths[1:, -2:] - paths[0, -2:]) / tol, tol[:, None] / tol
        slopes = np.linalg.pinv(ends.mean(axis=1), rcond=1e-7) @ (ends[:, 1] - ends[:, 0])
        gain = np.linalg.pinv((starts[1:] - centre) / tol) @ ends[:, 1]
        return paths[0], slopes.T * units / self.clock.step, gain.T * units

    def _compare(
        self, older: FloatArray, younger: FloatArray, jacobian: FloatArray, gain: FloatArray
    ) -> Relift:
        """Extrapolate the gap in velocity between a young and an old burst as a geometric decay."""
        step, apart = self.clock.step, younger - older
        gaps = np.diff(apart, axis=0) / step - (apart[1:] + apart[:-1]) / 2 @ jacobian.T
        # A lone spike is a switch in the forcing, which rounding in the times has moved by a step.
        beside = np.maximum(np.abs(gaps[:-1]), np.abs(gaps[np.r_[2:HALF, HALF - 2]]))
        gaps[1:] = np.clip(gaps[1:], -4 * beside, 4 * beside)
        rough = np.median(np.abs(np.diff(gaps, 2, axis=0)), axis=0) / 2
        floor = 4 * np.spacing(np.abs(older[-1])) / step
        sizes = np.maximum(np.abs(gaps) - floor, 0.0)
        # Maxima over three rows, so that a ringing transient is not taken for gone at its zeros.
        before, last = sizes[2:5].max(axis=0), sizes[5:].max(axis=0)
        ratio = np.divide(last, before, out=np.zeros_like(last), where=before > 0) ** (1 / 3)
        rough *= ratio > 0.65  # what decays quickly is a transient, however jagged
        # A decay that slows down is a sum of several, and the slowest is the one that lasts.
        slowing = (gaps[-3] * gaps[-1] >= gaps[-2] ** 2) & (gaps[-2] * gaps[-1] > 0) & (last > 0)
        ratio = np.maximum(ratio, np.divide(gaps[-1], gaps[-2], out=0 * last, where=slowing))
        # A gap that does not decay may belong to a mode as slow as the whole integration.
        slowest = np.exp(-step / max(self.span, self.clock.length))
        ratio = np.where(last > 8 * rough, np.minimum(ratio, slowest), np.minimum(ratio, 0.8))
        whole = 1 / (1 - ratio**HALF)
        return Relift(
            jacobian=jacobian,
            gain=gain,
            fresh=2 * sizes.max(axis=0) * whole,
            halfway=2 * last * whole * ratio,
            late=2 * last * whole * ratio**HALF,
            rough=rough,
            decay_time=float(step / -np.log(max(ratio.max(), 1e-9))),
        )

    def _lengthen(self, relift: Relift, effort: Effort) -> bool:
        """Double the bursts if the slow dynamics allow, or refuse scales that are too close."""
        rate = max(np.abs(np.linalg.eigvals(relift.jacobian)).max(), 1 / self.span)
        if self.clock.length * rate < LONGEST:
            self.clock = self.clock.doubled()
            return True
        harmful = (relift.late > effort.tol * rate).any()
        if harmful and relift.decay_time * rate > WEAKEST_SEPARATION:
            raise ScaleError(
                f"At t = {self.clock.start:.4g} the velocity still depends on the lift after "
                f"{self.clock.length:.2g} time units, and the coarse variables change in "
                f"{1 / rate:.2g}. The scales are too close for a coarse equation in these "
                "variables alone. Add the next slowest variable to restrict(). If the fast "
                "variables are chaotic or keep oscillating, make the lift random."
            )
        return False


def _derivative(path: FloatArray, row: int, points: int) -> FloatArray:
    """Differentiate by row number the polynomial through the points nearest to ``row``."""
    rows = np.arange(points) + np.clip(row - points // 2, 0, len(path) - points)
    return np.linalg.solve(np.vander(rows - row, increasing=True), path[rows] - path[row])[1]


def _undo(gain: FloatArray, change: FloatArray, tol: FloatArray) -> FloatArray:
    """Return the change of the start that moves the healed state by ``change``.

    Directions that healing all but forgets are moved as they are.
    """
    scaled, wanted = gain * tol / tol[:, None], change / tol
    excess = np.linalg.lstsq(scaled, wanted - scaled @ wanted, rcond=0.05)[0]
    return (wanted + excess) * tol
