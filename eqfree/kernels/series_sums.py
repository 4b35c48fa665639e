"""The sums that a recorded series' regressions need, for many lags from one pass.

A chunk of the series becomes a *trace*: the basis at nodes a stride apart, and between each two
nodes the increments of the state (d rows) and of the integral of the basis (p rows), by the
trapezoid rule at full resolution. Adding pairs of increments doubles the stride. A gap is a NaN
increment, which spreads to every window that touches it.

For a lag g the stride is max(1, g/2), and a window is two spans of g, A and then B.
"""

import functools
import math
from typing import TypeAlias

import numpy as np

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.kernels.field_basis import TILE, Layout, fill_basis, new_table
from eqfree.kernels.intrinsics import select
from eqfree.kernels.jit import callee, inline, kernel

# The (N, d) samples, and the centre and inverse half-width of the box.
Source: TypeAlias = tuple[FloatArray, FloatArray, FloatArray]

# Coefficients of the noise's variance less one (none, if it is even), and a floor under it.
Loudness: TypeAlias = tuple[FloatArray, float]
EVEN: Loudness = (np.empty(0), 1.0)

# Nodes in a chunk: few enough to stay in cache, and a multiple of the strides of one pass.
CHUNK = 1024
LAGS_PER_PASS = 6
WIDTH = CHUNK + 2**LAGS_PER_PASS * 2 + 8


@callee
def _new_rows(count: int) -> FloatArray:
    """Allocate rows that begin on cache lines: a vector that straddles two costs double."""
    room = np.empty(count * WIDTH + 8)
    first = -room.ctypes.data // 8 % 8
    return room[first : first + count * WIDTH].reshape(count, WIDTH)


@functools.partial(callee, fastmath={"reassoc", "contract"})
def _add_products(left: FloatArray, right: FloatArray, count: int, sums: FloatArray) -> None:
    """Add the products of rows, over ``count`` columns, to ``sums`` (left rows, right rows)."""
    last = len(left) - 1
    for row in range(0, len(left), 2):
        # Two by two, so that each load serves two products. An odd end repeats its row.
        next_row = min(row + 1, last)
        upper, lower = left[row], left[next_row]
        for column in range(0, len(right), 2):
            next_column = min(column + 1, len(right) - 1)
            first, second = right[column], right[next_column]
            upper_first = upper_second = lower_first = lower_second = 0.0
            for node in range(count):
                upper_first += upper[node] * first[node]
                upper_second += upper[node] * second[node]
                lower_first += lower[node] * first[node]
                lower_second += lower[node] * second[node]
            sums[row, column] += upper_first
            sums[row, next_column] += upper_second * (next_column - column)
            sums[next_row, column] += lower_first * (next_row - row)
            sums[next_row, next_column] += lower_second * (next_row - row) * (next_column - column)


@functools.partial(callee, fastmath={"reassoc"})
def _add_runs(values: FloatArray, length: int, runs: int, out: FloatArray) -> None:
    for run in range(runs):
        part = values[run * length : (run + 1) * length]
        total = 0.0
        for index in range(length):
            total += part[index]
        out[run] += total


@callee
def _trace_samples(
    source: Source,
    first: int,
    count: int,
    layout: Layout,
    space: tuple[FloatArray, FloatArray],
    nodes: FloatArray,
    steps: FloatArray,
) -> None:
    """Trace ``count`` steps of stride 1. What lies past the series' end is a gap."""
    samples, centre, inverse = source
    u, table = space
    dimension = len(centre)
    present = max(0, min(count + 1, len(samples) - first))
    flat = samples[first : first + present].ravel()
    for axis in range(dimension):
        row, offset, factor = u[axis], centre[axis], inverse[axis]
        for node in range(present):
            row[node] = (flat[np.uint64(node * dimension + axis)] - offset) * factor
        for node in range(present, count + 1):
            row[node] = math.nan
        out, later = steps[axis], row[1:]
        for node in range(count):
            out[node] = later[node] - row[node]
        for node in range(count if axis else 0):
            steps[0, node] += 0.0 * out[node]
    fill_basis(u, count + 1, layout, table, nodes)
    for term in range(len(nodes)):
        out, row, later = steps[dimension + term], nodes[term], nodes[term, 1:]
        for node in range(count):
            out[node] = 0.5 * (row[node] + later[node])


@callee
def _trace(
    source: Source,
    first: int,
    count: int,
    stride: int,
    layout: Layout,
    space: tuple[FloatArray, FloatArray],
    nodes: FloatArray,
    steps: FloatArray,
) -> None:
    """Trace ``count`` steps of a stride that is a power of two."""
    if stride == 1:
        _trace_samples(source, first, count, layout, space, nodes, steps)
        return
    fine_nodes, fine_steps = _new_rows(len(nodes)), _new_rows(len(steps))
    steps.fill(0.0)
    length = min(stride, CHUNK)
    for done in range(0, count * stride, CHUNK):
        samples = min(CHUNK, count * stride - done)
        _trace_samples(source, first + done, samples, layout, space, fine_nodes, fine_steps)
        node = done // stride
        for row in range(len(steps)):
            _add_runs(fine_steps[row], length, samples // length, steps[row, node:])
        for term in range(len(nodes) if done % stride == 0 else 0):
            for run in range(samples // length):
                nodes[term, node + run] = fine_nodes[term, run * length]


@inline
def _halve(nodes: FloatArray, steps: FloatArray, count: int, spare: FloatArray) -> None:
    """Double the stride, leaving ``count`` steps."""
    for term in range(len(nodes)):
        row = nodes[term]
        for node in range(count):
            spare[node] = row[2 * node]
        for node in range(count):
            row[node] = spare[node]
    for term in range(len(steps)):
        row = steps[term]
        for node in range(count):
            spare[node] = row[2 * node] + row[2 * node + 1]
        for node in range(count):
            row[node] = spare[node]


@callee
def _take(
    rows: FloatArray, offset: int, span: int, gaps: FloatArray, count: int, out: FloatArray
) -> None:
    """Add up ``span`` (0 to 2) columns from each node plus ``offset``; give 0 at a NaN in gaps."""
    for index in range(len(out)):
        first, second, target = rows[index, offset:], rows[index, offset + 1 :], out[index]
        for node in range(count):
            total = select(span > 0, first[node], 0.0) + select(span > 1, second[node], 0.0)
            target[node] = select(gaps[node] == gaps[node], total, 0.0)


@inline
def _mark_gaps(steps: FloatArray, span: int, count: int, gaps: FloatArray) -> None:
    """Make ``gaps`` NaN where a node's window touches one."""
    for node in range(count):
        gaps[node] = 0.0
    for offset in range(max(1, 2 * span)):
        row = steps[0, offset:]
        for node in range(count):
            gaps[node] += row[node]


@callee
def _weigh(instruments: FloatArray, loudness: Loudness, squared: bool, count: int) -> None:
    """Divide the instruments, which are the basis, by the noise's variance or its square."""
    excess, floor = loudness
    if len(excess) == 0:
        return
    weights = np.ones(count)
    for term in range(len(excess)):
        for node in range(count):
            weights[node] += excess[term] * instruments[term, node]
    for node in range(count):
        weight = 1 / max(weights[node], floor)
        weights[node] = select(squared, weight * weight, weight)
    for term in range(len(excess)):
        for node in range(count):
            instruments[term, node] *= weights[node]


@kernel
def lag_sums(
    source: Source,
    start: int,
    stop: int,
    lags: IntArray,
    layout: Layout,
    loudness: Loudness,
    with_spans: bool,
) -> tuple[FloatArray, FloatArray]:
    """Sum over the windows that begin from ``start`` up to ``stop``.

    ``lags`` are successive ones of 0, 1, 2, 4, ..., over at most LAGS_PER_PASS strides.

    Returns
    -------
    drift : (lags, p, d + p) array
        The basis at the window's start, times the step of one stride that begins a lag later.
    spans : (lags, d + p, 2 (d + p)) array
        B times A, then B times B. At lag 0, A is nothing and B is one step.
    """
    size, dimension = layout[2].shape
    rows = dimension + size
    drift = np.zeros((len(lags), size, rows))
    spans = np.zeros((len(lags), rows if with_spans else 0, 2 * rows))
    space = _new_rows(dimension), new_table(layout, WIDTH)
    nodes, instruments = _new_rows(size), _new_rows(size)
    steps, both, gaps = _new_rows(rows), _new_rows(2 * rows), _new_rows(1)[0]
    lone, finest = np.zeros((rows, rows)), max(1, lags[0] // 2)
    for first in range(start, stop, CHUNK * finest):
        length = min(CHUNK * finest, stop - first)
        traced = -(-length // finest) + max(1, 2 * lags[-1] // finest)
        stride = finest
        _trace(source, first, traced, stride, layout, space, nodes, steps)
        for rung in range(len(lags)):
            if lags[rung] > 2 * stride:
                stride, traced = 2 * stride, traced // 2
                _halve(nodes, steps, traced, gaps)
            count, span = -(-length // stride), min(lags[rung], 2)
            _mark_gaps(steps, span, count, gaps)
            for node in range(0, count, TILE):
                run, marks, late = min(TILE, count - node), gaps[node:], both[rows:]
                _take(nodes, node, 1, marks, run, instruments)
                _weigh(instruments, loudness, False, run)
                _take(steps, node + span, 1, marks, run, late)
                _add_products(instruments, late, run, drift[rung])
                if with_spans and span == 0:
                    _add_products(late, late, run, lone)
                elif with_spans:
                    _take(steps, node, span, marks, run, both[:rows])
                    if span > 1:
                        _take(steps, node + span, span, marks, run, late)
                    _add_products(late, both, run, spans[rung])
    for row in range(spans.shape[1]):
        for column in range(rows):
            spans[0, row, rows + column] += lone[row, column]
    return drift, spans


@inline
def _residuals(span: FloatArray, drift: FloatArray, count: int, out: FloatArray) -> None:
    """Take the integrated drift, whose terms come first in the basis, from a span's increments."""
    dimension = drift.shape[1]
    for axis in range(dimension):
        target, moved = out[axis], span[axis]
        for node in range(count):
            target[node] = moved[node]
        for term in range(len(drift)):
            integral, weight = span[dimension + term], drift[term, axis]
            for node in range(count):
                target[node] -= weight * integral[node]


@kernel
def diffusion_sums(
    source: Source,
    start: int,
    stop: int,
    lag: int,
    layout: Layout,
    loudness: Loudness,
    drift: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Sum the regression of (A + B)^2 - A^2, less the drift, on the integral of the basis over B.

    ``drift`` (r, d) weighs the first r terms of the basis.

    Returns
    -------
    cross : (p, p) array
    response : (p, d (d + 1) / 2) array
        The upper triangle, by rows.
    leverage : (d, p, r) array
        Raising ``drift[k, i]`` lowers entry (i, j) of the response by ``leverage[j, :, k]``, and
        entry (j, i) likewise.
    """
    size, dimension = layout[2].shape
    rows, pairs = dimension + size, dimension * (dimension + 1) // 2
    cross, response = np.zeros((size, size)), np.zeros((size, pairs))
    leverage = np.zeros((dimension, size, len(drift)))
    space = _new_rows(dimension), new_table(layout, WIDTH)
    nodes, instruments = _new_rows(size), _new_rows(size)
    steps, gaps = _new_rows(rows), _new_rows(1)[0]
    early, late = _new_rows(dimension + len(drift)), _new_rows(rows)
    first_noise, second_noise = _new_rows(dimension), _new_rows(dimension)
    squares, levers = _new_rows(pairs), _new_rows(len(drift))
    stride, span = max(1, lag // 2), min(lag, 2)
    for first in range(start, stop, CHUNK * stride):
        count = -(-min(CHUNK * stride, stop - first) // stride)
        _trace(source, first, count + 4, stride, layout, space, nodes, steps)
        _mark_gaps(steps, span, count, gaps)
        _take(nodes, 0, 1, gaps, count, instruments)
        _weigh(instruments, loudness, True, count)
        _take(steps, 0, span, gaps, count, early)
        _take(steps, span, max(span, 1), gaps, count, late)
        _residuals(early, drift, count, first_noise)
        _residuals(late, drift, count, second_noise)
        pair = 0
        for axis in range(dimension):
            a, b = first_noise[axis], second_noise[axis]
            for other in range(axis, dimension):
                other_a, other_b, square = first_noise[other], second_noise[other], squares[pair]
                for node in range(count):
                    square[node] = (a[node] + b[node]) * other_b[node] + b[node] * other_a[node]
                pair += 1
            for term in range(len(drift)):
                over_a, over_b, lever = (
                    early[dimension + term],
                    late[dimension + term],
                    levers[term],
                )
                for node in range(count):
                    lever[node] = over_b[node] * (a[node] + b[node]) + over_a[node] * b[node]
            _add_products(instruments, levers, count, leverage[axis])
        _add_products(instruments, late[dimension:], count, cross)
        _add_products(instruments, squares, count, response)
    return cross, response, leverage
