"""Returning to a branch of many variables, for the arclength walk."""

from collections.abc import Callable

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import ConvergenceError
from eqfree.core.uncertainty import Uncertain
from eqfree.core.variables import box
from eqfree.drivers.branch.brackets import SIGNIFICANT
from eqfree.drivers.branch.station import Miss, Station, Step
from eqfree.drivers.campaign import STOPPING_WIDENING
from eqfree.drivers.krylov.equations import Plane
from eqfree.drivers.krylov.modes import MOST_MODES, Modes
from eqfree.drivers.krylov.newton import Stalled
from eqfree.drivers.krylov.refinement import Refinement, Singular
from eqfree.drivers.krylov.timestepper import Timestepper

# A point may cost this many times the bursts of the first, before the walk is asked for patience.
USUAL_EFFORT = 30


@attrs.frozen(eq=False)
class Local:
    """What a station hands on to the next.

    Attributes
    ----------
    offset
        The lifted point less the healed one, in the user's units.
    diagram
        The size of the whole diagram along each axis, as the walk saw it.
    """

    stepper: Timestepper
    offset: FloatArray
    diagram: FloatArray
    modes: Modes | None = None


@attrs.define(eq=False)
class KrylovCorrector:
    """Solves the bordered equations of each step by Newton-GMRES.

    Attributes
    ----------
    report
        Called after each Newton step and each batch.
    tolerance : (d + 1,) array
    usual_bursts
        What the first root cost.
    effort
        How many times the usual number of pairs a noisy difference averages.
    """

    report: Callable[[], None]
    tolerance: FloatArray
    fixed: bool
    usual_bursts: int
    effort: int = 1

    def correct(self, origin: Station, step: Step) -> Station | Miss:
        stepper = origin.local.stepper
        scale, sampler = stepper.scale, stepper.sampler
        anchor, wanted = (
            (point + origin.local.offset) / scale for point in (origin.point, step.guess)
        )
        point = stepper.inside(anchor, wanted[None])[0]
        normal = step.normal * scale
        plane = Plane(normal / np.linalg.norm(normal), step.guess / scale)
        refinement = Refinement(stepper.renewed(point), point, self.tolerance, plane, self.fixed)
        allowed = (
            sampler.cost.bursts + USUAL_EFFORT * step.patience * self.effort * self.usual_bursts
        )
        refinement.recalibrate()
        refinement.stepper = refinement.stepper.sharpened(self.effort)
        try:
            for _ in refinement.rounds():
                self.report()
                if sampler.cost.bursts > allowed and refinement.modes is None:
                    return Miss.VAGUE
        except Singular:
            return Miss.VAGUE
        except Stalled:
            outside = not stepper.sampler_at(point).can_lift(step.guess[None, :-1])[0]
            return Miss.OUTSIDE if outside else Miss.ABSENT
        return _station(refinement, step)

    def crosses(self, before: Station, after: Station) -> bool:
        """Say whether the branch is also found halfway, near where the two stations put it."""
        halfway = self.between(before, after, 0.5)
        if isinstance(halfway, Miss):
            return halfway is Miss.VAGUE
        scale = chord_scale(before, after)
        miss = np.linalg.norm((halfway.point - (before.point + after.point) / 2) / scale)
        noise = np.linalg.norm(halfway.across / scale)
        return bool(miss < 0.2 * np.linalg.norm((after.point - before.point) / scale) + 2 * noise)

    def between(self, before: Station, after: Station, share: float) -> Station | Miss:
        """Return the station at right angles to the chord of two, at this share of its length."""
        chord, scale = after.point - before.point, chord_scale(before, after)
        normal = chord / scale**2
        first, last = (
            end.tangent * (normal @ chord) / (normal @ end.tangent) for end in (before, after)
        )
        # Hermite's cubic, whose departure from the chord is at right angles to it.
        bulge = share * (1 - share) * ((1 - share) * (first - chord) - share * (last - chord))
        guess = before.point + share * chord + bulge
        guess[-1] = np.clip(guess[-1], *before.local.stepper.bounds)
        length = float(np.linalg.norm(chord / scale))
        return self.correct(before, Step(guess, normal, scale, length, patience=16.0))


def chord_scale(before: Station, after: Station) -> FloatArray:
    return np.maximum(before.local.diagram, after.local.diagram)


def unstable_count(station: Station) -> int | None:
    """Return how many rates are positive, or None if noise could have changed that."""
    modes = station.local.modes
    rates = modes.values.real
    decided = np.abs(rates) > SIGNIFICANT * modes.rate_errors
    # A rate under one that is surely negative is negative too, however vague it is itself.
    sure = decided | np.maximum.accumulate(decided & (rates < 0))
    return int((rates > 0).sum()) if sure.all() else None


def _station(refinement: Refinement, step: Step) -> Station:
    stepper, answer, modes = refinement.stepper, refinement.answer, refinement.modes
    assert answer is not None
    assert modes is not None
    if (modes.values.real > 0).sum() >= MOST_MODES:
        raise ConvergenceError(
            f"{MOST_MODES} or more modes are unstable at {stepper.parameter} = {step.guess[-1]:.6g}"
            ", the most that are followed. Narrow the bounds."
        )
    scale, point = stepper.scale, refinement.position()
    tangent = refinement.equations.shift(-np.append(np.zeros(stepper.dimension), 1.0))
    place = np.array(point.value)
    place[-1] = step.guess[-1] if step.pinned else place[-1]
    # At a given parameter, an error along the branch is none, and one in the parameter moves x.
    slope = tangent[:-1] / (tangent[-1] or np.finfo(float).tiny ** 0.25) * (not step.pinned)
    deviations = answer.deviations[:, :-1] - answer.deviations[:, -1:] * slope
    bias = np.asarray(answer.bias)
    x = Uncertain(
        place[:-1],
        deviations * scale[:-1],
        answer.freedom,
        (bias[:-1] + bias[-1] * np.abs(slope)) * scale[:-1],
    ).estimate(STOPPING_WIDENING)
    value, low, high = np.clip(
        [x.value, x.low, x.high], *box(stepper.sampler.variables(x.shape[0]))
    )
    station = Station(
        point=place,
        tangent=tangent * scale,
        across=point.half_width,
        x=attrs.evolve(x, value=value, low=low, high=high),
        rates=modes.rates,
        frequencies=modes.frequencies,
        heading=0,
        determinant=0,
        pairs=0,
        wobble=3 * stepper.error,
        local=Local(stepper, refinement.point * scale - point.value, step.scale, modes),
    )
    count = unstable_count(station)
    if count is None:
        return station
    # The branch can only turn back where a rate is zero, so the two signs are sure together.
    return attrs.evolve(station, heading=int(np.sign(tangent[-1])), determinant=(-1) ** count)
