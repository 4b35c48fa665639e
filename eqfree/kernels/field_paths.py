"""Paths of a fitted coarse equation, 64 at a time, in the box units of its basis."""

import math

import numpy as np

from eqfree.core.arrays import FloatArray, IntArray, WordArray
from eqfree.kernels.field_basis import Layout, fill_basis, new_table
from eqfree.kernels.intrinsics import select
from eqfree.kernels.jit import inline, kernel
from eqfree.kernels.streams import LANES, fill_normals


@inline
def _combine(functions: FloatArray, weights: FloatArray, out: FloatArray) -> None:
    for output in range(len(out)):
        total = out[output]
        for lane in range(LANES):
            total[lane] = 0.0
        for term in range(len(weights)):
            function, weight = functions[term], weights[term, output]
            for lane in range(LANES):
                total[lane] += weight * function[lane]


@inline
def _confine(u: FloatArray, limits: FloatArray, out: FloatArray, outside: FloatArray) -> None:
    """Hold each state within the limits of the fit, and count the lanes that were not."""
    for axis in range(len(u)):
        low, high = limits[0, axis], limits[1, axis]
        for lane in range(LANES):
            value = u[axis, lane]
            out[axis, lane] = select(value < low, low, select(value > high, high, value))
            outside[lane] += select(out[axis, lane] == value, 0.0, 1.0)


@inline
def _add_noise(diffusion: FloatArray, normals: FloatArray, step: float, u: FloatArray) -> None:
    """Add one step of noise. Cholesky's method overwrites ``diffusion``, an upper triangle."""
    dimension, pivot = len(u), 0
    for axis in range(dimension):
        count = dimension - axis
        for lane in range(LANES):
            variance = diffusion[pivot, lane]
            diffusion[pivot, lane] = math.sqrt(select(variance > 0, variance, 0.0))
        for offset in range(1, count):
            for lane in range(LANES):
                root = diffusion[pivot, lane]
                ratio = diffusion[pivot + offset, lane] / root
                diffusion[pivot + offset, lane] = select(root > 0, ratio, 0.0)
        entry = pivot + count
        for offset in range(count):
            column, target = diffusion[pivot + offset], u[axis + offset]
            for lane in range(LANES):
                target[lane] += math.sqrt(step) * column[lane] * normals[axis, lane]
            for other in range(offset, count if offset else 0):
                for lane in range(LANES):
                    diffusion[entry, lane] -= column[lane] * diffusion[pivot + other, lane]
                entry += 1
        pivot += count


@kernel
def run_paths(
    start: FloatArray,
    steps: FloatArray,
    counts: IntArray,
    layout: Layout,
    drift: FloatArray,
    diffusion: FloatArray,
    limits: FloatArray,
    walls: FloatArray,
    states: WordArray,
    paths: FloatArray,
) -> float:
    """Fill ``paths`` (at most 64, m, d), with ``counts[i]`` steps of ``steps[i]`` after row i.

    The drift is stepped by Heun's method and the noise by Euler's, which keeps it Ito. The field
    is constant beyond ``limits`` (2, d), and paths are reflected at ``walls`` (2, d).

    Returns
    -------
    How often the paths were found beyond the limits, once for each step and axis.
    """
    dimension = len(start)
    u, held = np.empty((dimension, LANES)), np.empty((dimension, LANES))
    before, after = np.empty((dimension, LANES)), np.empty((dimension, LANES))
    table, functions = new_table(layout, LANES), np.empty((len(drift), LANES))
    spread, outside = np.empty((diffusion.shape[1], LANES)), np.zeros(LANES)
    normals = np.empty((dimension + 1, LANES))
    for axis in range(dimension):
        u[axis].fill(start[axis])
    for row in range(len(steps)):
        step = steps[row]
        for _ in range(counts[row]):
            fill_normals(states, normals.reshape(-1), (dimension + 1) // 2)
            for is_corrector in (False, True):
                _confine(u, limits, held, outside)
                fill_basis(held, LANES, layout, table, functions)
                _combine(functions, drift, after if is_corrector else before)
                if not is_corrector:
                    _combine(functions, diffusion, spread)
                    _add_noise(spread, normals, step, u)
                for axis in range(dimension):
                    low, high = walls[0, axis], walls[1, axis]
                    for lane in range(LANES):
                        correction = (after[axis, lane] - before[axis, lane]) / 2
                        speed = select(is_corrector, correction, before[axis, lane])
                        value = u[axis, lane] + step * speed
                        value = select(value < low, 2 * low - value, value)
                        u[axis, lane] = select(value > high, 2 * high - value, value)
        for lane in range(len(paths)):
            for axis in range(dimension):
                paths[lane, row + 1, axis] = u[axis, lane]
    return outside[: len(paths)].sum() / 2
