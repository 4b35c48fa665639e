"""Monomials along paths, for a run of bursts at a time, so that the loops are SIMD across bursts.

A ``recipe`` has a row ``(divisor, axis)`` for each monomial: it is an earlier one times a variable.
``work`` is (p + d, lanes): the monomials, and then the scaled variables.
"""

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.kernels.jit import inline, typed_kernel


@inline
def _evaluate(
    states: FloatArray, frame: FloatArray, recipe: IntArray, weight: float, work: FloatArray
) -> None:
    """Fill ``work`` with ``weight`` times the monomials of (lanes, d) states."""
    lanes, functions = len(states), len(recipe)
    for axis in range(states.shape[1]):
        offsets, centre, gain = work[functions + axis], frame[0, axis], 1 / frame[1, axis]
        for lane in range(lanes):
            offsets[lane] = (states[lane, axis] - centre) * gain
    for lane in range(lanes):
        work[0, lane] = weight
    for row in range(1, functions):
        product, divisor, factor = work[row], work[recipe[row, 0]], work[functions + recipe[row, 1]]
        for lane in range(lanes):
            product[lane] = divisor[lane] * factor[lane]


@typed_kernel(("f8[:,:,:]", "f8[::1]", "f8[:,::1]", "i8[:,::1]"), ("f8[:,::1]", "f8[:,::1]"))
def add_weighted_sums(
    paths: FloatArray,
    weights: FloatArray,
    frame: FloatArray,
    recipe: IntArray,
    work: FloatArray,
    sums: FloatArray,
) -> None:
    """Add to (p, n) ``sums`` each monomial, weighted along each of (n, m, d) paths.

    ``frame`` is (2, d): the centre and the scale.
    """
    for first in range(0, len(paths), work.shape[1]):
        run = paths[first : first + work.shape[1]]
        for time in range(len(weights)):
            _evaluate(run[:, time], frame, recipe, weights[time], work)
            for row in range(len(recipe)):
                total = sums[row, first:]
                for lane in range(len(run)):
                    total[lane] += work[row, lane]


@typed_kernel(("f8[:,:,:]", "f8[:,::1]", "f8[:,::1]", "i8[:,::1]"), ("f8[:,::1]", "f8[:,:,::1]"))
def add_polynomial(
    paths: FloatArray,
    coefficients: FloatArray,
    frame: FloatArray,
    recipe: IntArray,
    work: FloatArray,
    values: FloatArray,
) -> None:
    """Add to (m, k, n) ``values`` the polynomial with (p, k) coefficients, along the paths."""
    for first in range(0, len(paths), work.shape[1]):
        run = paths[first : first + work.shape[1]]
        for time in range(len(values)):
            _evaluate(run[:, time], frame, recipe, 1.0, work)
            for output in range(values.shape[1]):
                total = values[time, output, first:]
                for row in range(len(recipe)):
                    coefficient = coefficients[row, output]
                    for lane in range(len(run)):
                        total[lane] += coefficient * work[row, lane]
