"""Powers of a length, without a library call for the common exponents."""

import math

from eqfree.kernels.jit import inline


@inline
def raised(length: float, p: float) -> float:
    if p == 2.0:
        return length * length
    if p == 1.5:
        return length * math.sqrt(length)
    if p == 3.0:
        return length * length * length
    return math.pow(length, p)
