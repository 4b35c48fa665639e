"""Testing whether a spectrum, or a variance, has one level throughout."""

import math

import numpy as np
from scipy.special import chdtrc

from eqfree.core.arrays import FloatArray

# Bands double in width, from one of at least this many Fourier frequencies.
NARROWEST_BAND = 4


def level_test(sums: FloatArray, freedoms: FloatArray) -> tuple[FloatArray, float]:
    """Compare mean squares by Bartlett's test.

    Returns their levels relative to the pooled one, and the chance of so great a difference.
    """
    levels = np.maximum(sums / freedoms * (freedoms.sum() / sums.sum()), 1e-30)
    return levels, chdtrc(len(levels) - 1, max(-freedoms @ np.log(levels), 0))


def band_test(power: FloatArray, weight: FloatArray) -> tuple[FloatArray, float]:
    """Apply that test to octaves of a periodogram, whose entries each sum ``weight`` values."""
    counts = np.cumsum(weight)
    doublings = int(math.log2(counts[-1] / NARROWEST_BAND))
    ends = np.searchsorted(counts, counts[-1] / 2.0 ** np.arange(doublings, 0, -1))
    starts = np.concatenate([[0], ends + 1])
    return level_test(np.add.reduceat(power, starts), 2 * np.add.reduceat(weight, starts))
