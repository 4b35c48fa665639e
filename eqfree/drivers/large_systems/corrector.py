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
from eqfree.drivers.large_systems.averaging import TooDear
from eqfree.drivers.large_systems.candidate import Singular
from eqfree.drivers.large_systems.equations import Plane
from eqfree.drivers.large_systems.modes import MOST_MODES, Modes
from eqfree.drivers.large_systems.newton import Stalled
from eqfree.drivers.large_systems.refinement import Refinement
from eqfree.drivers.large_systems.tangent import measure_tangent, steadied
from eqfree.drivers.large_systems.timestepper import Timestepper
from eqfree.drivers.survey.campaign import STOPPING_WIDENING

# A point may cost this many times the bursts of the first, before the walk is asked for patience.
USUAL_EFFORT = 30
# A point between two others may cost this many times the dearer of them.
BETWEEN_EFFORT = 10


@attrs.frozen(eq=False)
class Local:
    """What a station hands on to the next.

    Attributes
    ----------
    offset
        The lifted point less the healed one, in the user's units.
    diagram
        The size of the whole diagram along each axis, as the walk saw it.
    bursts
        What the station cost.
    """

    stepper: Timestepper
    offset: FloatArray
    diagram: FloatArray
    modes: Modes | None = None
    bursts: int = 0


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
        most = USUAL_EFFORT * step.patience * self.effort * self.usual_bursts
        before = sampler.cost.bursts
        refinement = Refinement(
            stepper.renewed(point), point, self.tolerance, plane, self.fixed, most
        )
        refinement.recalibrate()
        refinement.stepper = refinement.stepper.sharpened(self.effort)
        try:
            for _ in refinement.rounds():
                self.report()
                if sampler.cost.bursts - before > most and refinement.modes is None:
                    return Miss.VAGUE
        except (Singular, TooDear):
            return Miss.VAGUE
        except Stalled:
            outside = not stepper.sampler_at(point).can_lift(step.guess[None, :-1])[0]
            return Miss.OUTSIDE if outside else Miss.ABSENT
        return _station(refinement, origin, step, sampler.cost.bursts - before)

    def crosses(self, before: Station, after: Station) -> bool:
        """Say whether the branch is also found halfway, near where the two stations put it."""
        halfway = self.between(before, after, 0.5)
        if isinstance(halfway, Miss):
            return halfway is Miss.VAGUE
        return not halfway.heading or _is_near(halfway, before, after, 0.5)

    def between(self, before: Station, after: Station, share: float) -> Station | Miss:
        """Return the station at right angles to the chord of two, at this share of its length."""
        chord, scale = after.point - before.point, chord_scale(before, after)
        normal = chord / scale**2
        if not (before.tangent[:-1].any() or after.tangent[:-1].any()):
            normal[:-1] = 0.0  # the chord of a level branch is tilted by noise alone
        first, last = (
            end.tangent * (normal @ chord) / (normal @ end.tangent) for end in (before, after)
        )
        # Hermite's cubic, whose departure from the chord is at right angles to it.
        bulge = share * (1 - share) * ((1 - share) * (first - chord) - share * (last - chord))
        guess = before.point + share * chord + bulge
        guess[-1] = np.clip(guess[-1], *before.local.stepper.bounds)
        length = float(np.linalg.norm(chord / scale))
        dearer = max(before.local.bursts, after.local.bursts, self.usual_bursts)
        patience = BETWEEN_EFFORT * dearer / (USUAL_EFFORT * self.usual_bursts)
        found = self.correct(before, Step(guess, normal, scale, length, patience))
        if isinstance(found, Miss) or before.heading != after.heading:
            return found
        # Near a crossing, the steps may have led onto the other branch.
        return found if not found.heading or _is_near(found, before, after, share) else Miss.ABSENT


def _is_near(station: Station, before: Station, after: Station, share: float) -> bool:
    """Say whether a station lies near this share of the chord of two others."""
    chord, scale = after.point - before.point, chord_scale(before, after)
    miss = np.linalg.norm((station.point - before.point - share * chord) / scale)
    noise = np.linalg.norm(station.across / scale)
    return bool(miss < 0.2 * np.linalg.norm(chord / scale) + 2 * noise)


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


def _station(refinement: Refinement, origin: Station, step: Step, bursts: int) -> Station:
    stepper, answer, modes = refinement.stepper, refinement.answer, refinement.modes
    assert answer is not None
    assert modes is not None
    if (modes.values.real > 0).sum() >= MOST_MODES:
        raise ConvergenceError(
            f"{MOST_MODES} or more modes are unstable at {stepper.parameter} = {step.guess[-1]:.6g}"
            ", the most that are followed. Narrow the bounds."
        )
    scale, point = stepper.scale, refinement.position()
    tangent, wobble = measure_tangent(refinement.equations, answer.deviations, step.scale)
    place = np.array(point.value)
    place[-1] = step.guess[-1] if step.pinned else place[-1]
    # At a given parameter, an error along the branch is none, and one in the parameter moves x.
    along = tangent / scale
    slope = along[:-1] / (along[-1] or np.finfo(float).tiny ** 0.25) * (not step.pinned)
    deviations = answer.deviations[:, :-1] - answer.deviations[:, -1:] * slope
    bias = np.asarray(answer.bias)
    x = Uncertain(
        place[:-1],
        deviations * scale[:-1],
        answer.freedom,
        (bias[:-1] + bias[-1] * np.abs(slope)) * scale[:-1],
    ).estimate(STOPPING_WIDENING)
    station = Station(
        point=place,
        tangent=steadied(tangent, wobble, origin, step.scale),
        across=point.half_width,
        x=x.clipped(*box(stepper.sampler.variables(stepper.dimension))),
        rates=modes.rates,
        frequencies=modes.frequencies,
        heading=0,
        determinant=0,
        pairs=0,
        wobble=wobble,
        local=Local(stepper, refinement.point * scale - point.value, step.scale, modes, bursts),
    )
    count = unstable_count(station)
    if count is None:
        return station
    # The branch can only turn back where a rate is zero, so the two signs are sure together.
    return attrs.evolve(station, heading=int(np.sign(tangent[-1])), determinant=(-1) ** count)
