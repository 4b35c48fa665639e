"""Locating the bifurcations between the stations of a branch of many variables."""

import itertools
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.core.estimate import Estimate
from eqfree.core.results.branch import Event
from eqfree.drivers.branch.brackets import sure_sign
from eqfree.drivers.branch.station import Station
from eqfree.drivers.large_systems.corrector import KrylovCorrector, chord_scale, unstable_count
from eqfree.drivers.large_systems.zero import Test, Zero, narrow_zero


def locate_events(
    corrector: KrylovCorrector, stations: Sequence[Station], closed: bool
) -> Iterator[Event]:
    """Yield an event wherever the number of unstable modes changes, or the branch turns back.

    Only stations at which noise leaves no doubt of that number are compared. The k-th largest rate
    is continuous along the branch, so its zero marks the place where the number passes k.
    """
    sure = [i for i, station in enumerate(stations) if station.heading]
    for first, last in itertools.pairwise(sure + sure[:closed]):
        found = _events_between(corrector, stations[first], stations[last])
        for zero, event in sorted(found, key=lambda pair: pair[0].share):
            yield _placed(event, zero, stations, first, last)


def _events_between(
    corrector: KrylovCorrector, before: Station, after: Station
) -> Iterator[tuple[Zero, Event]]:
    turns = before.heading != after.heading
    rank, stop = sorted(unstable_count(end) or 0 for end in (before, after))
    if turns and (stop - rank) % 2 == 0:
        zero = narrow_zero(corrector, before, after, _turning(before, after), singular=True)
        yield zero, _event("branch", zero, crossing=np.eye(before.point.size)[-1])
        turns = False
    while rank < stop:
        singular = not turns and not any(_oscillates(end, rank) for end in (before, after))
        zero = narrow_zero(corrector, before, after, _rate(rank), singular)
        rates, local = zero.station.rates, zero.station.local
        if _oscillates(zero.station, rank):
            yield zero, _event("hopf", zero, frequency=_frequency(zero, rank))
        elif turns:
            turns = False
            yield zero, _event("fold", zero)
        else:
            mode = np.append(local.modes.healed[_mode(zero.station, rank)].real, 0.0)
            yield zero, _event("branch", zero, crossing=mode * local.stepper.scale)
        # A complex pair, or a symmetry, takes two rates through zero at once.
        twin = rates.shape[0] > rank + 1 and rates[rank].covers(rates.value[rank + 1])
        rank += 2 if twin else 1


def _mode(station: Station, rank: int) -> int:
    """Return the index of the mode of this rank, or of the last that outlives a burst."""
    return min(rank, station.rates.shape[0] - 1)


def _oscillates(station: Station, rank: int) -> bool:
    frequency = station.frequencies[_mode(station, rank)]
    return bool(sure_sign(frequency.value, frequency.stderr))


def _frequency(zero: Zero, rank: int) -> Estimate:
    def speed(station: Station) -> tuple[FloatArray, FloatArray]:
        frequency = station.frequencies[_mode(station, rank)]
        return np.abs(frequency.value), frequency.stderr

    return zero.read(speed)


def _rate(rank: int) -> Test:
    def test(station: Station) -> tuple[float, float]:
        modes, index = station.local.modes, _mode(station, rank)
        return float(modes.values[index].real), float(modes.rate_errors[index])

    return test


def _turning(before: Station, after: Station) -> Test:
    scale = chord_scale(before, after)

    def test(station: Station) -> tuple[float, float]:
        tangent = station.tangent / scale
        return float(tangent[-1] / np.linalg.norm(tangent)), station.wobble + 1e-3

    return test


def _event(
    kind: str, zero: Zero, frequency: Estimate | None = None, crossing: FloatArray | None = None
) -> Event:
    point, scales = zero.point, zero.station.local.stepper.scales
    return Event(
        kind=kind,
        parameter=point[-1],
        x=point[:-1],
        frequency=frequency,
        crossing=crossing,
        scales=scales,
    )


def _placed(event: Event, zero: Zero, stations: Sequence[Station], first: int, last: int) -> Event:
    """Give an event its index, and make its crossing a step at right angles to the branch."""
    scale = chord_scale(stations[first], stations[last])
    chord = (stations[last].point - stations[first].point) / scale
    passed = sum(
        (zero.point.value - station.point) / scale @ chord > 0
        for station in stations[first + 1 : last if last > first else None]
    )
    if (crossing := event.crossing) is not None:
        across = crossing / scale - (crossing / scale @ chord) / (chord @ chord) * chord
        crossing = across * scale * np.linalg.norm(chord) / np.linalg.norm(across)
    return attrs.evolve(event, index=first + 1 + int(passed), crossing=crossing)
