"""The mean p-variation of the multiscale OU process, interpolated from a simulated table.

The table holds the *gain*: for a path of n steps, (2 / p) log(E V_p / n) less the logarithm of one
step's mean square. It depends on n, on p and on the memory eps^2 / dt, smoothly and in no unit.
``benchmarks/calibrate_p_variation.py`` rebuilds it.
"""

import functools
import pathlib
from collections.abc import Callable

import numpy as np
from scipy.interpolate import CubicSpline

from eqfree.core.arrays import FloatArray
from eqfree.theory.multiscale_ou import displacement

EXPONENT_RANGE = (1.0, 4.0)
MOST_STEPS = 1024
# The table reaches 32, which leaves room for the jackknife's spread.
MOST_MEMORY = 24


@functools.cache
def _table() -> FloatArray:
    """Return (steps, memories, exponents, 5): those three, the gain and its standard error."""
    rows = np.loadtxt(pathlib.Path(__file__).with_suffix(".csv"), delimiter=",")
    return rows.reshape(*(np.unique(column).size for column in rows.T[:3]), 5)


@functools.lru_cache(maxsize=64)
def _gain_against_memory(p: float, steps: int) -> Callable[[FloatArray], FloatArray]:
    table = _table()
    at_steps = CubicSpline(np.log(table[:, 0, 0, 0]), table[..., 3:])(np.log(steps))
    # The gain is nearly linear in 1 / p at both ends of the range.
    at_p = CubicSpline(-1 / table[0, 0, :, 2], at_steps, axis=1)(-1 / p)
    return CubicSpline(-np.log(displacement(1, table[0, :, 0, 1])), at_p)


def log_diffusion(
    variation: FloatArray, p: float, steps: int, memory: FloatArray
) -> tuple[FloatArray, float]:
    """Return log(sigma^2 dt) for paths with this mean p-variation, and the table's own error."""
    smoothness = -np.log(displacement(1, memory))
    gain, error = _gain_against_memory(p, steps)(smoothness).T
    return 2 / p * np.log(variation / steps) - gain + smoothness, abs(float(error[0]))
