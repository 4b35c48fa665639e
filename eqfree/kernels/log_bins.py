"""A periodogram, condensed on a grid in the logarithm of frequency."""

import math

import numpy as np

from eqfree.core.arrays import FloatArray
from eqfree.kernels.circulant import ComplexArray
from eqfree.kernels.jit import kernel
from eqfree.kernels.vector_math import log_of_normal

# Quadratic interpolation of a power law is then good to 2e-5.
NODES_PER_FOLD = 16


def node_frequencies(count: int) -> FloatArray:
    """Return the nodes in cycles per step. They fall from just above one half."""
    return np.exp((1 - np.arange(count)) / NODES_PER_FOLD) / 2


@kernel
def condense(transform: ComplexArray, n: int) -> FloatArray:
    """Share each periodogram value, and a unit weight, among its three nearest nodes.

    For smooth g, the sum of g I over the Fourier frequencies is then the sum of g times row 0 of
    the (2, nodes) result, and the sum of g is that of g times row 1. ``transform`` is the real
    transform of n values; frequency zero is left out.
    """
    top = log_of_normal(n / 2) * NODES_PER_FOLD + 1
    sums = np.zeros((2, math.ceil(top) + 2))
    for index in range(1, len(transform)):
        place = top - log_of_normal(float(index)) * NODES_PER_FOLD
        node = int(place + 0.5)
        offset = place - node
        power = transform[index].real ** 2 + transform[index].imag ** 2
        shares = offset * (offset - 1) / 2, 1 - offset * offset, offset * (offset + 1) / 2
        for side in range(3):
            sums[0, node + side - 1] += shares[side] * power
            sums[1, node + side - 1] += shares[side]
    return sums
