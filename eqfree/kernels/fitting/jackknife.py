"""How a regression's coefficients change when a block of its rows is left out.

With a block's regressors X, residuals r and gains G (its instruments times the inverse of the
whole cross product), the change is -(I - G'X)^-1 G'r, which is also -G'(I - X G')^-1 r. The first
system is as large as the basis and the second as the block, and the smaller is solved.
"""

from eqfree.core.arrays import FloatArray, IntArray
from eqfree.kernels.jit import inline, typed_kernel

# A pivot is the share of some combination's information that the other blocks hold.
LEAST_PIVOT = 1e-13


@inline
def _eliminate(table: FloatArray, size: int, width: int) -> bool:
    """Solve an augmented system in place; say whether it is regular.

    The matrix is near the identity. Without row exchanges, its pivots do not depend on units.
    """
    for step in range(size):
        leading = table[step, step:width]
        if not abs(leading[0]) > LEAST_PIVOT:
            return False
        scale = 1 / leading[0]
        for column in range(len(leading)):
            leading[column] *= scale
        for row in range(size):
            if row != step:
                other = table[row, step:width]
                factor = other[0]
                for column in range(len(leading)):
                    other[column] -= factor * leading[column]
    return True


@typed_kernel(
    ("f8[:,::1]", "f8[:,::1]", "i8[::1]", "i8[::1]"),
    ("f8[:,::1]", "f8[:,:,::1]"),
    fastmath={"reassoc", "contract"},
)
def leave_out_blocks(
    gains: FloatArray,
    data: FloatArray,
    order: IntArray,
    edges: IntArray,
    table: FloatArray,
    changes: FloatArray,
) -> bool:
    """Fill (blocks, k, p) ``changes``, which are zero; say whether every block can be spared.

    ``data`` is (n, p + k): the regressors, then the residuals. Block b is the rows
    ``order[edges[b]:edges[b + 1]]``. ``table`` has room for the largest system.
    """
    _, outputs, functions = changes.shape
    for block in range(len(changes)):
        rows = order[edges[block] : edges[block + 1]]
        size = min(len(rows), functions)
        for row in range(size):
            for column in range(size + outputs):
                table[row, column] = -1.0 if row == column else 0.0
        if size == functions:
            for index in range(len(rows)):
                source = data[rows[index]]
                for row in range(size):
                    gain = gains[rows[index], row]
                    for column in range(len(source)):
                        table[row, column] += gain * source[column]
        else:
            for row in range(size):
                source = data[rows[row]]
                for column in range(size):
                    other, total = gains[rows[column]], 0.0
                    for function in range(functions):
                        total += source[function] * other[function]
                    table[row, column] += total
                for output in range(outputs):
                    table[row, size + output] = source[functions + output]
        if not _eliminate(table, size, size + outputs):
            return False
        for output in range(outputs):
            change = changes[block, output]
            for row in range(size):
                solved = table[row, size + output]
                if size == functions:
                    change[row] = solved
                else:
                    other = gains[rows[row]]
                    for function in range(functions):
                        change[function] += solved * other[function]
    return True
