"""The loop of a reaction network: sweeps of events, with lanes refilled as their bursts end."""

import math
import types
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import attrs
import numpy as np

from eqfree.core.arrays import FloatArray, IntArray, WordArray
from eqfree.core.errors import InputError
from eqfree.kernels.reaction_clocks import (
    SWEEP,
    Lanes,
    fire,
    new_lanes,
    race,
    record_martingale,
    rewind,
    start_lane,
    thin,
)
from eqfree.kernels.streams import LANES
from eqfree.micro.compiler.lifting import lift_blocks, lift_loop
from eqfree.micro.compiler.program import loop_compiler
from eqfree.micro.compiler.tuples import load_lane, store_lane
from eqfree.micro.request import Request

MOST_EVENTS = 1e10
# A burst is judged by its pace only after this many events, so a fast first phase can pass.
TRIAL_EVENTS = 2**22
# A negative propensity that is worth less than this many events in a burst is rounding error.
NEGLIGIBLE_EVENTS = 1e-6


class TimeWithheld(NamedTuple):
    """What ``propensities`` gets as ``t`` in a kernel that may not depend on it."""


class UnreadableTime:
    """The same in plain Python, where any use raises."""

    def __repr__(self) -> str:
        return TimeWithheld.__name__

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise InputError(f"{self} was used")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = __rpow__ = _refuse
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _refuse
    __lt__ = __le__ = __eq__ = __ge__ = __gt__ = __bool__ = __neg__ = __abs__ = _refuse
    __float__ = __index__ = __round__ = __divmod__ = __array__ = __array_ufunc__ = _refuse


@attrs.define
class Stop(Exception):
    """A burst that cannot go on: its row, its counts, and the time at which it reached them."""

    row: int
    counts: tuple[float, ...]
    time: float
    too_many_events: bool


def reaction_loop(
    species: int, reactions: int, dimension: int, thinned: int
) -> Callable[..., tuple[int, int, int]]:
    """Build the loop for a network of these sizes. It returns where a fault arose, if any."""

    def react(
        self: Any,
        starts: FloatArray,
        numbers: IntArray,
        key: WordArray,
        start: float,
        elapsed: FloatArray,
        no_time: Any,
        changes: IntArray,
        amounts: FloatArray,
        lanes: Lanes,
        actual: FloatArray,
        coarse: FloatArray,
        progress: IntArray,
        probe: FloatArray,
        slopes: FloatArray,
        paths: FloatArray,
    ) -> tuple[int, int, int]:
        counts, clocks, rates = lanes.counts, lanes.clocks, lanes.rates
        bursts, rows, events = progress[0], progress[1], progress[2]
        negligible = NEGLIGIBLE_EVENTS / elapsed[-1]
        # The kernels test this themselves: a call under a condition counts array references.
        tracked = species if paths.shape[2] > dimension else 0
        width = begun = unfinished = min(LANES, len(starts))
        for lane in range(width):
            bursts[lane] = lane
            start_lane(lanes, lane, starts, lane, key, numbers[lane])
        while unfinished:
            for step in range(SWEEP):
                first = step * species * LANES
                for lane in range(width):
                    n = load_lane(counts, first + lane, species)
                    if thinned:
                        store_lane(rates, lane, reactions, self.propensity_bounds(n))
                    else:
                        store_lane(rates, lane, reactions, self.propensities(n, no_time))
                race(lanes, step, negligible)
                if thinned:
                    for lane in range(width):
                        n = load_lane(counts, first + lane, species)
                        clock = clocks[np.uint64((step + 1) * LANES + lane)]
                        time = start + (clock if clock < elapsed[-1] else elapsed[-1])
                        store_lane(actual, lane, reactions, self.propensities(n, time))
                    thin(lanes, step, actual, negligible)
                fire(lanes, step, species, changes, amounts, tracked > 0)

            ended = 0
            for lane in range(width):
                burst, row, end = bursts[lane], rows[lane], clocks[SWEEP * LANES + lane]
                step = 0
                while row < len(elapsed) and not end <= elapsed[row]:
                    while clocks[(step + 1) * LANES + lane] <= elapsed[row]:
                        step += 1
                    if math.isnan(clocks[(step + 1) * LANES + lane]):
                        return burst, lane, step
                    n = load_lane(counts, step * species * LANES + lane, species)
                    store_lane(coarse, 0, dimension, self.restrict(n))
                    for axis in range(dimension):
                        paths[burst, row, axis] = coarse[axis * LANES]
                    for kind in range(tracked if row == 0 else 0):
                        store_lane(probe, 0, species, n)
                        probe[kind * LANES] += 1.0
                        store_lane(
                            coarse, 0, dimension, self.restrict(load_lane(probe, 0, species))
                        )
                        for axis in range(dimension):
                            slope = coarse[axis * LANES] - paths[burst, 0, axis]
                            slopes[lane, kind, axis] = slope if math.isfinite(slope) else 0.0
                    record_martingale(lanes, lane, step, elapsed[row], slopes, paths, burst, row)
                    row += 1
                ended += rows[lane] < row == len(elapsed)
                rows[lane] = row
                events[lane] += SWEEP
                if events[lane] > TRIAL_EVENTS and row < len(elapsed):
                    ahead = SWEEP * (elapsed[-1] - end)
                    if ahead >= (MOST_EVENTS - events[lane]) * (end - clocks[lane]):
                        return burst, lane, SWEEP

            rewind(lanes, species)
            unfinished -= ended
            for lane in range(width if ended else 0):
                if rows[lane] == len(elapsed) and begun < len(starts):
                    start_lane(lanes, lane, starts, begun, key, numbers[begun])
                    bursts[lane], rows[lane], events[lane] = begun, 0, 0
                    begun += 1
                    unfinished += 1
        return -1, 0, 0

    return react


class Reactor:
    """Lifts and runs the bursts of one network, compiled or in plain Python on the same noise."""

    def __init__(
        self, model: Any, stoichiometry: FloatArray, dimension: int, thinned: bool
    ) -> None:
        self.reactions, self.species = stoichiometry.shape
        self.changes = np.ascontiguousarray(np.argwhere(stoichiometry))
        self.amounts = stoichiometry[stoichiometry != 0]
        sizes = self.species, self.reactions, dimension, int(thinned)
        self.no_time = TimeWithheld() if model.jit else UnreadableTime()
        if model.jit:
            compile_loop = loop_compiler(model)
            self.lift_all = compile_loop(lift_loop, self.species)
            self.react = compile_loop(reaction_loop, *sizes)
        else:
            self.lift_all = _interpreted(lift_loop(self.species), model)
            self.react = _interpreted(reaction_loop(*sizes), model)

    def lift(self, request: Request) -> FloatArray:
        """Return each burst's counts, as (n, species)."""
        blocks = lift_blocks(self.lift_all, request, self.species).reshape(-1, self.species, LANES)
        counts = np.ascontiguousarray(blocks.transpose(0, 2, 1))
        return counts.reshape(-1, self.species)[: len(request)]

    def run(self, request: Request, starts: FloatArray) -> FloatArray:
        paths, start = np.empty(request.shape), float(request.times[0])
        lanes = new_lanes(self.species, self.reactions)
        bursts = starts, request.numbers, request.key, start, request.times - start
        network = self.no_time, self.changes, self.amounts
        scratch = np.empty_like(lanes.rates), np.empty(request.dimension * LANES)
        progress = np.zeros((3, LANES), np.int64)
        slopes = np.empty(self.species * LANES), np.empty((LANES, self.species, request.dimension))
        row, lane, step = self.react(*bursts, *network, lanes, *scratch, progress, *slopes, paths)
        if row >= 0:
            counts = lanes.counts.reshape(-1, self.species, LANES)[step, :, lane]
            raise Stop(row, tuple(counts), start + lanes.clocks[step * LANES + lane], step == SWEEP)
        return paths


def _interpreted(loop: Any, model: Any) -> Callable[..., Any]:
    """Bind a loop to the model itself, with NumPy in place of the unrolled loads and stores."""

    def load(array: FloatArray, first: int, size: int) -> tuple[float, ...]:
        return tuple(array[first::LANES][:size])

    def store(array: FloatArray, first: int, size: int, values: Any) -> None:
        array[first::LANES][:size] = np.reshape(values, size)

    names = loop.__globals__ | {"load_lane": load, "store_lane": store}
    return types.MethodType(
        types.FunctionType(loop.__code__, names, closure=loop.__closure__), model
    )
