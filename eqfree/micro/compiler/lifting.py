"""Running a user's ``lift`` for many bursts, each with a NumPy generator of its own."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from eqfree.core.arrays import FloatArray, IntArray, WordArray
from eqfree.kernels.jit import kernel
from eqfree.kernels.streams import LANES, LIFT, STATE_WORDS, seed_lane, slot
from eqfree.micro.compiler.tuples import store_lane
from eqfree.micro.request import Request

_THREAD = threading.local()


def reusable_generator() -> tuple[np.random.Generator, WordArray]:
    """Return this thread's generator, and a view of its state.

    Building a generator for each burst would cost more than most bursts, so one is reseeded in
    place. SFC64's state is four words, then a fifth that buffers half a draw.
    """
    if not hasattr(_THREAD, "generator"):
        bits = np.random.SFC64(0)
        memory = (ctypes.c_uint64 * (STATE_WORDS + 1)).from_address(bits.ctypes.state_address)
        _THREAD.generator = np.random.Generator(bits), np.ctypeslib.as_array(memory)
    return _THREAD.generator


@kernel
def lift_seeds(key: WordArray, numbers: IntArray, seeds: WordArray, lanes: WordArray) -> None:
    """Fill (n, STATE_WORDS + 1) ``seeds`` with each burst's generator state."""
    for burst in range(numbers.size):
        seed_lane(lanes, 0, (key[0], key[1]), numbers[burst], LIFT)
        for word in range(STATE_WORDS):
            seeds[burst, word] = lanes[slot(word, 0)]


def seeds_of(request: Request) -> WordArray:
    seeds = np.zeros((len(request), STATE_WORDS + 1), dtype=np.uint64)
    lift_seeds(request.key, request.numbers, seeds, np.empty(STATE_WORDS * LANES, np.uint64))
    return seeds


def lift_loop(size: int) -> Callable[..., None]:
    """Build the loop that lifts into blocks of lanes, for micro-states of ``size`` numbers."""

    def lift_all(
        self: Any,
        starts: FloatArray,
        time: float,
        seeds: WordArray,
        rng: np.random.Generator,
        rng_state: WordArray,
        states: FloatArray,
    ) -> None:
        for burst in range(len(starts)):
            for word in range(STATE_WORDS + 1):
                rng_state[word] = seeds[burst, word]
            first = burst // LANES * size * LANES + burst % LANES
            store_lane(states, first, size, self.lift(starts[burst], time, rng))

    return lift_all


def lift_blocks(lift_all: Callable[..., None], request: Request, size: int) -> FloatArray:
    """Lift every burst, as (blocks, size * LANES). Spare lanes repeat the last burst."""
    states = np.empty((-(-len(request) // LANES), size, LANES))
    time, starts = float(request.times[0]), request.starts.copy()
    lift_all(starts, time, seeds_of(request), *reusable_generator(), states.reshape(-1))
    last = (len(request) - 1) % LANES
    states[-1, :, last + 1 :] = states[-1, :, last, None]
    return states.reshape(len(states), -1)


def lane_numbers(request: Request) -> IntArray:
    """Return the bursts' numbers as (blocks, LANES). Spare lanes repeat the last burst."""
    numbers = np.full(-(-len(request) // LANES) * LANES, request.numbers[-1])
    numbers[: len(request)] = request.numbers
    return numbers.reshape(-1, LANES)
