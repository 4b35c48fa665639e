"""Second moments of the stationary multiscale OU process, with time counted in recorded steps.

The process has one parameter besides its size: its *memory*, eps^2 / dt. Memory 0 is a random
walk. The formulas run on smoothly to negative memory, which is a random walk seen through white
noise of variance -memory / 2, so that an estimate near 0 is not held against a boundary.
"""

import functools

import numpy as np
from numpy.typing import ArrayLike

from eqfree.core.arrays import FloatArray

SERIES_REACH = 1e-3
MEMORY_RANGE = (-0.5, 1e9)


def displacement(lag: ArrayLike, memory: ArrayLike) -> FloatArray:
    """Return the mean-square displacement over ``lag`` steps, in units of sigma^2 dt."""
    ratio = np.divide(lag, np.maximum(memory, 1e-9))
    series = np.multiply(lag, ratio / 2 * (1 - ratio / 3 * (1 - ratio / 4 * (1 - ratio / 5))))
    return np.where(ratio < SERIES_REACH, series, np.add(lag, np.expm1(-ratio) * memory))


def roughness(lag: ArrayLike, memory: ArrayLike) -> FloatArray:
    """Return one less the correlation between neighbouring increments over ``lag`` steps."""
    return 2 - displacement(np.multiply(2, lag), memory) / (2 * displacement(lag, memory))


def memory_from_roughness(value: ArrayLike) -> FloatArray:
    """Invert ``roughness`` at lag 1, to 1e-6. The answer is clipped to MEMORY_RANGE."""
    return np.sinh(np.interp(-np.log(value), *_inverse_table()))


@functools.cache
def _inverse_table() -> tuple[FloatArray, FloatArray]:
    low, high = np.arcsinh(MEMORY_RANGE)
    grid = np.linspace(low, high, 20_000)
    return -np.log(roughness(1, np.sinh(grid))), grid
