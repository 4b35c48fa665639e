"""Random numbers for 64 bursts at a time, one independent generator a SIMD lane.

A lane runs xoshiro256++ (Blackman and Vigna, 2021). Its 256-bit state comes from the
counter-based Philox4x32-10 (Salmon et al., 2011), given the stream's key and the burst's number,
so a burst's noise does not depend on the lane, block or thread that runs it.

Arrays of lanes are flat: row k of lane l stands at ``k * LANES + l``. Indices are cast to uint64,
which removes numba's test for negative indices.
"""

import math
from typing import Any

import numpy as np
from numpy import uint64

from eqfree.core.arrays import FloatArray, WordArray
from eqfree.core.seeds import MIRRORED
from eqfree.kernels.intrinsics import bits_float, float_bits, rotate_left, select
from eqfree.kernels.jit import inline, kernel
from eqfree.kernels.vector_math import ONE_BITS, log_of_normal, sine_and_cosine

LANES = 64
STATE_WORDS = 4
LOW_HALF = uint64(0xFFFFFFFF)
HALF = uint64(32)

# A burst owns one generator for each purpose.
NOISE = 0
LIFT = 1


@inline
def philox(key: uint64, low: uint64, high: uint64) -> tuple[uint64, uint64]:
    """Encipher the 128-bit counter (low, high) under a 64-bit key."""
    first, second, third, fourth = low & LOW_HALF, low >> HALF, high & LOW_HALF, high >> HALF
    key_low, key_high = key & LOW_HALF, key >> HALF
    for _ in range(10):
        left = first * uint64(0xD2511F53)
        right = third * uint64(0xCD9E8D57)
        first, second = (right >> HALF) ^ second ^ key_low, right & LOW_HALF
        third, fourth = (left >> HALF) ^ fourth ^ key_high, left & LOW_HALF
        key_low = (key_low + uint64(0x9E3779B9)) & LOW_HALF
        key_high = (key_high + uint64(0xBB67AE85)) & LOW_HALF
    return first | (second << HALF), third | (fourth << HALF)


@inline
def slot(row: Any, lane: Any) -> uint64:
    """Return the index of a lane's entry in a flat array of rows."""
    return uint64(row * LANES + lane)


@inline
def seed_lane(
    states: WordArray, lane: int, key: tuple[uint64, uint64], number: int, purpose: int
) -> None:
    """Give one lane the generator of burst ``number``. ``states`` has STATE_WORDS rows."""
    counter, number = key[1] + uint64(2 * purpose), number & ~MIRRORED
    states[slot(0, lane)], states[slot(1, lane)] = philox(key[0], uint64(number), counter)
    counter += uint64(1)
    states[slot(2, lane)], states[slot(3, lane)] = philox(key[0], uint64(number), counter)


@inline
def next_bits(states: WordArray, lane: int) -> uint64:
    """Advance one lane, and return 64 random bits."""
    first, second = states[slot(0, lane)], states[slot(1, lane)]
    third, fourth = states[slot(2, lane)] ^ first, states[slot(3, lane)]
    bits = rotate_left(first + fourth, 23) + first
    fourth ^= second
    states[slot(0, lane)] = first ^ fourth
    states[slot(1, lane)] = second ^ third
    states[slot(2, lane)] = third ^ (second << uint64(17))
    states[slot(3, lane)] = rotate_left(fourth, 45)
    return bits


@inline
def unit_uniform(bits: uint64) -> float:
    """Map the top 52 bits to a uniform that is never 0 or 1."""
    return bits_float((bits >> uint64(12)) | ONE_BITS) - (1.0 - 2.0**-53)


@inline
def normal_pair(radius_bits: uint64, angle_bits: uint64) -> tuple[float, float]:
    """Make two independent standard normals by Box and Muller's method."""
    radius = math.sqrt(-2.0 * log_of_normal(unit_uniform(radius_bits)))
    # An angle within pi/4 needs no range reduction. Two spare bits reflect it round the circle.
    sine, cosine = sine_and_cosine((unit_uniform(angle_bits) - 0.5) * (math.pi / 2))
    cosine = bits_float(float_bits(cosine) ^ (angle_bits << uint64(63)))
    swap = angle_bits & uint64(2) != 0
    return radius * select(swap, sine, cosine), radius * select(swap, cosine, sine)


@kernel
def seed_lanes(states: WordArray, key: WordArray, numbers: Any, purpose: int) -> None:
    """Give each lane the generator of the burst whose number stands in ``numbers`` (LANES,)."""
    words = (key[0], key[1])
    for lane in range(LANES):
        seed_lane(states, lane, words, numbers[lane], purpose)


@kernel
def fill_normals(states: WordArray, normals: FloatArray, pairs: int) -> None:
    """Write the next ``2 * pairs`` rows of standard normals to the start of ``normals``."""
    for pair in range(pairs):
        for lane in range(LANES):
            first, second = normal_pair(next_bits(states, lane), next_bits(states, lane))
            normals[slot(2 * pair, lane)] = first
            normals[slot(2 * pair + 1, lane)] = second


@kernel
def mirror_normals(normals: FloatArray, numbers: Any) -> None:
    """Negate the rows of normals in the lanes whose burst numbers are MIRRORED."""
    for row in range(normals.size // LANES):
        for lane in range(LANES):
            value = normals[slot(row, lane)]
            normals[slot(row, lane)] = select(numbers[lane] >= MIRRORED, -value, value)


def new_states() -> WordArray:
    """Allocate the generators of one block of lanes."""
    return np.empty(STATE_WORDS * LANES, dtype=np.uint64)
