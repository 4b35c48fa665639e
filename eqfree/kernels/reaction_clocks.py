"""Exact jump processes, a burst in each SIMD lane, with one clock for each reaction.

This is the modified next reaction method (Anderson, 2007). A reaction uses up a unit exponential
at the pace of its propensity, fires, and draws its next one from a stream of its own. Bursts with
one noise number therefore see the same Poisson processes, and stay close from nearby starts.

A lane keeps the history of a sweep of events, from which the recorded times are read afterwards,
so its path does not depend on those times. A fault turns the lane's clock to NaN.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint64

from eqfree.core.arrays import FloatArray, IntArray, WordArray
from eqfree.kernels.intrinsics import fma, select
from eqfree.kernels.jit import Function, inline, kernel
from eqfree.kernels.streams import LANES, NOISE, philox, slot, unit_uniform
from eqfree.kernels.vector_math import log_of_normal

SWEEP = 16
GOLDEN_STEP = uint64(0x9E3779B97F4A7C15)
NO_REACTION = -1


def borrowing_kernel(function: Function) -> Function:
    """Compile without counting references to arrays, which would cost as much as the events."""
    return kernel(function, _nrt=False)


class Lanes(NamedTuple):
    """The state of LANES bursts, as flat arrays of rows."""

    counts: FloatArray  # (SWEEP + 1) * species rows: the state after each event of the sweep
    clocks: FloatArray  # SWEEP + 1 rows: when each was reached, from the burst's start
    rates: FloatArray  # a row for each reaction: the pace of its clock
    left: FloatArray  # the same: what remains of its exponential
    counters: WordArray  # the same: its place in its stream
    salts: WordArray
    waits: FloatArray
    winners: IntArray
    drawn: WordArray  # the winner's counter
    fresh: FloatArray  # the winner's next exponential
    velocities: FloatArray  # SWEEP * species rows: the mean rate of change before each event
    expected: FloatArray  # as ``counts``: the start plus the integral of that rate


def new_lanes(species: int, reactions: int) -> Lanes:
    def rows(count: int, kind: type = np.float64) -> np.ndarray:
        # A vector that straddles two cache lines costs two loads.
        memory: np.ndarray = np.zeros(count * LANES + 8, kind)
        return memory[-memory.ctypes.data % 64 // 8 :][: count * LANES]

    history = rows((SWEEP + 1) * species), rows(SWEEP + 1)
    clocks = rows(reactions), rows(reactions), rows(reactions, uint64)
    race = rows(1), rows(1, np.int64), rows(1, uint64), rows(1)
    means = rows(SWEEP * species), rows((SWEEP + 1) * species)
    return Lanes(*history, *clocks, rows(1, uint64), *race, *means)


@inline
def _scramble(counter: uint64, salt: uint64) -> uint64:
    """SplitMix64's output (Steele et al., 2014), salted so that no two bursts share a sequence."""
    bits = (counter ^ (counter >> uint64(30))) * uint64(0xBF58476D1CE4E5B9) + salt
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return bits ^ (bits >> uint64(31))


@inline
def _exponential(counter: uint64, salt: uint64) -> float:
    return -log_of_normal(unit_uniform(_scramble(counter, salt)))


@borrowing_kernel
def start_lane(
    lanes: Lanes, lane: int, starts: FloatArray, burst: int, key: WordArray, number: int
) -> None:
    """Put row ``burst`` of (n, species) ``starts`` at the head of a lane, with fresh clocks."""
    seed, salt = philox(key[0], uint64(number), key[1] + uint64(2 * NOISE))
    lanes.salts[lane] = salt
    lanes.clocks[lane] = 0.0
    for species in range(starts.shape[1]):
        lanes.counts[slot(species, lane)] = starts[burst, species]
        lanes.expected[slot(species, lane)] = starts[burst, species]
    for reaction in range(len(lanes.left) // LANES):
        counter = _scramble(seed + uint64(reaction) * GOLDEN_STEP, salt)
        lanes.left[slot(reaction, lane)] = _exponential(counter, salt)
        lanes.counters[slot(reaction, lane)] = counter + GOLDEN_STEP


@borrowing_kernel
def rewind(lanes: Lanes, species: int) -> None:
    """Begin a new sweep where the last ended."""
    for index in range(species * LANES):
        lanes.counts[uint64(index)] = lanes.counts[slot(SWEEP * species, index)]
        lanes.expected[uint64(index)] = lanes.expected[slot(SWEEP * species, index)]
    for lane in range(LANES):
        lanes.clocks[uint64(lane)] = lanes.clocks[slot(SWEEP, lane)]


@borrowing_kernel
def race(lanes: Lanes, step: int, negligible: float) -> None:
    """Find the next reaction in each lane, and run the clocks up to it.

    A rate between ``-negligible`` and 0 is rounding error, and counts as 0.
    """
    _, clocks, rates, left, counters, salts, waits, winners, drawn, fresh, _, _ = lanes
    reactions = len(rates) // LANES
    for lane in range(LANES):
        waits[lane] = math.inf
        winners[lane] = NO_REACTION
    for reaction in range(reactions):
        for lane in range(LANES):
            at = slot(reaction, lane)
            rate, counter = rates[at], counters[at]
            wait = select(rate > 0.0, left[at] / rate, math.inf)
            wait = select((rate >= -negligible) & (rate < math.inf), wait, -1.0)
            best, winner, winning = waits[lane], winners[lane], drawn[lane]
            first = wait < best
            waits[lane] = select(first, wait, best)
            winners[lane] = reaction if first else winner
            drawn[lane] = counter if first else winning
    for lane in range(LANES):
        fresh[lane] = _exponential(drawn[lane], salts[lane])
    for lane in range(LANES):
        wait, winner = waits[lane], winners[lane]
        clock = select(wait < 0.0, math.nan, clocks[slot(step, lane)] + wait)
        clocks[slot(step + 1, lane)] = clock
        winners[lane] = winner if clock < math.inf else NO_REACTION
    for reaction in range(reactions):
        for lane in range(LANES):
            at = slot(reaction, lane)
            fires = winners[lane] == reaction
            rest = fma(-rates[at], waits[lane], left[at])
            left[at] = select(fires, fresh[lane], select(rest > 0.0, rest, 0.0))
            counters[at] += GOLDEN_STEP * uint64(fires)


@borrowing_kernel
def thin(lanes: Lanes, step: int, actual: FloatArray, negligible: float) -> None:
    """Keep each event with the chance ``actual / rates``, where the rates are upper bounds."""
    _, clocks, rates, _, _, salts, _, winners, drawn, _, _, _ = lanes
    for lane in range(LANES):
        winner = winners[lane]
        if winner != NO_REACTION:
            rate, bound = actual[slot(winner, lane)], rates[slot(winner, lane)]
            if not -negligible <= rate <= bound * (1 + 1e-12):
                clocks[slot(step + 1, lane)] = math.nan
            if not unit_uniform(_scramble(~drawn[lane], salts[lane])) * bound < rate:
                winners[lane] = NO_REACTION


@borrowing_kernel
def fire(
    lanes: Lanes, step: int, species: int, changes: IntArray, amounts: FloatArray, tracks: bool
) -> None:
    """Apply the winners. Each of (k, 2) ``changes`` is a reaction and a species that it alters.

    With ``tracks``, also keep ``expected`` up to date.
    """
    if tracks:
        _integrate_rates(lanes, step, species, changes, amounts)
    counts, clocks, winners = lanes.counts, lanes.clocks, lanes.winners
    for row in range(step * species, (step + 1) * species):
        for lane in range(LANES):
            count = counts[slot(row, lane)]
            counts[slot(row + species, lane)] = count
            clock = clocks[slot(step + 1, lane)]
            clocks[slot(step + 1, lane)] = select(count < 0.0, math.nan, clock)
    for change in range(len(amounts)):
        reaction, amount = changes[change, 0], amounts[change]
        row = (step + 1) * species + changes[change, 1]
        for lane in range(LANES):
            counts[slot(row, lane)] += select(winners[lane] == reaction, amount, 0.0)


@borrowing_kernel
def _integrate_rates(
    lanes: Lanes, step: int, species: int, changes: IntArray, amounts: FloatArray
) -> None:
    """Advance ``expected`` by the mean change that the rates gave during the latest wait."""
    rates, waits, velocities, expected = lanes.rates, lanes.waits, lanes.velocities, lanes.expected
    for index in range(species * LANES):
        velocities[slot(step * species, index)] = 0.0
    for change in range(len(amounts)):
        reaction, amount = changes[change, 0], amounts[change]
        row = step * species + changes[change, 1]
        for lane in range(LANES):
            velocities[slot(row, lane)] += amount * rates[slot(reaction, lane)]
    for row in range(step * species, (step + 1) * species):
        for lane in range(LANES):
            at = slot(row, lane)
            expected[slot(row + species, lane)] = fma(velocities[at], waits[lane], expected[at])


@borrowing_kernel
def record_martingale(
    lanes: Lanes,
    lane: int,
    step: int,
    time: float,
    slopes: FloatArray,
    paths: FloatArray,
    burst: int,
    row: int,
) -> None:
    """Fill any spare columns of a row with the counts' excess over ``expected`` at ``time``.

    (LANES, species, d) ``slopes`` turn it into coarse units. It has mean zero whatever they are.
    """
    _, species, dimension = slopes.shape
    waited = time - lanes.clocks[slot(step, lane)]
    for axis in range(paths.shape[2] - dimension):
        total = 0.0
        for kind in range(species):
            at = slot(step * species + kind, lane)
            excess = lanes.counts[at] - lanes.expected[at] - waited * lanes.velocities[at]
            total += slopes[lane, kind, axis] * excess
        paths[burst, row, dimension + axis] = total
