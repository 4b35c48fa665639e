"""Monomials along paths, for ``WIDTH`` bursts at a time.

A ``recipe`` has a row ``(divisor, axis)`` for each monomial: it is an earlier one times a variable.
``frame`` is (2, d): the variables' centre and scale. ``work`` has room for 2 p + d + 1 wide values.
Results are ``padded_rows``.
"""

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.kernels.fitting.wide import (
    WIDTH,
    add,
    gather,
    load,
    multiply,
    splat,
    store,
    store_first,
    subtract,
)
from eqfree.kernels.jit import inline, typed_kernel


@inline
def _evaluate(
    paths: FloatArray, first: int, time: int, frame: FloatArray, recipe: IntArray, work: FloatArray
) -> int:
    """Put in ``work`` the monomials, and then the scaled variables; return where they begin."""
    origin = -work.ctypes.data // 8 % 8  # a vector that straddles two cache lines costs double
    variables = origin + len(recipe) * WIDTH
    for axis in range(paths.shape[2]):
        offset = subtract(gather(paths, first, time, axis), frame[0, axis])
        store(work, variables + axis * WIDTH, multiply(offset, 1 / frame[1, axis]))
    store(work, origin, splat(1.0))
    for row in range(1, len(recipe)):
        divisor = load(work, origin + recipe[row, 0] * WIDTH)
        factor = load(work, variables + recipe[row, 1] * WIDTH)
        store(work, origin + row * WIDTH, multiply(divisor, factor))
    return origin


@typed_kernel(("f8[:,:,:]", "f8[::1]", "f8[:,::1]", "i8[:,::1]"), ("f8[::1]", "f8[:,::1]"))
def weighted_sums(
    paths: FloatArray,
    weights: FloatArray,
    frame: FloatArray,
    recipe: IntArray,
    work: FloatArray,
    sums: FloatArray,
) -> None:
    """Set (p, n) ``sums`` to those of each monomial, weighted along each of (n, m, d) paths."""
    totals = (len(recipe) + paths.shape[2]) * WIDTH
    for first in range(0, len(paths), WIDTH):
        for time in range(len(weights)):
            origin = _evaluate(paths, first, time, frame, recipe, work)
            for row in range(len(recipe)):
                place = origin + row * WIDTH
                total = multiply(load(work, place), weights[time])
                if time:
                    total = add(total, load(work, place + totals))
                if time + 1 < len(weights):
                    store(work, place + totals, total)
                else:
                    store_first(sums, row * sums.shape[1] + first, total, sums.shape[1])


@typed_kernel(("f8[:,:,:]", "f8[:,:]", "f8[:,::1]", "i8[:,::1]"), ("f8[::1]", "f8[:,:,::1]"))
def polynomial(
    paths: FloatArray,
    coefficients: FloatArray,
    frame: FloatArray,
    recipe: IntArray,
    work: FloatArray,
    values: FloatArray,
) -> None:
    """Set (m, k, n) ``values`` to the polynomial with (p, k) coefficients, along the paths."""
    times, outputs, padded = values.shape
    for first in range(0, len(paths), WIDTH):
        for time in range(times):
            origin = _evaluate(paths, first, time, frame, recipe, work)
            for output in range(outputs):
                total = splat(0.0)
                for row in range(len(recipe)):
                    term = multiply(load(work, origin + row * WIDTH), coefficients[row, output])
                    total = add(total, term)
                store_first(values, (time * outputs + output) * padded + first, total, padded)
