"""Labelling bursts that belong together, and adding them up."""

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.kernels.jit import inline, typed_kernel

# A start is compared with this many earlier ones of its group.
LOOK_BACK = 32


@typed_kernel(("f8[:,:,:]", "i8[::1]"), ("b1", "f8[:,:,::1]"))
def add_rows(values: FloatArray, labels: IntArray, from_start: bool, sums: FloatArray) -> None:
    """Add each (m, d) row of ``values``, or its change, to the row of ``sums`` with its label."""
    for row in range(len(labels)):
        total = sums[labels[row]]
        for axis in range(values.shape[2]):
            start = values[row, 0, axis] if from_start else 0.0
            for time in range(values.shape[1]):
                total[time, axis] += values[row, time, axis] - start


@typed_kernel(("i8[::1]", "i8[::1]"), ("i8[::1]",))
def rank(groups: IntArray, order: IntArray, labels: IntArray) -> None:
    """Number the groups from 0, given the ``order`` that sorts them."""
    label = 0
    for place in range(len(order)):
        label += groups[order[place]] != groups[order[max(place - 1, 0)]]
        labels[order[place]] = label


@inline
def _same(starts: FloatArray, one: int, other: int) -> bool:
    same = True
    for axis in range(starts.shape[1]):
        same &= starts[one, axis] == starts[other, axis]
    return same


@typed_kernel(("i8[::1]", "i8[::1]", "f8[:,:]"), ("i8[::1]",) * 3)
def find_samples(
    groups: IntArray,
    order: IntArray,
    starts: FloatArray,
    samples: IntArray,
    leaders: IntArray,
    labels: IntArray,
) -> int:
    """Number the distinct starts of each group, in ``order``, and return how many there are.

    Each burst gets its entry of ``samples``, and each sample its first burst and a dense label.
    """
    count = opening = 0
    label = -1
    for place in range(len(order)):
        burst = order[place]
        if place == 0 or groups[burst] != groups[order[place - 1]]:
            label, opening = label + 1, count
        sample = max(opening, count - LOOK_BACK)
        while sample < count and not _same(starts, burst, leaders[sample]):
            sample += 1
        if sample == count:
            leaders[count], labels[count] = burst, label
            count += 1
        samples[burst] = sample
    return count


@typed_kernel(("i8[::1]", "i8[::1]", "f8[:,:]"), ("i8[::1]",) * 3)
def find_terms(
    labels: IntArray,
    leaders: IntArray,
    starts: FloatArray,
    latest: IntArray,
    terms: IntArray,
    firsts: IntArray,
) -> int:
    """Join each lone sample to the last one of its block, if they share a start; return the count.

    Each sample gets its entry of ``terms``, and each term its first sample. ``latest`` holds -1
    for each block.
    """
    count, last, block = 0, len(labels) - 1, -1
    for sample in range(len(labels)):
        opens = sample == 0 or labels[sample - 1] != labels[sample]
        lone = opens and (sample == last or labels[sample + 1] != labels[sample])
        if opens:
            block = block + 1 if block + 1 < len(latest) else 0
        term = latest[block]
        if not (lone and term >= 0 and _same(starts, leaders[sample], leaders[firsts[term]])):
            term, firsts[count] = count, sample
            count += 1
            if lone:
                latest[block] = term
        terms[sample] = term
    return count
