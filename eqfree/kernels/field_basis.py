"""The functions of a ``coarse.hierarchy.Hierarchy``, evaluated along rows of points.

Points are in box units, in which the box is [-1, 1] on each axis. They run along the last axis
of every array, so that each loop vectorises.
"""

import math
from typing import TypeAlias

import numpy as np

from eqfree.core.arrays import BoolArray, FloatArray, IntArray
from eqfree.kernels.intrinsics import nearest_whole, select
from eqfree.kernels.jit import callee, inline, typed_kernel
from eqfree.kernels.vector_math import sine_and_cosine

# Which axes are rings, the last polynomial degree, and each term's function on each axis.
Layout: TypeAlias = tuple[BoolArray, int, IntArray]

TILE = 256


@inline
def _fill_harmonics(u: FloatArray, count: int, last: int, table: FloatArray) -> None:
    """Write the cosines to odd rows and the sines to even ones."""
    for point in range(count):
        # A quarter of the angle needs no range reduction, and two doublings restore it.
        sine, cosine = sine_and_cosine((u[point] - 2 * nearest_whole(u[point] / 2)) * (math.pi / 4))
        sine, cosine = 2 * sine * cosine, 1 - 2 * sine * sine
        table[1, point] = 1 - 2 * sine * sine
        table[2, point] = 2 * sine * cosine
    for row in range(3, last + 1, 2):
        for point in range(count):
            cosine, sine = table[row - 2, point], table[row - 1, point]
            table[row, point] = cosine * table[1, point] - sine * table[2, point]
            table[row + 1, point] = sine * table[1, point] + cosine * table[2, point]


@inline
def _fill_line(u: FloatArray, count: int, last: int, degree: int, table: FloatArray) -> None:
    """Write Legendre polynomials, then a cubic B-spline on each knot that a halving adds."""
    for point in range(count):
        table[1, point] = u[point]
    for row in range(2, min(last, degree) + 1):
        near, far = (2 * row - 1) / row, (row - 1) / row
        out, previous, before = table[row], table[row - 1], table[row - 2]
        for point in range(count):
            out[point] = near * u[point] * previous[point] - far * before[point]
    cells = 1
    for row in range(degree + 1, last + 1):
        if row - degree == 2 * cells:
            cells *= 2
        knot = 2 * (row - degree - cells) + 1 - cells
        out = table[row]
        for point in range(count):
            distance = abs(u[point] * cells - knot)
            outer = select(distance < 2, 2 - distance, 0.0)
            inner = select(distance < 1, 1 - distance, 0.0)
            out[point] = 0.25 * outer * outer * outer - inner * inner * inner


@inline
def new_table(layout: Layout, width: int) -> FloatArray:
    """Allocate the working space of ``fill_basis``."""
    terms = layout[2]
    return np.ones((terms.shape[1], terms.max() + 3, width))


@callee
def fill_basis(
    u: FloatArray, count: int, layout: Layout, table: FloatArray, out: FloatArray
) -> None:
    """Evaluate at the first ``count`` columns of ``u`` (d, width), into ``out`` (p, width)."""
    rings, degree, terms = layout
    for axis in range(len(u)):
        last = 0
        for term in range(len(terms)):
            last = max(last, terms[term, axis])
        if rings[axis]:
            _fill_harmonics(u[axis], count, last, table[axis])
        else:
            _fill_line(u[axis], count, last, degree, table[axis])
    for term in range(len(terms)):
        product, factor = out[term], table[0, terms[term, 0]]
        for point in range(count):
            product[point] = factor[point]
        for axis in range(1, len(u)):
            if terms[term, axis]:
                factor = table[axis, terms[term, axis]]
                for point in range(count):
                    product[point] *= factor[point]


@inline
def _fill_at(
    states: FloatArray, frame: FloatArray, layout: Layout, table: FloatArray, work: FloatArray
) -> None:
    """Evaluate at (count, d) states into ``work`` (p + d, TILE). ``frame`` is (centre, half)."""
    size = len(layout[2])
    for axis in range(states.shape[1]):
        u, centre, gain = work[size + axis], frame[0, axis], 1 / frame[1, axis]
        for point in range(len(states)):
            u[point] = (states[point, axis] - centre) * gain
    fill_basis(work[size:], len(states), layout, table, work)


_LAYOUT_AND_WORK = "Tuple((b1[::1], i8, i8[:,::1]))", "f8[:,:,::1]", "f8[:,::1]"


@typed_kernel(("f8[:,:,:]", "f8[::1]", "f8[:,::1]"), (*_LAYOUT_AND_WORK, "f8[:,::1]"))
def add_weighted_sums(
    paths: FloatArray,
    weights: FloatArray,
    frame: FloatArray,
    layout: Layout,
    table: FloatArray,
    work: FloatArray,
    sums: FloatArray,
) -> None:
    """Add to (p, n) ``sums`` each function, weighted along each of (n, m, d) paths."""
    for first in range(0, len(paths), TILE):
        run = paths[first : first + TILE]
        for time in range(len(weights)):
            _fill_at(run[:, time], frame, layout, table, work)
            for term in range(len(sums)):
                total, values, weight = sums[term, first:], work[term], weights[time]
                for point in range(len(run)):
                    total[point] += weight * values[point]


@typed_kernel(("f8[:,:,:]", "f8[:,:]", "f8[:,::1]"), (*_LAYOUT_AND_WORK, "f8[:,:,::1]"))
def add_combination(
    paths: FloatArray,
    weights: FloatArray,
    frame: FloatArray,
    layout: Layout,
    table: FloatArray,
    work: FloatArray,
    sums: FloatArray,
) -> None:
    """Add to (m, k, n) ``sums`` the functions along the paths, combined by (p, k) weights."""
    for first in range(0, len(paths), TILE):
        run = paths[first : first + TILE]
        for time in range(len(sums)):
            _fill_at(run[:, time], frame, layout, table, work)
            for output in range(weights.shape[1]):
                total = sums[time, output, first:]
                for term in range(len(weights)):
                    values, weight = work[term], weights[term, output]
                    for point in range(len(run)):
                        total[point] += weight * values[point]
