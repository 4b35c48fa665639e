"""The best partition of alternating turns, by dynamic programming in linear time.

``best[j]`` is the largest sum over partitions that end at turn j, and ``links[j]`` is the turn
before j in that partition. Only two stacks of turns can begin a later leg, one of maxima and one
of minima, each with heights that fall towards its top. ``below[j]`` is the turn under j in its
stack, or -1. Once j has chosen ``links[j]``, every turn between the two is dead: an older turn
that wins at j wins at every higher point, and a lower point does best to start after j.
"""

import math

from numpy import uint64

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.kernels.jit import inline
from eqfree.kernels.variation.powers import raised

# Scanning visits 2 or 3 candidates a turn on random paths, and ever more on trending zigzags.
VISITS_PER_TURN = 16
SPARE_VISITS = 4096
ROUNDING = 2.0**-51
MOST_ITERATIONS = 100


@inline
def by_scanning(
    heights: FloatArray, p: float, best: FloatArray, links: IntArray, below: IntArray
) -> bool:
    """Try every live candidate. Give up, and return False, if that is not linear in time."""
    allowance = SPARE_VISITS
    link = -1
    for turn in range(1, heights.size):
        height = heights[uint64(turn)]
        higher = link
        while higher >= 0 and heights[uint64(higher)] <= height:
            higher = below[uint64(higher)]
        below[uint64(turn)] = higher
        link = turn - 1
        most = best[uint64(link)] + raised(heights[uint64(link)] + height, p)
        candidate = below[uint64(link)]
        while candidate > higher:
            total = best[uint64(candidate)] + raised(heights[uint64(candidate)] + height, p)
            link = candidate if total >= most else link
            most = max(most, total)
            candidate = below[uint64(candidate)]
            allowance -= 1
        best[uint64(turn)] = most
        links[uint64(turn)] = link
        allowance += VISITS_PER_TURN
        if allowance < 0:
            return False
    return True


@inline
def _overtaking_length(lead: float, deficit: float, p: float, longest: float) -> float:
    """Solve (u + lead)^p - u^p = deficit for u; infinity if no leg is long enough."""
    if deficit <= raised(lead, p):
        return 0.0
    reach = max(longest - lead, 0.0)
    if deficit >= raised(longest, p) - raised(reach, p):
        return math.inf
    # By the mean value theorem, this point lies between u and u + lead.
    between = math.pow(deficit / (p * lead), 1.0 / (p - 1.0))
    low, high = max(between - lead, 0.0), min(between, reach)
    if low >= high:
        return high
    length = 0.5 * (low + high)
    for _ in range(MOST_ITERATIONS):
        older, newer = raised(length + lead, p), raised(length, p)
        excess = older - newer - deficit
        if abs(excess) <= p * ROUNDING * older or high - low <= ROUNDING * (length + lead):
            break
        if excess > 0.0:
            high = length
        else:
            low = length
        length -= excess / (p * (older / (length + lead) - newer / length))
        # Far from the solution, Newton's method crawls on a high power.
        if excess > deficit or not low < length < high:
            length = 0.5 * (low + high)
    return length


@inline
def by_envelopes(
    heights: FloatArray,
    p: float,
    best: FloatArray,
    links: IntArray,
    below: IntArray,
    limits: FloatArray,
) -> None:
    """Keep each stack as the upper envelope of the curves best[i] + (leg from i)^p.

    Two curves cross once, and the older wins beyond. ``limits[i]`` is the leg from i at which the
    turn below overtakes it. Every turn is pushed once and popped once, whatever the path's shape.
    """
    longest = 0.0
    for side in range(2):
        longest += heights[side::2].max()
    for turn in range(1, heights.size):
        height = heights[turn]
        link = turn - 1
        while below[link] >= 0 and heights[link] + height >= limits[link]:
            link = below[link]
        best[turn] = best[link] + raised(heights[link] + height, p)
        links[turn] = link
        if best[turn] == math.inf:
            best[heights.size - 1] = math.inf
            return
        under = links[turn - 1]
        while under >= 0:
            lead = heights[under] - height
            if lead > 0.0:
                limits[turn] = _overtaking_length(lead, best[turn] - best[under], p, longest)
                if below[under] < 0 or limits[turn] + lead < limits[under]:
                    break
            under = below[under]
        below[turn] = under
