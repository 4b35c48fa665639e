"""Reducing a real path to the few points that a best partition can use, for p > 1.

Points are kept as *heights*: a maximum as its value, a minimum as minus its value. The two kinds
alternate, a leg from one kind to the other has the sum of their heights as its length, and the
same code serves both. Indices are cast to uint64, which removes numba's test for negative ones.
"""

from numpy import int64, uint64

from eqfree.core.arrays import BoolArray, FloatArray
from eqfree.kernels.jit import inline
from eqfree.kernels.variation.powers import raised

ONE = uint64(1)
# Cancelling stops when a pass removes under this share, so all passes together take linear time.
LEAST_YIELD = 1 / 24


@inline
def find_turns(path: FloatArray, heights: FloatArray) -> int:
    """Write the heights of the end points and turning points; return their number."""
    first = 1
    while first < path.size and path[first] == path[0]:
        first += 1
    heights[0] = path[0]
    if first == path.size:
        return 1
    starts_rising = path[first] > path[0]
    rising = starts_rising
    count = ONE
    previous = path[first]
    for index in range(first + 1, path.size):
        value = path[uint64(index)]
        now_rising = (value > previous) | (rising & (value == previous))
        # Storing always, and advancing only at a turn, leaves no branch to mispredict.
        heights[count] = previous
        count += uint64(now_rising != rising)
        rising = now_rising
        previous = value
    heights[count] = previous
    total = int(int64(count + ONE))
    for index in range(0 if starts_rising else 1, total, 2):
        heights[uint64(index)] = -heights[uint64(index)]
    return total


@inline
def _flag_pairs(heights: FloatArray, count: int, p: float, doomed: BoolArray) -> None:
    """Flag b where, of four turns a, b, c, d, the leg from a to d beats the three between."""
    for index in range(count - 3):
        a, b = heights[uint64(index)], heights[uint64(index + 1)]
        c, d = heights[uint64(index + 2)], heights[uint64(index + 3)]
        apart = raised(a + b, p) + raised(b + c, p) + raised(c + d, p)
        doomed[uint64(index + 1)] = (c < a) & (b < d) & (raised(a + d, p) >= apart)
    doomed[count - 2] = False
    doomed[count - 1] = False


@inline
def cancel_pairs(heights: FloatArray, count: int, p: float, doomed: BoolArray) -> int:
    """Delete pairs of turns that no best partition needs; return the number of turns left.

    A partition that uses b and c has neighbours at least as extreme as a and d, and by convexity
    its gain from leaving the pair out only grows with that. So all flagged pairs can go at once.
    """
    while count >= 4 and p >= 1.5:
        # A pair that can go at one exponent can go at any larger one, so a cheap exponent will
        # do. Each is a literal, which gives it a vectorised loop of its own.
        if p >= 3.0:
            _flag_pairs(heights, count, 3.0, doomed)
        elif p >= 2.0:
            _flag_pairs(heights, count, 2.0, doomed)
        else:
            _flag_pairs(heights, count, 1.5, doomed)
        kept = ONE
        after_doomed = False
        for index in range(1, count):
            is_doomed = doomed[uint64(index)]
            heights[kept] = heights[uint64(index)]
            kept += uint64(not (is_doomed | after_doomed))
            after_doomed = is_doomed
        removed = count - int(int64(kept))
        count -= removed
        if removed < LEAST_YIELD * count:
            break
    return count
