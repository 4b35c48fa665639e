"""Integrals and increments along paths."""

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.kernels.fitting.wide import (
    WIDTH,
    add,
    gather,
    load,
    multiply,
    splat,
    store_first,
    subtract,
)
from eqfree.kernels.jit import typed_kernel


@typed_kernel(("f8[:,:,:]", "f8[:]", "f8[:]"), ("f8[:,:,::1]",))
def subtract_integral(
    paths: FloatArray, times: FloatArray, euler_dt: FloatArray, values: FloatArray
) -> None:
    """Replace (m, d, padded n) ``values`` by (n, m, d) paths less their trapezoid integral.

    The integral becomes a sum over left ends of steps of ``euler_dt[0]``, unless that is 0.
    """
    _, dimension, padded = values.shape
    lean = euler_dt[0] / 2
    for first in range(0, len(paths), WIDTH):
        for axis in range(dimension):
            integral, before = splat(0.0), load(values, axis * padded + first)
            for time in range(len(times)):
                place = (time * dimension + axis) * padded + first
                now, half = load(values, place), (times[time] - times[max(time - 1, 0)]) / 2
                integral = add(integral, multiply(add(now, before), half))
                integral, before = add(integral, multiply(subtract(before, now), lean)), now
                left = subtract(gather(paths, first, time, axis), integral)
                store_first(values, place, left, padded)


@typed_kernel(("f8[:,::1]", "i8[::1]"), ("f8[:,::1]",), fastmath={"reassoc", "contract"})
def add_squared_gaps(series: FloatArray, shifts: IntArray, sums: FloatArray) -> None:
    """Add to (k, d) ``sums`` the squared gaps between entries of (d, length) series."""
    for axis in range(len(series)):
        early = series[axis]
        for index in range(len(shifts)):
            late, total = early[shifts[index] :], 0.0
            for entry in range(len(late)):
                gap = late[entry] - early[entry]
                total += gap * gap
            sums[index, axis] += total
