"""Locating the bifurcations between the stations of a branch of many variables."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.errors import ConvergenceError
from eqfree.core.estimate import NORMAL_QUANTILE, Estimate
from eqfree.core.results.branch import Event
from eqfree.drivers.branch.brackets import sure_sign
from eqfree.drivers.branch.station import Miss, Station
from eqfree.drivers.krylov.corrector import KrylovCorrector, chord_scale, unstable_count

MOST_SECANTS = 8
# Each attempt at an event whose interval is too wide halves the tolerance of its points.
MOST_ATTEMPTS = 4
# A secant's slope may be this far from the slope at the zero.
SLOPE_DOUBT = 1.5
# The secants end once the zero's place is known to this share of the tolerances.
CLOSE = 0.05
# As a share of the chord.
FIRST_SIDESTEP = 0.005

Test = Callable[[Station], tuple[float, float]]


@attrs.frozen(eq=False)
class Zero:
    """The station nearest to a test's zero, and the zero's place as an Estimate (d + 1,).

    ``doubt`` is the standard error of its place along the chord, as a share of the chord.
    """

    station: Station
    point: Estimate
    doubt: float


def locate_events(
    corrector: KrylovCorrector, stations: Sequence[Station], closed: bool
) -> Iterator[Event]:
    """Yield an event wherever the number of unstable modes changes, or the branch turns back.

    Only stations at which noise leaves no doubt of that number are compared. The k-th largest rate
    is continuous along the branch, so its zero marks the place where the number passes k.
    """
    sure = [i for i, station in enumerate(stations) if station.heading]
    for first, last in itertools.pairwise(sure + sure[:closed]):
        before, after = stations[first], stations[last]
        turns = before.heading != after.heading
        rank, stop = sorted(unstable_count(end) or 0 for end in (before, after))
        if turns and (stop - rank) % 2 == 0:
            zero = _narrow_zero(corrector, before, after, _turning(before, after))
            yield _event(
                "branch",
                zero,
                stations,
                first,
                last,
                np.append(np.zeros(before.x.shape), 1.0),
            )
            turns = False
        while rank < stop:
            zero = _narrow_zero(corrector, before, after, _rate(rank))
            rates, frequency = zero.station.rates, zero.station.frequencies[rank]
            if sure_sign(frequency.value, frequency.stderr):
                ends = [abs(end.frequencies.value[: rank + 1][-1]) for end in (before, after)]
                error = np.hypot(frequency.stderr, SLOPE_DOUBT * zero.doubt * np.ptp(ends))
                event = _event("hopf", zero, stations, first, last)
                yield attrs.evolve(event, frequency=Estimate.symmetric(abs(frequency.value), error))
            elif turns:
                turns = False
                yield _event("fold", zero, stations, first, last)
            else:
                local = zero.station.local
                mode = np.append(local.modes.healed[rank].real, 0.0) * local.stepper.scale
                yield _event("branch", zero, stations, first, last, mode)
            # A complex pair, or a symmetry, takes two rates through zero at once.
            twin = rates.shape[0] > rank + 1 and rates[rank].covers(rates.value[rank + 1])
            rank += 2 if twin else 1


def _rate(rank: int) -> Test:
    def test(station: Station) -> tuple[float, float]:
        modes = station.local.modes
        index = min(rank, modes.values.size - 1)
        return float(modes.values[index].real), float(modes.rate_errors[index])

    return test


def _turning(before: Station, after: Station) -> Test:
    scale = chord_scale(before, after)

    def test(station: Station) -> tuple[float, float]:
        tangent = station.tangent / scale
        return float(tangent[-1] / np.linalg.norm(tangent)), station.wobble + 1e-3

    return test


def _narrow_zero(corrector: KrylovCorrector, before: Station, after: Station, test: Test) -> Zero:
    wanted = corrector.tolerance[-1]
    for attempt in range(MOST_ATTEMPTS):
        finer = attrs.evolve(
            corrector, tolerance=corrector.tolerance * 0.7 / 2**attempt, effort=4**attempt
        )
        zero = _zero(finer, before, after, test)
        if zero.point.half_width[-1] <= wanted:
            return zero
        if not before.local.stepper.noisy:
            break
    raise ConvergenceError(
        f"An event lies at {before.local.stepper.parameter} = {zero.point[-1]}, but its interval "
        f"does not narrow to parameter_tol = {wanted:.2g}. Ask for a wider parameter_tol."
    )


def _zero(corrector: KrylovCorrector, before: Station, after: Station, test: Test) -> Zero:
    """Close in on the zero of a test by secants, kept between points of sure and opposite signs."""
    chord, scale = after.point - before.point, chord_scale(before, after)
    normal = chord / scale**2
    ends = [(0.0, test(before)[0]), (1.0, test(after)[0])]
    recent = list(ends)
    station, offset, doubt, aside = before, 0.5, 0.5, 0.0
    for _ in range(MOST_SECANTS):
        (low, low_value), (high, high_value) = ends
        (s0, g0), (s1, g1) = recent[-2:]
        share = s1 - g1 * (s1 - s0) / (g1 - g0) if g1 != g0 else low
        share = share if low < share < high else (low + high) / 2
        share += math.copysign(min(aside, (high - low) / 3), (low + high) / 2 - share)
        try:
            found = corrector.between(before, after, share)
        except ConvergenceError:
            found = Miss.VAGUE
        if isinstance(found, Miss):
            # At a branch point itself the equations are singular, so the next try is beside it.
            aside = max(4 * aside, FIRST_SIDESTEP)
            continue
        (value, error), station = test(found), found
        slope = (high_value - low_value) / (high - low)
        offset = -value / slope
        doubt = SLOPE_DOUBT * float(np.hypot(error, value / 2)) / abs(slope)
        recent.append((share, value))
        close = (doubt * np.abs(chord) < CLOSE * corrector.tolerance).all()
        if close or abs(offset) < 2 * aside or not sure_sign(value, error):
            break
        ends[int(value * high_value > 0)] = share, value

    def velocity(at: Station) -> FloatArray:
        return at.tangent * (normal @ chord) / (normal @ at.tangent)

    bend = velocity(after) - velocity(before)
    place = station.point + offset * velocity(station) + offset**2 / 2 * bend
    along = np.abs(velocity(station)) * doubt + np.abs(bend) * doubt * (doubt + abs(offset))
    stderr = np.hypot(station.across / NORMAL_QUANTILE, along)
    return Zero(station, Estimate.symmetric(place, stderr), doubt)


def _event(
    kind: str,
    zero: Zero,
    stations: Sequence[Station],
    first: int,
    last: int,
    crossing: FloatArray | None = None,
) -> Event:
    scale = chord_scale(stations[first], stations[last])
    chord = (stations[last].point - stations[first].point) / scale
    passed = sum(
        (zero.point.value - station.point) / scale @ chord > 0
        for station in stations[first + 1 : last if last > first else None]
    )
    if crossing is not None:
        across = crossing / scale - (crossing / scale @ chord) / (chord @ chord) * chord
        crossing = across * scale * np.linalg.norm(chord) / np.linalg.norm(across)
    return Event(
        kind=kind,
        parameter=zero.point[-1],
        x=zero.point[:-1],
        index=first + 1 + int(passed),
        crossing=crossing,
        scales=zero.station.local.stepper.scales,
    )
