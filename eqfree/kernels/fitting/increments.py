"""Sums along paths that are stored as (m, d, n), so that the loops are SIMD across bursts."""

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.kernels.jit import typed_kernel


@typed_kernel(("f8[:,:,:]", "f8[::1]"), ("f8[:,::1]", "f8[:,:,::1]"))
def subtract_integral(
    paths: FloatArray, times: FloatArray, work: FloatArray, values: FloatArray
) -> None:
    """Replace (m, d, n) ``values`` by (n, m, d) paths less their trapezoid integral so far.

    ``work`` is (2, lanes).
    """
    integral, before = work[0], work[1]
    for first in range(0, len(paths), len(integral)):
        run = paths[first : first + len(integral)]
        for axis in range(run.shape[2]):
            for lane in range(len(run)):
                integral[lane] = before[lane] = 0.0
            for time in range(len(times)):
                row, half = values[time, axis, first:], (times[time] - times[max(time - 1, 0)]) / 2
                for lane in range(len(run)):
                    integral[lane] += half * (row[lane] + before[lane])
                    before[lane] = row[lane]
                for lane in range(len(run)):
                    row[lane] = run[lane, time, axis] - integral[lane]


@typed_kernel(("f8[:,::1]", "i8[::1]"), ("f8[:,::1]",), fastmath={"reassoc", "contract"})
def sum_squared_gaps(series: FloatArray, shifts: IntArray, sums: FloatArray) -> None:
    """Set (k, d) ``sums`` to those of the squared gaps between entries of (d, length) series."""
    for axis in range(len(series)):
        early = series[axis]
        for index in range(len(shifts)):
            late, total = early[shifts[index] :], 0.0
            for entry in range(len(late)):
                gap = late[entry] - early[entry]
                total += gap * gap
            sums[index, axis] = total
