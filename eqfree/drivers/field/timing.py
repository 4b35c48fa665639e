"""One burst length and one healing time for a whole box."""

import math
from typing import Self

import attrs
import numpy as np

from eqfree.coarse.region import Region
from eqfree.core.arrays import FloatArray
from eqfree.core.bursts import Bursts
from eqfree.core.errors import ScaleError
from eqfree.drivers.common.cancelling import Cancelling
from eqfree.drivers.common.clock import Clock
from eqfree.drivers.field.box import Domain
from eqfree.drivers.survey.autonomy import refuse_time_dependence
from eqfree.drivers.survey.campaign import new_survey
from eqfree.drivers.survey.pilot import scan_time_scales
from eqfree.drivers.survey.tuning import LONGEST, MOST_LENGTHENINGS
from eqfree.estimators.drift.transient import Velocities, faint_transient, fit_transient
from eqfree.estimators.least_squares import LeastSquares

# Time scales are scanned at these shares of the box's diagonal, from this share of its width.
PILOT_PLACES, PILOT_RADIUS = (0.5, 0.15, 0.85), 0.005
# A lift's error may change sign over the box, so healing is judged in this many parts of each axis.
PARTS = {1: 4, 2: 3, 3: 2}
LEAST_PART = 64
REPEATS = 16
# Several parts are judged, so a slow decay needs this many standard errors to count. This share of
# its bound then joins the band's error, until more bursts confirm it or rule it out.
FAINT_HINT, FAINT_SHARE = 1.5, 0.35


@attrs.frozen
class Timing:
    """The clock of the bursts, and the rows of it that are left out.

    Attributes
    ----------
    memory
        The time over which the noise has memory. Healing is never shorter.
    is_noiseless
        Whether bursts from one start all end alike.
    fixed
        Whether the user chose the length.
    shortest, longest
        Lengths beyond which a change has been needed, so that the length does not go to and fro.
    """

    clock: Clock
    healing: int
    memory: float
    fixed: bool
    is_noiseless: bool
    shortest: float = 0.0
    longest: float = math.inf
    doublings: int = 0

    @property
    def least_healing(self) -> int:
        rows = math.ceil(self.memory / self.clock.step - 1e-6)
        return min(max(rows, self.clock.rows // 8, 1), self.clock.rows // 2)

    def with_clock(self, clock: Clock, **changes: float) -> Self:
        healing = min(math.ceil(self.healing * self.clock.step / clock.step), clock.rows // 2)
        return attrs.evolve(self, clock=clock, healing=healing, **changes)  # type: ignore[arg-type]

    def shortened(self, memory: float, is_urgent: bool) -> Self | None:
        """Halve the bursts, unless healing or the noise's ``memory`` would take much of them."""
        clock = self.clock.halved()
        needed = max(self.memory, memory, self.healing * self.clock.step * (self.healing > 2))
        least = max(0.99 * self.shortest, 3.9 * needed, 0.0 if is_urgent else 7.9 * memory)
        if self.fixed or clock is None or clock.length < least:
            return None
        return self.with_clock(clock, longest=clock.length)

    def lengthened(self) -> Self | None:
        """Double the bursts, to need fewer of them."""
        if (
            self.fixed
            or self.clock.length > 0.99 * self.longest
            or self.doublings >= MOST_LENGTHENINGS
        ):
            return None
        return self.with_clock(self.clock.doubled(), doublings=self.doublings + 1)

    def outlasting(self, rate: float, cause: str) -> Self:
        """Double the bursts because the fast variables need it, if the slow ``rate`` allows."""
        length = 2 * self.clock.length
        if self.fixed:
            raise ScaleError(f"{cause} Give a longer burst=, or none.")
        if rate * length > LONGEST or self.doublings >= MOST_LENGTHENINGS:
            raise too_close(cause, rate)
        return self.with_clock(self.clock.doubled(), shortest=length, doublings=self.doublings + 1)


def too_close(cause: str, rate: float) -> ScaleError:
    slow = f" The slow variables change in {1 / rate:.2g}." if rate else ""
    return ScaleError(
        f"{cause}{slow} The scales are too close for a coarse equation in these variables alone. "
        "Add the next slowest variable to restrict(), or leave out the fastest part of the box."
    )


def choose_timing(domain: Domain, burst: float | None) -> Timing:
    """Scan the time scales at a few places, and take the shortest bursts and the longest memory."""
    clocks: list[Clock] = []
    memory, failure, is_noiseless = 0.0, None, True
    for share in PILOT_PLACES:
        pilot = new_survey(domain.sampler, domain.nearest(share), LeastSquares(), 0.0, burst)
        try:
            scan_time_scales(pilot, PILOT_RADIUS * domain.box.width, fixed=burst is not None)
        except ScaleError as error:
            failure = error
            continue
        if not clocks:
            refuse_time_dependence(pilot, "single drift to map")
        clocks.append(pilot.clock)
        ends = pilot.sampler.sample(pilot.centre, pilot.clock.times(), REPEATS).paths[:, -1]
        is_noiseless &= bool((ends == ends[0]).all())
        # The scan heals for two rows where it sees no memory at all.
        memory = max(memory, pilot.scales.healing if pilot.healing > 2 else 0.0)
    if failure and not clocks:
        raise failure
    clock = min(clocks, key=lambda clock: clock.length)
    while burst is None and clock.length < 2.6 * memory:
        clock = clock.doubled()
    timing = Timing(clock, 1, memory, burst is not None, is_noiseless)
    return attrs.evolve(timing, healing=timing.least_healing)


def choose_cancelling(domain: Domain, timing: Timing) -> Cancelling:
    """Try to cancel the noise at the pilot's places, and go by the middle one of their gains."""
    trials = [
        Cancelling.tried(domain.sampler, domain.nearest(share), timing.clock, timing.healing)
        for share in PILOT_PLACES
    ]
    return sorted(trials, key=lambda trial: trial.gain)[len(trials) // 2]


def needed_healing(
    residuals: Bursts, region: Region, allowance: FloatArray, least: int
) -> tuple[int, FloatArray, FloatArray]:
    """Return the rows that leave under ``allowance`` (d,) all over the box, and what is left.

    They are at most half a burst, which may leave more. The last value is the error to allow
    for a slow decay that the bursts only hint at.
    """
    count = PARTS[residuals.dimension]
    cells = np.minimum((residuals.starts - region.low) / region.width * count, count - 1).astype(
        int
    )
    labels = cells @ count ** np.arange(residuals.dimension)
    full = np.flatnonzero(np.bincount(labels) >= LEAST_PART)
    parts = [residuals.select(labels == label) for label in full]
    transients = [fit_transient(Velocities.of(part), allowance) for part in parts]
    rows = [transient.healing(allowance, least) for transient in transients]
    most = (residuals.times.size - 1) // 2
    healing = max([least, *(most if row is None else row for row in rows)])
    left = np.max([0 * allowance, *(item.left_at(healing) for item in transients)], axis=0)
    # A large fast decay would mask a weak slow one, so only the healed rows are asked.
    healed = (Velocities.of(part.window(healing)) for part in parts)
    faint = [faint_transient(part, 0, allowance, FAINT_HINT) for part in healed]
    return healing, left, FAINT_SHARE * np.abs([0 * allowance, *faint]).max(axis=0)
